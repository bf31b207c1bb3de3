import shutil

import pytest
from support import ROOT


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A working directory that holds only digits.onnx."""
    shutil.copy(ROOT / "examples/digits/digits.onnx", tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path
