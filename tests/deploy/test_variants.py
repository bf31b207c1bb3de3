"""One object serves several processors from one copy of the weights, and each takes the best code that it can run."""

import re

import numpy as np
import pytest
from deploy.common import DIGITS, HERE, check_printed, cmake_build, compile_cases, save, transformer, trees
from quantized import QuantizedNet
from support import Net, check_cases, reference, run, write_data_set

X86 = "-mcpu=x86-64,x86-64-v3,x86-64-v4"
VNNI = "-mcpu=icelake-server,x86-64,haswell"
ARM = "-target=aarch64-linux-gnu -mcpu=generic,cortex-a76,neoverse-v1"
SELF_TEST = """#include "net.h"
    static _Alignas(64) char memory[NET_SELF_TEST_WORKSPACE_SIZE];
    int main(void) { return net_self_test(memory) + !net_cpu_supported(); }"""


def float_layers(net):
    """Winograd with weights that are stored and that are transformed late, and panels that end in part of a strip."""
    x = net.Conv(net.input(1, 3, 24, 24), net.weight(24, 3, 3, 3), net.weight(24), pads=[1] * 4)
    x = net.Conv(x, net.weight(80, 24, 3, 3), pads=[1] * 4)
    x = net.Conv(x, net.weight(80, 1, 3, 3), group=80, pads=[1] * 4, strides=[2, 2])
    x = net.Conv(net.Conv(x, net.weight(176, 40, 1, 1), net.weight(176), group=2), net.weight(176, 176, 3, 3))
    x = net.Flatten(net.GlobalAveragePool(x))
    return [net.Gemm(x, net.weight(203, 176), net.weight(203), transB=1), net.MatMul(x, net.weight(176, 3))]


def integer_layers():
    net = QuantizedNet()
    x = net.round_trip(net.Conv(net.activation(1, 64, 6, 5), net.filters(200, 64, 3, 3), net.bias(200)), scale=1)
    outputs = [net.quantize(net.Conv(x, net.filters(filters, 200, 1, 1)), scale=8) for filters in (3, 90)]
    return net, [*outputs, net.quantize(net.MatMul(net.activation(1, 50), net.filters(50, 150, axis=1)), scale=1)]


def tied_table(net):
    table = net.weight(300, 64)
    return [net.MatMul(net.Gather(table, net.feed(np.array([5, 299, 17]))), net.Transpose(table))]


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("variants")
    net, outputs = integer_layers()
    paths = [save(network, folder / network.__name__) for network in (float_layers, tied_table, transformer, trees)]
    return [path.parent for path in (net.save(folder / "integer_layers", *outputs), *paths)]


def functions_run(folder, emulator, cpu):
    """What the program prints, and the variant of each kernel that the emulator met."""
    printed = run(emulator, "-cpu", cpu, "-d", "in_asm", "-D", "log", "./a.out", cwd=folder).stdout
    return printed, set(re.findall(r"^IN: \w+_body_for(\d)$", (folder / "log").read_text(), re.M))


@pytest.mark.parametrize(
    ("triple", "flags", "choices"),
    [
        ("x86_64", X86, {"core2duo": 0, "SandyBridge": 0, "Haswell,-xsave": 0, "Haswell": 1}),
        ("x86_64", VNNI, {"core2duo": 0, "Haswell": 1}),
        ("aarch64", ARM, {"cortex-a53": 0, "cortex-a76": 1}),
    ],
)
def test_each_processor_takes_its_own_code(tmp_path, cases, triple, flags, choices):
    cases = cases if flags == X86 else cases[: 1 if flags == VNNI else 2]
    objects = compile_cases(cases, tmp_path, "-emit-obj", "-verify", *flags.split())
    run(f"{triple}-linux-gnu-gcc", "-static", "-I.", HERE / "harness.c", *objects, "-lm", cwd=tmp_path)
    for cpu, variant in choices.items():
        printed, variants = functions_run(tmp_path, f"qemu-{triple}", cpu)
        check_printed(cases, printed)
        assert variants == {str(variant)}


def test_the_kernels_for_avx512(tmp_path, cases):
    """No emulator has it, so LLVM compiles their float code for this processor, and the choice is made beforehand."""
    compile_cases(cases[1:3], tmp_path, "-emit-obj", "-emit-llvm", "-mcpu=x86-64,x86-64-v4")
    for path in tmp_path.glob("*.ll"):
        text, count = re.subn(r"(_kept = internal global i32) 0", r"\1 2", path.read_text())
        assert count == 1
        assert "<16 x float>" in text
        path.write_text(re.sub(r'"target-(cpu|features)"="[^"]*"', "", text))
    run("clang-19", "-w", "-I.", HERE / "harness.c", *tmp_path.glob("*.ll"), "-lm", cwd=tmp_path)
    check_printed(cases[1:3], run(tmp_path / "a.out").stdout)


