"""Each TFLite operator against LiteRT's reference kernels, and the quantised ones against TensorFlow Lite Micro too.

Integer results are equal, unless a case allows a step.
"""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from lite import RELU, RELU6, RELU_N1_TO_1, SAME, VALID, Lite, assert_close, check, check_with_tflm, nncc, options

FLOAT, SIGNED, ALL = ("float32",), ("float32", "int8"), ("float32", "int8", "uint8")
INT16 = ("int16",)
CASES = []


def case(names, types=ALL, steps=0):
    def add(build):
        for name in names.split():
            CASES.extend(pytest.param(build, name, dtype, steps, id=f"{name}-{dtype}") for dtype in types)
        return build

    return add


def window(kind, padding, height, width, activation=0, **more):
    return options(kind, padding=padding, strideH=height, strideW=width, fusedActivationFunction=activation, **more)


@case("CONV_2D")
@case("CONV_2D", INT16)
def conv(m, name):
    x = m.input(2, 9, 8, 6)
    for shape, how in [
        ((5, 3, 2, 6), window("Conv2D", SAME, 2, 1, RELU6)),
        ((8, 1, 1, 6), window("Conv2D", VALID, 1, 1)),
        ((4, 3, 3, 6), window("Conv2D", SAME, 1, 1, RELU_N1_TO_1, dilationHFactor=2, dilationWFactor=3)),
        ((4, 2, 3, 3), window("Conv2D", VALID, 2, 3, RELU)),
    ]:
        w = m.weights(*shape)
        m.op(name, x, w, m.bias(shape[0], x, w), options=how, reach=7)


@case("CONV_3D", FLOAT)
def conv_3d(m, name):
    x = m.input(1, 7, 6, 5, 2)
    for how in (
        window("Conv3D", SAME, 2, 1, RELU, strideD=3),
        window("Conv3D", VALID, 1, 1, strideD=1, dilationHFactor=2),
    ):
        m.op(name, x, m.weights(3, 2, 1, 2, 4, axis=4), m.weights(4), options=how)


@case("DEPTHWISE_CONV_2D")
@case("DEPTHWISE_CONV_2D", INT16)
def depthwise(m, name):
    x = m.input(1, 8, 9, 5)
    for channels, how in [
        (5, window("DepthwiseConv2D", SAME, 2, 2, RELU, depthMultiplier=1)),
        (10, window("DepthwiseConv2D", VALID, 1, 1, depthMultiplier=2, dilationHFactor=2)),
    ]:
        w = m.weights(1, 3, 3, channels, axis=3)
        m.op(name, x, w, m.bias(channels, x, w), options=how)


@case("TRANSPOSE_CONV")
@case("TRANSPOSE_CONV", INT16)
def transposed_conv(m, name):
    x = m.input(1, 4, 5, 3)
    for kernel, size, how in [
        ((3, 3), (8, 10), window("TransposeConv", SAME, 2, 2, RELU)),
        ((4, 2), (10, 14), window("TransposeConv", VALID, 2, 3)),
        ((1, 5), (7, 5), window("TransposeConv", SAME, 2, 1)),
    ]:
        w = m.weights(4, *kernel, 3)
        m.op(name, m.ints([1, *size, 4]), w, x, m.bias(4, x, w), options=how)


@case("CONV_3D_TRANSPOSE", FLOAT)
def transposed_conv_3d(m, name):
    x = m.input(1, 3, 4, 2, 2)
    for size, how in [
        ((9, 8, 2), window("Conv3D", SAME, 2, 1, RELU, strideD=3)),
        ((5, 6, 3), window("Conv3D", VALID, 1, 2, strideD=1, dilationHFactor=2)),
    ]:
        m.op(name, m.ints([1, *size, 4]), m.weights(3, 2, 1, 4, 2, axis=3), x, m.weights(4), options=how)


