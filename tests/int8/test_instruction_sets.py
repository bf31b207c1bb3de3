"""Each multiplying instruction, with the packing that goes with it, gives the exact results under an emulator."""

import re

import pytest
from deploy.common import HERE, check_printed, compile_cases
from quantized import EXACT, FLOAT_ACTIVATIONS, QuantizedNet
from support import run

LAYERS = (
    *("pointwise_odd", "stem", "grouped", "asymmetric_grouped", "depthwise", "depthwise_strided"),
    *("depthwise_asymmetric", "vector", "extremes", "two_activations"),
)
HARNESS = ("-O1", "-I.", HERE / "harness.c", "-o", "harness")


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """One model with an output for each layer, which compiles faster than one for each."""
    net = QuantizedNet()
    outputs = [EXACT[name](net) for name in LAYERS] + [FLOAT_ACTIVATIONS["uint4_blocks"](net)]
    return [net.save(tmp_path_factory.mktemp("cases") / "layers", *outputs).parent]


@pytest.mark.parametrize(
    ("triple", "flags", "emulator", "instruction"),
    [
        ("aarch64-linux-gnu", "-mcpu=cortex-a76", "qemu-aarch64 -cpu cortex-a76", r"sdot"),
        ("aarch64-linux-gnu", "-mcpu=cortex-a53", "qemu-aarch64 -cpu cortex-a53", r"smlal"),
        ("arm-linux-gnueabihf", "-mcpu=cortex-a7 -mattr=+neon", "qemu-arm -cpu cortex-a7", r"vmlal\.s16"),
        ("arm-linux-gnueabihf", "-mcpu=cortex-a55 -mattr=+neon", "qemu-arm -cpu max", "sdot"),
        ("arm-linux-gnueabihf", "-Os", "qemu-arm -cpu cortex-a9,neon=off", r"smlad"),
        ("riscv64-linux-gnu", "", "qemu-riscv64", r"mul"),
        ("x86_64-linux-gnu", "", "qemu-x86_64 -cpu core2duo", r"pmaddwd.*xmm"),
    ],
)
def test_emulated(tmp_path, cases, triple, flags, emulator, instruction):
    objects = compile_cases(cases, tmp_path, "-emit-obj", f"-target={triple}", *flags.split())
    assert re.search(instruction, run("llvm-objdump-19", "-d", "--mattr=+dotprod", *objects).stdout)
    run(f"{triple}-gcc", *HARNESS, *objects, "-static", "-lm", cwd=tmp_path)
    check_printed(cases, run(*emulator.split(), tmp_path / "harness").stdout)


@pytest.mark.parametrize(
    ("cpu", "instruction"),
    [("alderlake", "vpdpbusd.*ymm"), ("cascadelake", "vpdpbusd.*zmm"), ("skylake-avx512", "vpmaddwd.*zmm")],
)
def test_instructions_that_qemu_lacks(tmp_path, cases, cpu, instruction):
    objects = compile_cases(cases, tmp_path, "-emit-obj", "-target=x86_64-linux-gnu", f"-mcpu={cpu}")
    code = run("llvm-objdump-19", "-d", *objects).stdout
    assert re.search(instruction, code)
    assert "vpmaddubsw" not in code


def test_vnni_plan_as_portable_c(tmp_path, cases):
    sources = compile_cases(cases, tmp_path, "-emit-c", "-target=x86_64-linux-gnu", "-mcpu=cascadelake")
    run("clang-19", *HARNESS, "-O0", *sources, "-lm", cwd=tmp_path)
    check_printed(cases, run(tmp_path / "harness").stdout)


def test_webassembly(tmp_path, cases):
    objects = compile_cases(cases, tmp_path, "-emit-obj", "-target=wasm32")
    assert "i32x4.dot_i16x8_s" in run("llvm-objdump-19", "-d", *objects).stdout
    link = ("-nostdlib", "-Wl,--no-entry,--allow-undefined")
    run("clang-19", "--target=wasm32", "-ffreestanding", *HARNESS, *objects, *link, cwd=tmp_path)
    check_printed(cases, run("node", HERE / "harness.mjs", tmp_path / "harness").stdout)
