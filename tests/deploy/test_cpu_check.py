"""NAME_cpu_supported says yes only where the code can run, as the header's macro and as the exported function."""

import re

import pytest
from deploy.common import DIGITS, EXAMPLES, STRICT, run_firmware
from support import run

# The status is 2 for the macro's yes, plus 1 for the function's.
MAIN = '#include "digits.h"\nint main(void) { return 2 * digits_cpu_supported() + (digits_cpu_supported)(); }\n'
NO, YES = 0, 3


def link(folder, compiler, *inputs):
    (folder / "main.c").write_text(MAIN)
    run(*compiler.split(), *STRICT, "-static", "main.c", *inputs, "-lm", cwd=folder)
    return folder / "a.out"


@pytest.mark.parametrize(
    ("triple", "flags", "lacking", "having"),
    [
        ("x86_64-linux-gnu", "-mcpu=haswell", "SandyBridge Haswell,-xsave Haswell,-bmi2 core2duo", "Haswell"),
        ("x86_64-linux-gnu", "-mattr=+lzcnt", "SandyBridge", "Haswell"),
        ("aarch64-linux-gnu", "-mcpu=cortex-a76", "cortex-a53", "cortex-a76"),
        ("aarch64-linux-gnu", "-mattr=+bf16", "cortex-a76", "max"),
        ("aarch64-linux-gnu", "-mattr=+mops", "cortex-a76", ""),
        ("arm-linux-gnueabihf", "-mattr=+neon", "cortex-a9,neon=off", "cortex-a9"),
        ("arm-linux-gnueabihf", "-mattr=+dotprod", "cortex-a15", ""),
        ("arm-linux-gnueabihf", "-mcpu=cortex-a53", "cortex-a15", "max"),
        ("riscv64-linux-gnu", "", "", "rv64"),
        ("riscv64-linux-gnu", "-mattr=+zve32f", "rv64", "rv64,v=true,vext_spec=v1.0"),
        ("riscv64-linux-gnu", "-mattr=+zbb", "rv64,zbb=false", ""),
        ("riscv64-linux-gnu", "-mattr=+xtheadba", "rv64", ""),
        (
            "riscv64-linux-gnu",
            "-mattr=+v,+zvl256b",
            "rv64,v=true,vext_spec=v1.0",
            "rv64,v=true,vext_spec=v1.0,vlen=256",
        ),
    ],
)
def test_an_object_asks_the_processor(tmp_path, triple, flags, lacking, having):
    run("nncc", "-emit-obj", "-Os", f"-target={triple}", *flags.split(), DIGITS, cwd=tmp_path)
    program = link(tmp_path, f"{triple}-gcc", "digits.o")
    for cpus, answer in ((lacking, NO), (having, YES)):
        for cpu in cpus.split():
            run(f"qemu-{triple.split('-')[0]}", "-cpu", cpu, program, status=answer)


@pytest.mark.parametrize("feature", ["avx512ifma", "avx512bitalg", "avx512vpopcntdq", "avx512bf16", "avxifma", "egpr"])
def test_each_feature_is_asked_for(tmp_path, feature):
    """No emulator has these, so this compares what is needed with and without each."""
    needs = []
    for sign in "+-":
        flags = ("-target=x86_64", "-mcpu=skylake-avx512", f"-mattr={sign}{feature}", "-O0")
        run("nncc", "-emit-llvm", *flags, DIGITS, cwd=tmp_path)
        needs.append(re.search("@digits_cpu_needs = .*", (tmp_path / "digits.ll").read_text())[0])
    assert needs[0] != needs[1]


@pytest.mark.parametrize("compiler", ["gcc", "clang-19 -fgnuc-version=0"])
def test_generated_c_asks_for_what_its_flags_turned_on(tmp_path, compiler):
    run("nncc", "-emit-c", "-O0", DIGITS, cwd=tmp_path)
    run("gcc", "-c", "-O1", "-march=haswell", "digits.c", cwd=tmp_path)
    program = link(tmp_path, compiler, "digits.o")
    run("qemu-x86_64", "-cpu", "core2duo", program, status=NO)
    run("qemu-x86_64", "-cpu", "Haswell,-xsave", program, status=NO)
    run("qemu-x86_64", "-cpu", "Haswell", program, status=YES)


@pytest.mark.parametrize(
    ("model", "caller", "status"), [("x86-64", "x86-64", YES), ("nehalem", "x86-64", NO), ("nehalem", "nehalem", 2)]
)
def test_iso_c_cannot_ask(tmp_path, model, caller, status):
    """But a caller that was compiled for the same features would not be running without them."""
    run("nncc", "-emit-c", "-iso-c", "-O0", DIGITS, cwd=tmp_path)
    run("gcc", "-c", f"-march={model}", "digits.c", cwd=tmp_path)
    run(link(tmp_path, f"gcc -march={caller}", "digits.o"), status=status)


@pytest.mark.parametrize(
    ("flags", "gcc", "answer"),
    [
        ("-mcpu=cortex-m4 -float-abi=hard", "-mcpu=cortex-m4 -mfloat-abi=hard", "yes"),
        ("-mcpu=cortex-m0", "-mcpu=cortex-m3", "yes"),
        ("-mcpu=cortex-m4", "-mcpu=cortex-m3", "no"),
        ("-mcpu=cortex-m4 -float-abi=softfp", "-mcpu=cortex-m4", "no"),
        ("-mcpu=cortex-m7 -float-abi=hard", "-mcpu=cortex-m4 -mfloat-abi=hard", "no"),
    ],
)
def test_firmware_goes_by_its_own_flags(tmp_path, flags, gcc, answer):
    run("nncc", "-emit-obj", "-Os", "-target=arm", *flags.split(), DIGITS, cwd=tmp_path)
    (tmp_path / "main.c").write_text(
        '#include "board.h"\n#include "digits.h"\nint main(void) { print(digits_cpu_supported() ? "yes" : "no"); }'
    )
    firmware = EXAMPLES / "firmware"
    board = (f"-I{firmware}", firmware / "board.c", "-nostartfiles", f"-T{firmware}/board.ld")
    run("arm-none-eabi-gcc", *gcc.split(), "main.c", "digits.o", *board, "-lm", cwd=tmp_path)
    assert run_firmware(tmp_path / "a.out") == answer


def test_msvc_asks_cpuid(tmp_path):
    """Microsoft's compiler has intrinsics in place of inline assembly. clang has the same, and stands in for it."""
    run("nncc", "-emit-obj", "-O0", "-target=x86_64-pc-windows-msvc", "-mcpu=x86-64-v4", DIGITS, cwd=tmp_path)
    (tmp_path / "main.c").write_text(MAIN)
    (tmp_path / "immintrin.h").write_text("unsigned __int64 _xgetbv(unsigned);\n")
    (tmp_path / "intrin.h").write_text("void __cpuidex(int *, int, int);\n")
    clang = ("clang-19", "--target=x86_64-pc-windows-msvc", "-U__clang__", "-ffreestanding", "-isystem.", "-mxsave")
    code = run(*clang, *STRICT, "-S", "main.c", "-o", "-", cwd=tmp_path).stdout
    assert "\tcpuid" in code and "\txgetbv" in code
