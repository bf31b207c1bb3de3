"""A script written against the first release's Python module. It is never edited. Run it beside dense.onnx."""

import pickle

import nncc
import nncc.backend
import numpy as np
import onnx

model = nncc.compile("dense.onnx", dims={"N": 1}, threads=2, options=["-Os"])
x = np.float32([[1, 2, 3]])
print([(info.name, info.shape, info.dtype.name, info.scale, info.zero_point) for info in model.inputs])
print([y.tolist() for y in model(x, pick=[2])], model.run({"x": x, "pick": [0]})[1].tolist())
print(isinstance(model, nncc.Model), isinstance(model.outputs[0], nncc.TensorInfo))
try:
    model(x, [3])
except nncc.RunError:
    print("RunError")
try:
    nncc.compile(b"no model")
except nncc.CompileError:
    print("CompileError")

proto = onnx.load("dense.onnx")
part = nncc.compile(proto, input_shapes={"x": (1, 3)}, input_values={"pick": [1]}, outputs=["picked"])
print(pickle.loads(pickle.dumps(part))(x).tolist())
print(nncc.backend.prepare(proto).run([x, np.int64([0])])["y"].tolist(), nncc.backend.supports_device("CPU"))
