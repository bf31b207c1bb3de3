"""FetchContent, the Debian package and pip, each from a copy of the checkout that is deleted before the model runs."""

import importlib.util
import os
import shutil
import sys

import pytest
from deploy.common import DIGITS, EXAMPLES, copy_checkout
from support import BUILD, run

# Unoptimised, since these tests build the compiler.
QUICK = "-DCMAKE_BUILD_TYPE=None"
PROGRAMS = ("nncc", "nncc-run", "nncc-test")
CLASSIFY = EXAMPLES / "digits/classify.c"
SAMPLES = EXAMPLES / "digits/samples.txt"

PROJECT = f"""
cmake_minimum_required(VERSION 3.21)
project(client C)
if(URL)
  include(FetchContent)
  FetchContent_Declare(nncc GIT_REPOSITORY ${{URL}} GIT_TAG main)
  FetchContent_MakeAvailable(nncc)
else()
  find_package(nncc REQUIRED)
endif()
nncc_add_model(digits MODEL "{DIGITS}" OPTIONS -threads=2)
add_executable(classify "{CLASSIFY}")
target_link_libraries(classify PRIVATE digits)
"""


def build_client(folder, *options):
    folder.mkdir()
    (folder / "CMakeLists.txt").write_text(PROJECT)
    run("cmake", "-S", folder, "-B", folder / "build", "-G", "Ninja", *options)
    run("cmake", "--build", folder / "build")
    return folder / "build/classify"


def check_installation(prefix, folder):
    client = build_client(folder, f"-DCMAKE_PREFIX_PATH={prefix}")
    assert run(client, SAMPLES).stdout.endswith("10 of 10 right\n")

    environment = os.environ | {"PKG_CONFIG_PATH": str(next(prefix.rglob("nncc.pc")).parent)}
    flags = run("pkg-config", "--cflags", "--libs", "nncc", env=environment).stdout.split()
    (folder / "pool.c").write_text("#include <nncc_model.h>\nint main(void) { return !nncc_pool_create(2); }\n")
    run("gcc", "pool.c", *flags, cwd=folder)
    run(folder / "a.out")

    assert all((prefix / f"share/man/man1/{program}.1").exists() for program in PROGRAMS)


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_manual_page_says_all_that_help_does(program):
    page = run("groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=500n", BUILD / f"share/man/man1/{program}.1")
    assert page.stderr == ""
    listed = run(program, "-help").stdout
    assert set(listed.replace(":", "").split()) - set(page.stdout.replace(":", "").split()) == {"Usage", "Examples"}


def test_fetchcontent_and_deb(tmp_path):
    """The outer project cross-compiles. The build of nncc that it makes for this machine then becomes the package."""
    source = copy_checkout(tmp_path / "source")
    cross = (
        "-DCMAKE_SYSTEM_NAME=Linux",
        "-DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc",
        "-DCMAKE_EXE_LINKER_FLAGS=-static",
    )
    client = build_client(tmp_path / "outer", f"-DURL=file://{source}", f"-DNNCC_HOST_CMAKE_ARGS={QUICK}", *cross)
    client = shutil.copy(client, tmp_path)
    host = tmp_path / "outer/build/_deps/nncc-build/host"
    run("cmake", "--build", host, "--target", "package")
    package = shutil.copy(next(host.glob("nncc_*.deb")), tmp_path)
    shutil.rmtree(source)
    shutil.rmtree(tmp_path / "outer")

    assert run("qemu-aarch64", client, SAMPLES).stdout.endswith("10 of 10 right\n")
    depends = run("dpkg-deb", "--field", package, "Depends").stdout
    assert all(name in depends for name in ("libllvm19", "libprotobuf-c1", "libc6"))
    run("dpkg-deb", "--extract", package, tmp_path / "root")
    check_installation(tmp_path / "root/usr", tmp_path / "client")


def test_pip(tmp_path):
    source = copy_checkout(tmp_path / "source")
    prefix = tmp_path / "prefix"
    isolation = ["--no-build-isolation"] if importlib.util.find_spec("scikit_build_core") else []
    install = (sys.executable, "-m", "pip", "install", "--no-deps", "--no-cache-dir", "--ignore-installed", *isolation)
    run(*install, "--config-settings=cmake.build-type=None", f"--prefix={prefix}", f"git+file://{source}")
    shutil.rmtree(source)

    script = f"""
import nncc, numpy
model = nncc.compile({str(DIGITS)!r})
rows = numpy.loadtxt({str(SAMPLES)!r}, numpy.float32)
print(*(model(row[1:].reshape(1, 1, 8, 8) / 16).argmax() for row in rows))
"""
    environment = {"PATH": "/usr/bin:/bin", "PYTHONPATH": str(next(prefix.rglob("py.typed")).parents[1])}
    assert run(sys.executable, "-c", script, cwd=tmp_path, env=environment).stdout == "0 1 2 3 4 5 6 7 8 9\n"
    check_installation(next(prefix.rglob("bin/nncc-run")).parents[1], tmp_path / "client")
