"""pmaddubsw is used only on rows that cannot saturate it."""

import platform

import numpy as np
import pytest
from quantized import I8, U8, QuantizedNet
from support import check_cases, run, write_case


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these plans are for x86-64")
@pytest.mark.parametrize(("dtype", "backend"), [(U8, "CPU"), (I8, "CPU"), (U8, "C")])
def test_sums_are_exact_on_both_sides_of_the_limit(dtype, backend, tmp_path):
    """Every sixth pixel has one pair that adds up to 256, and every twelfth to 257, at each place in turn."""
    net = QuantizedNet()
    x = net.rng.integers(0, 128, (70, 420))
    for number, pixel in enumerate(range(0, 420, 6)):
        x[number // 2 * 2 : number // 2 * 2 + 2, pixel] = 255, 1 + number % 2
    weights = net.integers(I8, 53, 70)
    weights[::3], weights[1::3] = -128, 127
    low = np.iinfo(dtype).min
    fed = (x + low).astype(dtype)[None]
    sums = net.ConvInteger(net.feed(fed), net.constant(weights[..., None]), net.constant(low, dtype))
    model = write_case(tmp_path, net.model(sums), [fed], [(weights.astype(int) @ x).astype(np.int32)[None]])
    assert "dot4 guarded" in run("nncc", model, "-dump-ir", "-backend=CPU", "-mcpu=haswell").stdout
    check_cases(tmp_path, "-mcpu=haswell", "-rtol=0", "-atol=0", backends=[backend])
