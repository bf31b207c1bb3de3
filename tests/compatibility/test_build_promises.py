"""What a release promises to CMake projects and to the users of its Glow bundles. See docs/compatibility.md."""

from pathlib import Path

from support import BUILD, run

HERE = Path(__file__).parent


def test_cmake_client(tmp_path):
    run("cmake", "-S", HERE / "cmake_client", "-B", tmp_path, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={BUILD}")
    run("cmake", "--build", tmp_path)
    assert run(tmp_path / "client").stdout == "1x3: 3.5 0.75 3\n1\n1 1 2 3 dense\n"
    assert Path((tmp_path / "weights_path").read_text()).read_bytes().startswith(b"NNCCWTS\0")


def test_bundle_client(tmp_path):
    run("nncc", "-backend=CPU", f"-model={HERE}/scale.onnx", "-emit-bundle=.", cwd=tmp_path)
    run("gcc", "-Wall", "-Werror", "-I.", HERE / "bundle_client.c", "scale.o", "-lm", cwd=tmp_path)
    assert run(tmp_path / "a.out").stdout == "4 10 18\n"
