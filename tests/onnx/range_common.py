"""Builds and writes cases whose inputs have named dimensions.

A case's folder holds the model, a `flags` file with the range of each dimension, and four data sets, which one compiled
model must serve. Expected outputs come from onnxruntime with its optimiser off.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper
from regression_common import Graph
from support import session, write_data_set

SETS = range(4)
Dim = int | str
Sizes = dict[str, tuple[int, int, int, int]]  # of each named dimension, in each data set


class RangedGraph(Graph):
    """A graph whose inputs have a value in each data set, with short forms for shape arithmetic."""

    def __init__(self, name: str, opset: int, sizes: Sizes) -> None:
        super().__init__(name, opset)
        self.sizes = sizes
        self.serial = itertools.count()  # names must differ across subgraphs too
        self.declared: list[onnx.ValueInfoProto] = []
        self.data: list[dict[str, np.ndarray]] = [{} for _ in SETS]

    def shapes(self, *dims: Dim) -> list[tuple[int, ...]]:
        """The shape that the dimensions stand for in each data set."""
        return [tuple(self.sizes[dim][i] if isinstance(dim, str) else dim for dim in dims) for i in SETS]

    def each(self, values: Sequence[ArrayLike], *dims: Dim, dtype: DTypeLike = np.float32) -> str:
        """Add an input with the given value in each data set."""
        name = f"x{len(self.declared)}"
        for data, value, shape in zip(self.data, values, self.shapes(*dims), strict=True):
            data[name] = np.asarray(value, dtype).reshape(shape)
        self.declared.append(
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), dims)
        )
        return name

    def input(self, *dims: Dim, low: float = -1.0, high: float = 1.0) -> str:
        """Add a float32 input with random values."""
        return self.each([self.random(*shape, low=low, high=high) for shape in self.shapes(*dims)], *dims)

    def integers(self, *dims: Dim, low: int, high: int, dtype: DTypeLike = np.int64) -> str:
        """Add an input with random integers from low up to, but not including, high."""
        return self.each([self.rng.integers(low, high, shape) for shape in self.shapes(*dims)], *dims, dtype=dtype)

    def ops(self, count: int, op_type: str, *inputs: str, **attributes: Any) -> list[str]:
        """Add a node with several outputs."""
        outputs = [f"t{next(self.serial)}" for _ in range(count)]
        return self.node(op_type, inputs, outputs, name=f"{op_type}_{outputs[0]}", **attributes)

    def op(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        """Add a node with one output."""
        return self.ops(1, op_type, *inputs, **attributes)[0]

    def index(self, value: int) -> str:
        """Add an int64 constant of rank 0."""
        return self.const(value, np.int64)

    def size(self, x: str, axis: int) -> str:
        """The length of one axis, of rank 0."""
        return self.op("Gather", self.op("Shape", x), self.index(axis))

    def unsqueeze(self, x: str, *axes: int) -> str:
        """Insert axes of size 1."""
        return self.op("Unsqueeze", x, self.ints(*axes))

    def vector(self, *items: str | int) -> str:
        """Join values of rank 0 and numbers into a list of int64."""
        parts = [self.ints(item) if isinstance(item, int) else self.unsqueeze(item, 0) for item in items]
        return parts[0] if len(parts) == 1 else self.op("Concat", *parts, axis=0)

    def slice(self, x: str, axis: int, start: str | int, end: str | int, step: int = 1) -> str:
        """Slice one axis."""
        return self.op("Slice", x, self.vector(start), self.vector(end), self.ints(axis), self.ints(step))

    def count_to(self, end: str) -> str:
        """The int64 values from 0 up to the end."""
        return self.op("Range", self.index(0), end, self.index(1))

    def subgraph(self, body: Callable[..., list[str]], inputs: Sequence[onnx.ValueInfoProto] = ()) -> onnx.GraphProto:
        """Collect the nodes that the body adds when it is called with the names of the inputs."""
        outer, self.nodes = self.nodes, []
        results = [self.op("Identity", name) for name in body(*(value.name for value in inputs))]
        inner, self.nodes = self.nodes, outer
        outputs = [helper.make_empty_tensor_value_info(name) for name in results]
        return helper.make_graph(inner, f"body_{results[0]}", inputs, outputs)

    def branch(self, condition: str, then: Callable[[], list[str]], otherwise: Callable[[], list[str]]) -> list[str]:
        """Add an If."""
        first, second = self.subgraph(then), self.subgraph(otherwise)
        return self.ops(len(first.output), "If", condition, then_branch=first, else_branch=second)

    def loop(
        self, trips: str, condition: str, states: Sequence[str], body: Callable[..., list[str]], sequences: bool = False
    ) -> list[str]:
        """Add a Loop. body(iteration, condition, *states) gives the condition, the states and the scan outputs."""
        counter, going, *names = (f"t{next(self.serial)}" for _ in range(2 + len(states)))
        inputs = [
            helper.make_tensor_value_info(counter, onnx.TensorProto.INT64, []),
            helper.make_tensor_value_info(going, onnx.TensorProto.BOOL, []),
        ]
        for name in names:
            listed = helper.make_tensor_sequence_value_info(name, onnx.TensorProto.FLOAT, None)
            inputs.append(listed if sequences else helper.make_empty_tensor_value_info(name))
        graph = self.subgraph(body, inputs)
        return self.ops(len(graph.output) - 1, "Loop", trips, condition, *states, body=graph)

    def indices_of(self, mask: str) -> str:
        """One row of indices for each true element."""
        return self.op("Transpose", self.op("NonZero", mask), perm=[1, 0])


Builder = Callable[[RangedGraph], list[str]]


@dataclass(frozen=True)
class Case:
    """A function that fills a graph and returns its outputs."""

    build: Builder
    sizes: Sizes
    opset: int
    flags: str  # besides the ranges

    def write(self, root: Path) -> None:
        """Write the case's folder under the root."""
        g = RangedGraph(self.build.__name__, self.opset, self.sizes)
        model = g.model([helper.make_empty_tensor_value_info(name) for name in self.build(g)])
        model.graph.input.extend(g.declared)
        runtime = session(model)
        for number, feeds in enumerate(g.data):
            write_data_set(root / g.name / f"test_data_set_{number}", feeds.values(), runtime.run(None, feeds))
        onnx.save(model, root / g.name / "model.onnx")
        ranges = [f"-dim {name}={min(sizes)}..{max(sizes)}" for name, sizes in self.sizes.items()]
        (root / g.name / "flags").write_text(" ".join([*ranges, self.flags]))


class Cases(list[Case]):
    """A list of cases. Calling it gives a decorator that adds one, with the sizes of each dimension."""

    def __call__(self, *, opset: int = 17, flags: str = "", **sizes: tuple[int, ...]) -> Callable[[Builder], Builder]:
        def add(build: Builder) -> Builder:
            self.append(Case(build, sizes, opset, flags))
            return build

        return add
