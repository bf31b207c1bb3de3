"""The test data that ships in the onnx package, on each back end.

expected_failures.tsv lists each case that does not pass, with the reason that nncc gives for refusing it. Any change
fails: a new failure, another reason, or a listed case that passes.
"""

from pathlib import Path

import onnx
import pytest
from support import BACKENDS, run

DATA = Path(onnx.__file__).parent / "backend/test/data"
SUITES = {"node": 1765, "pytorch-converted": 82, "pytorch-operator": 35, "simple": 23}
CASES = [f"{suite}/{case.name}" for suite in SUITES for case in sorted((DATA / suite).glob("test_*"))]
EXPECTED = dict(line.split("\t") for line in Path(__file__).with_name("expected_failures.tsv").read_text().splitlines())
SHARDS = 12


def test_the_data_is_complete():
    assert onnx.__version__ == "1.22.0", "later versions do not ship the data"
    assert {suite: sum(case.startswith(f"{suite}/") for case in CASES) for suite in SUITES} == SUITES
    assert set(EXPECTED) <= set(CASES)


def test_enough_node_tests_are_expected_to_pass():
    assert SUITES["node"] - sum(case.startswith("node/") for case in EXPECTED) >= 1620


@pytest.mark.parametrize("shard", range(SHARDS))
@pytest.mark.parametrize("backend", BACKENDS)
def test_cases(backend, shard):
    cases = CASES[shard::SHARDS]
    result = run("nncc-test", f"-backend={backend}", *cases, cwd=DATA, status=None)
    failures = dict(line[5:].split(": ", 1) for line in result.stdout.splitlines() if line.startswith("FAIL "))
    changed = {
        case: failures.get(case, "passes")
        for case in cases
        if (case in failures) != (case in EXPECTED) or EXPECTED.get(case, "") not in failures.get(case, "")
    }
    assert not changed
    assert result.stdout.endswith(f"{len(cases) - len(failures)} passed, {len(failures)} failed, 0 skipped\n")
    assert "warning" not in result.stderr
