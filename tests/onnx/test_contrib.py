"""onnxruntime's own operators, against onnxruntime. Each is compiled for fixed sizes, and for ranges."""

import numpy as np
import onnx
import pytest
from streams import MICROSOFT, OpenNet, rotation_tables, write_stream
from support import check_cases, reference, run

SIZES = ({"B": 2, "S": 5, "P": 3}, {"B": 1, "S": 1, "P": 9})
RANGES = ("-dim=B=1..2", "-dim=S=1..9", "-dim=P=0..9")
CASES = []


class Case(OpenNet):
    def __init__(self):
        super().__init__(17)
        self.makers = {}

    def made(self, make, *dims, dtype=np.float32):
        """An input, which `make` gives from its shape and the sizes."""
        name = self.declare(f"x{len(self.makers)}", *dims, dtype=dtype)
        self.makers[name] = lambda n: np.asarray(make([eval(str(dim), {}, n) for dim in dims], n), dtype)
        return name

    def floats(self, *dims):
        return self.made(lambda shape, _: self.random(*shape), *dims)

    def integers(self, low, high, *dims, dtype=np.int32):
        return self.made(lambda shape, _: self.rng.integers(low, high, shape), *dims, dtype=dtype)

    def bytes(self, *shape, dtype=np.int8):
        """Of 7 bits, since onnxruntime's sums of pairs saturate on some processors."""
        return self.constant(self.rng.integers(-63, 64, shape) + (dtype == np.uint8) * 64, dtype)

    def scales(self, *shape):
        return self.constant(self.rng.uniform(0.002, 0.006, shape), np.float32)

    def mask(self, *dims):
        """Some key is always visible."""
        return self.made(lambda s, _: (self.rng.random(s) < 0.6) | (np.arange(s[-1]) == 0), *dims, dtype=np.int32)

    def lengths(self):
        return self.made(lambda shape, n: self.rng.integers(1, n["S"] + 1, shape), "B", dtype=np.int32)

    def op(self, name, *inputs, **attributes):
        return getattr(self, name)(*inputs, domain=MICROSOFT, **attributes)


def case(build):
    CASES.append(build)
    return build


@case
def activations(n):
    x, bias = n.floats("B", "S", 9), n.weight(9)
    yield from (n.op("Gelu", x), n.op("BiasGelu", x, bias), n.op("FastGelu", x), n.op("FastGelu", x, bias))
    yield from (n.op("QuickGelu", x), n.op("QuickGelu", x, alpha=1.0))


@case
def fused_layers(n):
    image, rows = n.floats("B", 3, 6, 6), n.floats("S", 7)
    for name, params in (("Relu", []), ("LeakyRelu", [0.2]), ("Clip", [-0.1, 0.4]), ("HardSigmoid", [0.3, 0.4])):
        options = {"activation": name, "pads": [1] * 4} | ({"activation_params": params} if params else {})
        yield n.op("FusedConv", image, n.weight(3, 3, 3, 3), n.weight(3), image, **options)
    for name, params in (("Tanh", {}), ("Elu", {"alpha": 0.7}), ("Selu", {"alpha": 1.5, "gamma": 1.1})):
        options = {f"activation_{key}": value for key, value in params.items()}
        yield n.op("FusedGemm", rows, n.weight(4, 7), n.weight(4), activation=name, transB=1, alpha=0.5, **options)
    a, b = n.floats("S", "B", 4), n.floats("B", "S", 4)
    yield n.op("FusedMatMul", a, b, transBatchA=1, transB=1, alpha=0.3)
    yield n.op("FusedMatMul", b, a, transA=1, transBatchB=1)
    yield n.op("FusedMatMul", a, a, transA=1, transBatchA=1, transBatchB=1)


@case
def inverse(n):
    def shuffled(shape, _):
        return (0.3 * n.random(*shape) + 3 * np.eye(shape[-1]))[:, ::-1]

    yield n.op("Inverse", n.made(shuffled, "B", "S", "S"))


@case
def norms(n):
    x, skip = n.floats("B", "S", 12), n.floats(1, "S", 12)
    gamma, beta, bias = (n.weight(12) for _ in range(3))
    yield n.op("SkipLayerNormalization", x, skip, gamma, beta, bias, epsilon=0.1)
    yield n.op("SkipLayerNormalization", x, skip, gamma)
    y, _, _, total = n.op("SkipSimplifiedLayerNormalization", x, n.Neg(skip), gamma, bias, outputs=4)
    n.nodes[-1].output[1:3] = ["", ""]
    yield from (y, total, n.SimplifiedLayerNormalization(x, gamma, epsilon=0.2, stash_type=1))


