"""Choosing and shaping a model. Each refusal gives a flag, and that flag works."""

import shlex

import pytest

SYMBOLIC = "g (float[batch, 3] x, float[batch, width] y) => (float z) { z = Concat <axis = 1> (x, y) }"
SQUEEZE = "g (float[1, 3, 1] x, int64[1] axis) => (float y) { y = Squeeze(x, axis) }"
DETECTOR = """g (float[1, 5, 4] x, float[1, 1, 5] s) => (int64 kept, int64 where, float kinds, float size) {
    boxes = Exp(x)
    scores = Sigmoid(s)
    kept = StringConcat(boxes, scores)
    where = StringSplit(kept)
    kinds = StringNormalizer(scores)
    more = StringNormalizer(boxes)
    size = Neg(more)
}"""


def suggested(message):
    """The flags in a message's note."""
    return shlex.split(message.split("note: ")[1].split(" with ", 1)[1])


def test_unbound_dimensions_are_all_in_one_note(refusal, compiles):
    message = refusal(SYMBOLIC)
    assert "input 'x' has the unbound dimension 'batch' in [batch, 3]" in message
    assert suggested(message) == ["-dim", "batch=1", "-dim", "width=1"]
    assert "f32[1,4]" in compiles(SYMBOLIC, *suggested(message)).stdout


def test_a_dimension_without_a_name_needs_a_shape(refusal, compiles):
    model = "g (float[?, 3] x, float[n] y) => (float z) { z = Add(x, y) }"
    assert suggested(refusal(model)) == ["-input-shape", "x=1x3", "-dim", "n=1"]
    compiles(model, *suggested(refusal(model)))


def test_an_input_without_a_shape(refusal, compiles):
    model = "g (float[] x) => (float y) { y = Neg(x) }"
    assert "input 'x' has no shape" in refusal(model)
    assert "f32[]" in compiles(model, "-input-shape", "x=scalar").stdout


def test_a_shape_overrules_a_fixed_one_and_a_stale_output(compiles):
    graph = compiles("g (float[1, 3] x) => (float[1, 3] y) { y = Neg(x) }", "-input-shape", "x=4x5").stdout
    assert "f32[4,5]" in graph
    assert "f32[1,3]" not in graph


def test_a_value_that_decides_a_rank(refusal, compiles):
    message = refusal(SQUEEZE)
    assert "the axes must be known when compiling, but depends on the input 'axis'" in message
    assert suggested(message) == ["-input-value", "axis=VALUE"]
    graph = compiles(SQUEEZE, "-input-value", "axis=2").stdout
    assert "f32[1,3]" in graph
    assert "axis" not in graph


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["-dim", "height=2"], "the model has no dimension 'height'"),
        (["-dim", "batch=many"], "'many' is not a size for the dimension 'batch'"),
        (["-input-shape", "q=1"], "its inputs are 'x' [batch, 3], 'y' [batch, width]"),
        (["-input-shape", "x=1xx3"], "'1xx3' is not a shape"),
        (["-input-value", "x=one"], "the value of input 'x'"),
        (["-outputs=zz"], "did you mean 'z'?"),
        (["-outputs=nothing_like_it"], "'nothing_like_it', which the model does not have"),
        (["-dim", "batch=99999999999", "-dim", "width=1"], "too large"),
    ],
)
def test_wrong_flags(compiles, flags, cause):
    result = compiles(SYMBOLIC, *flags, status=None)
    assert result.returncode in (1, 2)
    assert cause in result.stderr


def test_unsupported_nodes_are_all_in_one_message(refusal, compiles):
    message = refusal(DETECTOR)
    for part in (
        "node 'kept' (StringConcat)",
        "node 'where' (StringSplit)",
        "nodes 'kinds', 'more' (StringNormalizer)",
    ):
        assert f"{part}: this operator is not supported: it works on strings" in message
    assert suggested(message) == ["-outputs=boxes,scores"]
    assert "sigmoid" in compiles(DETECTOR, *suggested(message)).stdout


def test_outputs_may_be_inputs_and_weights(compiles):
    graph = compiles("g (float[2] x) => (float y) <float[2] w = {1, 2}> { y = Add(x, w) }", "-outputs=x,w").stdout
    assert "add" not in graph


def test_outputs_drop_an_input_that_cannot_be_a_parameter(refusal, compiles):
    model = "g (float[2] x, string[1] s) => (float y, string t) { y = Neg(x)\n t = StringConcat(s, s) }"
    assert "input 's': the element type string is not supported" in refusal(model)
    assert "neg" in compiles(model, "-outputs=y").stdout
    assert "input 's'" in refusal(model, "-outputs=t")


def test_an_undefined_name_is_found_beside_other_problems(refusal):
    message = refusal("g (float[2] x) => (float y) { a = Fancy(x)\n y = Add(a, lost) }")
    assert "(Fancy)" in message
    assert "the tensor 'lost' is not defined" in message


def test_many_problems_stay_a_short_message(refusal):
    nodes = "\n".join(f"a{i} = Fancy{i}(x)\n b{i} = StringNormalizer(x)" for i in range(30))
    message = refusal(
        f"g (float[2] x) => (float y) {{ {nodes}\n y = Sum({', '.join(f'b{i}, a{i}' for i in range(30))}) }}"
    )
    assert "there are 31 problems" in message
    assert "and 29 more (StringNormalizer)" in message
    assert "and 11 more" in message


def test_verbose_logs_each_node(compiles):
    log = compiles(
        "g (float[2] x) => (float y) { s = SequenceConstruct(x, x)\n y = ConcatFromSequence <axis = 0> (s) }",
        "-verbose",
    ).stderr
    assert "s: SequenceConstruct(float32[2], float32[2]) -> sequence of 2\n" in log
    assert "y: ConcatFromSequence(sequence of 2) -> float32[4]\n" in log