@pytest.mark.parametrize("flags", [X86, VNNI, ARM, "-mcpu=x86-64,alderlake,x86-64-v4"])
def test_the_weights_are_stored_once(tmp_path, cases, flags):
    def size(case, *words):
        run("nncc", "-emit-llvm", "-weights=separate", "-name=net", *words, case / "model.onnx", cwd=tmp_path)
        return (tmp_path / "net.weights").stat().st_size

    newest = re.sub(r"-mcpu=.*?(x86-64-v4|icelake-server|neoverse-v1).*", r"-mcpu=\1", flags)
    for case in cases[:3]:
        assert size(case, *flags.split()) <= 1.1 * size(case, *newest.split()), case.name


@pytest.mark.parametrize("bits", ["int4", "int8"])
@pytest.mark.parametrize(
    ("flags", "emulator"),
    [(X86, "x86_64 -cpu core2duo"), (VNNI, "x86_64 -cpu Haswell"), (ARM, "aarch64 -cpu cortex-a53")],
)
def test_weights_in_blocks(tmp_path, bits, flags, emulator):
    net = Net()
    table = net.weight(300, 256)
    x = net.Add(net.Gather(table, net.feed(np.array([5, 299, 17]))), net.input(3, 256))
    model = net.save(tmp_path, net.MatMul(x, net.Transpose(table)))
    run(
        "nncc", "-emit-obj", "-self-test", f"-quantize-weights={bits}", *flags.split(), "-name=net", model, cwd=tmp_path
    )
    (tmp_path / "main.c").write_text(SELF_TEST)
    run(f"{emulator.split()[0]}-linux-gnu-gcc", "-static", "main.c", "net.o", "-lm", cwd=tmp_path)
    run(*f"qemu-{emulator}".split(), tmp_path / "a.out")
    (size,) = re.findall(r"(\w+) r net_weights", run("llvm-nm-19", "-S", tmp_path / "net.o").stdout)
    assert int(size, 16) < 300 * 256 * int(bits[-1]) / 8 * 1.4


def test_threads_and_sizes_that_vary(tmp_path):
    net = Net()
    model = net.model(net.Softmax(net.MatMul(net.input(1, 64, name="x"), net.weight(64, 100))))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    (tmp_path / "flags").write_text("-dim rows=1..90\n")
    for number, rows in enumerate((90, 1, 7)):
        x = net.rng.random((rows, 64), np.float32)
        write_data_set(tmp_path / f"test_data_set_{number}", [x], reference(model, {"x": x}))
    check_cases(tmp_path, X86, "-threads=2", backends=["CPU"])
    check_cases(tmp_path, X86, "-Os", "-io=workspace", backends=["CPU", "Interpreter"])


def test_from_cmake_with_a_self_test(tmp_path):
    (tmp_path / "main.c").write_text(SELF_TEST)
    (tmp_path / "CMakeLists.txt").write_text(f"""cmake_minimum_required(VERSION 3.21)
        project(app C)
        find_package(nncc REQUIRED)
        nncc_add_model(net MODEL {DIGITS} OPTIONS {X86} -self-test)
        add_executable(app main.c)
        target_link_libraries(app PRIVATE net)""")
    cmake_build(tmp_path, tmp_path / "build")
    run(tmp_path / "build/app")
    run("qemu-x86_64", "-cpu", "core2duo", tmp_path / "build/app")


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (f"-emit-c {X86}", 1, "use -emit-obj"),
        ("-emit-obj -mcpu=x86-64,", 2, "with commas between them"),
        ("-emit-obj -mcpu=x86-64,haswel", 2, "did you mean 'haswell'"),
        ("-emit-obj -mcpu=bdver1,haswell", 2, "add 'x86-64' to the list"),
        ("-emit-obj -target=arm64-apple-macos11 -mcpu=apple-m1,apple-m2", 2, "cannot choose among processors"),
    ],
)
def test_refusals(tmp_path, flags, status, message):
    assert message in run("nncc", *flags.split(), DIGITS, cwd=tmp_path, status=status).stderr
