"""TopK by each of its methods against NumPy's stable sort: ties, NaNs, zeros of both signs, and every width."""

import platform

import numpy as np
import pytest
from ranged import RangedNet
from support import Net, check_cases, run, write_case, write_data_set

EXACT = ("-rtol=0", "-atol=0")
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="these plans are for x86-64")

# The method with AVX2, and the type, the shape, the axis, k and whether the largest are wanted.
CASES = [
    ("insertion", np.float32, (2, 9, 19), 1, 3, True),
    ("insertion", np.int8, (21, 7), 1, 2, False),
    ("sieve", np.float32, (5, 2001), 1, 5, False),
    ("sieve", np.int32, (5, 1500), 1, 90, True),
    ("sieve", np.uint32, (5, 300, 2), 1, 20, True),
    ("sieve", np.int64, (5, 700), 1, 40, False),
    ("bitonic", np.float32, (5, 333), 1, 333, True),
    ("bitonic", np.float64, (70, 5), 0, 60, True),
    ("bitonic", np.uint64, (5, 3), 1, 3, False),
]


def awkward(rng, dtype, shape, axis):
    """Random lines with many extremes. The first four are constant, rising, falling, and full of near ties."""
    if np.issubdtype(dtype, np.floating):
        x = rng.standard_normal(shape).astype(dtype)
        extremes = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, np.finfo(dtype).smallest_subnormal]
    else:
        x = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)
        extremes = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0]
    x = np.where(rng.random(shape) < 0.1, rng.choice(np.array(extremes, dtype), shape), x)
    moved = np.moveaxis(x, axis, -1)
    lines = moved.reshape(-1, shape[axis]).copy()
    lines[0], lines[1], lines[2] = extremes[0], np.sort(lines[1]), np.sort(lines[2])[::-1]
    bits = lines.view(f"u{x.itemsize}")
    bits[3] = (1 << (8 * x.itemsize - 2)) + rng.integers(0, 9, shape[axis])
    return np.moveaxis(lines.reshape(moved.shape), -1, axis).copy()


def top_k(x, axis, k, largest):
    """A NaN is the largest, and of equal elements the earlier comes first."""
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    indices = np.argsort(-ranks if largest else ranks, axis, kind="stable").take(range(k), axis)
    return [np.take_along_axis(x, indices, axis), indices]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    net, outputs, expected = Net(), [], []
    for _, dtype, shape, axis, k, largest in CASES:
        x = awkward(net.rng, dtype, shape, axis)
        outputs += net.TopK(net.feed(x), net.constant([k]), axis=axis, largest=largest, outputs=2)
        expected += top_k(x, axis, k, largest)
    return write_case(tmp_path_factory.mktemp("sort"), net.model(*outputs), net.feeds.values(), expected)


@on_x86
def test_each_case_reaches_its_method(model):
    lines = run("nncc", "-dump-ir", "-backend=CPU", "-mcpu=haswell", model).stdout.splitlines()
    methods = [line.split("Plan: ")[1].split()[0].rstrip(",") for line in lines if "= sort" in line]
    assert sorted(methods) == sorted(case[0] for case in CASES)


@pytest.mark.parametrize(
    ("backend", "flag"),
    [
        ("Interpreter", "-O2"),
        ("CPU", "-Os"),
        ("CPU", "-threads=3"),
        pytest.param("CPU", "-mcpu=x86-64", marks=on_x86),
        pytest.param("C", "-mcpu=haswell", marks=on_x86),
    ],
)
def test_results(model, backend, flag):
    check_cases(model.parent, flag, *EXACT, backends=[backend])


def test_an_operand_that_is_also_part_of_a_concat(tmp_path):
    """In its place there, its rows of 12 would lie apart, and the lines of 18 would straddle them."""
    net = Net()
    part = net.Neg(net.input(6, 12))
    whole = net.Softmax(net.Concat(part, net.Relu(net.input(6, 12)), axis=1))
    net.save(tmp_path, whole, net.TopK(net.Reshape(part, net.constant([4, 18])), net.constant([3]), outputs=2)[1])
    check_cases(tmp_path, backends=["CPU"])


def test_sizes_that_vary(tmp_path):
    """Sieves whose lines may be shorter than their groups, a whole sort, and an insertion down the other axis."""
    net = RangedNet(rows=(4, 9), length=(4, 900))
    x = net.input("rows", "length")
    tops = [(1, net.constant([4])), (1, net.Shape(x, start=1)), (0, net.constant([2]))]
    model = net.model(*(y for axis, k in tops for y in net.TopK(x, k, axis=axis, outputs=2)))
    for number, shape in enumerate([(9, 900), (4, 4), (5, 17), (7, 64), (8, 321)]):
        x = awkward(net.rng, np.float32, shape, 1)
        expected = [y for axis, k in [(1, 4), (1, shape[1]), (0, 2)] for y in top_k(x, axis, k, True)]
        if number == 0:
            write_case(tmp_path, model, [x], expected)
        write_data_set(tmp_path / f"test_data_set_{number}", [x], expected)
    check_cases(tmp_path, *net.flags, "-threads=2", *EXACT, backends=["CPU"])
