"""Whole TFLite files: inputs and outputs, storage of weights, reports, and what is refused."""

import struct

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from lite import RELU6, SAME, Lite, assert_close, check, litert, nncc, options, refusal
from support import Net, check_cases, run, write_case


def convolve(m, x, kind, *shape, axis=0, stride=1, activation=0):
    w = m.weights(*shape, axis=axis)
    how = options(kind, padding=SAME, strideH=stride, strideW=stride, fusedActivationFunction=activation)
    name = "CONV_2D" if kind == "Conv2D" else "DEPTHWISE_CONV_2D"
    return m.op(name, x, w, m.bias(shape[axis], x, w), options=how)


def mobile_block(dtype):
    """A block of MobileNetV3 and a classifier, with the shape arithmetic that Keras writes for an open batch."""
    m = Lite(dtype)
    stem = convolve(m, m.input(1, 12, 12, 3), "Conv2D", 8, 3, 3, 3, stride=2, activation=RELU6)
    m.graph.tensors[0].shapeSignature = [-1, 12, 12, 3]
    x = m.op("LEAKY_RELU" if dtype == "int16" else "HARD_SWISH", convolve(m, stem, "Conv2D", 24, 1, 1, 8))
    x = convolve(m, x, "DepthwiseConv2D", 1, 3, 3, 24, axis=3)
    mean = m.op("MEAN", x, m.ints([1, 2]), options=options("Reducer", keepDims=True))
    x = m.op("MUL", x, convolve(m, mean, "Conv2D", 24, 1, 1, 24), options=options("Mul"))
    x = m.op("ADD", stem, convolve(m, x, "Conv2D", 8, 1, 1, 24), options=options("Add"))
    shape = m.op("SHAPE", x, options=options("Shape", outType=2), dtype="int32")
    first = options("StridedSlice", shrinkAxisMask=1)
    batch = m.op("STRIDED_SLICE", shape, m.ints([0]), m.ints([1]), m.ints([1]), options=first, dtype="int32")
    flat = m.op("PACK", batch, m.ints(288), options=options("Pack", valuesCount=2), dtype="int32", rank=1)
    m.op(
        "FULLY_CONNECTED", m.op("RESHAPE", x, flat, like=x), m.weights(10, 288), None, options=options("FullyConnected")
    )
    return m


@pytest.mark.parametrize("level", ["-O2", "-Os", "-O0"])
@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8", "int16"])
def test_a_network_matches_at_every_level(tmp_path, dtype, level):
    check(mobile_block(dtype), tmp_path, level)


@pytest.mark.parametrize("dtype", ["float32", "int8", "int16"])
def test_every_back_end_agrees(tmp_path, dtype):
    m = mobile_block(dtype)
    path = m.save(tmp_path)
    case = write_case(tmp_path / "case", Net().model(), m.feeds.values(), litert(path, m.feeds).values())
    path.replace(case)
    check_cases(case.parent, "-atol=1e-4")


@pytest.mark.parametrize("flag", ["-dim=batch=3", "-input-shape=t0=3x12x12x3"])
def test_the_batch_can_be_set(tmp_path, flag):
    m = mobile_block("int8")
    m.feeds["t0"] = m.random((3, 12, 12, 3), 4)
    check(m, tmp_path, flag)


def test_other_open_dimensions_need_a_size(tmp_path):
    m = Lite()
    m.op("TANH", m.input(1, 1, 3))
    m.graph.tensors[0].shapeSignature = [-1, -1, 3]
    assert "-input-shape t0=1x1x3" in refusal(m.save(tmp_path))
    m.feeds["t0"] = m.random((1, 5, 3), 4)
    check(m, tmp_path)


def test_outputs_cut_off_what_is_not_supported(tmp_path):
    m = Lite()
    m.op("Detect", m.op("NEG", m.input(4)))
    path = m.save(tmp_path)
    assert_close(nncc(path, m.feeds, ["t1"], "-outputs=t1"), {"t1": -m.feeds["t0"]})
    assert "no tensor 'y'" in refusal(path, "-outputs=y")
    log = run("nncc", path, "-outputs=t1", "-verbose", "-dump-graph").stderr
    assert log == "t1: NEG(float32[4]) -> float32[4]\n"


