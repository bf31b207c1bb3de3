"""The C interface of a model whose sizes vary. test_targets.py runs such models on other processors."""

import numpy as np
import pytest
from deploy.common import DIGITS, HERE, STRICT, build_and_run, cmake_build
from ranged import RangedNet, assert_close, encoder
from support import BUILD, run

FEEDS = {"ids": np.int64([[3, 29, 0], [7, 7, 12]]), "gains": np.float32([1, -2, 0.5, 3, 0, 1]).reshape(2, 3, 1)}


def check_client(net, program):
    states = np.float32(run(program, cwd=program.parent).stdout.split()).reshape(2, 3, 24)
    assert_close([states], net.expected(FEEDS)[:1])


@pytest.mark.parametrize(
    ("flags", "code", "compiler"),
    [
        ("-emit-obj", "encoder.o", "gcc -std=c99 -pedantic"),
        ("-emit-obj -Os", "encoder.o", "g++ -std=c++11 -pedantic -x c++"),
        ("-emit-obj -threads=2", f"encoder.o {BUILD}/lib/libnncc_rt.a -pthread", "gcc"),
        ("-emit-shared -o encoder.so", "./encoder.so", "gcc"),
        ("-emit-c -iso-c", "encoder.c", "gcc -std=c99 -pedantic -fsanitize=address,undefined -fno-sanitize-recover"),
    ],
)
def test_client(tmp_path, flags, code, compiler):
    net = encoder()
    run("nncc", net.write(tmp_path / "encoder.onnx"), *net.flags, *flags.split(), cwd=tmp_path)
    run(*compiler.split(), *STRICT, "-I.", HERE / "sizes_client.c", "-x", "none", *code.split(), "-lm", cwd=tmp_path)
    check_client(net, tmp_path / "a.out")


def test_cmake(tmp_path):
    net = encoder()
    net.write(tmp_path / "encoder.onnx")
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.21)
        project(client C)
        find_package(nncc REQUIRED)
        nncc_add_model(encoder MODEL encoder.onnx OPTIONS -dim batch=1..3 -dim length=1..40:8)
        add_executable(client {HERE}/sizes_client.c)
        target_link_libraries(client PRIVATE encoder)""")
    cmake_build(tmp_path, tmp_path / "build")
    check_client(net, tmp_path / "build/client")


def test_the_header(tmp_path):
    net = encoder()
    run("nncc", net.write(tmp_path / "encoder.onnx"), *reversed(net.flags), "-emit-c", cwd=tmp_path)
    header = (tmp_path / "encoder.h").read_text()
    assert "typedef struct encoder_sizes {\n    int64_t batch;\n    int64_t length;\n} encoder_sizes;" in header
    assert (
        "int encoder_run(const encoder_sizes *sizes, const int64_t *ids, const float *gains, float *states, "
        "int64_t states_shape[3], float *peaks, void *workspace);"
    ) in header
    assert "#define ENCODER_LENGTH_MAX 40\n" in header
    assert "ENCODER_STATES_BYTES" not in header


def test_a_fixed_model_keeps_its_header_and_accepts_shapes(tmp_path):
    run("nncc", DIGITS, "-emit-obj", cwd=tmp_path)
    header = (tmp_path / "digits.h").read_text()
    assert "int digits_run(const float *image, float *probabilities, void *workspace);" in header
    assert "_MAX_" not in header and "digits_sizes" not in header
    source = """#include "digits.h"
        static _Alignas(64) char workspace[DIGITS_WORKSPACE_SIZE];
        int main(void) {
            float image[64] = {0}, result[10];
            int64_t given[] = {1, 1, 8, 8}, shape[2] = {0};
            nncc_call call = {NNCC_ABI_VERSION, sizeof call, (const void *[]){image}, (void *[]){result}, workspace,
                              .input_shapes = (const int64_t *[]){given}, .output_shapes = (int64_t *[]){shape}};
            if (digits_model.run(&call) != NNCC_OK || shape[0] != 1 || shape[1] != 10) return 1;
            given[0] = 2;
            if (digits_model.run(&call) != NNCC_ERROR_SIZE) return 2;
            call.size = offsetof(nncc_call, input_shapes);
            return digits_model.run(&call);
        }"""
    build_and_run(tmp_path, source, "digits.o")


ODD_NAMES = ["class", "int64_t", "a b", "a-b", "A_B", "3d", "größe", "*/", "NULL", "EOF", "sizes", "__x", "st_mtime"]


@pytest.mark.parametrize("compiler", ["gcc", "g++"])
def test_any_name_for_a_dimension(tmp_path, compiler):
    net = RangedNet(**{name: (1, 2 + number) for number, name in enumerate(ODD_NAMES)})
    inputs = [
        net.input(name, name=given) for name, given in zip(ODD_NAMES, ["sizes", "y_shape", *[None] * 11], strict=True)
    ]
    net.finish(y=net.Concat(*inputs, axis=0))
    run("nncc", net.write(tmp_path / "odd.onnx"), *net.flags, "-emit-c", cwd=tmp_path)
    run("gcc", *STRICT, "-c", "odd.c", cwd=tmp_path)
    count = len(ODD_NAMES)
    source = f"""#include <stdio.h>
        #include <sys/stat.h>
        #include "odd.h"
        static char workspace[ODD_WORKSPACE_SIZE] __attribute__((aligned(64)));
        int main(void) {{
            odd_sizes sizes = {{{", ".join(str(2 + i) for i in range(count))}}};
            float x[20] = {{0}}, y[ODD_Y_MAX_COUNT];
            int64_t shape[1];
            return odd_run(&sizes, {"x, " * count}y, shape, workspace) || shape[0] != ODD_Y_MAX_COUNT;
        }}"""
    build_and_run(tmp_path, source, "odd.o", compiler=compiler)


@pytest.mark.parametrize(
    ("size", "message"),
    [
        ("9..2", "holds no size above 0"),
        ("0..0", "holds no size above 0"),
        ("-1..4", "is not a size"),
        ("1..", "is not a size"),
        ("1...4", "is not a size"),
        ("1..4:5", "the typical size"),
        ("1..99999999999999999999", "past the limit"),
        ("1..2000000", "limit"),
    ],
)
def test_a_wrong_range(tmp_path, size, message):
    command = ["nncc", encoder().write(tmp_path / "m.onnx"), "-emit-obj", "-dim=batch=1..9999", f"-dim=length={size}"]
    assert message in run(*command, cwd=tmp_path, status=1).stderr


def test_the_worst_case_must_fit_a_32_bit_target(tmp_path):
    command = ["nncc", encoder().write(tmp_path / "m.onnx"), "-check", "-dim=batch=1..40000", "-dim=length=1..1000"]
    assert "32-bit target" in run(*command, "-target=thumbv7em-none-eabihf", status=1).stdout
