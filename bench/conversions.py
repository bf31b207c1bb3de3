"""Converts a float32 ONNX model to int8 or float16 with onnxruntime's tools, as its users would.

The conversions of NAME.onnx are called NAME_int8.onnx and NAME_float16.onnx. Their inputs and outputs stay float32.
"""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import onnx
from onnx import version_converter
from peers import onnxruntime_engine
from timing import Array, relative_error

CALIBRATION_SAMPLES = 4
PER_CHANNEL_OPSET = 13


def random_inputs(model: Path, seed: int) -> dict[str, Array]:
    """Normal float32 values for each input of an ONNX model."""
    rng = np.random.default_rng(seed)
    shapes = {i.name: [d.dim_value for d in i.type.tensor_type.shape.dim] for i in onnx.load(model).graph.input}
    return {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def quantize(model: Path, result: Path, signed: bool = False) -> Path:
    """The model in the QDQ form, with int8 weights."""
    from onnxruntime import quantization

    source = onnx.load(model)
    if any(node.op_type in ("DequantizeLinear", "DynamicQuantizeLinear") for node in source.graph.node):
        return model
    if any(not opset.domain and opset.version < PER_CHANNEL_OPSET for opset in source.opset_import):
        source = version_converter.convert_version(source, PER_CHANNEL_OPSET)
    samples = (random_inputs(model, seed) for seed in range(CALIBRATION_SAMPLES))

    class Reader:
        def get_next(self) -> dict[str, Array] | None:
            return next(samples, None)

    activations = quantization.QuantType.QInt8 if signed else quantization.QuantType.QUInt8
    quantization.quantize_static(source, result, Reader(), per_channel=True, activation_type=activations)
    return result


def to_float16(model: Path, result: Path) -> Path:
    """The model with float16 weights and activations."""
    from onnxruntime.transformers.onnx_model import OnnxModel

    converted = OnnxModel(onnx.load(model))
    converted.convert_float_to_float16(use_symbolic_shape_infer=False, keep_io_types=True)
    converted.save_model_to_file(str(result))
    return result


CONVERTERS: dict[str, Callable[[Path, Path], Path]] = {"int8": quantize, "float16": to_float16}


def original_of(model: Path) -> Path | None:
    """The float32 model that this one is a conversion of, if it is one."""
    name, _, kind = model.stem.rpartition("_")
    return model.with_stem(name) if kind in CONVERTERS else None


def allowed_error(model: Path, inputs: Mapping[str, Array], expected: Array, in_float32: float) -> float:
    """How far a result may be from onnxruntime's, which is `expected`.

    Engines round a conversion in different places, and the layers amplify that. Two that are each as near to the
    original as onnxruntime is can be twice as far from one another.
    """
    original = original_of(model)
    return 2 * relative_error(onnxruntime_engine(original, inputs, 1)(), expected) if original else in_float32