def test_an_input_that_decides_a_shape_needs_a_value(tmp_path):
    m = Lite()
    m.op("RESHAPE", m.input(6), m.feed(np.int32([2, 3])))
    assert "-input-value t1=VALUE" in refusal(m.save(tmp_path))
    check(m, tmp_path)


def test_missing_and_repeated_names_are_told_apart(tmp_path):
    m = Lite()
    x = m.input(4)
    m.op("NEG", x)
    m.op("ABS", x)
    for tensor, name in zip(m.graph.tensors, [None, "y", "y"], strict=True):
        tensor.name = name
    data = m.feeds["t0"]
    assert_close(nncc(m.save(tmp_path), {"tensor_0": data}, ["y", "y_2"]), {"y": -data, "y_2": abs(data)})


def test_float16_weights(tmp_path):
    m = Lite()
    m.op(
        "FULLY_CONNECTED", m.input(3, 20), m.op("DEQUANTIZE", m.constant(m.random((9, 20), 1).astype("float16"))), None
    )
    check(m, tmp_path)


@pytest.mark.parametrize("kind", ["FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D"])
@pytest.mark.parametrize("declared", ["int8", "uint8"])
def test_int8_weights_with_float_activations(tmp_path, kind, declared):
    """LiteRT would round the activations too, so the reference is its float kernel on the expanded weights.

    Old models declare the same bytes as uint8."""
    shape, axis, how = {
        "FULLY_CONNECTED": ((9, 8), 0, None),
        "CONV_2D": ((9, 3, 3, 8), 0, options("Conv2D", strideH=1, strideW=1)),
        "DEPTHWISE_CONV_2D": ((1, 3, 3, 8), 3, options("DepthwiseConv2D", strideH=1, strideW=1)),
    }[kind]
    rng = np.random.default_rng(0)
    values, scales = rng.integers(-127, 128, shape, np.int8), rng.uniform(0.001, 0.01, shape[axis]).astype(np.float32)
    expanded = np.moveaxis(np.moveaxis(values, axis, -1) * scales, -1, axis)
    models = Lite(), Lite()
    for m, weights in zip(models, [(expanded,), (values.view(declared), scales, 0, axis)], strict=True):
        m.op(kind, m.input(1, 5, 5, 8), m.constant(*weights), m.weights(shape[axis]), options=how)
    expected = litert(models[0].save(tmp_path), m.feeds)
    assert_close(nncc(models[1].save(tmp_path), m.feeds, expected), expected)


def test_buffers_past_the_flatbuffer(tmp_path):
    m = Lite()
    m.op("ADD", m.input(5), m.weights(5))
    buffer = m.model.buffers[1]
    data, buffer.data = buffer.data.tobytes(), None
    buffer.offset, buffer.size = 4096, len(data)
    path = tmp_path / "model.tflite"
    path.write_bytes(m.bytes().ljust(4096, b"\0") + data)
    expected = litert(path, m.feeds)
    assert_close(nncc(path, m.feeds, expected), expected)
    path.write_bytes(path.read_bytes()[:-1])
    assert "outside the file" in refusal(path)


