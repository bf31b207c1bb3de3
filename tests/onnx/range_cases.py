"""Small graphs whose input sizes vary at run time, of the kinds that compilers get wrong."""

import numpy as np
from onnx import TensorProto, numpy_helper
from range_common import Cases, RangedGraph
from regression_common import INT64_MAX, INT64_MIN

case = Cases()


@case(N=(1, 8, 3, 5))
def classifier_with_any_batch(g: RangedGraph) -> list[str]:
    """A small convolutional classifier whose batch is the only open dimension."""
    x = g.op("Relu", g.batch_norm(g.conv(g.input("N", 3, 8, 8), 3, 8, pads=[1, 1, 1, 1]), 8))
    x = g.op("Flatten", g.op("MaxPool", x, kernel_shape=[4, 4], strides=[4, 4]))
    return [g.op("Softmax", g.op("Gemm", x, g.weight(5, 32), g.weight(5), transB=1))]


@case(N=(1, 8, 5, 1), M=(1, 8, 1, 3))
def broadcast_when_size_is_one(g: RangedGraph) -> list[str]:
    """Two named dimensions meet; they are equal, or either one is 1 and is broadcast."""
    a, b = g.input("N", 5), g.input("M", 5)
    return [g.op("Sub", a, b), g.op("Expand", b, g.op("Shape", a))]


@case(H=(1, 24, 7, 10), W=(1, 31, 12, 5))
def same_padding_follows_size(g: RangedGraph) -> list[str]:
    """With a stride of 2, SAME padding differs between odd and even sizes."""
    x = g.input(1, 3, "H", "W")
    convs = [g.conv(x, 3, 4, auto_pad=mode, strides=[2, 2]) for mode in ("SAME_UPPER", "SAME_LOWER")]
    return [*convs, g.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], auto_pad="SAME_UPPER")]


@case(H=(3, 20, 8, 13), W=(3, 21, 9, 6), opset=19)
def ceil_mode_follows_size(g: RangedGraph) -> list[str]:
    """Whether the last window hangs over the edge, and so its divisor, depends on the size."""
    x = g.input(1, 2, "H", "W", low=-2, high=-1)
    return [g.op(pool, x, kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1) for pool in ("MaxPool", "AveragePool")]


@case(N=(1, 4, 3, 2), T=(1, 64, 17, 33))
def means_use_the_real_size(g: RangedGraph) -> list[str]:
    """Means, a Softmax and a maximum of negative values see the elements that there are, not the bound."""
    x = g.input("N", 3, "T", low=-2, high=-0.5)
    return [
        g.op("ReduceMean", x, axes=[0, 2]),
        g.op("GlobalAveragePool", x),
        g.op("Softmax", x),
        g.op("ReduceMax", x, axes=[2], keepdims=0),
    ]


@case(T=(1, 64, 17, 30))
def running_sums_in_both_directions(g: RangedGraph) -> list[str]:
    """A reversed CumSum starts at the real end."""
    x = g.input(2, "T", low=0, high=1)
    return [g.op("CumSum", x, g.index(1)), g.op("CumSum", x, g.index(-1), reverse=1, exclusive=1)]


@case(N=(1, 4, 3, 2), T=(1, 16, 5, 11))
def reshape_with_zero_and_minus_one(g: RangedGraph) -> list[str]:
    """Reshape copies open dimensions with 0, merges two with -1, and splits them again from a Shape."""
    x = g.input("N", "T", 6)
    heads = g.op("Transpose", g.op("Reshape", x, g.ints(0, 0, 2, -1)), perm=[0, 2, 1, 3])
    rows = g.op("MatMul", g.op("Reshape", heads, g.ints(-1, 3)), g.weight(3, 4))
    return [rows, g.op("Reshape", rows, g.vector(g.size(x, 0), -1, g.size(x, 1)))]


@case(T=(1, 32, 4, 9))
def slices_clamp_to_the_real_size(g: RangedGraph) -> list[str]:
    """Constant bounds count from, and are clamped to, the real end; some results are empty."""
    x = g.input(2, "T", 3)
    bounds = [(-5, INT64_MAX, 1), (4, 12, 1), (0, -1, 1), (1, INT64_MAX, 3), (INT64_MAX, INT64_MIN, -2)]
    return [g.slice(x, 1, *bound) for bound in bounds]


