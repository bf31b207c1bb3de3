"""-state and -output-slice on each back end, against onnxruntime with the state fed back by hand."""

import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from streams import (
    CACHES,
    MICROSOFT,
    OpenNet,
    decoder,
    fed_back,
    genai_attention,
    prompts,
    standard_attention,
    torch_attention,
    write_stream,
)
from support import check_cases, run

LENGTHS = (7, 1, 1, 3, 1, 12, 4, 5, 1, 2, 1, 1)  # on both sides of the kernel's choice, and more than ten sets
RANGES = ("-dim=new=1..12", "-dim=past=0..40")
FORMS = (genai_attention, torch_attention, standard_attention)


def check_stream(folder, model, runs, *flags, sizes=None, **options):
    path = write_stream(folder, model, runs, fed_back(model, runs, **sizes or {}), CACHES, "-verify", *flags)
    check_cases(folder, **options)
    return path


@pytest.mark.parametrize("attention", FORMS)
def test_a_decoder(tmp_path, attention):
    check_stream(tmp_path, decoder(attention, layers=1), prompts(LENGTHS), "-dim=batch=1", *RANGES, sizes={"batch": 1})


@pytest.mark.parametrize(
    ("attention", "shape", "flags"),
    [
        (genai_attention, {"heads": 8, "key_heads": 1}, ["-threads=2", "-io=workspace"]),
        (torch_attention, {"heads": 5, "key_heads": 1, "size": 11}, ["-Os"]),
        (
            torch_attention,
            {"heads": 4, "key_heads": 2, "size": 70},
            ["-mcpu=x86-64", "-state-type=float16", "-atol=4e-3"],
        ),
        (standard_attention, {"heads": 2, "key_heads": 2, "size": 3}, ["-mcpu=x86-64,x86-64-v3"]),
    ],
)
def test_other_heads_in_a_batch(tmp_path, attention, shape, flags):
    lengths = (7, 1, 1) if attention is genai_attention else LENGTHS  # onnxruntime takes no second prompt in a batch
    model, runs = decoder(attention, **shape), prompts(lengths, batch=2)
    check_stream(tmp_path, model, runs, "-dim=batch=1..3", *RANGES, *flags, sizes={"batch": 2}, backends=["CPU"])


@pytest.mark.parametrize("attention", FORMS)
@pytest.mark.parametrize("stored", ["float32", "float16"])
def test_a_cache_is_read_and_extended_where_it_lies(tmp_path, attention, stored):
    flags = ("-dim=batch=1", "-dim=new=1..12", "-dim=past=0..4000", f"-state-type={stored}")
    tolerance = ["-atol=4e-3"] if stored == "float16" else []
    model = decoder(attention, size=32)
    path = check_stream(tmp_path, model, prompts(LENGTHS), *flags, *tolerance, sizes={"batch": 1}, backends=["CPU"])
    listing = run("nncc", path, CACHES, *flags, "-dump-ir", "-emit-obj", "-o", tmp_path / "net.o").stdout
    assert listing.count("or in place, heads by 3") == 2
    assert len(re.findall(r"= update @inout %past_\d_(key|value),", listing)) == 4
    assert not re.search(r"allocactivation.*(past|4012).* x 32>", listing)
    cache_bytes = 4 * 2 * 4012 * 32 * np.dtype(stored).itemsize
    assert f"MODEL_STATE_SIZE {64 + cache_bytes} " in (tmp_path / "net.h").read_text()


def test_a_prompt_that_is_padded(tmp_path):
    """The shorter sequence's next tokens go over its padding."""
    runs = prompts((6, 1, 1), batch=2)
    for feeds in runs:
        feeds["mask"][1, 4:6] = 0
    model = decoder(genai_attention)
    rows = [[logits[:, :1]] for (logits,) in fed_back(model, runs, batch=2)]
    write_stream(tmp_path, model, runs, rows, CACHES, "-dim=batch=2", *RANGES, "-output-slice=logits=1:0")
    check_cases(tmp_path, backends=["CPU", "Interpreter"])


