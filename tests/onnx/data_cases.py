"""Small graphs in which the data decides a size. Those of `plain_case` have fixed inputs and outputs all the same."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from range_common import Cases
from regression_common import INT64_MAX, INT64_MIN

case, plain_case = Cases(), Cases()


# Sizes that depend on the data, within a natural bound


@case(N=(1, 30, 7, 13))
def rows_above_a_threshold(g):
    """NonZero selects one row, all, none and some, which go through a dense layer and a sum."""
    x, scores, threshold = g.input("N", 4), g.input("N"), g.each([-2, -2, 2, 0])
    places = g.indices_of(g.op("Greater", scores, threshold))
    y = g.op("Gemm", g.op("GatherND", x, places), g.weight(4, 3), g.weight(3))
    return [places, y, g.op("ReduceSum", y, g.ints(0), keepdims=0)]


@case(N=(1, 24, 7, 11))
def compress_rows_and_elements(g):
    """Compress along an axis and on a flattened tensor; in one set nothing is kept."""
    x, threshold = g.input("N", 3), g.each([-2, -2, 2, 0.1])
    flat = g.op("Reshape", g.op("Greater", x, threshold), g.ints(-1))
    rows = g.op("Greater", g.op("Gather", x, g.index(0), axis=1), threshold)
    return [g.op("Compress", x, rows, axis=0), g.op("Exp", g.op("Compress", x, flat))]


@case(N=(1, 40, 9, 17))
def detections_after_suppression(g):
    """NonMaxSuppression for two classes, then the boxes and scores that it kept; in one set there are none."""
    corners = g.input(1, "N", 2, low=0, high=1)
    boxes = g.op("Concat", corners, g.op("Add", corners, g.input(1, "N", 2, low=0.5, high=1)), axis=2)
    scores, threshold = g.input(1, 2, "N", low=0, high=1), g.each([0, 0.1, 2, 0.5], 1)
    kept = g.op("NonMaxSuppression", boxes, scores, g.ints(10), g.const([0.4]), threshold)
    chosen = g.op("Gather", boxes, g.op("Gather", kept, g.index(2), axis=1), axis=1)
    return [kept, chosen, g.op("GatherND", scores, kept)]


@case(N=(1, 32, 9, 5))
def unique_values_and_counts(g):
    """Unique with all four outputs, on values that are all different, repeated, and all the same."""
    values = [[7], g.rng.permutation(32) - 10, [3, -1, 3, 8, 0, -1, 3, 8, 5], [4] * 5]
    return g.ops(4, "Unique", g.each(values, "N", dtype=np.int64))


@case(T=(2, 16, 7, 10))
def branches_of_different_shapes(g):
    """An input decides whether the signal is halved or doubled in length."""
    x, halve = g.input(1, 2, "T"), g.each([True, False, True, False], dtype=bool)
    (y,) = g.branch(
        halve,
        lambda: [g.op("MaxPool", x, kernel_shape=[2], strides=[2])],
        lambda: [g.op("Concat", x, g.op("Neg", x), axis=2)],
    )
    return [g.op("Softmax", y)]


@case(N=(1, 4, 3, 2))
def scan_outputs_of_a_loop_that_stops(g):
    """A Loop of at most 12 trips stops when a value falls below 1; its scan output has 1, 12, 0 and 5 entries."""
    x, level = g.input("N", 3), g.each([1.5, 1e6, 0.5, 20])
    one, two = g.const(1), g.const(2)

    def step(_, __, state, level):
        state, level = g.op("Tanh", g.op("MatMul", state, g.weight(3, 3, low=-1, high=1))), g.op("Div", level, two)
        summary = g.op("Reshape", g.op("ReduceSum", state, g.ints(0)), g.ints(3))
        return [g.op("Greater", level, one), state, level, summary]

    state, _, summaries = g.loop(g.index(12), g.op("Greater", level, one), [x, level], step)
    return [state, summaries]


# Sizes that only -max-size bounds


@case(flags="-max-size 200")
def range_between_inputs(g):
    """The start, limit and step are inputs; the results have 1, 200, 0 and 5 elements."""
    starts, limits, steps = [3, -50, 9, 11], [4, 350, 2, -3], [5, 2, 1, -3]
    values = g.op("Range", *(g.each(operand, dtype=np.int64) for operand in (starts, limits, steps)))
    return [values, g.op("Sqrt", g.op("Abs", g.op("Cast", values, to=TensorProto.FLOAT)))]


@case(T=(1, 20, 7, 5), flags="-max-size 200")
def frames_repeated_by_duration(g):
    """Each row is repeated as often as its duration says, in all 1, 200, 19 and 0 times."""
    x = g.input("T", 4)
    durations = g.each([[1], [7, 13] * 10, [3, 0, 5, 1, 0, 8, 2], [0] * 5], "T", dtype=np.int64)
    frames = g.unsqueeze(g.count_to(g.op("ReduceSum", durations, keepdims=0)), 1)
    passed = g.op("GreaterOrEqual", frames, g.op("CumSum", durations, g.index(0)))
    rows = g.op("ReduceSum", g.op("Cast", passed, to=TensorProto.INT64), g.ints(1), keepdims=0)
    return [g.op("MatMul", g.op("Gather", x, rows), g.weight(4, 3))]


@case(T=(1, 8, 3, 5), flags="-max-size 40")
def loop_that_appends_tokens(g):
    """A while loop appends a token, computed from all before it, until the list has the length that an input asks."""
    tokens, wanted = g.integers("T", low=0, high=11), g.each([2, 40, 3, 12], dtype=np.int64)

    def unfinished(tokens):
        return g.op("Less", g.size(tokens, 0), wanted)

    def step(i, _, tokens):
        token = g.op("Mod", g.op("Add", g.op("ReduceSum", tokens), i), g.index(11))
        tokens = g.op("Concat", tokens, token, axis=0)
        return [unfinished(tokens), tokens]

    return g.loop(g.index(INT64_MAX), unfinished(tokens), [tokens], step)


# Positions that arrive at run time, where no size changes


@plain_case()
def slice_at_run_time_offset(g):
    """A streaming encoder adds rows offset to offset + 4 of its table of positions."""
    x, offset = g.input(1, 4, 6), g.each([9, 0, 28, -6], dtype=np.int64)
    rows = g.slice(g.weight(1, 32, 6), 1, offset, g.op("Add", offset, g.index(4)))
    return [g.op("MatMul", g.op("Add", x, rows), g.weight(6, 3))]


@plain_case()
def update_at_run_time_offset(g):
    """Three rows of a cache are overwritten at indices that a Range counts from a run-time start."""
    cache, rows, start = g.input(12, 4), g.input(3, 4), g.each([5, 0, 9, 1], dtype=np.int64)
    places = g.op("Range", start, g.op("Add", start, g.index(3)), g.index(1))
    return [g.op("ScatterND", cache, g.unsqueeze(places, 1), rows)]


# Sizes that depend on the data inside the graph only


@plain_case()
def assign_through_mask(g):
    """x[x > 0] = tanh(x[x > 0]) reads and writes through NonZero, and leaves the shape alone."""
    x = g.input(3, 5)
    places = g.indices_of(g.op("Greater", x, g.const(0)))
    return [g.op("ScatterND", x, places, g.op("Tanh", g.op("GatherND", x, places)))]


@plain_case()
def masked_scatter(g):
    """The places where a mask is true take the leading values of a source, in order."""
    x, source = g.input(4, 3), g.input(12)
    mask = g.op("Expand", g.each([[1, 0, 1, 0], [0] * 4, [1] * 4, [0, 0, 0, 1]], 4, 1, dtype=bool), g.op("Shape", x))
    places = g.indices_of(mask)
    return [g.op("ScatterND", x, places, g.slice(source, 0, 0, g.size(places, 0)))]


@plain_case()
def embedding_bag_with_offsets(g):
    """A Loop sums the embeddings between each pair of offsets; one bag is empty."""
    table = g.weight(10, 4)
    words, offsets = (
        g.integers(7, low=0, high=10),
        g.each([[0, 2, 2, 6], [0] * 4, [0, 7, 7, 7], [0, 1, 2, 3]], 4, dtype=np.int64),
    )
    ends = g.op("Concat", g.slice(offsets, 0, 1, 4), g.op("Shape", words), axis=0)

    def bag(i, going):
        members = g.slice(words, 0, g.op("Gather", offsets, i), g.op("Gather", ends, i))
        return [going, g.op("ReduceSum", g.op("Gather", table, members), g.ints(0), keepdims=0)]

    return g.loop(g.index(4), g.const(True, bool), [], bag)


@plain_case()
def tokens_routed_to_experts(g):
    """Each expert runs on the rows that chose it, and adds its results back."""
    x = g.input(6, 4)
    choice = g.op("ArgMax", g.op("MatMul", x, g.weight(4, 3)), axis=1, keepdims=0)
    y = x
    for expert in range(3):
        rows = g.indices_of(g.op("Equal", choice, g.index(expert)))
        answer = g.op("Relu", g.op("MatMul", g.op("GatherND", x, rows), g.weight(4, 4)))
        y = g.op("ScatterND", y, rows, answer, reduction="add")
    return [y]


# Training forms in models for inference


@plain_case(opset=15)
def batch_norm_without_running_statistics(g):
    """With training_mode set, the batch's own mean and variance are used; the two other outputs go unread."""
    x = g.conv(g.input(2, 3, 5, 5), 3, 4)
    parameters = [g.weight(4, low=0.5, high=1.5), g.weight(4), g.const(np.zeros(4)), g.const(np.ones(4))]
    return [g.op("Relu", g.ops(3, "BatchNormalization", x, *parameters, training_mode=1)[0])]


