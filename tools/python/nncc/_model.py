"""A compiled library, loaded with ctypes and called through its descriptor."""

import ctypes
import os
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from ctypes import c_int, c_void_p
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nncc._archive import read_archive, write_archive
from nncc._descriptor import ABI_VERSION, ERROR_INDEX, ERROR_SIZE, ERROR_WEIGHTS, CCall, CModel
from nncc._errors import LoadError, RunError, SizeError
from nncc._tensors import Array, TensorInfo, aligned_bytes, as_input, byte_count, pack, unpack

PREFIX = "model"
ERRORS = {ERROR_INDEX: "an index is out of range", ERROR_WEIGHTS: "the weights are not those of this model"}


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


class CallMemory:
    """What one call at a time works in. Pages of it that no run has reached cost nothing."""

    def __init__(self, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo], workspace_size: int) -> None:
        self.workspace = aligned_bytes(workspace_size)
        self.input_shapes = [np.array(info.shape, np.int64) for info in inputs]
        self.output_shapes = [np.array(info.shape, np.int64) for info in outputs]
        self.shape_addresses = (addresses(self.input_shapes), addresses(self.output_shapes))
        # An output that varies is copied out of its room, so that a small result does not hold on to a large buffer.
        self.rooms = [None if info.min_shape is None else room_for(info) for info in outputs]


def room_for(output: TensorInfo) -> Array:
    return np.empty(byte_count(output.dtype, output.shape), np.uint8)


def result_in(memory: Array, output: TensorInfo, actual_shape: Array) -> Array:
    if output.min_shape is None:
        return unpack(memory, output.dtype, output.shape)
    shape = tuple(actual_shape.tolist())
    return unpack(memory[: byte_count(output.dtype, shape)].copy(), output.dtype, shape)


class Model:
    """A compiled model. Any number of threads may call it at once, and it pickles as its library."""

    def __init__(self, library: bytes, weights: bytes | None = None) -> None:
        """Load the bytes of a library made with -emit-shared -name=model, and of its separate weights."""
        self._code = library
        self._library = load_library(library)
        # What no call is using. list.pop and list.append are atomic. Threads do not survive a fork, hence the ids.
        self._memories: list[CallMemory] = []
        self._pools: dict[int, list[int]] = {}
        # At exit a daemon thread may still be inside the library.
        weakref.finalize(self, unload, self._library, self._pools).atexit = False
        if not self._library[f"{PREFIX}_cpu_supported"]():
            raise RunError("the model was compiled for a newer processor: compile it with an -mcpu that this one has")

        self._model = model = CModel.in_dll(self._library, f"{PREFIX}_model")
        self.inputs: tuple[TensorInfo, ...] = tuple(model.describe(x[0]) for x in model.inputs[: model.input_count])
        self.outputs: tuple[TensorInfo, ...] = tuple(model.describe(y[0]) for y in model.outputs[: model.output_count])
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
            return ", ".join(f"{repr(tensor.name)[1:-1]}: {tensor.dtype}{tensor.shape_text()}" for tensor in tensors)

        return f"<nncc.Model ({listed(self.inputs)}) -> ({listed(self.outputs)})>"

    def __call__(self, /, *inputs: ArrayLike, **named: ArrayLike) -> Any:
        """Run on inputs in the model's order or by name. Returns the one output, or else a tuple of them."""
        return self._call(inputs, named, None)

    def run(self, feeds: Mapping[str, ArrayLike]) -> list[Array]:
        """Run on inputs by name. Returns new arrays at their actual shapes, in the order of `outputs`."""
        return self._run(feeds, None)

    def session(self) -> "Session":
        """Something to call in the model's place, with a state of its own that starts reset."""
        return Session(self)

    def _call(self, inputs: Sequence[ArrayLike], named: dict[str, ArrayLike], state: int | None) -> Any:
        if len(inputs) > len(self.inputs):
            raise TypeError(f"the model takes {len(self.inputs)} inputs, not {len(inputs)}")
        feeds = {info.name: value for info, value in zip(self.inputs, inputs, strict=False)}
        if twice := feeds.keys() & named.keys():
            raise TypeError(f"input {min(twice)!r} is given twice")
        results = self._run(feeds | named, state)
        return results[0] if len(results) == 1 else tuple(results)

    def _run(self, feeds: Mapping[str, ArrayLike], state: int | None) -> list[Array]:
        if state is None and self._model.has_state():
            raise TypeError("the model has a state, so call what model.session() gives")
        names = [info.name for info in self.inputs]
        if set(feeds) != set(names):
            raise TypeError(f"the model takes the inputs {names}, not {list(feeds)}")
        inputs = [as_input(info, feeds[info.name]) for info in self.inputs]
        memory, pool = self._take_memory(), self._take_pool()
        try:
            return self._run_in(memory, pool, inputs, state)
        finally:
            self._memories.append(memory)
            if pool:
                self._pools[os.getpid()].append(pool)

    def _run_in(self, memory: CallMemory, pool: int | None, inputs: Sequence[Array], state: int | None) -> list[Array]:
        for info, array, shape in zip(self.inputs, inputs, memory.input_shapes, strict=True):
            if info.min_shape is not None:
                shape[:] = array.shape
        packed = [pack(array) for array in inputs]
        outputs = [room_for(y) if room is None else room for y, room in zip(self.outputs, memory.rooms, strict=True)]
        buffers = (addresses(packed), addresses(outputs), memory.workspace.ctypes.data, self._weights.ctypes.data)
        call = CCall(ABI_VERSION, ctypes.sizeof(CCall), *buffers, pool, *memory.shape_addresses, state)
        status = self._model.run(call)
        if status == ERROR_SIZE:
            shapes = {info.name: list(array.shape) for info, array in zip(self.inputs, inputs, strict=True)}
            raise SizeError(
                f"the model cannot take the shapes {shapes}: a size is at odds with another or with a layer, "
                f"or one that the data decides is past max_size{self._state_text(state)}"
            )
        self._check(status)
        return list(map(result_in, outputs, self.outputs, memory.output_shapes))

    def _state_text(self, state: int | None) -> str:
        if not state or not self._model.has_state():
            return ""
        grows = self._model.state_length
        return f"; or the state, of length {grows(state)}, is full" if grows else "; or the state has other sizes"

    def _take_memory(self) -> CallMemory:
        try:
            return self._memories.pop()
        except IndexError:
            return CallMemory(self.inputs, self.outputs, self._model.workspace_size)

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


