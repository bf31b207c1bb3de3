"""If, Loop, Scan, sequences, optionals and functions."""

import numpy as np
import pytest
from onnx import helper

BOTH = ({"c": True}, {"c": False})


def test_a_run_time_condition_and_outer_names(agrees):
    """Only the branches use `late`, and a branch may give an outer value, or a constant, as it is."""
    graph = agrees(
        """g (bool c, float[2, 3] x) => (float[] y, float[] z) <float[3] w = {1, 2, 3}> {
        late = Exp(x)
        y, z = If(c) <
            then_branch = t () => (float[] a, float[] b) { a = Add(late, w)  b = Identity(w) },
            else_branch = e () => (float[] a, float[] b) {
                a = Identity(x)  b = Constant <value_floats = [4., 5., 6.]> ()
            }>
        }""",
        *BOTH,
    )
    assert "= if " in graph


def test_nested_branches_reach_the_outermost_graph(agrees):
    agrees(
        """g (bool c, bool d, float[4] x) => (float[] y) {
        far = Sin(x)
        y = If(c) <
            then_branch = t () => (float[] a) {
                near = Cos(x)
                a = If(d) <then_branch = tt () => (float[] p) { p = Mul(far, near) },
                           else_branch = te () => (float[] q) { q = Sub(far, near) }>
            },
            else_branch = e () => (float[] b) { b = Neg(x) }>
        }""",
        *({"c": c, "d": d} for c in (True, False) for d in (True, False)),
    )


def test_a_branch_that_a_constant_rules_out_is_not_imported(compiles):
    graph = compiles("""g (float[2] x) => (float[] y) <int64 two = {2}> {
        n = Size(x)
        c = Equal(n, two)
        y = If(c) <then_branch = t () => (float[] a) { a = Neg(x) },
                   else_branch = e () => (float[] b) { b = Fancy(x, lost) }>
        }""").stdout
    assert "neg" in graph
    assert "= if " not in graph


def test_branches_of_different_ranks(refusal, compiles):
    model = """g (bool c, float[2] x) => (float[] y) {
        y = If(c) <then_branch = t () => (float[] a) { a = Neg(x) },
                   else_branch = e () => (float[] b) { b = Flatten(x) }>
        }"""
    assert "the branches give float32[2] and float32[2, 1], so the condition must be known" in refusal(model)
    assert "-input-value c=VALUE" in refusal(model)
    assert "f32[2,1]" in compiles(model, "-input-value", "c=0").stdout


def test_problems_in_both_branches_are_listed(refusal):
    message = refusal("""g (bool c, float[2] x) => (float[] y) {
        y = If(c) <then_branch = t () => (float[] a) { a = Fancy(x) },
                   else_branch = e () => (float[] b) { b = Plain(x) }>
        }""")
    assert "node 'a' (Fancy)" in message
    assert "node 'b' (Plain)" in message


def test_branches_give_sequences(agrees):
    agrees(
        """g (bool c, float[2] x, float[3] w) => (float[] y) {
        s = If(c) <
            then_branch = t () => (seq(float[]) a) { a = SequenceConstruct(x, w) },
            else_branch = e () => (seq(float[]) b) { p = Neg(x)  q = Abs(w)  b = SequenceConstruct(p, q) }>
        y = ConcatFromSequence <axis = 0> (s)
        }""",
        *BOTH,
    )


def test_a_run_time_trip_count_and_values_that_trade_places(agrees):
    graph = agrees(
        """g (int64 n, bool c, float[3] a, float[3] b, float[3] k) => (float[] p, float[] q, float[] r) {
        p, q, r = Loop(n, c, a, b, k) <
            body = f (int64 i, bool go, float[3] u, float[3] v, float[3] w)
            => (bool on, float[] s, float[] t, float[] x) {
                on = Identity(go)  s = Identity(v)  t = Identity(u)
                step = Cast <to = 1> (i)  scaled = Mul(u, step)  x = Sum(w, scaled, k)
            }>
        }""",
        *({"n": n, "c": c} for n, c in [(0, True), (1, True), (5, True), (-2, True), (5, False)]),
    )
    assert "= while " in graph


