"""nncc-test: its files, its messages and -find-divergence."""

import os
import re
import sys

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from ranged import scanner
from support import Net, reference, run, write_case

# Stands in for the C compiler, and spoils the kernel that the program calls as number $PLACE of its kind.
SPOILER = r"""
import os, re, subprocess, sys

path = next(word for word in sys.argv if word.endswith(".c"))
source = open(path).read()
call = list(re.finditer(rf"^ +model_{os.environ['KIND']}_\d+\(([^,]*),.*;$", source, re.M))[int(os.environ["PLACE"])]
open(path, "w").write(f"{source[:call.end()]} ((float *)({call[1]}))[1] += 8;{source[call.end():]}")
sys.exit(subprocess.call(["cc", *sys.argv[1:], "-O0"]))
"""


def spoil(case, kind, place):
    """The lines that -find-divergence prints when that kernel is wrong."""
    (case / "spoiler.py").write_text(SPOILER)
    spoiled = {**os.environ, "CC": f"{sys.executable} {case}/spoiler.py", "KIND": kind, "PLACE": str(place)}
    return run("nncc-test", "-backend=C", "-find-divergence", case, env=spoiled, status=1).stdout.splitlines()


def network():
    net = Net()
    x = net.Relu(net.Conv(net.input(1, 3, 6, 6), net.weight(4, 3, 1, 1), name="stem"), name="stem_relu")
    y = net.Conv(x, net.weight(4, 4, 3, 3), pads=[1] * 4, name="inner")
    x = net.MaxPool(net.Tanh(net.Add(y, x, name="skip"), name="tanh"), kernel_shape=[2, 2], name="pool")
    x = net.Gemm(net.Flatten(x), net.weight(100, 5), name="dense")
    mean = net.Add(net.ReduceMean(net.Mul(x, x), net.constant([1])), net.constant(1e-6, "f4"))
    return net, net.Div(x, net.Sqrt(mean), name="norm")  # only the optimised program has this formula as one kernel


@pytest.mark.parametrize(
    ("kind", "place", "nodes"),
    [
        ("convolution", 0, "'stem' (Conv), fused with 'stem_relu' (Relu)"),
        ("convolution", 1, "'inner' (Conv), fused with "),
        ("maxpool", 0, "'pool' (MaxPool)"),
        ("matmul", 0, "'dense' (Gemm)"),
        ("normalize", 0, "'norm' (Div)"),
    ],
)
def test_find_divergence_names_a_planted_wrong_kernel(tmp_path, kind, place, nodes):
    net, y = network()
    net.save(tmp_path, y)
    lines = spoil(tmp_path, kind, place)
    assert lines[0].startswith("FAIL ") and lines[2] == "0 passed, 1 failed, 0 skipped"
    assert f"the first to depart from the plain program is node {nodes}" in lines[1] and "reference" not in lines[1]
    assert float(re.search(r": 1 of \d+ values differ, by up to (\S+)", lines[1])[1]) == pytest.approx(8, abs=1e-3)


@pytest.mark.parametrize(("place", "node"), [(0, "'stem' (Conv)"), (1, "'inner' (Conv)")])
def test_find_divergence_looks_into_the_loop_over_a_batch(tmp_path, place, node):
    net = Net()
    x = net.Relu(net.Conv(net.input(4, 1, 128, 128), net.weight(16, 1, 1, 1), name="stem"))
    x = net.Relu(net.Conv(x, net.weight(2, 16, 1, 1), name="inner"))
    model = net.save(tmp_path, net.MaxPool(x, kernel_shape=[1, 1], strides=[8, 8]))
    assert "while" in run("nncc", "-dump-graph", "-backend=CPU", model).stdout
    assert f"the first to depart from the plain program is node {node}" in spoil(tmp_path, "convolution", place)[1]
    wrong = numpy_helper.from_array(np.full((4, 2, 16, 16), -1, np.float32))
    (tmp_path / "test_data_set_0/output_0.pb").write_bytes(wrong.SerializeToString())
    assert "no node departs" in run("nncc-test", "-find-divergence", tmp_path, status=1).stdout


