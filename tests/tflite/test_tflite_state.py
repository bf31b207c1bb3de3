"""Recurrent layers and variables over a stream of frames, against LiteRT and TensorFlow Lite Micro."""

import os
import re
import sys

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from deploy.common import EXAMPLES, HERE, run_firmware
from lite import RELU, RELU6, TANH, Lite, assert_close, check, give, litert_stream, nncc, options, refusal, tflm_stream
from support import BUILD, ROOT, run

FRAMES = 8
CORTEX_M4 = ("-target=thumbv7em-none-eabihf", "-mcpu=cortex-m4", "-Os")


def run_stream(folder, *flags):
    """Builds stream.c with the model's object, and returns what it prints."""
    sources = ("-I.", HERE / "stream.c", "net.o", "-lm", "-o", "stream")
    if CORTEX_M4[0] not in flags:
        run("gcc", *sources, cwd=folder)
        return run(folder / "stream").stdout
    firmware = EXAMPLES / "firmware"
    (folder / "board.ld").write_text(re.sub(r"\d+K", "4M", (firmware / "board.ld").read_text()))
    board = (
        "-mcpu=cortex-m4",
        "-mfloat-abi=hard",
        f"-I{firmware}",
        firmware / "board.c",
        "-nostartfiles",
        "-Tboard.ld",
    )
    run("arm-none-eabi-gcc", *board, *sources, cwd=folder)
    return run_firmware(folder / "stream")


def assert_stream(path, folder, frames, expected, *flags):
    compiled = run("nncc", path, "-verify", "-emit-obj", "-name=net", "-o", folder / "net.o", *flags)
    assert compiled.stderr == ""

    def literal(data):
        words = np.frombuffer(data.tobytes() + bytes(-data.nbytes % 8), np.uint64)
        return f"(const uint64_t[]){{{', '.join(map(hex, words.tolist()))}}}"

    rows = ",\n".join(f"{{{', '.join(map(literal, feeds.values()))}}}" for feeds in frames)
    (folder / "frames.h").write_text(
        f'#include "net.h"\nenum {{ OWN_INPUTS = {len(frames[0])}, OWN_OUTPUTS = {len(expected[0])} }};\n'
        f"static const void *const frames[][OWN_INPUTS] = {{{rows}}};\n"
    )
    wanted = [(f"{name} of frame {i}", data) for i, outputs in enumerate(expected) for name, data in outputs.items()]
    for (name, data), line in zip(wanted, run_stream(folder, *flags).splitlines(), strict=True):
        assert_close({name: np.frombuffer(bytes.fromhex(line), data.dtype).reshape(data.shape)}, {name: data})


def check_stream(m, folder, *flags):
    """With -rounding=tflm, TensorFlow Lite Micro is the reference. Each frame is a shuffle of the model's feeds."""
    frames = [
        {name: m.rng.permutation(data.ravel()).reshape(data.shape) for name, data in m.feeds.items()}
        for _ in range(FRAMES)
    ]
    for number, feeds in enumerate(frames):
        feeds.update({name: np.array([number % 3 > 0]) for name, data in feeds.items() if data.dtype == bool})
    path = m.save(folder)
    names = [f"t{number}" for number in m.graph.outputs]

    def reference(frames):
        return list(tflm_stream(path, frames, names) if "-rounding=tflm" in flags else litert_stream(path, frames))

    expected = reference(frames)
    assert any((data != expected[-1][name]).any() for name, data in reference(frames[-1:])[0].items()), "no state"
    assert_stream(path, folder, frames, expected, *flags, *([] if "-expose-state" in flags else ["-stateful"]))


def lstm_weights(m, features, width, units, extras=""):
    """Those of one direction, in the order of the inputs. `extras` names what is not in the plain layer."""

    def gates(*shape, first=True):
        return [m.weights(*shape) if first else None, *(m.weights(*shape) for _ in range(3))]

    first = "coupled" not in extras
    peepholes = gates(units, first=first)[:3] if "peepholes" in extras else [None] * 3
    projection = [m.weights(width, units), m.weights(width)] if "projection" in extras else [None] * 2
    matrices = gates(units, features, first=first) + gates(units, width, first=first)
    return [*matrices, *peepholes, *gates(units, first=first), *projection]