def test_a_loop_that_its_data_ends(agrees):
    agrees(
        """g (float[1] x) => (float[] y) <bool yes = {1}, float most = {100}> {
        y = Loop("", yes, x) <body = f (int64 i, bool go, float[1] u) => (bool[1] on, float[1] v) {
            v = Add(u, u)  on = Less(v, most)
        }>
        }""",
        {"x": [0.3]},
        {"x": [500]},
    )


def test_without_a_condition_the_body_cannot_end_the_loop(agrees):
    """So says the specification; onnxruntime stops."""
    agrees(
        """g (int64 n, float[1] x) => (float[] y) {
        y = Loop(n, "", x) <body = f (int64 i, bool go, float[1] u) => (bool on, float[1] v) {
            v = Add(u, u)  on = Not(go)
        }>
        }""",
        {"n": 3, "x": [1]},
        expect=[np.float32([8])],
    )


def test_a_long_loop_with_scan_outputs_stays_a_loop(agrees):
    graph = agrees("""g (float[5000, 2] x, float[2] h) => (float[] last, float[] all, int64[] steps)
        <int64 n = {5000}, bool yes = {1}> {
        last, all, steps = Loop(n, yes, h) <
            body = f (int64 i, bool go, float[2] u) => (bool on, float[2] v, float[2] w, int64 j) {
                on = Identity(go)  row = Gather(x, i)  mean = Mean(u, row)  v = Tanh(mean)  w = Neg(u)  j = Identity(i)
            }>
        }""")
    assert "= while " in graph


def test_loops_and_branches_inside_a_loop(agrees):
    agrees(
        """g (int64 n, float[3, 3] m, float[2, 3] x) => (float[] y) <int64 two = {2}, bool yes = {1}> {
        kept = Tanh(m)
        y = Loop(n, yes, x) <body = f (int64 i, bool go, float[2, 3] u) => (bool on, float[] v) {
            on = Identity(go)
            inner = Loop(i, go, u) <body = h (int64 j, bool go2, float[2, 3] a) => (bool on2, float[] b) {
                on2 = Identity(go2)  product = MatMul(a, kept)  b = Sin(product)
            }>
            early = Less(i, two)
            v = If(early) <then_branch = t () => (float[] p) { p = Add(inner, x) },
                           else_branch = e () => (float[] q) { q = Softmax(inner) }>
        }>
        }""",
        {"n": 1},
        {"n": 4},
    )


GROWING = """g (float[2] x, int64 given) => (float[] y) <int64 four = {4}, int64 many = {5000}, bool yes = {1}> {
    y = Loop(%s, yes, x) <body = f (int64 i, bool go, float[] u) => (bool on, float[] v) {
        on = Identity(go)  v = Concat <axis = 0> (u, x)
    }>
}"""


def test_a_loop_whose_shapes_change_is_unrolled_if_it_can_be(agrees, refusal):
    assert "= while " not in agrees(GROWING % "four")
    assert "= while " in agrees(GROWING % "many")
    assert "-max-size y=N" in refusal(GROWING % "given")
    deepening = GROWING.replace("Concat <axis = 0> (u, x)", "Flatten(u)")
    assert "is float32[2] and float32[2, 1] in turn, so the trip count must be known" in refusal(deepening % "given")
    assert "past the limit of 4096 iterations" in refusal(deepening % "many")


def test_the_counter_decides_a_slice(agrees):
    agrees("""g (float[5] x) => (float[] y) <int64 n = {3}, bool yes = {1}, int64[1] zero = {0}, int64[1] two = {2}> {
        y = Loop(n, yes) <body = f (int64 i, bool go) => (bool on, float[] part) {
            on = Identity(go)  start = Unsqueeze(i, zero)  end = Add(start, two)  part = Slice(x, start, end)
        }>
        }""")


def test_a_carried_counter_decides_the_length_of_a_scan_output(agrees):
    """TensorFlow writes its loops so."""
    agrees("""g (float[2] x) => (int64 n, float[] y, float[] all)
        <int64 endless = {9223372036854775807}, bool yes = {1}, int64 zero = {0}, int64 one = {1}, int64 three = {3}> {
        n, y, all = Loop(endless, yes, zero, x) <
            body = f (int64 i, bool go, int64 k, float[2] u) => (bool on, int64 next, float[2] v, float[2] w) {
                next = Add(k, one)  on = Less(next, three)  v = Sin(u)  w = Cos(u)
            }>
        }""")


