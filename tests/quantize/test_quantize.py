"""Profiles, and the int8 models that they lead to. Float results and tensor ranges come from onnxruntime."""

import csv
import json
import os
import pty
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest
from lite import RELU, SAME, Lite, litert, options
from PIL import Image
from sklearn.datasets import load_digits
from support import BUILD, ROOT, Net, reference, run

DIGITS = ROOT / "examples/digits/digits.onnx"


@dataclass
class Profiled:
    model: Path
    samples: dict  # by input, stacked

    @property
    def folder(self):
        return self.model.parent

    @property
    def load(self):
        return f"-load-profile={self.folder}/profile.json"

    @property
    def inputs(self):
        return [f"-input={name}={self.folder / name}" for name in self.samples]

    def sample(self, number=0):
        return {name: values[number] for name, values in self.samples.items()}

    def dump(self):
        for name, values in self.samples.items():
            (self.folder / name).mkdir()
            for number, value in enumerate(values):
                np.save(self.folder / name / f"{number:03}.npy", value)
        run("nncc-run", self.model, *self.inputs, f"-dump-profile={self.folder}/profile.json")
        return self

    def json(self):
        return json.loads((self.folder / "profile.json").read_text())

    def results(self, *flags):
        """The int8 model's outputs for the first sample, sorted by name."""
        inputs = [f"{flag}/000.npy" for flag in self.inputs]
        run("nncc-run", self.model, self.load, *inputs, "-verify", "-output-dir", self.folder / "out", *flags)
        return [np.load(path) for path in sorted((self.folder / "out").iterdir())]

    def errors(self, *flags):
        table = run("nncc-run", self.model, self.load, *self.inputs, "-layer-errors", "-format=csv", *flags).stdout
        return {row["node"]: row for row in csv.DictReader(table.splitlines())}

    def graph(self, *flags):
        return run("nncc", self.model, self.load, "-dump-graph", *flags).stdout


def profiled(folder, net, *outputs, count=8, **save):
    onnx.save(net.model(*outputs), folder / "model.onnx", **save)
    samples = {
        name: np.stack([x, *(net.rng.permutation(x.ravel()).reshape(x.shape) for _ in range(count - 1))])
        for name, x in net.feeds.items()
    }
    return Profiled(folder / "model.onnx", samples).dump()


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def conv(net, x, outputs, inputs, size=3, **attributes):
    return net.Conv(x, net.weight(outputs, inputs, size, size), pads=[size // 2] * 4, **attributes)


def batch_norm(net, x, channels, **attributes):
    """With factors that differ so much by channel that one scale for all the weights would not do."""
    values = [10 ** net.rng.uniform(-1.5, 0.3, channels), *net.rng.uniform(-0.1, 0.1, (2, channels)), np.ones(channels)]
    return net.BatchNormalization(x, *(net.constant(value, np.float32) for value in values), **attributes)


def residual(net):
    x = net.Relu(batch_norm(net, conv(net, net.input(1, 3, 12, 12), 16, 3, name="stem"), 16, name="norm"))
    x = net.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2], name="pool")
    y = conv(net, net.Relu(conv(net, x, 16, 16, name="first")), 16, 16, name="second")
    x = net.Flatten(net.GlobalAveragePool(net.Relu(net.Add(x, y, name="join"))))
    return net.Gemm(x, net.weight(10, 16), net.weight(10), transB=1, name="classes")


def squeeze_and_excite(net):
    x = net.HardSwish(conv(net, net.input(1, 4, 9, 9), 16, 4, 1))
    x = conv(net, x, 16, 1, group=16, strides=[2, 2])
    x = net.Mul(x, net.Sigmoid(x))
    return conv(net, net.Mul(x, net.Sigmoid(conv(net, net.GlobalAveragePool(x), 16, 16, 1))), 8, 16, 1)


def encoder_decoder(net):
    x = net.LeakyRelu(conv(net, net.Pad(net.input(1, 3, 6, 6), net.constant([0, 0, 1, 1, 0, 0, 1, 1])), 8, 3))
    small = conv(net, net.AveragePool(x, kernel_shape=[2, 2], strides=[2, 2]), 8, 4, group=2)
    grown = net.ConvTranspose(small, net.weight(8, 8, 2, 2), strides=[2, 2])
    resized = net.Resize(small, "", net.constant([1, 1, 2, 2], np.float32))
    return conv(net, net.Concat(x, grown, resized, axis=1), 4, 24)