@plain_case()
def noise_with_zero_gain(g):
    """A sampling layer whose noise is scaled by an input; at zero the result is its mean."""
    hidden = g.op("Tanh", g.op("MatMul", g.input(2, 5), g.weight(5, 8)))
    mean, log_deviation = g.ops(2, "Split", hidden, axis=1)
    noise = g.op("Mul", g.op("RandomNormalLike", mean), g.op("Exp", log_deviation))
    return [g.op("Add", mean, g.op("Mul", noise, g.each([0] * 4)))]


# Selections


@case()
def non_zero_of_every_rank_and_type(g):
    """A NaN is not zero, and a negative zero is."""
    floats = g.each([[0, np.nan, -0.0, 2], [0] * 4, [1] * 4, [0, 0, 0, -1]], 2, 1, 2)
    return [
        g.op("NonZero", x)
        for x in (floats, g.integers(2, 3, 4, low=0, high=2), g.op("Greater", g.input(5), g.const(0)))
    ]


@case(N=(1, 6, 3, 4))
def compress_by_a_shorter_or_longer_condition(g):
    x = g.input(2, "N")
    conditions = [g.op("Greater", g.input(size), g.const(0)) for size in (1, 3, 9)]
    return [g.op("Compress", x, condition, axis=-1) for condition in conditions]


