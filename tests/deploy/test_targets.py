"""Cross-compiled code gives the right outputs under an emulator, and needs nothing but what is promised."""

import os
import re

import pytest
from deploy.common import DIGITS, HERE, STRICT, build_and_run, check_printed, compile_cases, run_on_board
from support import Net, run

LIBM = "(a?(sin|cos|tan)h?|exp|expm1|log|log1p|erf|pow|fmod|sqrt|fma)f?"
HELPERS = (
    r"__aeabi_\w+|__(u?(div|mod|mul)|add|sub|neg|ash[lr]|lshr|eq|ne|[lg][te]|unord|fix|float|extend|trunc)[a-z]+\d?"
)
LINKER = "_GLOBAL_OFFSET_TABLE_|__stack_pointer|__indirect_function_table"
ALLOWED = re.compile(f"{LIBM}|mem(cpy|move|set)|{HELPERS}|{LINKER}")
HARNESS = ("-O1", "-I.", HERE / "harness.c", "-o", "harness")


def compile_checked(cases, folder, flags):
    objects = compile_cases(cases, folder, "-emit-obj", *flags.split())
    symbols = [line.split()[-2:] for line in run("llvm-nm-19", "-A", *objects).stdout.splitlines()]
    assert [name for kind, name in symbols if kind == "U" and not ALLOWED.fullmatch(name)] == []
    return objects


@pytest.mark.parametrize(
    ("triple", "flags", "emulator", "cases"),
    [
        ("aarch64-linux-gnu", "", "qemu-aarch64 -cpu cortex-a53", "all_cases"),
        ("aarch64-linux-gnu", "-mcpu=cortex-a76 -threads=2", "qemu-aarch64 -cpu cortex-a76", "networks"),
        ("arm-linux-gnueabihf", "", "qemu-arm -cpu cortex-a9,neon=off", "all_cases"),
        ("arm-linux-gnueabihf", "-mcpu=cortex-a7 -mattr=+neon", "qemu-arm -cpu cortex-a7", "all_cases"),
        ("riscv64-linux-gnu", "", "qemu-riscv64", "all_cases"),
        ("riscv64-linux-gnu", "-mattr=+v", "qemu-riscv64 -cpu rv64,v=true,vext_spec=v1.0", "networks"),
        ("x86_64-linux-gnu", "", "qemu-x86_64 -cpu core2duo", "networks"),
        ("x86_64-linux-gnu", "-mcpu=sandybridge -Os", "qemu-x86_64 -cpu SandyBridge", "networks"),
    ],
)
def test_linux(request, tmp_path, triple, flags, emulator, cases):
    cases = request.getfixturevalue(cases)
    objects = compile_checked(cases, tmp_path, f"-target={triple} {flags}")
    run(f"{triple}-gcc", *HARNESS, *objects, "-static", "-lm", "-Wl,--fatal-warnings", cwd=tmp_path)
    check_printed(cases, run(*emulator.split(), tmp_path / "harness").stdout)


def test_wasm(tmp_path, all_cases):
    objects = compile_checked(all_cases, tmp_path, "-target=wasm32")
    link = ("-nostdlib", "-Wl,--no-entry,--allow-undefined")
    run("clang-19", "--target=wasm32", "-ffreestanding", *HARNESS, *objects, *link, cwd=tmp_path)
    check_printed(all_cases, run("node", HERE / "harness.mjs", tmp_path / "harness").stdout)
    assert "f32x4.mul" in run("llvm-objdump-19", "-d", objects[0]).stdout


@pytest.mark.parametrize(
    ("flags", "clang", "emulator"),
    [
        ("-target=i386", "--target=i686-linux-gnu -mstackrealign", "qemu-i386"),
        ("-target=riscv32-linux-gnu", "--target=riscv32-linux-gnu -mno-relax", "qemu-riscv32"),
    ],
)
def test_without_a_c_library(tmp_path, networks, flags, clang, emulator):
    objects = compile_checked(networks, tmp_path, flags)
    link = ("-nostdlib", "-static", "-fuse-ld=lld")
    run("clang-19", *clang.split(), "-ffreestanding", *HARNESS, *objects, *link, cwd=tmp_path)
    check_printed(networks, run(emulator, tmp_path / "harness").stdout)


