"""Each multiplying instruction, with the packing that goes with it, and each form of requantisation, gives the exact
results under an emulator."""

import re

import numpy as np
import pytest
from deploy.common import HERE, check_printed, compile_cases, run_on_board
from lite import RELU, SAME, Lite, litert, options
from onnx import numpy_helper
from quantized import EXACT, FLOAT_ACTIVATIONS, QuantizedNet
from support import run

LAYERS = (
    *("pointwise_odd", "stem", "spatial", "grouped", "asymmetric_grouped", "depthwise", "depthwise_strided"),
    *("depthwise_asymmetric", "depthwise_dilated", "vector", "extremes", "two_activations"),
)
HARNESS = ("-O1", "-I.", HERE / "harness.c", "-o", "harness")


def rescalings():
    """TFLite layers with each kind of multiplier that has a formula of its own."""
    m = Lite("int8")
    x = m.feed(m.rng.integers(-128, 128, (1, 3, 5, 4), np.int8), 1.0, 3)
    small = m.rng.uniform(0.02, 0.2, 19)
    halves = 2.0 ** -m.rng.integers(2, 6, 19)  # whose results often lie on a tie
    kinds = (small, halves, [1e-11, *small[1:]], [0.75, 0.5, *halves[2:]], [1.7, *small[1:]], small[0], small[:2])
    for multipliers in kinds:
        count = 19 if np.ndim(multipliers) == 0 else len(multipliers)
        weights = m.rng.integers(-2, 3, (count, 1, 1, 4), np.int8)
        bias = m.constant(m.rng.integers(-99, 99, count, np.int32), multipliers)
        how = options("Conv2D", strideW=1, strideH=1)
        y = m.op("CONV_2D", x, m.constant(weights, multipliers), bias, options=how, grid=(1.0, -7))
        if multipliers is not halves:
            dense = m.constant(weights.reshape(count, 4), multipliers)
            m.op("FULLY_CONNECTED", x, dense, bias, options=options("FullyConnected"), grid=(1.0, 5))
        if multipliers is small:
            w = m.weights(1, 3, 3, 19, axis=3)
            how = options("DepthwiseConv2D", padding=SAME, strideW=1, strideH=1, depthMultiplier=1)
            z = m.op("DEPTHWISE_CONV_2D", y, w, m.bias(19, y, w), options=how, reach=60)
            m.op("ADD", y, z, options=options("Add", fusedActivationFunction=RELU), reach=120)
    return m


def save_lite(m, folder):
    """As a case in ONNX's layout, with LiteRT's results."""
    data = folder / "test_data_set_0"
    data.mkdir(parents=True)
    for kind, values in (("input", m.feeds), ("output", litert(m.save(folder), m.feeds))):
        for number, value in enumerate(values.values()):
            (data / f"{kind}_{number}.pb").write_bytes(numpy_helper.from_array(value).SerializeToString())
    return folder


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """Models with an output for each layer, which compile faster than one for each."""
    folder = tmp_path_factory.mktemp("cases")
    net = QuantizedNet()
    outputs = [EXACT[name](net) for name in LAYERS] + [FLOAT_ACTIVATIONS["uint4_blocks"](net)]
    return [net.save(folder / "layers", *outputs).parent, save_lite(rescalings(), folder / "rescalings")]


def assert_holds(programs, instructions):
    code = run("llvm-objdump-19", "-d", "--mattr=+dotprod,+i8mm", *programs).stdout
    assert [pattern for pattern in instructions.split() if not re.search(pattern, code)] == []


