"""nncc_call has grown since the first release, whose callers know nothing of that."""

from pathlib import Path

import pytest
from support import run

HERE = Path(__file__).parent


@pytest.mark.parametrize("compiler", ["gcc -std=c99", "g++ -std=c++11", "clang-19 -std=c99"])
def test_an_initialiser_by_position_draws_no_warning(tmp_path, compiler):
    run("nncc", "-emit-obj", "-dim", "N=1", HERE / "dense.onnx", cwd=tmp_path)
    flags = ("-Wall", "-Wextra", "-Werror", "-pedantic-errors", "-I.")
    run(*compiler.split(), *flags, HERE / "positional_client.c", "dense.o", "-lm", cwd=tmp_path)
    assert run(tmp_path / "a.out").stdout == "0: 3.5 0.75 3\n"
