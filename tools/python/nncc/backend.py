"""ONNX's Backend interface, so that its test runner can drive nncc: onnx.backend.test.BackendTest(nncc.backend).

That interface gives shapes only with the inputs, so a model is compiled at its first run, and widened for other shapes.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from nncc._on_demand import OnDemand


class Prepared(base.BackendRep):
    def __init__(self, model: onnx.ModelProto, settings: Mapping[str, Any]) -> None:
        constants = {tensor.name for tensor in model.graph.initializer}
        self._names = [value.name for value in model.graph.input if value.name not in constants]
        self._results = base.namedtupledict("Outputs", [value.name for value in model.graph.output])
        self._models = OnDemand(model.SerializeToString(), self._names, settings)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Take a list of arrays in the model's order, a dict by name, or one array."""
        if not isinstance(inputs, Mapping):
            values = [inputs] if isinstance(inputs, np.ndarray) else inputs
            inputs = dict(zip(self._names, values, strict=True))
        return self._results(*self._models.run({name: np.asarray(value) for name, value in inputs.items()}))


def least_opset(node: onnx.NodeProto) -> int:
    """The first opset in which the node, and any inside it, mean what they do in the installed onnx.

    That package's newest opset may be past nncc's, although this operator has not changed for years.
    """
    own = (
        onnx.defs.get_schema(node.op_type, node.domain).since_version if onnx.defs.has(node.op_type, node.domain) else 1
    )
    return max([own, *(least_opset(inner) for attribute in node.attribute for inner in attribute.g.node)])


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
        opset = helper.make_opsetid(node.domain, kwargs.get("opset_version") or least_opset(node))
        model = helper.make_model(helper.make_graph([node], "node", declared, results), opset_imports=[opset])
        return cls.prepare(model, device, **kwargs).run(feeds)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
