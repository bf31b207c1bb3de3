"""Passes plan for the caches of the target."""

import pytest
from kernels.layers import conv
from support import Net, run


@pytest.mark.parametrize(("target", "is_chained"), [("thumbv7em-none-eabihf", True), ("aarch64-linux-gnu", False)])
def test_rows_are_passed_on_where_the_whole_overflows_the_cache(tmp_path, target, is_chained):
    """The result in between takes 64 KB."""
    net = Net()
    y = conv(net, net.input(1, 16, 32, 32), 16, 16, (3, 3), group=16, pads=[1] * 4)
    model = net.save(tmp_path, conv(net, y, 16, 4, (1, 1)))
    assert ("row by row" in run("nncc", "-dump-ir", "-backend=CPU", f"-target={target}", model).stdout) == is_chained