COUNTED = """g (float[5003, 2] x, float[2] h) => (float[] y, float[] all, float[] sized)
    <int64 most = {%d}, bool yes = {1}, int32 start = {2}, int32 one = {1}, int32 length = {5001}, int64 few = {40},
     int64[1] axis = {0}> {
    end, same, y, all = Loop(most, yes, start, length, h) <
        body = f (int64 i, bool go, int32 t, int32 n, float[2] u)
        => (bool on, int32 next, int32 m, float[2] v, float[2] w) {
            next = Add(one, t)  m = Identity(n)  row = Gather(x, t)  v = Mean(u, row)  w = Neg(u)  %s
        }>
    sum = Add(end, same)  wide = Cast <to = 7> (sum)  size = Unsqueeze(wide, axis)
    mean = ReduceMean(y)  sized = Expand(mean, size)
    }"""


@pytest.mark.parametrize(
    ("most", "condition"),
    [
        (2**63 - 1, "on = Less(next, n)"),
        (2**63 - 1, "on = GreaterOrEqual(length, t)"),
        (4500, "on = Less(next, n)"),
        (5000, "a = Less(next, n)  b = Less(i, few)  c = And(a, b)  on = And(go, c)"),
        (5000, "k = Cast <to = 7> (next)  on = Less(k, few)"),
    ],
)
def test_a_loop_that_counts_stays_a_loop_and_its_counters_decide_shapes(agrees, most, condition):
    assert "= while " in agrees(COUNTED % (most, condition))


def test_a_loop_that_counts_in_twos_is_unrolled(agrees):
    condition = "twice = Add(t, t)  k = Cast <to = 7> (twice)  on = Less(k, few)"
    assert "= while " not in agrees(COUNTED % (5000, condition))


def test_a_loop_computes_a_shape(agrees):
    agrees("""g (float[1] x) => (float[] y) <int64 n = {3}, bool yes = {1}, int64[1] one = {1}> {
        size, z = Loop(n, yes, one, x) <body = f (int64 i, bool go, int64[1] k, float[1] u)
        => (bool on, int64[1] twice, float[1] v) {
            on = Identity(go)  twice = Add(k, k)  v = Sin(u)
        }>
        y = Expand(z, size)
        }""")


def test_a_loop_that_never_runs_has_empty_scan_outputs(agrees):
    agrees(
        """g (float[2] x) => (float[] y, float[] all) <int64 n = {0}> {
        y, all = Loop(n, "", x) <body = f (int64 i, bool go, float[2] u) => (bool on, float[2] v, float[2] w) {
            on = Identity(go)  v = Sin(u)  w = Cos(u)
        }>
        }""",
        {"x": [1, 2]},
        expect=[np.float32([1, 2]), np.zeros((0, 2), np.float32)],
    )


def test_a_loop_that_never_runs_and_could_not_stay_one(agrees):
    agrees("""g (bool c, float[5] x) => (float[] y) <int64 n = {0}, int64[1] zero = {0}, int64[1] two = {2}> {
        y = Loop(n, c) <body = f (int64 i, bool go) => (bool on, float[2] part) {
            on = Identity(go)  start = Unsqueeze(i, zero)  end = Add(start, two)  part = Slice(x, start, end)
        }>
        }""")


def test_a_loop_builds_a_sequence(agrees):
    """PyTorch writes unbind, and a list that is appended to, so."""
    agrees("""g (float[3, 4] x) => (float[] y) <bool yes = {1}> {
        rows = SplitToSequence <keepdims = 0> (x)
        n = SequenceLength(rows)
        empty = SequenceEmpty()
        done = Loop(n, yes, empty) <body = f (int64 i, bool go, seq(float[]) s) => (bool on, seq(float[]) t) {
            on = Identity(go)  row = SequenceAt(rows, i)  z = Softmax(row)  t = SequenceInsert(s, z)
        }>
        y = ConcatFromSequence <axis = -1, new_axis = 1> (done)
        }""")