@case(T=(1, 20, 7, 12), K=(1, 4, 3, 2))
def negative_indices_from_the_real_end(g: RangedGraph) -> list[str]:
    """Index -1 is the last token that there is, whether it is a constant or an input."""
    x = g.op("MatMul", g.input(2, "T", 4), g.weight(4, 3))
    places = g.each([[-1], [-20, 19, -1, 0], [-7, -2, 3], [-1, -12]], "K", dtype=np.int64)
    return [g.op("Gather", x, g.index(-1), axis=1), g.op("Gather", x, places, axis=1)]


@case(T=(3, 32, 7, 14), opset=18)
def uneven_split_and_reflection(g: RangedGraph) -> list[str]:
    """The last part of a Split is shorter when the size is odd, and a Pad mirrors the real end."""
    x = g.input(2, "T")
    return [*g.ops(2, "Split", x, axis=1, num_outputs=2), g.op("Pad", x, g.ints(0, 1, 0, 2), mode="reflect")]


@case(H=(2, 24, 7, 13), W=(2, 24, 10, 5))
def resize_to_the_skip_connection(g: RangedGraph) -> list[str]:
    """A map is halved, then resized to the size of the input, which is not always twice its own."""
    x = g.input(1, 2, "H", "W")
    small = g.conv(x, 2, 3, strides=[2, 2], pads=[1, 1, 1, 1])
    sizes = g.op("Concat", g.op("Shape", small, end=2), g.op("Shape", x, start=2), axis=0)
    large = g.op("Resize", small, "", "", sizes, mode="linear")
    return [g.conv(g.op("Concat", large, x, axis=1), 5, 2, kernel=1)]


@case(H=(2, 16, 7, 9), W=(2, 20, 5, 11))
def resize_by_fractional_scales(g: RangedGraph) -> list[str]:
    """The output size is the scaled size rounded down, and the coordinates follow the scale."""
    x, scales = g.input(1, 2, "H", "W"), g.const([1, 1, 0.5, 1.5])
    asymmetric = {"coordinate_transformation_mode": "asymmetric"}
    return [
        g.op("Resize", x, "", scales, mode="nearest", nearest_mode="floor", **asymmetric),
        g.op("Resize", x, "", g.const([1, 1, 2.5, 0.75]), mode="linear", **asymmetric),
    ]


@case(N=(1, 4, 3, 2), T=(1, 32, 5, 17))
def lstm_of_any_length(g: RangedGraph) -> list[str]:
    """The backward direction starts at the real end, from zero states that are sized from the batch."""
    x = g.op("Transpose", g.input("N", "T", 3), perm=[1, 0, 2])
    zeros = g.op("ConstantOfShape", g.vector(2, g.size(x, 1), 4))
    inputs = [x, g.weight(2, 16, 3), g.weight(2, 16, 4), g.weight(2, 32), "", zeros, zeros]
    y, h, _ = g.ops(3, "LSTM", *inputs, hidden_size=4, direction="bidirectional")
    return [g.op("Reshape", g.op("Transpose", y, perm=[2, 0, 1, 3]), g.ints(0, 0, -1)), h]


@case(N=(1, 4, 3, 2), T=(1, 12, 7, 5))
def gru_with_a_length_for_each_row(g: RangedGraph) -> list[str]:
    """Each row has its own length within the real one; past it the outputs are zero."""
    x = g.input("T", "N", 3)
    lengths = g.each([[1], [12, 1, 7, 11], [3, 7, 5], [4, 2]], "N", dtype=np.int32)
    inputs = [x, g.weight(2, 12, 3), g.weight(2, 12, 4), g.weight(2, 24), lengths]
    return g.ops(2, "GRU", *inputs, hidden_size=4, direction="bidirectional", linear_before_reset=1)


@case(N=(1, 4, 3, 2), T=(1, 16, 5, 9))
def tensors_made_from_shapes(g: RangedGraph) -> list[str]:
    """Range, Expand, Tile and ConstantOfShape take their sizes from an input's shape, so need no other bound."""
    x = g.input("N", "T", 4)
    batch, length = g.size(x, 0), g.size(x, 1)
    positions = g.op("Expand", g.count_to(length), g.vector(batch, length))
    first = g.op("Tile", g.weight(1, 1, 4), g.vector(batch, 1, 1))
    tokens = g.op("Concat", first, g.op("Add", x, g.op("Gather", g.weight(16, 4), positions)), axis=1)
    one = numpy_helper.from_array(np.int64([1]))
    mask = g.op("ConstantOfShape", g.vector(batch, g.op("Add", length, g.index(1))), value=one)
    return [tokens, mask, g.op("Range", length, g.index(0), g.index(-3))]