@case(N=(1, 14, 5, 9))
def unique_rows_and_first_occurrences(g):
    rows, floats = g.integers("N", 3, low=0, high=2), g.op("Round", g.input(2, "N", low=0.6, high=4))
    return [
        *g.ops(4, "Unique", rows, axis=0),
        *g.ops(4, "Unique", rows, axis=0, sorted=0),
        *g.ops(4, "Unique", floats, axis=-1),
        *g.ops(4, "Unique", floats, sorted=0),
    ]


@case(B=(1, 3, 2, 1), N=(1, 70, 17, 40))
def suppression_with_run_time_operands(g):
    """Scores are tied and corners flipped. The limit is none, small, 0 and past a vector's lanes."""
    boxes, scores = g.input("B", "N", 4, low=0.1, high=1), g.op("Round", g.input("B", 3, "N", low=-4, high=4))
    limit, overlap = g.each([INT64_MAX, 3, 0, 11], 1, dtype=np.int64), g.each([0.5, 0, 0.3, 0.4], 1)
    return [
        g.op("NonMaxSuppression", boxes, scores, limit, overlap),
        g.op("NonMaxSuppression", boxes, scores, g.ints(INT64_MAX), overlap, g.const([0]), center_point_box=1),
        g.op("NonMaxSuppression", boxes, scores),
    ]