@pytest.mark.parametrize(
    ("flags", "gcc", "board"),
    [
        ("-target=thumbv7em-none-eabihf -Os", "-mcpu=cortex-m4 -mfloat-abi=hard", "mps2-an386"),
        ("-target=arm -mcpu=cortex-m7 -float-abi=hard", "-mcpu=cortex-m7 -mfloat-abi=hard", "mps2-an500"),
        ("-target=arm -mcpu=cortex-m4 -Os", "-mcpu=cortex-m4", "mps2-an386"),  # whose FPU stays off
        ("-target=arm -mcpu=cortex-m55 -float-abi=hard", "-mcpu=cortex-m55 -mfloat-abi=hard", "mps3-an547"),
        ("-target=thumbv6m -Os", "-mcpu=cortex-m0", "mps2-an385"),
    ],
)
def test_cortex_m(tmp_path, networks, flags, gcc, board):
    objects = compile_checked(networks, tmp_path, flags)
    for line in run("arm-none-eabi-size", *objects).stdout.splitlines()[1:]:
        assert line.split()[1:3] == ["0", "0"], "data and bss"
    check_printed(networks, run_on_board(tmp_path, gcc, board, *HARNESS[:3], *objects))


APPLE = "-dynamiclib -Wl,-fatal_warnings"
ANDROID = "-shared -fPIC -Wl,--fatal-warnings,--no-undefined,-z,text"
MSVC = "-Wl,-entry:main,-subsystem:console,-wx"

# All that the code may ask of a system's libraries. The tests have no SDK to take them from.
SYSTEM_NAMES = "memcpy memmove memset _fltused __chkstk __aeabi_uidiv __aeabi_unwind_cpp_pr0"


@pytest.mark.parametrize(
    ("triple", "link"),
    [
        ("arm64-apple-macos11", APPLE),
        ("x86_64-apple-macos11", APPLE),
        ("arm64-apple-ios14", APPLE),
        ("aarch64-linux-android24", ANDROID),
        ("armv7a-linux-androideabi24", ANDROID),
        ("x86_64-linux-android24", ANDROID),
        ("x86_64-pc-windows-msvc", MSVC),
        ("aarch64-pc-windows-msvc", MSVC),
    ],
)
def test_links_for_other_systems(tmp_path, triple, link):
    run("nncc", "-emit-obj", "-threads=2", f"-target={triple}", DIGITS, cwd=tmp_path)
    (tmp_path / "system.c").write_text("".join(f"void {name}(void) {{}}\n" for name in SYSTEM_NAMES.split()))
    (tmp_path / "main.c").write_text("""
        #include "digits.h"
        int main(void) { return !digits_cpu_supported() || digits_run(0, 0, 0) || digits_model.run(0); }
    """)
    clang = ("clang-19", f"--target={triple}", "-ffreestanding", "-fno-stack-protector", "-nostdlib")
    run(*clang, *STRICT, "-fuse-ld=lld", *link.split(), "main.c", "system.c", "digits.o", cwd=tmp_path)


def test_a_mach_o_library_knows_its_name(tmp_path):
    run("llvm-ar-19", "rcs", "libm.a", cwd=tmp_path)
    compiler = (
        "clang-19 --target=arm64-apple-macos11 -ffreestanding -nostdlib -fuse-ld=lld -L. -undefined dynamic_lookup"
    )
    flags = ("-emit-shared", "-target=arm64-apple-macos11", "-o", "libdigits.dylib")
    run("nncc", *flags, DIGITS, cwd=tmp_path, env=os.environ | {"CC": compiler})
    assert "@rpath/libdigits.dylib" in run("llvm-otool-19", "-D", tmp_path / "libdigits.dylib").stdout


@pytest.mark.parametrize("triple", ["arm64-apple-macos11", "aarch64-linux-android24"])
def test_generated_c_includes_its_weights_for_other_systems(tmp_path, triple):
    """newlib's headers stand in for the system's."""
    net = Net()
    model = net.save(tmp_path, net.MatMul(net.input(1, 600), net.weight(600, 500)))
    run("nncc", "-emit-c", f"-target={triple}", model, cwd=tmp_path)
    headers = ("-ffreestanding", "-isystem/usr/include/newlib")
    run("clang-19", f"--target={triple}", *headers, *STRICT, "-c", "model.c", cwd=tmp_path)
    assert (tmp_path / "model.c.bin").read_bytes() in (tmp_path / "model.o").read_bytes()