def test_the_reports(tmp_path):
    m = mobile_block("int8")
    signature = schema.SignatureDefT()
    signature.signatureKey, signature.inputs, signature.outputs = (
        "classify",
        [schema.TensorMapT()],
        [schema.TensorMapT()],
    )
    last = len(m.graph.tensors) - 1
    signature.inputs[0].name, signature.outputs[0].name, signature.outputs[0].tensorIndex = "image", "scores", last
    m.model.signatureDefs = [signature]
    path = m.save(tmp_path)
    analysis = run("nncc", path, "-analyze").stdout
    assert f"classify(image = t0) -> (scores = t{last})" in analysis
    assert "TFLite" in analysis
    macs = 6 * 6 * 8 * 27
    assert any(
        "CONV_2D" in row and f",{macs}," in f"{row},"
        for row in run("nncc", path, "-layerstats", "-format=csv").stdout.split("\n")
    )
    run("nncc", path, "-check", f"-dump-graph-DAG={tmp_path}/graph.dot", f"-report={tmp_path}/report.html")
    assert "HARD_SWISH" in (tmp_path / "report.html").read_text()
    assert "DEPTHWISE_CONV_2D" in run("nncc", "-list-ops").stdout
    scale = np.ravel(m.graph.tensors[0].quantization.scale)[0]
    assert f"i8[S:{scale:.9f}" in run("nncc", path, "-dump-ir").stdout


def test_every_problem_is_named_at_once(tmp_path):
    m = Lite()
    x = m.input(4)
    m.op("NEG", m.op("FlexErf", x))
    m.op("MaxUnpooling2D", x)
    m.op("SKIP_GRAM", x)
    m.op("ADD", x, m.input(3))
    m.op("NEG", x)
    m.model.operatorCodes[-1].builtinCode = 9999
    message = refusal(m.save(tmp_path))
    assert "there are 5 problems" in message
    for part in (
        "(FlexErf): Flex",
        "(MaxUnpooling2D): this custom",
        "(SKIP_GRAM): this",
        "broadcast",
        "BUILTIN_9999",
    ):
        assert part in message
    assert "FlexErf" in run("nncc", tmp_path / "model.tflite", "-check", status=1).stdout


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("m.model.version = 2", "version 2"),
        ("m.model.subgraphs = []", "not a valid TFLite model: it has no graph"),
        ("op.opcodeIndex = 5", "operator code 5"),
        ("op.inputs[1] = 77", "tensor 77"),
        ("op.inputs[1] = -1", "input 1 is missing"),
        ("op.inputs = op.inputs[:1]", "cannot have 1 inputs"),
        ("op.outputs = [3, 3]", "cannot have 2 outputs"),
        ("m.graph.operators *= 2", "defined more than once"),
        ("m.graph.inputs *= 2", "listed twice"),
        ("m.graph.inputs = []", "no earlier operator"),
        ("w.buffer = 9", "buffer 9"),
        ("w.shape[0] = 40", "needs 1080 bytes"),
        ("w.shape = [1] * 11", "rank of 11"),
        ("w.sparsity = schema.SparsityParametersT()", "sparse"),
        ("w.isVariable = True", "variables"),
        ("w.quantization.scale = [1, 1, 1]", "3 scales but 4 zero points"),
        ("w.quantization.quantizedDimension = 1", "do not fit"),
        ("w.quantization.zeroPoint = [0, 1, 0, 0]", "differ by channel"),
        ("w.quantization = None", "is not quantised"),
        ("x.type = schema.TensorType.STRING", "string is not supported"),
        ("x.type = schema.TensorType.INT16", "has a zero point"),
        ("x.quantization.scale = [np.nan]", "has the scale"),
        ("x.quantization.zeroPoint = [200]", "zero point 200"),
        ("y.quantization.scale = [1e-30]", "out of range"),
        ("op.builtinOptions.strideW = 0", "stride"),
        ("op.builtinOptions.padding = 7", "padding 7"),
        ("op.builtinOptions.fusedActivationFunction = 4", "fused activation 4"),
    ],
)
def test_a_wrong_model_is_refused(tmp_path, change, message):
    m = Lite("int8")
    convolve(m, m.input(1, 4, 4, 3), "Conv2D", 4, 3, 3, 3)
    x, w, _, y = m.graph.tensors
    exec(change, {"m": m, "x": x, "w": w, "y": y, "op": m.graph.operators[0], "schema": schema, "np": np})
    assert message in refusal(m.save(tmp_path))


