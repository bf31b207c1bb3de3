"""Generated C and headers, as other compilers see them."""

import re
import shutil

import numpy as np
import pytest
from deploy.common import DIGITS, HERE, STRICT, build_and_run, check_printed, compile_cases
from support import Net, run

ISO = ("-std=c99", "-pedantic-errors", "-Wstrict-aliasing", *STRICT)


def test_iso_c_on_another_target(tmp_path, all_cases):
    """Written for this machine, and compiled for one with 32-bit pointers and unsigned chars."""
    sources = compile_cases(all_cases, tmp_path, "-emit-c", "-iso-c", "-threads=2")
    for path in [*sources, *(source.with_suffix(".h") for source in sources)]:
        assert not re.search(r"__attribute|__builtin|__asm|__extension|#pragma", path.read_text()), path
    run("clang-19", "-fsyntax-only", *ISO, *sources)
    run("arm-linux-gnueabihf-gcc", "-O2", *ISO, "-I.", HERE / "harness.c", *sources, "-static", "-lm", cwd=tmp_path)
    check_printed(all_cases, run("qemu-arm", tmp_path / "a.out").stdout)


@pytest.mark.parametrize(
    ("compiler", "cases"),
    [
        ("clang-19 -O1", "all_cases"),
        ("clang-19 -O2 -march=native", "networks"),
        ("gcc -O2", "networks"),
        ("gcc -O2 -march=native", "networks"),
        ("gcc -O0 -fsanitize=undefined -fno-sanitize=pointer-overflow -fno-sanitize-recover", "networks"),
    ],
)
def test_gnu_c(request, tmp_path, compiler, cases):
    cases = request.getfixturevalue(cases)
    sources = compile_cases(cases, tmp_path, "-emit-c", "-threads=2")
    run(*compiler.split(), "-std=c99", *STRICT, "-I.", HERE / "harness.c", *sources, "-lm", cwd=tmp_path)
    check_printed(cases, run(tmp_path / "a.out").stdout)


def test_shuffles_of_older_gcc(tmp_path, networks):
    (source,) = compile_cases(networks[:1], tmp_path, "-emit-c")
    assert source.read_text().count("NNCC_SHUFFLE(") > 2
    source.write_text(source.read_text().replace("__GNUC__ >= 12", "0"))
    run("gcc", "-O1", "-std=c99", *STRICT, "-I.", HERE / "harness.c", source, "-lm", cwd=tmp_path)
    check_printed(networks[:1], run(tmp_path / "a.out").stdout)


NAMES = ["int", "class", "NULL", "size_t", "errno", "linux", "st_mtime", "workspace", "pool", "weights", "m_run", "1"]
NAMES += ["a.b", "a_b", "A_B", "*/ #error", "??/", "line\nbreak\\", "größe", "memcpy", "p1", "_", "x" * 5000, "I"]


@pytest.mark.parametrize("dialect", ["-iso-c", "-threads=2"])
def test_any_names(tmp_path, dialect):
    net = Net()
    net.Sum(*(net.input(2, name=name) for name in NAMES))
    model = net.save(tmp_path, "sum0_0").rename(tmp_path / "*??*.onnx")
    run("nncc", "-emit-c", dialect, "-name=m", model, cwd=tmp_path)
    for compiler in ("gcc", "clang-19"):
        run(compiler, "-fsyntax-only", *(ISO if dialect == "-iso-c" else STRICT), "m.c", cwd=tmp_path)
        for language in ("-xc -std=c99", "-xc++"):
            run(compiler, "-fsyntax-only", *language.split(), "-pedantic-errors", *STRICT, "m.h", cwd=tmp_path)
    source = """
        #include <complex.h>
        #include <errno.h>
        #include <stdio.h>
        #include <sys/stat.h>
        #include "m.h"
        int main(void) { for (int i = 0; i < m_model.input_count; i++) printf("%s|", m_model.inputs[i]->name); }
    """
    assert build_and_run(tmp_path, source, "m.c").split("|")[:-1] == NAMES