@case("FULLY_CONNECTED")
@case("FULLY_CONNECTED", INT16)
def fully_connected(m, name):
    x = m.input(8, 5, 12)
    w = m.weights(21, 12)
    m.op(
        name, x, w, m.bias(21, x, w), options=options("FullyConnected", keepNumDims=True, fusedActivationFunction=RELU)
    )
    m.op(name, x, m.weights(30, 60, per_channel=False), None, options=options("FullyConnected"))


@case("FULLY_CONNECTED", ["int8"])
def fully_connected_with_ties(m, name):
    x = m.feed(m.rng.integers(-9, 9, (50, 4), np.int8), 0.5)
    m.op(name, x, m.constant(m.rng.integers(-9, 9, (7, 4), np.int8), 0.25), None, grid=(0.5, 3))


@case("FULLY_CONNECTED TRANSPOSE_CONV", INT16)
def narrow_sums(m, name):
    """An int32 bias, or that type in the options, makes LiteRT scale the sums in another way."""
    x, w = m.input(1, 9, 9, 8), m.weights(*((30, 8) if name == "FULLY_CONNECTED" else (30, 3, 3, 8)))
    bias = m.constant(m.rng.integers(-800_000, 800_000, 30, np.int32), x.scale * w.scale)
    narrow = {"quantizedBiasType": schema.TensorType.INT32}
    for last in ([bias], []):
        if name == "FULLY_CONNECTED":
            m.op(name, x, w, *last, options=options("FullyConnected", **narrow))
        else:
            m.op(name, m.ints([1, 9, 9, 30]), w, x, *last, options=window("TransposeConv", SAME, 1, 1, **narrow))


@case("FULLY_CONNECTED", INT16)
def sums_past_32_bits(m, name):
    x = m.feed(np.int16([[32767] * 2000, [-32768] * 2000]), 1e-4)
    w = m.constant(np.int8([[127] * 2000, [-100] * 2000]), 1e-3)
    m.op(name, x, w, m.bias(2, x, w), options=options("FullyConnected"), reach=1200)


@case("BATCH_MATMUL", SIGNED)
@case("BATCH_MATMUL", INT16)
def batch_matmul(m, name):
    m.op(name, m.input(2, 1, 9, 5), m.input(3, 5, 8), options=options("BatchMatMul"), reach=30)
    m.op(name, m.input(2, 5, 9), m.input(2, 8, 5), options=options("BatchMatMul", adjX=True, adjY=True), reach=30)


@case("AVERAGE_POOL_2D MAX_POOL_2D")
@case("AVERAGE_POOL_2D MAX_POOL_2D", INT16)
def pool(m, name):
    x = m.input(2, 7, 8, 5)
    m.op(name, x, options=window("Pool2D", SAME, 2, 1, filterHeight=3, filterWidth=2), like=x)
    m.op(name, x, options=window("Pool2D", VALID, 2, 2, RELU, filterHeight=2, filterWidth=2), like=x)
    m.op(name, x, options=window("Pool2D", VALID, 1, 1, filterHeight=7, filterWidth=8), like=x)


@case("ADD SUB MUL")
@case("ADD SUB MUL", INT16)
def arithmetic(m, name):
    x = m.input(4, 30, 17)
    m.op(name, x, m.input(4, 30, 17, reach=2), options=options(name.title()), reach=6)
    m.op(name, m.input(4, 1, 17, reach=9), x, options=options(name.title(), fusedActivationFunction=RELU6), reach=8)


@case("ADD SUB", INT16, steps=1)
def scales_that_are_powers_of_two(m, name):
    x, y = m.feed(m.random(500, 1), 2.0**-12), m.feed(m.random(500, 1), 2.0**-14)
    m.op(name, x, y, options=options(name.title(), potScaleInt16=True), like=x)


@case("ADD SUB MUL DIV FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM", ["int32"])
def integer_arithmetic(m, name):
    m.op(name, m.input(20, 4, reach=50), m.ints([3, -7, 1, 20]))
    if name == "FLOOR_DIV":
        m.op(name, m.feed(np.int32([-(2**31), 2**31 - 1])), m.ints([7, -9]))


