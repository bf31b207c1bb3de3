"""Attention leaves out the keys that a mask hides from a whole block of queries, and no others."""

import numpy as np
import pytest
from support import Net, check_cases, reference, write_case

TOLERANCE = ("-rtol=1e-4", "-atol=1e-4")
QUERIES, KEYS = 70, 203
LOWEST = np.finfo(np.float32).min
CAUSAL = np.tri(QUERIES, KEYS, 30, dtype=bool)


def number(net, value):
    return net.constant(value, np.float32)


def added(net, scores, visible, hidden=-np.inf):
    return net.Add(scores, net.feed(np.where(visible, 0, hidden).astype(np.float32)))


def attend(net, weigh):
    values = net.input(2, KEYS, 20, name="values")
    return net.MatMul(weigh(net, net.MatMul(net.input(2, QUERIES, 8), net.input(2, 8, KEYS))), values)


def guarded(net, weights):
    return net.Where(net.IsNaN(weights), number(net, 0), weights)


MASKS = {
    "added": lambda net, s: net.Softmax(added(net, s, CAUSAL)),
    "lowest": lambda net, s: net.Softmax(added(net, net.Div(s, number(net, 3)), CAUSAL, LOWEST)),
    "selected": lambda net, s: net.Softmax(net.Where(net.constant(CAUSAL), net.Tanh(s), number(net, LOWEST))),
    "padding": lambda net, s: guarded(net, net.Softmax(added(net, s, np.arange(KEYS) < [[[97]], [[1]]]))),
}


@pytest.mark.parametrize("mask", MASKS)
def test_values_that_no_query_sees_are_not_read(tmp_path, mask):
    net = Net()
    model = net.model(attend(net, MASKS[mask]))
    expected = reference(model, net.feeds)
    net.feeds["values"][:, 128:] = np.nan
    write_case(tmp_path, model, net.feeds.values(), expected)
    check_cases(tmp_path, "-threads=3", *TOLERANCE, backends=["CPU", "C"] if mask == "lowest" else ["CPU"])


def test_keys_that_count_are_kept(tmp_path):
    net, blind, stray = Net(), CAUSAL.copy(), CAUSAL.copy()
    blind[[3, 40]] = False  # with the lowest float, such a row weighs all keys alike
    stray[[0, 33, 69], [KEYS - 1, 160, 191]] = True
    ways = [
        lambda net, s: net.Softmax(added(net, s, blind, LOWEST)),
        lambda net, s: guarded(net, net.Softmax(added(net, s, blind))),
        lambda net, s: net.Softmax(added(net, s, stray)),
        lambda net, s: net.Softmax(added(net, net.Mul(s, number(net, 4)), CAUSAL, -20)),
        lambda net, s: net.Add(net.Softmax(added(net, s, CAUSAL)), number(net, 0.01)),
        lambda net, s: net.Softmax(net.Where(net.Less(number(net, 0), s), s, added(net, s, CAUSAL))),
    ]
    net.save(tmp_path, *(attend(net, weigh) for weigh in ways))
    check_cases(tmp_path, *TOLERANCE, backends=["CPU"])
