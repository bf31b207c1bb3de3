"""The workspace grows no faster than it must, and -Os never needs more of it than -O2."""

import re
from functools import partial

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator
from support import Net, check_cases, run, write_case

from kernels.layers import build_case, conv


def size_of(what, folder, model, *flags):
    onnx.save(model, folder / "net.onnx")
    run("nncc", folder / "net.onnx", "-emit-c", "-weights=separate", "-o", folder / "net.c", *flags)
    return int(re.search(rf"NET_{what}_SIZE\s+(\d+)", (folder / "net.h").read_text())[1])


workspace = partial(size_of, "WORKSPACE")


def batch_of_images():
    net = Net()
    y = net.input(8, 3, 96, 96)
    for channels in (3, 16, 16, 16):
        y = conv(net, y, channels, 16, (3, 3), pads=[1] * 4)
    return net.model(net.GlobalAveragePool(y))


def joined_branches():
    """Parts that are written in place are not in memory twice."""
    net = Net()
    x = net.input(1, 4096)
    return net.model(net.Softmax(net.Concat(net.Softmax(x), net.Softmax(net.Neg(x)), axis=1)))


def nested_concats():
    net, outputs = build_case("nested_concats_0")
    return net.model(*outputs)


@pytest.mark.parametrize("build", [batch_of_images, joined_branches, nested_concats])
def test_os_needs_no_more_than_o2(tmp_path, build):
    assert 0 < workspace(tmp_path, build(), "-Os") <= workspace(tmp_path, build(), "-O2")


def attention(length, dtype=np.float32, mask=None, key_heads=2, layers=1, **attributes):
    net = Net(opset=25)

    def random(*shape):
        return net.feed(net.rng.standard_normal(shape).astype(dtype))

    y, keys, values = random(1, length, 16), random(1, length, 8 * key_heads), random(1, length, 8 * key_heads)
    masks = {
        None: lambda: [],
        "bool": lambda: [net.feed(net.rng.random((length, length)) < 0.8)],
        "added": lambda: [random(1, 1, length, length)],
        "short": lambda: [random(length, length - 3)],
        "padding": lambda: ["", "", "", net.feed(np.array([length - 5]))],
    }[mask]()
    for _ in range(layers):
        y = net.Attention(y, keys, values, *masks, q_num_heads=2, kv_num_heads=key_heads, **attributes)
    return net, y


def spelled_attention(length, dtype=np.float32):
    """As exporters write it: a padding mask is joined with a causal one and inverted, and NaNs are guarded."""
    net = Net()
    q, k, v = (net.feed(net.rng.standard_normal((1, 2, length, 8)).astype(dtype)) for _ in range(3))
    places = net.Range(net.constant(0), net.constant(length), net.constant(1))
    causal = net.LessOrEqual(places, net.Unsqueeze(places, net.constant([1])))
    present = net.Expand(net.feed(np.arange(length) < length - 5), net.constant([1, 1, length, length]))
    allowed = net.Cast(net.And(causal, present), to=onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
    bias = net.Mul(net.Sub(net.constant(1, dtype), allowed), net.constant(-1e4, dtype))
    weights = net.Softmax(net.Add(net.MatMul(q, net.Transpose(k, perm=[0, 1, 3, 2])), bias))
    return net, net.MatMul(net.Where(net.IsNaN(weights), net.constant(0, dtype), weights), v)


def triangle_attention(length):
    """The mask is cut from a tensor that is filled with one value."""
    net = Net()
    q, k, v = (net.input(1, 2, length, 8) for _ in range(3))
    hidden = net.Trilu(net.Expand(net.constant(True, bool), net.constant([length, length])), net.constant(1))
    scores = net.Where(hidden, net.constant(-np.inf, np.float32), net.MatMul(q, net.Transpose(k, perm=[0, 1, 3, 2])))
    return net, net.MatMul(net.Softmax(scores), v)


def learned_attention(length, key_shape, value_shape):
    """The keys and the values are weights, of which only one has a matrix for each head."""
    net = Net()
    scores = net.MatMul(net.input(2, length, 8), net.weight(*key_shape, 8, length))
    return net, net.MatMul(net.Softmax(scores), net.weight(*value_shape, length, 8))


ATTENTIONS = {
    "causal": lambda n: attention(n, is_causal=1),
    "causal in two layers": lambda n: attention(n, is_causal=1, layers=2),
    "bool mask": lambda n: attention(n, mask="bool"),
    "added mask and causal": lambda n: attention(n, mask="added", is_causal=1, softcap=5.0),
    "short mask": lambda n: attention(n, mask="short"),
    "padding and causal": lambda n: attention(n, mask="padding", is_causal=1),
    "one key head": lambda n: attention(n, key_heads=1, is_causal=1),
    "window": lambda n: attention(n, left_window_size=9, right_window_size=4),
    "triangle": triangle_attention,
    "shared keys": lambda n: learned_attention(n, (), (2,)),
    "shared values": lambda n: learned_attention(n, (2,), ()),
    "float16": lambda n: attention(n, np.float16, "added"),
    "float64": lambda n: attention(n, np.float64, "bool", is_causal=1),
    "float64 softmax": lambda n: attention(n, is_causal=1, softmax_precision=TensorProto.DOUBLE),
    "spelled out": spelled_attention,
    "spelled out in float16": lambda n: spelled_attention(n, np.float16),
    "spelled out in float64": lambda n: spelled_attention(n, np.float64),
}


@pytest.mark.parametrize("name", ATTENTIONS)
def test_attention_is_linear_in_the_sequence(tmp_path, name):
    length = 2048
    net, y = ATTENTIONS[name](length)
    for what, level in (("WORKSPACE", "-O2"), ("WORKSPACE", "-Os"), ("WEIGHTS", "-O2")):
        assert size_of(what, tmp_path, net.model(y), level) < length**2 / 4  # a stored mask has a byte for each score


def test_attention_with_inlined_masks_is_right(tmp_path):
    for number, (name, build) in enumerate(ATTENTIONS.items()):
        net, y = build(45)
        model = net.model(y)
        folder = tmp_path / ("half" if "float16" in name else "full") / str(number)
        write_case(folder, model, net.feeds.values(), ReferenceEvaluator(model).run(None, net.feeds))
    for flag in ("-Os", "-threads=2"):
        check_cases(tmp_path / "full", flag, "-rtol=1e-4", "-atol=1e-5", backends=["CPU"])
        check_cases(tmp_path / "half", flag, "-rtol=1e-2", "-atol=1e-2", backends=["CPU"])
