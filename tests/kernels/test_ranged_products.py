"""Products, attention, norms and recurrent cells whose sizes vary: compiled once, and run from large sizes to small."""

import platform
import re

import numpy as np
import onnx
import pytest
from quantized import QuantizedNet
from support import check_cases, run, session, write_data_set

TOLERANCE = ("-rtol=1e-4", "-atol=1e-4")
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="these plans are for x86-64")

# The greatest sizes are worth sharing between threads. The others lie on both sides of the ends of tiles, panels and
# vectors, and each column ends at its lower bound. Only Z, which may be 0, is for what onnxruntime takes empty.
NAMES = "BTSZ"
SIZES = [
    *[(3, 70, 67, 66), (2, 49, 65, 33), (1, 33, 64, 48), (3, 25, 32, 17), (2, 19, 17, 16), (1, 13, 16, 15)],
    *[(1, 12, 15, 9), (2, 8, 9, 8), (1, 7, 8, 7), (1, 6, 7, 5), (1, 5, 4, 4), (1, 4, 3, 3), (1, 3, 2, 0)],
    *[(1, 2, 5, 1), (1, 1, 1, 2)],
]
CASES = {}


def case(*plans):
    def add(build):
        CASES[build.__name__] = (plans, build)
        return build

    return add


class RangedNet(QuantizedNet):
    """An input's shape may hold the letters of NAMES."""

    def __init__(self):
        super().__init__()
        self.shapes = {}

    def ranged(self, *shape, dtype=np.float32):
        name = self.feed(np.zeros([1] * len(shape), dtype))
        self.shapes[name] = shape
        return name

    def sample(self, name, sizes):
        shape, dtype = [sizes.get(size, size) for size in self.shapes[name]], self.feeds[name].dtype
        return self.rng.standard_normal(shape, np.float32) if dtype == np.float32 else self.integers(dtype, *shape)

    def dense(self, x, k, n):
        return self.Add(self.MatMul(x, self.constant(self.rng.standard_normal((k, n)) / k**0.5, "f")), self.weight(n))

    def shaped(self, x, *shape):
        return self.Reshape(x, self.constant(shape, np.int64))

    def write(self, folder, *outputs):
        model = self.model(*outputs)
        for declared in model.graph.input:
            for dim, size in zip(declared.type.tensor_type.shape.dim, self.shapes[declared.name], strict=True):
                setattr(dim, "dim_param" if isinstance(size, str) else "dim_value", size)
        runtime = session(model)
        for number, sizes in enumerate(SIZES):
            feeds = {name: self.sample(name, dict(zip(NAMES, sizes, strict=True))) for name in self.feeds}
            write_data_set(folder / f"test_data_set_{number:02}", feeds.values(), runtime.run(None, feeds))
        onnx.save(model, folder / "model.onnx")
        used = [(name, each) for name, each in zip(NAMES, zip(*SIZES, strict=True), strict=True) if self.names(name)]
        (folder / "flags").write_text(" ".join(f"-dim {name}={min(each)}..{max(each)}" for name, each in used))

    def names(self, letter):
        return any(letter in shape for shape in self.shapes.values())


@case("product", "attention, blocks")
def encoder(net):
    """A transformer's layer, with learned positions and a mask of its keys."""
    x, heads = net.ranged("B", "T", 48), 3
    length = net.Shape(x, start=1, end=2)
    positions = net.Slice(net.weight(70, 48), net.constant([0], np.int64), length)
    x = net.LayerNormalization(net.Add(x, positions), net.weight(48))
    q, k, v = (
        net.Transpose(net.shaped(net.dense(x, 48, 48), 0, 0, heads, 16), perm=perm)
        for perm in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    )
    scores = net.Add(net.Div(net.MatMul(q, k), net.constant(4, "f")), net.ranged("B", 1, 1, "T"))
    mixed = net.shaped(net.Transpose(net.MatMul(net.Softmax(scores), v), perm=[0, 2, 1, 3]), 0, 0, 48)
    return net.Add(net.dense(net.Relu(net.dense(mixed, 48, 70)), 70, 48), x)


@case("attention, blocks")
def causal_attention(net):
    net.opset = 23
    return net.Attention(net.ranged(1, 4, "T", 10), net.ranged(1, 2, "S", 10), net.ranged(1, 2, "S", 20), is_causal=1)


@case("packed at run time")
def three_sizes(net):
    return net.Add(net.MatMul(net.ranged("B", "T", "Z"), net.ranged("B", "Z", "S")), net.ranged("T", "S"))


@case("packed at run time")
def transposed_operands(net):
    return net.Gemm(net.ranged("S", "T"), net.ranged("Z", "S"), transA=1, transB=1)


@case("inner products")
def few_vectors(net):
    table = net.ranged("Z", 100)
    scores = net.Gemm(net.ranged("B", 100), table, transB=1)
    return net.Add(scores, net.ReduceSum(net.MatMul(net.ranged("T", "S"), net.ranged("S", 2))))


@case("reduced over rows")
def pooled_tokens(net):
    return net.ReduceSum(net.Relu(net.dense(net.ranged("B", "Z", 3), 3, 4100)), net.constant([1]))


@case("reduced over columns")
def best_scores(net):
    return net.ReduceMax(net.MatMul(net.weight(4100, 3), net.ranged("B", 3, "Z")), net.constant([2]))


