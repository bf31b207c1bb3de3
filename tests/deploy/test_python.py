"""The Python module, from its source and with the built compiler."""

import multiprocessing
import pickle
import sys
import unittest
import warnings
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx.backend.test
import pytest
from deploy.common import DIGITS, cnn
from onnx import TensorProto, helper
from support import BUILD, ROOT, Net, reference

sys.path.insert(0, str(ROOT / "tools/python"))
import nncc
import nncc.backend


@pytest.fixture(autouse=True)
def built_compiler(monkeypatch):
    monkeypatch.setenv("NNCC", str(BUILD / "bin/nncc"))


def pictures(count):
    return np.random.default_rng(0).random((count, 1, 1, 8, 8), np.float32)


def test_repr_escapes_names():
    net = Net()
    assert "(a\\x1b[2J: float32[1])" in repr(nncc.compile(net.model(net.Neg(net.input(1, name="a\x1b[2J")))))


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


def test_a_model_survives_a_fork():
    model = nncc.compile(DIGITS, threads=2)
    x = pictures(1)[0]
    expected = model(x)
    child = multiprocessing.get_context("fork").Process(target=lambda: np.testing.assert_equal(model(x), expected))
    child.daemon = True
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_run_node():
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
