"""The Python module with sizes that vary."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto
from ranged import RangedNet, assert_close, encoder, scanner
from support import BUILD, ROOT

sys.path.insert(0, str(ROOT / "tools/python"))
import nncc
import nncc._on_demand


@pytest.fixture(autouse=True)
def built_compiler(monkeypatch):
    monkeypatch.setenv("NNCC", str(BUILD / "bin/nncc"))


@pytest.fixture
def builds(monkeypatch):
    """The inputs of each model that a session compiles."""
    compiled = []

    def compile_and_note(*arguments, **keywords):
        model = nncc.compile(*arguments, **keywords)
        compiled.append(" ".join(info.shape_text() for info in model.inputs))
        return model

    monkeypatch.setattr(nncc._on_demand, "compile", compile_and_note)
    return compiled


def test_outputs_have_their_actual_shapes():
    net = encoder()
    model = nncc.compile(net.proto, dims={"batch": (1, 3), "length": (1, 40, 12)}, threads=2)
    assert (model.inputs[0].min_shape, model.inputs[0].shape, model.outputs[1].min_shape) == ((1, 1), (3, 40), None)
    assert repr(model).endswith("-> (states: float32[1..3, 1..40, 24], peaks: float32[24])>")
    samples = [net.sample(batch=1 + length % 3, length=length) for length in (40, 1, 17, 8, 39, 2)]
    with ThreadPoolExecutor(3) as executor:
        results = list(executor.map(pickle.loads(pickle.dumps(model)).run, samples))
    for feeds, outputs in zip(samples, results, strict=True):
        assert_close(outputs, net.expected(feeds))


def test_a_shape_may_hold_names():
    net = scanner()
    shapes, dims = {"image": ("n", 3, "extent", "extent")}, {"n": (0, 2), "extent": [1, 9]}
    model = nncc.compile(net.proto, input_shapes=shapes, dims=dims)
    feeds = net.sample(height=6, width=6)
    assert_close(model.run(feeds), net.expected(feeds))
    assert model(feeds["image"][:0]).shape == (0, 5, 2, 2)
    for sizes, message in [
        ({"height": 10, "width": 10}, r"'image' takes the shape \[0..2, 3, 1..9, 1..9\], not \[2, 3, 10, 10\]"),
        ({"height": 5, "width": 6}, r"\[2, 3, 5, 6\]}: a size is at odds with another"),
        ({"height": 2, "width": 2}, "or with a layer"),
    ]:
        with pytest.raises(nncc.SizeError, match=message):
            model.run(net.sample(**sizes))
    assert_close(model.run(feeds), net.expected(feeds))


def test_wrong_ranges():
    for size, error, message in [((1, 2, 3, 4), ValueError, "low, high"), ((5, 2), nncc.CompileError, "holds no size")]:
        with pytest.raises(error, match=message):
            nncc.compile(encoder().proto, dims={"batch": size, "length": 4})


def test_a_narrow_output():
    net = RangedNet(n=(1, 9))
    net.finish(y=net.Cast(net.input("n"), to=TensorProto.BFLOAT16))
    y = nncc.compile(net.proto, dims=net.ranges)([1.5, -2, 3])
    assert (y.dtype, y.tolist()) == (ml_dtypes.bfloat16, [1.5, -2, 3])


def test_a_session_widens_one_build(builds):
    net = encoder()
    session = nncc.InferenceSession(net.proto.SerializeToString())
    for batch, length in [(1, 5), (1, 7), *((1, length) for length in range(1, 40, 3)), (2, 64), (1, 1), (3, 100)]:
        feeds = net.sample(batch=batch, length=length)
        assert_close(session.run(None, feeds), net.expected(feeds))
    assert builds == [
        "[1, 5] [1, 5, 1]",
        "[1, 1..16] [1, 1..16, 1]",
        "[1, 1..64] [1, 1..64, 1]",
        "[1..16, 1..128] [1..16, 1..128, 1]",
    ]


def test_a_session_parts_axes_that_were_equal_by_chance(builds):
    net = RangedNet(n=(1, 1))
    net.finish(y=net.Neg(net.input("n", "n")))
    session = nncc.InferenceSession(net.proto.SerializeToString())
    for shape in [(2, 2), (3, 3), (4, 4), (3, 5), (0, 5), (7, 1)]:
        np.testing.assert_array_equal(session.run(None, {"x0": np.ones(shape, "f")})[0], -np.ones(shape))
    assert builds == ["[2, 2]", "[1..16, 1..16]", "[1..16, 1..16]", "[0..16, 1..16]"]


def test_a_session_compiles_each_shape_of_a_model_that_takes_no_range(builds):
    net = RangedNet(n=(1, 1))
    x = net.input("n", 3)
    ones = net.Expand(net.constant(1), net.Shape(x, end=1))
    net.finish(y=net.Reshape(net.ReduceSum(x), ones))  # its rank is n
    session = nncc.InferenceSession(net.proto.SerializeToString())
    for n in (1, 2, 3, 2, 3):
        feeds = net.sample(n=n)
        assert_close(session.run(None, feeds), net.expected(feeds))
    assert builds == ["[1, 3]", "[2, 3]", "[3, 3]"]


def test_a_session_that_is_given_ranges_compiles_at_once(builds):
    net = encoder()
    session = nncc.InferenceSession(net.proto.SerializeToString(), options=net.flags)
    assert builds == ["[1..3, 1..40] [1..3, 1..40, 1]"]
    for length in (3, 40):
        feeds = net.sample(length=length)
        assert_close(session.run(None, feeds), net.expected(feeds))
    assert len(builds) == 1


def counter():
    """Counts up to the sum of its input, as a voice does to the sum of its durations."""
    net = RangedNet(n=(1, 9))
    total = net.ReduceSum(net.input(1, "n", below=5), keepdims=0)
    return net.finish(y=net.Range(net.constant(0), total, net.constant(1), name="frames"))


@pytest.mark.parametrize("max_size", [20, {"frames_0": 20}])
def test_a_size_that_the_data_decides(max_size):
    model = nncc.compile(counter().proto, dims={"n": (1, 9)}, max_size=max_size)
    assert [model([durations]).tolist() for durations in ([2, 1], [0], [20])] == [[0, 1, 2], [], list(range(20))]
    with pytest.raises(nncc.SizeError, match="past max_size"):
        model([[20, 1]])


def test_a_session_finds_a_bound_for_a_size_that_the_data_decides(builds):
    session = nncc.InferenceSession(counter().proto.SerializeToString())
    for total in (5, 7, 3000, 9):
        np.testing.assert_array_equal(session.run(None, {"x0": [[total, 0]]})[0], np.arange(total))
    assert len(builds) == 2
    with pytest.raises(nncc.SizeError):
        session.run(None, {"x0": [[1 << 30, 0]]})
