"""What the header of a model with a range promises. See docs/compatibility.md."""

from pathlib import Path

from support import run

HERE = Path(__file__).parent


def test_ranged_client(tmp_path):
    run("nncc", "-emit-obj", "-dim", "N=0..4", HERE / "dense.onnx", cwd=tmp_path)
    run("gcc", "-Wall", "-Wextra", "-Werror", "-I.", HERE / "ranged_client.c", "dense.o", "-lm", cwd=tmp_path)
    assert run(tmp_path / "a.out").stdout.splitlines() == ["0 2x2 3.5 0.75 6", "4 0", "0 1 0..4"]