@case(P=(0, 24, 5, 0), T=(1, 8, 1, 3))
def causal_mask_after_a_cache(g: RangedGraph) -> list[str]:
    """New token i sees the P cached ones and the new ones up to itself; the cache may be empty."""
    past_keys, past_values, x = g.input(2, "P", 4), g.input(2, "P", 4), g.input(2, "T", 4)
    keys, values = (
        g.op("Concat", past, g.op("MatMul", x, g.weight(4, 4)), axis=1) for past in (past_keys, past_values)
    )
    total = g.size(keys, 1)
    rows = g.unsqueeze(g.op("Range", g.size(past_keys, 1), total, g.index(1)), 1)
    scores = g.op("MatMul", x, g.op("Transpose", keys, perm=[0, 2, 1]))
    scores = g.op("Where", g.op("LessOrEqual", g.count_to(total), rows), scores, g.const(-np.inf))
    return [g.op("MatMul", g.op("Softmax", scores), values), keys, values]


@case(N=(1, 40, 5, 7))
def top_k_of_at_most_n(g: RangedGraph) -> list[str]:
    """k is the smaller of 6 and the number of candidates, all of whose scores are negative."""
    scores = g.input(2, "N", low=-2, high=-1)
    return g.ops(2, "TopK", scores, g.vector(g.op("Min", g.size(scores, 1), g.index(6))))


@case(N=(1, 4, 3, 1), T=(4, 32, 9, 17))
def squeeze_behind_an_if(g: RangedGraph) -> list[str]:
    """The branches differ in rank, but the condition reads the one size in a Shape that is fixed."""
    x = g.op("Conv", g.input("N", 2, "T"), g.weight(1, 2, 4))
    is_one = g.op("Equal", g.size(x, 1), g.index(1))
    (y,) = g.branch(is_one, lambda: [g.op("Squeeze", x, g.ints(1))], lambda: [x])
    return [g.op("Sigmoid", y)]


@case(H=(3, 24, 7, 10), W=(3, 17, 12, 5), opset=19)
def same_padding_of_every_window(g: RangedGraph) -> list[str]:
    """A mean leaves out the padding that varies, or counts it; indices and a run-time zero point allow for it."""
    x = g.input(1, 4, "H", "W", low=1, high=2)
    window = {"kernel_shape": [3, 5], "strides": [2, 3], "auto_pad": "SAME_UPPER"}
    pools = [g.op("AveragePool", x, count_include_pad=counts, **window) for counts in (0, 1)]
    pools += [*g.ops(2, "MaxPool", g.op("Neg", x), **window), g.op("LpPool", x, **window)]
    depthwise = g.conv(x, 4, 4, kernel=5, group=4, strides=[2, 2], auto_pad="SAME_LOWER")
    q, zero = g.integers(1, 2, "H", "W", low=0, high=256, dtype=np.uint8), g.each([3, 200, 0, 77], dtype=np.uint8)
    weights = g.const(g.rng.integers(0, 256, (3, 2, 3, 5)), np.uint8)
    sums = [g.op("ConvInteger", q, weights, point, **window) for point in (zero, g.const(9, np.uint8))]
    return [*pools, depthwise, *sums]


@case(N=(1, 3, 2, 1), H=(1, 12, 7, 4), W=(2, 9, 5, 8))
def transposed_convolutions_and_global_pools(g: RangedGraph) -> list[str]:
    """A transposed convolution's pads are the same at every size; a global pool's kernel is not."""
    x, weights = g.input("N", 2, "H", "W"), g.weight(2, 3, 3, 3)
    pads = ({"pads": [1, 0, 1, 1], "output_padding": [1, 0]}, {"auto_pad": "SAME_UPPER"})
    grown = [g.op("ConvTranspose", x, weights, strides=[2, 2], **padding) for padding in pads]
    normalized = g.op("InstanceNormalization", grown[0], g.weight(3), g.weight(3))
    return [*grown, normalized, g.op("GlobalMaxPool", x), g.op("GlobalLpPool", x)]


