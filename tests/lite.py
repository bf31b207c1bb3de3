"""Builds small .tflite files from LiteRT's schema classes, and compares nncc with LiteRT and TensorFlow Lite Micro."""

from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from support import run
from tflite_micro import runtime as micro

SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6, TANH = 1, 2, 3, 4


@dataclass
class Value:
    number: int
    dtype: np.dtype
    scale: object = None
    zero: int = 0


def options(kind, **fields):
    table = getattr(schema, f"{kind}OptionsT")()
    for name, value in fields.items():
        assert hasattr(table, name), name
        setattr(table, name, value)
    return table


class Lite:
    """A model whose activations have one element type: m.op("ADD", m.input(2, 3), m.input(3)).

    Quantised tensors get seeded scales and zero points that cover about -reach to reach."""

    def __init__(self, dtype="float32", seed=0):
        self.dtype, self.rng = np.dtype(dtype), np.random.default_rng(seed)
        self.quantized = self.dtype.name in ("int8", "uint8", "int16")
        self.graph = schema.SubGraphT()
        self.graph.tensors, self.graph.operators, self.graph.inputs, self.graph.outputs = [], [], [], []
        self.model = schema.ModelT()
        self.model.version, self.model.subgraphs = 3, [self.graph]
        self.model.buffers, self.model.operatorCodes = [schema.BufferT()], []
        self.feeds = {}

    def subgraph(self):
        """The next subgraph of the same model. Its outputs must be chosen."""
        part = Lite(self.dtype, len(self.model.subgraphs))
        part.model = self.model
        self.model.subgraphs.append(part.graph)
        return part

    def tensor(self, shape, dtype, scale=None, zero=0, axis=0, data=None):
        tensor = schema.TensorT()
        tensor.name, tensor.shape = f"t{len(self.graph.tensors)}", list(shape)
        tensor.type = getattr(schema.TensorType, np.dtype(dtype).name.upper())
        if scale is not None:
            scale = np.float32(scale)
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale, tensor.quantization.quantizedDimension = np.ravel(scale), axis
            tensor.quantization.zeroPoint = [zero] * np.size(scale)
        if data is not None:
            tensor.buffer = len(self.model.buffers)
            self.model.buffers.append(schema.BufferT())
            self.model.buffers[-1].data = np.frombuffer(data.tobytes(), np.uint8)
        self.graph.tensors.append(tensor)
        return Value(len(self.graph.tensors) - 1, np.dtype(dtype), scale, zero)

    def grid(self, reach, dtype=None):
        """A scale and a zero point."""
        dtype = np.dtype(dtype or self.dtype)
        if dtype == np.int16 and self.quantized:
            return reach / 32768 * self.rng.uniform(0.8, 1.2), 0
        if dtype.itemsize != 1:
            return None, 0
        return reach / 128 * self.rng.uniform(0.8, 1.2), int(np.iinfo(dtype).min + self.rng.integers(100, 156))

    def random(self, shape, reach):
        if self.quantized:
            return self.rng.integers(np.iinfo(self.dtype).min, np.iinfo(self.dtype).max + 1, shape, self.dtype)
        return self.rng.uniform(-reach, reach, shape).astype(self.dtype)

    def feed(self, data, scale=None, zero=0):
        value = self.tensor(data.shape, data.dtype, scale, zero)
        self.graph.inputs.append(value.number)
        self.feeds[f"t{value.number}"] = data
        return value

    def input(self, *shape, reach=4, like=None):
        return self.feed(self.random(shape, reach), *((like.scale, like.zero) if like else self.grid(reach)))

    def positive(self, *shape):
        data = self.random(shape, 4)
        if self.dtype == np.int16:
            return self.feed(np.maximum(data & 0x7FFF, 8), 0.0002)
        if self.quantized:
            return self.feed(np.maximum(data, np.iinfo(self.dtype).min + 8), 0.03, np.iinfo(self.dtype).min)
        return self.feed(np.abs(data) + np.float32(0.2))

    def constant(self, data, scale=None, zero=0, axis=0):
        return self.tensor(data.shape, data.dtype, scale, zero, axis, data)

    def variable(self, shape, dtype=None, scale=None, zero=0):
        value = self.tensor(shape, dtype or self.dtype, scale, zero)
        self.graph.tensors[value.number].isVariable = True
        return value

    def ints(self, values):
        return self.constant(np.asarray(values, np.int32))

    def weights(self, *shape, axis=0, per_channel=True):
        """Scaled so that a layer's results are about as large as its inputs."""
        reach = 1.5 / np.sqrt(np.prod(shape) / shape[axis])
        if self.dtype not in (np.int8, np.int16):
            return self.constant(self.random(shape, reach), *self.grid(reach))
        scales = reach / 127 * self.rng.uniform(0.5, 1.5, shape[axis] if per_channel else None)
        values = np.maximum(self.rng.integers(-128, 128, shape, np.int8), -127)
        return self.constant(values, scales, 0, axis if per_channel else 0)

    def bias(self, count, x, weights):
        if not self.quantized:
            return self.constant(self.random(count, 1))
        if self.dtype == np.int16:
            return self.constant(self.rng.integers(-800_000, 800_000, count, np.int64), x.scale * weights.scale)
        return self.constant(self.rng.integers(-3000, 3000, count, np.int32), x.scale * weights.scale)

    def op(self, name, *inputs, options=None, like=None, dtype=None, grid=None, reach=4, outputs=1, rank=0, shape=None):
        """The results are quantised as `like` is, or on `grid`. LiteRT works out their shapes by itself."""
        code = schema.OperatorCodeT()
        code.builtinCode = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.customCode = name if code.builtinCode == schema.BuiltinOperator.CUSTOM else None
        code.version = 2 if name == "BROADCAST_TO" else 1
        operator = schema.OperatorT()
        operator.opcodeIndex = len(self.model.operatorCodes)
        if options:
            operator.builtinOptions = options
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__[:-1])
        dtype = like.dtype if like else dtype or self.dtype
        grid = (like.scale, like.zero) if like else grid or (self.grid(reach, dtype) if dtype is not bool else ())
        results = [self.tensor(shape or [1] * rank, dtype, *grid) for _ in range(outputs)]
        operator.inputs = [value.number if value else -1 for value in inputs]
        operator.outputs = [value.number for value in results]
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return results[0] if outputs == 1 else results

    def bytes(self):
        """Unless outputs were chosen, they are the results that no operator uses."""
        used = {number for operator in self.graph.operators for number in operator.inputs}
        made = [number for operator in self.graph.operators for number in operator.outputs]
        self.graph.outputs = self.graph.outputs or [number for number in made if number not in used]
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def save(self, folder):
        (folder / "model.tflite").write_bytes(self.bytes())
        return folder / "model.tflite"