@case
def embeddings(n):
    words, segments, mask = n.integers(0, 11, "B", "S"), n.integers(0, 2, "B", "S"), n.mask("B", "S")
    tables, norm = [n.weight(rows, 8) for rows in (11, 9, 2)], [n.weight(8), n.weight(8)]
    yield from n.op("EmbedLayerNormalization", words, segments, *tables, *norm, mask, outputs=3, epsilon=1e-5)
    inputs = [words, "", *tables[:2], "", *norm, "", n.integers(0, 9, 1, "S")]
    yield from n.op("EmbedLayerNormalization", *inputs, outputs=2, mask_index_type=0)
    codes = [n.bytes(*shape, dtype=np.uint8) for shape in ((11, 8), (9, 8), (2, 8), (8,), (8,))]
    grids = [n.scales() for _ in codes] + [n.bytes(dtype=np.uint8) for _ in codes]
    yield from n.op("QEmbedLayerNormalization", words, segments, *codes, mask, *grids, outputs=2, epsilon=1e-5)


@case
def quantised_products(n):
    x, codes = n.floats("B", "S", 10), n.integers(0, 256, "B", "S", 10, dtype=np.uint8)
    yield n.op("DynamicQuantizeMatMul", x, n.bytes(10, 6), n.scales(6), n.constant([0] * 6, np.int8), n.weight(6))
    yield n.op("DynamicQuantizeMatMul", x, n.bytes(10, 6, dtype=np.uint8), n.scales(), n.constant(60, np.uint8))
    zero = n.constant(120, np.uint8)
    yield n.op("MatMulIntegerToFloat", codes, n.bytes(10, 6), n.scales(1), n.scales(6), zero, "", n.weight(6))
    inputs = [codes, n.bytes(10, 24), n.weight(24), n.constant(0.01, np.float32), n.scales(24), n.lengths(), zero]
    yield n.op("QAttention", *inputs, n.constant([0] * 24, np.int8), num_heads=2)


@case
def quantised_lstm(n):
    grids = [n.scales(2, 16), n.constant(np.zeros((2, 16)), np.int8), n.scales(2), n.constant([0, 0], np.int8)]
    inputs = [n.floats("S", "B", 3), n.bytes(2, 3, 16), n.bytes(2, 4, 16), n.weight(2, 32), "", n.floats(2, "B", 4)]
    yield from n.op("DynamicQuantizeLSTM", *inputs, "", "", *grids, hidden_size=4, direction="bidirectional", outputs=3)