@case(H=(1, 30, 14, 9), W=(1, 15, 8, 7))
def windows_of_a_padded_map(g: RangedGraph) -> list[str]:
    """As in Swin: the map is padded to a multiple of 7, cut into windows, put together again and cropped."""
    x, seven = g.input("H", "W", 2), g.index(7)
    sizes = [g.size(x, axis) for axis in (0, 1)]
    pads = [g.op("Mod", g.op("Sub", seven, g.op("Mod", size, seven)), seven) for size in sizes]
    padded = g.op("Pad", x, g.vector(0, 0, 0, *pads, 0))
    rows, columns = (g.op("Div", g.size(padded, axis), seven) for axis in (0, 1))
    windows = g.op("Transpose", g.op("Reshape", padded, g.vector(rows, 7, columns, 7, 2)), perm=[0, 2, 1, 3, 4])
    windows = g.op("Softmax", g.op("Reshape", windows, g.ints(-1, 49, 2)), axis=1)
    joined = g.op("Transpose", g.op("Reshape", windows, g.vector(rows, columns, 7, 7, 2)), perm=[0, 2, 1, 3, 4])
    joined = g.op("Reshape", joined, g.op("Shape", padded))
    return [windows, g.slice(g.slice(joined, 0, 0, sizes[0]), 1, 0, sizes[1])]


@case(T=(2, 60, 41, 39), opset=19)
def pads_and_slices_that_change_sign(g: RangedGraph) -> list[str]:
    """A signal is padded or cut to 40 samples, and positions count from the front at some sizes only."""
    x = g.input(2, "T")
    missing = g.op("Sub", g.index(40), g.size(x, 1))
    fitted = [g.op("Pad", x, g.vector(0, *pads), g.const(0.5)) for pads in ((0, 0, missing), (missing, 0, 0))]
    edged = g.op("Pad", x, g.vector(0, g.op("Div", g.size(x, 1), g.index(2)), 0, 1), mode="edge")
    cropped = g.op("CenterCropPad", x, g.ints(40), axes=[1])
    return [*fitted, edged, cropped, g.slice(x, 1, missing, INT64_MAX), g.slice(x, 1, -1, missing, -2)]


@case(H=(1, 21, 10, 6), W=(4, 90, 13, 30), opset=19)
def resize_in_every_mode(g: RangedGraph) -> list[str]:
    """Each table follows the real sizes, also where an axis has one pixel, or happens to keep its size."""
    x, sizes = g.input(1, 2, "H", "W"), g.ints(1, 2, 6, 11)
    doubled = g.op("Resize", x, "", g.const([1, 1, 2, 2]), mode="nearest")
    modes = [{"coordinate_transformation_mode": name} for name in ("align_corners", "pytorch_half_pixel")]
    linear = [g.op("Resize", x, "", "", sizes, mode="linear", **mode) for mode in modes]
    cubic = g.op("Resize", x, "", g.const([1, 1, 1.5, 0.7]), mode="cubic")
    smooth = g.op("Resize", x, "", "", sizes, mode="linear", antialias=1)
    fitted = g.op("Resize", x, "", "", g.ints(16, 16), axes=[2, 3], keep_aspect_ratio_policy="not_smaller")
    return [doubled, *linear, cubic, smooth, fitted]


@case(T=(1, 200, 71, 100))
def resize_by_a_scale_that_is_no_simple_fraction(g: RangedGraph) -> list[str]:
    """No small fraction gives the length at every size, so the run computes it."""
    return [g.op("Relu", g.op("Resize", g.input(1, 2, "T"), "", g.const([1, 1, 1.0141593]), mode="linear"))]


@case(T=(1, 40, 9, 16))
def ranges_of_every_kind(g: RangedGraph) -> list[str]:
    """Of floats and of int32, empty at some sizes, and with a step that varies too."""
    length = g.size(g.input("T"), 0)
    real, narrow = (g.op("Cast", length, to=to) for to in (TensorProto.FLOAT, TensorProto.INT32))
    return [
        g.op("Range", g.const(0.5), real, g.const(1.5)),
        g.op("Range", g.const(9, np.int32), narrow, g.const(2, np.int32)),
        g.op("Range", g.index(0), g.index(30), length),
        g.op("OneHot", g.ints(0, -1, 12), length, g.const([0, 1])),
    ]


