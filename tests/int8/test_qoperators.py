"""The operators that onnxruntime's quantiser adds in its own domain agree with onnxruntime, within one step."""

import re

import numpy as np
import pytest
from quantized import I8, U8, QuantizedNet
from support import check_cases, run


class ContribNet(QuantizedNet):
    def __init__(self, dtype):
        super().__init__(opset=17)
        self.dtype = dtype

    def step(self, scale, zero=3):
        return self.numbers(scale, zero + (128 if self.dtype == U8 else 0), self.dtype)

    def operand(self, *shape, scale=0.03):
        return self.feed(self.integers(self.dtype, *shape)), *self.step(scale, -7)

    def contrib(self, op_type, *inputs, **attributes):
        return getattr(self, op_type)(*inputs, domain="com.microsoft", **attributes)


def gemm(net, transposed, *result, alpha=1.0):
    weights = net.constant(net.integers(I8, *((5, 19) if transposed else (19, 5))) // 2)  # so that none saturates
    numbers = net.numbers(net.rng.uniform(0.002, 0.004, 5), np.zeros(5), I8)
    bias = net.constant(net.rng.integers(-9000, 9000, 5), np.int32)
    return net.contrib("QGemm", *net.operand(3, 19), weights, *numbers, bias, *result, transB=transposed, alpha=alpha)


def every_operator(net):
    window = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 0]}
    x, scale, _ = net.operand(2, 9)
    choice = net.feed(net.rng.random((4, 1)) < 0.5)
    for op_type in ("QLinearAdd", "QLinearMul"):
        yield net.contrib(op_type, *net.operand(2, 5, 7), *net.operand(5, 1, scale=0.011), *net.step(0.05))
    yield net.contrib("QLinearSigmoid", *net.operand(3, 40), *net.step(1 / 256, -128))
    yield net.contrib("QLinearLeakyRelu", *net.operand(3, 40), *net.step(0.02, -60), alpha=0.2)
    yield net.contrib("QLinearLeakyRelu", x, scale, "", net.constant(0.04, np.float32), "")
    for last in (0, 1):
        for op_type, attributes in (("QLinearAveragePool", window), ("QLinearGlobalAveragePool", {})):
            yield net.contrib(op_type, *net.operand(2, 6, 7, 8), *net.step(0.02), channels_last=last, **attributes)
    for opset in (11, 13):
        yield net.contrib("QLinearSoftmax", *net.operand(2, 3, 4), *net.step(1 / 256, -128), axis=1, opset=opset)
    yield net.contrib("QLinearWhere", choice, *net.operand(4, 6), *net.operand(4, 6, scale=0.01), *net.step(0.04))
    yield net.contrib("QLinearConcat", *net.step(0.04), *net.operand(2, 3), *net.operand(2, 5, scale=0.01), axis=-1)
    yield gemm(net, 0, *net.step(0.03))
    yield gemm(net, 1, *net.step(0.03), alpha=0.5)


@pytest.mark.parametrize("dtype", [I8, U8])
def test_quantised_results(dtype, tmp_path):
    net = ContribNet(dtype)
    net.save(tmp_path, *every_operator(net))
    check_cases(tmp_path, "-rtol=0", "-atol=1")


def test_float_results(tmp_path):
    net = ContribNet(U8)
    wide = net.numbers(1 / 1024, -300, np.int16)
    rounded = net.contrib("DequantizeLinear", net.contrib("QuantizeLinear", net.input(3, 9), *wide), *wide)
    net.save(tmp_path, gemm(net, 1, alpha=2.0), rounded)
    check_cases(tmp_path)


def test_layers_run_on_integers(tmp_path):
    net = ContribNet(U8)
    y = net.contrib("QLinearAdd", gemm(net, 1, *net.step(0.03)), *net.step(0.03), *net.operand(3, 5), *net.step(0.05))
    text = run("nncc", "-dump-ir", "-backend=CPU", net.save(tmp_path, y)).stdout
    assert "Plan: int8" in text and not re.search(r"allocactivation +{ Ty: float", text)


def test_a_missing_scale_is_refused(tmp_path):
    net = ContribNet(U8)
    model = net.model(net.contrib("QLinearAdd", *net.operand(3), *net.operand(3)))
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    assert "(QLinearAdd): its input 6 is missing" in run("nncc", "-dump-ir", tmp_path / "model.onnx", status=1).stderr
