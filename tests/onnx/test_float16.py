"""float16 and bfloat16 models compute in float32. Only outputs and Cast nodes round, and weights stay 16 bits."""

import json
import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from support import Net, check_cases, reference, run, write_case

HALF = np.float16
BFLOAT = helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)


def check(folder, net, outputs, expected, *flags):
    write_case(folder, net.model(*outputs), net.feeds.values(), expected)
    check_cases(folder, *flags)


@pytest.mark.parametrize("level", ["-O2", "-Os"])
def test_nothing_overflows_inside_an_operator_or_between_two(tmp_path, level):
    net = Net()
    x = net.feed(np.full((1, 256), 20, HALF))
    gemm = net.Gemm(x, net.constant(np.full((256, 4), 20), HALF), alpha=1 / 256)
    unit = net.Div(x, net.Sqrt(net.ReduceSum(net.Mul(x, x))))
    big = net.Reshape(net.MatMul(x, net.Transpose(x)), net.constant([1], np.int64))
    moved = net.Sqrt(net.SequenceAt(net.SequenceConstruct(net.Concat(big, big, axis=0)), net.constant(0, np.int64)))
    expected = [np.full((1, 4), 400, HALF), np.full((1, 256), 1 / 16, HALF), HALF([320, 320]), HALF([np.inf])]
    check(tmp_path, net, [gemm, unit, moved, big], expected, level)


@pytest.mark.parametrize("dtype", [HALF, BFLOAT])
def test_only_a_cast_rounds(tmp_path, dtype):
    net = Net()
    x, large = net.feed(np.array([1], dtype)), net.constant([4096], dtype)
    total = net.Add(x, large)
    cast = net.Cast(total, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
    outputs = [net.Sub(value, large) for value in (total, cast, net.CastLike(total, x))]
    check(tmp_path, net, outputs, np.array([[1], [0], [0]], dtype))


def test_functions_and_known_branches_do_not_round(agrees):
    agrees(
        """g (float16[2] x) => (float16 y) <bool yes = {1}> {
               s = local.Square (x)
               t = If (yes) <then_branch = a () => (float16 r) { r = Add (s, s) },
                             else_branch = b () => (float16 r) { r = Identity (s) }>
               u = Add (t, t)
               y = Sqrt (u)
           }
           <domain: "local", opset_import: ["": 21]>
           Square (a) => (b) { b = Mul (a, a) }""",
        {"x": [300, 400]},
        expect=[HALF([600, 800])],
    )


def test_results_have_the_types_that_onnx_gives_them(tmp_path):
    net = Net(opset=26)
    half, single = net.feed(np.ones((2, 2), HALF)), net.feed(np.ones((2, 2), np.float32))
    half_row, single_row = net.constant([1, 2], HALF), net.constant([1, 2], np.float32)
    integers, step = net.feed(np.ones(2, np.int8)), net.constant(2, HALF)
    heads = [net.feed(np.ones((1, 1, 2, 2), dtype)) for dtype in (HALF, np.float32)]
    outputs = [
        *net.LayerNormalization(half, half_row, outputs=3),
        *net.Attention(heads[0], heads[0], heads[1], "", heads[0], heads[1], outputs=3),
        net.RMSNormalization(single, half_row),
        net.RMSNormalization(half, single_row),
        net.Pow(half, single),
        net.Pow(single, half),
        net.OneHot(half, net.constant(3, np.int64), single_row),
        net.Where(net.Less(half, half), half, half),
        net.EyeLike(half),
        net.EyeLike(half, dtype=TensorProto.FLOAT),
        net.Cast(half, to=TensorProto.FLOAT),
        net.CastLike(half, single),
        net.BitCast(net.Neg(half), to=TensorProto.INT16),
        net.DequantizeLinear(integers, step),
        net.DequantizeLinear(integers, step, output_dtype=TensorProto.FLOAT),
    ]
    model = net.model(*outputs)
    onnx.save(model, tmp_path / "net.onnx")
    for name, value in net.feeds.items():
        np.save(tmp_path / f"{name}.npy", value)
    inputs = [f"-input={name}={name}.npy" for name in net.feeds]
    run("nncc-run", "net.onnx", *inputs, "-output-dir=out", cwd=tmp_path)
    half, single, short = "float16", "float32", "int16"
    assert [np.load(tmp_path / "out" / f"{name}.npy").dtype.name for name in outputs] == [
        *[half, single, single],
        *[half, half, single],
        *[half, single, half, single, single, half, half, single, single, single, short, half, single],
    ]


def block(dtype):
    """An embedding, a convolution with its BatchNorm, an attention and a product. The values fit either type."""
    net = Net()

    def weight(*shape):
        return net.constant((net.rng.uniform(0.5, 1.5, shape) / shape[-1]).astype(HALF), dtype)

    x = net.Gather(weight(500, 64), net.feed(np.arange(32).reshape(1, 32) * 7))
    x = net.Add(x, weight(1, 32, 64))
    y = net.Conv(x, weight(32, 32, 3), weight(32), pads=[1, 1])
    y = net.Relu(net.BatchNormalization(y, *[weight(32) for _ in range(4)]))
    scores = net.Softmax(net.MatMul(y, net.Transpose(x, perm=[0, 2, 1])))
    return net, net.Tanh(net.Add(net.MatMul(net.MatMul(scores, x), weight(64, 300)), weight(300)))


def compiled(folder, dtype, *flags):
    net, y = block(dtype)
    onnx.save(net.model(y), folder / "net.onnx")
    return run("nncc", folder / "net.onnx", *flags).stdout


@pytest.mark.parametrize("level", ["-O2", "-Os"])
def test_it_gives_the_float32_result_rounded_once(tmp_path, level):
    wide, y = block(np.float32)
    net, _ = block(HALF)
    check(tmp_path, net, [y], [reference(wide.model(y), wide.feeds)[0].astype(HALF)], level)


def test_it_gets_the_kernels_of_float32(tmp_path):
    programs = [compiled(tmp_path, dtype, "-dump-ir", "-backend=CPU") for dtype in (HALF, np.float32)]
    half, single = (re.findall(r"= (?!deallocactivation)(\w+) @out", program) for program in programs)
    assert half == single != []


@pytest.mark.parametrize("level", ["-O2", "-Os"])
def test_weights_stay_16_bits(tmp_path, level):
    half, single = (
        json.loads(compiled(tmp_path, dtype, "-check", "-format=json", level)) for dtype in (HALF, np.float32)
    )
    assert single["weight_bytes"] - half["weight_bytes"] >= 2 * (500 * 64 + 64 * 300)


def narrow_layers(dtype):
    """Float32 layers whose weights are cast from 16 bits, among them subnormal ones, for each way of widening them."""
    net = Net()

    def weight(*shape):
        values = net.rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))
        return net.Cast(net.constant(values * net.rng.choice([1, 1, 1e-4], shape), dtype), to=TensorProto.FLOAT)

    def conv(x, *shape, **attributes):
        return net.Conv(x, weight(*shape), weight(shape[0]), **attributes)

    expanded = conv(net.input(1, 8, 38, 40), 96, 8, 1, 1)
    return net, [
        net.Gemm(net.input(2, 70), weight(75, 70), weight(75), transB=1),
        net.Gemm(net.input(45, 301), weight(150, 301), weight(150), transB=1),
        net.Gemm(net.input(400, 33), weight(21, 33), transB=1),
        conv(net.input(1, 64, 7, 6), 70, 64, 3, 3, pads=[1] * 4),
        net.ConvTranspose(net.input(1, 40, 6, 6), weight(40, 70, 3, 3), strides=[2, 2]),
        conv(conv(expanded, 96, 1, 3, 3, group=96), 20, 96, 1, 1),
    ]


