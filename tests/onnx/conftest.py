"""Fixtures for models written in ONNX's text syntax."""

import numpy as np
import onnx
import onnx.parser
import pytest
from support import check_cases, reference, run, write_case


def parse(text, opset=21):
    """A model from a graph and its functions. The declared types of outputs are not read by nncc."""
    if isinstance(text, onnx.ModelProto):
        return text
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>\n{text}')


def random_inputs(model, given):
    rng = np.random.default_rng(0)
    feeds = {}
    for info in model.graph.input:
        kind = info.type.tensor_type
        value = given[info.name] if info.name in given else rng.normal(0, 2, [d.dim_value for d in kind.shape.dim])
        feeds[info.name] = np.asarray(value, onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type))
    return feeds


@pytest.fixture
def parsed():
    return parse


@pytest.fixture
def agrees(tmp_path):
    """Checks a model on each back end, once for each set of inputs, and returns its graph as nncc prints it.

    Inputs that a set leaves out are random. The outputs are onnxruntime's, unless `expect` gives them.
    """

    def check(text, *sets, opset=21, expect=None):
        model = parse(text, opset)
        for number, given in enumerate(sets or [{}]):
            feeds = random_inputs(model, given)
            outputs = reference(model, feeds) if expect is None else expect
            path = write_case(tmp_path / str(number), model, feeds.values(), outputs)
        check_cases(tmp_path)
        return run("nncc", path, "-dump-graph").stdout  # which fails if an input had to be made a constant

    return check


@pytest.fixture
def compiles(tmp_path):
    """Runs nncc on a model with the given flags, and returns the result."""

    def compile_model(text, *flags, opset=21, status=0):
        onnx.save(parse(text, opset), tmp_path / "net.onnx")
        return run("nncc", "net.onnx", "-dump-graph", *flags, status=status, cwd=tmp_path)

    return compile_model


@pytest.fixture
def refusal(compiles):
    """The message with which nncc refuses a model."""
    return lambda text, *flags, **options: compiles(text, *flags, status=1, **options).stderr
