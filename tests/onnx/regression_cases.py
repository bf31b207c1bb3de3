"""Small ONNX graphs of the kinds that compilers miscompile or refuse.

Usage: regression_cases.py OUTDIR
"""

import numpy as np
from onnx import TensorProto
from regression_common import INT64_MAX, INT64_MIN, Cases, Graph, main

case = Cases()
TO_NHWC, TO_NCHW = [0, 2, 3, 1], [0, 3, 1, 2]


# Padding, pooling and resampling


@case(opset=10)
def pad_attribute_then_conv(g: Graph) -> list[str]:
    """Pad given by attributes joins a Conv's padding only when it pads with zeros."""
    x = g.input(1, 3, 6, 7)
    pads = [0, 0, 1, 2, 0, 0, 0, 1]
    padded = [
        g.op("Pad", x, pads=pads),
        g.op("Pad", x, pads=pads, value=1.5),
        g.op("Pad", x, pads=pads, mode="reflect"),
    ]
    return [g.conv(p, 3, 4, pads=[1, 0, 1, 0]) for p in padded]


@case(opset=13)
def pad_zeros_then_maxpool(g: Graph) -> list[str]:
    """Explicit zeros beat negative values in a MaxPool; the pool's own padding does not."""
    x = g.input(1, 2, 7, 7, low=-3, high=-1)
    padded = g.op("Pad", x, g.ints(0, 0, 1, 1, 0, 0, 1, 1))
    window = {"kernel_shape": [3, 3], "strides": [2, 2]}
    return [g.op("MaxPool", padded, **window), g.op("MaxPool", x, pads=[1, 1, 1, 1], **window)]


@case(spec_ops=["Conv"])
def same_padding_convs(g: Graph) -> list[str]:
    """SAME_UPPER and SAME_LOWER put an odd padding total on opposite sides."""
    x = g.input(1, 3, 8, 7)
    upper = g.conv(x, 3, 4, auto_pad="SAME_UPPER", strides=[2, 2])
    lower = g.conv(x, 3, 4, auto_pad="SAME_LOWER", strides=[2, 2])
    return [g.conv(g.op("Sub", upper, lower), 4, 2, kernel=2, auto_pad="SAME_LOWER")]


@case(opset=19, spec_ops=["AveragePool"])
def average_pool_divisors(g: Graph) -> list[str]:
    """The divisor at the border follows count_include_pad and never counts ceil_mode's overhang."""
    x = g.conv(g.input(1, 2, 8, 8), 2, 3, kernel=1)
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1], "ceil_mode": 1}
    return [g.op("AveragePool", x, count_include_pad=flag, **window) for flag in (0, 1)]


@case(opset=13)
def resize_modes(g: Graph) -> list[str]:
    """Resize nodes that differ only in mode stay distinct at a fractional scale."""
    x = g.conv(g.input(1, 2, 4, 6), 2, 3, kernel=1)
    scales = g.const([1, 1, 2.5, 1.5])
    modes = [("nearest", "asymmetric"), ("linear", "asymmetric"), ("linear", "half_pixel"), ("linear", "align_corners")]
    resized = [
        g.op("Resize", x, "", scales, mode=m, coordinate_transformation_mode=c, nearest_mode="floor") for m, c in modes
    ]
    return [g.op("Concat", *resized, axis=1)]


@case(opset=9)
def upsample_with_skip(g: Graph) -> list[str]:
    """The retired Upsample operator, with unequal scales, feeds a skip connection."""
    x = g.input(1, 3, 6, 9)
    small = g.conv(x, 3, 4, strides=[2, 3], pads=[1, 1, 1, 1])
    large = g.op("Upsample", small, g.const([1, 1, 2, 3]), mode="nearest")
    return [g.conv(g.op("Concat", large, x, axis=1), 7, 2, kernel=1)]


@case(spec_ops=["ConvTranspose"])
def grouped_conv_transpose_batch_norm(g: Graph) -> list[str]:
    """BatchNorm folds along the right weight axis of a grouped ConvTranspose with output_padding."""
    y = g.op(
        "ConvTranspose",
        g.input(1, 4, 4, 5),
        g.weight(4, 2, 3, 3),
        g.weight(4),
        group=2,
        strides=[2, 2],
        pads=[1, 1, 1, 1],
        output_padding=[1, 0],
    )
    return [g.op("LeakyRelu", g.batch_norm(y, 4), alpha=0.2)]


