"""What the Python tests share: running the programs, building small models and comparing with references."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("NNCC_BUILD", ROOT / "build")).resolve()
BACKENDS = ("CPU", "C", "Interpreter")


def run(*command, status=0, **options):
    """Run a command and check its exit status. The name of one of our programs stands for the built one."""
    program = BUILD / "bin" / command[0] if command[0] in ("nncc", "nncc-run", "nncc-test") else command[0]
    words = [str(word) for word in (program, *command[1:])]
    result = subprocess.run(words, capture_output=True, text=True, errors="replace", check=False, **options)
    assert status is None or result.returncode == status, f"{words}\n{result.stdout[-3000:]}\n{result.stderr[-3000:]}"
    return result


class Net:
    """Builds a model by calls: net.Relu(net.Conv(net.input(1, 3, 8, 8), net.weight(4, 3, 3, 3), strides=[2, 2]))."""

    def __init__(self, opset=21, seed=0):
        self.opset, self.rng = opset, np.random.default_rng(seed)
        self.nodes, self.weights, self.feeds = [], [], {}

    def feed(self, value, name=None):
        name = name or f"x{len(self.feeds)}"
        self.feeds[name] = np.asarray(value)
        return name

    def input(self, *shape, name=None):
        return self.feed(self.rng.standard_normal(shape).astype(np.float32), name)

    def constant(self, value, dtype=None):
        self.weights.append(numpy_helper.from_array(np.asarray(value, dtype), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def weight(self, *shape):
        """Random values, scaled so that a sum over all axes but the first stays near 1."""
        return self.constant(self.rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:])), np.float32)

    def __getattr__(self, op_type):
        if not op_type[0].isupper():
            raise AttributeError(op_type)

        def add(*inputs, outputs=1, name=None, **attributes):
            name = name or f"{op_type.lower()}{len(self.nodes)}"
            results = [f"{name}_{i}" for i in range(outputs)]
            self.nodes.append(helper.make_node(op_type, inputs, results, name, **attributes))
            return results[0] if outputs == 1 else results

        return add

    def model(self, *outputs):
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
            for name, value in self.feeds.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "net", inputs, results, self.weights)
        opsets = {node.domain: 1 for node in self.nodes} | {"": self.opset}
        imports = [helper.make_opsetid(*opset) for opset in opsets.items()]
        return helper.make_model(graph, opset_imports=imports, ir_version=10)

    def save(self, folder, *outputs):
        """Write a case for nncc-test with onnxruntime's results, and return the model's path."""
        model = self.model(*outputs)
        return write_case(folder, model, self.feeds.values(), reference(model, self.feeds))


def session(model):
    """A model, or the file of one, in onnxruntime with its optimiser off."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def reference(model, feeds):
    """onnxruntime's results, with its optimiser off."""
    return session(model).run(None, feeds)


def write_data_set(data, inputs, outputs):
    data.mkdir(parents=True, exist_ok=True)
    for stale in data.glob("*.pb"):
        stale.unlink()
    for kind, values in (("input", inputs), ("output", outputs)):
        for number, value in enumerate(values):
            (data / f"{kind}_{number}.pb").write_bytes(numpy_helper.from_array(np.asarray(value)).SerializeToString())


def write_case(folder, model, inputs, outputs):
    """Write a case in the layout of ONNX's backend tests, and return the model's path."""
    write_data_set(Path(folder) / "test_data_set_0", inputs, outputs)
    onnx.save(model, Path(folder) / "model.onnx")
    return Path(folder) / "model.onnx"


def check_cases(folder, *flags, backends=BACKENDS):
    """Every case under the folder passes on each back end, and the generated C draws no warning."""
    for backend in backends:
        result = run("nncc-test", f"-backend={backend}", *flags, folder)
        assert result.stdout.endswith(" passed, 0 failed, 0 skipped\n")
        assert "warning" not in result.stderr
