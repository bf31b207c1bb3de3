"""Sizes that the data decides: the graphs of data_cases.py, their bounds, and what happens past those."""

import re

import numpy as np
import onnx
import pytest
from data_cases import case, plain_case
from support import run, write_case

CASES = [*case, *plain_case]


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for each in CASES:
        each.write(folder)
    return folder


@pytest.mark.parametrize("flags", ["-backend=Interpreter -verify", "-O2 -verify", "-Os -threads=2", "-backend=C"])
def test_cases(cases, flags):
    result = run("nncc-test", *flags.split(), cases)
    assert result.stdout.endswith(f"\n{len(CASES)} passed, 0 failed, 0 skipped\n")
    assert "warning" not in result.stderr


def header_of(model, folder, *flags):
    run("nncc", model, "-emit-c", "-name=net", "-o", folder / "net.c", *flags)
    return (folder / "net.h").read_text()


def greatest_shapes(cases, name, folder):
    header = header_of(cases / name / "model.onnx", folder, *(cases / name / "flags").read_text().split())
    return re.findall(r"#define NET_T\d+_MAX_SHAPE \{(.*)\}", header)


@pytest.mark.parametrize("name", [each.build.__name__ for each in plain_case])
def test_fixed_inputs_and_outputs_keep_the_plain_header(cases, name, tmp_path):
    assert "_MAX_BYTES" not in header_of(cases / name / "model.onnx", tmp_path)


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("sizes_that_the_graph_bounds", ["9", "18", "6", "5", "5"]),
        ("detections_after_suppression", ["20, 3", "1, 20, 4", "20"]),
        ("suppression_as_torchvision_writes_it", ["6, 4"]),
        ("one_value_gives_several_sizes", ["10", "11", "20"]),
        ("tensors_made_from_inputs", ["12, 12", "12, 12", "12, 4", "12, 12", "3, 12", "12"]),
        ("pads_from_an_input", ["14, 14"] * 3),
        ("scan_outputs_of_a_loop_that_stops", ["4, 3", "12, 3"]),
        ("values_that_shrink_slide_and_swap", ["12", "3", "5", "5"]),
        ("masks_pasted_as_torchvision_does", ["5, 1, 8, 8"]),
    ],
)
def test_bounds_are_tight(cases, name, shapes, tmp_path):
    assert greatest_shapes(cases, name, tmp_path) == shapes


def test_the_sizes_of_a_reshape_share_one_bound(cases, tmp_path):
    header = header_of(cases / "reshape_to_an_input" / "model.onnx", tmp_path)
    assert re.findall(r"#define NET_T\d+_MAX_COUNT (\d+)", header) == ["120", "120"]


COUNT = "net (int64 n) => (int64[?] y) <int64 zero = {0}, int64 one = {1}> { y = Range(zero, n, one) }"
CHOOSE = "net (bool[8] m) => (int64[1, ?] y) { y = NonZero(m) }"
WINDOW = """net (float[6] x, int64[1] p) => (float[?] y) <int64[1] four = {4}> {
    end = Add(p, four)
    y = Slice(x, p, end)
}"""
SUM = "net (float[2, 3] x, int64[2] axes) => (float[?, ?] y) { y = ReduceSum(x, axes) }"
STEP = """net (float[6] x, int64[1] step) => (float[?] y) <int64[1] zero = {0}, int64[1] end = {6}> {
    y = Slice(x, zero, end, zero, step)
}"""
GROW = """net (float[1] x, int64 n) => (float[?] y) {
    y = Loop(n, , x) <body = body (int64 i, bool going, float[?] a) => (bool on, float[?] b) {
        on = Identity(going)
        b = Concat <axis = 0> (a, a)
    }>
}"""
ONLY_ITS_SHAPE = """net (int64 n) => (bool[1] y) <int64 zero = {0}, int64 one = {1}, int64 nine = {9}> {
    counted = Range(zero, n, one)
    size = Shape(counted)
    y = Less(size, nine)
}"""
UPDATE = """net (float[6] x, float[1] row, int64[1] p) => (float[6] y)
<int64[1] zero = {0}, int64[1] one = {1}, int64[1] end = {6}> {
    before = Slice(x, zero, p)
    next = Add(p, one)
    after = Slice(x, next, end)
    y = Concat <axis = 0> (before, row, after)
}"""


