"""Operators that choose elements and boxes, against LiteRT."""

import numpy as np
import pytest
from flatbuffers import flexbuffers
from lite import Lite, assert_close, check, give, litert, nncc, options, refusal
from support import run


@pytest.mark.parametrize("least", [-9, 0, 9])
def test_where_and_what_follows_it(tmp_path, least):
    """tf.boolean_mask, with all rows kept, some and none."""
    m = Lite()
    rows, grid = m.input(7, 3), m.input(2, 3, 4)
    places = m.op("WHERE", m.op("GREATER", m.input(7), m.constant(np.float32(least)), dtype=bool), dtype=np.int64)
    kept = m.op("GATHER", rows, m.op("RESHAPE", places, m.ints([-1]), dtype=np.int64))
    m.op("CONCATENATION", m.op("MUL", kept, kept), rows, options=options("Concatenation", axis=0))
    m.op("SHAPE", kept, dtype=np.int32, options=options("Shape", outType=2))
    m.op(
        "GATHER_ND",
        grid,
        m.op("WHERE", m.op("GREATER", grid, m.constant(np.float32(least)), dtype=bool), dtype=np.int64),
    )
    check(m, tmp_path)


@pytest.mark.parametrize(("start", "size"), [(2, 3), (0, -1), (5, 1)])
def test_positions_from_inputs(tmp_path, start, size):
    m = Lite()
    x, first, length = m.input(6, 4), m.feed(np.int32([start, 1])), m.feed(np.int32([size, 2]))
    m.op("SLICE", x, first, length)
    m.op("STRIDED_SLICE", x, first, m.feed(np.int32([99, -1])), m.ints([2, 1]), options=options("StridedSlice"))
    best = m.op("TOPK_V2", x, m.feed(np.int32(abs(size))), outputs=2)
    m.graph.tensors[best[1].number].type = 2
    check(m, tmp_path, "-max-size=1")


def test_unique(tmp_path):
    m = Lite("int32")
    m.op("UNIQUE", m.feed(np.int32([4, -1, 4, 7, 0, -1, 4])), outputs=2, options=options("Unique", idxOutType=2))
    check(m, tmp_path)


@pytest.mark.parametrize(
    ("sigma", "limit", "overlap", "least"),
    [(None, 9, 0.3, -9), (None, 60, 0.1, 1), (0, 9, 0, -9), (0, 5, 0.5, 9), (0.5, 30, 0.8, 0.5), (0.2, 60, 1, 0.1)],
)
def test_suppression(tmp_path, sigma, limit, overlap, least):
    m = Lite()
    numbers = [m.constant(np.float32(x)) for x in (overlap, least, sigma) if x is not None]
    name = "NON_MAX_SUPPRESSION_V4" if sigma is None else "NON_MAX_SUPPRESSION_V5"
    results = m.op(name, m.input(40, 4), m.input(40), m.ints(limit), *numbers, dtype=np.int32, outputs=len(numbers))
    if sigma is not None:
        m.graph.tensors[results[1].number].type = 0
    count = m.op("RESHAPE", results[-1], m.ints([1]), dtype=np.int32)
    valid = m.op("SLICE", results[0], m.ints([0]), count, dtype=np.int32)
    give(m, *results, m.op("CONCATENATION", valid, count, dtype=np.int32, options=options("Concatenation", axis=0)))
    check(m, tmp_path, "-max-size=1")  # so that no input is made a constant; the count has a bound of its own


def detector(dtype="float32", classes=5, **changes):
    m = Lite(dtype)
    centres, sizes = m.rng.uniform(0, 1, (50, 2)), m.rng.uniform(0.2, 0.6, (50, 2))
    anchors = np.hstack([centres, sizes]).astype(np.float32)
    anchors = m.constant(np.round(anchors * 255).astype(np.uint8), 1 / 255) if m.quantized else m.constant(anchors)
    scores = m.feed(m.rng.permutation(256)[:250].astype(np.uint8).reshape(1, 50, 5), 1 / 256) if m.quantized else None
    inputs = m.input(1, 50, 6), scores or m.input(1, 50, classes, reach=1), anchors
    m.op("TFLite_Detection_PostProcess", *inputs, dtype=np.float32, outputs=4)
    settings = {"max_detections": 10, "max_classes_per_detection": 1, "num_classes": 4, "nms_score_threshold": 0.5}
    settings |= {"nms_iou_threshold": 0.3, "y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0} | changes
    given = {key: value for key, value in settings.items() if value is not None}
    m.graph.operators[-1].customOptions = list(flexbuffers.Dumps(given))
    return m


@pytest.mark.parametrize("regular", [False, True])
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"dtype": "uint8"},
        {"classes": 4, "max_detections": 300},
        {"nms_score_threshold": 2.0},
        {"nms_score_threshold": -2.0, "detections_per_class": 2},
        {"max_classes_per_detection": 3},
    ],
    ids=str,
)
def test_detection(tmp_path, regular, changes):
    """LiteRT leaves the rows past the count unwritten."""
    m = detector(use_regular_nms=regular, **changes)
    path = m.save(tmp_path)
    expected = litert(path, m.feeds)
    *lists, count = expected.values()
    rows = int(count[0]) * (1 if regular else changes.get("max_classes_per_detection", 1))
    assert (rows == 0) == (changes.get("nms_score_threshold") == 2)
    for each in lists:
        each[:, rows:] = 0
    assert_close(nncc(path, m.feeds, expected), expected)


def test_a_detector_keeps_the_plain_header(tmp_path):
    run("nncc", detector().save(tmp_path), "-emit-c", "-o", tmp_path / "net.c")
    assert "_MAX_BYTES" not in (tmp_path / "net.h").read_text()


def test_wrong_options_of_a_detector(tmp_path):
    assert "'y_scale' is missing" in refusal(detector(y_scale=None).save(tmp_path))
    assert "'max_detections' is -1" in refusal(detector(max_detections=-1).save(tmp_path))
    assert "scores 5 classes, but num_classes is 9" in refusal(detector(num_classes=9).save(tmp_path))
    m = detector()
    m.graph.operators[-1].customOptions = m.graph.operators[-1].customOptions[150:]
    assert "is missing" in refusal(m.save(tmp_path))
