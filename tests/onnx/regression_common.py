"""Graph builder and writer shared by the field cases.

Cases are written in the ONNX backend-test layout. Expected outputs come from
onnxruntime with graph optimisation disabled, and nothing is written unless the
ONNX reference evaluator agrees. A case that one of the two gets wrong says so
in its decorator. Compare floats with RTOL and ATOL; NaN equals NaN.
"""

import sys
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from regression_spec_ops import SPEC_OPS

RTOL, ATOL = 1e-3, 1e-5
INT64_MAX, INT64_MIN = 2**63 - 1, -(2**63)


class Graph:
    """Collects the nodes, constants and input values of one model."""

    def __init__(self, name: str, opset: int) -> None:
        self.name = name
        self.opset = opset
        self.rng = np.random.default_rng(zlib.crc32(name.encode()))
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.feeds: dict[str, np.ndarray] = {}
        self.external: dict[str, str] = {}  # constant name -> file that holds its data

    def random(self, *shape: int, low: float = -1.0, high: float = 1.0) -> np.ndarray:
        """Draw uniform float32 values."""
        return self.rng.uniform(low, high, shape).astype(np.float32)

    def feed(self, values: ArrayLike, dtype: DTypeLike = np.float32, name: str = "") -> str:
        """Add a graph input with the given test values."""
        name = name or f"x{len(self.feeds)}"
        self.feeds[name] = np.asarray(values, dtype)
        return name

    def input(self, *shape: int, low: float = -1.0, high: float = 1.0, name: str = "") -> str:
        """Add a float32 graph input with random test values."""
        return self.feed(self.random(*shape, low=low, high=high), name=name)

    def const(self, values: ArrayLike, dtype: DTypeLike = np.float32, name: str = "", raw: bool = True) -> str:
        """Add an initializer, stored in raw_data or in the field for its type."""
        name = name or f"c{len(self.constants)}"
        array = np.asarray(values, dtype)
        if raw:
            tensor = numpy_helper.from_array(array, name)
        else:
            tensor = helper.make_tensor(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape, array.ravel())
        self.constants.append(tensor)
        return name

    def ints(self, *values: int) -> str:
        """Add a one-dimensional int64 initializer."""
        return self.const(values, np.int64)

    def weight(self, *shape: int, low: float = -0.5, high: float = 0.5, name: str = "") -> str:
        """Add a random float32 initializer."""
        return self.const(self.random(*shape, low=low, high=high), name=name)

    def node(self, op_type: str, inputs: Sequence[str], outputs: Sequence[str], **attributes: Any) -> list[str]:
        """Add a node with explicit output names."""
        attributes.setdefault("name", f"{op_type}_{len(self.nodes)}")
        self.nodes.append(helper.make_node(op_type, inputs, outputs, **attributes))
        return list(outputs)

    def op(self, op_type: str, *inputs: str, out: str = "", **attributes: Any) -> str:
        """Add a node with one output."""
        return self.node(op_type, inputs, [out or f"t{len(self.nodes)}"], **attributes)[0]

    def conv(self, x: str, channels_in: int, channels_out: int, kernel: int = 3, **attributes: Any) -> str:
        """Add a square Conv with random weights and bias."""
        weight = self.weight(channels_out, channels_in // attributes.get("group", 1), kernel, kernel)
        return self.op("Conv", x, weight, self.weight(channels_out), kernel_shape=[kernel, kernel], **attributes)

    def batch_norm(self, x: str, channels: int, **attributes: Any) -> str:
        """Add a BatchNormalization whose scales alternate in sign."""
        scale = self.const(self.random(channels, low=0.5, high=1.5) * (-1) ** np.arange(channels))
        bias, mean = self.weight(channels), self.weight(channels)
        variance = self.weight(channels, low=0.3, high=2.0)
        return self.op("BatchNormalization", x, scale, bias, mean, variance, **attributes)

    def model(self, outputs: Sequence[onnx.ValueInfoProto]) -> onnx.ModelProto:
        """Assemble the model with the oldest IR version that its opset allows."""
        opsets = [helper.make_opsetid("", self.opset)]
        ir_version = helper.find_min_ir_version_for(opsets)
        inputs = [describe(name, value) for name, value in self.feeds.items()]
        if ir_version == 3:  # initializers must be inputs too; the real ones go in the middle
            listed = [describe(c.name, numpy_helper.to_array(c)) for c in self.constants]
            inputs = listed[:2] + inputs + listed[2:]
        graph = helper.make_graph(self.nodes, self.name, inputs, outputs, self.constants)
        return helper.make_model(graph, opset_imports=opsets, ir_version=ir_version)


Builder = Callable[[Graph], list[str]]


@dataclass(frozen=True)
class Case:
    """A function that fills a Graph and returns its outputs, and how to write the result."""

    build: Builder
    opset: int = 17
    spec_ops: Sequence[str] = ()  # operators where the reference evaluator gives way to regression_spec_ops
    onnxruntime_wrong: bool = False  # it departs from the specification, so the reference evaluator decides
    shuffle: bool = False  # store the nodes out of topological order


class Cases(list[Case]):
    """A list of cases; calling it gives a decorator that adds one."""

    def __call__(self, **options: Any) -> Callable[[Builder], Builder]:
        def add(build: Builder) -> Builder:
            self.append(Case(build, **options))
            return build

        return add


def describe(name: str, value: np.ndarray) -> onnx.ValueInfoProto:
    """Declare a tensor with the type and shape of a value."""
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)