def give(m, *values):
    m.graph.outputs = [value.number for value in values]


def litert_stream(path, frames):
    """The reference kernels' outputs by name, for each of the feeds in turn."""
    interpreter = Interpreter(str(path), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    inputs = {detail["name"]: detail for detail in interpreter.get_input_details()}
    for name, data in frames[0].items():
        if tuple(inputs[name]["shape"]) != data.shape:
            interpreter.resize_tensor_input(inputs[name]["index"], data.shape)
    interpreter.allocate_tensors()
    for feeds in frames:
        for name, data in feeds.items():
            interpreter.set_tensor(inputs[name]["index"], data)
        interpreter.invoke()
        yield {detail["name"]: interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()}


def litert(path, feeds):
    return next(litert_stream(path, [feeds]))


def tflm_stream(path, frames, names):
    """The same from TensorFlow Lite Micro. It infers no shapes, so the model must state them."""
    interpreter = micro.Interpreter.from_file(str(path), arena_size=1 << 22)
    for feeds in frames:
        for index, data in enumerate(feeds.values()):
            interpreter.set_input(data, index)
        interpreter.invoke()
        yield {name: interpreter.get_output(index) for index, name in enumerate(names)}


def nncc(path, feeds, names, *flags):
    folder = path.parent
    for name, data in feeds.items():
        np.save(folder / f"{name}.npy", data)
    inputs = [f"-input={name}={folder / name}.npy" for name in feeds]
    run("nncc-run", path, *inputs, "-verify", "-output-dir", folder / "out", *flags)
    return {name: np.load(folder / "out" / f"{name}.npy") for name in names}


def assert_close(actual, expected, steps=0):
    """Floats agree within 1e-4, and integers within so many steps."""
    for name, wanted in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (wanted.dtype, wanted.shape), name
        tolerance = {"rtol": 1e-5, "atol": 1e-4} if wanted.dtype.kind == "f" else {"rtol": 0, "atol": steps}
        np.testing.assert_allclose(actual[name].astype(float), wanted.astype(float), err_msg=name, **tolerance)


def check(m, folder, *flags, steps=0):
    path = m.save(folder)
    expected = litert(path, m.feeds)
    assert_close(nncc(path, m.feeds, expected, *flags), expected, steps)


def check_with_tflm(m, folder, *flags, steps=0):
    """The results of all operators must be outputs, or have their shapes stated."""
    path = m.save(folder)
    actual = nncc(path, m.feeds, [f"t{number}" for number in m.graph.outputs], "-rounding=tflm", *flags)
    for number in m.graph.outputs:
        m.graph.tensors[number].shape = list(actual[f"t{number}"].shape)
    assert_close(actual, next(tflm_stream(m.save(folder), [m.feeds], actual)), steps)


def refusal(path, *flags):
    return run("nncc", path, "-dump-graph", *flags, status=1).stderr