# Fusion and buffer reuse


@case()
def depthwise_bias_batch_norm(g: Graph) -> list[str]:
    """Folding BatchNorm scales the bias of a depthwise Conv too, and uses the stated epsilon."""
    y = g.conv(g.input(2, 3, 7, 7), 3, 6, group=3, strides=[2, 2], pads=[1, 1, 1, 1])
    return [g.op("Clip", g.batch_norm(y, 6, epsilon=0.1), g.const(-0.5), g.const(6))]


@case()
def shared_weight_two_batch_norms(g: Graph) -> list[str]:
    """Two Convs share a weight and a bias but are followed by different BatchNorms."""
    weight, bias = g.weight(4, 3, 3, 3), g.weight(4)
    return [g.batch_norm(g.op("Conv", g.input(1, 3, size, size), weight, bias), 4) for size in (6, 4)]


@case()
def intermediates_are_outputs(g: Graph) -> list[str]:
    """Each stage of Conv, BatchNorm, Relu is also a graph output, listed out of order."""
    conv = g.conv(g.input(1, 3, 5, 5), 3, 4)
    norm = g.batch_norm(conv, 4)
    return [g.op("Relu", norm), conv, norm]


@case()
def conv_with_two_users(g: Graph) -> list[str]:
    """A Relu is not fused into a Conv whose raw result is read again."""
    conv = g.conv(g.input(1, 3, 6, 6), 3, 4, pads=[1, 1, 1, 1])
    branch = g.conv(g.op("Relu", conv), 4, 4, pads=[1, 1, 1, 1])
    return [g.op("Add", branch, conv)]


@case()
def in_place_through_view(g: Graph) -> list[str]:
    """An elementwise node must not overwrite a buffer that is still live under another shape."""
    x = g.input(4, 6)
    base = g.op("MatMul", x, g.weight(6, 6))
    changed = g.op("Sigmoid", g.op("Reshape", base, g.ints(2, 12)))
    back = g.op("Reshape", g.op("Neg", changed), g.ints(4, 6))
    return [g.op("Sub", g.op("Mul", back, base), x)]


@case()
def near_duplicate_nodes(g: Graph) -> list[str]:
    """Nodes that differ only in an attribute, operand order or constant shape are not merged."""
    a, b = g.input(3, 3), g.input(3, 3)
    values = g.random(3)
    parts = [
        g.op("LeakyRelu", a, alpha=0.1),
        g.op("LeakyRelu", a, alpha=0.3),
        g.op("Sub", a, b),
        g.op("Sub", b, a),
        g.op("Add", a, g.const(values.reshape(1, 3))),
        g.op("Add", a, g.const(values.reshape(3, 1))),
    ]
    return [g.op("Concat", *parts, axis=0)]


@case()
def transposes_around_gemm(g: Graph) -> list[str]:
    """Only a real transpose of A or B may be folded into Gemm's flags; C may be a scalar."""
    a, b = g.input(4, 4), g.weight(4, 4)
    unchanged = g.op("Gemm", g.op("Transpose", a, perm=[0, 1]), b, g.weight(4))
    doubled = g.op("Gemm", g.op("Transpose", a), b, g.op("Transpose", g.input(4, 4)), transA=1, alpha=0.5, beta=2.0)
    return [unchanged, doubled, g.op("Gemm", a, b, g.const(3), beta=0.0, transB=1)]


@case()
def add_after_matmul_is_not_bias(g: Graph) -> list[str]:
    """An Add that varies by row, or that widens the product, is not a bias."""
    x = g.input(4, 5)
    by_row = g.op("Add", g.op("MatMul", x, g.weight(5, 4)), g.weight(4, 1))
    widened = g.op("Add", g.op("MatMul", x, g.weight(5, 1)), g.weight(1, 3))
    return [by_row, widened]


@case(onnxruntime_wrong=True)
def lossy_cast_chains(g: Graph) -> list[str]:
    """A Cast that loses information survives the Cast that follows it."""
    x = g.feed([-2.75, -0.4, 0.0, 0.6, 1.5, 7.9])
    integer, real, boolean = TensorProto.INT32, TensorProto.FLOAT, TensorProto.BOOL
    through = [(integer, real), (integer, boolean), (boolean, real)]
    return [g.op("Cast", g.op("Cast", x, to=first), to=second) for first, second in through]