@pytest.mark.parametrize(("place", "node"), [(0, "'stem' (Conv)"), (1, "'conv2' (Conv)")])
def test_find_divergence_compares_at_the_actual_sizes(tmp_path, place, node):
    net = scanner()
    feeds = net.sample(count=1, height=7, width=6)
    write_case(tmp_path, net.proto, feeds.values(), net.expected(feeds))
    (tmp_path / "flags").write_text(" ".join(net.flags))
    line = spoil(tmp_path, "convolution", place)[1]
    assert f"the first to depart from the plain program is node {node}" in line
    assert f"1 of {[200, 30][place]} values differ" in line


def test_the_parts_of_a_layer_that_was_taken_apart_do_not_depart(tmp_path):
    net = Net()
    x = net.MaxPool(net.input(1, 4, 12, 12), kernel_shape=[5, 5], pads=[2] * 4)
    y = net.ConvTranspose(x, net.weight(4, 1, 4, 4), strides=[2, 2], pads=[1] * 4)
    write_case(tmp_path, net.model(y), net.feeds.values(), [np.zeros((1, 1, 24, 24), np.float32)])
    assert "no node departs" in run("nncc-test", "-find-divergence", tmp_path, status=1).stdout


def test_a_wrong_reference_blames_no_node(tmp_path):
    net, y = network()
    (expected,) = reference(net.model(y), net.feeds)
    expected[0, 3] += 1
    write_case(tmp_path, net.model(y), net.feeds.values(), [expected])
    text = run("nncc-test", "-find-divergence", "-threads=2", tmp_path, status=1).stdout
    assert "output 'norm_0': 1 of 5 values differ; the worst, at [0, 3]" in text and "no node departs" in text
    run("nncc-test", "-find-divergence", "-backend=Interpreter", tmp_path, status=2)


def test_npy_files_serve_and_give_open_dimensions_their_sizes(tmp_path):
    net, y = network()
    model = net.model(y)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    onnx.save(model, tmp_path / "model.onnx")
    for batch in (1, 3):
        (data := tmp_path / f"test_data_set_{batch}").mkdir()
        x = net.rng.standard_normal((batch, 3, 6, 6), np.float32)
        np.save(data / "input_0.npy", x)
        np.save(data / "output_0.npy", reference(model, {"x0": x})[0])
    for arguments in ([tmp_path, "-find-divergence"], [tmp_path / "model.onnx"], [f"-model={tmp_path}/model.onnx"]):
        assert run("nncc-test", *arguments).stdout.endswith("1 passed, 0 failed, 0 skipped\n")
    np.save(data / "output_0.npy", np.zeros((3, 4), np.float32))
    assert "float32[3, 5], but float32[3, 4] is expected" in run("nncc-test", tmp_path, status=1).stdout


def test_only_a_case_without_data_is_skipped(tmp_path):
    assert "no folder with a model.onnx" in run("nncc-test", tmp_path, status=1).stderr
    net = Net()
    model = net.model(net.Frobnicate(net.input(1)))
    write_case(tmp_path / "refused", model, net.feeds.values(), net.feeds.values())
    (tmp_path / "empty").mkdir()
    onnx.save(model, tmp_path / "empty/model.onnx")
    assert run("nncc-test", tmp_path, status=1).stdout.endswith("0 passed, 1 failed, 1 skipped\n")


def test_an_input_that_decides_a_shape_is_bound_for_both_programs(tmp_path):
    net = Net()
    model = net.model(net.Neg(net.Reshape(net.input(2, 3), net.feed([3, 2]))))
    write_case(tmp_path, model, net.feeds.values(), [net.feeds["x0"].reshape(3, 2)])
    text = run("nncc-test", "-find-divergence", tmp_path, status=1).stdout
    assert "6 of 6 values differ" in text and "no node departs" in text and "1 needed an input bound" in text


def test_references_follow_the_chosen_outputs_and_none_is_left_over(tmp_path):
    net = Net()
    inner = net.Abs(net.input(3))
    first, second = net.Neg(inner), net.Exp(inner)
    net.save(tmp_path, first, second)
    run("nncc-test", f"-outputs={second}", tmp_path)
    run("nncc-test", f"-outputs={second},{first}", tmp_path)
    write_case(tmp_path / "inner", net.model(first, second), net.feeds.values(), [abs(net.feeds["x0"])])
    run("nncc-test", f"-outputs={inner}", tmp_path / "inner")
    onnx.save(net.model(first), tmp_path / "model.onnx")
    assert "has 2 references, but the model has 1 output" in run("nncc-test", tmp_path, status=1).stdout
