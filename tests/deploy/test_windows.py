"""Windows programs, built with MinGW, print under Wine what they do on Linux. `make ports` installs both."""

import os

import pytest
from deploy.common import DIGITS, EXAMPLES, HERE, STRICT, check_printed, cmake_build, compile_cases, needs
from support import ROOT, Net, run

MINGW = "x86_64-w64-mingw32-gcc"
POOL = ROOT / "runtime/pool.c"
SAMPLES = EXAMPLES / "digits/samples.txt"

pytestmark = needs(MINGW, "wine")


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    """Runs a program, and returns what it prints."""
    environment = os.environ | {"WINEPREFIX": str(tmp_path_factory.mktemp("wine")), "WINEDEBUG": "-all"}
    run("wineboot", "--init", env=environment | {"WINEDLLOVERRIDES": "mscoree,mshtml="})
    yield lambda *command: run("wine", *command, env=environment, timeout=120).stdout
    run("wineserver", "--wait", env=environment)


@pytest.fixture(scope="module")
def cases(tmp_path_factory, networks):
    """With one whose weights generated C keeps in a file."""
    net = Net()
    large = net.save(tmp_path_factory.mktemp("cases") / "large", net.MatMul(net.input(1, 600), net.weight(600, 500)))
    return [*networks, large.parent]


@pytest.mark.parametrize(
    ("flags", "gcc"),
    [
        ("-emit-obj", ""),
        ("-emit-obj -mcpu=native", ""),
        ("-emit-c -mcpu=native", "-march=native"),
        ("-emit-c -iso-c", ""),
    ],
)
def test_threaded_models_print_the_values_of_linux(tmp_path, wine, cases, flags, gcc):
    printed = {}
    for triple, program in (("x86_64-w64-mingw32", "a.exe"), ("x86_64-linux-gnu", "a.out")):
        code = compile_cases(cases, tmp_path, f"-target={triple}", "-threads=2", *flags.split())
        sources = ("-DTHREADS=2", "-I.", HERE / "harness.c", *code, POOL, "-lm")
        run(f"{triple}-gcc", "-O1", *gcc.split(), *STRICT, *sources, "-Wl,--fatal-warnings", cwd=tmp_path)
        printed[program] = wine(tmp_path / program) if program == "a.exe" else run(tmp_path / program).stdout
    check_printed(cases, printed["a.exe"])
    assert printed["a.exe"] == printed["a.out"]


def test_objects_for_msvc(tmp_path, wine, networks):
    """The two toolchains share the object format and the calling convention, so MinGW can stand in."""
    objects = compile_cases(networks, tmp_path, "-emit-obj", "-target=x86_64-pc-windows-msvc")
    (tmp_path / "msvc.c").write_text("int _fltused;\n")
    run(MINGW, "-I.", HERE / "harness.c", "msvc.c", *objects, cwd=tmp_path)
    check_printed(networks, wine(tmp_path / "a.exe"))


def test_dll(tmp_path, wine):
    flags = ("-emit-shared", "-target=x86_64-w64-mingw32", "-threads=2", "-o", "digits.dll")
    run("nncc", *flags, DIGITS, cwd=tmp_path, env=os.environ | {"CC": MINGW})
    described = run("x86_64-w64-mingw32-objdump", "-p", tmp_path / "digits.dll").stdout
    assert all(f"] {name}\n" in described for name in ("digits_model", "digits_cpu_supported", "nncc_pool_create"))
    run(MINGW, "-I.", EXAMPLES / "digits/classify.c", "digits.dll", cwd=tmp_path)
    assert wine(tmp_path / "a.exe", SAMPLES).endswith("10 of 10 right\n")


def test_cmake(tmp_path, wine):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.21)
        project(client C)
        find_package(nncc REQUIRED)
        nncc_add_model(digits MODEL "{DIGITS}" OPTIONS -threads=2)
        add_executable(client client.c)
        target_link_libraries(client PRIVATE digits)
    """)
    (tmp_path / "client.c").write_text("""
        #include <stdio.h>
        #include "digits.h"
        static _Alignas(64) char workspace[DIGITS_WORKSPACE_SIZE];
        static float image[DIGITS_IMAGE_COUNT], y[DIGITS_PROBABILITIES_COUNT];
        int main(void)
        {
            int status = digits_run_parallel(image, y, workspace, nncc_pool_create(2));
            for (int i = 1; i < DIGITS_PROBABILITIES_COUNT; i++)
                y[0] += y[i];
            printf("%d %d %d %.3f", digits_cpu_supported(), (digits_cpu_supported)(), status, y[0]);
        }
    """)
    cmake_build(tmp_path, tmp_path / "build", "-DCMAKE_SYSTEM_NAME=Windows", f"-DCMAKE_C_COMPILER={MINGW}")
    assert wine(tmp_path / "build/client.exe") == "1 1 0 1.000"