def attention(net):
    """The mask holds -inf, and one weight serves twice."""
    x = net.LayerNormalization(net.input(1, 6, 16), net.constant(np.ones(16), np.float32))
    shared = net.weight(16, 16)
    queries, keys = net.MatMul(x, shared), net.MatMul(x, net.weight(16, 16))
    scores = net.Mul(net.MatMul(queries, net.Transpose(keys, perm=[0, 2, 1])), net.constant(0.25, np.float32))
    mask = net.constant(np.triu(np.full((6, 6), -np.inf), 1), np.float32)
    return net.Add(x, net.MatMul(net.MatMul(net.Softmax(net.Add(scores, mask)), x), shared))


def recurrent(net):
    x = net.MatMul(net.input(5, 1, 8), net.weight(8, 8))
    states = net.GRU(
        x, net.constant(net.rng.normal(0, 0.3, (1, 24, 8)), np.float32), net.weight(1, 24, 8), hidden_size=8
    )
    return net.MatMul(states, net.weight(8, 8))


def two_inputs(net):
    embedded = net.Gather(net.weight(9, 12), net.feed(np.arange(9)))
    return net.MatMul(net.Tanh(net.Add(embedded, net.MatMul(net.input(9, 12), net.weight(12, 12)))), net.weight(12, 5))


def dead_channels(net):
    weights = net.rng.standard_normal((4, 8)) * [[1], [0], [1e-12], [1]]
    x = net.Gemm(net.input(3, 8), net.constant(weights, np.float32), net.constant([0, 2, -3, 1], np.float32), transB=1)
    return net.Add(net.MatMul(x, net.weight(4, 4)), net.MatMul(x, net.constant(np.zeros((4, 4)), np.float32)))


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    net = Net()
    return profiled(tmp_path_factory.mktemp("resnet"), net, residual(net))


@pytest.mark.parametrize(
    "build", [residual, squeeze_and_excite, encoder_decoder, attention, recurrent, two_inputs, dead_channels]
)
def test_int8_is_near_float_and_the_report_says_how_near(tmp_path, build):
    net = Net()
    output = build(net)
    p = profiled(tmp_path, net, output, count=1)
    (expected,) = reference(p.model, p.sample())
    errors = [relative_error(p.results(flag)[0], expected) for flag in ("-O2", "-O0", "-calibration=histogram")]
    assert 1e-4 < min(errors) <= max(errors) < 0.04
    assert float(p.errors()[output]["total_error_percent"]) == pytest.approx(100 * errors[0], abs=0.1)


def test_a_profile_holds_the_true_statistics(resnet):
    names = ["norm_0", "pool_0", "join_0"]
    model = onnx.load(resnet.model)
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    runs = [reference(model, resnet.sample(number))[1:] for number in range(8)]
    profile = resnet.json()
    assert (profile["format"], profile["version"], profile["samples"]) == ("nncc-profile", 1, 8)
    for name, values in zip(names, map(np.concatenate, zip(*runs, strict=True)), strict=True):
        recorded = profile["tensors"][name]
        assert [recorded["min"], recorded["max"]] == pytest.approx([values.min(), values.max()], abs=1e-5)
        bins = recorded["histogram"]
        edges = (bins["first_bin"] + np.arange(len(bins["counts"]) + 1)) * bins["bin_width"]
        assert np.abs(np.histogram(values[values != 0], edges)[0] - bins["counts"]).sum() <= values.size / 200
        if name == "pool_0":
            np.testing.assert_allclose(recorded["means"], values.mean((0, 2, 3)), atol=1e-5)


def test_layers_sum_integers_and_the_weights_shrink(resnet):
    layers = re.findall(r"= (?:conv|matmul) .*", resnet.graph())
    assert len(layers) == 4
    assert resnet.errors()["join"]["precision"] == "int8"
    assert all("i32[" in line for line in layers)
    sizes = []
    for flags in ([], [resnet.load]):
        run("nncc", resnet.model, "-Os", "-emit-obj", "-weights=separate", "-o", resnet.folder / "net.o", *flags)
        sizes.append((resnet.folder / "net.weights").stat().st_size)
    assert sizes[1] < 0.4 * sizes[0]