@case("DIV", steps=1)
@case("FLOOR_DIV FLOOR_MOD", FLOAT)
@case("FLOOR_DIV FLOOR_MOD", INT16)
@case("DIV", INT16, steps=1)
def division(m, name):
    m.op(name, m.input(5, 9), m.positive(9), reach=16)


@case("ADD DIV", FLOAT)
def overflow_stays_finite(m, name):
    huge = m.op("EXP", m.feed(np.float32([1, 80, 100]))) if name == "ADD" else m.feed(np.float32([1, 1e30, 3]))
    m.op("LOG", m.op(name, huge, m.feed(np.float32([1, 1e-30, 0]))))


@case("POW", FLOAT)
def power(m, name):
    m.op(name, m.positive(5, 9), m.input(9, reach=2))


@case("SQUARED_DIFFERENCE", SIGNED)
def squared_difference(m, name):
    m.op(name, m.input(30, 19), m.input(19), reach=40)


@case("MAXIMUM MINIMUM")
@case("ADD_N", FLOAT)
@case("MAXIMUM MINIMUM", INT16)
def on_one_grid(m, name):
    x = m.input(5, 9)
    m.op(name, x, m.input(5, 9, like=x), like=x)


@case("RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 HARD_SWISH GELU")
@case("ELU", SIGNED)
@case("ABS EXP", SIGNED, steps=1)
@case("NEG SIGN FLOOR CEIL ROUND SIN COS SQUARE ZEROS_LIKE", FLOAT)
@case("RELU RELU6 GELU ABS EXP NEG", INT16)
def unary(m, name):
    for reach in (0.7, 2, 5, 11)[: 4 if m.quantized else 3]:
        m.op(name, m.input(1000, reach=reach), reach=reach)


@case("RELU", ["int8"])
def ratio_of_scales_in_double(m, name):
    """At these scales, a ratio that is rounded to float32 changes a byte."""
    x = m.feed(np.arange(128, dtype=np.int8), 0.0313)
    for scale in (0.051346067, 0.026862836, 0.022184562):
        m.op(name, x, grid=(scale, -128))


@case("SQRT", SIGNED)
@case("RSQRT LOG", SIGNED, steps=1)
@case("SQRT RSQRT LOG", INT16)
def unary_of_positive(m, name):
    m.op(name, m.positive(300))


def fixed_grid(m, scale, signed_zero):
    if m.dtype == np.int16:
        return 1 / 32768, 0
    return (scale, signed_zero + (128 if m.dtype == np.uint8 else 0)) if m.quantized else None


@case("LOGISTIC TANH")
@case("LOGISTIC TANH", INT16)
def squashing(m, name):
    m.op(
        name, m.input(1000, reach=6), grid=fixed_grid(m, 1 / 128, 0) if name == "TANH" else fixed_grid(m, 1 / 256, -128)
    )


@case("GELU", FLOAT)
@case("GELU", INT16)
def gelu_by_tanh(m, name):
    m.op(name, m.input(100), options=options("Gelu", approximate=True))


@case("LEAKY_RELU")
@case("LEAKY_RELU", INT16)
def leaky_relu(m, name):
    m.op(name, m.input(1000), options=options("LeakyRelu", alpha=0.3), reach=3)


@case("PRELU")
@case("PRELU", INT16)
def prelu(m, name):
    narrow = Lite("int8") if m.dtype == np.int16 else m
    m.op(name, m.input(1, 9, 9, 8), m.constant(narrow.random((1, 1, 8), 1), *narrow.grid(1)))


@case("SOFTMAX", steps=1)
@case("SOFTMAX", INT16)
def softmax(m, name):
    for beta in (1, 0.5):
        m.op(name, m.input(3, 20, 10), options=options("Softmax", beta=beta), grid=fixed_grid(m, 1 / 256, -128))


@case("SOFTMAX", ["int8"])
def softmax_to_int16(m, name):
    m.op(name, m.input(30, 20), options=options("Softmax", beta=1), dtype="int16", grid=(2.0**-16, -32768))