@case(N=(1, 3, 2, 2), T=(1, 9, 4, 1), P=(0, 12, 3, 7), S=(1, 21, 7, 8), opset=23)
def attention_with_a_cache_and_a_mask(g: RangedGraph) -> list[str]:
    """The mask's length has a name of its own, which only the run knows to be the cache's and the new tokens'."""
    q, k, v = g.input("N", "T", 16), g.input("N", "T", 8), g.input("N", "T", 8)
    past = [g.input("N", 2, "P", 4) for _ in range(2)]
    return g.ops(3, "Attention", q, k, v, g.input("N", 1, "T", "S"), *past, q_num_heads=4, kv_num_heads=2)


@case(N=(1, 3, 2, 3), M=(1, 3, 1, 3), T=(1, 9, 4, 6))
def einsum_with_a_diagonal_and_a_broadcast(g: RangedGraph) -> list[str]:
    """The diagonal's stride varies, and so does whether an operand's batch is repeated."""
    square, rows = g.input("N", "T", "T"), g.input("M", "T", 2)
    return [g.op("Einsum", square, equation="bii->bi"), g.op("Einsum", square, rows, equation="...ij,...jk->...ki")]


@case(N=(0, 5, 2, 0), T=(0, 7, 0, 3))
def layers_on_empty_tensors(g: RangedGraph) -> list[str]:
    """Either size may be 0."""
    x = g.input("N", "T", 4)
    y = g.op("Softmax", g.op("LayerNormalization", g.op("MatMul", x, g.weight(4, 4)), g.weight(4)))
    sums = g.op("CumSum", x, g.index(1), exclusive=1, reverse=1)
    return [g.op("Concat", y, sums, axis=1), g.op("Tile", x, g.ints(2, 1, 2)), g.slice(x, 1, 1, -1)]


@case(A=(1, 8, 3, 2), S=(1, 40, 7, 16), B=(1, 8, 3, 2), T=(1, 40, 7, 16))
def inputs_that_name_the_same_sizes_apart(g: RangedGraph) -> list[str]:
    """As tf2onnx writes them. Each layer's -1 divides sizes of the tokens and the mask, whose bounds must not grow."""
    x, mask = g.input("A", "S", 4), g.unsqueeze(g.input("B", "T"), 1)
    for _ in range(6):
        weights = g.op("Softmax", g.op("Add", g.op("MatMul", x, g.op("Transpose", x, perm=[0, 2, 1])), mask))
        y = g.op("Reshape", g.op("MatMul", weights, x), g.vector(g.size(x, 0), -1, 4))
        x = g.op("Sub", y, g.op("GlobalAveragePool", x))
    return [x]


@case(T=(1, 20, 7, 12))
def same_padding_computed_in_floats(g: RangedGraph) -> list[str]:
    """As timm writes it, with a Clip that has no upper bound."""
    x, two = g.input(1, 2, "T"), g.const(2)
    length = g.op("Cast", g.size(x, 2), to=TensorProto.FLOAT)
    covered = g.op("Add", g.op("Mul", g.op("Ceil", g.op("Div", length, two)), two), g.const(1))
    total = g.op("Clip", g.op("Sub", covered, length), g.const(0))
    before, both = (g.op("Cast", size, to=TensorProto.INT64) for size in (g.op("Div", total, two), total))
    padded = g.op("Pad", x, g.vector(0, 0, before, 0, 0, g.op("Sub", both, before)))
    return [g.op("Conv", padded, g.weight(3, 2, 3), strides=[2])]


@case(H=(1, 9, 4, 2), W=(1, 37, 18, 5), R=(3, 0, 1, 2), opset=18)
def sampled_and_folded_images(g: RangedGraph) -> list[str]:
    """The image's size decides where its borders and its mirrors are."""
    x, grid = g.input(1, 9, "H", "W"), g.input(1, "W", 2, 2, low=-2, high=2)
    sampled = [g.op("GridSample", x, grid, padding_mode=border) for border in ("zeros", "reflection")]
    boxes = g.op("Add", g.input("R", 4), g.const([1, 1, 4, 4], np.float32))
    regions = g.op("RoiAlign", x, boxes, g.integers("R", low=0, high=1), output_height=2, output_width=2)
    image, columns = g.vector(g.size(x, 2), g.size(x, 3)), g.op("Reshape", x, g.ints(1, 9, -1))
    return [*sampled, regions, g.op("Col2Im", columns, image, g.ints(3, 3), pads=[1] * 4)]
