"""Generated C is right, or refuses to build, whatever the C compiler's floating-point flags."""

import subprocess

import numpy as np
import pytest
from deploy.common import HERE, STRICT, check_printed, compile_cases, roundings, save
from onnx import TensorProto
from support import run


def delicate(net):
    """Each result goes wrong, by far more than a rounding, under one of the liberties that a flag can grant."""

    def f32(value):
        return net.constant(value, np.float32)

    x = net.feed(np.array([2.4, -2.4, 0.5, 1.5, 2.5, -0.5, 7.49999952, 8388607.5, 11], np.float32))
    ties = net.feed(np.array([0.5 + 2**-53, 1.5 - 2**-52, 2.5 + 2**-51, -3.5, 4503599627370495.5]))
    odd = net.feed(np.array([np.nan, np.inf, -np.inf, -0.0, 0, 1, 3e38, -3e38, 2], np.float32))
    counts = net.feed(np.arange(9, dtype=np.float32))
    multiples = net.feed(np.arange(1, 10, dtype=np.float32) * 41)
    return [
        *(op(x) for op in (net.Floor, net.Round, net.Sigmoid)),  # which round by adding a large number
        net.Exp(net.Min(x, f32(20))),
        net.Round(ties),
        net.Cast(x, to=TensorProto.FLOAT16),
        net.IsNaN(odd),
        net.IsInf(net.Mul(odd, f32(2))),  # in x87's registers, 6e38 is finite
        net.Equal(odd, odd),
        net.Less(net.Div(f32(1), net.Add(net.Neg(net.Abs(counts)), net.feed(np.zeros(9, np.float32)))), f32(0)),
        net.Floor(net.Div(multiples, f32(41))),  # 41 * (1 / 41) is less than 1
        net.Sub(net.Add(x, net.feed(np.full(9, 1e9, np.float32))), net.feed(np.full(9, 1e9, np.float32))),
    ]


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    """The cases, and their sources in each dialect."""
    folder = tmp_path_factory.mktemp("delicate")
    cases = [save(network, folder / network.__name__).parent for network in (delicate, roundings)]
    dialects = {"gnu": ("-target=x86_64",), "iso": ("-iso-c",)}
    return cases, {
        name: compile_cases(cases, tmp_path_factory.mktemp(name), "-emit-c", *flags) for name, flags in dialects.items()
    }


def build(sources, compiler, folder):
    command = [*compiler.split(), *STRICT, f"-I{sources[0].parent}", HERE / "harness.c", *sources, "-lm", "-static"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("dialect", "compiler"),
    [
        ("iso", "gcc -O2 -mfpmath=387"),
        ("iso", "gcc -O2 -mfpmath=387 -std=c99"),
        ("iso", "gcc -O2 -mfpmath=both"),
        ("iso", "gcc -O3 -march=native -funsafe-math-optimizations"),
        ("iso", "clang-19 -O2 -march=native -ffp-contract=fast -funsafe-math-optimizations"),
        ("gnu", "gcc -O3 -march=native -flto -funsafe-math-optimizations"),
        ("gnu", "gcc -O2 -ffast-math -fno-finite-math-only"),
        ("gnu", "clang-19 -O2 -march=native -ffp-contract=fast -funsafe-math-optimizations"),
        ("gnu", "clang-14 -O2 -march=native -ffp-contract=fast -funsafe-math-optimizations"),
        ("gnu", "clang-14 -O2 -fno-honor-nans"),
        ("gnu", "aarch64-linux-gnu-gcc -O3 -funsafe-math-optimizations"),
    ],
)
def test_right_despite(tmp_path, generated, dialect, compiler):
    cases, sources = generated
    result = build(sources[dialect], compiler, tmp_path)
    assert result.returncode == 0, result.stderr
    emulator = ["qemu-aarch64"] if "aarch64" in compiler else []
    check_printed(cases, run(*emulator, tmp_path / "a.out").stdout)


@pytest.mark.parametrize(
    ("dialect", "compiler", "cause"),
    [
        ("gnu", "gcc -Ofast", "break the rounding"),
        ("iso", "clang-19 -ffast-math", "break the rounding"),
        ("iso", "gcc -ffinite-math-only", "break the rounding"),
        ("gnu", "gcc -mfpmath=387", "-msse2 -mfpmath=sse"),
        ("iso", "gcc -fsingle-precision-constant", "single_precision_constants"),
        ("gnu", "clang-14 -O2 --target=aarch64-linux-gnu -freciprocal-math", "needs IEEE arithmetic"),
        ("gnu", "arm-none-eabi-gcc -mcpu=cortex-m55 -mfloat-abi=hard -fsyntax-only", "vectors for Helium"),
    ],
)
def test_refuses(tmp_path, generated, dialect, compiler, cause):
    result = build(generated[1][dialect], compiler, tmp_path)
    assert result.returncode != 0 and cause in result.stderr
