"""The random operators, by their statistics, and what -seed promises. Each bound is five standard errors wide."""

import ctypes
import math

import numpy as np
import onnx
import pytest
from support import check_cases, run, write_case

N = 100_000


@pytest.fixture
def draw(parsed, tmp_path):
    """Runs a model on inputs by name, and returns its outputs."""

    def outputs(text, *flags, **inputs):
        model = parsed(text, 22)
        onnx.save(model, tmp_path / "net.onnx")
        for name, value in inputs.items():
            np.save(tmp_path / f"{name}.npy", value)
        files = [f"-input={name}={name}.npy" for name in inputs]
        run("nncc-run", "net.onnx", "-output-dir=out", *files, *flags, cwd=tmp_path)
        return [np.load(tmp_path / "out" / f"{info.name}.npy") for info in model.graph.output]

    return outputs


def assert_follows(samples, cdf):
    """The Kolmogorov-Smirnov test, at a level of about one in a million."""
    expected = cdf(np.sort(samples.ravel()).astype(np.float64))
    assert np.abs(expected - (np.arange(samples.size) + 0.5) / samples.size).max() < 2.7 / math.sqrt(samples.size)


def assert_independent(x, y):
    for power in (1, 2):
        assert abs(np.corrcoef(x.ravel() ** power, y.ravel() ** power)[0, 1]) < 5 / math.sqrt(x.size)


def assert_share(hits, chance):
    assert abs(hits.mean() - chance) <= 5 * math.sqrt(chance * (1 - chance) / hits.size)


