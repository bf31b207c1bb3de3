"""What -bench and -profile report. Nothing here depends on how long anything takes."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from support import Net, reference, run


def timed(folder, model, *flags):
    onnx.save(model, folder / "m.onnx")
    return run("nncc-run", folder / "m.onnx", "-runs=3", *flags).stdout


def test_bench_fills_inputs_with_values_that_are_safe_as_indices(tmp_path):
    net = Net()
    model = net.model(net.Add(net.Gather(net.weight(1, 4), net.feed([0, 0])), net.input(4)))
    (row,) = json.loads(timed(tmp_path, model, "-bench", "-format=json"))
    assert 0 <= row["min_ms"] <= row["median_ms"] <= row["max_ms"] and (row["runs"], row["threads"]) == (3, 1)
    assert timed(tmp_path, model, "-bench").startswith("median ")
    assert "out of range" in run("nncc-run", tmp_path / "m.onnx", "-bench", "-input", "x0=0,5", status=1).stderr


@pytest.mark.parametrize("threads", [1, 2])
def test_profile_names_each_kernel_and_leaves_the_results_alone(tmp_path, threads):
    net = Net()
    x = net.Relu(net.MatMul(net.input(64, 96), net.weight(96, 80), name="product"), name="relu")
    model = net.model(net.Softmax(x, name="softmax"))
    np.save(tmp_path / "x.npy", net.feeds["x0"])
    flags = ["-profile", f"-threads={threads}", "-input", tmp_path / "x.npy", "-output-dir", tmp_path]
    rows = json.loads(timed(tmp_path, model, "-format=json", *flags))
    assert [(row["nodes"], row["output_shape"]) for row in rows] == [("product relu", "64x80"), ("softmax", "64x80")]
    assert sum(row["percent"] for row in rows) == pytest.approx(100, abs=0.2)
    assert rows[0]["algorithm"] and rows[1]["gflops"] == 0
    assert rows[0]["gflops"] == pytest.approx(2e-6 * 64 * 96 * 80 / rows[0]["ms"], rel=0.05, abs=0.1)
    np.testing.assert_allclose(np.load(tmp_path / "softmax_0.npy"), reference(model, net.feeds)[0], atol=1e-5)


def test_profile_counts_the_calls_inside_a_loop(tmp_path):
    info = helper.make_tensor_value_info
    step, going = info("i", TensorProto.INT64, []), info("going", TensorProto.BOOL, [])
    before, after = (info(name, TensorProto.FLOAT, [8]) for name in ("before", "after"))
    node = helper.make_node("Softmax", ["before"], ["after"], "inner")
    net = Net()
    body = helper.make_graph([node], "body", [step, going, before], [going, after])
    model = net.model(net.Loop(net.feed(1), net.constant(True), net.input(8), body=body))
    rows = json.loads(timed(tmp_path, model, "-profile", "-format=json", "-input", "x0=7"))
    assert [row["calls"] for row in rows if row["nodes"] == "inner"] == [7]