@pytest.mark.parametrize("name", ["nncc", "2nd-try", "int"])
def test_any_file_name(tmp_path, name):
    run("nncc", "-emit-c", "-o", "out.c", shutil.copy(DIGITS, tmp_path / f"{name}.onnx"), cwd=tmp_path)
    run("gcc", "-fsyntax-only", *STRICT, "out.c", cwd=tmp_path)


def test_large_weights_follow_their_source(tmp_path):
    net = Net()
    net.save(tmp_path / "large", net.MatMul(net.input(1, 600), net.weight(600, 500)))
    cases, first, second = [tmp_path / "large"], tmp_path / "first", tmp_path / "second"
    for folder in (first, second):
        folder.mkdir()
        compile_cases(cases, folder, "-emit-c")
    assert (first / "large.c").read_bytes() == (second / "large.c").read_bytes()
    assert (first / "large.c").stat().st_size < 100_000
    first.rename(tmp_path / "moved on")
    clangs = ("clang-14", "clang-19", "clang-19 -flto -fuse-ld=lld", "clang-19 -flto=thin -fuse-ld=lld")
    for compiler in ("gcc", "gcc -flto -flto-partition=max", *clangs, "clang-19 -save-temps"):
        run(
            *compiler.split(),
            "-std=c99",
            *STRICT,
            "-Imoved on",
            HERE / "harness.c",
            "moved on/large.c",
            "-lm",
            cwd=tmp_path,
        )
        check_printed(cases, run(tmp_path / "a.out").stdout)

    for size in (64, 2 << 20):
        (second / "large.c.bin").write_bytes(bytes(size))
        for compiler in ("gcc", "clang-14", "clang-19"):
            assert "weights of another model" in run(compiler, "-c", "large.c", cwd=second, status=1).stderr
    run("gcc", "-c", '-DLARGE_WEIGHTS_FILE="../moved on/large.c.bin"', "large.c", cwd=second)


def test_weights_of_a_retrained_model_are_noticed(tmp_path):
    for seed, name in enumerate(("old", "new")):
        net = Net(seed=seed)
        model = net.save(tmp_path / name, net.MatMul(net.input(1, 600), net.weight(600, 500)))
        run("nncc", "-emit-c", "-name=m", model, cwd=model.parent)
    source = """
        #include "new/m.h"
        static _Alignas(64) char workspace[M_WORKSPACE_SIZE];
        static float x[600], y[500];
        int main(void)
        {
            nncc_call call = {NNCC_ABI_VERSION, sizeof call, (const void *[]){x}, (void *[]){y},
                              .workspace = workspace};
            return 10 * m_run(x, y, workspace) + m_model.run(&call);
        }
    """
    build_and_run(tmp_path, source, "new/m.c")
    shutil.copy(tmp_path / "old/m.c.bin", tmp_path / "new")
    build_and_run(tmp_path, source, "new/m.c", status=33)  # NNCC_ERROR_WEIGHTS from both


def test_quantisation_macros(tmp_path):
    net = Net()
    x = net.feed(np.zeros(4, np.int8), "x")
    real = net.Relu(net.DequantizeLinear(x, net.constant(0.25, np.float32), net.constant(-3, np.int8)))
    y = net.QuantizeLinear(real, net.constant(0.5, np.float32), net.constant(7, np.uint8), name="y")
    run("nncc", "-emit-obj", net.save(tmp_path, y), cwd=tmp_path)
    source = """
        #include <stdio.h>
        #include "model.h"
        int main(void)
        {
            printf("%g %d %g %d ", MODEL_X_SCALE, 0-MODEL_X_ZERO_POINT, MODEL_Y_0_SCALE, MODEL_Y_0_ZERO_POINT);
            printf("%g %d", model_model.inputs[0]->scale, model_model.inputs[0]->zero_point);
        }
    """
    assert build_and_run(tmp_path, source, "model.o") == "0.25 3 0.5 7 0.25 -3"