def normal_cdf(x):
    return (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


@pytest.mark.parametrize(("number", "dtype"), [(1, np.float32), (11, np.float64), (10, np.float16)])
def test_distributions(draw, number, dtype):
    normal, uniform, normal_like, uniform_like = draw(
        f"""net ({onnx.TensorProto.DataType.Name(number).lower()}[{N}] x) => (a, b, c, d) {{
            a = RandomNormal <shape = [{N // 10}, 10], dtype = {number}, mean = 3.0, scale = 2.0> ()
            b = RandomUniform <shape = [{N}], dtype = {number}, low = -1.0, high = 3.0> ()
            c = RandomNormalLike(x)
            d = RandomUniformLike(x)
        }}""",
        x=np.zeros(N, dtype),
    )
    assert {x.dtype for x in (normal, uniform, normal_like, uniform_like)} == {np.dtype(dtype)}
    assert_follows(normal, lambda x: normal_cdf((x - 3) / 2))
    assert_follows(uniform, lambda x: (x + 1) / 4)
    assert_follows(normal_like, normal_cdf)
    assert_follows(uniform_like, lambda x: x)
    assert_share(np.abs(normal_like) > 3, 0.0027)
    assert_independent(normal_like.astype(float), normal.astype(float))
    assert_independent(uniform_like[1:].astype(float), uniform_like[:-1].astype(float))


def test_bernoulli_and_multinomial(draw):
    chances = np.float32([0, 0.1, 0.5, 1])
    shares = np.float32([[0.1, 0, 0.2, 0.3, 0.4], [0, 0, 1, 0, 0], [0.5, 0.25, 0.25, 0, 0]])
    with np.errstate(divide="ignore"):
        logits = np.log(shares) + 90
    coins, classes = draw(
        f"""net (float[4, {N}] p, float[3, 5] logits) => (coins, classes) {{
            coins = Bernoulli <dtype = 9> (p)
            classes = Multinomial <sample_size = {N}> (logits)
        }}""",
        p=np.repeat(chances, N).reshape(4, N),
        logits=logits,
    )
    assert (coins.dtype, classes.dtype) == (bool, np.int32)
    for row, chance in zip(coins, chances, strict=True):
        assert_share(row, chance)
    for (row, column), share in np.ndenumerate(shares):
        assert_share(classes[row] == column, share)


def test_dropout_in_training(draw):
    text = f"net (float[{N}] x, float ratio, bool training) => (y, mask) {{ y, mask = Dropout(x, ratio, training) }}"
    x = np.linspace(1, 2, N, dtype=np.float32)
    y, mask = draw(text, x=x, ratio=np.float32(0.75), training=np.True_)
    assert_share(mask, 0.25)
    assert np.array_equal(y, x * mask * 4)
    y, mask = draw(text, x=x, ratio=np.float32(0.75), training=np.False_)
    assert mask.all()
    assert np.array_equal(y, x)


SEEDED = """net (float[T] x) => (plain, other, own) {
    plain = RandomUniformLike(x)
    other = RandomNormalLike(x)
    own = RandomUniformLike <seed = 5.0> (x)
}"""


def test_a_seed_fixes_the_numbers(draw):
    x = np.zeros(20_001, np.float32)
    first = draw(SEEDED, x=x)
    ways = [["-seed=0"], ["-seed=argument"], ["-O0"], ["-threads=2"]]
    for flags in ways:
        plain, other, own = draw(SEEDED, *flags, x=x)
        assert np.array_equal(plain, first[0])
        assert np.allclose(other, first[1], rtol=1e-5, atol=1e-6)
        assert np.array_equal(own, first[2])
    plain, _, own = draw(SEEDED, "-seed=1", x=x)
    assert_independent(plain, first[0])
    assert np.array_equal(own, first[2])


@pytest.mark.parametrize("way", ["-emit-shared", "-emit-c"])
def test_a_run_can_take_the_seed(draw, tmp_path, way):
    seed = 2**63 + 12345
    x = np.zeros(100, np.float32)
    fixed = draw(SEEDED, f"-seed={seed}", x=x)
    target = "net.so" if way == "-emit-shared" else "net.c"
    run("nncc", "net.onnx", "-dim=T=100", "-seed=argument", way, "-o", target, cwd=tmp_path)
    if way == "-emit-c":
        run("cc", "-shared", "-fPIC", "-Wall", "-Werror", "net.c", "-o", "net.so", "-lm", cwd=tmp_path)
    assert "float *own, uint64_t seed, void *workspace);" in (tmp_path / "net.h").read_text()
    workspace = np.zeros(1 << 16, np.uint8)
    outputs = np.zeros((3, 100), np.float32)
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in (x, *outputs)]
    room = ctypes.c_void_p(workspace.ctypes.data + -workspace.ctypes.data % 64)
    net_run = ctypes.CDLL(str(tmp_path / "net.so")).net_run
    assert net_run(*pointers, ctypes.c_uint64(seed), room) == 0
    assert np.allclose(outputs, fixed, rtol=1e-5, atol=1e-6)
    assert net_run(*pointers, ctypes.c_uint64(7), room) == 0
    assert not (outputs[0] == fixed[0]).any()
    assert np.array_equal(outputs[2], fixed[2])


@pytest.mark.parametrize("flags", ["-dim T=50", "-dim T=50 -seed=argument", "-dim T=1..99"])
def test_every_back_end_draws_the_same(draw, parsed, tmp_path, flags):
    """The tools give a run the seed 0."""
    x = np.zeros(50, np.float32)
    write_case(tmp_path / "case", parsed(SEEDED, 22), [x], draw(SEEDED, x=x))
    (tmp_path / "case" / "flags").write_text(flags)
    check_cases(tmp_path / "case", "-rtol=1e-5", "-atol=1e-6")


def test_each_iteration_draws_afresh(draw, parsed, tmp_path):
    """And the same, whether the loop stays one or not."""
    text = """net (int64 n) => (y) {
        y = Loop(n, "") <body = body (int64 i, bool going) => (bool on, float[20000] noise) {
            on = Identity(going)
            noise = RandomUniform <shape = [20000]> ()
        }>
    }"""
    (unrolled,) = draw(text, n=np.int64(3))
    assert_independent(unrolled[0], unrolled[1])
    assert_independent(unrolled[1], unrolled[2])
    write_case(tmp_path / "case", parsed(text, 22), [np.int64(3)], [unrolled])
    check_cases(tmp_path / "case", "-max-size=4")


def test_a_wrong_seed_is_refused(compiles):
    for wrong in ("-1", "1.5", "random", str(2**64)):
        assert "-seed takes a whole number" in compiles(SEEDED, f"-seed={wrong}", opset=22, status=2).stderr
