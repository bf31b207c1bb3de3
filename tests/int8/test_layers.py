"""Quantised layers give onnxruntime's results for the literal graph, and are computed on the integers."""

import re

import numpy as np
import pytest
from quantized import EXACT, FLOAT_ACTIVATIONS, I8, U8, UNSIGNED, QuantizedNet, conv, matmul, save_cases
from support import check_cases, run, write_case

EXACTLY = ("-rtol=0", "-atol=0")


@pytest.fixture(scope="module")
def exact(tmp_path_factory):
    return save_cases(tmp_path_factory.mktemp("exact"), EXACT)


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    return save_cases(tmp_path_factory.mktemp("packed"), FLOAT_ACTIVATIONS)


def dump(model, *flags):
    return run("nncc", model, "-dump-ir", "-backend=CPU", *flags).stdout


@pytest.mark.parametrize(("backend", "level"), [("Interpreter", "-O0"), ("CPU", "-O2"), ("CPU", "-Os")])
def test_exact(exact, backend, level):
    check_cases(exact, *EXACTLY, level, backends=[backend])


@pytest.mark.parametrize("name", ["inverted_residual", "two_activations", "depthwise_asymmetric", "stem"])
def test_exact_as_c(exact, name):
    check_cases(exact / name, *EXACTLY, backends=["C"])