@pytest.mark.parametrize(
    ("text", "flags", "inside", "result", "outside"),
    [
        (COUNT, "-max-size 5", [np.int64(5)], np.arange(5), [np.int64(6)]),
        (COUNT, "-max-size 9 -max-size y=2", [np.int64(2)], np.arange(2), [np.int64(3)]),
        (CHOOSE, "-max-size y=2", [np.arange(8) < 2], np.int64([[0, 1]]), [np.arange(8) < 3]),
        (WINDOW, "", [np.ones(6, "f"), np.int64([2])], np.ones(4, "f"), [np.ones(6, "f"), np.int64([3])]),
        (WINDOW, "", [np.ones(6, "f"), np.int64([-5])], np.ones(4, "f"), [np.ones(6, "f"), np.int64([-4])]),
        (
            SUM,
            "",
            [np.ones((2, 3), "f"), np.int64([1, 0])],
            np.float32([[6]]),
            [np.ones((2, 3), "f"), np.int64([1, -1])],
        ),
        (
            SUM,
            "",
            [np.ones((2, 3), "f"), np.int64([0, 1])],
            np.float32([[6]]),
            [np.ones((2, 3), "f"), np.int64([0, 2])],
        ),
        (STEP, "", [np.ones(6, "f"), np.int64([4])], np.ones(2, "f"), [np.ones(6, "f"), np.int64([0])]),
        (GROW, "-max-size 9", [np.ones(1, "f"), np.int64(3)], np.ones(8, "f"), [np.ones(1, "f"), np.int64(4)]),
        (ONLY_ITS_SHAPE, "-max-size 5", [np.int64(5)], np.array([True]), [np.int64(100)]),
        (
            UPDATE,
            "",
            [np.zeros(6, "f"), np.ones(1, "f"), np.int64([5])],
            np.float32([0, 0, 0, 0, 0, 1]),
            [np.zeros(6, "f"), np.ones(1, "f"), np.int64([6])],
        ),
    ],
)
def test_a_run_past_a_bound_fails(parsed, tmp_path, text, flags, inside, result, outside):
    (tmp_path / "flags").write_text(flags)
    write_case(tmp_path, parsed(text), inside, [result])
    run("nncc-test", tmp_path)
    write_case(tmp_path, parsed(text), outside, [result])
    assert "a size is past its bound" in run("nncc-test", tmp_path, status=1).stdout


@pytest.mark.parametrize("pads", [[-4, 3], [3, -4]])
def test_a_pad_from_an_input_may_cut_off_more_than_there_is(parsed, tmp_path, pads):
    text = "net (float[3] x, int64[2] pads) => (float[?] y) <float fill = {7}> { y = Pad(x, pads, fill) }"
    (tmp_path / "flags").write_text("-max-size 8")
    write_case(tmp_path, parsed(text), [np.ones(3, "f"), np.int64(pads)], [np.float32([7, 7])])
    run("nncc-test", tmp_path)


def test_a_declared_size_settles_what_positions_leave_open(parsed, tmp_path):
    onnx.save(parsed(UPDATE), tmp_path / "update.onnx")
    assert "#define NET_Y_SHAPE {6}" in header_of(tmp_path / "update.onnx", tmp_path)
    onnx.save(parsed(CHOOSE.replace("?", "3")), tmp_path / "traced.onnx")
    assert "#define NET_Y_MAX_SHAPE {1, 8}" in header_of(tmp_path / "traced.onnx", tmp_path, "-max-size=2")


@pytest.mark.parametrize("text", [COUNT, GROW])
def test_a_size_with_no_bound_asks_for_one_by_name(refusal, compiles, text):
    message = refusal(text)
    assert "nothing bounds" in message
    assert "-max-size y=N" in message
    compiles(text, "-max-size", "y=8")


def test_wrong_bounds_are_refused(refusal, compiles):
    assert "-max-size names 'z', but no size" in refusal(COUNT, "-max-size=4", "-max-size=z=4")
    for wrong in ("0", "-3", "many", "=4", "y=", "9999999999"):
        assert "-max-size takes N or TENSOR=N" in compiles(COUNT, f"-max-size={wrong}", status=2).stderr


def test_a_loop_appends_in_place(cases):
    """The workspace holds the list of pictures once."""
    flags = ["-dim=N=1..1000", "-max-size=8", "-check"]
    report = run("nncc", cases / "masks_pasted_as_torchvision_does" / "model.onnx", *flags).stdout
    assert int(re.search(r"workspace: (\d+)", report)[1]) < 1.1 * 1000 * 8 * 8 * 4


def test_the_tools_make_such_an_input_a_constant(parsed, tmp_path):
    """Unless -max-size asks for the other way."""
    model = write_case(tmp_path, parsed(COUNT), [np.int64(50)], [np.arange(50)])
    assert "constant" in run("nncc-test", tmp_path).stdout
    assert "constant" not in run("nncc-test", "-max-size=50", tmp_path).stdout
    assert "int64[50]" in run("nncc-run", model, "-input", "n=50").stdout
    assert "past its bound" in run("nncc-run", model, "-input", "n=50", "-max-size=9", status=1).stderr