@pytest.mark.parametrize("batch", ["1", "1..2"])
def test_only_the_last_logits_are_computed(tmp_path, batch):
    model, runs = decoder(torch_attention), prompts((7, 1, 3), batch=int(batch[-1]))
    flags = (CACHES, f"-dim=batch={batch}", *RANGES, "-output-slice=logits=1:-1", "-verify")
    last = [[logits[:, -1:]] for (logits,) in fed_back(model, runs, batch=int(batch[-1]))]
    path = write_stream(tmp_path, model, runs, last, *flags)
    check_cases(tmp_path, backends=["CPU"])
    products = re.findall(r"= matmul [^\n]*f32\[(.*),(24|40)\]", run("nncc", path, *flags, "-dump-graph").stdout)
    assert ["new" in rows for rows, _ in products] == [True, False, False]


def recurrent_cell():
    net = OpenNet()
    x, h, c = (net.declare(name, 1, "batch", 6) for name in ("x", "past.h", "past.c"))
    weights = net.weight(1, 24, 6), net.weight(1, 24, 6), net.weight(1, 48)
    y, h, c = net.LSTM(x, *weights, "", h, c, hidden_size=6, outputs=3)
    net.give("present.c", c), net.give("y", y), net.give("present.h", h)
    return net.finish(), [{"x": net.random(1, 2, 6)} for _ in range(4)]


def delay_line():
    """Each state but the last takes another's old value, and one stays as it is."""
    net = OpenNet()
    x, a, b, c, same = (net.declare(name, 5) for name in ("x", "past.a", "past.b", "past.c", "past.same"))
    net.give("y", net.Add(c, same)), net.give("old", a)
    net.give("present.a", net.Add(x, c)), net.give("present.b", a), net.give("present.c", b)
    net.give("present.same", same)
    return net.finish(), [{"x": net.random(5)} for _ in range(8)]


def sliding_window():
    net = OpenNet()
    x = net.declare("x", 2, "new", 3)
    joined = net.Concat(net.declare("past", 2, "past", 3), x, axis=1)
    net.give("y", joined)
    net.give("present", net.Slice(joined, net.ints(-6), net.ints(1 << 40), net.ints(1)))
    return net.finish(), [{"x": net.random(2, new, 3)} for new in (2, 3, 4, 1, 9)]


def ring_of_rows(reads_old_rows=False):
    net = OpenNet(24)
    x, place = net.declare("x", 1, 2, 4), net.declare("place", 1, dtype=np.int64)
    past = net.declare("past", 1, 5, 4)
    rows = net.TensorScatter(past, x, place, axis=1, mode="circular")
    net.give("y", net.Sub(rows, past) if reads_old_rows else net.Neg(rows))
    net.give("present", rows)
    return net.finish(), [{"x": net.random(1, 2, 4), "place": np.array([2 * i])} for i in range(5)]


def fixed_cache():
    net = OpenNet()
    qkv, last = net.declare("qkv", 1, 1, 64), net.declare("last", 1, dtype=np.int32)
    pasts = [net.declare(f"past.{name}", 1, 1, 9, 16) for name in "kv"]
    inputs = [qkv, "", "", *pasts, last, net.constant(9, np.int32)]
    y, k, v = net.GroupQueryAttention(*inputs, outputs=3, domain=MICROSOFT, num_heads=2, kv_num_heads=1)
    net.give("y", y), net.give("present.k", k), net.give("present.v", v)
    return net.finish(), [{"qkv": net.random(1, 1, 64), "last": np.array([i], np.int32)} for i in (0, 1, 2, 3, 2, 3)]


def keys_and_values_together():
    net = OpenNet()
    inputs = [net.declare("x", 1, "new", 16), net.weight(16, 48), net.weight(48), ""]
    past = net.declare("past", 2, 1, 2, "past", 8)
    y, present = net.Attention(*inputs, past, outputs=2, domain=MICROSOFT, num_heads=2, unidirectional=1)
    net.give("y", y), net.give("present", present)
    return net.finish(), [{"x": net.random(1, new, 16)} for new in (6, 1, 1, 2)]


def half_precision():
    net = OpenNet()
    x, past = (net.declare(name, dim, 3, dtype=np.float16) for name, dim in (("x", "new"), ("past", "past")))
    joined = net.Concat(past, net.Add(x, x), net.Neg(x), axis=0)
    net.give("y", net.Cast(joined, to=TensorProto.FLOAT)), net.give("present", joined)
    return net.finish(), [{"x": net.random(new, 3).astype(np.float16)} for new in (2, 1, 3)]


