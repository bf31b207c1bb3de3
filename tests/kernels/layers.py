"""Small networks that reach each tuned kernel and its edges, with the words that its plan must show."""

import numpy as np
from support import Net

CASES = {}


def case(plan, *variants):
    """Register a builder once for each tuple of arguments."""

    def add(build):
        for number, arguments in enumerate(variants or [()]):
            CASES[f"{build.__name__}_{number}"] = (plan, build, arguments)
        return build

    return add


def build_case(name):
    _, build, arguments = CASES[name]
    net = Net(seed=len(name))
    outputs = build(net, *arguments)
    return net, outputs if isinstance(outputs, list) else [outputs]


def conv(net, x, channels, filters, kernel, group=1, **attributes):
    weights = net.weight(filters, channels // group, *kernel)
    return net.Conv(x, weights, net.weight(filters), group=group, **attributes)


def one_conv(net, shape, filters, kernel, attributes):
    return net.Relu(conv(net, net.input(*shape), shape[1], filters, kernel, **attributes))


def channels_last(net, y, rank):
    """Keeps a depthwise layer from being computed channels-first."""
    return net.Transpose(y, perm=[0, *range(2, rank), 1])


@case(
    "Winograd",
    ((1, 32, 37, 41), 24, (3, 3), {"pads": [1, 1, 1, 1]}),
    ((2, 43, 13, 14), 37, (3, 3), {"pads": [0, 2, 1, 0]}),
    ((1, 160, 30, 31), 160, (3, 3), {"pads": [1, 1, 1, 1], "strides": [2, 2]}),
    ((1, 48, 18, 18), 32, (5, 5), {"pads": [2, 2, 2, 2]}),
    ((1, 40, 29, 34), 40, (3, 3), {"pads": [2, 3, 2, 3], "dilations": [2, 3]}),
    ((1, 96, 201), 96, (3,), {"pads": [1, 1]}),
)
def winograd(net, *arguments):
    return one_conv(net, *arguments)


@case(
    "sliced Winograd",
    ((2, 20, 5, 17, 14), 40, (3, 3, 3), {"pads": [1, 1, 1, 1, 1, 1]}),
    ((1, 32, 9, 12, 12), 48, (2, 3, 3), {"pads": [0, 1, 1, 3, 1, 1], "strides": [2, 1, 1]}),
    ((1, 64, 301), 64, (11,), {"pads": [15, 15], "dilations": [3]}),
    ((1, 43, 19, 17), 96, (7, 1), {"pads": [3, 0, 3, 0]}),
)
def sliced_winograd(net, *arguments):
    return one_conv(net, *arguments)


@case("Winograd")
def winograd_with_stored_points_and_residual(net):
    """The dense layer makes the model large enough for the convolutions to afford larger weights."""
    x = net.Relu(net.input(1, 32, 15, 13))
    y = net.Relu(conv(net, x, 32, 32, (3, 3), pads=[1] * 4))
    y = net.Relu(net.Add(conv(net, y, 32, 32, (3, 3), pads=[1] * 4), x))
    return net.Gemm(net.Flatten(y), net.weight(16, 32 * 15 * 13), transB=1)


@case(
    "direct",
    ((1, 3, 29, 31), 20, (7, 7), {"pads": [3, 3, 3, 3], "strides": [2, 2]}),
    ((2, 9, 7, 7), 19, (3, 3), {"pads": [2, 2, 2, 2], "dilations": [2, 2]}),
    ((1, 24, 9, 23), 36, (3, 3), {"pads": [1, 1, 1, 1], "group": 3}),
    ((1, 6, 9, 9), 12, (3, 3), {"pads": [1, 1, 1, 1], "group": 6}),
    ((1, 10, 5, 6, 7), 9, (2, 3, 2), {"pads": [1, 0, 1, 0, 1, 1]}),
    ((1, 16, 11, 11), 3, (1, 1), {"strides": [2, 2]}),
    ((1, 1, 50), 70, (9,), {"strides": [3]}),
)
def direct(net, *arguments):
    return one_conv(net, *arguments)


@case(
    "product",
    ((2, 19, 15, 18), 21, (1, 1), {}),
    ((1, 9, 300), 1, (1,), {}),
)
def lone_pointwise(net, *arguments):
    return one_conv(net, *arguments)


@case("pointwise", ((2, 19, 7, 7), 72, (1, 1), {}), ((1, 200, 1, 1), 90, (1, 1), {}))
def pointwise(net, *arguments):
    return one_conv(net, *arguments)


@case("direct", (2, 2, 0, 0), (3, 2, 1, 0), (4, 2, 1, 1), (2, 3, 0, 2))
def transposed(net, kernel, stride, pad, extra):
    window = {"strides": [stride] * 2, "pads": [pad] * 4, "output_padding": [extra] * 2}
    return net.Relu(net.ConvTranspose(net.input(2, 12, 5, 9), net.weight(12, 18, kernel, kernel), **window))


@case(
    "Fused: [slice, tanh]",  # the phases are computed whole, and then cropped
    ((2, 12, 5, 9), 3, (4, 4), {"strides": [2, 2], "pads": [1, 1, 1, 1]}),
    ((1, 20, 14, 13), 1, (9, 9), {"strides": [3, 3], "pads": [4, 3, 0, 4], "output_padding": [2, 1]}),
    ((2, 5, 4, 6, 3), 2, (2, 3, 4), {"strides": [2, 1, 2], "pads": [0, 1, 2, 1, 0, 0], "dilations": [1, 2, 1]}),
    ((1, 33, 7), 2, (64,), {"strides": [16], "pads": [20, 3]}),
)
def transposed_by_phase(net, shape, filters, kernel, attributes):
    weights = net.weight(shape[1], filters, *kernel)
    return net.Tanh(net.ConvTranspose(net.input(*shape), weights, net.weight(filters), **attributes))


@case(
    "transposed depthwise",
    ((2, 43, 5, 9), (4, 4), {"strides": [2, 2], "pads": [1, 1, 1, 1]}),
    ((1, 5, 4, 3), (2, 7), {"strides": [3, 2], "pads": [0, 8, 1, 0], "output_padding": [2, 1]}),
    ((1, 8, 3, 4, 5), (3, 1, 2), {"strides": [2, 1, 2], "pads": [1, 0, 0, 0, 0, 0]}),
    ((1, 32, 21), (12,), {"strides": [2], "pads": [5, 5]}),
)
def transposed_depthwise(net, shape, kernel, attributes):
    weights, bias = net.weight(shape[1], 1, *kernel), net.weight(shape[1])
    y = net.Relu(net.ConvTranspose(net.input(*shape), weights, bias, group=shape[1], **attributes))
    return channels_last(net, y, len(shape))


@case("= power_sums", ((2, 3, 19, 23), 20, 20), ((1, 3, 5, 6, 7), 24, 4), ((2, 4, 300), 130, 1))
def channel_norm(net, shape, channels, groups):
    """InstanceNorm, and GroupNorm as PyTorch exports it."""
    kernel = (1,) * (len(shape) - 2)
    y = conv(net, net.input(*shape), shape[1], channels, kernel)
    lines = y if groups == channels else net.Reshape(y, net.constant([0, groups, -1]))
    lines = net.InstanceNormalization(lines, net.weight(groups), net.weight(groups))
    return conv(net, net.Relu(net.Reshape(lines, net.Shape(y))), channels, 5, kernel)


@case(
    "planar depthwise",
    ((2, 5, 11, 19), 5, (3, 3), {"pads": [1, 1, 1, 1], "group": 5}),
    ((1, 3, 9, 24), 3, (2, 3), {"pads": [0, 2, 3, 1], "strides": [2, 1], "dilations": [3, 2], "group": 3}),
    ((1, 2, 70, 141), 2, (5, 4), {"pads": [2, 0, 1, 2], "strides": [2, 2], "group": 2}),
    ((2, 7, 45), 7, (4,), {"pads": [3, 0], "group": 7}),
)
def lone_depthwise(net, *arguments):
    return one_conv(net, *arguments)


@case("planar depthwise")
def lone_depthwise_with_residual(net):
    x = net.input(1, 6, 14, 14)
    return net.Add(conv(net, x, 6, 6, (3, 3), 6, pads=[1] * 4), x)


@case(
    "planar depthwise",
    ((2, 3, 5, 19), (4, 4), {"strides": [2, 2], "pads": [1, 1, 1, 1]}),
    ((1, 5, 7, 9), (3, 5), {"strides": [2, 4], "pads": [1, 4, 0, 0], "output_padding": [1, 3]}),
    ((1, 2, 3, 4), (16, 16), {"strides": [8, 8], "pads": [4, 4, 4, 4]}),
)
def lone_transposed_depthwise(net, shape, kernel, attributes):
    weights, bias = net.weight(shape[1], 1, *kernel), net.weight(shape[1])
    y = net.ConvTranspose(net.input(*shape), weights, bias, group=shape[1], **attributes)
    return net.PRelu(y, net.weight(shape[1], 1, 1))


@case("packed at run time")
def filter_from_input(net):
    x, weights = net.input(1, 10, 12, 12), net.Mul(net.input(21, 10, 3, 3), net.constant(0.1, np.float32))
    return net.Conv(x, weights, net.input(21), pads=[1] * 4)


@case(
    "depthwise",
    ((2, 20, 9, 31), 20, (3, 3), {"pads": [1, 1, 1, 1], "group": 20}),
    ((1, 16, 15, 15), 16, (5, 5), {"pads": [2, 1, 1, 2], "strides": [2, 2], "group": 16}),
    ((1, 3, 6, 20), 3, (3, 3), {"pads": [7, 7, 7, 7], "dilations": [7, 7], "group": 3}),
    ((1, 128, 4, 11), 128, (3, 3), {"pads": [1, 1, 1, 1], "group": 128}),
    ((1, 12, 70), 12, (15,), {"pads": [14, 0], "group": 12}),
    ((2, 20, 5, 6, 19), 20, (3, 3, 3), {"pads": [1] * 6, "group": 20}),
    (
        (3, 7, 9, 5, 6),
        7,
        (5, 1, 2),
        {"pads": [9, 0, 1, 2, 0, 0], "strides": [2, 2, 1], "dilations": [2, 1, 1], "group": 7},
    ),
)
def depthwise(net, *arguments):
    return channels_last(net, one_conv(net, *arguments), len(arguments[0]))


@case("Plan: pool, tile", ("MaxPool", {"ceil_mode": 1}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1}))
def pool(net, kind, attributes):
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}
    return getattr(net, kind)(net.input(2, 11, 12, 22), **window, **attributes)


