"""What a release promises the users of its Python module. See docs/compatibility.md.

scale.v1.pickle is the first release's pickle of scale.onnx, with the word LIBRARY in place of the machine code.
"""

import os
import pickletools
import sys
import zipfile
from pathlib import Path

import pytest
from support import BUILD, ROOT, run

HERE = Path(__file__).parent
RELEASE = os.environ.get("NNCC_RELEASE")
UNPICKLE = "import pickle; model = pickle.load(open('stored', 'rb'))"
EXPECTED = "<nncc.Model (x: float32[1, 3]) -> (y: float32[1, 3])> [[4.0, 10.0, 18.0]]\n"


def python(*arguments, cwd, source=ROOT, compiler=BUILD / "bin/nncc"):
    env = {**os.environ, "PYTHONPATH": str(source / "tools/python"), "NNCC": str(compiler)}
    return run(sys.executable, "-B", *arguments, cwd=cwd, env=env).stdout


def result_of(loading, folder):
    return python("-c", f"{loading}; print(model, model([[1, 2, 3]]).tolist())", cwd=folder, compiler="absent")


@pytest.fixture
def library(tmp_path):
    run("gcc", "-shared", "-fPIC", "-o", tmp_path / "model.so", HERE / "released_library.c")
    return (tmp_path / "model.so").read_bytes()


def test_python_client():
    assert python("python_client.py", cwd=HERE).splitlines() == [
        "[('x', (1, 3), 'float32', 0.0, 0), ('pick', (1,), 'int64', 0.0, 0)]",
        "[[[3.5, 0.75]], [[3.0]]] [[1.0]]",
        "True True",
        "RunError",
        "CompileError",
        "[[2.0]]",
        "[[3.5, 0.75]] True",
    ]


def test_pickle(tmp_path, library):
    stored = (HERE / "scale.v1.pickle").read_bytes()
    # The frame states a length that will no longer hold, and is optional.
    (frame,) = [at for opcode, _, at in pickletools.genops(stored) if opcode.name == "FRAME"]
    before, after = (stored[:frame] + stored[frame + 9 :]).split(b"C\x07LIBRARY")
    (tmp_path / "stored").write_bytes(before + b"B" + len(library).to_bytes(4, "little") + library + after)
    assert result_of(UNPICKLE, tmp_path) == EXPECTED


def test_saved_model_as_documented(tmp_path, library):
    with zipfile.ZipFile(tmp_path / "stored", "w") as archive:
        archive.writestr("manifest.json", '{"format": "nncc-model", "version": 1}')
        archive.writestr("model.so", library)
        archive.write(HERE / "scale.v1.weights", "model.weights")
    assert result_of("import nncc; model = nncc.load('stored')", tmp_path) == EXPECTED


@pytest.mark.skipif(not RELEASE, reason="$NNCC_RELEASE names no built checkout of a release")
@pytest.mark.parametrize("weights", ["embedded", "separate"])
def test_pickle_made_by_a_release(tmp_path, weights):
    release = Path(RELEASE).resolve()
    model = f"nncc.compile({str(HERE / 'scale.onnx')!r}, threads=2, options=['-weights={weights}'])"
    script = f"import nncc, pathlib, pickle; pathlib.Path('stored').write_bytes(pickle.dumps({model}))"
    python("-c", script, cwd=tmp_path, source=release, compiler=release / "build/bin/nncc")
    assert result_of(UNPICKLE, tmp_path) == EXPECTED