@case(N=(1, 50, 9, 30))
def suppression_as_torchvision_writes_it(g):
    """A threshold, the best of what is left, and an If that spares the suppression of no boxes."""
    scores, boxes = g.input("N", low=0, high=1), g.input("N", 4, low=0, high=9)
    passed = g.op("Greater", scores, g.each([0, 0.2, 2, 0.6]))
    scores, boxes = (g.op("GatherND", x, g.indices_of(passed)) for x in (scores, boxes))
    scores, best = g.ops(2, "TopK", scores, g.op("Min", g.op("Shape", scores), g.ints(20)))
    boxes = g.op("Gather", boxes, best)

    def suppress():
        kept = g.op(
            "NonMaxSuppression", g.unsqueeze(boxes, 0), g.unsqueeze(scores, 0, 1), g.ints(INT64_MAX), g.const([0.3])
        )
        return [g.op("Gather", kept, g.index(2), axis=1)]

    (kept,) = g.branch(g.op("Equal", g.op("Size", boxes), g.index(0)), lambda: [g.ints()], suppress)
    return [g.op("Gather", boxes, g.slice(kept, 0, 0, 6))]


@case()
def layers_on_the_rows_that_were_chosen(g):
    """The batch of a convolution, a pool and an attention is a count, which may be 0."""
    rows = g.op("Greater", g.input(9), g.each([-2, 2, 0, 0.5]))
    x = g.op("Relu", g.conv(g.op("Compress", g.input(9, 8, 6, 6), rows, axis=0), 8, 16, pads=[1] * 4))
    tokens = g.op("Flatten", g.op("GlobalMaxPool", x))
    scores = g.op("MatMul", tokens, g.op("Transpose", tokens))
    return [g.op("MatMul", g.op("Softmax", scores), tokens), g.op("Concat", tokens, g.weight(2, 16), tokens, axis=0)]


# Sizes from values


@case(T=(1, 12, 5, 8))
def slices_between_inputs(g):
    """Positions count from the end and are clamped; they need no -max-size."""
    x = g.input(3, "T")
    starts, ends = g.each([0, -5, 4, INT64_MIN], dtype=np.int64), g.each([1, INT64_MAX, 2, -3], dtype=np.int64)
    both = g.op("Slice", x, g.vector(1, starts), g.vector(ends, ends))
    return [g.slice(x, 1, starts, ends), g.slice(x, 1, starts, 7, 2), g.slice(x, 1, -1, starts, -2), both]


@case()
def top_k_and_split_by_inputs(g):
    x, k = g.input(2, 9), g.each([1, 9, 0, 4], 1, dtype=np.int64)
    sizes = g.each([[2, 3, 4], [0, 9, 0], [9, 0, 0], [1, 1, 7]], 3, dtype=np.int64)
    return [*g.ops(2, "TopK", x, k), *g.ops(3, "Split", x, sizes, axis=1)]


@case()
def reshape_to_an_input(g):
    """The count bounds each size and their product, so no -max-size is needed."""
    x, shape = g.input(4, 6, 5), g.each([[2, 12, 5], [0, -1, 1], [120, 1, 1], [-1, 0, 2]], 3, dtype=np.int64)
    partly = g.vector(g.each([3, 1, 60, 10], dtype=np.int64), -1, 2)
    return [g.op("Softmax", g.op("Reshape", x, shape)), g.op("Exp", g.op("Reshape", x, partly))]


