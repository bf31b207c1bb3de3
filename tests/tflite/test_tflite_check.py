"""-check lists every refused operator of a TFLite model, and its notes lead to a model that compiles."""

import json
import re

from lite import Lite, options, refusal
from support import run


def problems(path):
    return json.loads(run("nncc", "-check", "-format=json", path, status=1).stdout)["problems"]


def test_refusals_are_found_behind_others_and_inside_subgraphs(tmp_path):
    m = Lite()
    condition, body = m.subgraph(), m.subgraph()
    condition.graph.outputs = [condition.op("InCondition", condition.input(4), dtype=bool).number]
    body.graph.outputs = [body.op("Second", body.op("First", body.input(4))).number]
    start = m.op("Before", m.op("TANH", m.input(4)))
    end = m.op("WHILE", start, options=options("While", condSubgraphIndex=1, bodySubgraphIndex=2))
    m.graph.outputs = [m.op("After", end).number]
    path = m.save(tmp_path)
    assert sorted(problem["op"] for problem in problems(path)) == ["After", "Before", "First", "InCondition", "Second"]
    (cut,) = re.findall(r"note: .* with (.*)", run("nncc", "-check", path, status=1).stdout)
    assert "tanh" in run("nncc", path, "-dump-graph", cut).stdout


def test_operators_without_outputs_have_a_line_each(tmp_path):
    m = Lite()
    x = m.input(4)
    for name in ("Log", "Store"):
        m.op(name, x, outputs=0)
    m.graph.outputs = [m.op("TANH", x).number]
    path = m.save(tmp_path)
    assert [problem["op"] for problem in problems(path)] == ["Log", "Store"]
    assert len(run("nncc", "-check", path, status=1).stdout.splitlines()) == 4


def test_the_sizes_of_all_inputs_are_asked_for_at_once(tmp_path):
    m = Lite()
    inputs = [m.input(1, 1), m.input(1, 1)]
    for x in inputs:
        m.graph.tensors[x.number].shapeSignature = [1, -1]
    m.graph.outputs = [m.op("ADD", *inputs).number]
    path = m.save(tmp_path)
    assert len(problems(path)) == 2
    run("nncc", "-check", path, *refusal(path).split("give it a size with")[1].split())
