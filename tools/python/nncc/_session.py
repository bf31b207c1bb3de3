"""onnxruntime's InferenceSession, so that a program can try nncc with `import nncc as onnxruntime`."""

import enum
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nncc._compiler import check
from nncc._errors import CompileError
from nncc._on_demand import OnDemand, needs_bound, needs_value
from nncc._tensors import NUMPY_TYPES, Array, as_array

ONNX_TYPE_NAMES = {"float32": "float", "float64": "double"}  # the others are as nncc's


class GraphOptimizationLevel(enum.Enum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.Enum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class SessionOptions:
    """Any attribute may be set, but only the number of threads has an effect. 0 is one for each processor."""

    intra_op_num_threads: int = 0

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Ignored, as these entries tune onnxruntime's own machinery."""


def get_available_providers() -> list[str]:
    return ["CPUExecutionProvider"]


@dataclass
class NodeArg:
    """An input or an output, as the model declares it. An open size is its name, or None if it has none."""

    name: str
    type: str
    shape: list[int | str | None]


def node_arg(tensor: Mapping[str, Any]) -> NodeArg:
    elem = ONNX_TYPE_NAMES.get(tensor["type"], tensor["type"] or "undefined")
    return NodeArg(tensor["name"], f"tensor({elem})", list(tensor["shape"] or []))


def as_feed(tensor: Mapping[str, Any], value: ArrayLike) -> Array:
    """Hold a value to the sizes that the model declares, which a shape given to the compiler would override."""
    array = as_array(value, np.dtype(tensor["type"])) if tensor["type"] in NUMPY_TYPES.values() else np.asarray(value)
    shape = tensor["shape"]
    if shape is not None and (
        len(shape) != array.ndim
        or any(isinstance(size, int) and size != given for size, given in zip(shape, array.shape, strict=True))
    ):
        raise ValueError(f"input {tensor['name']!r} takes the shape {shape}, not {list(array.shape)}")
    return array


class InferenceSession:
    """A model with fixed shapes is compiled at once. Any other is compiled at its first run, and widened later."""

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Any] | None = None,
        *,
        options: Sequence[str] = (),
        **ignored: Any,
    ) -> None:
        """Whatever the providers, the model runs on the CPU. `options` are flags, as for nncc.compile."""
        source = path_or_bytes if isinstance(path_or_bytes, bytes) else Path(path_or_bytes).absolute()
        report, refusal = check(source, options)
        if isinstance(source, Path) and not report["external_bytes"]:
            source = source.read_bytes()  # since the file may be gone by the first run
        self._inputs = {tensor["name"]: tensor for tensor in report["inputs"]}
        self._outputs = report["outputs"]
        threads = (sess_options and sess_options.intra_op_num_threads) or len(os.sched_getaffinity(0))
        settings = {"threads": threads, "options": options}
        self._models = OnDemand(source, self._inputs.keys(), settings)

        shapes = {name: tensor["shape"] for name, tensor in self._inputs.items()}
        is_fixed = all(shape is not None and all(isinstance(size, int) for size in shape) for shape in shapes.values())
        problems = "\n".join(row["problem"] for row in report["problems"])
        if report["compiles"]:
            self._models.compile_as_declared()
        elif is_fixed and not needs_bound(problems) and not any(needs_value(problems, name) for name in shapes):
            raise CompileError(f"{refusal}\n{problems}")

    def get_inputs(self) -> list[NodeArg]:
        return [node_arg(tensor) for tensor in self._inputs.values()]

    def get_outputs(self) -> list[NodeArg]:
        return [node_arg(tensor) for tensor in self._outputs]

    def get_providers(self) -> list[str]:
        return get_available_providers()

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, ArrayLike], run_options: Any = None
    ) -> list[Array]:
        """The outputs with these names, or all of them."""
        names = [tensor["name"] for tensor in self._outputs]
        if unknown := [name for name in output_names or () if name not in names]:
            raise ValueError(f"the model has the outputs {names}, not {unknown}")
        feeds = {
            name: as_feed(self._inputs[name], value) if name in self._inputs else np.asarray(value)
            for name, value in input_feed.items()
        }
        results = self._models.run(feeds)
        return [results[names.index(name)] for name in output_names] if output_names else results
