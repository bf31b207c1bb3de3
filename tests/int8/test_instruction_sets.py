"""Each multiplying instruction, with the packing that goes with it, and each form of requantisation, gives the exact
results under an emulator."""

import re

import numpy as np
import onnx
import pytest
from deploy.common import HERE, check_printed, compile_cases, run_on_board
from lite import RELU, SAME, Lite, litert, options
from onnx import TensorProto, numpy_helper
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
    outputs.append(net.Relu(net.feed(np.float32([np.nan, -1, 2, np.nan]))))  # Helium's "less than" is true for a NaN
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


@pytest.mark.parametrize(
    ("kind", "cpu", "board", "instructions"),
    [
        ("-emit-obj", "cortex-m4", "mps2-an386", "smlad sxtb16.*ror smmlar"),
        ("-emit-c", "cortex-m4", "mps2-an386", "smlad sxtb16.*ror smmlar"),
        ("-emit-obj", "cortex-m55", "mps3-an547", "vmlava vqrdmulh vrshl"),
        ("-emit-c", "cortex-m55", "mps3-an547", "vmlava smmlar"),
    ],
)
def test_cortex_m(tmp_path, cases, kind, cpu, board, instructions):
    files = compile_cases(cases, tmp_path, kind, "-target=arm", f"-mcpu={cpu}", "-float-abi=hard")
    gcc = f"-mcpu={cpu} -mfloat-abi=hard -Wall -Wextra -Werror"
    check_printed(cases, run_on_board(tmp_path, gcc, board, *HARNESS[:3], *files))
    assert_holds([tmp_path / "firmware"], instructions)


def test_helium_converts_and_scales_apart(tmp_path, cases):
    """LLVM 19 can put a register in place of the last operand of the instruction that does both."""
    flags = ("-emit-asm", "-target=arm", "-mcpu=cortex-m55", "-float-abi=hard")
    run("nncc", *flags, "-name=net", cases[0] / "model.onnx", cwd=tmp_path)
    assert set(re.findall(r"vcvt.f32.s32\s+q\d, q\d(,?)", (tmp_path / "net.s").read_text())) == {""}


SIZED_CLIENT = """
#include "net.h"
#ifdef __linux__
#include <stdio.h>
#define print(text) fputs(text, stdout)
#else
#include "board.h"
#endif
static _Alignas(64) char workspace[NET_WORKSPACE_SIZE];
static int32_t results[3][16 * 40];
int main(void)
{
    const void *inputs[] = {INPUTS};
    const int64_t *shapes[] = {SHAPES};
    void *outputs[] = {results[0], results[1], results[2]};
    nncc_call call = {NNCC_ABI_VERSION, sizeof call, inputs, outputs, workspace, .input_shapes = shapes};
    int status = net_model.run(&call);
    for (int i = 0; i < 3 * 16 * 40 * 8; i++)
        print(((char[]){"0123456789abcdef"[((unsigned char *)results)[i / 2] >> (i % 2 ? 0 : 4) & 15], 0}));
    return status;
}
"""


@pytest.mark.parametrize(
    ("flags", "gcc", "emulator"),
    [
        ("-target=arm -mcpu=cortex-m4", "-mcpu=cortex-m4", "mps2-an386"),
        ("-target=arm -mcpu=cortex-m55 -float-abi=hard", "-mcpu=cortex-m55 -mfloat-abi=hard", "mps3-an547"),
        ("-target=aarch64 -mattr=+dotprod,+i8mm", "aarch64-linux-gnu-gcc", "qemu-aarch64 -cpu max"),
        ("-target=riscv64 -mattr=+v", "riscv64-linux-gnu-gcc", "qemu-riscv64 -cpu rv64,v=true,vext_spec=v1.0"),
    ],
)
def test_sizes_that_vary(tmp_path, flags, gcc, emulator):
    net = QuantizedNet()
    x, y, z, w = (net.integers(np.int8, *shape) for shape in ((7, 21), (21, 19), (7, 35), (35, 18)))
    a, b, c = (net.feed(value) for value in (x, y, z))
    floats = net.MatMul(net.Cast(a, to=TensorProto.FLOAT), net.Cast(b, to=TensorProto.FLOAT))
    products = net.MatMulInteger(a, b), net.MatMulInteger(c, net.constant(w))
    onnx.save(net.model(*products, net.Cast(floats, to=TensorProto.INT32)), tmp_path / "net.onnx")
    shapes = [f"-input-shape={name}={shape}" for name, shape in ((a, "MxK"), (b, "KxN"), (c, "Mx35"))]
    ranges = ("-dim=M=1..16", "-dim=K=1..50", "-dim=N=1..40")
    run("nncc", "-emit-obj", *flags.split(), *shapes, *ranges, "net.onnx", cwd=tmp_path)

    def arrays(kind, values):
        return ", ".join(f"({kind}[]){{{', '.join(map(str, np.ravel(value)))}}}" for value in values)

    client = SIZED_CLIENT.replace("INPUTS", arrays("int8_t", (x, y, z)))
    (tmp_path / "main.c").write_text(client.replace("SHAPES", arrays("int64_t", (x.shape, y.shape, z.shape))))
    if emulator.startswith("mps"):
        printed = run_on_board(tmp_path, gcc, emulator, "main.c", "net.o")
    else:
        run(gcc, "main.c", "net.o", "-static", "-lm", cwd=tmp_path)
        printed = run(*emulator.split(), tmp_path / "a.out").stdout
    results = np.frombuffer(bytes.fromhex(printed), np.int32).reshape(3, -1)
    for result, (left, right) in zip(results, ((x, y), (z, w), (x, y)), strict=True):
        expected = (left.astype(np.int32) @ right).ravel()
        np.testing.assert_array_equal(result, np.pad(expected, (0, result.size - expected.size)))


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
    assert "vpmaddubsw" not in run("llvm-objdump-19", "-d", objects[0]).stdout  # whose weights would saturate it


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