@pytest.mark.parametrize(
    ("name", "operands", "message"),
    [
        ("RESHAPE", [[5, -1]], "cannot reshape"),
        ("EXPAND_DIMS", [7], "axis 7 is out of range"),
        ("EXPAND_DIMS", [[0, 1]], "one number"),
        ("PAD", [[[1, 1]]], "two numbers for each of 2 axes"),
        ("PAD", [[[0, 0], [-1, 0]]], "negative"),
        ("MIRROR_PAD", [[[0, 0], [3, 0]]], "does not lie within"),
        ("TILE", [[2]], "1 repeats for rank 2"),
        ("STRIDED_SLICE", [[0], [1], [0]], "stride is 0"),
        ("STRIDED_SLICE", [[0], [1, 1], [1]], "differ in length"),
        ("SPLIT_V", [[2], 1], "sum to 2"),
        ("UNPACK", [], "1 outputs for an axis of 2"),
        ("RESIZE_BILINEAR", [[0, 4]], "new size"),
        ("SPACE_TO_DEPTH", [], "must have rank 4"),
        ("SPACE_TO_BATCH_ND", [[2], [[0, 0]]], "does not fit"),
        ("FULLY_CONNECTED", [[[1, 2, 3, 4]]], "does not fit the weights"),
        ("GATHER_ND", [[0, 0, 0]], "does not fit"),
        ("GATHER_ND", [[0, 3]], "index 3 is out of range"),
        ("DYNAMIC_UPDATE_SLICE", [[[1] * 4], [0, 0]], "does not fit"),
        ("MATRIX_SET_DIAG", [[1, 2, 3]], "do not fit"),
        ("REVERSE_SEQUENCE", [[1, 2]], "twice"),
        ("FAKE_QUANT", [], "in 0 bits"),
        ("TOPK_V2", [1], "cannot have 1 outputs"),
        ("EQUAL", [1], "element types"),
    ],
)
def test_wrong_operands_are_refused(tmp_path, name, operands, message):
    m = Lite()
    m.op(name, m.input(2, 3), *map(m.ints, operands))
    assert message in refusal(m.save(tmp_path))


def test_an_option_from_a_later_schema_is_refused(tmp_path):
    """The options of a pool have more fields than those of a softmax, under whose name they go here."""
    m = Lite()
    m.op("SOFTMAX", m.input(4), options=options("Pool2D", filterWidth=2))
    m.graph.operators[0].builtinOptionsType = schema.BuiltinOptions.SoftmaxOptions
    assert "field 3 of its options" in refusal(m.save(tmp_path))


def test_damaged_files_never_crash(tmp_path):
    m = mobile_block("int8")
    whole, rng, path = m.bytes(), np.random.default_rng(0), tmp_path / "model.tflite"
    for size in (8, 40, len(whole) // 2):
        path.write_bytes(whole[:size])
        assert "not a valid TFLite model" in refusal(path)
    for _ in range(60):
        data = bytearray(whole)
        for place in rng.integers(2, len(whole) // 4, 4):
            struct.pack_into("<i", data, 4 * place, rng.choice([-1, 0, 1, 7, 2**31 - 1, -(2**31), len(whole)]))
        path.write_bytes(data)
        assert run("nncc", path, "-analyze", "-dump-ir", status=None).returncode in (0, 1)


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_int4_weights_count_as_the_same_int8_weights(tmp_path, dtype):
    m = Lite(dtype)
    values = m.rng.integers(-7, 8, (6, 10), np.int8)
    weights = m.constant(values, m.rng.uniform(0.02, 0.05, 6))
    m.op("FULLY_CONNECTED", m.input(3, 10), weights, None)
    expected = nncc(m.save(tmp_path), m.feeds, ["t2"])
    nibbles = values.view(np.uint8).ravel() & 15
    m.graph.tensors[weights.number].type = schema.TensorType.INT4
    m.model.buffers[1].data = nibbles[::2] | nibbles[1::2] << 4
    assert_close(nncc(m.save(tmp_path), m.feeds, expected), expected)
