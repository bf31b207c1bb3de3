"""A graph that is evaluated while it is built, with a tolerance for each of its values.

Each node runs alone in onnxruntime, so no optimiser touches the reference and every shape is known. Each also runs on
a few shaken copies of its inputs, and its result is shaken in turn: by a rounding error, or by one step if it
quantises. How far the copies of a value have moved says how far a correct compiler may be from it.

A graph whose sizes vary has several data sets, and each node is evaluated for all of them.
"""

from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import onnx
from onnx import helper, numpy_helper
from support import session
from varying_sizes import Size, built, dimension_name, varies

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
LEAST_DEFINED = 3  # of the data sets of a graph whose sizes vary
# What others make of an empty operand, unless that is empty too, is not specified.
TAKE_EMPTY = {"Concat", "Shape", "ReduceSum"}


class UnsuitableError(Exception):
    """A node is invalid, too large, or so ill-conditioned that it would test nothing."""


@dataclass(eq=False)
class Value:
    name: str
    data: np.ndarray
    copies: list = field(default_factory=list)  # empty if every correct compiler gives the very same bits
    is_input: bool = False
    others: list = field(default_factory=list)  # the same value in the later data sets; empty for a constant
    is_defined: bool = True  # if not, the sizes of this data set do not suit the graph, and the data is a stand-in
    scale: float = 0  # in a later data set, the first one's largest value: a few elements may all be small by chance

    def at(self, number):
        return self.others[number - 1] if number and self.others else self

    @property
    def shape(self):
        def size(axis):
            each = [value.data.shape[axis] for value in (self, *self.others)]
            return Size(each, lambda graph: graph.Shape(self, start=axis, end=axis + 1))

        return tuple(map(size, range(self.rank)))

    @property
    def rank(self):
        return self.data.ndim

    @property
    def largest(self):
        sizes = np.abs(self.data.astype(np.float64))
        return float(sizes.max(initial=self.scale, where=np.isfinite(sizes)))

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
    shape = [dimension_name(size) if isinstance(size, Size) else size for size in value.shape]
    return helper.make_tensor_value_info(value.name, helper.np_dtype_to_tensor_dtype(value.data.dtype), shape)


def declared_output(value):
    """A size that the data decides may be the same in every data set by chance, and must not be declared fixed."""
    return helper.make_empty_tensor_value_info(value.name) if value.others else declared(value)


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


def is_unspecified(node, inputs, results):
    """Whether onnxruntime has answered at sizes for which ONNX leaves the result open."""
    if any(not x.data.size for x in inputs) and node.op not in TAKE_EMPTY and any(y.size for y in results):
        return True
    image = inputs[0].data.shape[2:]
    if node.op in ("MaxPool", "AveragePool"):
        spans = zip(node.attributes["kernel_shape"], node.attributes["dilations"], image, strict=True)
        return any(kernel * dilation > size for kernel, dilation, size in spans)
    if node.attributes.get("mode") == "reflect":
        return (inputs[1].data >= inputs[0].data.shape * 2).any()
    return node.op in ("Conv", "QLinearConv", "ConvTranspose", "Resize") and 0 in (*image, *results[0].shape[2:])


class Graph:
    """graph.Relu(x) adds a node and returns its value. An operand that is not a Value becomes a constant."""

    def __init__(self, sets=1):
        self.nodes, self.outputs, self.count, self.sets = [], [], 0, sets
        self.noise = np.random.default_rng(0)

    def value(self, data, is_input=False, others=()):
        if varies(data):
            return self.Concat(*(built(self, size) for size in data), axis=0)
        self.count += 1
        name = f"v{self.count}"
        return Value(name, np.asarray(data), is_input=is_input, others=[Value(name, np.asarray(x)) for x in others])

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
        self.record(node, run, inputs, node.outputs, exact)
        if any(x.others for x in inputs):
            for number in range(1, self.sets):
                self.evaluate_later_set(node, run, [x.at(number) for x in inputs])
            if 1 + sum(y.is_defined for y in node.outputs[0].others) < LEAST_DEFINED:
                raise UnsuitableError("it suits too few sizes")

    def evaluate_later_set(self, node, run, inputs):
        outputs = [Value(y.name, y.data, scale=y.largest, is_defined=False) for y in node.outputs]
        for first, later in zip(node.outputs, outputs, strict=True):
            first.others.append(later)
        try:
            exact = run({x.name: x.data for x in inputs}) if all(x.is_defined for x in inputs) else None
        except Exception:
            return
        if exact is None or is_unspecified(node, inputs, exact) or any(np.isnan(y * 1.0).any() for y in exact):
            return
        self.record(node, run, inputs, outputs, exact)
        for value in outputs:
            value.is_defined = True

    def record(self, node, run, inputs, outputs, exact):
        """Give the outputs their data and their shaken copies."""
        copies = [exact] * COPIES
        if inherits := any(x.copies for x in inputs):
            feeds = [{x.name: x.copies[i] if x.copies else x.data for x in inputs} for i in range(COPIES)]
            copies = [run(feed) for feed in feeds]
        counts = node.op in COUNTERS and all(x.is_count for x in inputs)
        for place, (value, data) in enumerate(zip(outputs, exact, strict=True)):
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
        return make_model(self.live_nodes(), self.inputs(), map(declared_output, self.outputs), constants)

    def flags(self):
        """The ranges. Half have their greatest size as the typical one, which leads to other plans."""
        sizes = {dimension_name(n): n.each for x in self.inputs() for n in x.shape if isinstance(n, Size)}
        return [f"-dim={name}={min(n)}..{max(n)}{f':{max(n)}' * (sum(n) % 2)}" for name, n in sizes.items()]

    def is_defined(self, number):
        """Whether all nodes suit the sizes of this data set."""
        return all(value.at(number).is_defined for value in self.outputs)

    def replayed(self, outputs, without=None):
        """A copy with other outputs, in which the results of one node are inputs."""
        graph, twin = Graph(self.sets), {}

        def find(value):
            if value and value not in twin:
                is_input = value.is_input or (without and value in without.outputs)
                twin[value] = graph.value(value.data, is_input, [later.data for later in value.others])
            return twin.get(value)

        for node in self.live_nodes():
            if node is not without:
                results = getattr(graph, node.op)(*map(find, node.inputs), outputs=len(node.outputs), **node.attributes)
                twin.update(zip(node.outputs, results if isinstance(results, list) else [results], strict=True))
        graph.outputs = [twin[value] for value in outputs]
        return graph
