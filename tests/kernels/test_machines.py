"""Passes plan for the caches of the target."""

import platform
import re

import numpy as np
import pytest
from support import Net, check_cases, run

from kernels.layers import conv


@pytest.mark.parametrize(("target", "is_chained"), [("thumbv7em-none-eabihf", True), ("aarch64-linux-gnu", False)])
def test_rows_are_passed_on_where_the_whole_overflows_the_cache(tmp_path, target, is_chained):
    """The result in between takes 64 KB."""
    net = Net()
    y = conv(net, net.input(1, 16, 32, 32), 16, 16, (3, 3), group=16, pads=[1] * 4)
    model = net.save(tmp_path, conv(net, y, 16, 4, (1, 1)))
    assert ("row by row" in run("nncc", "-dump-ir", "-backend=CPU", f"-target={target}", model).stdout) == is_chained


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these plans are for x86-64")
def test_a_xeon_fetches_streams_across_pages(tmp_path):
    """The weights of a lone tile, and a long cache. As vector C, the plan runs on any processor."""
    net = Net(opset=23)
    query = net.Reshape(net.MatMul(net.input(1, 4400), net.weight(4400, 128)), net.constant([1, 2, 1, 64], np.int64))
    model = net.save(tmp_path, net.Attention(query, net.input(1, 1, 150, 64), net.input(1, 1, 150, 64)))
    for cpu, is_across in (("cascadelake", True), ("znver4", False)):
        loops = run("nncc", "-dump-loops", "-backend=CPU", f"-mcpu={cpu}", model).stdout
        assert bool(re.search(rf"prefetch.*\b{7 * 4096}\b", loops)) == is_across
    check_cases(tmp_path, "-mcpu=cascadelake", "-rtol=1e-3", "-atol=1e-3", backends=["C"])
