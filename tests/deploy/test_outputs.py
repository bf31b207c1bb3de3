"""Separate weights, shared libraries, and files that do not belong together."""

import ctypes
import os

import numpy as np
import pytest
from deploy.common import DIGITS, build_and_run
from support import Net, run

CLIENT = """
#include <stdio.h>
#include "model.h"
int main(void)
{
    static _Alignas(64) unsigned char weights[4096], workspace[MODEL_WORKSPACE_SIZE];
    size_t size = fread(weights, 1, sizeof weights, fopen("model.weights", "rb"));
    float x[3] = {1, 2, 3}, y[3] = {0}, z[3] = {0};
    nncc_call call = {NNCC_ABI_VERSION, sizeof call, (const void *[]){x}, (void *[]){z}, workspace, weights, NULL};
    printf("%d ", model_check_weights(weights, size));
    printf("%d ", model_run(weights, x, y, workspace));
    printf("%d ", model_model.run(&call));
    printf("%g %g", y[2], z[2]);
    return model_run(NULL, x, y, workspace) != NNCC_ERROR_WEIGHTS || model_model.weights_size != MODEL_WEIGHTS_SIZE;
}
"""


def scaling(folder, factors):
    net = Net()
    return net.save(folder, net.Mul(net.input(len(factors)), net.constant(factors, np.float32)))


@pytest.mark.parametrize(("flags", "code"), [("-emit-obj", "o"), ("-emit-c", "c"), ("-emit-c -iso-c", "c")])
def test_separate_weights(tmp_path, flags, code):
    other = tmp_path / "other"
    run("nncc", *flags.split(), "-weights=separate", scaling(other, [4, 5, 7]), cwd=other)
    run("nncc", *flags.split(), "-weights=separate", scaling(tmp_path, [4, 5, 6]), cwd=tmp_path)
    assert build_and_run(tmp_path, CLIENT, f"model.{code}") == "0 0 0 18 18"

    good = (tmp_path / "model.weights").read_bytes()
    for contents, printed in [
        ((other / "model.weights").read_bytes(), "3 3 3 0 0"),
        (good[:8] + b"\2" + good[9:], "3 3 3 0 0"),  # a later version
        (good[64:], "3 3 3 0 0"),
        (good[:-1], "3 0 0 18 18"),
        (good[:64] + b"\1" + good[65:], "3 0 0 18 18"),
    ]:
        (tmp_path / "model.weights").write_bytes(contents)
        assert run(tmp_path / "main", cwd=tmp_path).stdout == printed


def test_separate_weights_of_a_model_without_any(tmp_path):
    net = Net()
    run("nncc", "-emit-obj", "-weights=separate", net.save(tmp_path, net.Neg(net.input(3))), cwd=tmp_path)
    assert build_and_run(tmp_path, CLIENT, "model.o") == "0 0 0 -3 -3"


def test_a_stale_header_does_not_link(tmp_path):
    (tmp_path / "main.c").write_text('#include "model.h"\nint main(void) { return model_run(0, 0, 0); }\n')
    run("nncc", "-emit-obj", scaling(tmp_path, [1, 2, 3]), cwd=tmp_path)
    for factors, flags, status in [([4, 5, 6], [], 0), ([1, 2, 3, 4], [], 1), ([1, 2, 3], ["-weights=separate"], 1)]:
        run("nncc", "-emit-obj", *flags, "-o", "new.o", scaling(tmp_path, factors), cwd=tmp_path)
        result = run("gcc", "main.c", "new.o", cwd=tmp_path, status=status)
        assert ("undefined reference to `model_run_" in result.stderr) == bool(status)


def test_shared_library(tmp_path):
    model = scaling(tmp_path, [4, 5, 6])
    for name in ("first.so", "second.so"):
        run("nncc", "-emit-shared", "-threads=2", "-o", name, model, cwd=tmp_path)
    assert (tmp_path / "first.so").read_bytes() == (tmp_path / "second.so").read_bytes()
    library = ctypes.CDLL(str(tmp_path / "first.so"))
    library.nncc_pool_create.restype = ctypes.c_void_p
    pool = ctypes.c_void_p(library.nncc_pool_create(2))
    x, y = (ctypes.c_float * 3)(1, 2, 3), (ctypes.c_float * 3)()
    assert library.model_cpu_supported() == 1
    assert library.model_run_parallel(x, y, ctypes.create_string_buffer(64), pool) == 0
    library.nncc_pool_destroy(pool)
    assert list(y) == [4, 10, 18]


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("-emit-shared", 1, "cannot run 'no-such-cc'"),
        ("-emit-shared -target=thumbv7em", 1, "position-independent"),
        ("-emit-obj -o out.h", 1, "two outputs"),
        ("-emit-obj -o missing/out.o", 1, "cannot write"),
        ('-emit-c -o a"b.c', 1, "cannot include"),
        ("-emit-obj -iso-c", 2, "needs -emit-c"),
        ("-dump-ir -depfile=d", 2, "needs an output"),
        ("-emit-obj -weights=apart", 2, "embedded|separate"),
    ],
)
def test_refusals(tmp_path, flags, status, message):
    result = run("nncc", *flags.split(), DIGITS, cwd=tmp_path, status=status, env=os.environ | {"CC": "no-such-cc"})
    assert message in result.stderr
    assert not list(tmp_path.iterdir())


def test_text_outputs_assemble(tmp_path):
    run("nncc", "-emit-llvm", "-emit-asm", "-target=riscv64", DIGITS, cwd=tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["digits.ll", "digits.s"]
    for name in ("digits.ll", "digits.s"):
        run("clang-19", "--target=riscv64-linux-gnu", "-c", name, cwd=tmp_path)
        assert " T digits_run\n" in run("llvm-nm-19", tmp_path / "digits.o").stdout


def test_no_header_beside_a_device(tmp_path):
    assert "int digits_run(" in run("nncc", "-emit-c", "-o", "/dev/stdout", DIGITS, cwd=tmp_path).stdout
    assert not list(tmp_path.iterdir())
