"""Indices are checked in vectors, so one that is out of range must be found in every lane."""

import numpy as np
import onnx
import pytest
from support import Net, run

SIZE, COUNT = 5, 21
LIMITS = np.iinfo(np.int64)


@pytest.mark.parametrize(("place", "wrong"), [(0, SIZE), (7, -SIZE - 1), (10, LIMITS.max), (COUNT - 1, LIMITS.min)])
def test_one_index_out_of_range(tmp_path, place, wrong):
    net = Net()
    indices = np.resize([-SIZE, SIZE - 1, 0], COUNT)
    onnx.save(net.model(net.Gather(net.constant(np.arange(SIZE), np.float32), net.feed(indices))), tmp_path / "m.onnx")
    command = ("nncc-run", tmp_path / "m.onnx", "-input", tmp_path / "x.npy", "-output-dir", tmp_path / "out")
    np.save(tmp_path / "x.npy", indices)
    run(*command)
    assert np.load(next((tmp_path / "out").iterdir())).tolist() == (indices % SIZE).tolist()
    indices[place] = wrong
    np.save(tmp_path / "x.npy", indices)
    assert "out of range" in run(*command, status=1).stderr