def test_applying_a_profile_is_a_pass_that_can_be_watched(resnet):
    result = run("nncc", resnet.model, resnet.load, "-print-after=apply-profile", "-time-passes")
    assert result.stdout.startswith("// after apply-profile\n")
    assert "= dequantize " in result.stdout
    assert " ms  apply-profile\n" in result.stderr


def test_converted_placeholders_are_int8_with_known_scales(resnet):
    run("nncc", resnet.model, resnet.load, "-convert-placeholders", "-emit-c", "-o", resnet.folder / "net.c")
    assert re.search(r"_run\(const int8_t \*\w+, int8_t \*\w+, void", (resnet.folder / "net.h").read_text())
    grids = []
    for name in ("x0", "classes_0"):
        low, high = (resnet.json()["tensors"][name][end] for end in ("min", "max"))
        grids.append(((high - low) / 255, -128 - round(low * 255 / (high - low))))
    x = np.clip(np.round(resnet.sample()["x0"] / grids[0][0]) + grids[0][1], -128, 127).astype(np.int8)
    np.save(resnet.folder / "bytes.npy", x)
    flags = [resnet.load, "-convert-placeholders", "-input", resnet.folder / "bytes.npy"]
    run("nncc-run", resnet.model, *flags, "-output-dir", resnet.folder / "bytes")
    y = np.load(resnet.folder / "bytes/classes_0.npy")
    assert y.dtype == np.int8
    assert (
        relative_error((y.astype(int) - grids[1][1]) * grids[1][0], reference(resnet.model, resnet.sample())[0]) < 0.03
    )
    assert float(resnet.errors("-convert-placeholders")["classes_0"]["scale"]) == pytest.approx(grids[1][0], rel=1e-3)


@pytest.mark.parametrize(
    ("words", "kept"),
    [
        ("Convolution", {"stem", "first", "second"}),
        ("FullyConnected,SoftMax,LSTM", {"classes"}),
        ("Gemm,first", {"first", "classes"}),
        ("norm", {"stem"}),
        ("Add", set()),
    ],
)
def test_kept_nodes_stay_float(resnet, words, kept):
    flag = f"-keep-original-precision-for-nodes={words}"
    rows = resnet.errors(flag)
    assert {name for name in ("stem", "first", "second", "classes") if rows[name]["precision"] == "float"} == kept
    assert len(re.findall(r"= (?:conv|matmul) .*f32\[", resnet.graph(flag))) == len(kept)


def test_keeping_every_layer_gives_the_float_model(resnet):
    (actual,) = resnet.results("-keep-original-precision-for-nodes=Conv,Gemm")
    np.testing.assert_allclose(actual, reference(resnet.model, resnet.sample())[0], atol=1e-5)


def test_the_report_points_at_the_layer_that_loses_most(tmp_path):
    """One huge feature, which `picky` ignores, leaves the others less than a step."""
    net = Net()
    x = net.MatMul(net.input(20, 8), net.constant(np.diag([1000] + [1] * 7), np.float32), name="spread")
    x = net.MatMul(x, net.constant(np.diag([0] + [1] * 7), np.float32), name="picky")
    p = profiled(tmp_path, net, net.MatMul(x, net.weight(8, 8), name="last"))
    rows = p.errors()
    assert float(rows["picky"]["own_error_percent"]) > 50 > 3 > float(rows["last"]["own_error_percent"])
    assert float(rows["last"]["total_error_percent"]) > 50
    assert float(p.errors("-keep-original-precision-for-nodes=picky")["last"]["total_error_percent"]) < 3


def test_the_histogram_method_clips_a_long_tail(tmp_path):
    net = Net()
    x = net.feed(net.rng.laplace(size=(8192, 32)).astype(np.float32))
    p = profiled(tmp_path, net, net.MatMul(x, net.constant(np.eye(32), np.float32)), count=1)
    errors = [relative_error(p.results(f"-calibration={way}")[0], p.sample()[x]) for way in ("minmax", "histogram")]
    assert errors[1] < 0.9 * errors[0]


def test_the_bias_makes_up_for_rounded_weights(tmp_path):
    """The small weights all round to zero, which would take 99 * 0.003 * 0.5 from every result."""
    net = Net()
    weights = np.float32([[1]] + [[0.003]] * 99)
    x = net.feed(net.rng.random((50, 100), np.float32))
    p = profiled(tmp_path, net, net.MatMul(x, net.constant(weights)))
    assert abs(np.mean(p.results()[0] - p.sample()[x] @ weights)) < 0.005


