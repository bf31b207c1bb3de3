"""Each way to convert between float32 and the 16-bit floats gives NumPy's bits."""

import ml_dtypes
import numpy as np
import pytest
from deploy.common import HERE, STRICT, compile_cases, tensors
from onnx import TensorProto
from support import Net, run, write_case

X86, ARM = "x86_64-linux-gnu", "aarch64-linux-gnu"


def around_ties(dtype):
    """As float32: some numbers of each exponent, the ties above them, and the ties' neighbours."""
    codes = np.uint16(np.add.outer(np.arange(0, 1 << 16, 128), [0, 1, 126, 127]).ravel())
    low, high = (code.view(dtype).astype(np.float64) for code in (codes, codes + np.uint16(1)))
    ties = np.float32(np.where(np.isinf(high), low + (low - (codes - 1).view(dtype)) / 2, (low + high) / 2))
    return np.concatenate([np.float32(low), ties, *(np.nextafter(ties, np.float32(end)) for end in (-np.inf, np.inf))])


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    net, outputs, expected = Net(), [], []
    with np.errstate(all="ignore"):
        casts = [(np.arange(1 << 16, dtype=np.uint16).view(np.float16), np.float32, TensorProto.FLOAT)]
        casts.append(
            (np.append(around_ties(np.float16), np.float32([1e-40, 7e4, 3e38])), np.float16, TensorProto.FLOAT16)
        )
        casts.append((around_ties(ml_dtypes.bfloat16), ml_dtypes.bfloat16, TensorProto.BFLOAT16))
        for x, dtype, to in casts:
            for part in (x, *(x[1021 : 1021 + lanes] for lanes in (1, 2, 3, 7))):
                outputs.append(net.Cast(net.feed(part), to=to))
                expected.append(part.astype(dtype))
    return write_case(tmp_path_factory.mktemp("casts"), net.model(*outputs), net.feeds.values(), expected).parent


@pytest.mark.parametrize(
    ("kind", "triple", "cpu", "gcc", "instructions"),
    [
        ("-emit-obj", X86, "haswell", "", "vcvtph2ps vcvtps2ph"),
        ("-emit-c", X86, "haswell", "-march=haswell", "vcvtph2ps vcvtps2ph"),
        ("-emit-c", X86, "skylake-avx512", "-Wno-psabi", ""),
        ("-emit-obj", ARM, "cortex-a53", "", "fcvtl fcvtn"),
        ("-emit-c", ARM, "cortex-a53", "", "fcvtl fcvtn"),
    ],
)
def test_bits(tmp_path, case, kind, triple, cpu, gcc, instructions):
    (code,) = compile_cases([case], tmp_path, kind, f"-target={triple}", f"-mcpu={cpu}")
    compiler = (f"{triple}-gcc", "-O1", *STRICT, *gcc.split())
    if kind == "-emit-c":
        run(*compiler, "-c", code, cwd=tmp_path)
    run(*compiler, "-I.", HERE / "harness.c", code.with_suffix(".o"), "-static", "-lm", cwd=tmp_path)
    listing = run("llvm-objdump-19", "-d", code.with_suffix(".o")).stdout
    assert all(instruction in listing for instruction in instructions.split())
    printed = run(f"qemu-{triple.split('-')[0]}", "-cpu", "max", tmp_path / "a.out").stdout
    for expected, line in zip(tensors(case, "output"), printed.splitlines(), strict=True):
        actual = np.frombuffer(bytes.fromhex(line), expected.dtype)
        is_nan = np.isnan(expected)
        np.testing.assert_array_equal(np.isnan(actual), is_nan)
        assert actual[~is_nan].tobytes() == expected[~is_nan].tobytes()
