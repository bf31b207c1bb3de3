"""The Python module, from its source and with the built compiler."""

import contextlib
import multiprocessing
import pickle
import sys
import unittest
import warnings
import zipfile
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx.backend.test
import pytest
from deploy.common import DIGITS, cnn
from onnx import TensorProto, helper
from support import BUILD, ROOT, Net, reference, session

sys.path.insert(0, str(ROOT / "tools/python"))
import nncc
import nncc.backend
from nncc._archive import read_archive, write_archive


@pytest.fixture(autouse=True)
def built_compiler(monkeypatch):
    monkeypatch.setenv("NNCC", str(BUILD / "bin/nncc"))


def pictures(count):
    return np.random.default_rng(0).random((count, 1, 1, 8, 8), np.float32)


def test_repr_escapes_names():
    net = Net()
    assert "(a\\x1b[2J: float32[1])" in repr(nncc.compile(net.model(net.Neg(net.input(1, name="a\x1b[2J")))))


def test_one_model_for_several_processors():
    model = pickle.loads(pickle.dumps(nncc.compile(DIGITS, options=["-mcpu=x86-64,x86-64-v3,x86-64-v4"])))
    x = pictures(1)[0]
    np.testing.assert_allclose(model(x), reference(DIGITS, {"image": x})[0], atol=1e-5)


def test_call():
    model = nncc.compile(DIGITS)
    assert model.inputs == (nncc.TensorInfo("image", (1, 1, 8, 8), np.dtype(np.float32)),)
    assert repr(model) == "<nncc.Model (image: float32[1, 1, 8, 8]) -> (probabilities: float32[1, 10])>"
    x = pictures(1)[0].transpose(0, 1, 3, 2)
    (expected,) = reference(DIGITS, {"image": x})
    for actual in (model(x), model(image=x), model(x.tolist()), *model.run({"image": x})):
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-6)

    for error, message, call in [
        (TypeError, "takes float32, not float64", lambda: model(x.astype(float))),
        (ValueError, "takes the shape", lambda: model(x[0])),
        (TypeError, "takes 1 inputs, not 2", lambda: model(x, x)),
        (TypeError, "given twice", lambda: model(x, image=x)),
        (TypeError, r"takes the inputs \['image'\]", lambda: model(picture=x)),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_options_and_errors():
    net = Net()
    table, indices = net.input(3, name="table"), net.feed([0, 0], "indices")
    picked = net.Gather(table, indices)
    model = net.model(net.Neg(picked))
    model.graph.input[1].type.tensor_type.shape.dim[0].dim_param = "n"
    with pytest.raises(nncc.CompileError, match="-dim n="):
        nncc.compile(model)
    compiled = nncc.compile(model, dims={"n": 1}, input_values={"table": [1, 2, 3.5]}, outputs=[picked, "neg1_0"])
    assert compiled([2]) == ([3.5], [-3.5])
    with pytest.raises(nncc.RunError, match="out of range"):
        compiled([3])
    with pytest.raises(TypeError, match="takes int64, not float64"):
        compiled([1.5])


def test_narrow_types():
    nodes = [
        helper.make_node("Cast", ["x"], ["y"], to=TensorProto.BFLOAT16),
        helper.make_node("Identity", ["x"], ["z"]),
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in "yz"]
    graph = helper.make_graph(nodes, "g", [helper.make_tensor_value_info("x", TensorProto.INT4, [3])], outputs)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])
    y, z = nncc.compile(model)(np.array([-8, 7, -1], ml_dtypes.int4))
    assert (y.dtype, z.dtype) == (ml_dtypes.bfloat16, ml_dtypes.int4)
    assert y.tolist() == z.tolist() == [-8, 7, -1]


@pytest.mark.parametrize("threads", [1, 2])
def test_calls_at_once(threads):
    net = Net()
    model = nncc.compile(net.model(*cnn(net)), threads=threads)
    inputs = list(np.random.default_rng(0).standard_normal((200, 1, 3, 13, 11), np.float32))
    with ThreadPoolExecutor(4) as executor:
        np.testing.assert_array_equal(list(executor.map(model, inputs)), [model(x) for x in inputs])


@pytest.mark.parametrize("options", [[], ["-weights=separate"]])
def test_pickle_needs_no_compiler(monkeypatch, options):
    model = nncc.compile(DIGITS.read_bytes(), threads=2, options=options)
    monkeypatch.setenv("NNCC", "no-such-program")
    expected = [model(x) for x in pictures(4)]
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model))(pictures(1)[0]), expected[0])
    with multiprocessing.get_context("fork").Pool(1) as workers:
        np.testing.assert_array_equal(workers.map(model, pictures(4)), expected)


@pytest.mark.parametrize("options", [[], ["-weights=separate"]])
def test_a_saved_model_needs_no_compiler(tmp_path, monkeypatch, options):
    nncc.compile(DIGITS, options=options).save(tmp_path / "digits.nncc")
    monkeypatch.setenv("NNCC", "no-such-program")
    monkeypatch.setenv("PATH", "")
    model, x = nncc.load(tmp_path / "digits.nncc"), pictures(1)[0]
    np.testing.assert_allclose(model(x), reference(DIGITS, {"image": x})[0], rtol=1e-3, atol=1e-6)
    model.save(tmp_path / "again")
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1


def test_load_explains_a_wrong_file(tmp_path):
    with pytest.raises(ValueError, match=r"needs nncc\.compile"):
        nncc.load(DIGITS)
    for version, error, message in [(2, ValueError, "has version 2"), (1, nncc.RunError, "another kind of machine")]:
        with zipfile.ZipFile(tmp_path / "m", "w") as archive:
            archive.writestr("manifest.json", f'{{"format": "nncc-model", "version": {version}}}')
            archive.writestr("model.so", "no library")
            archive.writestr("model.weights", "")
        with pytest.raises(error, match=message):
            nncc.load(tmp_path / "m")