def test_scan_axes_and_directions(agrees):
    graph = agrees("""g (float[2] h, float[2, 5] x, float[5, 2] z) => (float[] last, float[] a, float[] b) {
        last, a, b = Scan(h, x, z) <num_scan_inputs = 2, scan_input_axes = [-1, 0], scan_input_directions = [0, 1],
            scan_output_axes = [0, 1], scan_output_directions = [1, 0],
            body = f (float[2] u, float[2] p, float[2] q) => (float[2] v, float[2] r, float[2] s) {
                t = Mul(u, p)  v = Add(t, q)  r = Identity(v)  s = Sub(u, q)
            }>
        }""")
    assert "= while " in graph


def test_scan_with_a_batch_axis(agrees):
    agrees(
        """g (float[3, 2] h, float[3, 4, 2] x) => (float[] last, float[] all) {
        last, all = Scan("", h, x) <num_scan_inputs = 1, directions = [1],
            body = f (float[2] u, float[2] p) => (float[2] v, float[2] r) { v = Add(u, p)  r = Neg(v) }>
        }""",
        opset=8,
    )


def test_sequences_are_values(agrees):
    """Two sequences that grow from one do not see each other's items."""
    agrees(
        """g (float[7] x, float[2] p, float[2] q, int64 k) => (float[] a, float[] b, float[] c, float[] d, float[] e)
        <int64 three = {3}, int64 back = {-1}, int64 zero = {0}> {
        s = SplitToSequence(x, three)
        with_p = SequenceInsert(s, p)  with_q = SequenceInsert(s, q)
        inner = SequenceInsert(with_p, q, back)  fewer = SequenceErase(inner, zero)  fewest = SequenceErase(fewer)
        a = ConcatFromSequence <axis = 0> (with_p)
        b = ConcatFromSequence <axis = 0> (with_q)
        c = ConcatFromSequence <axis = 0> (fewest)
        d = SequenceAt(s, back)
        pair = SequenceConstruct(p, q)  e = SequenceAt(pair, k)
        }""",
        {"k": 0},
        {"k": -1},
    )


def test_sequence_map(agrees):
    agrees("""g (float[2] p, float[3] q, float[1] k) => (float[] y) {
        s = SequenceConstruct(p, q)
        t = SequenceMap(s, s, k) <body = f (float[] a, float[] b, float[] c) => (float[] r) {
            m = Mul(a, b)  r = Add(m, c)
        }>
        y = ConcatFromSequence <axis = 0> (t)
        }""")


def test_optionals(agrees, parsed):
    model = parsed("""g (float[2] x) => (bool has, bool lacks, float[] y) {
        some = Optional(x)  none = Optional()
        has = OptionalHasElement(some)  lacks = OptionalHasElement(none)  y = OptionalGetElement(some)
        }""")
    model.graph.node[1].attribute.append(helper.make_attribute("type", model.graph.input[0].type))
    agrees(model)


FUNCTION = '\n<domain: "local", opset_import: ["": %d, "local": 1]%s>\n'


def function(text, opset=21, overload=""):
    return FUNCTION % (opset, overload and f', overload: "{overload}"') + text


def test_function_attributes_defaults_and_missing_inputs(agrees):
    agrees(
        """g (float[6] x) => (float[] a, float[] b, float[] c) <float top = {0.5}> {
        a = local.Outer <slope = 0.7> (x, top)
        b = local.Outer(x)
        c = local.Inner(x)
        }"""
        + function(
            """Outer <slope: float = 0.2> (x, high) => (y) {
            t = local.Inner <leak: float = @slope> (x)  y = Clip(t, , high)
        }"""
        )
        + function("Inner <leak> (x) => (y) { y = LeakyRelu <alpha: float = @leak> (x) }"),
        {"x": [-2, -1, 0, 0.25, 1, 2]},
        expect=np.float32(
            [[-1.4, -0.7, 0, 0.25, 0.5, 0.5], [-0.4, -0.2, 0, 0.25, 1, 2], [-0.02, -0.01, 0, 0.25, 1, 2]]
        ),
    )


def test_overloads_and_a_function_of_another_opset(agrees):
    """Softmax is over all the later axes at opset 11, and over one at 13."""
    agrees(
        "g (float[1, 2, 2] x) => (float[] a, float[] b) { a = local.F:old(x)  b = Softmax <axis = 1> (x) }"
        + function("F (x) => (y) { y = Neg(x) }")
        + function("F (x) => (y) { y = Softmax <axis = 1> (x) }", opset=11, overload="old"),
        {"x": np.zeros((1, 2, 2))},
        expect=[np.full((1, 2, 2), share, np.float32) for share in (0.25, 0.5)],
    )


