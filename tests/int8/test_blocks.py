"""Weights that are quantised by blocks: onnxruntime's operators for them, -quantize-weights, and tied matrices."""

import re

import numpy as np
import pytest
from deploy.common import HERE, check_printed, compile_cases
from onnx import TensorProto, helper
from support import Net, check_cases, reference, run, write_case

TOLERANCE = ("-rtol=1e-4", "-atol=1e-4")
MICROSOFT = "com.microsoft"


def packed(codes, bits):
    """The last axis in bytes, lowest field first, and filled up to a whole byte."""
    per_byte = 8 // bits
    codes = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % per_byte)])
    fields = codes.reshape(*codes.shape[:-1], -1, per_byte) << bits * np.arange(per_byte)
    return fields.sum(-1).astype(np.uint8)


def rounded_by_block(x, block):
    """What int8 keeps of each block of the last axis."""
    k = x.shape[-1]
    blocks = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, -k % block)]).reshape(*x.shape[:-1], -1, block)
    largest = np.maximum(np.abs(blocks).max(-1, keepdims=True), np.float32(1e-30))
    steps = np.rint(blocks * (np.float32(127) / largest))
    return (steps * (largest.astype(np.float64) / 127)).reshape(*x.shape[:-1], -1)[..., :k]


class Matrix:
    """Random weights [n, k], and the operands that hold them."""

    def __init__(self, net, n, k, bits=4, block=32, zeros=None, short_scales=False):
        self.net, self.n, self.k, self.bits, self.block = net, n, k, bits, block
        blocks = -(-k // block)
        codes = net.rng.integers(0, 2**bits, (n, blocks, block))
        scales = (net.rng.standard_normal((n, blocks)) / 2**bits / np.sqrt(k)).astype(np.float32)
        scales = (scales.view(np.uint32) & 0xFFFF0000).view(np.float32) if short_scales else scales
        points = net.rng.integers(0, 2**bits, (n, blocks)) if zeros else np.full((n, blocks), 2 ** (bits - 1))
        points = points + 0.3 if zeros == "float" else points
        self.values = ((codes - points[..., None]) * scales[..., None]).reshape(n, -1)[:, :k]
        self.codes, self.scales = net.constant(packed(codes, bits)), net.constant(scales)
        self.zeros = ""
        if zeros:
            self.zeros = net.constant(points, np.float32) if zeros == "float" else net.constant(packed(points, bits))

    def times(self, x, *more, level=4):
        sizes = {"K": self.k, "N": self.n, "bits": self.bits, "block_size": self.block}
        operands = (x, self.codes, self.scales, self.zeros, *more)
        return self.net.MatMulNBits(*operands, domain=MICROSOFT, accuracy_level=level, **sizes)

    def rows(self, indices):
        table = self.net.Reshape(self.codes, self.net.constant([self.n, -1], np.int64))
        operands = (table, indices, self.scales, self.zeros)
        return self.net.GatherBlockQuantized(*operands, domain=MICROSOFT, bits=self.bits, block_size=self.block)


# The rows, and the arguments of a Matrix.
PRODUCTS = [
    (1, (70, 96)),
    (11, (53, 64, 4, 32, None, True)),
    (7, (9, 100, 4, 16, "packed")),
    (5, (100, 256, 4, 128, "float")),
    (9, (35, 96, 8)),
    (2, (3, 40, 8, 64, "packed", True)),
    (3, (20, 64, 2)),
    (40, (130, 160)),
]
FEW_ROWS = [(2, (21, 256, 4, 128, "float")), (1, (19, 32, 2, 16, "packed"))]


@pytest.fixture(scope="module")
def rounded_products(tmp_path_factory):
    folder = tmp_path_factory.mktemp("blocks")
    net, outputs, expected = Net(), [], []
    for rows, arguments in PRODUCTS:
        w = Matrix(net, *arguments)
        x, bias = net.input(1, rows, w.k), net.rng.standard_normal(w.n).astype(np.float32)
        net.feeds[x][0, 0, : w.block] = 0
        outputs.append(net.Relu(w.times(x, "", net.constant(bias))))
        expected.append(np.maximum(rounded_by_block(net.feeds[x], w.block) @ w.values.T + bias, 0).astype(np.float32))
    write_case(folder, net.model(*outputs), net.feeds.values(), expected)
    return folder


@pytest.mark.parametrize("flag", ["-O2", "-Os", "-threads=3"])
def test_activations_are_rounded_by_block(rounded_products, flag):
    check_cases(rounded_products, flag, *TOLERANCE, **({} if flag == "-O2" else {"backends": ["CPU"]}))


@pytest.mark.parametrize(
    ("triple", "flags", "emulator", "instruction"),
    [
        ("aarch64-linux-gnu", "-mcpu=cortex-a76", "qemu-aarch64 -cpu cortex-a76", r"sdot.*4b\[3\]"),
        ("aarch64-linux-gnu", "-mcpu=cortex-a53", "qemu-aarch64 -cpu cortex-a53", "mlal"),
        ("arm-linux-gnueabihf", "-Os", "qemu-arm -cpu cortex-a9,neon=off", "smlad"),
        ("riscv64-linux-gnu", "", "qemu-riscv64", "mul"),
        ("x86_64-linux-gnu", "-mcpu=core2", "qemu-x86_64 -cpu core2duo", "pmaddubsw.*xmm"),
        ("x86_64-linux-gnu", "-mcpu=cascadelake", None, "vpdpbusd.*zmm"),
        ("x86_64-linux-gnu", "-mcpu=skylake-avx512", None, "vpmaddubsw.*zmm"),
    ],
)
def test_each_instruction(rounded_products, tmp_path, triple, flags, emulator, instruction):
    """What qemu cannot run is run as C, which is portable."""
    objects = compile_cases([rounded_products], tmp_path, "-emit-obj", f"-target={triple}", flags or "-O2")
    assert re.search(instruction, run("llvm-objdump-19", "-d", "--mattr=+dotprod", *objects).stdout)
    files = objects if emulator else compile_cases([rounded_products], tmp_path, "-emit-c", f"-target={triple}", flags)
    compiler = [f"{triple}-gcc", "-static"] if emulator else ["clang-19", "-Wall", "-Werror", "-Wno-psabi"]
    run(*compiler, "-I.", HERE / "harness.c", *files, "-lm", "-o", "harness", cwd=tmp_path)
    check_printed([rounded_products], run(*(emulator or "").split(), tmp_path / "harness").stdout)


def test_the_largest_sums_fit(tmp_path):
    """Every product is as large as it can be, with either sign."""
    net, x = Net(), np.float32([[1] * 64, [-1] * 64, [1, 1, -1, -1] * 16])
    name, outputs, expected = net.feed(x), [], []
    for bits, zero in [(4, None), (4, 0), (4, 15), (8, None), (8, 0)]:
        codes = np.repeat([[0], [2**bits - 1]], 64, axis=1)
        w = Matrix(net, 2, 64, bits)
        w.codes, w.scales = net.constant(packed(codes.reshape(2, 2, 32), bits)), net.constant(np.ones((2, 2), "f"))
        w.zeros = "" if zero is None else net.constant(np.full((2, 2), zero, "f"))
        outputs.append(w.times(name))
        expected.append((x @ (codes.T - (2 ** (bits - 1) if zero is None else zero))).astype(np.float32))
    write_case(tmp_path, net.model(*outputs), [x], expected)
    check_cases(tmp_path, "-rtol=1e-5", "-atol=1e-2")


def test_rounding_agrees_with_onnxruntime(tmp_path):
    """Its kernels may round a value the other way, which moves a result by a step times a weight."""
    net = Net()
    net.save(tmp_path, Matrix(net, 48, 128).times(net.input(6, 128)))
    check_cases(tmp_path, "-atol=1e-3", backends=["CPU"])


def test_a_block_that_is_not_finite_spoils_only_its_row(tmp_path):
    net = Net()
    w, x = Matrix(net, 20, 64), net.input(3, 64)
    expected = (rounded_by_block(net.feeds[x], 32) @ w.values.T).astype(np.float32)
    net.feeds[x][1, 40] = expected[1] = np.nan
    write_case(tmp_path, net.model(w.times(x)), net.feeds.values(), [expected])
    check_cases(tmp_path, *TOLERANCE)


def test_float_activations(tmp_path):
    net = Net()
    chosen = [(rows, Matrix(net, *arguments)) for rows, arguments in [*PRODUCTS[:-1], *FEW_ROWS]]
    net.save(tmp_path, *(w.times(net.input(rows, w.k), "", net.weight(w.n), level=0) for rows, w in chosen))
    check_cases(tmp_path, *TOLERANCE)


def test_terms_may_name_their_blocks(tmp_path):
    net = Net()
    groups = net.constant(net.rng.permutation(64) // 16, np.int32)
    net.save(tmp_path, Matrix(net, 6, 64, 4, 16, "float").times(net.input(3, 64), groups, level=0))
    check_cases(tmp_path, *TOLERANCE)


def test_rows_of_packed_bytes(tmp_path):
    net = Net()
    indices = net.feed([[0, -1, 4], [6, -7, 2]])
    tables = [
        Matrix(net, 7, 96, bits, 32, zeros) for bits, zeros in [(4, None), (4, "packed"), (8, "packed"), (2, None)]
    ]
    net.save(tmp_path, *(table.rows(indices) for table in tables))
    check_cases(tmp_path, *TOLERANCE)


def test_an_index_out_of_range_gives_zeros(tmp_path):
    net = Net()
    table = Matrix(net, 7, 32)
    model = net.model(table.rows(net.feed([7, 3, -8])))
    write_case(tmp_path, model, net.feeds.values(), [(table.values[[0, 3, 0]] * [[0], [1], [0]]).astype(np.float32)])
    check_cases(tmp_path, *TOLERANCE)


@pytest.mark.parametrize(("gather_axis", "quantize_axis"), [(0, 2), (1, 2), (2, 1), (1, 1)])
def test_four_bit_types_on_any_axes(tmp_path, gather_axis, quantize_axis):
    net, shape = Net(), [3, 21, 40]
    blocks = [-(-size // 16) if axis == quantize_axis else size for axis, size in enumerate(shape)]
    indices, scales, outputs = net.feed(np.int32([[2, -1]])), net.weight(*blocks), []
    for kind, low, has_zeros in [(TensorProto.INT4, -8, True), (TensorProto.UINT4, 0, False)]:
        for name, sizes in [(f"data{low}", shape), (f"zeros{low}", blocks)]:
            net.weights.append(helper.make_tensor(name, kind, sizes, net.rng.integers(low, low + 16, np.prod(sizes))))
        axes = {"gather_axis": gather_axis, "quantize_axis": quantize_axis}
        operands = (f"data{low}", indices, scales, f"zeros{low}" * has_zeros)
        outputs.append(net.GatherBlockQuantized(*operands, domain=MICROSOFT, block_size=16, **axes))
    net.save(tmp_path, *outputs)
    check_cases(tmp_path, *TOLERANCE, backends=["CPU"])


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"bits": 3}, "must be 2, 4 or 8"),
        ({"block": 24}, "power of two"),
        ({"n": 5}, "B"),
        ({"k": 63}, "K = 63"),
    ],
)
def test_operands_that_do_not_fit_are_refused(tmp_path, attributes, cause):
    net = Net()
    w = Matrix(net, 6, 64)
    vars(w).update(attributes)
    model = write_case(tmp_path, net.model(w.times(net.input(2, 64))), [], [])
    assert cause in run("nncc", model, "-dump-graph", status=1).stderr


