"""nncc_add_model gives an object the instructions that the project's C compiler may use, and no others."""

import re

import pytest
from deploy.common import DIGITS, cmake_build
from support import run

PROJECT = f"""
cmake_minimum_required(VERSION 3.21)
project(client C)
find_package(nncc REQUIRED)
nncc_add_model(net MODEL "{DIGITS}" OPTIONS -Os ${{OPTIONS}})
add_library(own STATIC own.c)
"""
RISCV, ARM, AARCH64 = "riscv64-linux-gnu-gcc", "arm-none-eabi-gcc", "aarch64-linux-gnu-gcc"


def build(folder, compiler, flags, options=""):
    """Returns the model's object, and one of the C compiler's."""
    (folder / "CMakeLists.txt").write_text(PROJECT)
    (folder / "own.c").write_text("int own;\n")
    cross = ("-DCMAKE_SYSTEM_NAME=Generic", "-DCMAKE_C_COMPILER_FORCED=ON") if compiler != "gcc" else ()
    choices = (f"-DCMAKE_C_COMPILER={compiler}", f"-DCMAKE_C_FLAGS={flags}", f"-DOPTIONS={options}")
    cmake_build(folder, folder / "build", *cross, *choices)
    return folder / "build/net.nncc/net.o", next(folder.rglob("own.c.o*"))


def riscv_extensions(path):
    names = re.search(r'Tag_RISCV_arch: "(.*)"', run("readelf", "-A", path).stdout)[1].split("_")
    return {re.sub(r"\d+p\d+$", "", name) for name in names} - {"zicsr", "zifencei"}


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("-march=rv32i -mabi=ilp32", ""),
        ("-march=rv32i -mabi=ilp32", "-mattr=+zicsr"),
        ("-march=rv32ec -mabi=ilp32e", ""),
        ("-march=rv32imf -mabi=ilp32f", ""),
        ("-march=rv64imac_zba_zbb -mabi=lp64", ""),
        ("-march=rv64gc_zve32f", ""),
    ],
)
def test_riscv(tmp_path, flags, options):
    ours, theirs = map(riscv_extensions, build(tmp_path, RISCV, flags, options))
    assert ours == theirs | ({"zmmul"} if "m" in theirs else set())


@pytest.mark.parametrize(
    "flags",
    [
        "-march=armv7e-m+fp -mfloat-abi=hard",
        "-march=armv8-m.main",
        "-mcpu=cortex-m33+nodsp+nofp",
        "-mcpu=cortex-m55+nomve -mfloat-abi=hard",
        "-march=armv7-a+vfpv3-d16 -mfloat-abi=hard",
    ],
)
def test_arm(tmp_path, flags):
    tags = r"Tag_(?:CPU_arch|FP_arch|Advanced_SIMD_arch|MVE_arch|DSP_extension|ABI_VFP_args|ABI_HardFP_use):.*"
    ours, theirs = (re.findall(tags, run("readelf", "-A", path).stdout) for path in build(tmp_path, ARM, flags))
    assert ours == theirs


@pytest.mark.parametrize(
    ("compiler", "flags", "present", "absent"),
    [
        ("gcc", "-march=x86-64", "%xmm", "%ymm"),
        ("gcc", "-mavx2", "%ymm", "vfmadd"),
        ("gcc", "-march=haswell -mno-avx", "%xmm", "%ymm"),
        (AARCH64, "-march=armv8-a+nosimd", r"fmadd\s+s", r"\.4s"),
    ],
)
def test_instructions(tmp_path, compiler, flags, present, absent):
    code = run("llvm-objdump-19", "-d", build(tmp_path, compiler, flags)[0]).stdout
    assert re.search(present, code) and not re.search(absent, code)
