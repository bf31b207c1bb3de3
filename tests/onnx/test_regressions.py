"""The graphs of regression_cases.py: each stands for a kind of miscompilation."""

import sys
from pathlib import Path

import pytest
from support import BACKENDS, run


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("field")
    run(sys.executable, "-B", Path(__file__).with_name("regression_cases.py"), folder)
    return folder


@pytest.mark.parametrize("flag", [*(f"-backend={backend}" for backend in BACKENDS), "-Os"])
def test_field_cases(cases, flag):
    assert run("nncc-test", flag, cases).stdout.endswith("\n42 passed, 0 failed, 0 skipped\n")
