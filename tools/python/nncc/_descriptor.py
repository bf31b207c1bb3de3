"""The structs of runtime/nncc_model.h. They grow at the end, and a stored library may have the shorter ones."""

import ctypes
from ctypes import POINTER, c_char_p, c_float, c_int, c_int32, c_int64, c_size_t, c_uint32, c_void_p

from nncc._tensors import TensorInfo, dtype_of

ABI_VERSION = 1
ERROR_INDEX, ERROR_WEIGHTS, ERROR_SIZE = 1, 3, 4


class CTensor(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("shape", POINTER(c_int64)),
        ("bytes", c_size_t),
        ("rank", c_int32),
        ("type", c_int32),
        ("scale", c_float),
        ("zero_point", c_int32),
        ("min_shape", POINTER(c_int64)),
    )


class CCall(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32),
        ("size", c_uint32),
        ("inputs", POINTER(c_void_p)),
        ("outputs", POINTER(c_void_p)),
        ("workspace", c_void_p),
        ("weights", c_void_p),
        ("pool", c_void_p),
        ("input_shapes", POINTER(c_void_p)),
        ("output_shapes", POINTER(c_void_p)),
        ("state", c_void_p),
    )


class CModel(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32),
        ("size", c_uint32),
        ("name", c_char_p),
        ("run", ctypes.CFUNCTYPE(c_int, POINTER(CCall))),
        ("inputs", POINTER(POINTER(CTensor))),
        ("outputs", POINTER(POINTER(CTensor))),
        ("workspace_size", c_size_t),
        ("weights_size", c_size_t),
        ("input_count", c_int32),
        ("output_count", c_int32),
        ("threads", c_int32),
        ("cpu_needs", c_void_p),
        ("check_weights", ctypes.CFUNCTYPE(c_int, c_void_p, c_size_t)),
        ("state_size", c_size_t),
        ("reset", ctypes.CFUNCTYPE(None, c_void_p)),
        ("state_length", ctypes.CFUNCTYPE(c_int64, c_void_p)),
        ("truncate", ctypes.CFUNCTYPE(c_int, c_void_p, c_int64)),
    )

    def has_state(self) -> bool:
        return bool(self.size > CModel.state_size.offset and self.state_size)

    def describe(self, tensor: CTensor) -> TensorInfo:
        """An nncc_tensor does not say how large it is. It gained min_shape when nncc_model gained state_size."""
        shape = tuple(tensor.shape[: tensor.rank])
        least = tuple(tensor.min_shape[: tensor.rank]) if self.size > CModel.state_size.offset else shape
        name, dtype = tensor.name.decode(errors="surrogateescape"), dtype_of(tensor.type)
        return TensorInfo(name, shape, dtype, tensor.scale, tensor.zero_point, None if least == shape else least)
