"""What a release promises its users, held by programs and files that stay as they were. See docs/compatibility.md.

scale.onnx is y = x * [4, 5, 6]. dense.onnx is y = relu(x @ [[1, 0], [1, 2], [0, -1]] + [0.5, -0.25]) and
picked = x[:, pick]. The files named v1 were written by the first release.
"""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import BUILD, run, write_case

HERE = Path(__file__).parent
STRICT = ("-Wall", "-Wextra", "-Werror", "-pedantic-errors")
COMMANDS = [line for line in (HERE / "commands.txt").read_text().splitlines() if not line.startswith("#")]


@pytest.mark.parametrize(("output", "code"), [("-emit-obj", "dense.o"), ("-emit-c", "dense.c")])
@pytest.mark.parametrize("compiler", ["gcc -std=c99", "g++ -std=c++11"])
def test_header(tmp_path, output, code, compiler):
    run("nncc", output, "-dim", "N=1", "-threads=2", HERE / "dense.onnx", cwd=tmp_path)
    if code != "dense.o":
        run("gcc", "-c", code, cwd=tmp_path)
    libraries = (f"-L{BUILD}/lib", "-lnncc_rt", "-pthread", "-lm")
    run(*compiler.split(), *STRICT, "-I.", HERE / "header_client.c", "dense.o", *libraries, cwd=tmp_path)
    assert run(tmp_path / "a.out").stdout == "1x3: 3.5 0.75 3\n1\n1 1 2 3 dense\n"


def test_descriptor_and_weights_file(tmp_path):
    run("nncc", "-emit-shared", "-weights=separate", HERE / "scale.onnx", cwd=tmp_path)
    run("gcc", *STRICT, HERE / "binary_client.c", "-ldl", cwd=tmp_path)
    assert run(tmp_path / "a.out", tmp_path / "scale.so", HERE / "scale.v1.weights").stdout.splitlines() == [
        "scale: 1 in, 1 out, 1 thread, 80 bytes of weights",
        "y: type 1, rank 2, 3 wide, 12 bytes, scale 0",
        "0 0: 4 10 18",
        "2",
    ]
    assert (tmp_path / "scale.weights").read_bytes() == (HERE / "scale.v1.weights").read_bytes()


def test_the_weights_file_is_as_documented():
    data = (HERE / "scale.v1.weights").read_bytes()
    words = np.frombuffer(data, "<u8").tolist()
    checksum = words[0]
    for word in words[8:]:
        checksum = (checksum ^ word) * 0x9E3779B97F4A7C15 % 2**64
        checksum ^= checksum >> 32
    assert data[:8] == b"NNCCWTS\0"
    assert words[1:8] == [1 | 64 << 32, 16, checksum, 0, 0, 0, 0]
    assert np.frombuffer(data[64:], "<f4").tolist() == [4, 5, 6, 0]


def test_profile(tmp_path):
    flags = (HERE / "dense.onnx", "-dim=N=1", "-input-value=pick=0", f"-load-profile={HERE}/dense.v1.profile")
    assert "i8[S:" in run("nncc", *flags, "-dump-ir").stdout
    run("nncc-run", *flags, "-input", "x=1,2,3", "-output-dir", tmp_path)
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), [[3.5, 0.75]], atol=0.1)


@pytest.mark.parametrize("line", COMMANDS)
def test_flags(tmp_path, line):
    for name in ("scale.onnx", "dense.onnx", "dense.v1.profile"):
        shutil.copy(HERE / name, tmp_path)
    write_case(
        tmp_path / "case", onnx.load(HERE / "scale.onnx"), [np.float32([[1, 2, 3]])], [np.float32([[4, 10, 18]])]
    )
    before = set(tmp_path.iterdir())
    command, files = line.split("->")
    run(*command.split(), cwd=tmp_path)
    assert {path.name for path in set(tmp_path.iterdir()) - before} == set(files.split())
