"""GroupNorm and InstanceNorm between convolutions, which are computed channels-last."""

import numpy as np
import pytest
from quantized import U8, QuantizedNet
from support import Net, check_cases, run, write_case

from kernels.layers import build_case


def dump(model):
    return run("nncc", "-dump-ir", "-backend=CPU", model).stdout


@pytest.mark.parametrize("name", ["channel_norm_0", "channel_norm_1", "channel_norm_2"])
def test_only_the_result_is_transposed(name, tmp_path):
    net, outputs = build_case(name)
    lines = dump(net.save(tmp_path, *outputs)).splitlines()
    assert sum("= transpose" in line for line in lines) == 1


def test_a_small_spread_around_a_large_mean(tmp_path):
    """A channel that is constant gives zeros. In float32, a difference of mean squares would lose everything."""
    net = Net()
    spreads = np.array([0, 1, 0.1, 1e15]).reshape(4, 1, 1)
    x = (1e4 / 3 + spreads * net.rng.standard_normal((1, 4, 40, 50))).astype(np.float32)
    y = net.MaxPool(net.feed(x), kernel_shape=[1, 1], strides=[1, 2])
    y = net.InstanceNormalization(y, net.constant(np.ones(4), np.float32), net.constant(np.zeros(4), np.float32))
    wide = x[..., ::2].astype(np.float64)
    mean = wide.mean((2, 3), keepdims=True).astype(np.float32)
    expected = (wide - mean) / np.sqrt(wide.var((2, 3), keepdims=True) + 1e-5)
    assert "= power_sums" in dump(write_case(tmp_path, net.model(y), [x], [expected.astype(np.float32)]))
    check_cases(tmp_path, "-rtol=1e-5", "-atol=1e-6", backends=["CPU", "C"])


def test_quantised_norms_keep_to_bytes(tmp_path):
    net = QuantizedNet()
    y = net.round_trip(net.Conv(net.activation(1, 8, 20, 20), net.filters(24, 8, 1, 1)), U8, 1 / 4, 120)
    lines = net.round_trip(net.Reshape(y, net.constant([0, 4, -1])), U8, 1 / 4, 120)
    lines = net.round_trip(net.InstanceNormalization(lines, net.weight(4), net.weight(4)), scale=1 / 16)
    model = net.save(tmp_path, net.quantize(net.Reshape(lines, net.Shape(y)), scale=1 / 16))
    check_cases(tmp_path, "-rtol=0", "-atol=1", backends=["CPU"])
    text = dump(model)
    assert "= power_sums" in text and "Ty: float<1 x 20 x 20" not in text