def weight_bytes(model, *flags):
    return sum(
        map(int, re.findall(r" const // size: (\d+)", run("nncc", "-dump-ir", "-backend=CPU", *flags, model).stdout))
    )


def tied_model(net, table, twice):
    """An embedding and a head. The file holds the matrix once, or twice."""
    name = net.constant(table)
    rows = net.Gather(name, net.feed([[0, len(table) - 1, 17, -2]]))
    return rows, net.MatMul(rows, net.constant(table.T) if twice else net.Transpose(name))


@pytest.mark.parametrize(("twice", "flag"), [(False, "-O2"), (True, "-O2"), (True, "-Os")])
def test_a_tied_matrix_is_stored_once(tmp_path, twice, flag):
    net = Net()
    table = net.rng.standard_normal((203, 40)).astype(np.float32)
    model = net.save(tmp_path, *tied_model(net, table, twice))
    assert weight_bytes(model, flag) < 1.1 * table.nbytes
    check_cases(tmp_path, flag, *TOLERANCE, backends=["CPU", "C"])


@pytest.mark.parametrize(("bits", "zeros", "short_scales"), [(4, None, True), (8, "packed", False)])
def test_a_tied_matrix_in_blocks_is_stored_once(tmp_path, bits, zeros, short_scales):
    net = Net()
    w, x, indices = Matrix(net, 523, 96, bits, 32, zeros, short_scales), net.input(2, 96), [0, 522, 40, -4]
    model = net.model(w.rows(net.feed(indices)), w.times(x))
    expected = [w.values[indices], rounded_by_block(net.feeds[x], 32) @ w.values.T]
    path = write_case(tmp_path, model, net.feeds.values(), [value.astype(np.float32) for value in expected])
    block_bytes = 32 * bits // 8 + (2 if short_scales else 4) + (2 if zeros else 0)
    assert weight_bytes(path) < 1.03 * 523 * 3 * block_bytes
    check_cases(tmp_path, *TOLERANCE)


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_tied_codes_are_stored_once_with_float_activations_too(tmp_path, bits):
    net = Net()
    w = Matrix(net, 523, 128, bits, 128)
    model = net.save(tmp_path, w.times(w.rows(net.feed([0, 522, 40, -4])), level=0))
    assert weight_bytes(model) < 1.03 * 523 * (128 * bits // 8 + 12)  # two scales and a zero for each block
    check_cases(tmp_path, *TOLERANCE, backends=["CPU"])


def test_a_table_that_differs_in_one_value_is_kept(tmp_path):
    net = Net()
    table = net.rng.standard_normal((203, 40)).astype(np.float32)
    head = net.constant(table.T)
    table[-1, -1] += 1
    net.save(tmp_path, net.MatMul(net.Gather(net.constant(table), net.feed([202])), head))
    check_cases(tmp_path, *TOLERANCE, backends=["CPU"])


@pytest.mark.parametrize(("kind", "bits", "least", "most"), [("int8", 8, 1e-4, 0.02), ("int4", 4, 0.02, 0.2)])
def test_quantize_weights(tmp_path, kind, bits, least, most):
    """The errors are those of rounding a normal variable to so many steps."""
    net = Net()
    table = net.rng.standard_normal((600, 128)).astype(np.float32)
    _, scores = tied_model(net, table, twice=True)
    path = write_case(
        tmp_path, model := net.model(scores, net.Gemm(net.input(5, 50), net.weight(50, 9), net.weight(9))), [], []
    )
    assert weight_bytes(path, f"-quantize-weights={kind}") < 1.05 * table.size * (bits + 0.5) / 8
    inputs = []
    for name, value in net.feeds.items():
        np.save(tmp_path / f"{name}.npy", value)
        inputs += ["-input", f"{name}={tmp_path / name}.npy"]
    run("nncc-run", path, f"-quantize-weights={kind}", *inputs, "-output-dir", tmp_path / "out")
    for output, expected in zip(model.graph.output, reference(model, net.feeds), strict=True):
        error = np.linalg.norm(np.load(tmp_path / "out" / f"{output.name}.npy") - expected) / np.linalg.norm(expected)
        assert least < error < most


def test_quantize_weights_lets_narrow_weights_round_their_activations(tmp_path):
    net = Net()
    w, x = Matrix(net, 20, 128, 4, 64, "packed"), net.input(3, 128)
    codes, scale = net.rng.integers(-127, 128, (128, 9)), np.float32(0.003)
    real = net.DequantizeLinear(net.constant(codes, np.int8), net.constant(scale))
    rounded = rounded_by_block(net.feeds[x], 32)
    expected = [(rounded @ values).astype(np.float32) for values in (w.values.T, codes * scale)]
    write_case(tmp_path, net.model(w.times(x, level=0), net.MatMul(x, real)), net.feeds.values(), expected)
    check_cases(tmp_path, "-quantize-weights=int8", *TOLERANCE)