@pytest.mark.parametrize(("largest", "plan"), [(64, "int8 dot4 small"), (65, "int8 dot2")])
def test_only_small_weights_are_multiplied_in_16_bits(tmp_path, largest, plan):
    """Two products of 255 and 65 would saturate. The activations are signed, so 127 is multiplied as 255."""
    net = QuantizedNet()
    x = np.concatenate([np.full((1, 70), 127, I8), net.integers(I8, 6, 70)])
    w = np.concatenate([np.full((70, 2), [largest, -largest], I8), net.integers(I8, 70, 19) // 2], axis=1)
    model = net.model(net.MatMulInteger(net.feed(x), net.constant(w)))
    assert plan in dump(
        write_case(tmp_path, model, [x], [x.astype(np.int32) @ w]), "-target=x86_64-linux-gnu", "-mcpu=haswell"
    )
    check_cases(tmp_path, *EXACTLY)


def test_float_activations(packed):
    check_cases(packed, "-rtol=1e-4", "-atol=1e-4", backends=["CPU", "Interpreter"])
    check_cases(packed / "uint4_blocks", "-rtol=1e-4", "-atol=1e-4", backends=["C"])


@pytest.mark.parametrize("name", sorted(set(EXACT) - {"embedding", "pools"}))
def test_products_are_integer(exact, name):
    text = dump(exact / name / "model.onnx")
    products = re.findall(r"= (?:convolution|matmul|fullyconnected|scaled_conv) .*", text)
    assert products
    assert all(re.search(r"Plan: int(8|16) (dot|widening)", line) for line in products)


@pytest.mark.parametrize("name", ["inverted_residual", "pools", "pad_and_concat", "depthwise_strided", "gemm"])
def test_activations_stay_bytes(exact, name):
    text = dump(exact / name / "model.onnx")
    types = re.findall(r"_res\w* = allocactivation +{ Ty: (\w+)", text)
    assert set(types) <= {"i8", "ui8", "index8", "uindex8"}


@pytest.mark.parametrize("name", FLOAT_ACTIVATIONS)
def test_weights_stay_packed(packed, name):
    text = dump(packed / name / "model.onnx")
    assert "expanding" in text
    layers = re.findall(r"= scaled_conv .*", text)
    assert layers
    assert all(re.search(r"Kernels: .*Pads: .*Group: ", line) for line in layers)
    assert "dequantize" not in text


def test_four_bit_weights_take_half_a_byte(packed):
    sizes = re.findall(r"_packed = WeightVar .* size: (\d+)", dump(packed / "int4_blocks" / "model.onnx"))
    assert 64 * 21 // 2 <= sum(map(int, sizes)) < 64 * 21 // 2 + 16


def test_float16_activations(tmp_path):
    net = QuantizedNet()
    x, w = net.rng.standard_normal((3, 40)).astype(np.float16), net.integers(I8, 40, 9)
    product = net.MatMul(net.feed(x), net.DequantizeLinear(net.constant(w), net.constant(1 / 64, np.float16)))
    model = write_case(tmp_path / "case", net.model(product), [x], [(x.astype(float) @ w / 64).astype(np.float16)])
    check_cases(tmp_path, backends=["CPU"])
    assert "int8 expanding" in dump(model)


def test_any_scales_stay_within_one_step(tmp_path):
    net = QuantizedNet()
    x = net.activation(1, 24, 12, 12, dtype=U8, scale=0.0371, zero=117)
    scales = net.rng.uniform(0.001, 0.004, 32).astype(np.float32)
    weights = net.DequantizeLinear(net.constant(net.integers(I8, 32, 24, 3, 3)), net.constant(scales), axis=0)
    bias = net.constant(net.rng.integers(-9000, 9000, 32), np.int32)
    bias = net.DequantizeLinear(bias, net.constant(scales * np.float32(0.0371)), axis=0)
    model = net.save(tmp_path / "case", net.quantize(net.Relu(net.Conv(x, weights, bias)), U8, 0.083, 9))
    check_cases(tmp_path, "-rtol=0", "-atol=1", backends=["CPU"])
    assert "Fused: [requantize, max]" in dump(model)


@pytest.mark.parametrize("dtype", [I8, U8])
def test_activation_becomes_a_table(tmp_path, dtype):
    net = QuantizedNet()
    x = net.feed(np.arange(256).astype(dtype).reshape(2, 128))
    x = net.DequantizeLinear(x, *net.numbers(0.04, 17, dtype))
    gate = net.round_trip(net.Sigmoid(x), U8, 1 / 256, 0)
    result = net.round_trip(net.Mul(x, gate), dtype, 0.031, 11)
    model = net.save(tmp_path / "case", net.Add(result, net.input(2, 128)))
    check_cases(tmp_path, "-rtol=0", "-atol=1e-6")
    text = dump(model)
    assert "sigmoid" not in text.replace("%sigmoid", "")
    assert re.findall(r"= gather .*Fused: (\[.*\])", text) == ["[dequantize, add]"]


def test_quantize_rounds_ties_to_even_and_saturates(tmp_path):
    net = QuantizedNet()
    x = net.feed(np.array([0.5, 1.5, 2.5, -0.5, -1.5, 126.5, 1e30, -1e30, np.inf, -np.inf], np.float32))
    expected = np.array([1, 3, 3, 1, -1, 127, 127, -128, 127, -128], I8)
    write_case(tmp_path / "case", net.model(net.quantize(x, I8, 1, 1)), net.feeds.values(), [expected])
    check_cases(tmp_path, *EXACTLY)


def test_dump_shows_quantisation(exact):
    text = dump(exact / "inverted_residual" / "model.onnx", "-O0")
    assert "i8[S:0.031250000 O:-5][-3.844,4.125]<1 x 9 x 9 x 8>" in text
    assert "= quantize @out" in text
    assert "= dequantize @out" in text


def test_dynamic_quantisation(tmp_path):
    """The zero point is known only at run time, and the padding must count as it."""
    net = QuantizedNet()
    x, scale, zero = net.DynamicQuantizeLinear(net.input(1, 5, 6, 6), outputs=3)
    sums = net.ConvInteger(x, net.constant(net.integers(U8, 7, 5, 3, 3)), zero, net.constant(120, U8), pads=[1] * 4)
    weights = net.constant(net.integers(U8, 6, 11))
    products = net.MatMulInteger(x, weights, zero, net.constant(net.integers(U8, 11)))
    model = net.save(tmp_path / "case", sums, products, scale)
    check_cases(tmp_path, "-rtol=1e-6", "-atol=0")
    assert len(re.findall("Plan: int8", dump(model))) >= 2


def test_sum_too_long_for_32_bits(tmp_path):
    net = QuantizedNet()
    x = net.DequantizeLinear(net.feed(np.full((1, 1 << 17), 128, U8)), *net.numbers(1, 0, U8))
    w = net.DequantizeLinear(net.constant(np.full((1 << 17, 1), -128, I8)), *net.numbers(2, 0, I8))
    write_case(tmp_path / "case", net.model(net.MatMul(x, w)), net.feeds.values(), [np.float32([[-(2**32)]])])
    check_cases(tmp_path, *EXACTLY, backends=["CPU"])


def test_negative_scale_reverses_the_order(tmp_path):
    net = QuantizedNet()
    x = net.MaxPool(net.activation(1, 2, 4, 4, scale=-0.5), kernel_shape=[2, 2])
    net.save(tmp_path / "case", net.quantize(net.Relu(x), scale=-1))
    check_cases(tmp_path, *EXACTLY, backends=["CPU"])


def random_convolution(rng):
    def pick(low, high, count=2):
        return rng.integers(low, high, count, endpoint=True).tolist()

    group = int(rng.choice([1, 1, 3, 7, 19]))
    channels, filters = (1, 1) if group > 3 else pick(1, 20)
    kernel, dilations, pads = pick(1, 4), pick(1, 2), pick(0, 3, 4)
    size = [max(1, (kernel[i] - 1) * dilations[i] + 1 - pads[i] - pads[i + 2]) + pick(0, 8)[0] for i in range(2)]
    options = {"strides": pick(1, 3), "dilations": dilations, "pads": pads, "x": UNSIGNED if pick(0, 1)[0] else None}
    return conv((pick(1, 2)[0], channels * group, *size), filters * group, kernel, group, **options)


def test_random_convolutions(tmp_path):
    rng = np.random.default_rng(8)
    save_cases(tmp_path, {f"case{i}": random_convolution(rng) for i in range(30)})
    check_cases(tmp_path, *EXACTLY, backends=["CPU"])


def test_threads_share_large_layers(tmp_path):
    cases = {
        "pointwise": conv((1, 32, 20, 20), 40, (1, 1)),
        "depthwise": conv((1, 40, 60, 50), 40, (3, 3), 40, pads=[1] * 4),
        "vector": matmul((1, 600), 300),
        "batch": lambda net: net.MatMul(net.activation(3, 40, 50), net.activation(3, 50, 40)),
    }
    check_cases(save_cases(tmp_path, cases), *EXACTLY, "-threads=3", backends=["CPU"])
    for name in cases:
        assert (
            "dispatch"
            in run("nncc", tmp_path / name / "model.onnx", "-dump-loops", "-backend=CPU", "-threads=3").stdout
        )


@pytest.mark.parametrize(("dtype", "zero"), [(U8, 0), (U8, 255), (I8, -3)])
def test_quantize_divides_exactly_beside_every_tie(tmp_path, dtype, zero):
    """A product with the scale's reciprocal gets some of these wrong. A round trip has a formula of its own."""
    net = QuantizedNet()
    results, expected = [], []
    for scale in np.float32([0.0371, 3, 1e-7 / 3]):
        ties = (np.arange(-258, 258, dtype=np.float32) + 0.5) * scale
        x = (ties.view(np.int32)[:, None] + np.arange(-4, 5, dtype=np.int32)).view(np.float32)
        x = np.append(x, np.float32([0, 3e30, -3e30, np.inf, -np.inf]))
        steps = np.clip(np.rint(x / scale), np.iinfo(dtype).min - zero, np.iinfo(dtype).max - zero)
        results += [net.quantize(net.feed(x), dtype, scale, zero), net.round_trip(net.feed(x), dtype, scale, zero)]
        expected += [(steps + zero).astype(dtype), steps * scale]
    write_case(tmp_path / "case", net.model(*results), net.feeds.values(), expected)
    check_cases(tmp_path, *EXACTLY, backends=["CPU"])