@case("LOG_SOFTMAX", steps=1)
def log_softmax(m, name):
    m.op(name, m.input(20, 10), grid=fixed_grid(m, 1 / 16, 127))


@case("L2_NORMALIZATION", steps=1)
def l2_normalization(m, name):
    m.op(name, m.input(20, 10), options=options("L2Norm"), grid=fixed_grid(m, 1 / 128, 0))


@case("EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL", ["int32", "int8"])
@case("EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL", INT16)
def comparison(m, name):
    x = m.input(40, 6)
    m.op(name, x, m.input(6, like=x), dtype=bool)
    if m.quantized:
        m.op(name, m.input(500, reach=0.1), m.input(500, reach=0.1), dtype=bool)


def flags(m, *shape):
    return m.feed(m.rng.random(shape) < 0.5)


@case("LOGICAL_AND LOGICAL_OR LOGICAL_NOT", FLOAT)
def logical(m, name):
    m.op(name, *[flags(m, 4, 5), flags(m, 5)][: 1 if name == "LOGICAL_NOT" else 2], dtype=bool)


@case("REDUCE_ANY REDUCE_ALL", FLOAT)
def logical_reduction(m, name):
    m.op(name, flags(m, 20, 2), m.ints([1]), options=options("Reducer"), dtype=bool)


@case("SELECT SELECT_V2", SIGNED)
@case("SELECT SELECT_V2", INT16)
def select(m, name):
    x = m.input(4, 4)
    m.op(name, flags(m, 4), x, m.input(4, 4, like=x), like=x)


@case("CAST", FLOAT)
def cast(m, name):
    whole = m.op(name, m.input(30, reach=100), dtype="int32")
    m.op(name, whole, dtype="float32")
    m.op(name, whole, dtype=bool)


@case("QUANTIZE")
def quantize(m, name):
    x = m.input(1000)
    m.op(name, x, dtype="int8", reach=3)
    m.op(name, x, dtype="uint8", reach=5)
    halves = np.float32([*np.arange(-9, 9) / 4, np.nextafter(np.float32(0.25), 0), 1e6, -1e6])
    m.op(name, m.feed(halves), dtype="int8", grid=(0.5, 1))


@case("QUANTIZE", INT16)
def quantize_to_and_from_int16(m, name):
    for source, result in [
        (np.int16, "int8"),
        (np.int16, "int16"),
        (np.int16, "int32"),
        (np.int8, "int16"),
        (np.int32, "int16"),
        (np.float32, "int16"),
    ]:
        x = m.feed(m.random(500, 1).astype(source), None if source == np.float32 else 0.013)
        m.op(name, x, dtype=result, grid=(0.7 if result == "int8" or source == np.float32 else 0.02, 0))


@case("DEQUANTIZE", ["int8", "uint8", "float16"])
@case("DEQUANTIZE", INT16)
def dequantize(m, name):
    m.op(name, m.input(300), dtype="float32")


@case("MEAN SUM")
@case("MEAN SUM", INT16)
def sums(m, name):
    x = m.input(3, 7, 7, 40)
    for axes, keep in [([1, 2], True), ([2, 1], False), ([-1], False), ([0, 2, 2], True)]:
        m.op(name, x, m.ints(axes), options=options("Reducer", keepDims=keep), reach=2 if name == "MEAN" else 40)
    m.op(name, x, m.ints([1]), options=options("Reducer"), like=x)


@case("REDUCE_MAX REDUCE_MIN")
@case("REDUCE_PROD", ["float32", "int32"])
@case("REDUCE_MAX REDUCE_MIN", INT16)
def reduction(m, name):
    x = m.input(3, 4, 2)
    m.op(name, x, m.ints([0, -1]), options=options("Reducer"), like=x)


@case("REDUCE_PROD", INT16)
def int16_product(m, name):
    for shape, axes in [((100, 1), [1]), ((100, 3), [1]), ((2, 100, 3), [2, 0])]:
        m.op(name, m.input(*shape, reach=1.5), m.ints(axes), options=options("Reducer"), reach=2)