@case(N=(0, 2, 1, 0))
def reshape_keeps_a_size_of_an_empty_tensor(g):
    """The count allows a first size of 2 at most. But where it is 0, a 0 in the list keeps the old size of 7."""
    first, second = g.each([0, 2, 1, 0], dtype=np.int64), g.each([0, 1, 1, 0], dtype=np.int64)
    return [g.op("Reshape", g.input(7, "N", 2), g.vector(first, second, 2, 7))]


@case(N=(1, 9, 4, 0))
def slices_with_axes_and_steps_from_inputs(g):
    """Forwards and backwards, from and to either end, and past it."""
    x = g.input(5, "N", 4)
    lists = (
        [[0, 1], [-1, -1], [9, 1], [-7, 2]],
        [[INT64_MAX, 3], [INT64_MIN, 0], [-9, 1], [4, -9]],
        [[0, 2], [1, -3], [-1, 1], [2, 0]],
        [[2, 1], [-2, -1], [INT64_MIN + 1, 1], [3, -1]],
    )
    starts, ends, axes, steps = (g.each(values, 2, dtype=np.int64) for values in lists)
    return [g.op("Slice", x, starts, ends, *rest) for rest in ([axes, steps], [axes], [g.ints(2, 0), steps])]


@case(opset=18, N=(1, 9, 4, 2))
def reductions_with_axes_from_an_input(g):
    x, counts = g.input(3, "N", 4, low=0.5, high=1.5), g.integers(3, "N", 4, low=-9, high=30, dtype=np.int32)
    one, two = g.each([0, 1, -1, -2], 1, dtype=np.int64), g.each([[0, 1], [2, 0], [-1, 1], [1, -3]], 2, dtype=np.int64)
    return [
        *(g.op(f"Reduce{name}", x, one) for name in ("Prod", "SumSquare", "LogSum")),
        *(g.op(f"Reduce{name}", x, two) for name in ("L2", "LogSumExp", "Mean")),
        g.op("ReduceMax", x, one, keepdims=0),
        g.op("ReduceMean", counts, two, keepdims=0),
    ]


@case(N=(0, 0, 0, 2))
def sum_of_nothing_with_axes_from_an_input(g):
    x, axes = g.input(3, "N", 4), g.each([0, 1, 2, 1], 1, dtype=np.int64)
    none = g.each([[]] * 4, 0, dtype=np.int64)
    return [g.op("ReduceSum", x, axes), g.op("ReduceSum", x, axes, keepdims=0), g.op("ReduceSum", x, none)]


@case(flags="-max-size 12")
def tensors_made_from_inputs(g):
    shape = g.each([[2, 3], [12, 12], [0, 5], [1, 1]], 2, dtype=np.int64)
    repeats = g.each([[2, 3], [6, 4], [0, 1], [1, 1]], 2, dtype=np.int64)
    return [
        g.op("ConstantOfShape", shape),
        g.op("Expand", g.input(1, 1), shape),
        g.op("Expand", g.input(1, 4), g.each([[2, 4], [12, 1], [0, 4], [1, 1]], 2, dtype=np.int64)),
        g.op("Tile", g.input(2, 3), repeats),
        g.op("OneHot", g.integers(3, low=0, high=2), g.each([2, 12, 3, 5], dtype=np.int64), g.const([0, 1])),
        g.op("Range", g.each([0, 1, 2, 3]), g.each([1, -2, 2, 4.1]), g.each([0.5, -0.25, 1, 0.5])),
    ]


