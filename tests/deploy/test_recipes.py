"""Runs the code of docs/recipes.md. `make ports` installs Rust and Go."""

import os
import re
import shutil

import numpy as np
import onnx
import pytest
from deploy.common import DIGITS, EXAMPLES, STRICT, needs, run_firmware
from support import BUILD, ROOT, reference, run

CLASSIFY, SAMPLES = EXAMPLES / "digits/classify.c", EXAMPLES / "digits/samples.txt"


def recipe(heading):
    """The code blocks of a section, by language."""
    section = (ROOT / "docs/recipes.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return dict(re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL))


@pytest.fixture
def shell(tmp_path):
    shutil.copy(DIGITS, tmp_path)
    environment = os.environ | {"PATH": f"{BUILD}/bin:{os.environ['PATH']}", "GOCACHE": str(BUILD / "go-cache")}
    return lambda script: run("sh", "-ec", script, cwd=tmp_path, env=environment).stdout


def test_makefile(tmp_path, shell):
    (tmp_path / "Makefile").write_text(recipe("A Makefile")["make"])
    shutil.copy(CLASSIFY, tmp_path / "main.c")
    onnx.save(onnx.load(DIGITS), tmp_path / "digits.onnx", save_as_external_data=True, location="weights")
    shell("make -j2")
    assert run(tmp_path / "app", SAMPLES).stdout.endswith("10 of 10 right\n")
    assert "nncc -emit-obj" not in shell("make")
    assert re.search("nncc -emit-obj.*main.c", shell("touch weights && make"), re.DOTALL)

    shell("rm *.o\n" + recipe("A Makefile")["sh"])
    printed = run("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", tmp_path / "app", SAMPLES).stdout
    assert printed.endswith("10 of 10 right\n")


def test_only_c_source(tmp_path, shell):
    source, firmware = tmp_path / "src", EXAMPLES / "firmware"
    source.mkdir()
    shell(recipe("Only C source")["sh"])
    assert sorted(path.name for path in source.iterdir()) == ["digits.c", "digits.h"]
    run("gcc", "-Ofast", "-fno-fast-math", "-std=c99", "-pedantic-errors", *STRICT, "-c", "digits.c", cwd=source)
    run("gcc", "-I.", CLASSIFY, "digits.o", "-lm", cwd=source)
    assert run(source / "a.out", SAMPLES).stdout.endswith("10 of 10 right\n")

    board = ("-mcpu=cortex-m4", "-mfloat-abi=hard", "-nostartfiles", f"-T{firmware}/board.ld", "-Wl,--fatal-warnings")
    (source / "samples.inc").write_text(",".join(SAMPLES.read_text().split()))
    run("arm-none-eabi-gcc", "-O2", *board, "-I.", *firmware.glob("*.c"), "digits.c", "-lm", cwd=source)
    assert run_firmware(source / "a.out").startswith("classes: 0 1 2 3 4 5 6 7 8 9\n")


@pytest.mark.parametrize(
    ("heading", "language", "file"),
    [
        pytest.param("Rust", "rust", "main.rs", marks=needs("rustc")),
        pytest.param("Go", "go", "main.go", marks=needs("go")),
    ],
)
def test_other_languages(tmp_path, shell, heading, language, file):
    (tmp_path / file).write_text(recipe(heading)[language])
    shell(recipe(heading)["sh"])
    printed = [float(word) for word in re.findall(r"[\d.e-]+", run(tmp_path / "app").stdout)]
    (expected,) = reference(DIGITS, {"image": np.full((1, 1, 8, 8), 0.5, np.float32)})
    np.testing.assert_allclose(printed, expected[0], rtol=1e-3)
