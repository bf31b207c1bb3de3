"""A graph that is evaluated while it is built, with a tolerance for each of its values.

Each node runs alone in onnxruntime, so no optimiser touches the reference and every shape is known. Each also runs on
a few shaken copies of its inputs, and its result is shaken in turn: by a rounding error, or by one step if it
quantises. How far the copies of a value have moved says how far a correct compiler may be from it.
"""

from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import onnx
from onnx import helper, numpy_helper
from support import session

OPSET = 21
COPIES = 4
ROUNDING = 2e-5  # per node, as a share of its largest value
FLOOR = 1e-4  # of an output's largest value, allowed in any case
MOST_ELEMENTS = 600_000
QUANTISERS = {"QuantizeLinear", "QLinearConv", "QLinearMatMul"}
# These only move or choose values.
EXACT = {"Abs", "Clip", "Concat", "DepthToSpace", "Expand", "Flatten", "Gather", "GlobalMaxPool", "Identity", "Max"}
EXACT |= {"MaxPool", "Min", "Neg", "Pad", "ReduceMax", "ReduceMin", "Relu", "Reshape", "Slice", "SpaceToDepth"}
EXACT |= {"Split", "Squeeze", "Tile", "Transpose", "Unsqueeze", "Where", "Floor", "Ceil", "Round", "Sign", "TopK"}
# On small whole numbers these count, and a count is exact in any order of summation.
COUNTERS = {"Add", "Cast", "Conv", "Mul", "ReduceSum", "Sub"}
LARGEST_COUNTED = 2048  # float16 still holds each whole number up to this
KEEP_ZEROS = {"Conv", "Mul"}  # where all terms are zero, so is the result
# onnxruntime makes these sums in float32, which is too coarse a reference for a long one.
LONG_SUMS = {
    "GlobalAveragePool": lambda x: x.mean(tuple(range(2, x.ndim)), np.float64, keepdims=True),
    "ReduceMean": lambda x, axes, keepdims=1: x.mean(tuple(axes), np.float64, keepdims=bool(keepdims)),
    "ReduceSum": lambda x, axes, keepdims=1: x.sum(tuple(axes), np.float64, keepdims=bool(keepdims)),
    "CumSum": lambda x, axis: x.cumsum(axis, np.float64),
}
LONG = 50_000  # elements of an operand


class UnsuitableError(Exception):
    """A node is invalid, too large, or so ill-conditioned that it would test nothing."""


@dataclass(eq=False)
class Value:
    name: str
    data: np.ndarray
    copies: list = field(default_factory=list)  # empty if every correct compiler gives the very same bits
    is_input: bool = False

    @property
    def shape(self):
        return self.data.shape

    @property
    def rank(self):
        return self.data.ndim

    @property
    def largest(self):
        sizes = np.abs(self.data.astype(np.float64))
        return float(sizes.max(initial=0, where=np.isfinite(sizes)))

    @property
    def is_count(self):
        return not self.copies and self.largest <= LARGEST_COUNTED and (self.data == np.round(self.data * 1.0)).all()

    @cached_property
    def tolerance(self):
        moved = max((distance(copy, self.data) for copy in self.copies), default=0)
        return 1.5 * moved + (FLOOR * self.largest if self.copies and self.data.dtype.kind == "f" else 0)


def distance(actual, expected):
    """The largest difference. Equal infinities are no difference, and a NaN is an infinite one."""
    with np.errstate(invalid="ignore"):
        apart = np.where(actual == expected, 0, np.abs(actual.astype(np.float64) - expected))
    return float(np.nan_to_num(apart, nan=np.inf, posinf=np.inf).max(initial=0))


@dataclass(eq=False)
class Node:
    op: str
    inputs: list  # None for one that is left out
    outputs: list
    attributes: dict

    def proto(self):
        inputs = [value.name if value else "" for value in self.inputs]
        outputs = [value.name for value in self.outputs]
        return helper.make_node(self.op, inputs, outputs, outputs[0], **self.attributes)


def declared(value):
    return helper.make_tensor_value_info(value.name, helper.np_dtype_to_tensor_dtype(value.data.dtype), value.shape)