# Layout changes


@case(opset=11, spec_ops=["Softmax", "LogSoftmax"])
def softmax_before_opset13(g: Graph) -> list[str]:
    """Before opset 13 Softmax spans every axis from its own to the last, and defaults to axis 1."""
    x = g.conv(g.input(2, 3, 4, 5), 3, 4, kernel=1)
    return [g.op("Softmax", x), g.op("LogSoftmax", x, axis=2)]


@case(opset=13)
def softmax_between_transposes(g: Graph) -> list[str]:
    """Cancelling the transposes around a Softmax moves its single axis."""
    x = g.op("Transpose", g.input(2, 4, 4, 4), perm=TO_NHWC)
    return [g.op("Transpose", g.op("Softmax", x, **axis), perm=TO_NCHW) for axis in ({}, {"axis": 1})]


@case()
def transposes_into_concat(g: Graph) -> list[str]:
    """Transposes sink below Concat only when they match, and the axis moves with them."""
    a, b = g.input(1, 3, 3, 3), g.input(1, 3, 3, 3)
    first = g.op("Transpose", a, perm=TO_NHWC)
    return [g.op("Concat", first, g.op("Transpose", b, perm=perm), axis=-1) for perm in (TO_NHWC, TO_NCHW)]


@case()
def transpose_into_reduce(g: Graph) -> list[str]:
    """A reduction that drops axes after a Transpose keeps the remaining ones in transposed order."""
    x = g.op("Transpose", g.input(2, 4, 4, 4), perm=TO_NHWC)
    mean = g.op("ReduceMean", x, axes=[1], keepdims=0)
    return [mean, g.op("ReduceSum", x, g.ints(-1, 1)), g.op("ArgMax", x, axis=2, keepdims=0)]


@case()
def broadcast_between_transposes(g: Graph) -> list[str]:
    """Lower-rank operands between two transposes stay attached to the right axes."""
    x = g.op("Transpose", g.input(1, 4, 4, 4, low=0.5, high=2), perm=TO_NHWC)
    x = g.op("Pow", x, g.const([1, 2, 3, 0.5]))
    x = g.op("Mul", g.op("Add", x, g.weight(4, 1)), g.input(4, 1, 1))
    return [g.op("Transpose", x, perm=TO_NCHW)]


@case()
def flatten_in_both_layouts(g: Graph) -> list[str]:
    """One dense weight reads a feature map flattened in NHWC order and in NCHW order."""
    features = g.op("Relu", g.conv(g.op("Transpose", g.input(2, 5, 6, 3), perm=TO_NCHW), 3, 4))
    dense = g.weight(48, 5)
    layouts = [g.op("Transpose", features, perm=TO_NHWC), features]
    return [g.op("MatMul", g.op("Flatten", layout), dense) for layout in layouts]


# Shapes and indices


@case(opset=11)
def shape_gather_concat_reshape(g: Graph) -> list[str]:
    """A Reshape target computed from the shape of an intermediate is known at compile time."""
    x = g.conv(g.input(2, 3, 5, 6), 3, 4)
    shape = g.op("Shape", x)
    batch, width = (g.op("Unsqueeze", g.op("Gather", shape, g.const(i, np.int64)), axes=[0]) for i in (0, -1))
    rows = g.op("Reshape", x, g.op("Concat", batch, g.ints(-1), width, axis=0))
    return [g.op("MatMul", rows, g.weight(4, 3))]


@case()
def slice_sentinels(g: Graph) -> list[str]:
    """Slice bounds of INT64_MAX and INT64_MIN mean 'to the end' in each direction."""
    x = g.input(1, 2, 6, 8)
    corners = [
        g.op("Slice", x, g.ints(row, column), g.ints(INT64_MAX, INT64_MAX), g.ints(2, 3), g.ints(2, 2))
        for row in (0, 1)
        for column in (0, 1)
    ]
    stacked = g.op("Concat", *corners, axis=1)
    return [g.op("Slice", stacked, g.ints(-1), g.ints(INT64_MIN), g.ints(-1), g.ints(-1))]


@case()
def negative_axes_and_indices(g: Graph) -> list[str]:
    """Negative indices count from the end, whether constant or known only at run time."""
    rows = g.op("Gather", g.weight(7, 5), g.feed([[0, -1, 3], [-7, 6, -2]], np.int64))
    picked = g.op("Gather", rows, g.ints(-1, 0, -4), axis=-1)
    return [g.op("Flatten", g.op("Unsqueeze", picked, g.ints(-1, -4)), axis=-2)]


