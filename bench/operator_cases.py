"""A realistic use, or a few, of each ONNX operator, for operators.py to time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from timing import Array

# These are resolved when compiling, so they leave no code to time.
NOTHING_TO_TIME = {
    *("Constant", "ConstantOfShape", "EyeLike", "Range", "Shape", "Size"),
    *("BlackmanWindow", "HammingWindow", "HannWindow", "MelWeightMatrix"),
    *("Optional", "OptionalGetElement", "OptionalHasElement", "SequenceAt", "SequenceConstruct", "SequenceEmpty"),
    *("SequenceErase", "SequenceInsert", "SequenceLength", "SequenceMap", "SplitToSequence", "ConcatFromSequence"),
}
# Each engine draws its own numbers, so their results cannot be compared.
RANDOM = {"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}


@dataclass(frozen=True)
class Operand:
    """Values that are drawn when their case runs."""

    draw: Callable[[np.random.Generator], Array]
    is_input: bool = True  # otherwise the model holds it


@dataclass(frozen=True)
class Case:
    """One node. An operand is an Operand, a small constant, or None where an optional one is left out."""

    name: str  # the operator, and after a slash what sets this case apart
    operands: Sequence[Any]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    opset: int = 0  # by default, the one that the most peers take

    @property
    def operator(self) -> str:
        """The node's type."""
        return self.name.partition("/")[0]

    def build(self) -> tuple[onnx.ModelProto, dict[str, Array]]:
        """The model, and its seeded inputs."""
        rng = np.random.default_rng(0)
        inputs: dict[str, Array] = {}
        weights = []
        names = ["" if operand is None else f"x{i}" for i, operand in enumerate(self.operands)]
        for name, operand in zip(names, self.operands, strict=True):
            if isinstance(operand, Operand) and operand.is_input:
                inputs[name] = operand.draw(rng)
            elif operand is not None:
                value = operand.draw(rng) if isinstance(operand, Operand) else np.asarray(operand)
                weights.append(numpy_helper.from_array(value, name))
        results = [f"y{i}" for i in range(self.outputs)]
        graph = helper.make_graph(
            [helper.make_node(self.operator, names, results, **self.attributes)],
            self.operator,
            [
                helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape)
                for k, v in inputs.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in results],
            weights,
        )
        opset = self.opset or next(version for version in range(20, 100) if onnx.defs.has(self.operator, version))
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10), inputs


def case(name: str, *operands: Any, outputs: int = 1, opset: int = 0, **attributes: Any) -> Case:
    """A Case, written as a call of the operator."""
    return Case(name, operands, attributes, outputs, opset)


def normal(*shape: int, dtype: type = np.float32) -> Operand:
    """An input of activations."""
    return Operand(lambda rng: rng.standard_normal(shape).astype(dtype))


def uniform(low: float, high: float, *shape: int, is_input: bool = True) -> Operand:
    """Floats in a range."""
    return Operand(lambda rng: rng.uniform(low, high, shape).astype(np.float32), is_input)


def integers(limit: int, *shape: int, dtype: type = np.int64, is_input: bool = True) -> Operand:
    """Whole numbers from 0 up to the limit."""
    return Operand(lambda rng: rng.integers(limit, size=shape).astype(dtype), is_input)


def weight(*shape: int, dtype: type = np.float32) -> Operand:
    """A trained constant, scaled so that a sum over all axes but the first stays near 1."""
    return Operand(lambda rng: (rng.standard_normal(shape) / math.sqrt(math.prod(shape[1:]))).astype(dtype), False)


def distinct(limit: int, *shape: int) -> Operand:
    """Indices of which no two are equal along the last axis."""
    return Operand(lambda rng: rng.random((*shape[:-1], limit)).argsort()[..., : shape[-1]].copy())


def boxes(count: int, size: float, *leading: int) -> Operand:
    """Corners of boxes within a picture of that size, after a column for each leading number."""

    def draw(rng: np.random.Generator) -> Array:
        corner = rng.uniform(0, 0.7 * size, (count, 2))
        columns = [np.full((count, 1), number) for number in leading]
        return np.hstack([*columns, corner, corner + rng.uniform(0.05, 0.3, (count, 2)) * size]).astype(np.float32)

    return Operand(draw)