@case("ARG_MAX ARG_MIN")
def arg_reduction(m, name):
    x = m.input(3, 40, 5)
    kind = name.title().replace("_", "")
    m.op(name, x, m.ints([1]), options=options(kind, outputType=2), dtype="int32")
    m.op(name, x, m.ints(-1), options=options(kind, outputType=4), dtype="int64")


@case("CUMSUM", ["float32", "int32"])
def cumulative_sum(m, name):
    x = m.input(3, 5, 2)
    for axis, exclusive, reverse in [(0, False, False), (-1, True, False), (1, False, True), (1, True, True)]:
        m.op(name, x, m.ints(axis), options=options("Cumsum", exclusive=exclusive, reverse=reverse))


@case("TOPK_V2")
@case("TOPK_V2", INT16)
def top_k(m, name):
    for x in (m.input(2, 3, 60), m.input(9)):
        _, places = m.op(name, x, m.ints(7), like=x, outputs=2)
        m.graph.tensors[places.number].type = schema.TensorType.INT32
        m.graph.tensors[places.number].quantization = None


@case("RESIZE_NEAREST_NEIGHBOR")
@case("RESIZE_BILINEAR", steps=1)
@case("RESIZE_NEAREST_NEIGHBOR", INT16)
@case("RESIZE_BILINEAR", INT16, steps=1)
def resize(m, name):
    x = m.input(1, 5, 6, 3)
    for size, corners, half in [((10, 12), 0, 1), ((7, 4), 1, 0), ((3, 17), 0, 0), ((11, 1), 0, 1)]:
        how = options(name.title().replace("_", ""), alignCorners=corners, halfPixelCenters=half)
        m.op(name, x, m.ints(size), options=how, like=x)


def moves(name, shape, *operands, types=SIGNED, outputs=1, **fields):
    """A case of an operator that only moves its first input. The other operands are constant."""

    def build(m, name):
        x = m.input(*shape)
        how = options(fields.get("kind"), **{k: v for k, v in fields.items() if k != "kind"}) if fields else None
        m.op(name, x, *map(m.ints, operands), options=how, like=x, outputs=outputs)

    case(name, types)(build)


moves("RESHAPE", (2, 3, 4), [4, -1])
moves("RESHAPE", (2, 3, 4), kind="Reshape", newShape=[-1, 2], types=FLOAT)
moves("SQUEEZE", (1, 3, 1, 2), kind="Squeeze", squeezeDims=[-2])
moves("SQUEEZE", (1, 3, 1, 2), kind="Squeeze", types=FLOAT)
moves("EXPAND_DIMS", (2, 3), -2)
moves("TRANSPOSE", (2, 3, 4), [2, 0, 1])
moves("PAD", (1, 3, 4, 2), [[0, 0], [1, 2], [0, 1], [1, 0]], types=ALL + INT16)
moves("MIRROR_PAD", (3, 4), [[2, 0], [1, 3]], kind="MirrorPad", mode=0)
moves("MIRROR_PAD", (3, 4), [[0, 3], [4, 1]], kind="MirrorPad", mode=1)
moves("TILE", (2, 3, 2), [2, 1, 3])
moves("BROADCAST_TO", (3, 1), [2, 3, 4])
moves("SPACE_TO_DEPTH", (1, 4, 6, 3), kind="SpaceToDepth", blockSize=2)
moves("DEPTH_TO_SPACE", (1, 2, 3, 8), kind="DepthToSpace", blockSize=2)
moves("SPACE_TO_BATCH_ND", (2, 5, 4, 2), [2, 3], [[1, 0], [1, 1]], types=SIGNED + INT16)
moves("SPACE_TO_BATCH_ND", (1, 7, 2), [3], [[1, 1]], types=FLOAT)
moves("BATCH_TO_SPACE_ND", (12, 3, 2, 2), [2, 3], [[1, 0], [1, 1]])
moves("BATCH_TO_SPACE_ND", (3, 3, 2), [3], [[0, 2]], types=FLOAT)
moves("SLICE", (4, 5, 6), [1, 0, 2], [2, -1, 3])
moves("STRIDED_SLICE", (4, 5, 6), [1, -1, 0], [9, 0, -1], [2, -2, 1], kind="StridedSlice")
for masks in [
    {"beginMask": 1, "endMask": 6},
    {"shrinkAxisMask": 5},
    {"ellipsisMask": 1, "shrinkAxisMask": 4},
    {"newAxisMask": 2},
    {"ellipsisMask": 2, "newAxisMask": 4},
    {"ellipsisMask": 2, "newAxisMask": 1},
]:
    moves("STRIDED_SLICE", (4, 5, 6, 3), [1, 2, 1], [3, 3, 2], [1, 1, 1], kind="StridedSlice", types=FLOAT, **masks)