@case(flags="-max-size 14")
def pads_from_an_input(g):
    x = g.input(4, 5)
    pads = g.each([[1, 2, 0, 3], [0, 0, 0, 0], [3, 3, 3, 4], [-1, 2, 1, -2]], 4, dtype=np.int64)
    return [
        g.op("Pad", x, pads, g.const(7)),
        g.op("Pad", x, pads, mode="edge"),
        g.op("Pad", x, g.integers(4, low=0, high=4), mode="reflect"),
    ]


@case(flags="-max-size 16")
def resize_to_an_input(g):
    x = g.input(1, 2, 4, 6)
    sizes = g.each([[1, 2, 8, 3], [1, 2, 16, 16], [1, 2, 4, 6], [1, 2, 1, 7]], 4, dtype=np.int64)
    scales = g.op("Concat", g.const([1, 1]), g.each([[2, 0.5], [4, 2.5], [1, 1], [0.75, 1.5]], 2), axis=0)
    return [g.op("Resize", x, "", "", sizes, mode="linear"), g.op("Resize", x, "", scales, mode="nearest")]


@case(T=(1, 6, 3, 4))
def sizes_that_the_graph_bounds(g):
    """A Min, a Clip of floats, a sum of a mask, an ArgMax and a remainder each spare the -max-size."""
    n, x = g.each([3, 1000, 0, 7], dtype=np.int64), g.input("T")
    clipped = g.op(
        "Cast", g.op("Ceil", g.op("Clip", g.op("Mul", x, g.const(5)), g.const(0), g.const(2.5))), to=TensorProto.INT64
    )
    ones = g.op("Cast", g.op("Greater", x, g.const(0)), to=TensorProto.INT64)
    counts = [
        g.op("Min", n, g.index(9)),
        g.op("ReduceSum", clipped, keepdims=0),
        g.op("ReduceSum", ones, keepdims=0),
        g.op("ArgMax", x, keepdims=0),
        g.op("Mod", n, g.index(6)),
    ]
    return [g.count_to(count) for count in counts]


@case(flags="-max-size 10")
def one_value_gives_several_sizes(g):
    """Once n has a bound, so have n + 1 and 2 * n."""
    n = g.each([3, 10, 0, 1], dtype=np.int64)
    ones = g.op("ConstantOfShape", g.vector(n), value=numpy_helper.from_array(np.int64([1])))
    return [
        g.op("Add", ones, g.count_to(n)),
        g.count_to(g.op("Add", n, g.index(1))),
        g.count_to(g.op("Mul", n, g.index(2))),
    ]


@plain_case()
def sizes_that_cancel(g):
    """A roll, a pad to a fixed length, a shift by pads of a fixed sum, and a Reshape with one choice."""
    x, p = g.input(8, 3), g.each([3, 0, 8, 5], dtype=np.int64)
    rolled = g.op("Concat", g.slice(x, 0, p, INT64_MAX), g.slice(x, 0, 0, p), axis=0)
    rows = g.op("Compress", x, g.op("Greater", g.input(8), g.const(0)), axis=0)
    filled = g.op("Pad", rows, g.vector(0, 0, g.op("Sub", g.index(10), g.size(rows, 0)), 0))
    moved = g.op("Pad", x, g.vector(p, 0, g.op("Sub", g.index(8), p), 0))
    return [rolled, filled, moved, g.op("Reshape", x, g.vector(g.each([4] * 4, dtype=np.int64), 6))]


@case(T=(1, 6, 3, 4))
def window_as_long_as_an_input(g):
    """The positions of a streaming encoder, whose chunks vary in length. The cast to int32 hides nothing."""
    x, offset = g.input("T", 4), g.each([0, 10, -9, 3], dtype=np.int32)
    end = g.op("Add", offset, g.op("Cast", g.size(x, 0), to=TensorProto.INT32))
    first, last = (g.op("Cast", position, to=TensorProto.INT64) for position in (offset, end))
    return [g.op("Add", x, g.slice(g.weight(16, 4), 0, first, last))]


# Control flow


