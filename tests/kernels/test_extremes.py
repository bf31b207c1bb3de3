"""A long line's greatest and least elements, which are searched in overlapping parts."""

import numpy as np
from support import Net, check_cases, write_case


def test_the_extreme_may_be_anywhere(tmp_path):
    length = 531
    x = np.eye(length, dtype=np.float32) * np.arange(1, length + 1, dtype=np.float32)
    x[-1, 200] = np.nan
    net = Net()
    name, axes = net.feed(x), net.constant([1])
    model = net.model(net.ReduceMax(name, axes, keepdims=0), net.ReduceMin(net.Neg(name), axes, keepdims=0))
    write_case(tmp_path, model, [x], [x.max(1), -x.max(1)])
    check_cases(tmp_path, backends=["CPU", "C"])