def reshaped(operand: Operand, *shape: int) -> Operand:
    """The same values in another shape."""
    return Operand(lambda rng: operand.draw(rng).reshape(shape), operand.is_input)


def body(text: str) -> onnx.GraphProto:
    """A subgraph, from ONNX's text syntax."""
    return onnx.parser.parse_graph(text)


f32, u8, i8 = np.float32, np.uint8, np.int8
MAP = (1, 64, 56, 56)  # an early feature map of a CNN
TOKENS = (1, 128, 768)  # the hidden state of a transformer
X, T, PICTURE = normal(*MAP), normal(*TOKENS), normal(1, 3, 256, 256)
POSITIVE, MASK, WORDS = uniform(0.1, 10, *MAP), integers(2, *MAP, dtype=bool), integers(1000, *MAP, dtype=np.int32)
BYTES, LOGITS, CLASS_MAPS = integers(256, *MAP, dtype=u8), normal(8, 32000), normal(1, 21, 128, 128)
SAME = [1, 1, 1, 1]  # the padding of a 3 x 3 window

ELEMENTWISE = [
    *(case(name, X) for name in ("Abs", "Ceil", "Floor", "Round", "Sign", "Neg", "IsInf", "IsNaN", "Erf", "Exp")),
    *(case(name, X) for name in ("Expm1", "Sin", "Cos", "Tan", "Atan", "Sinh", "Cosh", "Tanh", "Asinh")),
    *(case(name, X) for name in ("Relu", "LeakyRelu", "ThresholdedRelu", "Elu", "Celu", "Selu", "Gelu", "Mish")),
    *(case(name, X) for name in ("Sigmoid", "HardSigmoid", "HardSwish", "Swish", "Softplus", "Softsign", "Shrink")),
    *(case(name, uniform(-0.99, 0.99, *MAP)) for name in ("Acos", "Asin", "Atanh")),
    *(case(name, POSITIVE) for name in ("Log", "Log1p", "Sqrt", "Reciprocal")),
    *(case(name, X, X) for name in ("Add", "Sub", "Mul", "Max", "Min", "Mean", "Sum", "GeGLU", "SwiGLU")),
    *(case(name, X, X) for name in ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")),
    *(case(name, MASK, MASK) for name in ("And", "Or", "Xor")),
    *(case(name, WORDS, WORDS) for name in ("BitwiseAnd", "BitwiseOr", "BitwiseXor")),
    case("Acosh", uniform(1, 10, *MAP)),
    case("Gelu/tanh", X, approximate="tanh"),
    case("Add/bias", X, weight(64, 1, 1)),
    case("Div", X, POSITIVE),
    case("Div/integers", WORDS, np.int32(7)),
    case("Mod/floats", X, POSITIVE, fmod=1),
    case("Mod/integers", WORDS, np.int32(7)),
    case("Pow", POSITIVE, X),
    case("Pow/square", X, f32(2)),
    case("PRelu", X, weight(64, 1, 1)),
    case("Clip", X, f32(0), f32(6)),
    case("Where", MASK, X, X),
    case("Not", MASK),
    case("BitwiseNot", WORDS),
    case("BitShift", BYTES, u8(2), direction="RIGHT"),
    case("BitCast", X, to=TensorProto.INT32),
    case("Cast/to_float16", X, to=TensorProto.FLOAT16),
    case("Cast/from_float16", normal(*MAP, dtype=np.float16), to=TensorProto.FLOAT),
    case("Cast/from_bytes", BYTES, to=TensorProto.FLOAT),
    case("Cast/to_int64", POSITIVE, to=TensorProto.INT64),
    case("CastLike", WORDS, f32(0)),
]

MOVEMENT = [
    *(case(name, X) for name in ("Identity", "Dropout", "Flatten")),
    case("Reshape", X, [64, -1]),
    case("Squeeze", X, [0]),
    case("Unsqueeze", X, [0]),
    case("Transpose/channels_last", X, perm=[0, 2, 3, 1]),
    case("Transpose/picture", normal(1, 256, 256, 3), perm=[0, 3, 1, 2]),
    case("Transpose/heads", normal(1, 128, 12, 64), perm=[0, 2, 1, 3]),
    case("Concat", X, X, axis=1),
    case("Concat/last_axis", normal(8400, 4), normal(8400, 80), axis=1),
    case("Split", T, axis=2, num_outputs=3, outputs=3),
    case("Slice", X, [4, 4], [52, 52], [2, 3]),
    case("Slice/strided", X, [0, 0], [56, 56], [2, 3], [2, 2]),
    case("Pad", X, [0, 0, 1, 1, 0, 0, 1, 1]),
    case("Pad/reflect", X, [0, 0, 3, 3, 0, 0, 3, 3], mode="reflect"),
    case("CenterCropPad", PICTURE, [224, 224], axes=[2, 3]),
    case("Expand", normal(1, 64, 1, 56), MAP),
    case("Tile", normal(1, 64, 28, 28), [1, 1, 2, 2]),
    case("DepthToSpace", X, blocksize=2, mode="CRD"),
    case("SpaceToDepth", X, blocksize=2),
    case("Trilu", normal(512, 512)),
    case("ReverseSequence", normal(100, 8, 256), [100, 90, 80, 70, 60, 50, 40, 30]),
    case("OneHot", integers(1000, 128), 1000, np.array([0, 1], f32)),
    case("Gather/rows", weight(30000, 384), integers(30000, 1, 256)),
    case("Gather/columns", T, integers(768, 256), axis=2),
    case("GatherElements", normal(512, 512), integers(512, 512, 128), axis=1),
    case("GatherND", normal(128, 128, 64), integers(128, 2000, 2)),
    case("Scatter", normal(512, 512), distinct(512, 512, 128), normal(512, 128), axis=1, opset=9),
    case("ScatterElements", normal(512, 512), integers(512, 512, 128), normal(512, 128), axis=1, reduction="add"),
    case("ScatterND", normal(4096, 64), reshaped(distinct(4096, 1000), 1000, 1), normal(1000, 64)),
    case("TensorScatter", normal(1, 8, 512, 64), normal(1, 8, 1, 64), integers(512, 1)),
    case("Col2Im", normal(1, 32 * 9, 56 * 56), [56, 56], [3, 3], pads=SAME),
]

REDUCTIONS = [
    *(
        case(f"Reduce{name}/{label}", uniform(0.9, 1.1, *MAP), axes)
        for name in ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")
        for label, axes in (("rows", [3]), ("channels", [1]))
    ),
    *(case(f"{name}/wide", LOGITS, axis=1) for name in ("ArgMax", "ArgMin", "Hardmax", "Softmax", "LogSoftmax")),
    *(case(f"{name}/channels", CLASS_MAPS, axis=1) for name in ("ArgMax", "ArgMin", "Softmax", "LogSoftmax")),
    case("Softmax/scores", normal(12, 128, 128)),
    case("CumSum/rows", T, 2),
    case("CumSum/columns", T, 1),
    case("CumProd", uniform(0.9, 1.1, *TOKENS), 2),
    case("LogCumSumExp", T, axis=2),
    case("NegativeLogLikelihoodLoss", CLASS_MAPS, integers(21, 1, 128, 128)),
    case("SoftmaxCrossEntropyLoss", normal(128, 1000), integers(1000, 128)),
]

SELECTION = [
    case("TopK/few", LOGITS, [5], outputs=2),
    case("TopK/many", normal(1, 100000), [1000], outputs=2),
    case("TopK/neighbours", normal(1024, 1024), [20], outputs=2),
    case("TopK/sort", normal(16, 4096), [4096], outputs=2),
    case("TopK/channels", CLASS_MAPS, [3], axis=1, outputs=2),
    case("NonZero", MASK),
    case("Compress", normal(8400, 84), integers(2, 8400, dtype=bool), axis=0),
    case("Unique", Operand(lambda rng: rng.integers(5000, size=20000).astype(f32))),
    case(
        "NonMaxSuppression", reshaped(boxes(2000, 640), 1, -1, 4), uniform(0, 1, 1, 4, 2000), [100], f32(0.5), f32(0.3)
    ),
]

NORMALISATION = [
    case("BatchNormalization", X, weight(64), weight(64), weight(64), uniform(0.5, 2, 64, is_input=False)),
    case("InstanceNormalization", X, weight(64), weight(64)),
    case("GroupNormalization", X, weight(64), weight(64), num_groups=8, opset=21),
    case("LayerNormalization", T, weight(768), weight(768)),
    case("RMSNormalization", T, weight(768)),
    case("LpNormalization", T),
    case("MeanVarianceNormalization", X),
    case("LRN", X, size=5),
]

LAYERS = [
    case("MatMul", T, weight(768, 768)),
    case("MatMul/batched", normal(12, 128, 64), normal(12, 64, 128)),
    case("MatMul/vector_by_input", normal(1, 384), normal(384, 10000)),
    case("MatMul/input_by_vector", normal(10000, 384), normal(384, 1)),
    case("MatMul/float64", normal(256, 256, dtype=np.float64), weight(256, 256, dtype=np.float64)),
    case("Gemm", normal(1, 2048), weight(1000, 2048), weight(1000), transB=1),
    case("Gemm/retrieval", normal(4, 384), normal(10000, 384), transB=1),
    case("Einsum", normal(8, 128, 64), normal(8, 128, 64), equation="hqd,hkd->hqk"),
    case("GroupedMatMul", normal(64, 256), weight(8, 256, 512), integers(8, 64, 2)),
    case("Det", normal(1000, 4, 4)),
    case("Conv", X, weight(64, 64, 3, 3), weight(64), pads=SAME),
    case("Conv/depthwise", normal(1, 1024, 14, 14), weight(1024, 1, 3, 3), pads=SAME, group=1024),
    case("Conv/1d", normal(1, 128, 1000), weight(128, 128, 3), pads=[1, 1]),
    case("Conv/3d", normal(1, 16, 16, 32, 32), weight(16, 16, 3, 3, 3), pads=[1] * 6),
    case("ConvTranspose", X, weight(64, 32, 4, 4), strides=[2, 2], pads=SAME),
    case("ConvTranspose/depthwise", X, weight(64, 1, 4, 4), strides=[2, 2], pads=SAME, group=64),
    case("DeformConv", normal(1, 64, 28, 28), weight(64, 64, 3, 3), normal(1, 18, 28, 28), pads=SAME),
    case("CausalConvWithState", normal(1, 768, 128), weight(768, 1, 4), outputs=2),
    case("RNN", normal(50, 1, 80), weight(1, 256, 80), weight(1, 256, 256), hidden_size=256),
    case("GRU", normal(50, 1, 80), weight(1, 768, 80), weight(1, 768, 256), hidden_size=256, linear_before_reset=1),
    case("LSTM", normal(50, 1, 80), weight(1, 1024, 80), weight(1, 1024, 256), hidden_size=256),
    case("Attention", *[normal(1, 12, 128, 64)] * 3),
    case("Attention/causal", *[normal(1, 8, 512, 64)] * 3, is_causal=1),
    case("LinearAttention", *[normal(1, 128, 256)] * 3, q_num_heads=4, kv_num_heads=4, update_rule="linear", outputs=2),
    case("RotaryEmbedding", normal(1, 12, 128, 64), weight(512, 32), weight(512, 32), integers(512, 1, 128)),
]

POOLS = [
    *(case(name, X, kernel_shape=[3, 3], strides=[2, 2], pads=SAME) for name in ("MaxPool", "AveragePool", "LpPool")),
    *(case(name, normal(1, 2048, 7, 7)) for name in ("GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool")),
    case("MaxPool/indices", X, kernel_shape=[2, 2], strides=[2, 2], outputs=2),
    case(
        "MaxUnpool",
        normal(1, 64, 28, 28),
        reshaped(distinct(math.prod(MAP), 64 * 28 * 28), 1, 64, 28, 28),
        kernel_shape=[2, 2],
        strides=[2, 2],
    ),
    case("MaxRoiPool", X, boxes(100, 55, 0), pooled_shape=[7, 7]),
    case("RoiAlign", X, boxes(100, 55), integers(1, 100), output_height=7, output_width=7, sampling_ratio=2),
]

TWICE = np.array([1, 1, 2, 2], f32)
SAMPLING = [
    *(case(f"Resize/{mode}", X, None, TWICE, mode=mode) for mode in ("nearest", "linear", "cubic")),
    case("Resize/antialias", normal(1, 3, 480, 640), None, None, [1, 3, 224, 224], mode="linear", antialias=1),
    case("Upsample", X, TWICE, opset=9),
    case("GridSample/picture", PICTURE, uniform(-1, 1, 1, 256, 256, 2)),
    case("GridSample/features", X, uniform(-1, 1, 1, 56, 56, 2)),
    case("AffineGrid", normal(1, 2, 3), [1, 3, 256, 256]),
    case("DFT", normal(100, 512, 2)),
    case("DFT/real_400", normal(100, 400, 1), onesided=1),
    case("STFT", normal(1, 48000, 1), 160, uniform(0, 1, 512, is_input=False), 512),
]

SCALE, MIDDLE = f32(0.05), u8(128)
FILTERS, MATRIX = (integers(128, *shape, dtype=i8, is_input=False) for shape in ((64, 64, 3, 3), (768, 768)))
SMALL_BYTES, TOKEN_BYTES = (
    integers(128, *MAP, dtype=u8),
    integers(128, *TOKENS, dtype=u8),
)  # whose products cannot saturate
QUANTISED = [
    case("QuantizeLinear", X, SCALE, MIDDLE),
    case("DequantizeLinear", BYTES, SCALE, MIDDLE),
    case("DynamicQuantizeLinear", X, outputs=3),
    case("ConvInteger", SMALL_BYTES, FILTERS, pads=SAME),
    case("MatMulInteger", TOKEN_BYTES, MATRIX),
    case("QLinearConv", SMALL_BYTES, SCALE, u8(64), FILTERS, SCALE, i8(0), f32(4), MIDDLE, pads=SAME),
    case("QLinearMatMul", TOKEN_BYTES, SCALE, u8(64), MATRIX, SCALE, i8(0), f32(4), MIDDLE),
    case("Pack", integers(16, 512, 512, dtype=u8), bits=4),
    case("Unpack", integers(256, 512, 256, dtype=u8), 512, bits=4),
    case("DequantizePacked", integers(32, 256 * 16 * 34, dtype=u8), format="gguf:q8_0", shape=[256, 512]),
]

DRAWS = [
    *(case(name, X) for name in ("RandomNormalLike", "RandomUniformLike")),
    *(case(name, shape=MAP) for name in ("RandomNormal", "RandomUniform")),
    case("Bernoulli", uniform(0, 1, *MAP)),
    case("Multinomial", LOGITS),
]

CONTROL_FLOW = [
    case(
        "Loop",
        *(100, True, normal(4096)),
        body=body(
            "step (int64 i, bool go, float[4096] h) => (bool on, float[4096] y) { on = Identity(go) y = Tanh(h) }"
        ),
    ),
    case(
        "Scan",
        *(normal(4096), normal(100, 4096)),
        body=body("step (float[4096] h, float[4096] x) => (float[4096] y) { s = Add(h, x) y = Tanh(s) }"),
        num_scan_inputs=1,
    ),
    case(
        "If",
        integers(2, 1, dtype=bool),
        then_branch=body("yes () => (float[2] a) { a = Constant<value = float[2] {1, 2}>() }"),
        else_branch=body("no () => (float[2] b) { b = Constant<value = float[2] {3, 4}>() }"),
    ),
]

CASES = [*ELEMENTWISE, *MOVEMENT, *REDUCTIONS, *SELECTION, *NORMALISATION, *LAYERS, *POOLS, *SAMPLING]
CASES += [*QUANTISED, *DRAWS, *CONTROL_FLOW]
