"""The onnx package's tests, on each back end, each at its own tolerance.

expected_failures.tsv lists each case that nncc refuses, with the reason that it gives. doubtful_cases.tsv lists each
case whose own expectation is in doubt, with the reason. Any change fails: a new failure, another reason, or a listed
case that passes.
"""

import csv
import fcntl
import io
import json
import os
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx
import pytest
from node_cases import write_node_cases
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator
from support import BACKENDS, run


def read_table(name):
    return [line.split("\t") for line in Path(__file__).with_name(name).read_text().splitlines()]


SUITES = {"node": 2228, "simple": 23}
REFUSED = dict(read_table("expected_failures.tsv"))
# The middle column is the tolerance at which the case does pass, or "-".
DOUBTFUL = {case: (flag, reason) for case, flag, reason in read_table("doubtful_cases.tsv")}
EXPECTED = REFUSED | dict.fromkeys(DOUBTFUL, "values differ")
SHARDS = 12


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """A folder with the suites. The first of pytest-xdist's workers to ask writes it for all of them."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    folder = shared / "onnx-suites"
    with (shared / "onnx-suites.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            write_node_cases(folder / "node")
            (folder / "simple").symlink_to(Path(onnx.__file__).parent / "backend/test/data/simple")
    return folder


def cases_in(data):
    return [f"{suite}/{case.name}" for suite in SUITES for case in sorted((data / suite).glob("test_*"))]


def test_the_data_is_complete(data):
    cases = cases_in(data)
    assert {suite: sum(case.startswith(f"{suite}/") for case in cases) for suite in SUITES} == SUITES
    assert set(EXPECTED) <= set(cases)
    assert not [case for case, reason in REFUSED.items() if "differ" in reason], "a wrong number is no refusal"


def test_enough_node_tests_are_expected_to_pass():
    assert SUITES["node"] - sum(case.startswith("node/") for case in EXPECTED) >= 2071


def tolerance_flags(folder):
    given = json.loads((folder / "data.json").read_text()) if (folder / "data.json").exists() else {}
    return f"-rtol={given.get('rtol', 1e-3)}", f"-atol={given.get('atol', 1e-7)}"


def failures_of(data, cases, *flags):
    result = run("nncc-test", *flags, *cases, cwd=data, status=None)
    failures = dict(line[5:].split(": ", 1) for line in result.stdout.splitlines() if line.startswith("FAIL "))
    assert result.stdout.endswith(f"{len(cases) - len(failures)} passed, {len(failures)} failed, 0 skipped\n")
    assert "warning" not in result.stderr
    return failures


@pytest.mark.parametrize("shard", range(SHARDS))
@pytest.mark.parametrize("backend", BACKENDS)
def test_cases(data, backend, shard):
    cases = cases_in(data)[shard::SHARDS]
    by_tolerance = defaultdict(list)
    for case in cases:
        by_tolerance[tolerance_flags(data / case)].append(case)
    failures = {}
    for flags, alike in by_tolerance.items():
        failures |= failures_of(data, alike, f"-backend={backend}", *flags)
    changed = {
        case: failures.get(case, "passes")
        for case in cases
        if (case in failures) != (case in EXPECTED) or EXPECTED.get(case, "") not in failures.get(case, "")
    }
    assert not changed


@pytest.mark.parametrize("backend", BACKENDS)
def test_cases_that_rest_on_rounding_pass_within_it(data, backend):
    for flag in {flag for flag, _ in DOUBTFUL.values()} - {"-"}:
        cases = [case for case in DOUBTFUL if DOUBTFUL[case][0] == flag]
        assert not failures_of(data, cases, f"-backend={backend}", flag)


@pytest.mark.parametrize("case", [case for case, (_, reason) in DOUBTFUL.items() if "drew" in reason])
def test_random_cases_pass_by_their_statistics(data, case, tmp_path):
    """The first input is repeated. Each element's mean is then the reference's, within five standard errors."""
    repeats = 4000
    model = onnx.load(data / case / "model.onnx")
    feeds = {
        info.name: numpy_helper.to_array(onnx.load_tensor(data / case / "test_data_set_0" / f"input_{number}.pb"))
        for number, info in enumerate(model.graph.input)
    }
    first = model.graph.input[0].name
    feeds[first] = np.stack([feeds[first]] * repeats)
    for name, value in feeds.items():
        np.save(tmp_path / f"{name}.npy", value)
    flags = [f"-input-shape={first}={'x'.join(map(str, feeds[first].shape))}", *(f"-input={x}={x}.npy" for x in feeds)]
    run("nncc-run", data / case / "model.onnx", "-output-dir=out", *flags, cwd=tmp_path)
    np.random.seed(0)  # the reference draws from the global generator
    for info, theirs in zip(model.graph.output, ReferenceEvaluator(model).run(None, feeds), strict=True):
        ours = np.load(tmp_path / "out" / f"{info.name}.npy")
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert np.allclose(ours.max(0), theirs.max(0)) and np.allclose(ours.min(0), theirs.min(0))
        assert (np.abs(ours.mean(0) - theirs.mean(0)) <= 5 * theirs.std(0) * (2 / repeats) ** 0.5).all()


# No node test reaches these operators' limits: its filter has one tap, or its frame length or axes are given.
LIMITED_ELSEWHERE = {"QLinearConv", "STFT", "Squeeze"}


def write_with_ranges(source, folder):
    """Copies a case, with a name for each size above 1 of its inputs, and returns those sizes by name.

    Lists and single numbers mostly give shapes and axes, so they become constants.
    """
    model = onnx.load(source / "model.onnx")
    sizes, flags = {}, [*tolerance_flags(source)]
    for number, info in enumerate(model.graph.input):
        kind = info.type.tensor_type
        is_data = number == 0 and len(kind.shape.dim) == 1 and kind.elem_type != onnx.TensorProto.INT64
        if info.type.HasField("tensor_type") and len(kind.shape.dim) < 2 and not is_data:
            flags += ["-input-value", f"{info.name}={source}/test_data_set_0/input_{number}.pb"]
            continue
        for dim in kind.shape.dim:
            if dim.dim_value > 1:
                sizes[f"n{dim.dim_value}"] = dim.dim_value
                dim.dim_param = f"n{dim.dim_value}"
    folder.mkdir()
    onnx.save(model, folder / "model.onnx")
    (folder / "test_data_set_0").symlink_to(source / "test_data_set_0")
    (folder / "flags").write_text(" ".join([*flags, *(f"-dim {name}=2..{size + 3}" for name, size in sizes.items())]))
    return sizes


def test_sizes_may_vary_unless_the_operators_limit_says_otherwise(data, tmp_path):
    """A case that is refused for a range is tried again with that size fixed, until it gives the expected values."""
    sources = [data / case for case in cases_in(data) if case.startswith("node/") and case not in EXPECTED]
    sizes = {source.name: write_with_ranges(source, tmp_path / source.name) for source in sources}
    cases = [case for case in sizes if sizes[case]]
    limited, wrong = set(), {}
    while cases:
        failures, cases = failures_of(tmp_path, cases, "-backend=Interpreter"), []
        for case, message in failures.items():
            refusal = re.search(r"\(([\w.]+)\): it needs a fixed size, but (\S+) varies", message)
            if not refusal:
                wrong[case] = message
                continue
            limited.add(refusal[1])
            flags = tmp_path / case / "flags"
            for name in re.findall(r"n\d+", refusal[2]):
                flags.write_text(re.sub(rf"\b{name}=\S+", f"{name}={sizes[case][name]}", flags.read_text()))
            cases.append(case)
    assert not wrong
    rows = csv.DictReader(io.StringIO(run("nncc", "-list-ops", "-format=csv").stdout))
    limits = {row["op"]: row["limit"] for row in rows if row["format"] == "onnx" and "." not in row["op"]}
    assert limited & set(limits) == {op for op in limits if "must not vary" in limits[op]} - LIMITED_ELSEWHERE