def run_onnxruntime(model: bytes | Path, feeds: dict[str, np.ndarray]) -> list[np.ndarray]:
    """Run a model on one thread with graph optimisation disabled."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"]).run(None, feeds)


def assert_agree(label: str, got: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> None:
    """Require equal types and shapes, equal integers, and floats within a tenth of the tolerance."""
    for index, (a, b) in enumerate(zip(got, expected, strict=True)):
        where = f"{label}, output {index}"
        if b.dtype.kind == "f":
            np.testing.assert_allclose(a, b, rtol=RTOL / 10, atol=ATOL / 10, err_msg=where, strict=True)
        else:
            np.testing.assert_array_equal(a, b, err_msg=where, strict=True)


def move_to_files(model: onnx.ModelProto, locations: dict[str, str], folder: Path) -> None:
    """Move initializers to external files; offset and length are stated only where a file is shared."""
    files: dict[str, bytes] = {}
    for tensor in model.graph.initializer:
        if location := locations.get(tensor.name):
            tensor.data_location = onnx.TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value=location)
            before = files.get(location, b"")
            if list(locations.values()).count(location) > 1:
                before += b"\xff" * 12
                tensor.external_data.add(key="offset", value=str(len(before)))
                tensor.external_data.add(key="length", value=str(len(tensor.raw_data)))
            files[location] = before + tensor.raw_data
            tensor.ClearField("raw_data")
    for location, data in files.items():
        (folder / location).parent.mkdir(parents=True, exist_ok=True)
        (folder / location).write_bytes(data)


def write_case(case: Case, root: Path) -> None:
    """Build one case, cross-check it and write it under root."""
    g = Graph(case.build.__name__, case.opset)
    names = case.build(g)
    untyped = g.model([helper.make_empty_tensor_value_info(name) for name in names])
    expected = run_onnxruntime(untyped.SerializeToString(), g.feeds)
    model = g.model([describe(name, value) for name, value in zip(names, expected, strict=True)])
    model.doc_string = case.build.__doc__ or ""
    onnx.checker.check_model(model, full_check=True)
    with np.errstate(all="ignore"):
        reference = ReferenceEvaluator(model, new_ops=[SPEC_OPS[name] for name in case.spec_ops]).run(None, g.feeds)
    if case.onnxruntime_wrong:
        expected = reference
    assert_agree(g.name, reference, expected)

    folder = root / g.name
    data = folder / "test_data_set_0"
    data.mkdir(parents=True, exist_ok=True)
    if case.shuffle:
        del model.graph.node[:]
        model.graph.node.extend(g.nodes[i] for i in g.rng.permutation(len(g.nodes)))
    move_to_files(model, g.external, folder)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    if case.shuffle or g.external:
        assert_agree(f"{g.name} as stored", run_onnxruntime(folder / "model.onnx", g.feeds), expected)
    for prefix, tensors in (("input", g.feeds.items()), ("output", zip(names, expected, strict=True))):
        for index, (name, value) in enumerate(tensors):
            (data / f"{prefix}_{index}.pb").write_bytes(numpy_helper.from_array(value, name).SerializeToString())


def main(cases: Sequence[Case]) -> None:
    """Write the cases to the folder named on the command line."""
    if len(sys.argv) != 2:
        sys.exit(f"usage: {Path(sys.argv[0]).name} OUTDIR")
    for case in cases:
        write_case(case, Path(sys.argv[1]))
    print(f"wrote {len(cases)} cases")