def test_a_profile_serves_other_shapes_and_outputs(resnet):
    run("nncc", resnet.model, resnet.load, "-input-shape=x0=3x3x20x16", "-dump-ir")
    assert "i32[" in resnet.graph("-outputs=first_0")


def test_a_float_tflite_model_is_quantised(tmp_path):
    m = Lite()
    x = m.input(1, 8, 8, 4)
    for _ in range(2):
        w = m.weights(4, 3, 3, 4)
        how = options("Conv2D", padding=SAME, strideH=1, strideW=1, fusedActivationFunction=RELU)
        x = m.op("CONV_2D", x, w, m.bias(4, x, w), options=how)
    p = Profiled(m.save(tmp_path), {"t0": m.feeds["t0"][None]}).dump()
    assert 1e-4 < relative_error(p.results()[0], *litert(p.model, m.feeds).values()) < 0.02
    assert "i32[" not in p.graph("-keep-original-precision-for-nodes=Convolution")


def test_pictures_open_dimensions_and_odd_names(tmp_path):
    net = Net()
    name = 'caf\xe9 "100%41"\n'
    model = net.model(conv(net, net.input(1, 3, 4, 4, name=name), 2, 3))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    onnx.save(model, tmp_path / "model.onnx")
    (tmp_path / "pictures").mkdir()
    for level in (51, 102):
        Image.new("RGB", (4, 4), (level,) * 3).save(tmp_path / f"pictures/{level}.png")
    p = Profiled(tmp_path / "model.onnx", {})
    run("nncc-run", p.model, "-input", tmp_path / "pictures", f"-dump-profile={tmp_path}/profile.json")
    recorded = p.json()["tensors"]['caf%C3%A9 "100%2541"%0A']
    assert [recorded["min"], recorded["max"]] == pytest.approx([0.2, 0.4])
    assert "i32[" in p.graph("-dim=batch=2")


def test_progress_shows_on_a_terminal_only(resnet, tmp_path):
    command = [BUILD / "bin/nncc-run", resnet.model, *resnet.inputs, f"-dump-profile={tmp_path}/again.json"]
    assert run(*command).stderr == ""
    assert json.loads((tmp_path / "again.json").read_text()) == resnet.json()
    ours, theirs = pty.openpty()
    subprocess.run(command, stderr=theirs, check=True)
    assert b"sample 8 of 8" in os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)


def refusal(*command):
    return run(*command, status=1).stderr


def test_a_profile_of_another_model_is_refused(resnet, tmp_path):
    net = Net(seed=1)
    onnx.save(net.model(residual(net)), tmp_path / "retrained.onnx")
    assert "another model" in refusal("nncc", tmp_path / "retrained.onnx", resnet.load, "-dump-ir")


def test_other_external_weights_are_another_model(tmp_path):
    net = Net()
    p = profiled(tmp_path, net, residual(net), save_as_external_data=True, location="weights.bin")
    p.graph("-outputs=first_0")
    data = bytearray((tmp_path / "weights.bin").read_bytes())
    data[0] ^= 1
    (tmp_path / "weights.bin").write_bytes(data)
    assert "another model: the weight 'w0' differs" in refusal("nncc", p.model, p.load, "-dump-ir")


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        ("version", 2, "reads up to version 1"),
        ("version", "1", "'version' is missing"),
        ("format", "other", "not a profile"),
        ("tensors", [], "not a profile"),
        ("model", None, "another model"),
        ("tensors/x0", 3, "tensor 'x0': 'min' is missing"),
        ("tensors/x0/min", 99, "'min' is above 'max'"),
        ("tensors/x0/max", 1e300, "'max' is missing or out of range"),
        ("tensors/x0/histogram/counts", [1, -1], "'counts'"),
        ("tensors/x0/histogram/bin_width", 0, "'bin_width'"),
        ("tensors/x0/means", "many", "'means' is not a list"),
        ("tensors/x0/axis", -1, "'axis'"),
    ],
)
def test_a_damaged_profile_is_refused(resnet, tmp_path, place, value, message):
    profile = holder = resnet.json()
    *path, last = place.split("/")
    for key in path:
        holder = holder[key]
    holder[last] = value
    (tmp_path / "bad.json").write_text(json.dumps(profile))
    assert message in refusal("nncc", resnet.model, f"-load-profile={tmp_path}/bad.json", "-dump-ir")


