"""The benchmarks leave nothing out. Nothing here depends on how long anything takes."""

import re
import sys

from support import ROOT, run

BENCH = ROOT / "bench"


def test_every_supported_operator_is_timed_or_leaves_no_code():
    script = "from operator_cases import *; print(*NOTHING_TO_TIME, *{case.operator for case in CASES})"
    covered = run(sys.executable, "-c", script, cwd=BENCH).stdout.split()
    page = (ROOT / "docs/operators.md").read_text()
    supported = re.findall(r"^\| (\w+) \| \d+ to \d+ \|", page, re.MULTILINE)
    assert len(supported) > 200
    assert sorted(covered) == sorted(supported)


def test_the_operator_benchmark_checks_fixed_and_data_dependent_outputs():
    lines = run(sys.executable, BENCH / "operators.py", "--rounds=1", "Relu", "NonZero").stdout.splitlines()
    assert [line.split()[0] for line in lines[1:3]] == ["Relu", "NonZero"]
    assert lines[3].startswith("geometric mean of 2: ")


def test_telemetry_is_off_before_a_peer_loads():
    for script in BENCH.glob("*.py"):
        text = script.read_text()
        if peer := re.search(r"^( *)(import|from) (onnxruntime|openvino)\b", text, re.MULTILINE):
            earlier = text if peer[1] else text[: peer.start()]  # a function runs after all the imports
            assert re.search(r"^(import no_telemetry|from peers import)", earlier, re.MULTILINE), script.name