@pytest.mark.parametrize(
    ("triple", "flags", "emulator", "instructions"),
    [
        ("aarch64-linux-gnu", "-mcpu=cortex-a76", "qemu-aarch64 -cpu cortex-a76", r"sdot.*4b\[3\] smlal sqrdmulh"),
        ("aarch64-linux-gnu", "-mcpu=cortex-a76 -mattr=+i8mm", "qemu-aarch64 -cpu max", "smmla sdot"),
        ("aarch64-linux-gnu", "-mcpu=cortex-a53", "qemu-aarch64 -cpu cortex-a53", r"smlal.*h\[7\] srshl"),
        ("arm-linux-gnueabihf", "-mcpu=cortex-a7 -mattr=+neon", "qemu-arm -cpu cortex-a7", r"vmlal\.s16 vqrdmulh"),
        ("arm-linux-gnueabihf", "-mcpu=cortex-a55 -mattr=+neon", "qemu-arm -cpu max", "sdot"),
        ("arm-linux-gnueabihf", "-Os", "qemu-arm -cpu cortex-a9,neon=off", "smlad smmlar"),
        ("riscv64-linux-gnu", "", "qemu-riscv64", "mul"),
        ("riscv64-linux-gnu", "-mattr=+v", "qemu-riscv64 -cpu rv64,v=true,vext_spec=v1.0", r"vmacc\.vx vsmul vssra"),
        ("riscv64-linux-gnu", "-mattr=+v,+zvl256b", "qemu-riscv64 -cpu rv64,v=true,vlen=256,vext_spec=v1.0", "vsmul"),
        ("x86_64-linux-gnu", "", "qemu-x86_64 -cpu core2duo", "pmaddwd.*xmm"),
    ],
)
def test_emulated(tmp_path, cases, triple, flags, emulator, instructions):
    objects = compile_cases(cases, tmp_path, "-emit-obj", f"-target={triple}", *flags.split())
    assert_holds(objects, instructions)
    run(f"{triple}-gcc", *HARNESS, *objects, "-static", "-lm", cwd=tmp_path)
    check_printed(cases, run(*emulator.split(), tmp_path / "harness").stdout)


@pytest.mark.parametrize("kind", ["-emit-obj", "-emit-c"])
@pytest.mark.parametrize(
    ("cpu", "board", "instructions"),
    [("cortex-m4", "mps2-an386", "smlad sxtb16.*ror smmlar"), ("cortex-m55", "mps3-an547", "vmlava vqrdmulh vrshl")],
)
def test_cortex_m(tmp_path, cases, kind, cpu, board, instructions):
    files = compile_cases(cases, tmp_path, kind, "-target=arm", f"-mcpu={cpu}", "-float-abi=hard")
    gcc = f"-mcpu={cpu} -mfloat-abi=hard -Wall -Wextra -Werror"
    check_printed(cases, run_on_board(tmp_path, gcc, board, *HARNESS[:3], *files))
    assert_holds([tmp_path / "firmware"], instructions)


def test_neon_intrinsics_in_c(tmp_path, cases):
    sources = compile_cases(cases, tmp_path, "-emit-c", "-target=aarch64-linux-gnu", "-mcpu=cortex-a76", "-mattr=+i8mm")
    gcc = ("aarch64-linux-gnu-gcc", "-mcpu=cortex-a76+i8mm", "-Wall", "-Wextra", "-Werror")
    run(*gcc, *HARNESS, *sources, "-static", "-lm", cwd=tmp_path)
    assert_holds([tmp_path / "harness"], "smmla sdot sqrdmulh")
    check_printed(cases, run("qemu-aarch64", "-cpu", "max", tmp_path / "harness").stdout)


@pytest.mark.parametrize(
    ("cpu", "instruction"),
    [("alderlake", "vpdpbusd.*ymm"), ("cascadelake", "vpdpbusd.*zmm"), ("skylake-avx512", "vpmaddwd.*zmm")],
)
def test_instructions_that_qemu_lacks(tmp_path, cases, cpu, instruction):
    objects = compile_cases(cases, tmp_path, "-emit-obj", "-target=x86_64-linux-gnu", f"-mcpu={cpu}")
    code = run("llvm-objdump-19", "-d", *objects).stdout
    assert re.search(instruction, code)
    assert "vpmaddubsw" not in code


@pytest.mark.parametrize(
    "flags",
    [
        "-target=x86_64-linux-gnu -mcpu=cascadelake",
        "-target=aarch64-linux-gnu -mcpu=cortex-a76 -mattr=+i8mm",
        "-target=arm -mcpu=cortex-m4",
        "-target=arm -mcpu=cortex-m55 -float-abi=hard",
    ],
)
def test_portable_c_where_the_compiler_lacks_the_instructions(tmp_path, cases, flags):
    sources = compile_cases(cases, tmp_path, "-emit-c", *flags.split())
    run("clang-19", *HARNESS, "-O0", "-Wall", "-Wextra", "-Werror", *sources, "-lm", cwd=tmp_path)
    check_printed(cases, run(tmp_path / "harness").stdout)


def test_webassembly(tmp_path, cases):
    objects = compile_cases(cases, tmp_path, "-emit-obj", "-target=wasm32")
    assert_holds(objects, "i32x4.dot_i16x8_s i64x2.extmul")
    link = ("-nostdlib", "-Wl,--no-entry,--allow-undefined")
    run("clang-19", "--target=wasm32", "-ffreestanding", *HARNESS, *objects, *link, cwd=tmp_path)
    check_printed(cases, run("node", HERE / "harness.mjs", tmp_path / "harness").stdout)