@case(T=(1, 9, 4, 5))
def branches_on_a_size(g):
    """An odd length is padded. One result is a shape, which a Reshape then takes."""
    x = g.input(2, "T")
    length = g.size(x, 1)
    is_odd = g.op("Equal", g.op("Mod", length, g.index(2)), g.index(1))
    y, shape = g.branch(
        is_odd,
        lambda: [g.op("Pad", x, g.ints(0, 0, 0, 1)), g.vector(g.op("Add", length, g.index(1)), 2)],
        lambda: [x, g.vector(2, length)],
    )
    return [g.op("Reshape", y, shape)]


@case()
def only_the_branch_that_is_taken_runs(g):
    """The other would fail: its index is out of range and its window does not fit."""
    x, index = g.input(6), g.each([2, 100, 0, -50], dtype=np.int64)

    def inside():
        return [g.op("Add", g.slice(x, 0, index, g.op("Add", index, g.index(3))), g.op("Gather", x, index))]

    def outside():
        return g.branch(g.op("Less", index, g.index(0)), lambda: [g.const([])], lambda: [x])

    return g.branch(g.op("Less", g.op("Abs", index), g.index(4)), inside, outside)


@case(T=(1, 11, 4, 9))
def loop_over_chunks(g):
    """The last chunk is shorter. One result grows on its first axis, and one on its last."""
    x = g.input("T", 2)

    def chunk(i, going, rows, columns):
        start = g.op("Mul", i, g.index(4))
        part = g.op("Tanh", g.slice(x, 0, start, g.op("Add", start, g.index(4))))
        return [going, g.op("Concat", rows, part, axis=0), g.op("Concat", columns, g.op("Transpose", part), axis=1)]

    chunks = g.op("Div", g.op("Add", g.size(x, 0), g.index(3)), g.index(4))
    return g.loop(chunks, g.const(True, bool), [g.const(np.zeros((0, 2))), g.const(np.ones((2, 1)))], chunk)


@case()
def values_that_shrink_slide_and_swap(g):
    """With no bound on the trips, none of them needs a -max-size."""
    trips = g.each([0, 1, 9, 4], dtype=np.int64)

    def step(i, going, left, window, first, second):
        left = g.op("Compress", left, g.op("Greater", left, g.op("ReduceMin", left)))
        window = g.slice(g.op("Concat", window, g.vector(i), axis=0), 0, -3, INT64_MAX)
        return [going, left, window, second, first]

    return g.loop(trips, g.const(True, bool), [g.input(12), g.ints(7), g.input(2), g.input(5)], step)


@case(T=(1, 7, 3, 4))
def loop_over_time_as_tensorflow_writes_it(g):
    """Only the condition tells how often it runs. A Scan does the same."""
    x = g.input("T", 3)

    def step(_, __, t, total):
        total, t = g.op("Add", total, g.op("Gather", x, t)), g.op("Add", t, g.index(1))
        return [g.op("Less", t, g.size(x, 0)), t, total, total]

    def scanned(total, row):
        total = g.op("Add", total, row)
        return [total, total]

    body = g.subgraph(scanned, [helper.make_tensor_value_info(name, TensorProto.FLOAT, [3]) for name in ("sum", "row")])
    zeros = g.const(np.zeros(3))
    return [
        *g.loop(g.index(INT64_MAX), g.const(True, bool), [g.index(0), zeros], step),
        *g.ops(2, "Scan", zeros, x, body=body, num_scan_inputs=1, scan_input_directions=[1]),
    ]


@case(flags="-max-size 6")
def scan_outputs_whose_items_the_data_sizes(g):
    x, trips = g.input(5), g.each([1, 6, 2, 3], dtype=np.int64)

    def step(i, going):
        kept = g.op("Compress", x, g.op("Greater", x, g.const(0)))
        return [going, g.op("Mul", kept, g.op("Cast", i, to=TensorProto.FLOAT)), i]

    return g.loop(trips, g.const(True, bool), [], step)