def test_a_missing_range_leaves_the_input_float(resnet, tmp_path):
    profile = resnet.json()
    profile["tensors"]["x0"] = {"finite": False, "added_later": 1}
    (tmp_path / "edited.json").write_text(json.dumps(profile))
    load = f"-load-profile={tmp_path}/edited.json"
    assert resnet.errors(load)["stem"]["precision"] == "int8 weights"
    assert "no finite range for 'x0'" in refusal("nncc", resnet.model, load, "-convert-placeholders", "-dump-ir")


def test_wrong_requests_say_the_way_out(resnet, tmp_path):
    (tmp_path / "cut.json").write_text('{"format": ')
    for flags, message in [
        ([f"-load-profile={tmp_path}/cut.json"], "not valid JSON"),
        ([f"-load-profile={tmp_path}/none.json"], "none.json"),
        (["-convert-placeholders"], "add -load-profile"),
        ([resnet.load, "-keep-original-precision-for-nodes=frist"], "did you mean 'first'?"),
        ([resnet.load, "-keep-original-precision-for-nodes=nothing_like_it"], "-analyze lists"),
    ]:
        assert message in refusal("nncc", resnet.model, "-dump-ir", *flags)
    assert "needs a profile" in refusal("nncc-run", resnet.model, *resnet.inputs, "-layer-errors")


def test_bad_samples_leave_no_profile(resnet, tmp_path):
    samples, dump = tmp_path / "samples", f"-dump-profile={tmp_path}/profile.json"
    command = ["nncc-run", resnet.model, "-input", samples, dump]
    samples.mkdir()
    assert "holds no samples" in refusal(*command)
    np.save(samples / "a.npy", resnet.sample()["x0"])
    np.save(samples / "b.npy", np.zeros(5, np.float32))
    assert "sample 2 of 2" in refusal(*command)
    np.save(samples / "b.npy", resnet.sample()["x0"] * np.nan)
    assert "NaN" in refusal(*command)
    assert "does not go with" in refusal(*command, resnet.load)
    assert "is not given" in refusal("nncc-run", resnet.model, dump)
    assert [path.name for path in tmp_path.iterdir()] == ["samples"]


def test_folders_must_pair_up(tmp_path):
    net = Net()
    p = profiled(tmp_path, net, net.Add(net.input(3), net.input(3)))
    assert "nothing to quantise" in refusal("nncc", p.model, p.load, "-dump-ir")
    (tmp_path / "x1/000.npy").unlink()
    assert "holds 8 samples, but" in refusal("nncc-run", p.model, *p.inputs, f"-dump-profile={tmp_path}/p.json")
    run("nncc-run", p.model, p.inputs[0], "-input=x1=1,2,3", f"-dump-profile={tmp_path}/profile.json")
    assert p.json()["tensors"]["x1"]["max"] == 3


def test_int8_digits_lose_at_most_one_point(tmp_path):
    digits = load_digits()
    images = (digits.images[:, None, None] / 16).astype(np.float32)
    (tmp_path / "digits.onnx").symlink_to(DIGITS)
    p = Profiled(tmp_path / "digits.onnx", {"image": images[1::8]}).dump()
    np.save(tmp_path / "image/000.npy", images[::4, 0])
    right = np.mean([reference(DIGITS, {"image": x})[0].argmax() for x in images[::4]] == digits.target[::4])
    for way in ("minmax", "histogram"):
        (scores,) = p.results("-input-shape=image=450x1x8x8", f"-calibration={way}")
        assert np.mean(scores.argmax(1) == digits.target[::4]) >= right - 0.01 > 0.95


def test_a_profile_of_version_1_still_opens(tmp_path):
    """The stored file is never made again: it stands for the profiles that users keep."""
    np.save(tmp_path / "x.npy", (load_digits().images[:1, None] / 16).astype(np.float32))
    load = f"-load-profile={Path(__file__).parent / 'digits-v1.json'}"
    for way in ("minmax", "histogram"):
        run("nncc-run", DIGITS, load, f"-calibration={way}", "-input", tmp_path / "x.npy", "-output-dir", tmp_path)
        assert np.load(tmp_path / "probabilities.npy")[0, 0] > 0.99
    assert len(re.findall(r"= (?:conv|matmul) .*i32\[", run("nncc", DIGITS, load, "-dump-graph").stdout)) == 4