@case("Plan: pool, tile", ("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1}))
def pool_of_volumes(net, kind, attributes):
    window = {"kernel_shape": [3, 2, 3], "strides": [2, 1, 2], "pads": [1, 1, 0, 2, 0, 1]}
    return getattr(net, kind)(net.input(2, 11, 6, 4, 13), **window, **attributes)


@case("@in %reduce", ("ReduceMean", [0, 2]), ("ReduceMax", [0, 1, 4]), ("ReduceSum", [0, 2, 4]))
def reduce_by_runs(net, kind, axes):
    """A second reduction reads the result of the first."""
    return getattr(net, kind)(net.input(3, 5, 19, 2, 7), net.constant(axes, np.int64))


@case(
    "Kernels: [1, ",
    ({"kernel_shape": [5, 5], "pads": [2, 2, 2, 2]},),
    ({"kernel_shape": [13, 9], "pads": [6, 1, 0, 4], "strides": [2, 3], "dilations": [1, 2], "ceil_mode": 1},),
)
def pool_by_axes(net, window):
    return net.MaxPool(net.input(2, 11, 20, 23), **window)


@case(
    "product",
    ((49, 70), (70, 50), True),
    ((1, 300), (300, 77), True),
    ((3, 1, 13, 9), (4, 9, 21), False),
    ((2, 33), (33, 19), False),
    ((40, 17), (17, 1), False),
    ((2, 9, 5), (2, 5, 18), True),
)
def product(net, left, right, constant):
    return net.Tanh(net.MatMul(net.input(*left), net.weight(*right) if constant else net.input(*right)))


@case(
    "inner products",
    ((1, 150), (43, 150), {"transB": 1}),
    ((11, 96), (30, 96), {"transB": 1}),
    ((1, 70), (70, 1), {}),
    ((45, 35), (35, 1), {}),
    ((45, 70), (70, 3), {}),
)
def few_vectors(net, left, right, attributes):
    columns = right[0] if attributes else right[1]
    return net.Relu(net.Gemm(net.input(*left), net.input(*right), net.weight(columns), **attributes))


@case("inner products")
def few_vectors_in_batches(net):
    rows = net.MatMul(net.input(2, 1, 3, 40), net.Transpose(net.input(3, 9, 40), perm=[0, 2, 1]))
    return [rows, net.MatMul(net.input(2, 1, 37, 40), net.input(3, 40, 2))]


@case("in slabs", ((1, 37), (37, 7301), {}), ((17, 35), (35, 7601), {}), ((37, 7301), (37, 2), {"transA": 1}))
def few_vectors_and_long_rows(net, left, right, attributes):
    return net.Relu(net.Gemm(net.input(*left), net.input(*right), **attributes))


@case(
    "Plan: transpose, tile",
    ((2, 19, 35), [0, 2, 1]),
    ((3, 5, 40), [2, 1, 0]),
    ((17, 2, 3), [2, 1, 0]),
    ((1, 41, 530), [0, 2, 1]),
)
def transpose(net, shape, perm):
    return net.Add(net.Transpose(net.input(*shape), perm=perm), net.input(*[shape[axis] for axis in perm]))


@case("attention", (3, 37, 37, "none"), (2, 5, 70, "added"), (1, 20, 9, "selected"), (4, 1, 33, "guarded"))
def attention(net, heads, queries, keys, mask):
    def split(length, perm):
        return net.Transpose(net.input(2, length, heads, 12), perm=perm)

    q = net.Mul(split(queries, [0, 2, 1, 3]), net.constant(0.3, np.float32))
    scores = net.MatMul(q, split(keys, [0, 2, 3, 1]))
    allowed = net.rng.random((2, 1, queries, keys)) < 0.7
    allowed[..., 0] = True
    allowed[0, 0, 0] = mask != "guarded"
    if mask == "selected":
        scores = net.Where(net.feed(allowed), scores, net.constant(-np.inf, np.float32))
    elif mask != "none":
        scores = net.Add(scores, net.feed(np.where(allowed, 0, -np.inf).astype(np.float32)))
    shares = net.Softmax(scores)
    if mask == "guarded":
        shares = net.Where(net.IsNaN(shares), net.constant(0, np.float32), shares)
    return net.Transpose(net.MatMul(shares, split(keys, [0, 2, 1, 3])), perm=[0, 2, 1, 3])


@case("row by row: pointwise, depthwise, pointwise", (1, 3, 1), (3, 5, 2))
def inverted_residual(net, images, kernel, stride):
    x = net.Relu(net.input(images, 10, 37, 45))
    y = net.Relu(conv(net, x, 10, 84, (1, 1)))
    y = net.HardSwish(conv(net, y, 84, 84, (kernel, kernel), group=84, pads=[kernel // 2] * 4, strides=[stride] * 2))
    y = conv(net, y, 84, 10, (1, 1))
    return net.Add(y, x) if stride == 1 else y


@case("row by row: direct, pool")
def stem(net):
    y = net.Relu(conv(net, net.input(1, 3, 125, 131), 3, 36, (3, 3), pads=[1] * 4, strides=[2, 2]))
    return net.MaxPool(y, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)


@case("row by row: depthwise, pointwise")
def separable(net):
    return conv(net, conv(net, net.input(1, 40, 60, 61), 40, 40, (3, 3), group=40, pads=[1] * 4), 40, 9, (1, 1))


@case(
    "reduced over rows",
    ("ReduceMax", (2, 5, 1103), [2]),
    ("ReduceMean", (1, 3, 47, 45), [2, 3]),
    ("ReduceMin", (2, 7, 101, 11), [3]),
    ("ReduceSum", (3, 20, 29, 31), [2, 3]),
    ("ReduceMax", (2, 3, 29, 48), [2, 3]),
)
def pooled_points(net, kind, shape, axes):
    y = net.Tanh(conv(net, net.input(*shape), shape[1], 67, (1,) * (len(shape) - 2)))
    return net.Neg(getattr(net, kind)(y, net.constant(axes)))


@case("reduced over rows", ("MaxPool",), ("AveragePool",))
def points_in_one_window(net, kind):
    return getattr(net, kind)(conv(net, net.input(3, 4, 700), 4, 70, (1,)), kernel_shape=[700])


@case(
    "reduced over",
    ("ReduceSum", (3, 300, 6), (3, 6, 150), 1),
    ("ReduceMax", (13, 6), (70, 6, 150), 2),
    ("ReduceMean", (2, 500, 6), (6, 150), 2),
    ("ReduceMax", (20, 35), (35, 7601), 0),
)
def reduced_scores(net, kind, left, right, axis):
    scores = net.Sub(net.MatMul(net.input(*left), net.input(*right)), net.constant(30, np.float32))
    return getattr(net, kind)(scores, net.constant([axis]), keepdims=0)


@case("tensorview")
def nested_concats(net):
    """Parts that are read again, in two concats, and an input, which has to be inserted."""
    x = net.input(2, 8, 9, 9)
    a = net.Relu(conv(net, x, 8, 16, (3, 3), pads=[1] * 4))
    b = conv(net, a, 16, 12, (1, 1))
    inner = net.Concat(a, b, axis=1)
    c = net.MaxPool(inner, kernel_shape=[3, 3], pads=[1] * 4)
    outer = net.Concat(c, inner, a, axis=1)
    flat = net.input(2, 16)
    return [conv(net, outer, 72, 5, (1, 1)), net.Neg(b), net.Concat(net.Exp(flat), flat, axis=1)]


@case("while", (1,), (2,))
def large_batch(net, rows):
    """An early result is read after the loop, and the last sum mixes the samples. A sample may have several rows."""
    x, gain = net.input(3, 4 * rows, 96, 96), net.input(3 * rows, 1, 1, 1)
    x = net.Reshape(x, net.constant([3 * rows, 4, 96, 96], np.int64))
    y = net.Relu(conv(net, net.Mul(x, gain), 4, 40, (3, 3), pads=[1] * 4))
    early = net.GlobalAveragePool(y)
    y = net.Add(conv(net, y, 40, 40, (1, 1)), early)
    y = conv(net, y, 40, 8, (3, 3), strides=[8, 8])
    return [conv(net, net.Sub(y, net.ReduceMean(y, net.constant([0], np.int64))), 8, 5, (1, 1)), early]


@case("while")
def crowded_batch(net):
    y = net.Relu(conv(net, net.input(3, 4, 96, 96), 4, 40, (3, 3), pads=[1] * 4))
    return conv(net, conv(net, y, 40, 40, (1, 1)), 40, 8, (1, 1), strides=[8, 8])


@case("tensorview")
def skip_connection(net):
    skip = net.Relu(conv(net, net.input(2, 3, 18, 26), 3, 16, (3, 3), pads=[1] * 4))
    y = net.MaxPool(skip, kernel_shape=[2, 2], strides=[2, 2])
    y = net.ConvTranspose(y, net.weight(16, 24, 2, 2), strides=[2, 2])
    return conv(net, net.Concat(skip, y, axis=1), 40, 16, (3, 3), pads=[1] * 4)


@case("shuffles", ((2, 3, 5, 37), (1, 1, 2, 2)), ((1, 2, 3, 19), (1, 1, 3, 3)), ((1, 2, 4, 75), (1, 1, 1, 0.6)))
def nearest(net, shape, scales):
    return net.Relu(net.Resize(net.input(*shape), "", net.constant(scales, np.float32)))


@case("shuffles", ("reflect",), ("edge",))
def border(net, mode):
    return net.Pad(net.input(2, 7, 301), net.constant([0, 2, 19, 0, 1, 5]), mode=mode)