moves("STRIDED_SLICE", (4, 5), [0, 0], [0, 0], [-1, -2], kind="StridedSlice", beginMask=3, endMask=3, types=FLOAT)
moves("STRIDED_SLICE", (4, 5), [1, -3], [3, 2], [1, 1], kind="StridedSlice", offset=True, types=FLOAT)
moves("SPLIT_V", (2, 9), [2, -1, 3], 1, kind="SplitV", numSplits=3, outputs=3)
moves("UNPACK", (2, 3, 4), kind="Unpack", num=3, axis=-2, outputs=3)
moves("REVERSE_V2", (2, 3, 4), [1])
moves("GATHER", (2, 5, 3), [[4, 0], [1, 1]], kind="Gather", axis=1)
moves("GATHER", (2, 5, 3), [[4, 0], [1, 2]], kind="Gather", axis=1, batchDims=1)
moves("GATHER", (2, 4, 3, 2), [[[2, 0]], [[1, 2]]], kind="Gather", axis=2, batchDims=-2)
moves("GATHER_ND", (2, 5, 3), [[[1, 4], [0, 2]], [[1, 0], [1, 3]]])
moves("GATHER_ND", (2, 5), [1, 3], types=FLOAT)


@case("ONE_HOT", FLOAT)
def one_hot(m, name):
    indices = m.feed(np.int32([[0, 3, -1], [4, 2, 2]]))
    for axis in (-1, 1):
        m.op(name, indices, m.ints(4), m.input(), m.input(), options=options("OneHot", axis=axis))


@case("RANGE", ["int32"])
def integer_range(m, name):
    for bounds in [(0, 5, 1), (7, -3, -4)]:
        m.op(name, *map(m.ints, bounds))


@case("BROADCAST_ARGS", ["int32"])
def broadcast_args(m, name):
    m.op(name, m.ints([3, 1, 2]), m.ints([4, 1]))


@case("SPLIT")
@case("SPLIT", INT16)
def split(m, name):
    x = m.input(2, 6, 3)
    m.op(name, m.ints(-2), x, options=options("Split", numSplits=3), like=x, outputs=3)


@case("PADV2")
@case("PADV2", INT16)
def pad_with_value(m, name):
    x = m.input(3, 4)
    m.op(name, x, m.ints([[1, 0], [2, 1]]), m.constant(m.random(1, 4), x.scale, x.zero), like=x)


@case("CONCATENATION")
@case("CONCATENATION", INT16)
def concatenation(m, name):
    x = m.input(2, 3, 4)
    other = m.input(2, 50, 4, like=None if m.dtype == np.uint8 else x)
    m.op(name, x, other, x, options=options("Concatenation", axis=-2), like=x)


@case("PACK")
@case("PACK", INT16)
def pack(m, name):
    x = m.input(2, 3)
    m.op(name, x, m.input(2, 3, like=x), options=options("Pack", valuesCount=2, axis=-1), like=x)


@case("SHAPE RANK", FLOAT)
def measure(m, name):
    m.op(name, m.input(2, 3, 4), options=options("Shape", outType=2) if name == "SHAPE" else None, dtype="int32")