def test_a_reference_inside_a_branch_and_an_output_that_is_not_taken(agrees):
    agrees(
        'g (bool c, float[2] x) => (float[] y) { "", y = local.F <k = 3.0> (c, x) }'
        + function("""F <k> (c, x) => (unused, y) {
            unused = Fancy(x)
            y = If(c) <then_branch = t () => (float[] a) { n = Constant <value_float: float = @k> ()  a = Mul(x, n) },
                       else_branch = e () => (float[] b) { b = Neg(x) }>
        }"""),
        {"c": True, "x": [1, 2]},
        expect=[np.float32([3, 6])],
    )


CALL = "g (float[2] x) => (float[] y) { y = local.F0(x) }"
LOOP = """g (float[2] x) => (float[] y) <int64 n = {2}, bool yes = {1}> {
    y = Loop(%s) <body = f (int64 i, bool go, float[] u) => %s> }"""
SCAN = """g (float[2] x, float[3] z) => (float[] y) {
    y = Scan(x, z) <%s, body = f (float[] u, float[] v) => (float[] w) { w = Add(u, v) }> }"""
ON_PAIR = "g (float[2] x) => (float[] y) <int64 k = {2}> { s = SequenceConstruct(x, x)  %s }"
REFUSED = {
    "node 'y/y' (Add): the tensor 'x' is not defined": CALL + function("F0 (a) => (y) { y = Add(a, x) }"),
    "'F0' calls itself": CALL
    + function("F0 (x) => (y) { y = local.F1(x) }")
    + function("F1 (x) => (y) { y = local.F0(x) }"),
    "'F0' is defined more than once": CALL + 2 * function("F0 (x) => (y) { y = Neg(x) }"),
    "opset 99": CALL + function("F0 (x) => (y) { y = Neg(x) }", opset=99),
    "nested deeper than the limit of 64": CALL
    + "".join(function(f"F{i} (x) => (y) {{ y = local.F{i + 1}(x) }}") for i in range(70)),
    "past the limit of 500000 nodes": CALL
    + "".join(function(f"F{i} (x) => (y) {{ t = local.F{i + 1}(x)  y = local.F{i + 1}(t) }}") for i in range(40))
    + function("F40 (x) => (y) { y = Sin(x) }"),
    "it never ends": LOOP % ('"", "", x', "(bool go, float[] u) {}"),
    "must be of type int64": LOOP % ("yes, yes, x", "(bool go, float[] u) {}"),
    "its body takes 3 inputs, but is given 2": LOOP % ("n, yes", "(bool go, float[] u) {}"),
    "its body has too few outputs": LOOP % ("n, yes, x", "(bool go) {}"),
    "is not one bool": LOOP % ("n, yes, x", "(float[] u, float[] u) {}"),
    "node 'v' (Fancy)": LOOP % ("n, yes, x", "(bool go, float[] v) { v = Fancy(u) }"),
    "a cycle through the tensor 'y'": LOOP % ("n, yes, x", "(bool go, float[] v) { v = Neg(y) }"),
    "num_scan_inputs must be between 1 and 2": SCAN % "num_scan_inputs = 3",
    "its scan inputs differ in length": SCAN % "num_scan_inputs = 2",
    "scan_input_axes must have 1 values": SCAN % "num_scan_inputs = 1, scan_input_axes = [0, 0]",
    "position 2 is out of range for a sequence of 2": ON_PAIR % "y = SequenceAt(s, k)",
    "its input 0 is a sequence": ON_PAIR % "y = Neg(s)",
    "its input 0 is not a sequence": ON_PAIR % "y = SequenceLength(x)",
    "output 'y' is not a tensor": ON_PAIR % "y = Identity(s)",
    "the sequence is empty": ON_PAIR % "e = SequenceEmpty()  y = ConcatFromSequence <axis = 0> (e)",
    "the optional is empty": ON_PAIR % "e = Optional()  y = OptionalGetElement(e)",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refusals(refusal, cause):
    assert cause in refusal(REFUSED[cause])
