"""A quick run of the random graphs, and that the campaign can see a fault and shrink it."""

import numpy as np
import pytest
from campaign import INTERPRETER, check_seeds, checker, shrink
from random_generator import generate
from random_graph import Graph


@pytest.mark.parametrize("first", range(0, 60, 10))
def test_random_graphs(tmp_path, first):
    assert check_seeds(tmp_path, range(first, first + 10)) == []


@pytest.mark.parametrize("first", range(0, 30, 10))
def test_random_graphs_with_ranges(tmp_path, first):
    assert check_seeds(tmp_path, range(first, first + 10), ranged=True) == []


def test_an_error_at_the_least_size_is_seen():
    g = Graph(sets=3)
    g.outputs = [g.Neg(g.value(np.ones(5, "f"), is_input=True, others=[np.ones(3, "f"), np.ones(1, "f")]))]
    with checker() as check:
        assert (g.flags(), check.failure(g, [INTERPRETER])) == (["-dim=n5_3_1=1..5:5"], None)
        g.outputs[0].at(2).data[0] += 1e-6
        assert "of set 2 is off" in check.failure(g, [INTERPRETER])[1]


def test_a_seed_gives_one_graph():
    assert generate(7).model() == generate(7).model() != generate(8).model()


def chain():
    g = Graph()
    x = g.value(np.linspace(-2, 2, 50, dtype=np.float32), is_input=True)
    steps = g.QuantizeLinear(g.Tanh(g.Sin(x)), np.float32(0.01), np.int8(0))
    g.outputs = [g.Relu(g.DequantizeLinear(steps, np.float32(0.01))), steps, g.Exp(x), g.Neg(x)]
    return g


@pytest.mark.parametrize(("output", "allowed", "too_much"), [(0, 0.01, 0.02), (1, 1, 2), (2, 1e-5, 2e-3), (3, 0, 1e-6)])
def test_a_small_error_is_seen(output, allowed, too_much):
    with checker() as check:
        for error in (allowed, too_much):
            graph = chain()
            assert graph.outputs[output].tolerance < too_much
            graph.outputs[output].data[40] += error
            failure = check.failure(graph, [INTERPRETER])
            assert (failure and failure[0]) == (INTERPRETER if error == too_much else None)


def test_a_failure_is_shrunk():
    small = shrink(chain(), lambda graph: any(node.op == "Tanh" for node in graph.live_nodes()))
    assert [node.op for node in small.live_nodes()] == ["Tanh"]