@case("FILL", FLOAT)
def fill(m, name):
    m.op(name, m.ints([2, 3]), m.input())


@case("EMBEDDING_LOOKUP", FLOAT)
def embedding(m, name):
    ids = m.feed(np.int32([3, 0, 6]))
    m.op(name, ids, m.weights(7, 4))
    m.op(name, ids, m.constant(m.rng.integers(-127, 128, (7, 4), np.int8), 0.01))
    m.op(name, ids, m.constant(m.rng.integers(0, 256, (7, 4), np.uint8), 0.01))


@case("CAST", ["float16", "float32", "float64"])
def cast_saturates(m, name):
    largest = np.finfo(m.dtype).max
    x = m.feed(np.array([np.nan, -np.inf, -largest, -4e4, -200.5, -3.2, -0.9, 127.9, 256.4, 4e4, largest], m.dtype))
    for dtype in ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "bool"):
        m.op(name, x, dtype=dtype, grid=(None, 0))


@case("CAST", ["int32"])
def cast_wraps(m, name):
    for dtype in ("uint8", "int16", "uint32"):
        m.op(name, m.feed(np.int32([-70000, -3, 256, 70000])), dtype=dtype, grid=(None, 0))


@case("BITCAST", FLOAT)
def bitcast(m, name):
    x = m.input(3, 2)
    for dtype in ("int32", "uint8", "int16", "int64"):
        m.op(name, x, dtype=dtype, grid=(None, 0))


@case("FAKE_QUANT", FLOAT)
def fake_quant(m, name):
    for low, high, bits in [(-1.1, 2.3, 8), (0.5, 3, 4), (-3, -1, 2)]:
        m.op(name, m.input(200), options=options("FakeQuant", min=low, max=high, numBits=bits))


@case("ATAN2", FLOAT)
def atan2(m, name):
    values = np.float32([0, -0.0, 1e-30, 0.3, -0.3, 2, -7, 1e30, np.inf, -np.inf, np.nan])
    m.op(name, *(m.feed(np.ascontiguousarray(side)) for side in np.meshgrid(values, values)))


@case("BITWISE_XOR RIGHT_SHIFT", ["int32"])
def bitwise(m, name):
    m.op(name, m.input(9, 6, reach=1e9), m.ints([0, 1, 7, 31, 40, -2]))


@case("STABLEHLO_ADD STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM STABLEHLO_MINIMUM", FLOAT)
@case("STABLEHLO_AND STABLEHLO_SHIFT_LEFT", ["int32"])
def stablehlo_binary(m, name):
    m.op(name, m.input(4, 5, reach=100), m.feed(np.abs(m.random((4, 5), 20))))


@case("BUCKETIZE", ["float32", "int32"])
def bucketize(m, name):
    m.op(name, m.input(9, 7), options=options("Bucketize", boundaries=[-2, 0, 0.5, 3]), dtype="int32")


@case("L2_POOL_2D", FLOAT)
def l2_pool(m, name):
    m.op(name, m.input(2, 7, 8, 5), options=window("Pool2D", SAME, 2, 1, RELU_N1_TO_1, filterHeight=3, filterWidth=2))
    m.op(name, m.input(2, 7, 8, 5), options=window("Pool2D", SAME, 2, 2, filterHeight=3, filterWidth=3))


@case("RANGE", FLOAT)
def float_range(m, name):
    for bounds in [(0, 1, 0.1), (2.5, -1, -0.75)]:
        m.op(name, *(m.constant(np.array(bound, np.float32)) for bound in bounds))


@case("REVERSE_SEQUENCE", ["float32", "int32"])
def reverse_sequence(m, name):
    x = m.input(3, 2, 5, 3, 2)
    for time, batch in [(2, 0), (2, 3)]:
        m.op(name, x, m.feed(np.int32([5, 0, 3])), options=options("ReverseSequence", seqDim=time, batchDim=batch))


@case("DILATE", FLOAT)
def dilate(m, name):
    m.op(name, m.input(3, 2, 4), m.ints([2, 1, 3]), m.input())


