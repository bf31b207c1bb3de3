"""nncc-run and the reports, with sizes that vary."""

import csv
import json

import numpy as np
import pytest
from PIL import Image
from ranged import RangedNet, assert_close, encoder, scanner
from support import run


def saved(net, folder, name="model.onnx"):
    return [net.write(folder / name), *net.flags]


def inputs_in(folder, feeds):
    np.savez(folder / "inputs.npz", **feeds)
    return f"-input={folder}/inputs.npz"


def rows(*command):
    return list(csv.DictReader(run(*command, "-format=csv").stdout.splitlines()))


def test_results_have_their_actual_shapes(tmp_path):
    net = encoder()
    feeds = net.sample(batch=2, length=7)
    text = run("nncc-run", *saved(net, tmp_path), inputs_in(tmp_path, feeds), "-output-dir", tmp_path).stdout
    assert text.startswith("states: float32[2, 7, 24], min ")
    assert_close([np.load(tmp_path / f"{name}.npy") for name in ("states", "peaks")], net.expected(feeds))


def test_an_empty_result(tmp_path):
    net = scanner()
    command = ["nncc-run", *saved(net, tmp_path), inputs_in(tmp_path, net.sample(count=0, height=5, width=8))]
    assert run(*command).stdout == "maps: float32[0, 5, 2, 3]\n  []\n"
    assert rows(*command, "-top=1") == []


def test_a_file_settles_the_sizes_for_numbers(tmp_path):
    net = encoder()
    feeds = net.sample(batch=2, length=3) | {"ids": np.full((2, 3), 9)}
    np.save(tmp_path / "gains.npy", feeds["gains"])
    run("nncc-run", *saved(net, tmp_path), "-input=ids=9", "-input=gains=gains.npy", "-output-dir=.", cwd=tmp_path)
    assert_close([np.load(tmp_path / "states.npy")], net.expected(feeds)[:1])


def test_a_picture_keeps_its_size(tmp_path):
    Image.new("RGB", (11, 8)).save(tmp_path / "small.png")
    command = ["nncc-run", *saved(scanner(), tmp_path), "-input", tmp_path / "small.png"]
    assert rows(*command)[0]["shape"] == "1x5x3x5"
    assert "with count = 0..2 and height = 1..20 and" in run(*command, "-resize=30", status=1).stderr


def test_a_range_stays_while_a_file_gives_the_other_sizes(tmp_path):
    net = encoder()
    command = ["nncc-run", net.write(tmp_path / "model.onnx"), inputs_in(tmp_path, net.sample(batch=2, length=7))]
    assert run(*command, "-dim=length=1..9", "-bench", "-runs=1").stdout.endswith(", at length = 7\n")
    assert "takes int64[2, length] with length = 1..6" in run(*command, "-dim=length=1..6", status=1).stderr


def test_sizes_that_do_not_fit_are_explained(tmp_path):
    net = encoder()
    feeds = net.sample(length=5) | {"gains": net.sample(length=6)["gains"]}
    message = run("nncc-run", *saved(net, tmp_path), inputs_in(tmp_path, feeds), status=1).stderr
    assert "float32[3, 6, 1], but the model takes float32[3, 5, 1]" in message
    assert "its shape is [batch, length, 1], and shares sizes with another input" in message
    net = scanner()
    message = run("nncc-run", *saved(net, tmp_path), inputs_in(tmp_path, net.sample(height=2)), status=1).stderr
    assert "the run failed at count = 2, height = 2, width = 27: the model needs height >= 3" in message


def test_timing_is_at_the_given_sizes_or_else_the_typical_ones(tmp_path):
    model = saved(encoder(), tmp_path)
    assert run("nncc-run", *model, "-dim=length=1..40:9", "-bench", "-runs=1").stdout.endswith("= 2, length = 9\n")
    np.save(tmp_path / "ids.npy", np.ones((3, 33), int))
    kernels = rows("nncc-run", *model, f"-input=ids={tmp_path}/ids.npy", "-profile", "-runs=1")
    assert kernels[0]["output_shape"] in ("3x33x24", "99x24")
    assert "batch" not in str(kernels)


