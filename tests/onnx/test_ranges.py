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


@pytest.mark.parametrize(
    ("graph", "operator"),
    [
        ("g (float[2, N] x) => (float y) { y = Squeeze(x) }", "Squeeze"),
        ("g (float[1, 2, 9] x, float[3, 2, N] w) => (float y) { y = Conv(x, w) }", "Conv"),
        ("g (float[1, N, 1] x) => (float y) { hop = Constant<value_int = 2>() y = STFT(x, hop) }", "STFT"),
    ],
)
def test_a_size_that_must_not_vary_is_refused_with_the_way_out(refusal, graph, operator):
    message = refusal(graph, "-dim", "N=1..5")
    assert f"({operator}): it needs a fixed size, but N varies" in message
    assert "-dim N=3" in message
