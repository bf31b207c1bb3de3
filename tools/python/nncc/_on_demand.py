"""A model that is compiled for the inputs that it is given, for interfaces that learn shapes only at a run."""

import threading
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from nncc._compiler import CompileError, compile
from nncc._model import Model
from nncc._tensors import Array

MOST_COMPILED = 16


def needs_value(message: str, name: str) -> bool:
    """Whether the compiler's refusal says that a shape depends on this input's value."""
    return f"on the input '{name}'" in message


def require_inputs(names: Collection[str], feeds: Mapping[str, Array]) -> None:
    if missing := [name for name in names if name not in feeds]:
        raise ValueError(f"the inputs {missing} are not given")


def without_defaults(source: bytes | Path, names: Collection[str]) -> bytes:
    """An ONNX input with an initializer is a constant to the compiler. This makes plain inputs of those named."""
    import onnx  # an optional dependency

    model = onnx.load_model_from_string(source) if isinstance(source, bytes) else onnx.load(source)
    defaults = {value.name for value in model.graph.input} & {tensor.name for tensor in model.graph.initializer}
    if not defaults.issuperset(names):
        raise LookupError(names)
    for index in reversed(range(len(model.graph.initializer))):
        if model.graph.initializer[index].name in names:
            del model.graph.initializer[index]
    return bytes(model.SerializeToString())


class OnDemand:
    def __init__(self, source: bytes | Path, required: Collection[str], settings: Mapping[str, Any]) -> None:
        """`required` are the inputs that have no default, and `settings` are keywords for nncc.compile."""
        self._source, self._required, self._settings = source, required, settings
        self._fixed: list[str] = []  # the inputs whose values decide a shape, and so are compiled in
        self._compiled: dict[object, Model] = {}  # the one used last comes last
        self._lock = threading.Lock()

    def run(self, feeds: Mapping[str, Array]) -> list[Array]:
        # Flags such as -input-value and -outputs remove inputs, so only the compiler knows which are needed.
        try:
            model = self.model_for(feeds)
        except CompileError:
            require_inputs(self._required, feeds)
            raise
        require_inputs([info.name for info in model.inputs], feeds)
        return model.run({info.name: feeds[info.name] for info in model.inputs})

    def model_for(self, feeds: Mapping[str, Array]) -> Model:
        with self._lock:
            while True:
                key = frozenset((n, x.shape, x.tobytes() if n in self._fixed else None) for n, x in feeds.items())
                if model := self._compiled.pop(key, None) or self._try_compiling(feeds):
                    break
            if len(self._compiled) == MOST_COMPILED:
                del self._compiled[next(iter(self._compiled))]
            self._compiled[key] = model
            return model

    def _try_compiling(self, feeds: Mapping[str, Array]) -> Model | None:
        """None if it turns out that more inputs must be compiled in."""
        shapes = {name: x.shape for name, x in feeds.items() if name not in self._fixed and x.ndim}
        values = {name: x for name, x in feeds.items() if name in self._fixed}
        others = [name for name in feeds if name not in self._required]
        try:
            source = without_defaults(self._source, others) if others else self._source
        except Exception as error:  # also for a TFLite file, or without the onnx package
            raise ValueError(f"the model takes the inputs {list(self._required)}, not {others}") from error
        try:
            return compile(source, input_shapes=shapes, input_values=values, **self._settings)
        except CompileError as error:
            wanted = [name for name in feeds if name not in values and needs_value(str(error), name)]
            if not wanted:
                raise
            self._fixed += wanted
            return None