@pytest.mark.parametrize(
    ("build", "flags", "writes_in_place"),
    [
        (recurrent_cell, ["-dim=batch=2"], False),
        (recurrent_cell, ["-dim=batch=1..4", "-state-type=float16", "-atol=2e-3"], False),
        (delay_line, [], False),
        (sliding_window, RANGES, False),
        (ring_of_rows, [], True),
        (ring_of_rows, ["-state-type=float16", "-atol=2e-3"], True),
        (lambda: ring_of_rows(reads_old_rows=True), [], False),
        (fixed_cache, [], True),
        (keys_and_values_together, RANGES, True),
        (half_precision, RANGES, True),
    ],
)
def test_other_kinds_of_state(tmp_path, build, flags, writes_in_place):
    model, runs = build()
    flags = ["-state=present*=past*", *flags]
    path = write_stream(tmp_path, model, runs, fed_back(model, runs, batch=2), "-verify", *flags)
    check_cases(tmp_path)
    listing = run("nncc", path, *(flag for flag in flags if "atol" not in flag), "-dump-ir").stdout
    assert ("@inout" in listing and "= copy @out %past" not in listing) == writes_in_place


def test_a_least_length_starts_as_zeros(tmp_path):
    model, runs = keys_and_values_together()
    expected = fed_back(model, runs, past=3)
    write_stream(tmp_path, model, runs, expected, "-state=present=past", "-dim=new=1..6", "-dim=past=3..20")
    check_cases(tmp_path, backends=["CPU"])


def test_a_state_takes_no_file(tmp_path):
    model, runs = sliding_window()
    onnx.save(model, tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", runs[0]["x"])
    flags = ("-state=present=past", "-dim=past=0..6", "-input=x.npy", "-output-dir=out")
    run("nncc-run", "model.onnx", *flags, cwd=tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "out/y.npy"), runs[0]["x"])


def test_stateful_points_an_onnx_model_to_state(tmp_path):
    onnx.save(decoder(standard_attention, layers=1), tmp_path / "model.onnx")
    flags = ("model.onnx", "-dim=batch=1", *RANGES, "-dump-ir")
    assert "use -state OUTPUT=INPUT" in run("nncc", *flags, "-stateful", cwd=tmp_path).stderr
    assert not run("nncc", *flags, CACHES, cwd=tmp_path).stderr


def test_runs_are_timed_at_the_typical_length(tmp_path):
    onnx.save(decoder(standard_attention, layers=1), tmp_path / "model.onnx")
    flags = (CACHES, "-dim=batch=1", "-dim=new=1", "-dim=past=0..9:7")
    assert "past = 7" in run("nncc-run", tmp_path / "model.onnx", *flags, "-bench", "-runs=30").stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-state=presnt.*=past.*", *RANGES], "there is no output 'presnt.*'"),
        (["-state=present.*=old.*", *RANGES], "there is no input 'old.0.key'"),
        (["-state=present.*=past.0.key", *RANGES], "one '*' on each side"),
        ([CACHES, "-state=logits=past.0.key", *RANGES], "'past.0.key' is named more than once"),
        (["-state=logits=past.0.key", *RANGES], "float32[1, 2, past, 16], but ends it as float32[1, new"),
        ([CACHES, "-dim=new=1", "-dim=past=4"], "one axis may grow, if its dimension has a range"),
        (["-state-type=float16", *RANGES], "-state-type needs -state"),
        ([CACHES, *RANGES, "-emit-bundle=bundle"], "a Glow bundle has no state"),
        (["-output-slice=logits=-1", *RANGES], "takes OUTPUT=AXIS:INDEX"),
        (["-output-slice=logits=3:0", *RANGES], "axis 3 is out of range"),
        (["-output-slice=logits=1:12", *RANGES], "the index 12 is out of range"),
        ([CACHES, "-output-slice=present.0.key=1:0", *RANGES], "is a part of the state"),
    ],
)
def test_a_wrong_flag_is_refused(tmp_path, flags, message):
    onnx.save(decoder(standard_attention, layers=1), tmp_path / "model.onnx")
    result = run("nncc", "model.onnx", "-dim=batch=1", *flags, "-dump-ir", status=None, cwd=tmp_path)
    assert result.returncode in (1, 2)
    assert message in result.stderr