@pytest.mark.parametrize(
    ("flags", "present", "absent"),
    [
        ("-target=x86_64", "%xmm", "%ymm"),
        ("-target=x86_64 -mcpu=haswell", r"vfmadd\w+\s+\S+ %ymm", "%zmm"),
        ("-target=x86_64 -mcpu=haswell -mattr=-fma", "%ymm", "vfmadd"),
        ("-target=x86_64 -mcpu=skylake-avx512", r"vfmadd\w+\s+\S+ %zmm", "vpdpbusd"),
        ("-target=x86_64 -mcpu=haswell -mattr=+avx512f", "%zmm", "vpdpbusd"),
        ("-target=aarch64 -mcpu=cortex-a72", r"fmla\s+v\d+\.4s", "sdot"),
        ("-target=arm -mcpu=cortex-m4 -float-abi=softfp", r"vmul\.f32", "eabi_attribute\t28, 1"),
        ("-target=x86_64 -mcpu=haswell -mattr=-avx -mattr=-bmi2", "%xmm", "%ymm"),
        ("-target=x86_64 -mattr=+avx2 -mattr=+fma -mattr=-fma", "%ymm", "vfmadd"),
        ("-target=riscv32", "__mulsf3", "fmul"),
        ("-target=riscv32 -mattr=-m", "__mulsf3", r"\tmul|zmmul"),
        ("-target=riscv32 -mattr=-m,+zmmul", "_zmmul", "_m2p0"),
        ("-target=riscv64 -mcpu=spacemit-x60 -mattr=-v", r"fmadd\.s", "vset|_zve"),
        ("-target=riscv32 -mattr=+f -mabi=ilp32f", r"fmadd\.s", "__mulsf3"),
        ("-target=riscv64 -float-abi=soft", "__mulsf3", "fmul"),
        ("-target=i386 -relocation-model=static", "%xmm", "_GLOBAL_OFFSET_TABLE_"),
    ],
)
def test_instructions(tmp_path, flags, present, absent):
    run("nncc", "-emit-asm", *flags.split(), DIGITS, cwd=tmp_path)
    code = re.sub(r"\t\.as[cz][ci][iz]?\t.*", "", (tmp_path / "digits.s").read_text())
    assert re.search(present, code)
    assert not re.search(absent, code)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-target=banana", "unknown target 'banana'"),
        ("-target=aarch64-linx-gnu", "unknown target 'aarch64-linx-gnu'"),
        ("-target=riscv64x", "unknown target 'riscv64x"),
        ("-target=armv99-linux", "unknown target 'armv99-linux'"),
        ("-target=aarch64_be", "big-endian"),
        ("-target=x86_64 -mcpu=haswel", "did you mean 'haswell'"),
        ("-target=aarch64 -mcpu=skylake-avx512", "cortex-a72, "),
        ("-target=x86_64 -mattr=+avx2,+avx3", "unknown feature 'avx3'"),
        ("-mattr=avx2", "start with + or -"),
        ("-target=wasm32 -mcpu=native", "does not apply"),
        ("-target=i386 -mcpu=i486", "needs SSE2"),
        ("-target=arm -mcpu=cortex-m0 -float-abi=hard", "FPU registers"),
        ("-target=riscv32 -mabi=ilp32d", "FPU registers"),
        ("-target=riscv32 -mabi=lp64", "ilp32, ilp32f"),
        ("-float-abi=firm", "soft, softfp, hard"),
        ("-relocation-model=ropi", "static, pic"),
    ],
)
def test_wrong_targets(tmp_path, flags, message):
    result = run("nncc", "-emit-obj", *flags.split(), DIGITS, cwd=tmp_path, status=2)
    assert message in result.stderr
    assert all(line.startswith("nncc: ") for line in result.stderr.splitlines())
    assert not list(tmp_path.iterdir())


THROWS = """
#include "digits.h"
alignas(64) static char workspace[DIGITS_WORKSPACE_SIZE];
static float image[DIGITS_IMAGE_COUNT], probabilities[DIGITS_PROBABILITIES_COUNT];
static void fail(nncc_pool *, void (*)(void *, int), void *, int) { throw 7; }
int main()
{
    nncc_pool pool{fail};
    try { return digits_run_parallel(image, probabilities, workspace, &pool); } catch (int status) { return status; }
}
"""


def test_an_exception_passes_through_the_model(tmp_path):
    run("nncc", "-emit-obj", "-threads=2", DIGITS, cwd=tmp_path)
    build_and_run(tmp_path, THROWS, "digits.o", compiler="g++", status=7)


@pytest.mark.parametrize(
    ("flags", "section"),
    [
        ("-target=aarch64", ".eh_frame"),
        ("-target=riscv64", ".eh_frame"),
        ("-target=i386", ".eh_frame"),
        ("-target=arm", ".ARM.exidx"),
        ("-target=x86_64-pc-windows-msvc", ".pdata"),
        ("-target=arm64-apple-macos", "__compact_unwind"),
        ("-target=thumbv7em -g", ".debug_frame"),
    ],
)
def test_frames_are_described(tmp_path, flags, section):
    run("nncc", "-emit-obj", "-O0", *flags.split(), DIGITS, cwd=tmp_path)
    assert section in run("llvm-objdump-19", "-h", tmp_path / "digits.o").stdout.split()
    if section == ".ARM.exidx":  # which is always there, if only to say that a function cannot be unwound
        assert "CantUnwind" not in run("llvm-readobj-19", "--unwind", tmp_path / "digits.o").stdout
