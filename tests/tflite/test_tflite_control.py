"""Loops and branches, against LiteRT's reference kernels."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from lite import Lite, check, give, options, refusal
from support import run


def recurrent_layer(steps=4, gap=1):
    """A simple RNN that returns its sequence, as the converter writes it. The weights are handed on by the loop."""
    m = Lite()
    shapes = [(steps, 2, 3), (2, 3), (steps, 2, 3), (3, 3)]
    condition, body = m.subgraph(), m.subgraph()
    step, *_ = condition.feed(np.int32(0)), *(condition.input(*shape) for shape in shapes)
    give(condition, condition.op("LESS", step, condition.ints(steps), dtype=bool))

    step, results, state, x, weights = body.feed(np.int32(0)), *(body.input(*shape) for shape in shapes)
    state = body.op(
        "TANH", body.op("ADD", body.op("GATHER", x, step), body.op("FULLY_CONNECTED", state, weights, None))
    )

    def bounds(first, rest):
        first = body.op("RESHAPE", first, body.ints([1]), dtype="int32")
        return body.op("CONCATENATION", first, body.ints([rest, rest]), dtype="int32")

    head = body.op("SLICE", results, body.ints([0, 0, 0]), bounds(step, -1))
    tail = body.op(
        "SLICE", results, bounds(body.op("ADD", step, body.ints(gap), dtype="int32"), 0), body.ints([-1] * 3)
    )
    results = body.op("CONCATENATION", head, body.op("RESHAPE", state, body.ints([1, 2, 3])), tail)
    give(body, body.op("ADD", step, body.ints(1), dtype="int32"), results, state, x, weights)

    initial = m.ints(0), m.weights(*shapes[0]), m.input(*shapes[1]), m.input(*shapes[2]), m.weights(*shapes[3])
    finals = m.op("WHILE", *initial, options=options("While", condSubgraphIndex=1, bodySubgraphIndex=2), outputs=5)
    m.graph.tensors[finals[0].number].type = schema.TensorType.INT32
    give(m, *finals[:4])
    return m


@pytest.mark.parametrize("level", ["-O2", "-Os", "-O0"])
def test_a_loop_collects_its_results(tmp_path, level):
    check(recurrent_layer(), tmp_path, level)


def test_a_loop_is_not_unrolled(tmp_path):
    assert run("nncc", recurrent_layer(50).save(tmp_path), "-dump-graph").stdout.count("tanh") == 1


def test_a_loop_is_reported_with_its_subgraphs(tmp_path):
    path = recurrent_layer().save(tmp_path)
    assert "with Subgraph#1, Subgraph#2" in run("nncc", path, "-analyze", f"-report={tmp_path}/report.html").stdout


def test_other_slices_that_change_shape_are_refused(tmp_path):
    assert "does not just replace one entry" in refusal(recurrent_layer(gap=2).save(tmp_path))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("loop.builtinOptions.bodySubgraphIndex = 0", "cannot run subgraph 0"),
        ("loop.builtinOptions.condSubgraphIndex = 3", "cannot run subgraph 3"),
        ("body.inputs.pop()", "must have 5 inputs and 5 outputs"),
        ("body.tensors[0].type = 0", "cannot take int32"),
        ("body.outputs[1] = body.outputs[2]", "changes between iterations"),
        ("m.model.operatorCodes[body.operators[0].opcodeIndex].builtinCode = 9999", "BUILTIN_9999"),
    ],
)
def test_a_wrong_loop_is_refused(tmp_path, change, message):
    m = recurrent_layer()
    exec(change, {"m": m, "loop": m.graph.operators[0], "body": m.model.subgraphs[2]})
    assert message in refusal(m.save(tmp_path))


@pytest.mark.parametrize("chosen", [False, True])
def test_a_branch(tmp_path, chosen):
    m = Lite()
    yes, no = m.subgraph(), m.subgraph()
    give(yes, yes.op("MUL", yes.input(5), yes.weights(5)))
    give(no, no.op("NEG", no.input(5)))
    m.op("IF", m.feed(np.array([chosen])), m.input(5), options=options("If", thenSubgraphIndex=1, elseSubgraphIndex=2))
    check(m, tmp_path)


def composite(m, x, number):
    y = m.op("STABLEHLO_COMPOSITE", x)
    operator = m.graph.operators[-1]
    operator.builtinOptions2Type = schema.BuiltinOptions2.StableHLOCompositeOptions
    operator.builtinOptions2 = options(
        "StableHLOComposite", name="part", decompositionSubgraphIndex=number, compositeAttributes=[0]
    )
    return y


def test_a_composite_is_its_decomposition(tmp_path):
    m = Lite()
    part = m.subgraph()
    give(part, part.op("TANH", part.op("ADD", part.input(5), part.weights(5))))
    composite(m, composite(m, m.input(5), 1), 1)
    check(m, tmp_path)


@pytest.mark.parametrize(("depth", "last", "message"), [(3, 1, "runs itself"), (70, 0, "nested"), (40, 0, "so often")])
def test_endless_subgraphs_are_refused(tmp_path, depth, last, message):
    m = Lite()
    composite(m, m.input(5), 1)
    for number in range(1, depth):
        part = m.subgraph()
        give(part, composite(part, composite(part, part.input(5), number + 1), number + 1))
    part = m.subgraph()
    give(part, composite(part, part.input(5), last) if last else part.op("NEG", part.input(5)))
    assert message in refusal(m.save(tmp_path))