def lstm(extras="", name="UNIDIRECTIONAL_SEQUENCE_LSTM", **fields):
    m = Lite()
    x = m.input(3, 5) if name == "LSTM" else m.input(3, 3, 5)
    width = 2 if "projection" in extras else 4
    norms = [m.weights(4) if "norms" in extras else None for _ in range(4)]
    operands = [x, *lstm_weights(m, 5, width, 4, extras), m.variable((3, width)), m.variable((3, 4)), *norms]
    kind = "LSTM" if name == "LSTM" else "UnidirectionalSequenceLSTM"
    m.op(name, *operands, options=options(kind, **{"fusedActivationFunction": TANH, **fields}))
    return m


@pytest.mark.parametrize(
    ("extras", "fields"),
    [
        ("", {}),
        ("", {"cellClip": 0.3, "timeMajor": True}),
        ("", {"fusedActivationFunction": RELU6, "cellClip": 10}),
        ("coupled peepholes", {}),
        ("peepholes projection norms", {"projClip": 0.4}),
        ("projection", {"name": "LSTM"}),
    ],
)
def test_a_float_lstm(tmp_path, extras, fields):
    check_stream(lstm(extras, **fields), tmp_path)


@pytest.mark.parametrize(("merges", "time_major"), [(True, True), (False, False)])
def test_a_bidirectional_lstm(tmp_path, merges, time_major):
    """LiteRT reads past its state if it merges the outputs of a batch that is not time-major."""
    m = Lite()
    operands = [m.input(3, 3, 5), *lstm_weights(m, 5, 4, 4), *lstm_weights(m, 5, 4, 4, "peepholes")]
    operands += [*(m.variable((3, 4)) for _ in range(4)), *[None] * 9]
    how = options("BidirectionalSequenceLSTM", fusedActivationFunction=TANH, mergeOutputs=merges, timeMajor=time_major)
    m.op("BIDIRECTIONAL_SEQUENCE_LSTM", *operands, options=how, outputs=2 - merges)
    check_stream(m, tmp_path)


def test_plain_rnns(tmp_path):
    m = Lite()

    def cell():
        return m.weights(4, 5), m.weights(4, 4), m.weights(4), m.variable((2, 4))

    x = m.input(2, 3, 5)
    m.op("RNN", m.input(2, 5), *cell(), options=options("RNN", fusedActivationFunction=RELU))
    m.op("UNIDIRECTIONAL_SEQUENCE_RNN", x, *cell(), options=options("SequenceRNN", fusedActivationFunction=TANH))
    how = options("BidirectionalSequenceRNN", fusedActivationFunction=TANH, mergeOutputs=True)
    m.op("BIDIRECTIONAL_SEQUENCE_RNN", x, *cell(), *cell(), None, None, None, options=how)
    check_stream(m, tmp_path)


def add_int8_lstm(m, x, shape, cell_bits=12, clip=0.0, time_major=False):
    """Its five intermediate tensors only hold scales. The last is that of the hidden state."""
    units, batch = 6, shape[time_major]
    hidden = m.variable((batch, units), np.int8, 1 / 140, 5)
    matrices = [m.weights(units, depth, per_channel=False) for depth in (shape[2], units) for _ in range(4)]
    biases = [m.bias(units, x, weights) for weights in matrices[:4]]
    operands = [
        x,
        *matrices,
        *[None] * 3,
        *biases,
        None,
        None,
        hidden,
        m.variable((batch, units), np.int16, 2.0**-cell_bits),
    ]
    how = options("UnidirectionalSequenceLSTM", fusedActivationFunction=TANH, cellClip=clip, timeMajor=time_major)
    y = m.op(
        "UNIDIRECTIONAL_SEQUENCE_LSTM", *operands, *[None] * 4, options=how, like=hidden, shape=(*shape[:2], units)
    )
    m.graph.operators[-1].intermediates = [m.tensor((0,), np.int8, hidden.scale, hidden.zero).number for _ in range(5)]
    return y


@pytest.mark.parametrize(("cell_bits", "clip", "time_major"), [(12, 10, False), (15, 0, True), (10, 0.4, False)])
def test_an_int8_lstm(tmp_path, cell_bits, clip, time_major):
    m = Lite("int8")
    add_int8_lstm(m, m.input(2, 5, 7), (2, 5, 7), cell_bits, clip, time_major)
    check_stream(m, tmp_path, "-rounding=tflm")


