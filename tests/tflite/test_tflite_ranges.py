"""TFLite models whose open dimensions vary at run time, against LiteRT."""

import numpy as np
import pytest
from lite import SAME, Lite, check, litert, options, refusal
from support import check_cases, write_data_set
from tflite.test_tflite_operators import CASES, window

# The operators whose import looks at sizes. Those of the first group need their last axis fixed.
WITH_CHANNELS = """CONV_2D CONV_3D DEPTHWISE_CONV_2D TRANSPOSE_CONV CONV_3D_TRANSPOSE FULLY_CONNECTED AVERAGE_POOL_2D
    MAX_POOL_2D RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND"""
OTHERS = """BATCH_MATMUL MEAN SUM SOFTMAX SLICE STRIDED_SLICE SPLIT SPLIT_V UNPACK MIRROR_PAD PAD GATHER TOPK_V2 SELECT
    DYNAMIC_UPDATE_SLICE UNSORTED_SEGMENT_SUM MATRIX_DIAG SPARSE_TO_DENSE"""
LAST_OF_EACH = {(case.values[1], case.values[2] == "int16"): case for case in CASES if case.values[2] != "uint8"}
CHOSEN = [
    case
    for (name, is_int16), case in LAST_OF_EACH.items()
    if name in (("CONV_2D", "BATCH_MATMUL", "SOFTMAX") if is_int16 else (WITH_CHANNELS + " " + OTHERS).split())
]


@pytest.mark.parametrize(("build", "name", "dtype", "steps"), CHOSEN)
def test_operator_inside_its_ranges(tmp_path, build, name, dtype, steps):
    m = Lite(dtype)
    build(m, name)
    flags = {}
    for input_name, data in m.feeds.items():
        fixed = name in WITH_CHANNELS.split() or data.dtype != m.dtype
        varying = data.shape[: data.ndim - fixed]
        shape = [f"n{size}" for size in varying] + [str(size) for size in data.shape[len(varying) :]]
        flags |= {f"-dim=n{size}=1..{size + 3}": 0 for size in varying}
        flags[f"-input-shape={input_name}={','.join(shape)}"] = 0
    check(m, tmp_path, *flags, steps=steps)


def sizes_of(m, x):
    """As the converter writes tf.shape(x)[axis]."""
    shape, how = m.op("SHAPE", x, dtype="int32", options=options("Shape", outType=2)), options("StridedSlice")
    how.shrinkAxisMask = 1
    return lambda axis: m.op(
        "STRIDED_SLICE", shape, *map(m.ints, ([axis], [axis + 1], [1])), options=how, dtype="int32"
    )


def pack(m, *sizes):
    parts = [m.ints(size) if isinstance(size, int) else size for size in sizes]
    return m.op("PACK", *parts, options=options("Pack", valuesCount=len(parts)), dtype="int32")


def compute(m, name, *operands):
    return m.op(name, *(m.ints(x) if isinstance(x, int) else x for x in operands), dtype="int32")


def decoder(m):
    """Halves an image, and brings it back to twice that size and to its own."""
    x, w = m.input(1, 1, 1, 4), m.weights(4, 3, 3, 4)
    small = m.op("CONV_2D", x, w, m.bias(4, x, w), options=window("Conv2D", SAME, 2, 2))
    size, half = sizes_of(m, x), sizes_of(m, small)
    for pixels in ([compute(m, "MUL", half(axis), 2) for axis in (1, 2)], [size(1), size(2)]):
        shape = pack(m, half(0), *pixels, 4)
        m.op("TRANSPOSE_CONV", shape, w, small, options=window("TransposeConv", SAME, 2, 2))
        how = options("ResizeBilinear", halfPixelCenters=True)
        m.op("RESIZE_BILINEAR", small, pack(m, *pixels), options=how, like=small)
    m.op("MEAN", small, m.ints([1, 2]), options=options("Reducer"), reach=2)


def patches(m):
    """Pads the rows to a multiple of four, groups them, and numbers the columns."""
    x = m.input(1, 1, 1, 4)
    size = sizes_of(m, x)
    extra = compute(m, "FLOOR_MOD", compute(m, "SUB", 0, size(1)), 4)
    margins = m.op("RESHAPE", pack(m, 0, 0, 0, extra, 0, 0, 0, 0), m.ints([4, 2]), dtype="int32")
    groups = compute(m, "FLOOR_DIV", compute(m, "ADD", size(1), 3), 4)
    m.op("RESHAPE", m.op("PAD", x, margins, like=x), pack(m, size(0), groups, 4, -1), like=x)
    m.op("TILE", compute(m, "RANGE", 0, size(2), 2), pack(m, size(0)), dtype="int32")


@pytest.mark.parametrize("build", [decoder, patches])
@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_shape_arithmetic(tmp_path, build, dtype):
    m = Lite(dtype)
    build(m)
    m.graph.tensors[0].shapeSignature = [-1, -1, -1, 4]
    path = m.save(tmp_path)
    for number, shape in enumerate([(3, 12, 9, 4), (1, 1, 1, 4), (2, 7, 6, 4), (1, 2, 5, 4)]):
        x = m.random(shape, 4)
        write_data_set(tmp_path / f"test_data_set_{number}", [x], litert(path, {"t0": x}).values())
    (tmp_path / "flags").write_text("-input-shape t0=batch,h,w,4 -dim batch=1..3 -dim h=1..12 -dim w=1..9")
    check_cases(tmp_path, "-atol=1e-4", backends=["CPU"])


def test_an_open_batch_takes_a_range_by_its_name(tmp_path):
    m = Lite()
    m.op("SQUEEZE", m.op("ABS", m.input(1, 3)), options=options("Squeeze"))
    m.graph.tensors[0].shapeSignature = [-1, 3]
    message = refusal(m.save(tmp_path), "-dim=batch=1..4")
    assert "(SQUEEZE): it needs a fixed size, but batch varies" in message
    m.feeds["t0"] = np.float32([[1, -2, 3], [-4, 5, 6]])
    check(m, tmp_path, "-dim=batch=2..4")