def make_model(nodes, inputs, outputs, constants=()):
    weights = [numpy_helper.from_array(value.data, value.name) for value in constants]
    graph = helper.make_graph([node.proto() for node in nodes], "random", map(declared, inputs), outputs, weights)
    opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid("ai.onnx.ml", 3)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def reference(node, inputs):
    """A function from the node's inputs, by name, to its results."""
    is_plain = not (node.attributes.get("reverse") or node.attributes.get("exclusive"))
    if node.op in LONG_SUMS and is_plain and node.inputs[0].data.size >= LONG:
        options = {name: value for name, value in node.attributes.items() if name == "keepdims"}
        formula = partial(LONG_SUMS[node.op], **options)
        return lambda feed: [np.asarray(formula(*(feed[x.name] for x in node.inputs)), node.inputs[0].data.dtype)]
    results = [helper.make_empty_tensor_value_info(value.name) for value in node.outputs]
    return partial(session(make_model([node], inputs, results)).run, None)


class Graph:
    """graph.Relu(x) adds a node and returns its value. An operand that is not a Value becomes a constant."""

    def __init__(self):
        self.nodes, self.outputs, self.count = [], [], 0
        self.noise = np.random.default_rng(0)

    def value(self, data, is_input=False):
        self.count += 1
        return Value(f"v{self.count}", np.asarray(data), is_input=is_input)

    def __getattr__(self, op):
        if not op[0].isupper():
            raise AttributeError(op)

        def add(*operands, outputs=1, **attributes):
            inputs = [x if x is None or isinstance(x, Value) else self.value(x) for x in operands]
            node = Node(op, inputs, [self.value(0) for _ in range(outputs)], attributes)
            self.evaluate(node)
            self.nodes.append(node)
            return node.outputs[0] if outputs == 1 else node.outputs

        return add

    def evaluate(self, node):
        inputs = list(dict.fromkeys(filter(None, node.inputs)))
        try:
            run = reference(node, inputs)
            exact = run({x.name: x.data for x in inputs})
        except Exception as error:  # onnxruntime's errors have no common base
            raise UnsuitableError(f"{node.op}: {error}") from error
        if any(not 0 < data.size <= MOST_ELEMENTS for data in exact):
            raise UnsuitableError("the size")
        copies = [exact] * COPIES
        if inherits := any(x.copies for x in inputs):
            feeds = [{x.name: x.copies[i] if x.copies else x.data for x in inputs} for i in range(COPIES)]
            copies = [run(feed) for feed in feeds]
        counts = node.op in COUNTERS and all(x.is_count for x in inputs)
        for place, (value, data) in enumerate(zip(node.outputs, exact, strict=True)):
            value.data = data
            rounds = node.op in QUANTISERS or (data.dtype.kind == "f" and node.op not in EXACT and not counts)
            if rounds or inherits:
                value.copies = [self.shaken(c[place], value, i) if rounds else c[place] for i, c in enumerate(copies)]
            if rounds and node.op in KEEP_ZEROS:
                value.copies = [np.where(c[place] == 0, c[place], x) for c, x in zip(copies, value.copies, strict=True)]

    def shaken(self, data, value, copy):
        """The first copy moves up, the second down, and the others at random."""
        signs = (1, -1)[copy] if copy < 2 else self.noise.integers(0, 2, data.shape) * 2 - 1
        if data.dtype.kind == "f":
            return np.asarray(data + signs * max(ROUNDING, np.finfo(data.dtype).eps) * value.largest, data.dtype)
        limits = np.iinfo(data.dtype)
        steps = np.where(data == value.data, signs, 0)
        return np.asarray(np.clip(data.astype(np.int64) + steps, limits.min, limits.max), data.dtype)

    def live_nodes(self):
        needed, nodes = set(self.outputs), []
        for node in reversed(self.nodes):
            if needed.intersection(node.outputs):
                needed.update(node.inputs)
                nodes.append(node)
        return nodes[::-1]

    def leaves(self):
        nodes = self.live_nodes()
        computed = {value for node in nodes for value in node.outputs}
        return list(dict.fromkeys(x for node in nodes for x in node.inputs if x and x not in computed))

    def inputs(self):
        return [value for value in self.leaves() if value.is_input]

    def model(self) -> onnx.ModelProto:
        constants = [value for value in self.leaves() if not value.is_input]
        return make_model(self.live_nodes(), self.inputs(), map(declared, self.outputs), constants)

    def replayed(self, outputs, without=None):
        """A copy with other outputs, in which the results of one node are inputs."""
        graph, twin = Graph(), {}

        def find(value):
            if value and value not in twin:
                twin[value] = graph.value(value.data, value.is_input or (without and value in without.outputs))
            return twin.get(value)

        for node in self.live_nodes():
            if node is not without:
                results = getattr(graph, node.op)(*map(find, node.inputs), outputs=len(node.outputs), **node.attributes)
                twin.update(zip(node.outputs, results if isinstance(results, list) else [results], strict=True))
        graph.outputs = [twin[value] for value in outputs]
        return graph