@case(N=(1, 4, 2, 3))
def loops_within_loops(g):
    """Row i is appended i times, so the inner bound follows from the outer counter."""
    x = g.input("N", 2)

    def outer(i, going, rows):
        def inner(_, still_going, so_far):
            return [still_going, g.op("Concat", so_far, g.unsqueeze(g.op("Gather", x, i), 0), axis=0)]

        (part,) = g.loop(i, g.const(True, bool), [g.const(np.zeros((0, 2)))], inner)
        return [going, g.op("Concat", rows, part, axis=0)]

    return g.loop(g.size(x, 0), g.const(True, bool), [g.const(np.zeros((0, 2)))], outer)


@case(N=(1, 5, 2, 3), flags="-max-size 30")
def masks_pasted_as_torchvision_does(g):
    """Each mask is resized to its box, and put into a picture of a fixed size."""
    masks, sizes = g.input("N", 1, 1, 4, 4), g.integers("N", 2, low=1, high=9)

    def paste(i, going, pictures):
        size = g.op("Gather", sizes, i)
        mask = g.op(
            "Resize", g.op("Gather", masks, i), "", "", g.op("Concat", g.ints(1, 1), size, axis=0), mode="linear"
        )
        pads = g.op("Concat", g.ints(0, 0, 0, 0, 0, 0), g.op("Sub", g.ints(8, 8), size), axis=0)
        return [going, g.op("Concat", pictures, g.op("Pad", mask, pads), axis=0)]

    return g.loop(g.size(masks, 0), g.const(True, bool), [g.const(np.zeros((0, 1, 8, 8)))], paste)


# Sequences


@case(T=(1, 7, 3, 4))
def list_built_in_a_loop(g):
    """PyTorch's unbind, append, stack and cat. The items of the second list differ in length."""
    rows = g.op("SplitToSequence", g.input("T", 4), keepdims=0)

    def step(i, going, doubled, positive):
        row = g.op("SequenceAt", rows, i)
        kept = g.op("Compress", row, g.op("Greater", row, g.const(0)))
        return [going, g.op("SequenceInsert", doubled, g.op("Add", row, row)), g.op("SequenceInsert", positive, kept)]

    lists = [g.op("SequenceEmpty"), g.op("SequenceEmpty")]
    doubled, positive = g.loop(g.op("SequenceLength", rows), g.const(True, bool), lists, step, sequences=True)
    return [
        g.op("ConcatFromSequence", doubled, axis=1, new_axis=1),
        g.op("ConcatFromSequence", doubled, axis=0),
        g.op("ConcatFromSequence", positive, axis=0),
        g.op("SequenceAt", positive, g.index(-1)),
        g.op("SequenceLength", positive),
    ]


@case(T=(4, 11, 6, 7))
def sequences_edited_at_run_time(g):
    """The last chunk is shorter, and the positions are inputs."""
    chunks = g.op("SplitToSequence", g.input(2, "T"), g.index(3), axis=1)
    position = g.each([0, -1, 1, -2], dtype=np.int64)
    longer = g.op("SequenceInsert", chunks, g.input(2, 5), position)
    listed = g.op("SequenceConstruct", g.input(2, 1), g.input(2, 4), g.input(2, 2))
    edited = [
        longer,
        g.op("SequenceErase", longer, g.index(1)),
        g.op("SequenceErase", chunks),
        g.op("SequenceErase", listed, position),
    ]
    return [*(g.op("ConcatFromSequence", each, axis=1) for each in edited), g.op("SequenceAt", listed, position)]


@case()
def branch_that_appends_to_a_list(g):
    items, appends = g.op("SequenceConstruct", g.input(2)), g.each([True, False, True, False], dtype=bool)
    (items,) = g.branch(appends, lambda: [g.op("SequenceInsert", items, g.input(3))], lambda: [items])
    return [g.op("ConcatFromSequence", items, axis=0), g.op("SequenceLength", items)]
