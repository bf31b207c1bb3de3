"""A compiled library, loaded with ctypes and called through its descriptor (runtime/nncc_model.h)."""

import ctypes
import os
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from ctypes import POINTER, c_char_p, c_float, c_int, c_int32, c_int64, c_size_t, c_uint32, c_void_p
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nncc._archive import read_archive, write_archive
from nncc._tensors import Array, TensorInfo, aligned_bytes, as_input, dtype_of, unpack

PREFIX = "model"
ABI_VERSION = 1
ERRORS = {1: "an index is out of range", 3: "the weights are not those of this model"}


class RunError(RuntimeError):
    """Compiled code returned an error, or cannot run on this machine."""


class LoadError(RunError, OSError):
    """The system's loader refused the library."""


class CTensor(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("shape", POINTER(c_int64)),
        ("bytes", c_size_t),
        ("rank", c_int32),
        ("type", c_int32),
        ("scale", c_float),
        ("zero_point", c_int32),
    )

    def info(self) -> TensorInfo:
        name = self.name.decode(errors="surrogateescape")
        return TensorInfo(name, tuple(self.shape[: self.rank]), dtype_of(self.type), self.scale, self.zero_point)


class CCall(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32),
        ("size", c_uint32),
        ("inputs", POINTER(c_void_p)),
        ("outputs", POINTER(c_void_p)),
        ("workspace", c_void_p),
        ("weights", c_void_p),
        ("pool", c_void_p),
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
    )


def load_library(code: bytes) -> ctypes.CDLL:
    with tempfile.NamedTemporaryFile(prefix="nncc-", suffix=".so") as file:
        file.write(code)
        file.flush()
        try:
            return ctypes.CDLL(file.name)
        except OSError as error:
            raise LoadError(f"cannot load the model, which may be for another kind of machine: {error}") from error


def unload(library: ctypes.CDLL, pools: dict[int, list[int]]) -> None:
    for pool in pools.get(os.getpid(), []):
        library.nncc_pool_destroy(c_void_p(pool))
    ctypes.CDLL(None).dlclose(c_void_p(library._handle))


def addresses(arrays: Sequence[Array]) -> "ctypes.Array[c_void_p]":
    return (c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))


class Model:
    """A compiled model. Any number of threads may call it at once, and it pickles as its library."""

    def __init__(self, library: bytes, weights: bytes | None = None) -> None:
        """Load the bytes of a library made with -emit-shared -name=model, and of its separate weights."""
        self._code = library
        self._library = load_library(library)
        # What no call is using. list.pop and list.append are atomic. Threads do not survive a fork, hence the ids.
        self._workspaces: list[Array] = []
        self._pools: dict[int, list[int]] = {}
        # At exit a daemon thread may still be inside the library.
        weakref.finalize(self, unload, self._library, self._pools).atexit = False
        if not self._library[f"{PREFIX}_cpu_supported"]():
            raise RunError("the model was compiled for a newer processor: compile it with an -mcpu that this one has")

        self._model = model = CModel.in_dll(self._library, f"{PREFIX}_model")
        self.inputs: tuple[TensorInfo, ...] = tuple(model.inputs[i][0].info() for i in range(model.input_count))
        self.outputs: tuple[TensorInfo, ...] = tuple(model.outputs[i][0].info() for i in range(model.output_count))
        self._output_sizes = [model.outputs[i][0].bytes for i in range(model.output_count)]
        self._weights = aligned_bytes(len(weights or b""))
        self._weights[:] = np.frombuffer(weights or b"", np.uint8)
        if model.weights_size:
            self._check(model.check_weights(self._weights.ctypes.data, self._weights.size))

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._code, self._weights.tobytes() or None)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the compiled model to one file, which nncc.load reads without a compiler."""
        write_archive(path, self._code, self._weights.tobytes())

    def __repr__(self) -> str:
        def listed(tensors: Sequence[TensorInfo]) -> str:
            return ", ".join(f"{repr(tensor.name)[1:-1]}: {tensor.dtype}{list(tensor.shape)}" for tensor in tensors)

        return f"<nncc.Model ({listed(self.inputs)}) -> ({listed(self.outputs)})>"

    def __call__(self, /, *inputs: ArrayLike, **named: ArrayLike) -> Any:
        """Run on inputs in the model's order or by name. Returns the one output, or else a tuple of them."""
        if len(inputs) > len(self.inputs):
            raise TypeError(f"the model takes {len(self.inputs)} inputs, not {len(inputs)}")
        feeds = {info.name: value for info, value in zip(self.inputs, inputs, strict=False)}
        if twice := feeds.keys() & named.keys():
            raise TypeError(f"input {min(twice)!r} is given twice")
        results = self.run(feeds | named)
        return results[0] if len(results) == 1 else tuple(results)

    def run(self, feeds: Mapping[str, ArrayLike]) -> list[Array]:
        """Run on inputs by name. Returns new arrays, in the order of `outputs`."""
        names = [info.name for info in self.inputs]
        if set(feeds) != set(names):
            raise TypeError(f"the model takes the inputs {names}, not {list(feeds)}")
        inputs = [as_input(info, feeds[info.name]) for info in self.inputs]
        outputs = [np.empty(size, np.uint8) for size in self._output_sizes]
        workspace, pool = self._take_workspace(), self._take_pool()
        try:
            memory = (addresses(inputs), addresses(outputs), workspace.ctypes.data, self._weights.ctypes.data)
            self._check(self._model.run(CCall(ABI_VERSION, ctypes.sizeof(CCall), *memory, pool)))
        finally:
            self._workspaces.append(workspace)
            if pool:
                self._pools[os.getpid()].append(pool)
        return [unpack(info, output) for info, output in zip(self.outputs, outputs, strict=True)]

    def _take_workspace(self) -> Array:
        try:
            return self._workspaces.pop()
        except IndexError:
            return aligned_bytes(self._model.workspace_size)

    def _take_pool(self) -> int | None:
        if self._model.threads == 1:
            return None
        try:
            return self._pools.setdefault(os.getpid(), []).pop()
        except IndexError:
            create = ctypes.CFUNCTYPE(c_void_p, c_int)(("nncc_pool_create", self._library))
            pool: int | None = create(self._model.threads)  # without one, the run takes place on this thread
            return pool

    @staticmethod
    def _check(status: int) -> None:
        if status != 0:
            raise RunError(ERRORS.get(status, f"the run failed with status {status}"))


def load(path: str | os.PathLike[str]) -> Model:
    """Read what Model.save wrote. It holds machine code, so load only files that you would run as programs."""
    return Model(*read_archive(path))