@pytest.mark.parametrize(
    ("dtype", "flags"), [(HALF, "-threads=2"), (HALF, "-Os"), (BFLOAT, "-mcpu=x86-64,x86-64-v3")], ids=str
)
def test_tuned_kernels_read_16_bit_weights(tmp_path, dtype, flags):
    net, outputs = narrow_layers(dtype)
    model = net.save(tmp_path, *outputs)
    check_cases(tmp_path, flags, "-no-winograd", "-verify", "-rtol=1e-5", "-atol=1e-5", backends=["CPU"])
    stored = json.loads(run("nncc", model, flags, "-no-winograd", "-check", "-format=json").stdout)["weight_bytes"]
    assert stored < 1.2 * sum(len(weight.raw_data) for weight in net.weights)


@pytest.mark.parametrize("backend", ["CPU", "C"])
@pytest.mark.parametrize("dtype", [HALF, BFLOAT])
def test_shared_weights_are_stored_once(tmp_path, dtype, backend):
    net = Net()
    x, filters = (net.rng.integers(-2, 3, shape).astype(dtype) for shape in [(1, 64, 1), (64, 64, 1)])
    shared = net.constant(filters, dtype)
    y = net.Conv(net.Relu(net.Conv(net.feed(x), shared)), shared)
    matrix = filters[..., 0].astype(np.float32)
    expected = matrix @ np.maximum(matrix @ x.astype(np.float32), 0)
    check(tmp_path, net, [y], [expected.astype(dtype)], "-Os", f"-backend={backend}")
    sizes = json.loads(run("nncc", tmp_path / "model.onnx", "-Os", "-check", "-format=json").stdout)
    assert sizes["weight_bytes"] == filters.nbytes