@pytest.mark.parametrize("flags", [[], ["-convert-placeholders"]])
def test_calibration_takes_samples_of_any_size(tmp_path, flags):
    net = scanner()
    model, profile = saved(net, tmp_path), tmp_path / "profile"
    (tmp_path / "samples").mkdir()
    for count, height in [(0, 4), (1, 20), (2, 9)]:
        feeds = net.sample(count=count, height=height)
        np.save(tmp_path / f"samples/{count}.npy", feeds["image"])
    run("nncc-run", *model, "-input", tmp_path / "samples", f"-dump-profile={profile}")
    quantized = [*model, f"-load-profile={profile}", *flags]
    errors = rows("nncc-run", *quantized, "-input", tmp_path / "samples", "-layer-errors")
    assert [row["precision"] for row in errors] == ["int8", "int8", ""]
    assert 0.1 < float(errors[-1]["total_error_percent"]) < 3

    (result,) = rows("nncc-run", *quantized, "-input", tmp_path / "samples/2.npy")
    (expected,) = net.expected(feeds)
    assert (result["type"], result["shape"]) == ("int8" if flags else "float32", "2x5x4x13")
    assert float(result["max"]) == pytest.approx(expected.max(), abs=0.1)


def test_a_size_that_the_data_decides(tmp_path):
    net = RangedNet(rows=(1, 9))
    x = net.MatMul(net.input("rows", 4), net.weight(4, 4))
    kept = net.Compress(x, net.Less(net.ReduceMax(x, net.constant([1]), keepdims=0), net.constant(0.5, "f")), axis=0)
    model = saved(net.finish(y=net.MatMul(kept, net.weight(4, 3))), tmp_path)
    feeds = net.sample(rows=8)
    command, shape = ["nncc-run", *model, inputs_in(tmp_path, feeds)], f"{len(net.expected(feeds)[0])}x3"
    assert shape not in ("0x3", "8x3")
    assert rows(*command)[0]["shape"] == rows(*command, "-profile", "-runs=1")[-1]["output_shape"] == shape
    run(*command, f"-dump-profile={tmp_path}/profile")
    errors = rows(*command, f"-load-profile={tmp_path}/profile", "-layer-errors")
    assert 0 < float(errors[-1]["total_error_percent"]) < 5
    assert "(from the data)" in run("nncc", *model, "-analyze").stdout


def test_the_layer_table_has_symbols_and_the_worst_case(tmp_path):
    model = saved(scanner(), tmp_path)
    stem = rows("nncc", *model, "-layerstats")[0]
    assert stem["input_shapes"] == "[count,3,height,width] 10x3x3x3 10"
    assert stem["output_shape"].startswith("[count,10,") and "height" in stem["output_shape"]
    assert int(stem["macs"]) == 2 * 18 * 25 * 10 * 27
    assert int(stem["bytes"]) == 4 * (2 * 3 * 20 * 27 + 280 + 2 * 10 * 18 * 25)
    assert (
        "in the worst case of count = 0..2, height = 1..20, width = 1..27:" in run("nncc", *model, "-layerstats").stdout
    )


def test_the_other_reports(tmp_path):
    model = saved(encoder(), tmp_path)
    text = run("nncc", *model, "-analyze").stdout
    assert "Size:      length = 1..40\nInput:     ids: int64[batch, length]\n" in text
    assert "(states) shape:[batch, length, 24], type:float32, at most 11520 bytes" in text

    run("nncc", *model, "-emit-c", "-report=page.html", cwd=tmp_path)
    report = json.loads(run("nncc", *model, "-check", "-format=json").stdout)
    assert f"MODEL_WORKSPACE_SIZE {report['workspace_bytes']} " in (tmp_path / "model.h").read_text()
    assert report["sizes"] == ["batch = 1..3", "length = 1..40"]
    assert report["inputs"][0] == {"name": "ids", "type": "int64", "shape": ["batch", "length"], "max_bytes": 960}
    assert "bytes, in the worst case" in run("nncc", *model, "-check").stdout
    assert '"sizes":"batch = 1..3, length = 1..40"' in (tmp_path / "page.html").read_text()
    for flags in ([], ["-backend=CPU"]):
        run("nncc", *model, *flags, "-dump-graph-DAG", tmp_path / "graph.dot")
        assert "[batch, length, 24]" in (tmp_path / "graph.dot").read_text()
