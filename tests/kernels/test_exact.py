"""Winograd's algorithm is kept from results that direct convolution gives exactly, and still serves trained layers."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from onnx import TensorProto
from support import Net, check_cases, run, write_case

SHAPE = (16, 16, 3, 3)
PADS = [1, 1, 1, 1]


def number(net, value):
    return net.constant(value, np.float32)


def mask_with_a_hole(batch=1, side=24):
    mask = np.ones((batch, 16, side, side), np.float32)
    mask[..., 5:15, 6:17] = 0
    return mask


def trained(net, x=None):
    x = x or net.feed(mask_with_a_hole() * net.rng.standard_normal((1, 16, 24, 24), np.float32))
    return net.Conv(x, net.weight(*SHAPE), pads=PADS)


def winograd_layers(model):
    return run("nncc", "-dump-ir", "-backend=CPU", "-target=x86_64-linux-gnu", "-mcpu=haswell", model).stdout.count(
        "Winograd"
    )


def test_masks_and_counts_are_exact(tmp_path):
    net = Net()
    mask = net.feed(mask_with_a_hole())
    counts = net.Conv(mask, number(net, np.ones(SHAPE)), pads=PADS)
    edges = net.Conv(mask, number(net, net.rng.integers(-100, 100, SHAPE) / 8), pads=PADS)
    net.save(tmp_path, counts, edges, net.Equal(trained(net), number(net, 0)))
    check_cases(tmp_path, "-rtol=0", "-atol=0", backends=["CPU"])


def test_a_scale_is_not_folded_into_weights_that_count(tmp_path):
    net = Net()
    mask = net.feed(mask_with_a_hole())
    share = net.Mul(net.Conv(mask, number(net, np.ones(SHAPE)), pads=PADS), number(net, 1 / 144))
    model = net.model(net.Equal(share, number(net, 1)))
    padded = np.pad(net.feeds[mask][0, 0], 1)
    eroded = sliding_window_view(padded, (3, 3)).all(axis=(2, 3))
    write_case(tmp_path, model, net.feeds.values(), [np.broadcast_to(eroded, (1, 16, 24, 24))])
    check_cases(tmp_path)


def test_root_of_a_sum_of_squares_is_zero_in_a_hole(tmp_path):
    net = Net()
    x = net.feed(mask_with_a_hole() * net.rng.standard_normal((1, 16, 24, 24), np.float32))
    net.save(tmp_path, net.Sqrt(net.Conv(net.Mul(x, x), number(net, net.rng.random(SHAPE)), pads=PADS)))
    check_cases(tmp_path, "-rtol=1e-5", "-atol=0", backends=["CPU"])


MAGNIFIERS = {
    "sign": lambda net, y: net.Sign(y),
    "floor after a pool": lambda net, y: net.Floor(net.MaxPool(y, kernel_shape=[2, 2])),
    "cast": lambda net, y: net.Cast(net.Mul(y, number(net, 255)), to=TensorProto.INT32),
    "threshold": lambda net, y: net.Greater(net.Sigmoid(y), number(net, 0.5)),
    "step": lambda net, y: net.Where(net.Greater(y, number(net, 0)), net.Exp(y), number(net, 0)),
    "jump": lambda net, y: net.Where(net.Greater(y, number(net, 0)), net.Add(y, number(net, 1)), y),
    "arg max": lambda net, y: net.ArgMax(y, axis=1),
    "logarithm": lambda net, y: net.Log(net.Add(net.Relu(y), number(net, 1e-8))),
    "power": lambda net, y: net.Pow(net.Abs(y), number(net, 0.25)),
    "divisor": lambda net, y: net.Reciprocal(net.ReduceSum(y, net.constant([1]))),
    "division by a norm": lambda net, y: net.Div(y, net.Max(net.ReduceL2(y, net.constant([1])), number(net, 1e-12))),
    "norm that tests for zero": lambda net, y: net.LpNormalization(y, axis=1),
    "sign after a box filter": lambda net, y: net.Sign(net.Conv(y, number(net, np.ones(SHAPE)))),
}


@pytest.mark.parametrize("name", MAGNIFIERS)
def test_a_layer_whose_error_would_be_magnified_is_direct(tmp_path, name):
    """The layer before it keeps Winograd."""
    net = Net()
    assert winograd_layers(net.save(tmp_path, MAGNIFIERS[name](net, trained(net, trained(net))))) == 1


def test_a_step_is_seen_from_inside_the_loop_over_a_batch(tmp_path):
    net = Net()
    y = net.feed(mask_with_a_hole(batch=4, side=96))
    for _ in range(6):
        y = trained(net, y)
    model = net.save(tmp_path, net.ArgMax(net.GlobalMaxPool(y), axis=1))
    assert "while" in run("nncc", "-dump-ir", "-backend=CPU", "-target=x86_64-linux-gnu", model).stdout
    assert winograd_layers(model) == 5


def test_trained_layers_keep_winograd_before_activations_and_norms(tmp_path):
    net = Net()
    ones = number(net, np.ones(16))
    users = [
        *(getattr(net, op) for op in ("Relu", "LeakyRelu", "Elu", "Selu", "Celu", "Softplus", "Softsign", "Mish")),
        *(getattr(net, op) for op in ("HardSwish", "Gelu", "Softmax", "MeanVarianceNormalization")),
        lambda y: net.PRelu(y, net.weight(16, 1, 1)),
        lambda y: net.InstanceNormalization(y, ones, ones),
        lambda y: net.Where(net.Less(y, number(net, 6)), y, number(net, 6)),
        lambda y: net.LRN(y, size=3),
        lambda y: net.QuantizeLinear(y, number(net, 0.1)),
    ]
    assert winograd_layers(net.save(tmp_path, *(user(trained(net)) for user in users))) == len(users)


def test_weights_that_were_stored_in_16_bits_still_count_as_trained(tmp_path):
    net = Net()
    weights = net.rng.standard_normal(SHAPE, np.float32)
    bfloat16 = (weights.view(np.uint32) & 0xFFFF0000).view(np.float32)
    layers = [net.Conv(net.input(1, 16, 24, 24), number(net, w), pads=PADS) for w in (weights.astype("f2"), bfloat16)]
    assert winograd_layers(net.save(tmp_path, *layers)) == 2