@case()
def scalar_tensors(g: Graph) -> list[str]:
    """Rank-0 tensors work as inputs, constants, intermediates and outputs."""
    x, gain = g.input(3, 4), g.feed(2.5)
    total = g.op("Mul", g.op("ReduceSum", x, keepdims=0), gain)
    offset = g.op("Add", total, g.op("Constant", value_float=0.25))
    return [offset, g.op("Sub", x, offset), g.op("Unsqueeze", total, g.ints(0))]


@case()
def empty_cache_concat(g: Graph) -> list[str]:
    """A zero-length input passes through arithmetic and Concat."""
    past = g.op("Mul", g.input(1, 2, 0, 4), g.const(2))
    keys = g.op("Concat", past, g.input(1, 2, 3, 4), axis=2)
    return [keys, g.op("MatMul", g.input(1, 2, 1, 4), g.op("Transpose", keys, perm=[0, 1, 3, 2]))]


# File format and interface


@case(opset=7)
def initializers_listed_as_inputs(g: Graph) -> list[str]:
    """In IR version 3 weights are listed among the inputs, some ahead of the real one."""
    x = g.op("Relu", g.conv(g.input(1, 1, 6, 6), 1, 3))
    flat = g.op("Reshape", g.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]), g.ints(1, 12))
    return [g.op("Gemm", flat, g.weight(5, 12), g.weight(5), transB=1)]


@case()
def empty_optional_inputs(g: Graph) -> list[str]:
    """An empty name skips an optional input without shifting the later ones."""
    x = g.op("Clip", g.input(1, 2, 3, 4), "", g.const(0.25))
    x = g.op("Pad", x, g.ints(0, 0, 1, 0, 0, 0, 0, 1), "")
    x = g.op("Resize", x, "", "", g.ints(1, 2, 8, 10))
    return [g.op("Clip", x, g.const(-0.5), "")]


@case()
def names_collide_as_identifiers(g: Graph) -> list[str]:
    """Names that become equal, or reserved, as C identifiers still denote different tensors."""
    x = g.op("Sub", g.input(2, 3, name="in.0"), g.input(2, 3, name="in_0"), out="0")
    for weight, out in (("fc.w", "int"), ("fc/w", "main"), ("fc_w", "expf"), ("fc:w", "memcpy")):
        x = g.op("Add", g.op("Tanh", x), g.weight(3, name=weight), out=out, name="layer " + weight)
    return [g.op("Exp", x, out="out:0"), g.op("Neg", x, out="out/0")]


@case()
def names_with_special_characters(g: Graph) -> list[str]:
    """Quotes, comment markers, percent signs and non-ASCII text in names do not break the output."""
    x = g.op("MatMul", g.input(2, 3, name='the "input"'), g.weight(3, 3, name="w */ 1"), out="50%d %s", name="/* first")
    return [g.op("Tanh", x, out="größe", name="second */"), g.op("Abs", x, out="出力\\")]


@case()
def float16_in_int32_data(g: Graph) -> list[str]:
    """float16 weights in int32_data are bit patterns, not numbers."""
    weight = g.op("Cast", g.const(g.random(5, 4), np.float16, raw=False), to=TensorProto.FLOAT)
    bias = g.op("Cast", g.const(g.random(4), np.float16), to=TensorProto.FLOAT)
    return [g.op("Gemm", g.input(3, 5), weight, bias)]


@case()
def external_data_one_file(g: Graph) -> list[str]:
    """Weights are read at their offsets from one file beside the model."""
    y = g.conv(g.op("Relu", g.conv(g.input(1, 3, 7, 7), 3, 5)), 5, 2)
    g.external = {constant.name: "weights.bin" for constant in g.constants}
    return [y]


@case(shuffle=True)
def unsorted_nodes(g: Graph) -> list[str]:
    """Nodes stored out of order, as some exporters leave them, are sorted."""
    x = g.input(2, 4)
    hidden = g.op("Relu", g.op("Add", g.op("MatMul", x, g.weight(4, 4)), g.weight(4)))
    return [g.op("Softmax", g.op("Add", g.op("MatMul", hidden, g.weight(4, 4)), x))]