def add_svdf(m, x, shape, memory_type=None, rank=2):
    (batch, features), units, length = shape, 5, 4
    filters = units * rank
    how = options("SVDF", rank=rank, fusedActivationFunction=RELU)
    weights = m.weights(filters, features, per_channel=False)
    if not m.quantized:
        rest = m.weights(filters, length), m.weights(units), m.variable((batch, filters * length))
        return m.op("SVDF", x, weights, *rest, options=how, shape=(batch, units))
    most = np.iinfo(memory_type).max
    over_time = m.constant(m.rng.integers(-most // 4, most // 4, (filters, length), memory_type), 2 / most)
    memory = m.variable((batch, filters * length), memory_type, 6 / most, -50 if memory_type == np.int8 else 0)
    bias = m.constant(m.rng.integers(-most, most, units, np.int32), over_time.scale * memory.scale)
    return m.op("SVDF", x, weights, over_time, bias, memory, options=how, grid=(0.03, -128), shape=(batch, units))


@pytest.mark.parametrize(
    ("dtype", "memory_type", "rounding"),
    [("float32", None, "litert"), ("int8", np.int16, "litert"), ("int8", np.int16, "tflm"), ("int8", np.int8, "tflm")],
)
def test_svdf(tmp_path, dtype, memory_type, rounding):
    m = Lite(dtype)
    add_svdf(m, m.input(2, 9), (2, 9), memory_type)
    check_stream(m, tmp_path, f"-rounding={rounding}")


def test_an_int8_memory_saturates(tmp_path):
    """Features of -1000 and 1000 are kept as -128 and 127, which lie 78 steps below and 177 above the zero point."""
    m = Lite("int8")
    x, weights = m.feed(np.int8([[100]]), 1), m.constant(np.int8([[-10], [10]]), 1)
    rest = m.constant(np.int8([[0, 1], [0, 1]]), 1), None, m.variable((1, 4), np.int8, 1, -50)
    m.op("SVDF", x, weights, *rest, options=options("SVDF", rank=1), grid=(3, 0))
    assert nncc(m.save(tmp_path), m.feeds, ["t4"])["t4"].tolist() == [[-26, 59]]


@pytest.mark.parametrize("flags", [("-O0",), ("-expose-state",), CORTEX_M4])
def test_a_streaming_network(tmp_path, flags):
    m = Lite("int8")
    sequence = add_int8_lstm(m, m.input(1, 3, 7), (1, 3, 7))
    features = add_svdf(m, m.op("RESHAPE", sequence, m.ints([1, 18]), like=sequence, shape=(1, 18)), (1, 18), np.int16)
    weights = m.weights(8, 5, per_channel=False)
    logits = m.op("FULLY_CONNECTED", features, weights, m.bias(8, features, weights), shape=(1, 8))
    m.op("SOFTMAX", logits, options=options("Softmax", beta=1), grid=(1 / 256, -128), shape=(1, 8))
    check_stream(m, tmp_path, "-rounding=tflm", *flags)


def handle(m, name):
    value = m.op("VAR_HANDLE", options=options("VarHandle", sharedName=name, container=""), dtype="int32")
    m.graph.tensors[value.number].type = schema.TensorType.RESOURCE
    return value


def read(m, name, *shape, like=None):
    return m.op("READ_VARIABLE", handle(m, name), like=like, shape=shape)


def assign(m, name, value):
    m.op("ASSIGN_VARIABLE", handle(m, name), value, outputs=0)


def initialize(m, like=None, **values):
    first = m.subgraph()
    for name, data in values.items():
        assign(first, name, first.constant(data, *((like.scale, like.zero) if like else ())))
    m.op("CALL_ONCE", options=options("CallOnce", initSubgraphIndex=len(m.model.subgraphs) - 1), outputs=0)


def ring_buffer(dtype="float32", starts_empty=True):
    """What a streaming convolution keeps: the last three frames."""
    m = Lite(dtype)
    x = m.input(1, 4)
    initialize(m, x, past=np.full((3, 4), x.zero, dtype) if starts_empty else m.random((3, 4), 1))
    window = m.op(
        "CONCATENATION", read(m, "past", 3, 4, like=x), x, options=options("Concatenation"), like=x, shape=(4, 4)
    )
    assign(m, "past", m.op("SLICE", window, m.ints([1, 0]), m.ints([3, 4]), like=x, shape=(3, 4)))
    give(m, window)
    return m


@pytest.mark.parametrize("rounding", ["litert", "tflm"])
@pytest.mark.parametrize(("dtype", "starts_empty"), [("float32", False), ("int8", True), ("int8", False)])
def test_a_variable(tmp_path, dtype, starts_empty, rounding):
    check_stream(ring_buffer(dtype, starts_empty), tmp_path, f"-rounding={rounding}")


@pytest.mark.parametrize("starts_empty", [True, False])
def test_a_variable_that_the_caller_keeps(tmp_path, starts_empty):
    check_stream(ring_buffer("int8", starts_empty), tmp_path, "-expose-state")
    assert ("variable_in_1" in (tmp_path / "net.h").read_text()) != starts_empty


def test_variables_in_a_branch(tmp_path):
    m = Lite()
    initialize(m, both=m.random(3, 1), yes=m.random(3, 1), no=m.random(3, 1))
    for name in ("yes", "no"):
        part = m.subgraph()
        x = part.input(3)
        assign(part, name, x)
        assign(part, "both", part.op("SUB" if name == "no" else "ADD", read(part, "both", 3), x))
        give(part, read(part, "no", 3))
    how = options("If", thenSubgraphIndex=2, elseSubgraphIndex=3)
    m.op("IF", m.feed(np.array([True])), m.input(3), options=how)
    for name in ("both", "yes", "no"):
        read(m, name, 3)
    check_stream(m, tmp_path)


def test_variables_in_a_loop(tmp_path):
    m = Lite()
    initialize(m, total=m.random(3, 1), factor=m.random(3, 1))
    condition, body = m.subgraph(), m.subgraph()
    step, _ = condition.feed(np.int32(0)), condition.input(3)
    give(condition, condition.op("LESS", step, condition.ints(3), dtype=bool))
    step, x = body.feed(np.int32(0)), body.input(3)
    assign(body, "total", body.op("ADD", body.op("MUL", read(body, "total", 3), read(body, "factor", 3)), x))
    give(body, body.op("ADD", step, body.ints(1), dtype="int32"), x)
    how = options("While", condSubgraphIndex=2, bodySubgraphIndex=3)
    count, _ = m.op("WHILE", m.ints(0), m.input(3), options=how, outputs=2)
    m.graph.tensors[count.number].type = schema.TensorType.INT32
    give(m, read(m, "total", 3))
    check_stream(m, tmp_path)


def test_a_variable_that_never_changes_is_a_constant(tmp_path):
    m = Lite()
    initialize(m, weights=m.random((5, 4), 1))
    m.op("FULLY_CONNECTED", m.input(2, 4), read(m, "weights", 5, 4), None)
    check(m, tmp_path)
    for flags in ([], ["-expose-state"]):
        result = run("nncc", m.save(tmp_path), "-dump-graph", *flags)
        assert result.stderr == ""
        assert "variable_in" not in result.stdout


@pytest.mark.parametrize("build", [lstm, lambda: ring_buffer(starts_empty=False)])
def test_without_the_flag_every_run_is_the_first(tmp_path, build):
    m = build()
    check(m, tmp_path)
    for command in (("nncc", "-dump-graph"), ("nncc-run", "-bench")):
        assert run(*command, m.save(tmp_path)).stderr.count("does not last") == 1


def test_python_passes_the_warning_on(tmp_path):
    program = "import sys, nncc; nncc.compile(sys.argv[1])"
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tools/python"), "NNCC": str(BUILD / "bin/nncc")}
    assert (
        "UserWarning: the model's state"
        in run(sys.executable, "-c", program, lstm().save(tmp_path), env=environment).stderr
    )


def test_an_lstm_counts_every_step(tmp_path):
    assert f",{3 * 3 * 16 * 9}," in run("nncc", lstm().save(tmp_path), "-layerstats", "-format=csv").stdout


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("inputs[18] = inputs[19]", "only as the state of one"),
        ("inputs[18] = inputs[0]", "must be a variable tensor"),
        ("inputs[2] = -1", "of its gate 1 are missing"),
        ("inputs[9] = inputs[12]", "no coupled gates, peepholes"),
        ("m.graph.tensors[inputs[19]].quantization.scale = [0.003]", "not a power of two"),
        ("m.graph.tensors[0].type = 7", "must have int8 activations"),
    ],
)
def test_a_wrong_lstm_is_refused(tmp_path, change, message):
    m = Lite("int8")
    add_int8_lstm(m, m.input(1, 2, 3), (1, 2, 3))
    exec(change, {"m": m, "inputs": m.graph.operators[0].inputs})
    assert message in refusal(m.save(tmp_path))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("operators[-1].inputs[1] = 0", "starts a run as float32[3, 4], but ends it as float32[1, 4]"),
        ("operators[-1].inputs[0] = 0", "does not come straight from a VAR_HANDLE"),
        ("operators.append(operators.pop(0))", "before any variable is used"),
        ("m.graph.tensors[0].name = 'variable_in_0'", "keeps such names"),
    ],
)
def test_a_wrong_variable_is_refused(tmp_path, change, message):
    m = ring_buffer()
    exec(change, {"m": m, "operators": m.graph.operators})
    assert message in refusal(m.save(tmp_path), "-expose-state")