@case
def attention(n):
    layer = [n.floats("B", "S", 10), n.weight(10, 24), n.weight(24)]
    spans = n.made(lambda _, s: [s["S"]] * s["B"] + [s["S"] // 2] * s["B"], "2*B", dtype=np.int32)
    for mask in ("", n.lengths(), spans, n.mask("B", "S"), n.mask("B", "S", "S")):
        yield n.op("Attention", *layer, mask, num_heads=2, mask_filter_value=-3.0)
    yield n.op(
        "Attention", *layer, "", "", n.floats(1, 2, "S", "S"), num_heads=2, qkv_hidden_sizes=[6, 6, 12], scale=0.9
    )
    past = n.floats(2, "B", 2, "P", 4)
    yield from n.op("Attention", *layer, n.mask("B", "P+S"), past, num_heads=2, unidirectional=1, outputs=2)


@case
def multi_head_attention(n):
    q, k, v, bias = (*(n.floats("B", "S", 8) for _ in range(3)), n.weight(24))
    pasts = [n.floats("B", 2, "P", 4) for _ in "kv"]
    yield n.op("MultiHeadAttention", q, n.floats("B", "P", 8), n.floats("B", "P", 6), n.weight(22), num_heads=2)
    yield n.op("MultiHeadAttention", q, k, v, "", n.lengths(), n.floats("B", 1, "S", "S"), num_heads=4, scale=0.2)
    yield n.op("MultiHeadAttention", q, *pasts, bias, num_heads=2)
    inputs = [q, k, v, bias, n.mask("B", "P+S"), "", *pasts]
    yield from n.op("MultiHeadAttention", *inputs, num_heads=2, unidirectional=1, outputs=3)


@case
def rotary_embedding(n):
    x, heads = n.floats("B", "S", 16), n.floats("B", 3, "S", 8)
    places, start = n.integers(0, 50, "B", "S", dtype=np.int64), n.integers(1, 50, 1, dtype=np.int64)
    yield n.op("RotaryEmbedding", x, places, *rotation_tables(n, 4), scale=2.0)
    yield n.op("RotaryEmbedding", x, start, *rotation_tables(n, 2), num_heads=2, rotary_embedding_dim=4, interleaved=1)
    yield n.op("RotaryEmbedding", heads, places, *rotation_tables(n, 4))


def group_inputs(n):
    """Each sequence after the first has two keys fewer, and so writes over a part of its past."""
    mask = n.floats("B", "P+S")
    total = n.Cast(n.Gather(n.Shape(mask), n.constant(1)), to=onnx.TensorProto.INT32)
    last = n.made(lambda _, s: [s["P"] + s["S"] - 1 - 2 * i for i in range(s["B"])], "B", dtype=np.int32)
    return [*(n.floats("B", 2, "P", 16) for _ in "kv"), last, total]


@case
def group_query_attention(n):
    heads = {"num_heads": 4, "kv_num_heads": 2}
    separate, packed = [n.floats("B", "S", width) for width in (64, 32, 32)], [n.floats("B", "S", 128), "", ""]
    cache, tables = group_inputs(n), rotation_tables(n, 8)
    yield from n.op("GroupQueryAttention", *separate, *cache, outputs=3, scale=0.0, **heads)
    yield from n.op("GroupQueryAttention", *packed, *cache, *tables, outputs=3, do_rotary=1, softcap=1.5, **heads)
    options = {"do_rotary": 1, "rotary_interleaved": 1, "local_window_size": 3}
    yield from n.op("GroupQueryAttention", *packed, *cache, *tables, outputs=3, **options, **heads)
    yield n.op("GroupQueryAttention", *packed, *cache, outputs=3, causal=0, **heads)[0]
    bias = n.floats("B", 1, "S", "P+S")
    yield n.op("GroupQueryAttention", *packed, *cache, "", "", "", bias, outputs=3, **heads)[0]


def finished(build):
    net = Case()
    for number, value in enumerate(list(build(net))):
        net.give(f"y{number}", value)
    return net, net.finish()


@pytest.mark.parametrize("build", CASES)
def test_against_onnxruntime(tmp_path, build):
    net, model = finished(build)
    sizes = SIZES if build is not group_query_attention else ({"B": 1, "S": 5, "P": 3}, {"B": 2, "S": 1, "P": 9})
    runs = [{name: make(each) for name, make in net.makers.items()} for each in sizes]
    expected = [reference(model, feeds) for feeds in runs]
    named = {dim.dim_param for value in model.graph.input for dim in value.type.tensor_type.shape.dim}
    write_stream(tmp_path / "ranges", model, runs, expected, *(flag for flag in RANGES if flag[5] in named))
    fixed = (f"-dim={name}={size}" for name, size in sizes[0].items() if name in named)
    write_stream(tmp_path / "fixed", model, runs[:1], expected[:1], *fixed)
    check_cases(tmp_path, "-verify", backends=["Interpreter"])
    check_cases(tmp_path / "ranges", backends=["CPU"])


@pytest.mark.parametrize(
    ("extra", "attributes", "message"),
    [
        (4, {}, "its input 11, for sinks"),
        (None, {"smooth_softmax": 1}, "smooth_softmax is not supported"),
        (None, {"k_quant_type": "PER_TENSOR"}, "k_quant_type is 'PER_TENSOR'"),
        (None, {"do_rotary": 1}, "both tables"),
        (None, {"kv_num_heads": 3}, "does not split into 10 heads"),
        (None, {"local_window_size": 0}, "local_window_size must be"),
    ],
)
def test_what_is_not_computed_is_refused(tmp_path, extra, attributes, message):
    def build(n):
        inputs = [n.floats("B", "S", 128), "", "", *group_inputs(n), *([""] * extra + [n.weight(4)] if extra else [])]
        yield n.op("GroupQueryAttention", *inputs, **{"num_heads": 4, "kv_num_heads": 2} | attributes)

    onnx.save(finished(build)[1], tmp_path / "model.onnx")
    assert message in run("nncc", tmp_path / "model.onnx", *RANGES, "-dump-graph", status=1).stderr
