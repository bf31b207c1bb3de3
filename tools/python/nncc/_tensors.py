"""Between numpy arrays and the tensors of compiled code, which are laid out as ONNX's raw_data."""

import importlib
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nncc._errors import SizeError

Array = NDArray[Any]

# By ONNX's TensorProto.DataType.
NUMPY_TYPES = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
}
ML_TYPES = {
    16: "bfloat16",
    17: "float8_e4m3fn",
    18: "float8_e4m3fnuz",
    19: "float8_e5m2",
    20: "float8_e5m2fnuz",
    21: "uint4",
    22: "int4",
    23: "float4_e2m1fn",
    24: "float8_e8m0fnu",
    25: "uint2",
    26: "int2",
}
# numpy gives each of these elements a byte, where ONNX packs them from the low bits.
PACKED_BITS = {"uint4": 4, "int4": 4, "float4_e2m1fn": 4, "uint2": 2, "int2": 2}


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output. If `scale` is not 0, an element q stands for scale * (q - zero_point).

    Where the shape varies, `shape` is the greatest and `min_shape` the least. Otherwise `min_shape` is None.
    """

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    scale: float = 0.0
    zero_point: int = 0
    min_shape: tuple[int, ...] | None = None

    def allows(self, shape: tuple[int, ...]) -> bool:
        if self.min_shape is None or len(shape) != len(self.shape):
            return shape == self.shape
        return all(low <= size <= high for low, size, high in zip(self.min_shape, shape, self.shape, strict=True))

    def shape_text(self) -> str:
        """Such as [1..8, 3]."""
        bounds = zip(self.min_shape or self.shape, self.shape, strict=True)
        return f"[{', '.join(str(high) if low == high else f'{low}..{high}' for low, high in bounds)}]"


def dtype_of(code: int) -> np.dtype[Any]:
    name = NUMPY_TYPES.get(code) or getattr(importlib.import_module("ml_dtypes"), ML_TYPES[code])
    return np.dtype(name)


def aligned_bytes(size: int) -> Array:
    memory = np.empty(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size]


def pack(array: Array) -> Array:
    """The array's bytes as compiled code reads them, copied only if they must be."""
    dense: Array = np.require(array, requirements=["C", "A"])
    bits = PACKED_BITS.get(array.dtype.name)
    if not bits:
        return dense
    digits = np.unpackbits(dense.reshape(-1, 1).view(np.uint8), axis=1, count=bits, bitorder="little")
    return np.packbits(digits.ravel(), bitorder="little")


def as_array(value: ArrayLike, dtype: np.dtype[Any]) -> Array:
    """Plain numbers take this type, unless they would lose a fraction. An array keeps its own."""
    is_plain = isinstance(value, bool | int | float | list | tuple) and not isinstance(value, np.generic)
    array = np.asarray(value)
    if is_plain and not (array.size and array.dtype.kind == "f" and dtype.kind in "iub"):
        return np.asarray(value, dtype)
    return array


def as_input(info: TensorInfo, value: ArrayLike) -> Array:
    """An array must have the input's type, so that no precision goes unnoticed."""
    array = as_array(value, info.dtype)
    if array.dtype != info.dtype:
        raise TypeError(f"input {info.name!r} takes {info.dtype}, not {array.dtype}")
    if info.allows(array.shape):
        return array
    if info.min_shape is None:
        raise ValueError(f"input {info.name!r} takes the shape {info.shape}, not {array.shape}")
    raise SizeError(f"input {info.name!r} takes the shape {info.shape_text()}, not {list(array.shape)}")


def byte_count(dtype: np.dtype[Any], shape: tuple[int, ...]) -> int:
    return -(-math.prod(shape) * PACKED_BITS.get(dtype.name, 8 * dtype.itemsize) // 8)


def unpack(memory: Array, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Array:
    """The output that compiled code left in these bytes."""
    bits = PACKED_BITS.get(dtype.name)
    if bits:
        digits = np.unpackbits(memory, count=math.prod(shape) * bits, bitorder="little")
        memory = np.packbits(digits.reshape(-1, bits), axis=1, bitorder="little")
    return memory.view(dtype).reshape(shape)
