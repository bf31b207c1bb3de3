"""Models with a state, and what onnxruntime gives for a stream of runs when the caller feeds that state back."""

import numpy as np
import onnx
from onnx import TensorProto, helper
from support import Net, session, write_data_set

MICROSOFT = "com.microsoft"
VOCABULARY = 40
CACHES = "-state=present.*=past.*"


class OpenNet(Net):
    """A Net whose inputs are declared without values, and which may use onnxruntime's operators."""

    def __init__(self, opset=21):
        super().__init__(opset)
        self.declared, self.results = [], []

    def declare(self, name, *dims, dtype=np.float32):
        self.declared.append(
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), dims)
        )
        return name

    def give(self, name, value):
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        self.results.append(helper.make_empty_tensor_value_info(name))
        return value

    def ints(self, *values):
        return self.constant(values, np.int64)

    def random(self, *shape):
        return self.rng.standard_normal(shape, np.float32)

    def finish(self):
        graph = helper.make_graph(self.nodes, "net", self.declared, self.results, self.weights)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid(MICROSOFT, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def rotation_tables(net, pairs, positions=160):
    angles = np.outer(np.arange(positions), 0.7 ** np.arange(pairs))
    return [net.constant(f(angles), np.float32) for f in (np.cos, np.sin)]


def genai_attention(net, qkv, pasts, heads, key_heads, size):
    last = net.Cast(net.Sub(net.ReduceSum("mask", net.ints(1), keepdims=0), net.ints(1)), to=TensorProto.INT32)
    total = net.Cast(net.Gather(net.Shape("mask"), net.constant(1)), to=TensorProto.INT32)
    inputs = [qkv, "", "", *pasts, last, total, *rotation_tables(net, size // 2)]
    options = {"num_heads": heads, "kv_num_heads": key_heads, "do_rotary": 1}
    return net.GroupQueryAttention(*inputs, outputs=3, domain=MICROSOFT, **options)


def split_projection(net, qkv, heads, key_heads, size):
    parts = net.Split(qkv, net.ints(heads * size, key_heads * size, key_heads * size), axis=2, outputs=3)
    return [net.Transpose(net.Reshape(x, net.ints(0, 0, -1, size)), perm=[0, 2, 1, 3]) for x in parts]


def merge_heads(net, y):
    return net.Reshape(net.Transpose(y, perm=[0, 2, 1, 3]), net.ints(0, 0, -1))


def torch_attention(net, qkv, pasts, heads, key_heads, size):
    """As PyTorch spells it: the caches are repeated for each head, and both queries and keys are scaled."""

    def length(x, axis):
        return net.Gather(net.Shape(x), net.constant(axis))

    def repeated(x):
        wide = net.Expand(net.Unsqueeze(x, net.ints(2)), net.ints(1, 1, heads // key_heads, 1, 1))
        return net.Reshape(wide, net.Concat(net.Shape(x, end=1), net.ints(heads), net.Shape(x, start=2), axis=0))

    q, *new = split_projection(net, qkv, heads, key_heads, size)
    k, v = (net.Concat(past, x, axis=2) for past, x in zip(pasts, new, strict=True))
    root = net.constant(size**-0.25, np.float32)
    scores = net.MatMul(net.Mul(q, root), net.Mul(net.Transpose(repeated(k), perm=[0, 1, 3, 2]), root))
    places = net.Unsqueeze(net.Range(length(pasts[0], 2), length(k, 2), net.constant(1)), net.ints(1))
    is_earlier = net.LessOrEqual(net.Range(net.constant(0), length(k, 2), net.constant(1)), places)
    visible = net.And(is_earlier, net.Unsqueeze(net.Cast("mask", to=TensorProto.BOOL), net.ints(1, 2)))
    bias = net.Where(visible, net.constant(0, np.float32), net.constant(-3e38, np.float32))
    return merge_heads(net, net.MatMul(net.Softmax(net.Add(scores, bias)), repeated(v))), k, v


def standard_attention(net, qkv, pasts, heads, key_heads, size):
    q, k, v = split_projection(net, qkv, heads, key_heads, size)
    y, *presents = net.Attention(q, k, v, "", *pasts, is_causal=1, outputs=3)
    return merge_heads(net, y), *presents


def decoder(attention, heads=6, key_heads=2, size=16, layers=2):
    """Takes ids and a mask, and gives logits. Its dimensions are batch, new and past."""
    net, width = OpenNet(23), 24
    x = net.Gather(net.weight(VOCABULARY, width), net.declare("ids", "batch", "new", dtype=np.int64))
    net.declare("mask", "batch", "past + new", dtype=np.int64)
    presents = {}
    for layer in range(layers):
        names = [f"{layer}.key", f"{layer}.value"]
        pasts = [net.declare(f"past.{name}", "batch", key_heads, "past", size) for name in names]
        normed = net.RMSNormalization(x, net.constant(np.full(width, 2), np.float32))
        qkv = net.MatMul(normed, net.weight(width, (heads + 2 * key_heads) * size))
        y, *caches = attention(net, qkv, pasts, heads, key_heads, size)
        presents |= zip(names, caches, strict=True)
        x = net.Add(x, net.Tanh(net.MatMul(y, net.weight(heads * size, width))))
    net.give("logits", net.MatMul(x, net.weight(width, VOCABULARY)))
    for name, cache in presents.items():
        net.give(f"present.{name}", cache)
    return net.finish()


def prompts(lengths, batch=1, past=0):
    """The inputs of a decoder for runs of these many tokens."""
    rng = np.random.default_rng(past)
    totals = past + np.cumsum(lengths)
    return [
        {"ids": rng.integers(0, VOCABULARY, (batch, new)), "mask": np.ones((batch, total), np.int64)}
        for new, total in zip(lengths, totals, strict=True)
    ]


def fed_back(model, runs, **sizes):
    """For each run, the outputs that are no state. Each output present.X becomes the input past.X, at first zeros."""
    peer = session(model)
    state = {}
    for value in model.graph.input:
        if value.name.startswith("past"):
            tensor = value.type.tensor_type
            shape = [dim.dim_value or sizes.get(dim.dim_param, 0) for dim in tensor.shape.dim]
            state[value.name] = np.zeros(shape, helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    for feeds in runs:
        results = dict(zip((y.name for y in model.graph.output), peer.run(None, feeds | state), strict=True))
        state = {name: results.pop(name.replace("past", "present")) for name in state}
        yield list(results.values())


def write_stream(folder, model, runs, expected, *flags):
    """A case for nncc-test, with a data set for each run."""
    for number, (feeds, results) in enumerate(zip(runs, expected, strict=True)):
        write_data_set(folder / f"test_data_set_{number}", feeds.values(), results)
    (folder / "flags").write_text(" ".join(flags))
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"