@case()
def outputs_without_computation(g: Graph) -> list[str]:
    """Outputs may be an input, a copy of one, or a constant; an unused input keeps its place."""
    g.input(5, name="unused")
    x = g.input(2, 3)
    return [x, g.op("Identity", x), g.weight(4), g.op("Shape", x), g.op("Relu", x)]


# Recurrent layers


@case(opset=14, spec_ops=["LSTM"])
def bidirectional_lstm(g: Graph) -> list[str]:
    """A bidirectional LSTM keeps its gate order, direction axis and final states."""
    x = g.op("Transpose", g.input(2, 5, 3), perm=[1, 0, 2])
    inputs = [x, g.weight(2, 16, 3), g.weight(2, 16, 4), g.weight(2, 32), "", g.input(2, 2, 4), g.input(2, 2, 4)]
    y, h, c = g.node("LSTM", inputs, ["y", "h", "c"], hidden_size=4, direction="bidirectional")
    return [g.op("Reshape", g.op("Transpose", y, perm=[2, 0, 1, 3]), g.ints(0, 0, -1)), h, c]


@case(opset=14)
def gru_reset_placement(g: Graph) -> list[str]:
    """Two GRUs with the same weights differ only in linear_before_reset."""
    inputs = [g.input(4, 3, 2), g.weight(1, 15, 2), g.weight(1, 15, 5), g.weight(1, 30)]
    return [
        g.op("Squeeze", g.op("GRU", *inputs, hidden_size=5, linear_before_reset=flag), g.ints(1)) for flag in (0, 1)
    ]


# Numerics


@case(opset=13, spec_ops=["DequantizeLinear"])
def quantize_ties_and_saturation(g: Graph) -> list[str]:
    """QuantizeLinear rounds ties to even before adding an odd zero point, then saturates."""
    x = g.feed([-100, -1.25, -0.75, -0.25, 0.25, 0.75, 1.25, 1.3, 200])
    scale, zero = g.const(0.5), g.const(7, np.uint8)
    restored = g.op("DequantizeLinear", g.op("QuantizeLinear", x, scale, zero), scale, zero)
    return [restored, g.op("QuantizeLinear", x, scale, g.const(-3, np.int8))]


@case()
def attention_with_infinite_mask(g: Graph) -> list[str]:
    """A constant mask of -inf gives weights of zero, not NaN."""
    q, k, v = (g.input(1, 2, 5, 4) for _ in range(3))
    scores = g.op("Div", g.op("MatMul", q, g.op("Transpose", k, perm=[0, 1, 3, 2])), g.const(2))
    mask = g.const(np.triu(np.full((5, 5), -np.inf), 1))
    return [g.op("MatMul", g.op("Softmax", g.op("Add", scores, mask)), v)]


@case()
def nan_through_relu_and_max(g: Graph) -> list[str]:
    """NaN passes through Relu, and through Max and Min from either operand."""
    a = g.feed([np.nan, 1, -2, np.nan, np.inf, -np.inf, 0.5, -0.5, np.nan])
    b = g.feed([3, np.nan, -1, np.nan, 0, 0, np.nan, 2, -4])
    return [g.op("Relu", g.op("Add", a, b)), g.op("Max", a, b), g.op("Min", a, b)]


@case()
def integer_div_and_mod(g: Graph) -> list[str]:
    """Div truncates and Mod follows its fmod flag, both at run time and when folded."""
    values = [9, -9, 9, -9, 0, -1]
    divisor = g.const([4, 4, -4, -4, 5, 2], np.int32)
    outputs = []
    for x in (g.feed(values, np.int32), g.const(values, np.int32)):
        results = g.op("Div", x, divisor), g.op("Mod", x, divisor), g.op("Mod", x, divisor, fmod=1)
        outputs.append(g.op("Concat", *results, axis=0))
    return outputs


@case()
def constants_keep_every_bit(g: Graph) -> list[str]:
    """Very small, very large and nearly equal constants survive being written as source code."""
    values = np.float32([1e-30, -3.4028235e38, 1.0000001, 0.1, 16777215, np.inf])
    exact_and_neighbours = g.feed([values, np.nextafter(values, np.float32(0))])
    integers = g.const([INT64_MIN, INT64_MAX, 2**53 + 1], np.int64)
    return [g.op("Equal", exact_and_neighbours, g.const(values)), g.op("Add", g.feed([1, -1, 2], np.int64), integers)]


if __name__ == "__main__":
    main(case)
