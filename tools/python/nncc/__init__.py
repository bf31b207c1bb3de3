"""Compiles ONNX and TFLite models into native code that is called on numpy arrays.

model = nncc.compile("resnet34.onnx")
scores = model(picture)
"""

from nncc._compiler import compile
from nncc._errors import CompileError, RunError, SizeError
from nncc._model import Model, Session, load
from nncc._session import (
    ExecutionMode,
    GraphOptimizationLevel,
    InferenceSession,
    NodeArg,
    SessionOptions,
    get_available_providers,
)
from nncc._tensors import TensorInfo

__all__ = [
    "CompileError",
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "Model",
    "NodeArg",
    "RunError",
    "Session",
    "SessionOptions",
    "SizeError",
    "TensorInfo",
    "compile",
    "get_available_providers",
    "load",
]