@case("DYNAMIC_UPDATE_SLICE", SIGNED)
@case("DYNAMIC_UPDATE_SLICE", INT16)
def dynamic_update_slice(m, name):
    x = m.input(4, 6, 3)
    for shape, start in [((4, 1, 3), [0, 2, 0]), ((2, 3, 2), [-1, 5, 1]), ((4, 6, 3), [1, 1, 1])]:
        m.op(name, x, m.input(*shape, like=x), m.feed(np.int32(start)), like=x)


@case("SCATTER_ND", ["float32", "int32"])
def scatter_nd(m, name):
    m.op(name, m.feed(np.int32([[1], [3], [1]])), m.input(3, 2), m.ints([5, 2]))
    m.op(name, m.feed(np.int32([[[1, 0], [3, 1]]])), m.input(1, 2), m.ints([5, 2]))


@case("SPARSE_TO_DENSE", FLOAT)
def sparse_to_dense(m, name):
    how = options("SparseToDense")
    m.op(name, m.feed(np.int32([[0, 1], [2, 0]])), m.ints([3, 2]), m.input(2), m.input(), options=how)
    m.op(name, m.feed(np.int32([1, 4])), m.ints([6]), m.input(), m.input(), options=how)


@case("UNSORTED_SEGMENT_SUM UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN", ["float32", "int32"])
def unsorted_segments(m, name):
    m.op(name, m.input(2, 3, 4), m.feed(np.int32([[3, 0, -1], [0, 3, -5]])), m.ints(5))


@case("MATRIX_SET_DIAG", FLOAT)
def matrix_set_diag(m, name):
    for shape in [(2, 3, 3), (2, 3, 5), (2, 4, 3)]:
        m.op(name, m.input(*shape), m.input(2, 3))


moves("MATRIX_DIAG", (2, 3), types=FLOAT)
moves("SEGMENT_SUM", (5, 3), [0, 0, 1, 2, 2], types=FLOAT)


@pytest.mark.parametrize(("build", "name", "dtype", "steps"), CASES)
def test_operator(tmp_path, build, name, dtype, steps):
    m = Lite(dtype)
    build(m, name)
    check(m, tmp_path, steps=steps)


IN_TFLM = [
    *(
        (build, name, dtype, 0)
        for build, name in [
            (conv, "CONV_2D"),
            (depthwise, "DEPTHWISE_CONV_2D"),
            (fully_connected, "FULLY_CONNECTED"),
            (batch_matmul, "BATCH_MATMUL"),
            (arithmetic, "MUL"),
            (sums, "MEAN"),
            (squashing, "TANH"),
        ]
        for dtype in ("int8", "int16")
    ),
    (fully_connected_with_ties, "FULLY_CONNECTED", "int8", 0),
    (softmax, "SOFTMAX", "int8", 0),
    (softmax, "SOFTMAX", "int16", 1),
    (unary_of_positive, "RSQRT", "int16", 1),
]


@pytest.mark.parametrize(("build", "name", "dtype", "steps"), IN_TFLM)
def test_rounding_as_in_tflm(tmp_path, build, name, dtype, steps):
    m = Lite(dtype)
    build(m, name)
    check_with_tflm(m, tmp_path, steps=steps)


@pytest.mark.parametrize("radius", [2, 9])
def test_local_response_normalization(tmp_path, radius):
    """By TensorFlow's formula. LiteRT's reference kernel leaves out the last channel of each window."""
    m = Lite()
    how = options("LocalResponseNormalization", radius=radius, bias=2, alpha=0.3, beta=0.75)
    m.op("LOCAL_RESPONSE_NORMALIZATION", m.input(2, 3, 2, 7), options=how)
    x, near = m.feeds["t0"], abs(np.arange(7) - np.arange(7)[:, None]) <= radius
    assert_close(nncc(m.save(tmp_path), m.feeds, ["t1"]), {"t1": x / (2 + 0.3 * (x * x) @ near) ** 0.75})
