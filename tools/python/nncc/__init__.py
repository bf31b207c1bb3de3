"""Compiles ONNX and TFLite models into native code that is called on numpy arrays.

model = nncc.compile("resnet34.onnx")
scores = model(picture)
"""

from nncc._compiler import CompileError, compile
from nncc._model import Model, RunError
from nncc._tensors import TensorInfo

__all__ = ["CompileError", "Model", "RunError", "TensorInfo", "compile"]