def test_damage_to_a_saved_model_is_noticed_or_harmless(tmp_path):
    write_archive(path := tmp_path / "m", b"library", b"weights")
    whole = path.read_bytes()
    for at, byte in enumerate(whole):
        path.write_bytes(whole[:at] + bytes([byte ^ 0xFF]) + whole[at + 1 :])
        with contextlib.suppress(ValueError):
            assert read_archive(path) == (b"library", b"weights")


def test_a_session_is_like_onnxruntimes(tmp_path, monkeypatch):
    path = tmp_path / "dense.onnx"
    path.write_bytes((ROOT / "tests/compatibility/dense.onnx").read_bytes())
    ours, theirs = nncc.InferenceSession(path, providers=["CPUExecutionProvider"]), session(path)
    path.unlink()
    for mine, other in zip(
        ours.get_inputs() + ours.get_outputs(), theirs.get_inputs() + theirs.get_outputs(), strict=True
    ):
        assert (mine.name, mine.type, mine.shape) == (other.name, other.type, other.shape)
    for rows, names in [(1, None), (2, ["picked", "y"]), (1, ["picked"])]:
        feeds = {"pick": [2], "x": np.arange(3 * rows, dtype="f").reshape(rows, 3)}
        np.testing.assert_equal(ours.run(names, feeds), theirs.run(names, feeds))
        if rows == 2:  # both shapes have been seen
            monkeypatch.setenv("NNCC", "no-such-program")
    monkeypatch.setenv("NNCC", str(BUILD / "bin/nncc"))
    for names, wrong, message in [
        (["z"], feeds, r"not \['z'\]"),
        (None, {"pick": [2]}, r"\['x'\] are not given"),
        (None, {"x": feeds["x"]}, r"\['pick'\] are not given"),
        (None, {**feeds, "z": 1}, r"not \['z'\]"),
        (None, {**feeds, "pick": [0, 1]}, r"takes the shape \[1\]"),
    ]:
        with pytest.raises(ValueError, match=message):
            ours.run(names, wrong)


def test_a_session_with_fixed_shapes_compiles_at_once(monkeypatch):
    net = Net()
    with pytest.raises(nncc.CompileError, match="not supported"):
        nncc.InferenceSession(net.model(net.NoSuchOperator(net.input(1))).SerializeToString())
    (options := nncc.SessionOptions()).intra_op_num_threads = 1
    options.graph_optimization_level = nncc.GraphOptimizationLevel.ORT_ENABLE_ALL
    ours, feeds = nncc.InferenceSession(DIGITS.read_bytes(), options), {"image": pictures(1)[0]}
    monkeypatch.setenv("NNCC", "no-such-program")
    np.testing.assert_allclose(ours.run(None, feeds), reference(DIGITS, feeds), rtol=1e-3, atol=1e-6)


def test_a_session_takes_an_input_that_decides_a_shape():
    net = Net()
    ours = nncc.InferenceSession(net.model(net.Reshape(net.input(6), net.feed([2, 3]))).SerializeToString())
    for shape in ([2, 3], [6, 1]):
        np.testing.assert_equal(ours.run(None, {**net.feeds, "x1": shape}), [net.feeds["x0"].reshape(shape)])


def test_a_feed_overrides_an_inputs_default():
    net = Net()
    model = net.model(net.Add(net.input(2), net.feed(np.float32(0), net.constant(1, "f"))))
    prepared, ours = nncc.backend.prepare(model), nncc.InferenceSession(model.SerializeToString())
    assert [arg.name for arg in ours.get_inputs()] == ["x0"]
    for extra, expected in [({}, 1), ({"w0": np.float32(5)}, 5)]:
        feeds = {"x0": np.zeros(2, "f"), **extra}
        assert prepared.run(feeds)[0].tolist() == ours.run(None, feeds)[0].tolist() == [expected] * 2


def test_an_input_that_a_flag_fixes_needs_no_feed():
    path, options = ROOT / "tests/compatibility/dense.onnx", ["-input-value=pick=1"]
    feeds = {"x": np.float32([[1, 2, 3]])}
    assert nncc.backend.prepare(onnx.load(path), options=options).run(feeds)["picked"].tolist() == [[2]]
    assert nncc.InferenceSession(path, options=options).run(["picked"], feeds)[0].tolist() == [[2]]


def test_a_model_survives_a_fork():
    model = nncc.compile(DIGITS, threads=2)
    x = pictures(1)[0]
    expected = model(x)
    child = multiprocessing.get_context("fork").Process(target=lambda: np.testing.assert_equal(model(x), expected))
    child.daemon = True
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_run_node(monkeypatch):
    monkeypatch.setattr(onnx.defs, "onnx_opset_version", lambda: 99)  # as in a later onnx package
    node = helper.make_node("Add", ["a", "b"], ["sum"])
    assert nncc.backend.run_node(node, [np.int32([1, 2]), np.int32(5)])["sum"].tolist() == [6, 7]
    assert not nncc.backend.supports_device("CUDA")


def test_the_official_runner():
    names = [
        "add_bcast",
        "reshape_negative_dim",
        "top_k",
        "clip",
        "range_float_type_positive_delta",
        "conv_with_strides_padding",
        "if",
    ]
    with warnings.catch_warnings(action="ignore"):
        runner = onnx.backend.test.BackendTest(nncc.backend, __name__)
    result = unittest.TestResult()
    unittest.TestSuite(runner.tests(f"test_{name}_cpu") for name in names).run(result)
    assert (result.testsRun, result.errors, result.failures, result.skipped) == (len(names), [], [], [])
