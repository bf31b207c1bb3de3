"""The graphs of range_cases.py, each compiled once for all its sizes."""

import pytest
from range_cases import case
from support import run


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranges")
    for each in case:
        each.write(folder)
    return folder


@pytest.mark.parametrize("flags", ["-backend=Interpreter", "-O2", "-Os -threads=2", "-backend=C -threads=2"])
def test_cases(cases, flags):
    result = run("nncc-test", *flags.split(), cases)
    assert result.stdout.endswith(f"\n{len(case)} passed, 0 failed, 0 skipped\n")
    assert "warning" not in result.stderr