@case("transpose")
def transpose(net):
    return net.Add(net.Transpose(net.ranged(3, "T", "Z"), perm=[0, 2, 1]), net.ranged(3, "Z", "T"))


@case("softmax", "normalize")
def lines(net):
    x = net.ranged("T", 3, "S")
    return net.Add(net.Softmax(x), net.InstanceNormalization(x, net.weight(3), net.weight(3)))


@case("int8")
def integer_weights(net):
    x = net.DequantizeLinear(net.ranged("B", "T", 45, dtype=np.uint8), *net.numbers(1 / 16, 131, np.uint8))
    return net.Add(net.MatMul(x, net.filters(45, 37, axis=1)), net.bias(37))


@case("int4 expanding")
def four_bit_weights_by_floats(net):
    codes, zeros = net.constant(net.integers(np.uint8, 37, 3, 8)), net.constant(net.integers(np.uint8, 37, 2))
    scales, sizes = net.constant(net.rng.standard_normal((37, 3)) / 64, "f"), {"K": 48, "N": 37, "block_size": 16}
    return net.MatMulNBits(net.ranged("B", "T", 48), codes, scales, zeros, domain="com.microsoft", **sizes)


@case("int8")
def integer_activations(net):
    shapes = [(2, "T", "S"), (2, "S", "Z")]
    return net.MatMul(
        *(net.DequantizeLinear(net.ranged(*s, dtype=np.int8), *net.numbers(1 / 16, 3, "b")) for s in shapes)
    )


@case("int8")
def quantized_at_run_time(net):
    x, scale, zero = net.DynamicQuantizeLinear(net.ranged("B", "T", 40), outputs=3)
    sums = net.MatMulInteger(x, net.constant(net.integers(np.int8, 40, 35) // 2), zero)
    return net.Mul(net.Cast(sums, to=onnx.TensorProto.FLOAT), scale)


@case("expanding")
def narrow_weights(net):
    return net.MatMul(net.ranged("B", "Z", 40), net.filters(40, 35, axis=1))


@case("in blocks")
def weights_in_blocks(net):
    """Whole activations whose largest is 127 are their own rounding, so any engine gets these results."""
    x = net.Cast(
        net.Max(net.ranged("B", "T", 9, 31, dtype=np.int8), net.constant(-127, "b")), to=onnx.TensorProto.FLOAT
    )
    x = net.shaped(net.Pad(x, net.constant([0, 0, 0, 0, 0, 0, 0, 1], np.int64), net.constant(127, "f")), 0, 0, 288)
    codes, scales = net.constant(net.integers(np.uint8, 35, 9, 16)), net.constant(np.full((35, 9), 2**-12), "f")
    return net.MatMulNBits(x, codes, scales, domain="com.microsoft", K=288, N=35, block_size=32, accuracy_level=4)


@case("product")
def recurrent(net):
    weights = net.weight(1, 80, 12), net.weight(1, 80, 20), net.weight(1, 160)
    return net.LSTM(net.ranged("T", "B", 12), *weights, hidden_size=20)


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranged_products")
    for name, (_, build) in CASES.items():
        net = RangedNet()
        net.write(folder / name, build(net))
    return folder


def dump(case, what):
    flags = (case / "flags").read_text().split()
    return run("nncc", what, "-backend=CPU", "-mcpu=haswell", *flags, case / "model.onnx").stdout


@on_x86
def test_each_case_reaches_its_kernels(cases):
    for name, (plans, _) in CASES.items():
        text = dump(cases / name, "-dump-ir")
        assert [plan for plan in plans if plan not in text] == [], name


@pytest.mark.parametrize("flag", ["-Os", "-threads=3"])
def test_objects(cases, flag):
    check_cases(cases, flag, *TOLERANCE, backends=["CPU"])


@on_x86
@pytest.mark.parametrize(
    ("name", "compiler", "cpu"), [("transpose", "gcc", "haswell"), ("lines", "clang-19", "skylake-avx512")]
)
def test_masks_in_generated_c(cases, name, compiler, cpu, monkeypatch):
    monkeypatch.setenv("CC", compiler)
    check_cases(cases / name, f"-mcpu={cpu}", *TOLERANCE, backends=["C"])


def innermost_loops(text):
    """The lines of each loop that holds no other."""
    open_loops = []
    for line in text.splitlines():
        indent = len(line) - len(line.lstrip())
        if open_loops and open_loops[-1][0] == indent:
            body = open_loops.pop()[1]
            if not any(inner.lstrip().startswith("for ") for inner in body):
                yield body
        for _, body in open_loops:
            body.append(line)
        if line.lstrip().startswith("for "):
            open_loops.append((indent, []))


@on_x86
def test_no_innermost_loop_divides_by_a_variable(cases):
    text = dump(cases / "encoder", "-dump-loops") + dump(cases / "causal_attention", "-dump-loops")
    text = re.sub(r": f32\w* = \S+ / \S+", "", text)  # of floats
    divides = re.compile(r" [/%] \(*[a-z]\w*\.\d")
    loops = list(innermost_loops(text))
    assert len(loops) > 20 and divides.search(text)
    assert [line for body in loops for line in body if divides.search(line)] == []
