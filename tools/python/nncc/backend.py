"""ONNX's Backend interface, so that its test runner can drive nncc: onnx.backend.test.BackendTest(nncc.backend).

That interface gives shapes only with the inputs, so a model is compiled at its first run, and again for other shapes.
"""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from nncc._compiler import CompileError, compile
from nncc._model import Model
from nncc._tensors import Array

MOST_COMPILED = 16


class Prepared(base.BackendRep):
    def __init__(self, model: onnx.ModelProto, settings: Mapping[str, Any]) -> None:
        constants = {tensor.name for tensor in model.graph.initializer}
        self._names = [value.name for value in model.graph.input if value.name not in constants]
        self._results = base.namedtupledict("Outputs", [value.name for value in model.graph.output])
        self._source = model.SerializeToString()
        self._settings = settings
        self._fixed: list[str] = []  # the inputs whose values decide a shape, and so are compiled in
        self._compiled: dict[object, Model] = {}
        self._lock = threading.Lock()

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Take a list of arrays in the model's order, a dict by name, or one array."""
        if not isinstance(inputs, Mapping):
            values = [inputs] if isinstance(inputs, np.ndarray) else inputs
            inputs = dict(zip(self._names, values, strict=True))
        feeds = {name: np.asarray(value) for name, value in inputs.items()}
        with self._lock:
            model = self._model_for(feeds)
        return self._results(*model.run({info.name: feeds[info.name] for info in model.inputs}))

    def _model_for(self, feeds: Mapping[str, Array]) -> Model:
        key = tuple((name, x.shape, x.tobytes() if name in self._fixed else None) for name, x in feeds.items())
        if key not in self._compiled:
            shapes = {name: x.shape for name, x in feeds.items() if name not in self._fixed and x.ndim}
            values = {name: feeds[name] for name in self._fixed}
            try:
                model = compile(self._source, input_shapes=shapes, input_values=values, **self._settings)
            except CompileError as error:
                wanted = [name for name in feeds if name not in values and f"on the input '{name}'" in str(error)]
                if not wanted:
                    raise
                self._fixed += wanted
                return self._model_for(feeds)
            if len(self._compiled) == MOST_COMPILED:
                del self._compiled[next(iter(self._compiled))]
            self._compiled[key] = model
        return self._compiled[key]


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> Prepared:
        """`threads` and `options` are as for nncc.compile. The test runner passes other keywords, which are ignored."""
        if not cls.supports_device(device):
            raise ValueError(f"nncc compiles for the CPU, not for {device!r}")
        return Prepared(model, {key: kwargs[key] for key in ("threads", "options") if key in kwargs})

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        names = [name for name in node.input if name]
        feeds = inputs if isinstance(inputs, Mapping) else dict(zip(names, map(np.asarray, inputs), strict=True))
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = helper.make_opsetid(node.domain, kwargs.get("opset_version", onnx.defs.onnx_opset_version()))
        model = helper.make_model(helper.make_graph([node], "node", declared, results), opset_imports=[opset])
        return cls.prepare(model, device, **kwargs).run(feeds)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
