"""The blocks that random graphs are made of. A block takes a float32 value and adds a few nodes to it."""

import math
from functools import partial

import numpy as np
from ml_models import ML, MlNet
from onnx import TensorProto
from random_graph import UnsuitableError
from varying_sizes import built, varies

CHANNELS = [1, 2, 3, 4, 5, 8, 8, 12, 16, 16, 17, 24, 31, 32, 32, 40, 48, 64, 67]
BLOCKS = {}


def block(weight):
    """Register a block, with how often it is to be drawn."""
    return lambda function: BLOCKS.setdefault(function, weight) and function


def require(condition):
    if not condition:
        raise UnsuitableError("a block does not apply")


def f32(value):
    return np.asarray(value, np.float32)


# Element-wise operations


@block(8)
def activation(g, x):
    def gelu_in_parts(curve):
        return g.Mul(g.Mul(x, g.Add(curve, f32(1))), f32(0.5))

    plain = ["Relu"] * 6 + [
        "Sigmoid",
        "Tanh",
        "Erf",
        "Abs",
        "Neg",
        "Softplus",
        "Elu",
        "HardSwish",
        "HardSigmoid",
        "Sin",
    ]
    if g.chance(0.6):
        return getattr(g, g.pick(plain))(x)
    return g.pick(
        [
            lambda: g.Clip(x, f32(0), f32(g.pick([1, 6]))),
            lambda: g.Clip(x, None, f32(0.5)),
            lambda: g.LeakyRelu(x, alpha=0.1),
            lambda: g.Gelu(x, approximate=g.pick(["none", "tanh"])),
            lambda: g.Mul(x, g.Sigmoid(x)),
            lambda: g.PRelu(x, g.partner(x)),
            lambda: g.Pow(x, f32(g.pick([1, 2, 3]))),
            lambda: g.Exp(g.Neg(g.Abs(x))),
            lambda: getattr(g, g.pick(["Log", "Sqrt", "Reciprocal"]))(g.Add(g.Abs(x), f32(0.5))),
            lambda: gelu_in_parts(g.Erf(g.Div(x, f32(math.sqrt(2))))),
            lambda: gelu_in_parts(g.Tanh(g.Mul(g.Add(x, g.Mul(g.Pow(x, f32(3)), f32(0.044715))), f32(0.7978846)))),
        ]
    )()


@block(10)
def arithmetic(g, x):
    op = g.pick(["Add", "Add", "Add", "Mul", "Mul", "Sub", "Max", "Min", "Div"])
    y = g.pick([x, f32(0), f32(1), np.full(x.shape[-1:], 2, np.float32)]) if g.chance(0.15) else g.partner(x)
    if op == "Div":
        return g.Div(x, g.Add(g.Abs(y), f32(0.5)))
    return getattr(g, op)(*g.pick([(x, y), (y, x)]))


@block(3)
def decision(g, x):
    """A rounding error could flip these, so they take only exact values."""
    require(not x.copies)
    axis = g.axis(x)
    return g.pick(
        [
            lambda: g.Where(g.Less(x, f32(0.3)), g.partner(x), x),
            lambda: getattr(g, g.pick(["Floor", "Ceil", "Round", "Sign"]))(x),
            lambda: g.Cast(g.ArgMax(x, axis=axis, keepdims=g.between(0, 1)), to=TensorProto.FLOAT),
            lambda: g.TopK(x, [g.between(1, x.shape[axis])], axis=axis, largest=g.between(0, 1), outputs=2)[0],
            lambda: g.Cast(g.Mul(g.Cast(x, to=TensorProto.INT32), np.int32(3)), to=TensorProto.FLOAT),
        ]
    )()


@block(4)
def selection(g, x):
    """The data decides the size of one axis."""
    require(g.sets > 1 and x.rank)
    axis = g.axis(x)
    require(x.rank < 4 or axis % x.rank != 1)
    keep = g.Less(g.input([x.shape[axis]]), f32(g.pick([-0.5, 0.5, 1.5])))
    if g.chance(0.5):
        return g.Compress(x, keep, axis=axis)
    return g.Gather(x, g.Reshape(g.NonZero(keep), [-1]), axis=axis)


