"""A model that is compiled for the inputs that it is given, for interfaces that learn shapes only at a run."""

import contextlib
import threading
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nncc._compiler import compile
from nncc._errors import CompileError, SizeError
from nncc._model import Model
from nncc._ranges import Ranges, Shapes
from nncc._tensors import Array

MOST_COMPILED = 16
MAX_SIZES = (1 << 11, 1 << 15, 1 << 19)  # tried in turn, for the sizes that the data decides and nothing bounds
LONGEST_SHAPE = 16  # the pads of eight axes


def needs_value(message: str, name: str) -> bool:
    """Whether the compiler's refusal says that a shape depends on this input's value."""
    return f"on the input '{name}'" in message


def needs_bound(message: str) -> bool:
    """Whether the refusal is one that -max-size answers."""
    return "nothing bounds" in message


def require_inputs(names: Collection[str], feeds: Mapping[str, Array]) -> None:
    if missing := [name for name in names if name not in feeds]:
        raise ValueError(f"the inputs {missing} are not given")


def run_with(model: Model, feeds: Mapping[str, Array]) -> list[Array]:
    require_inputs([info.name for info in model.inputs], feeds)
    return model.run({info.name: feeds[info.name] for info in model.inputs})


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


@dataclass(frozen=True)
class Build:
    model: Model
    ranges: Ranges


class OnDemand:
    """The first shapes are compiled in. Others then widen that build, or get their own if the model takes no ranges."""

    def __init__(self, source: bytes | Path, required: Collection[str], settings: Mapping[str, Any]) -> None:
        """`required` are the inputs that have no default, and `settings` are keywords for nncc.compile."""
        self._source, self._required, self._settings = source, required, settings
        self._fixed: list[str] = []  # the inputs whose values decide a shape, and so are compiled in
        self._takes_ranges = True
        self._max_size: int | None = None
        self._as_declared: Model | None = None
        self._builds: dict[object, Build] = {}  # the one used last comes last
        self._lock = threading.Lock()

    def compile_as_declared(self) -> None:
        """For a model whose file and flags leave nothing open."""
        self._as_declared = compile(self._source, **self._settings)

    def run(self, feeds: Mapping[str, Array]) -> list[Array]:
        if self._as_declared and self._suits(self._as_declared, feeds):
            return run_with(self._as_declared, feeds)
        # Flags such as -input-value and -outputs remove inputs, so only the compiler knows which are needed.
        try:
            with self._lock:
                model = self._model_for(feeds)
        except CompileError:
            require_inputs(self._required, feeds)
            raise
        try:
            return run_with(model, feeds)
        except SizeError:
            with self._lock:
                results = self._run_with_more_room(feeds)
            if results is None:
                raise
            return results

    def _run_with_more_room(self, feeds: Mapping[str, Array]) -> list[Array] | None:
        """A run does not say which size it has refused. If no larger bound helps, all stays as it was."""
        before = self._max_size
        if before is None or (build := self._builds.get(self._key(feeds))) is None:
            return None
        for self._max_size in (size for size in MAX_SIZES if size > before):
            with contextlib.suppress(CompileError, SizeError):
                larger = self._compile(feeds, build.ranges)
                results = run_with(larger.model, feeds)
                self._builds = {self._key(feeds): larger}
                return results
        self._max_size = before
        return None

    def _suits(self, model: Model, feeds: Mapping[str, Array]) -> bool:
        return all(name in self._required for name in feeds) and all(
            info.allows(feeds[info.name].shape) for info in model.inputs if info.name in feeds
        )

    def _key(self, feeds: Mapping[str, Array]) -> object:
        """What two sets of inputs must have in common for one build to serve both."""
        return frozenset(
            (name, x.shape, x.tobytes()) if name in self._fixed else (name, x.ndim if self._takes_ranges else x.shape)
            for name, x in feeds.items()
        )

    def _shapes(self, feeds: Mapping[str, Array]) -> Shapes:
        return {name: x.shape for name, x in feeds.items() if name not in self._fixed and x.ndim}

    def _model_for(self, feeds: Mapping[str, Array]) -> Model:
        build = self._builds.get(self._key(feeds))
        if not build:
            build = self._compile_exactly(feeds)
        elif not build.ranges.cover(self._shapes(feeds)):
            build = self._widen(build, feeds)
        key = self._key(feeds)  # compiling may have changed what it is made of
        self._builds.pop(key, None)
        self._builds[key] = build
        if len(self._builds) > MOST_COMPILED:
            del self._builds[next(iter(self._builds))]
        return build.model

    def _widen(self, narrow: Build, feeds: Mapping[str, Array]) -> Build:
        with contextlib.suppress(CompileError):
            return self._compile(feeds, narrow.ranges.widened(self._shapes(feeds)))
        build = self._compile_exactly(feeds)  # if this fails too, the inputs are at fault and not the ranges
        self._takes_ranges = False
        return build

    def _compile_exactly(self, feeds: Mapping[str, Array]) -> Build:
        while True:
            try:
                return self._compile(feeds, Ranges().widened(self._shapes(feeds)))
            except CompileError as error:
                wanted = [name for name in feeds if name not in self._fixed and needs_value(str(error), name)]
                could_be_shapes = wanted and all(feeds[x].ndim < 2 and feeds[x].size <= LONGEST_SHAPE for x in wanted)
                if needs_bound(str(error)) and not could_be_shapes and not self._max_size:
                    self._max_size, self._fixed = MAX_SIZES[0], []  # the bound serves for those inputs too
                    self._builds.clear()
                elif wanted:
                    self._fixed += wanted
                else:
                    raise

    def _compile(self, feeds: Mapping[str, Array], ranges: Ranges) -> Build:
        values = {name: x for name, x in feeds.items() if name in self._fixed}
        others = [name for name in feeds if name not in self._required]
        try:
            source = without_defaults(self._source, others) if others else self._source
        except Exception as error:  # also for a TFLite file, or without the onnx package
            raise ValueError(f"the model takes the inputs {list(self._required)}, not {others}") from error
        model = compile(source, input_values=values, max_size=self._max_size, **ranges.keywords(), **self._settings)
        return Build(model, ranges)