class Session:
    """One stream of runs, each of which goes on from the last. It serves one call at a time, and sessions share their
    model. copy.copy gives one that goes on from the same point, and it pickles with its model."""

    def __init__(self, model: Model, state: bytes | None = None) -> None:
        self.model = model
        self._descriptor = model._model
        self._state = aligned_bytes(self._descriptor.state_size if self._descriptor.has_state() else 0)
        self._address: int = self._state.ctypes.data
        if state is None:
            self.reset()
        else:
            self._state[:] = np.frombuffer(state, np.uint8)

    def __reduce__(self) -> tuple[Any, ...]:
        return Session, (self.model, self._state.tobytes())

    def __call__(self, /, *inputs: ArrayLike, **named: ArrayLike) -> Any:
        """As a call of the model. One that raises SizeError leaves the state as it was."""
        return self.model._call(inputs, named, self._address)

    def run(self, feeds: Mapping[str, ArrayLike]) -> list[Array]:
        return self.model._run(feeds, self._address)

    def reset(self) -> None:
        """Start a new stream."""
        if self._state.size:
            self._descriptor.reset(self._address)

    @property
    def length(self) -> int:
        """How many positions a state that grows holds."""
        self._require_growth()
        return int(self._descriptor.state_length(self._address))

    def truncate(self, length: int) -> None:
        """Forget the positions from this one on."""
        self._require_growth()
        if not 0 <= length <= self.length or self._descriptor.truncate(self._address, length) != 0:
            raise SizeError(f"a state of length {self.length} cannot be cut to {length}")

    def _require_growth(self) -> None:
        if not self._state.size or not self._descriptor.state_length:
            raise TypeError("the model has no state that grows")


def load(path: str | os.PathLike[str]) -> Model:
    """Read what Model.save wrote. It holds machine code, so load only files that you would run as programs."""
    return Model(*read_archive(path))