@block(1)
def through_another_type(g, x):
    return g.Cast(g.Cast(x, to=g.pick([TensorProto.FLOAT16, TensorProto.DOUBLE])), to=TensorProto.FLOAT)


# Movement


@block(7)
def transpose(g, x):
    require(x.rank > 1)
    channels_last, channels_first = [0, *range(2, x.rank), 1], [0, x.rank - 1, *range(1, x.rank - 1)]
    return g.Transpose(x, perm=g.pick([channels_last, channels_first, g.random.sample(range(x.rank), x.rank)]))


def divisor(g, size):
    return g.pick([d for d in range(1, size + 1) if size % d == 0])


@block(6)
def reshape(g, x):
    shape = list(x.shape) or [1]
    for _ in range(g.between(1, 2)):
        at = g.between(0, len(shape) - 1)
        joined = math.prod(shape[at : at + g.between(1, 2)])
        rest = shape[at + 1 :] if joined == shape[at] else shape[at + 2 :]
        part = divisor(g, joined)
        shape = shape[:at] + g.pick([[joined], [part, joined // part]]) + rest
    require(len(shape) <= 6)
    return g.Reshape(x, shape) if g.chance(0.85) else g.Flatten(x, axis=g.between(0, x.rank))


@block(5)
def slice_(g, x):
    require(x.rank)
    axes = g.random.sample(range(x.rank), g.between(1, min(2, x.rank)))
    bounds = []
    for size in (x.shape[axis] for axis in axes):
        low, high, step = g.between(0, size // 2), g.between(size // 2, size - 1), g.pick([1, 1, 1, 2, 3, -1, -2])
        bounds.append((low, high + 1, step) if step > 0 else (high, low - size - 1, step))
    starts, ends, steps = zip(*bounds, strict=True)
    return g.Slice(x, starts, ends, axes, steps)


@block(3)
def chosen_rows(g, x):
    """A layer works on the rows that an input chooses, whose number only the run knows. They are then put back."""
    require(x.rank >= 2)
    rows = g.Transpose(g.NonZero(g.Less(g.input(x.shape[:1]), f32(g.pick([0, 1])))))
    chosen = g.GatherND(x, rows)
    size = x.shape[-1]
    results = [lambda: g.Softmax(chosen), lambda: g.Relu(g.MatMul(chosen, g.weight([size, size], size)))]
    if x.rank == 4:
        channels = x.shape[1]
        results.append(lambda: g.Conv(chosen, g.weight([channels, channels, 3, 3], 9 * channels), pads=[1] * 4))
    g.spend(9 * x.data.size * max(size, x.shape[1]))
    return g.ScatterND(x, rows, g.pick(results)())


@block(2)
def roll_by_an_input(g, x):
    """Two slices whose lengths only the run knows, and whose sum is known."""
    axis = g.axis(x)
    require(x.shape[axis] > 1 and g.sets == 1)
    position = g.value(np.int64([g.between(1, x.shape[axis] - 1)]), is_input=True)
    return g.Concat(g.Slice(x, position, [2**62], [axis]), g.Slice(x, [0], position, [axis]), axis=axis)


@block(5)
def concat(g, x):
    axis = g.axis(x) if x.rank < 2 or g.chance(0.6) else 1
    fitting = [y for y in g.pool if y.rank == x.rank and (np.delete(y.shape, axis) == np.delete(x.shape, axis)).all()]
    parts = [x, *(g.pick([g.pick(fitting), activation(g, x), g.operand(x.shape)]) for _ in range(g.between(1, 2)))]
    g.random.shuffle(parts)
    return g.Concat(*parts, axis=axis)


@block(3)
def split(g, x):
    axis = g.axis(x)
    require(x.shape[axis] > 1)
    first = g.pick([x.shape[axis] // 2, g.between(1, x.shape[axis] - 1)])
    a, b = g.Split(x, [first, x.shape[axis] - first], axis=axis, outputs=2)
    return g.Mul(a, g.Sigmoid(b)) if a.shape == b.shape and g.chance(0.5) else g.Concat(activation(g, b), a, axis=axis)


@block(3)
def pad(g, x):
    require(x.rank)
    mode = g.pick(["constant"] * 4 + ["reflect", "edge"])
    first = g.pick([0, 2, 2]) if x.rank > 2 else 0
    pads = [g.between(0, min(2, size - 1)) if axis >= first else 0 for axis, size in [*enumerate(x.shape)] * 2]
    y = g.Pad(x, pads, f32(g.pick([0, 0, 1.5])), mode=mode)
    return g.pick([convolution, pool])(g, y) if first and g.chance(0.6) else y


@block(3)
def repeat_or_gather(g, x):
    axis = g.axis(x)
    size = x.shape[axis]
    indices = g.numbers.integers(-size, size, g.pick([(), (2,), (5,), (2, 3)]))
    return g.pick(
        [
            lambda: g.Gather(x, g.value(indices, is_input=g.chance(0.4)), axis=axis),
            lambda: g.Expand(x, [g.between(1, 3) if size == 1 else size for size in (1,) * g.between(0, 1) + x.shape]),
            lambda: g.Tile(x, [g.pick([1, 1, 2]) for _ in x.shape]),
        ]
    )()


@block(3)
def rearrange_image(g, x):
    require(x.rank == 4)
    n, c, h, w = x.shape
    groups = divisor(g, c)
    scales = f32([1, 1, g.pick([2, 2, 0.5, 3]), g.pick([2, 2, 0.5, 1])])
    return g.pick(
        [
            lambda: g.Reshape(g.Transpose(g.Reshape(x, [n, groups, -1, h, w]), perm=[0, 2, 1, 3, 4]), x.shape),
            lambda: g.Transpose(g.Reshape(x, [n, c, h * w]), perm=[0, 2, 1]),
            lambda: g.DepthToSpace(x, blocksize=2, mode=g.pick(["DCR", "CRD"])),
            lambda: g.SpaceToDepth(x, blocksize=2),
            lambda: g.Resize(
                x, None, scales, mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor"
            ),
            lambda: g.Resize(x, None, f32([1, 1, 2, 2]), mode="linear"),
        ]
    )()


# Layers


def window(g, x, sizes):
    """The kernel, and the attributes that slide it."""
    require(3 <= x.rank <= 5 and not varies(x.shape[1:2]))
    n = x.rank - 2

    def each(choices):
        return [g.pick(choices)] * n if g.chance(0.8) else [g.pick(choices) for _ in range(n)]

    kernel, dilations = each(sizes), each([1] * 7 + [2])
    same = [(size - 1) * dilation // 2 for size, dilation in zip(kernel, dilations, strict=True)] * 2
    pads = g.pick([same, same, same, [0] * 2 * n, [g.between(0, size - 1) for size in kernel * 2]])
    return kernel, {"strides": each([1] * 6 + [2, 2, 2, 3]), "dilations": dilations, "pads": pads}


def filters(g, x):
    """The shape of a convolution's weights, and its attributes."""
    kernel, attributes = window(g, x, [1, 1, 1, 3, 3, 3, 3, 3, 2, 5, 7])
    channels = x.shape[1]
    group = g.pick([1, 1, 1, 1, channels, channels, divisor(g, channels)])
    count = (
        g.pick([channels, g.pick(CHANNELS)]) if group == 1 else g.pick([channels, channels, group * g.between(1, 9)])
    )
    shape = [count, channels // group, *kernel]
    g.spend(math.prod(shape) * x.data.size // channels // math.prod(attributes["strides"]))
    return shape, {**attributes, "group": group}


def epilogue(g, x):
    for step, probability in ((batch_norm, 0.3), (lambda g, x: g.Add(x, g.partner(x)), 0.3), (activation, 0.5)):
        x = step(g, x) if g.chance(probability) else x
    return x


@block(22)
def convolution(g, x):
    shape, attributes = filters(g, x)
    bias = g.weight(shape[:1]) if g.chance(0.7) else None
    return epilogue(g, g.Conv(x, g.weight(shape, math.prod(shape[1:])), bias, **attributes))


@block(8)
def dense_convolution(g, x):
    """One that suits Winograd. Its larger tiles need a model that has other weights, so a table comes with it."""
    require(x.rank == 4 and x.shape[1] >= 8)
    kernel, attributes = window(g, x, [3, 3, 3, 3, 5])
    shape = [g.pick(CHANNELS[5:16]), x.shape[1], *kernel]
    g.spend(x.data.size * shape[0] * math.prod(kernel))
    y = g.Conv(x, g.weight(shape, math.prod(shape[1:])), g.weight(shape[:1]), **attributes)
    table = g.weight([6 * math.prod(shape[1:]), shape[0], 1, 1])
    return epilogue(g, g.Add(y, g.Gather(table, g.value(np.int64(1), is_input=True))) if g.chance(0.7) else y)


@block(5)
def inverted_residual(g, x):
    require(x.rank == 4)
    channels, wide = x.shape[1], g.pick([44, 64, 96] if g.large else [16, 20, 32])
    kernel, attributes = window(g, x, [3, 3, 5])
    g.spend(x.data.size // channels * wide * (2 * channels + math.prod(kernel)))
    y = activation(g, g.Conv(x, g.weight([wide, channels, 1, 1], channels), g.weight([wide])))
    y = activation(g, g.Conv(y, g.weight([wide, 1, *kernel], math.prod(kernel)), group=wide, **attributes))
    y = g.Conv(y, g.weight([channels, wide, 1, 1], wide), g.weight([channels]))
    return g.Add(y, x) if y.shape == x.shape else y


@block(4)
def branches(g, x):
    """As in Inception: convolutions side by side, joined on the channels."""
    require(x.rank == 4)
    parts = [x] if g.chance(0.3) else []
    for _ in range(2):
        size, count = g.pick([1, 3]), g.pick(CHANNELS[5:15])
        g.spend(x.data.size * count * size * size)
        weights = g.weight([count, x.shape[1], size, size], x.shape[1] * size * size)
        parts.append(epilogue(g, g.Conv(x, weights, pads=[size // 2] * 4)))
    return g.Concat(*parts, axis=1)


@block(3)
def transposed_convolution(g, x):
    kernel, attributes = window(g, x, [1, 2, 2, 3, 4])
    group = g.pick([1, 1, divisor(g, x.shape[1])])
    shape = [x.shape[1], g.pick(CHANNELS[:12] if group == 1 else [1, 2, 4]), *kernel]
    g.spend(math.prod(shape[1:]) * x.data.size * math.prod(attributes["strides"]))
    extra = [g.between(0, stride - 1) for stride in attributes["strides"]]
    weights, bias = g.weight(shape, shape[0]), g.weight([shape[1] * group])
    return epilogue(g, g.ConvTranspose(x, weights, bias, group=group, output_padding=extra, **attributes))


@block(6)
def pool(g, x):
    kernel, attributes = window(g, x, [2, 2, 3, 3, 5])
    # Where a window can hold padding alone, or is larger than the image, implementations differ.
    require(all(k * d <= size for k, d, size in zip(kernel, attributes["dilations"], x.shape[2:], strict=True)))
    if g.chance(0.5):
        return g.MaxPool(x, kernel_shape=kernel, ceil_mode=int(g.chance(0.2)), **attributes)
    return g.AveragePool(x, kernel_shape=kernel, count_include_pad=g.between(0, 1), **attributes)


@block(2)
def squeeze_and_excite(g, x):
    require(x.rank > 2)
    summary = g.GlobalAveragePool(x) if g.chance(0.7) else g.GlobalMaxPool(x)
    weights = g.weight([x.shape[1], *summary.shape[1:]], x.shape[1])
    return g.Mul(x, g.Sigmoid(g.Conv(summary, weights))) if g.chance(0.6) else summary


def linear(g, x, count):
    g.spend(x.data.size * count)
    y = g.MatMul(x, g.weight([x.shape[-1], count], x.shape[-1]))
    return g.Add(y, g.weight([count])) if g.chance(0.6) else y


@block(10)
def product(g, x):
    require(x.rank)
    count = g.pick([*CHANNELS, x.shape[-1], 100, 130])
    if x.rank == 1 or g.chance(0.5):
        return epilogue(g, linear(g, x, count))
    g.spend(x.data.size * max(count, x.shape[-2]))
    if x.rank == 2 and g.chance(0.7):
        flip_a, flip_b = g.between(0, 1), g.between(0, 1)
        weights = g.weight([x.shape[1 - flip_a], count][:: 1 - 2 * flip_b], x.shape[1 - flip_a])
        scales = {"alpha": g.pick([1.0, 0.5]), "beta": g.pick([1.0, 2.0])}
        return epilogue(g, g.Gemm(x, weights, g.weight([count]), transA=flip_a, transB=flip_b, **scales))
    batch = [size if g.chance(0.7) else 1 for size in x.shape[:-2]]
    return g.pick(
        [
            lambda: g.MatMul(x, g.input([*batch, x.shape[-1], count])),
            lambda: g.MatMul(x, g.weight([*batch, x.shape[-1], count], x.shape[-1])),
            lambda: g.MatMul(g.weight([count, x.shape[-2]], x.shape[-2]), x),
            lambda: g.MatMul(x, g.Transpose(x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])),
        ]
    )()


@block(6)
def attention(g, x):
    require(x.rank == 3)
    batch, tokens, _ = x.shape
    heads, depth = g.between(1, 4), g.pick([3, 4, 8, 16, 20])
    g.spend(2 * batch * heads * tokens * tokens * depth)
    if g.chance(0.5):
        parts = g.Split(linear(g, x, 3 * heads * depth), axis=2, num_outputs=3, outputs=3)
    else:
        parts = [linear(g, x, heads * depth) for _ in range(3)]
    perms = [[0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]]
    q, k, v = (
        g.Transpose(g.Reshape(part, [batch, tokens, heads, depth]), perm=perm)
        for part, perm in zip(parts, perms, strict=True)
    )
    scale = f32(depth**-0.5)
    scores = g.Mul(g.MatMul(q, k), scale) if g.chance(0.5) else g.MatMul(g.Mul(q, scale), k)
    causal = np.tril(np.ones((tokens, tokens), bool))
    mask = g.value(f32(np.where(causal, 0, -np.inf)), is_input=g.chance(0.5))
    if varies([tokens]):
        places = g.Range(np.int64(0), g.Squeeze(built(g, tokens)), np.int64(1))
        causal = g.LessOrEqual(places, g.Unsqueeze(places, [1]))
        mask = g.Where(causal, f32(0), f32(-np.inf))
    scores = g.pick(
        [
            lambda: scores,
            lambda: g.Add(scores, mask),
            lambda: g.Where(causal, scores, f32(-np.inf)),
            lambda: g.Add(scores, g.partner(scores)),
        ]
    )()
    mixed = g.MatMul(g.Softmax(scores, axis=-1), v)
    return g.Reshape(g.Transpose(mixed, perm=[0, 2, 1, 3]), [batch, tokens, -1])


@block(2)
def batch_norm(g, x):
    require(x.rank > 1)
    shape = x.shape[1:2]
    return g.BatchNormalization(x, g.weight(shape), g.weight(shape), g.weight(shape), g.positive(shape))


@block(7)
def normalization(g, x):
    axis = g.pick([-1, -1, g.axis(x)])

    def in_parts(centred):
        variance = g.ReduceMean(g.Pow(centred, f32(2)) if g.chance(0.5) else g.Mul(centred, centred), [axis])
        spread = g.Sqrt(g.Add(variance, f32(1e-5)))
        return g.Mul(g.Div(centred, spread) if g.chance(0.5) else g.Mul(centred, g.Reciprocal(spread)), g.partner(x))

    def by_instance():
        # A plane of one pixel gives the bias. onnxruntime folds the mean into its shift, and so misses that by 1e-4.
        require(any(size != 1 for size in x.shape[2:]))
        return g.InstanceNormalization(x, g.weight(x.shape[1:2]), g.weight(x.shape[1:2]))

    def softmax_in_parts():
        powers = g.Exp(g.Sub(x, g.ReduceMax(x, [axis])))
        return g.Div(powers, g.ReduceSum(powers, [axis]))

    return g.pick(
        [
            lambda: g.LayerNormalization(x, g.weight(x.shape[axis:]), g.weight(x.shape[axis:]), axis=axis),
            by_instance,
            lambda: in_parts(g.Sub(x, g.ReduceMean(x, [axis]))),
            lambda: in_parts(x),
            lambda: g.Softmax(x, axis=axis),
            lambda: g.LogSoftmax(x, axis=axis),
            softmax_in_parts,
        ]
    )()


@block(4)
def reduction(g, x):
    if g.chance(0.15):
        return g.CumSum(x, np.int64(g.axis(x)), reverse=g.between(0, 1), exclusive=g.between(0, 1))
    require(x.rank)
    axes = g.random.sample(range(x.rank), g.between(1, min(x.rank, 3)))
    op = g.pick(["ReduceSum", "ReduceMean", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2"])
    return getattr(g, op)(x, axes, keepdims=g.pick([0, 1, 1]))


# Results that must be exact, and sums that must stay precise


def image_with_a_hole(g, x):
    """An image that suits Winograd, x if it does; a mask of ones around a rectangle of zeros; and a filter shape."""
    if x.rank != 4 or x.shape[1] < 8 or min(x.shape[2:]) < 10 or varies(x.shape[1:]):
        x = g.input([1, g.pick([8, 16, 24]), g.between(10, 18), g.between(10, 18)])
    mask = np.ones((1, *x.shape[1:]) if varies(x.shape) else x.shape, np.float32)
    top, left = g.between(0, x.shape[2] - 6), g.between(0, x.shape[3] - 6)
    mask[..., top : top + g.between(6, 12), left : left + g.between(6, 12)] = 0
    shape = [g.pick([8, 16, x.shape[1]]), x.shape[1], 3, 3]
    g.spend(x.data.size * shape[0] * 9)
    return x, g.value(mask, is_input=True), shape


@block(3)
def masked_convolution(g, x):
    """Inside the hole each sum is zero, and what follows would magnify any error in it."""
    x, mask, shape = image_with_a_hole(g, x)
    x, fan_in, pads = g.Mul(x, mask), math.prod(shape[1:]), [g.between(0, 1)] * 4
    trained = partial(g.Conv, x, g.weight(shape, fan_in), pads=pads)

    def as_in_inpainting():
        seen = g.Conv(mask, np.ones(shape, np.float32), pads=pads)
        return g.Where(g.Equal(seen, f32(0)), f32(-1), g.Div(trained(), g.Max(seen, f32(1))))

    return g.pick(
        [
            as_in_inpainting,
            lambda: g.Sqrt(g.Conv(g.Mul(x, x), g.positive(shape) / f32(fan_in), pads=pads)),
            lambda: g.Cast(g.Equal(trained(), f32(0)), to=TensorProto.FLOAT),
        ]
    )()


@block(3)
def window_count(g, x):
    _, mask, shape = image_with_a_hole(g, x)
    weights = f32(g.numbers.integers(g.pick([-2, 0, 1]), g.pick([2, 4]), shape))
    total = g.Conv(mask, weights, f32(g.numbers.integers(-3, 4, shape[0])) if g.chance(0.5) else None, pads=[1] * 4)
    return g.pick(
        [
            lambda: total,
            lambda: getattr(g, g.pick(["Floor", "Ceil", "Sign"]))(total),
            lambda: g.Cast(g.Cast(total, to=TensorProto.INT32), to=TensorProto.FLOAT),
            lambda: g.Cast(g.Less(total, f32(g.pick(total.data.ravel()))), to=TensorProto.FLOAT),
            lambda: g.Cast(g.ArgMax(total, axis=g.between(1, 3)), to=TensorProto.FLOAT),
        ]
    )()


@block(1)
def long_sum(g, x):
    """Terms so alike that their rounding errors do not cancel, as in a grey picture."""
    sides = g.between(250, 400), g.between(250, 400)
    terms = math.prod(sides)

    def grey(*shape):
        return g.value(f32(g.numbers.integers(176, 179, shape) / 255), is_input=True)

    mean = g.pick(
        [
            lambda: g.GlobalAveragePool(grey(1, g.between(1, 3), *sides)),
            lambda: g.ReduceMean(grey(terms, g.between(1, 3)), [0]),
            lambda: g.Div(g.ReduceSum(grey(sides[0], 2, sides[1]), [0, 2]), f32(terms)),
            lambda: g.Div(g.CumSum(grey(terms), np.int64(0)), f32(terms)),
        ]
    )()
    return g.Mul(x, g.ReduceMax(mean, keepdims=0))


# Classical models


@block(1)
def trees(g, x):
    """They read an input of their own, since a rounding error in a feature could lead to another leaf."""
    require(x.rank and not varies(x.shape[-1:]) and x.shape[-1] <= 20 and x.data.size <= 400 * x.shape[-1])
    targets, features, is_boosted = x.shape[-1], g.between(1, 12), g.chance(0.5)

    def votes(tree):
        return [(target, g.numbers.normal()) for target in ([tree % targets] if is_boosted else range(targets))]

    attributes = MlNet(seed=g.between(0, 999)).trees(g.between(1, 25), g.between(0, 11), features, "target", votes)
    rows = g.input([math.prod(x.shape[:-1]), features])
    y = g.TreeEnsembleRegressor(rows, domain=ML, n_targets=targets, **attributes)
    return g.Add(g.Reshape(y, x.shape), x)


# Quantised parts


def quantised(g, x, dtype):
    """The integers, their scale and their zero point. The range is about that of the values, so a few saturate."""
    low, high = min(float(x.data.min()), 0), max(float(x.data.max()), 0.01)
    scale = f32((high - low) / 255 * g.random.uniform(0.8, 1.2))
    zero = dtype(min(round(-low / scale), 255) + np.iinfo(dtype).min)
    return g.QuantizeLinear(x, scale, zero), scale, zero


def quantised_weights(g, shape, axis, per_channel):
    """At most 7 bits, since onnxruntime's products saturate on processors without VNNI."""
    require(not varies(shape))
    scales = g.positive(shape[axis] if per_channel else ()) / f32(40 * math.sqrt(math.prod(shape) / shape[axis]))
    zeros = g.numbers.integers(-5, 6, scales.shape, np.int8) if g.chance(0.2) else np.zeros(scales.shape, np.int8)
    return g.numbers.integers(-58, 59, shape, np.int8), scales, zeros


def quantised_layer(g, q, dtype):
    """A convolution or a product on what quantised() gave, in the QDQ form or as one operator."""
    is_conv = q[0].rank > 2 and g.chance(0.75)
    require(q[0].rank > 1)
    shape, attributes = filters(g, q[0]) if is_conv else ([q[0].shape[-1], g.pick(CHANNELS)], {})
    g.spend(0 if is_conv else q[0].data.size * shape[1])
    axis = 0 if is_conv else 1
    w = quantised_weights(g, shape, axis, per_channel=g.chance(0.6))
    sums = g.numbers.integers(-2000, 2000, shape[axis], np.int32)
    operands = g.DequantizeLinear(*q), g.DequantizeLinear(*w, axis=axis)
    bias = g.DequantizeLinear(sums, f32(q[1] * w[1]), axis=0)
    if g.chance(0.75):
        y = g.Conv(*operands, bias, **attributes) if is_conv else g.Add(g.MatMul(*operands), bias)
        return quantised(g, g.Relu(y) if g.chance(0.3) else y, dtype)
    _, *out = quantised(g, g.Conv(*operands, bias, **attributes) if is_conv else g.MatMul(*operands), dtype)
    return g.QLinearConv(*q, *w, *out, sums, **attributes) if is_conv else g.QLinearMatMul(*q, *w, *out), *out


@block(9)
def quantised_part(g, x):
    dtype = g.pick([np.int8, np.uint8])
    q = quantised(g, x, dtype)
    for _ in range(g.between(1, 3)):
        real = g.DequantizeLinear(*q)
        kind = g.pick(["layer"] * 4 + ["keeps the scale", "rescales", "joins"])
        if kind == "layer":
            q = quantised_layer(g, q, dtype)
        elif kind == "keeps the scale":
            q = g.QuantizeLinear(g.pick([pool, transpose, reshape, slice_, pad])(g, real), *q[1:]), *q[1:]
        elif kind == "rescales":
            q = quantised(g, g.pick([activation, pool, reduction, normalization])(g, real), dtype)
        else:
            other = g.DequantizeLinear(*quantised(g, g.partner(real), dtype))
            joins = other.shape == real.shape and g.chance(0.3)
            q = quantised(
                g, g.Concat(real, other, axis=g.axis(real)) if joins else g.pick([g.Add, g.Mul])(real, other), dtype
            )
    return g.DequantizeLinear(*q)
