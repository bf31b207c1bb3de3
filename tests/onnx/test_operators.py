"""What ONNX's own test data leaves out: older opsets, edge values, empty tensors and malformed nodes."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from support import BACKENDS, Net, check_cases, run, write_case

EDGES = np.float32([-np.inf, -100, -20, -1, -1e-4, -0.0, 0, 1e-4, 0.5, 1, 20, 100, np.inf])


def ints(net, *values):
    return net.constant(values, np.int64)


def check(tmp_path, net, *outputs, expect=None, flags=()):
    if expect is None:
        net.save(tmp_path, *outputs)
    else:
        write_case(tmp_path, net.model(*outputs), net.feeds.values(), expect)
    check_cases(tmp_path, *flags)
    run("nncc", tmp_path / "model.onnx", "-dump-graph")  # no input had to be made a constant


def test_activations_keep_their_precision_and_do_not_overflow(tmp_path):
    net = Net()
    x = EDGES[1:-1].astype(np.float64)
    formulas = {
        "Elu": np.where(x < 0, np.expm1(x), x),
        "Celu": np.where(x < 0, np.expm1(x), x),
        "Softplus": np.logaddexp(x, 0),
        "Mish": x * np.tanh(np.logaddexp(x, 0)),
        "Softsign": x / (1 + abs(x)),
    }
    source = net.feed(EDGES[1:-1])
    outputs = [getattr(net, op)(source) for op in formulas]
    check(tmp_path, net, *outputs, expect=np.float32(list(formulas.values())), flags=["-rtol=1e-5", "-atol=1e-30"])


def test_activations_of_infinity_and_nan(tmp_path):
    net = Net()
    x = net.feed(np.float32([-np.inf, np.inf, np.nan]))
    lowest = np.finfo(np.float32).min
    expect = np.float32([[-1, np.inf, np.nan], [0, np.inf, np.nan], [-np.inf, np.inf, np.nan], [lowest, 1, np.nan]])
    clipped = net.Clip(x, "", net.constant(1, np.float32))
    check(tmp_path, net, net.Elu(x), net.Softplus(x), net.LeakyRelu(x), clipped, expect=expect)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_expm1_and_log1p_over_the_whole_range(tmp_path, dtype):
    net = Net(opset=29)
    sizes = np.append(np.geomspace(1e-37, 80, 60), [0.999, 1, np.finfo(dtype).smallest_subnormal])
    x = np.append(sizes, -sizes).astype(dtype)
    outputs = net.Expm1(net.feed(x)), net.Log1p(net.feed(x[x > -1]))
    expect = np.expm1(x), np.log1p(x[x > -1])
    check(tmp_path, net, *outputs, expect=expect, flags=[f"-rtol={8 * np.finfo(dtype).eps}", "-atol=0"])


def test_a_zero_remainder_has_the_sign_of_the_divisor(tmp_path):
    net = Net(opset=28)
    y = net.Mod(net.feed(np.float32([4, -4, 0, -0.0, -1])), net.feed(np.float32([-2, 2, -np.inf, 3, np.inf])))
    check(tmp_path, net, net.Reciprocal(y), expect=[np.float32([-np.inf, np.inf, -np.inf, np.inf, 0])])


def test_long_sums_inside_formulas(tmp_path):
    net, n = Net(opset=29), 5000
    places, start = net.feed(np.zeros(n, np.int64)), np.float32([2**24])
    outputs = {
        net.LogCumSumExp(net.feed(np.full(n, 1000, np.float32))): np.float32(1000 + np.log(np.arange(1, n + 1))),
        net.ScatterElements(net.feed(start), places, net.feed(np.ones(n, "f")), reduction="add"): start + n,
        net.ScatterElements(
            *map(net.feed, (np.float16([2048]), [0] * 8, np.ones(8, "e"))), reduction="add"
        ): np.float16([2056]),
        net.ReduceLogSumExp(net.feed(np.float32([0, -40]))): np.float32([np.exp(-40)]),
    }
    check(tmp_path, net, *outputs, expect=outputs.values(), flags=["-rtol=1e-6", "-atol=0"])


def test_layer_normalization_before_opset_17(tmp_path):
    net = Net(opset=11)
    check(tmp_path, net, net.LayerNormalization(net.input(2, 3, 4), net.weight(3, 4), net.weight(3, 4), axis=1))


def test_float16_formulas_round_once(tmp_path):
    net = Net()
    x = net.feed(np.float16([300, 400]))
    check(
        tmp_path, net, net.ReduceL2(x), net.Mean(*[net.feed(np.float16([6e4]))] * 2), expect=np.float16([[500], [6e4]])
    )


def test_operands_that_were_attributes(tmp_path):
    net = Net(opset=9)
    x = net.input(2, 1, 6)
    check(
        tmp_path,
        net,
        net.Slice(x, starts=[1, -4], ends=[9, -1], axes=[0, 2]),
        net.Clip(x, min=-0.5),
        net.Pad(x, pads=[0, 1, -2, 1, 0, 3], value=2.5),
        net.Unsqueeze(net.Squeeze(x, axes=[1]), axes=[3, 0]),
        net.ReduceSum(x, axes=[0, 2], keepdims=0),
        *net.Split(x, axis=2, split=[1, 5], outputs=2),
        *net.TopK(x, k=2, outputs=2),
        net.Dropout(x, ratio=0.5),
    )


def test_broadcasting_by_axis_before_opset_7(tmp_path):
    net = Net(opset=6)
    x, y = net.input(2, 3, 3), net.input(3)
    a, b = net.feeds[x], net.feeds[y]
    outputs = [net.Sub(x, y, broadcast=1, axis=1), net.Sub(x, y, broadcast=1), net.Greater(x, y, broadcast=1, axis=1)]
    check(tmp_path, net, *outputs, expect=[a - b[:, None], a - b, a > b[:, None]])


def test_slices_as_python_has_them(tmp_path):
    net = Net()
    x = net.input(7)
    bounds = [-(2**63), -8, -7, -1, 0, 3, 7, 2**63 - 1]
    cuts = [(a, b, step) for a in bounds for b in bounds for step in (-(2**63), -2, 1, 3) if step > 0 or a >= -7]
    parts = [net.Slice(x, ints(net, a), ints(net, b), ints(net, 0), ints(net, step)) for a, b, step in cuts]
    check(tmp_path, net, net.Concat(*parts, axis=0), expect=[np.concatenate([net.feeds[x][slice(*c)] for c in cuts])])


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
def test_pads_wider_than_the_tensor(tmp_path, mode):
    net = Net()
    x = net.input(1, 3, 4)
    y = net.Pad(x, ints(net, 2, 7, -1, 0, 5, 2), mode=mode)
    check(tmp_path, net, y, expect=[np.pad(net.feeds[x][:, :, 1:], [(2, 0), (7, 5), (0, 2)], mode)])


def test_a_negative_pad_may_cut_into_the_other_border(tmp_path):
    net = Net()
    x, nine = net.feed(np.float32([1, 2, 3])), net.constant(9, np.float32)
    cases = {(3, -4): [9, 9], (-4, 2): [9], (1, -2): [9, 1], (-3, 1): [9]}
    outputs = [net.Pad(x, ints(net, *pads), nine) for pads in cases]
    check(tmp_path, net, *outputs, expect=[np.float32(values) for values in cases.values()])


def test_operands_that_decide_no_shape_stay_inputs(tmp_path):
    net = Net()
    x = net.input(3, 4)
    check(
        tmp_path,
        net,
        net.Pad(x, ints(net, 1, 0, 0, 2), net.input()),
        net.CumSum(x, net.feed(np.int32(-2)), exclusive=1, reverse=1),
        net.Trilu(x, net.feed(np.int64(-1)), upper=0),
        net.OneHot(net.feed(np.int64([[0, -1], [7, -9]])), ints(net, 3), net.input(2), axis=1),
        net.ReverseSequence(x, net.feed(np.int64([1, 3, 1, 2]))),
    )


def test_gathers_and_scatters(tmp_path):
    net = Net()
    x = net.input(2, 4, 3)
    elements = net.feed(np.int32([[[-1, 0], [3, 0], [1, -4]]]))
    rows = net.feed(np.int64([[1, -1], [0, 2], [-1, 3]]))
    check(
        tmp_path,
        net,
        net.Gather(x, net.constant(-1, np.int64), axis=1),
        net.Gather(x, net.constant([[2]], np.int32), axis=2),
        net.GatherElements(x, elements, axis=1),
        net.GatherND(x, rows),
        net.GatherND(x, net.feed(np.int64([[[3], [0]], [[-2], [1]]])), batch_dims=1),
        *(net.ScatterElements(x, elements, net.input(1, 3, 2), axis=1, reduction=r) for r in ("add", "mul", "min")),
        net.ScatterND(x, net.constant([[1, 3], [0, 2], [1, 3]], np.int64), net.input(3, 3), reduction="max"),
    )


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("op", ["GatherElements", "GatherND"])
def test_an_index_past_its_axis_fails_the_run_though_within_the_tensor(tmp_path, op, backend):
    net = Net()
    y = getattr(net, op)(net.input(3, 2), net.feed(np.int64([[0, 2]])), **({"axis": 1} if op != "GatherND" else {}))
    write_case(tmp_path, net.model(y), net.feeds.values(), [np.float32(0)])
    assert "out of range" in run("nncc-test", f"-backend={backend}", tmp_path, status=1).stdout


def test_ties_in_rankings(tmp_path):
    net = Net()
    x = net.feed(net.rng.integers(0, 3, (2, 40, 3)).astype(np.float32))
    tops = [y for largest in (0, 1) for y in net.TopK(x, ints(net, 17), axis=1, largest=largest, outputs=2)]
    check(tmp_path, net, *tops, net.ArgMax(x, axis=1, select_last_index=1), net.ArgMin(x, axis=1, keepdims=0))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.float64, np.int8, np.uint8, np.int64])
def test_the_first_best_place_on_any_axis(tmp_path, dtype):
    """Lines of less than a vector, and of several with a tail. Some hold nothing but the worst value."""
    net, outputs, expect = Net(), [], []
    worst = (-np.inf, np.inf) if np.issubdtype(dtype, np.floating) else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    for length in (1, 3, 19, 70, 530):
        x = net.rng.integers(1, 9, (6, length)).astype(dtype)
        x[0], x[1] = worst
        if np.issubdtype(dtype, np.floating):
            x[2, length // 2 :] = np.nan
        for values, axis in ((x, 1), (x.T.copy(), 0)):
            name = net.feed(values)
            outputs += [op(name, axis=axis, keepdims=0) for op in (net.ArgMax, net.ArgMin)]
            expect += [values.argmax(axis), values.argmin(axis)]
    check(tmp_path, net, *outputs, expect=expect)


def test_lines_across_many_long_rows(tmp_path):
    """Some of these prefetch their operand, and for others it is a formula with no memory of its own."""
    net = Net()
    x, axes = net.input(20, 300), ints(net, 0)
    scaled = net.Mul(x, net.input(20, 1))
    outputs = net.ReduceL1(x, axes), net.ReduceMax(scaled, axes), net.ArgMin(x), net.LogSoftmax(x, axis=0)
    check(tmp_path, net, *outputs)


def test_log_softmax_keeps_the_small_terms(tmp_path):
    """Along and across lines, short and long. A line has one clear winner, two winners, masked elements or a NaN."""
    net, outputs, expect = Net(), [], []
    for length in (3, 19, 530):
        x = net.rng.standard_normal((5, length)).astype(np.float32)
        x[0, -1], x[1, :2], x[2, 1:], x[3, 1] = 25, 25, -np.inf, np.nan
        lowered = x.astype(np.float64) - x.max(1, keepdims=True)
        others = np.exp(np.sort(lowered)[:, :-1]).sum(1, keepdims=True)
        y = (lowered - np.log1p(others)).astype(np.float32)
        outputs += [net.LogSoftmax(net.feed(x), axis=1), net.LogSoftmax(net.feed(x.T.copy()), axis=0)]
        expect += [y, y.T]
    write_case(tmp_path, net.model(*outputs), net.feeds.values(), expect)
    check_cases(tmp_path, "-rtol=1e-5", "-atol=0", backends=["CPU"])


@pytest.mark.parametrize("level", ["-O2", "-O0"])
def test_a_constant_line_normalises_to_zeros(tmp_path, level):
    net = Net()
    x = np.float32([1.4563453, -0.1, 1234.567])[:, None].repeat(34, axis=1)
    y = net.LayerNormalization(net.feed(x), net.constant(np.ones(34, np.float32)))
    check(tmp_path, net, y, expect=[np.zeros_like(x)], flags=[level, "-atol=0"])


def test_reductions_of_infinities_and_integers(tmp_path):
    net = Net()
    x = net.feed(np.float32([[-np.inf, -np.inf], [np.inf, 0], [1000, 1000]]))
    n = net.feed(np.int32([3, -4]))
    outputs = [
        net.ReduceLogSumExp(x, ints(net, 1), keepdims=0),
        net.ReduceL2(n),
        net.ReduceL1(n, noop_with_empty_axes=1),
    ]
    check(tmp_path, net, *outputs, expect=[np.float32([-np.inf, np.inf, 1000.693]), np.int32([5]), np.int32([3, 4])])


def test_empty_tensors(tmp_path):
    net = Net()
    x, empty, none = net.input(2, 3), net.input(2, 0), net.feed(np.zeros((0, 1), np.int64))
    outputs = {
        net.Tile(x, ints(net, 2, 0)): np.zeros((4, 0)),
        net.Pad(empty, ints(net, 0, 1, 0, 0)): np.zeros((2, 1)),
        net.ReduceProd(empty, ints(net, 1)): np.ones((2, 1)),
        net.CumSum(empty, net.constant(1, np.int64), exclusive=1, reverse=1): np.zeros((2, 0)),
        net.Concat(net.input(0), x, empty, axis=1): net.feeds[x],
        net.Squeeze(net.feed(np.float32([[1]])), ints(net)): [[1]],
        net.GatherND(x, none): np.zeros((0, 3)),
        net.ScatterND(x, none, net.input(0, 3)): net.feeds[x],
        net.TopK(x, ints(net, 0), outputs=2)[0]: np.zeros((2, 0)),
    }
    check(tmp_path, net, *outputs, expect=[np.float32(y) for y in outputs.values()])


def test_constants_of_every_form(tmp_path):
    net = Net()
    big = 2**62 + 1
    sparse = helper.make_sparse_tensor(
        numpy_helper.from_array(np.float32([5, 6])), numpy_helper.from_array(np.int64([[0, 1], [1, 0]])), [2, 2]
    )
    outputs = {
        net.Constant(value_int=big): np.int64(big),
        net.Constant(value_ints=[1, big]): np.int64([1, big]),
        net.Constant(value_float=0.1): np.float32(0.1),
        net.Constant(value_floats=[1.0, 2.0]): np.float32([1, 2]),
        net.Constant(sparse_value=sparse): np.float32([[0, 5], [6, 0]]),
        net.ConstantOfShape(ints(net, 2), value=numpy_helper.from_array(np.int64([big]))): np.int64([big, big]),
        net.Range(*(net.constant(v, np.int64) for v in (big, -big, -big))): np.int64([big, 0]),
        net.NonZero(net.constant([[0, 2, 0], [3, 0, 4]], np.float32)): np.int64([[0, 1, 1], [1, 0, 2]]),
    }
    check(tmp_path, net, *outputs, expect=outputs.values())


def test_a_few_indices_into_a_long_axis_need_no_list_of_its_positions(agrees, tmp_path):
    text = "g (float[2, 40000] x, int64[2, 2] i) => (float[2, 2] y) { y = GatherElements <axis = 1> (x, i) }"
    assert "iota" not in agrees(text, {"i": [[0, -1], [39999, -40000]]})
    for outside in (40000, -40001):  # in these rows, the offsets would still lie within x
        indices = f"i={max(outside, 0)},0,{min(outside, 0)},0"
        result = run("nncc-run", tmp_path / "0/model.onnx", "-input=x=0", "-input", indices, status=1)
        assert "out of range" in result.stderr


def test_a_sparse_weight(agrees, parsed):
    model = parsed("g (float[2, 3] x) => (float[] y) { y = Add(x, w) }")
    values, offsets = numpy_helper.from_array(np.float32([5, 6]), "w"), numpy_helper.from_array(np.int64([1, 5]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, offsets, [2, 3]))
    agrees(model)


@pytest.mark.parametrize(
    ("mode", "saturate", "expected"),
    [
        ("up", 1, [0, 0, 127, 128, 128, 254, 255]),
        ("down", 1, [0, 0, 127, 127, 127, 254, 255]),
        ("nearest", 1, [0, 0, 127, 127, 128, 254, 255]),
        ("nearest", 0, [255, 0, 127, 127, 128, 255, 255]),
    ],
)
def test_rounding_to_a_bare_exponent(tmp_path, mode, saturate, expected):
    net = Net(opset=26)
    x = net.feed(np.float32([0, 2.0**-127, 1, 1.25, 1.5, np.inf, np.nan]))
    y = net.Cast(x, to=TensorProto.FLOAT8E8M0, round_mode=mode, saturate=saturate)
    check(tmp_path, net, net.BitCast(y, to=TensorProto.UINT8), expect=[np.uint8(expected)])


@pytest.mark.parametrize(("opset", "infinity"), [(23, np.nan), (24, 240)])
def test_saturating_an_infinity_changed_at_opset_24(tmp_path, opset, infinity):
    net = Net(opset=opset)
    y = net.Cast(net.feed(np.float32([np.inf, 1e6])), to=TensorProto.FLOAT8E4M3FNUZ)
    check(tmp_path, net, net.Cast(y, to=TensorProto.FLOAT), expect=[np.float32([infinity, 240])])


def test_a_chain_of_shape_arithmetic_deeper_than_any_stack(tmp_path):
    net = Net()
    x, one = net.input(1), ints(net, 1)
    size = net.Shape(x)
    for i in range(50_000):
        size = net.Sub(size, one) if i % 2 else net.Add(size, one)
    model = net.model(net.Expand(x, net.Add(size, one)))
    model.graph.node.reverse()
    path = write_case(tmp_path, model, [], [])
    assert "f32[2]" in run("nncc", path, "-dump-graph").stdout


OPERANDS = """g (float[2, 3] x, float[1, 3, 2, 2] image, int64[2, 3] n, bool b) => (float[] y)
    <int64[1] zero = {0}, int64[1] one = {1}, int64[1] nine = {9}, int64[2] twice = {-1, -1}, int64[2] pair = {1, 1},
     int64[4] cut = {-2, 0, -1, 0}, int64[4] huge = {0, 0, 0, 9223372036854775807}> { %s }"""
MALFORMED = {
    "y = Relu(x, x)": "it has 2 inputs, but takes at most 1",
    "y, z = Relu(x)": "it cannot have 2 outputs",
    'y = Add(x, "")': "its input 1 is missing",
    "y = Sqrt(n)": "it does not take the element type int64",
    "y = Swish(x)": "supported from opset 24, but the model has opset 21",
    "y = Elu <alpha = 1> (x)": "the attribute 'alpha' has the wrong type",
    'y = Gelu <approximate = "fast"> (x)': "approximate is 'fast', which is none of: none tanh",
    "y = Elu <alpha: float = @a> (x)": "refers to 'a' outside a function",
    "y = ReduceMax <keepdims = 2> (x)": "keepdims is 2, but must be 0 or 1",
    "y = Cast(x)": "the attribute 'to' is missing",
    "y = Cast <to = 99> (x)": "the element type 99 is unknown",
    "y = Constant()": "it has no value",
    'y = Constant <value_string = "a"> ()': "string is not supported",
    "y = Clip(x, x)": "min is float32[2, 3], but must be one number",
    "s = Unsqueeze(x, zero)  y = PRelu(x, s)": "does not broadcast",
    "y = Dropout(x, x, b)": "the ratio is float32[2, 3], but must be one number",
    "y = Range(zero, one, zero)": "the delta is zero",
    "y = EyeLike(image)": "must be a matrix",
    "y = Trilu(one)": "needs at least 2",
    "y = Reshape(x)": "the shape, is missing",
    "y = Reshape(x, twice)": "may have one negative size",
    "y = Squeeze(x, one)": "cannot squeeze axis 1",
    "y = Unsqueeze(x, pair)": "axis 1 is given twice",
    "y = Expand(x, nine)": "do not broadcast",
    "y = Tile(x, one)": "it has 1 repeats for rank 2",
    "y = Tile(x, twice)": "are negative",
    "y = DepthToSpace <blocksize = 2> (image)": "do not divide",
    "y = SpaceToDepth <blocksize = 0> (image)": "a blocksize of 0 is out of range",
    "y = SpaceToDepth <blocksize = 2> (x)": "must have rank 4",
    "y = Slice(x, zero, one, zero, zero)": "a step is zero",
    "y = Slice(x, zero, pair)": "differ in length",
    "y, z = Split <axis = 1> (x, pair)": "sum to 2, but the axis has 3",
    "y, z = Split(x, twice)": "negative size",
    "y, z = Split(x, one)": "1 sizes for 2 outputs",
    "y = Pad(x, pair)": "must be 4 integers",
    "y = Pad(x, cut)": "cut off more than axis 0",
    "y = Pad(x, huge)": "too large",
    "y = CenterCropPad(x, one)": "1 sizes for 2 axes",
    "y = Gather(x, x)": "not of type int32 or int64",
    "y = GatherElements(x, one)": "does not fit",
    "y = GatherND(x, n)": "does not fit",
    "y = GatherND(x, nine)": "the index 9 is out of range for an axis of 2",
    "y = ScatterND(x, one, x)": "the updates are float32[2, 3] where float32[3] is needed",
    "y = OneHot(n, zero, pair)": "a positive depth",
    "y = ReverseSequence <time_axis = 1> (x, pair)": "the first two",
    "y, z = TopK(x, nine)": "cannot take k = 9",
    "y = ReduceSum(x, nine)": "axis 9 is out of range for rank 2",
    "x = Neg(n)  y = Neg(x)": "the tensor 'x' is defined more than once",
    "z = Neg(x)": "the tensor 'y' is not defined",
}


@pytest.mark.parametrize("node", MALFORMED)
def test_malformed_nodes(refusal, node):
    assert MALFORMED[node] in refusal(OPERANDS % node)
