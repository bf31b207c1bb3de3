"""Sums of many terms keep their precision, and the mean of integers does not overflow. NumPy in float64, or Python's
own integers, give the expected values: onnxruntime makes some of these sums in float32."""

import numpy as np
import pytest
from support import Net, check_cases, write_case

TERMS = 40_000  # a float32 sum of this many like terms is off by about 1e-4


def grey(*shape):
    """Terms so alike that each addition rounds the same way."""
    return np.full(shape, 0.7, np.float32)


def check(folder, net, expected, *flags, **options):
    write_case(folder, net.model(*expected), net.feeds.values(), expected.values())
    check_cases(folder, "-rtol=2e-6", "-atol=0", *flags, **options)


def test_pools_and_reductions(tmp_path):
    net = Net()
    picture, lines = net.feed(grey(1, 2, 200, 200)), net.feed(grey(TERMS, 2))
    tall = net.feed(grey(1, 2, TERMS // 2, 3))
    steps = np.cumsum(grey(TERMS, 2), 0, np.float64).astype(np.float32)
    expected = {
        net.GlobalAveragePool(picture): grey(1, 2, 1, 1),
        net.GlobalLpPool(picture, p=2): grey(1, 2, 1, 1) * 200,
        net.AveragePool(tall, kernel_shape=[TERMS // 2, 2]): grey(1, 2, 1, 2),
        net.ReduceSum(lines, net.constant([0])): steps[-1:],
        net.CumSum(lines, net.constant(0)): steps,
    }
    check(tmp_path, net, expected)


def test_softmax_and_normalisation(tmp_path):
    net = Net()
    x = np.tile(np.float32([0.7, 0]), (1, TERMS // 2))
    powers = np.exp(x.astype(np.float64))
    expected = {
        net.Softmax(net.feed(x)): (powers / powers.sum()).astype(np.float32),
        net.LayerNormalization(net.feed(x), net.constant(np.ones(TERMS), np.float32), epsilon=0.0): np.sign(x - 0.35),
    }
    check(tmp_path, net, expected)


def test_plain_nests_of_deep_products(tmp_path):
    net = Net()
    total = grey(1, 2) * TERMS
    expected = {
        net.MatMul(net.feed(grey(1, TERMS)), net.feed(np.ones((TERMS, 2), np.float32))): total,
        net.Conv(net.feed(grey(1, 400, 100)), net.feed(np.ones((2, 400, 100), np.float32))): total[..., None],
    }
    check(tmp_path, net, expected, "-O0")


@pytest.mark.parametrize("level", ["-O2", "-Os"])
def test_tuned_kernels_of_deep_products(tmp_path, level):
    """A run of 1024 terms is still summed in float32, hence the wider tolerance. One sum of them all is off by 3e-4."""
    net = Net()

    def ones(*shape, dtype=np.float32):
        return net.constant(np.ones(shape, dtype))

    bytes_as_floats = net.DequantizeLinear(ones(TERMS + 1, 9, dtype=np.int8), net.constant(1, np.float32))
    expected = {
        net.MatMul(net.feed(grey(7, TERMS + 3)), ones(TERMS + 3, 9)): grey(7, 9) * (TERMS + 3),
        net.MatMul(net.feed(grey(3, TERMS)), net.feed(np.ones((TERMS, 2), np.float32))): grey(3, 2) * TERMS,
        net.MatMul(net.feed(grey(2, TERMS + 1)), bytes_as_floats): grey(2, 9) * (TERMS + 1),
        # Many taps of few channels, and few taps of many.
        net.Conv(net.feed(grey(1, 10, 8000)), ones(2, 10, 4000), dilations=[2]): grey(1, 2, 2) * TERMS,
        net.Conv(net.feed(grey(1, TERMS, 6, 6)), ones(8, TERMS, 3, 3)): grey(1, 8, 4, 4) * TERMS * 9,
    }
    check(tmp_path, net, expected, level, "-rtol=2e-5", backends=["CPU", "C"])


def test_deep_integer_product_whose_partial_sums_overflow(tmp_path):
    """The first half of the terms passes 2^31, and the second half comes back."""
    net = Net()
    x = np.full((2, 4 * TERMS), 255, np.uint8)
    w = np.repeat(np.int8([[127] * 3, [-126] * 3]), 2 * TERMS, axis=0)
    check(tmp_path, net, {net.MatMulInteger(net.feed(x), net.constant(w)): (x.astype(np.int64) @ w).astype(np.int32)})


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_mean_of_integers_whose_sum_does_not_fit(tmp_path, dtype):
    net = Net()
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    rows = [[high] * 11, [low] * 11, [high] * 10 + [3], [low] * 10 + [3], [high, low] * 5 + [1]]
    if low:
        rows += [[22] + [-1] * 10, [-22] + [1] * 10]
    means = np.array([abs(sum(row)) // 11 * (-1 if sum(row) < 0 else 1) for row in rows], dtype)
    x = np.array(rows, dtype)
    expected = {
        net.ReduceMean(net.feed(x), net.constant([1]), keepdims=0): means,
        net.ReduceMean(net.feed(x.T.copy()), net.constant([0]), keepdims=0): means,
    }
    check(tmp_path, net, expected)
