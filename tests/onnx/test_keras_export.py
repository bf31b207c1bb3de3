"""A small YOLOv3 as Keras exports it: channels last, with Transposes and Identities around every layer."""

import re

import numpy as np
import onnx
import pytest
from support import Net, check_cases, run

SIZES = ["-dim", "batch=2", "-dim", "height=32", "-dim", "width=48"]


class KerasNet(Net):
    def layer(self, op_type, x, *operands, **attributes):
        """An operator that ONNX has only with channels first."""
        y = getattr(self, op_type)(self.Transpose(self.Identity(x), perm=[0, 3, 1, 2]), *operands, **attributes)
        return self.Identity(self.Transpose(y, perm=[0, 2, 3, 1]))

    def conv(self, x, channels, filters, size, stride=1):
        if stride > 1:
            x = self.layer("Pad", x, self.constant([0, 0, 1, 1, 0, 0, 0, 0], np.int64), self.constant(0, np.float32))
        padding = "VALID" if stride > 1 else "SAME_UPPER"
        return self.layer("Conv", x, self.weight(filters, channels, size, size), auto_pad=padding, strides=[stride] * 2)

    def block(self, x, channels, filters, size, stride=1):
        statistics = [self.constant(self.rng.uniform(low, 1.5, filters), np.float32) for low in (0.5, -1.5, -1.5, 0.5)]
        x = self.layer("BatchNormalization", self.conv(x, channels, filters, size, stride), *statistics, epsilon=1e-3)
        return self.LeakyRelu(x, alpha=0.1)

    def stage(self, x, channels):
        x = self.block(x, channels, 2 * channels, 3, stride=2)
        return self.Add(x, self.block(self.block(x, 2 * channels, channels, 1), channels, 2 * channels, 3))

    def upsample(self, x):
        roi, scales = self.constant([], np.float32), self.constant([1, 1, 2, 2], np.float32)
        return self.layer("Resize", x, roi, scales, coordinate_transformation_mode="asymmetric", nearest_mode="floor")

    def head(self, x, channels):
        return self.Add(self.conv(self.block(x, channels, channels, 3), channels, 21, 1), self.weight(21))


@pytest.fixture
def yolo(tmp_path):
    net = KerasNet(opset=11)
    fine = net.stage(net.block(net.input(2, 32, 48, 3), 3, 8, 3), 8)
    middle = net.stage(fine, 16)
    coarse = net.stage(middle, 32)
    middle = net.Concat(net.upsample(net.block(coarse, 64, 16, 1)), middle, axis=3)
    fine = net.Concat(net.upsample(net.block(middle, 48, 8, 1)), fine, axis=-1)
    path = net.save(tmp_path, net.head(coarse, 64), net.head(middle, 48), net.head(fine, 24))
    model = onnx.load(path)
    for dim, name in zip(model.graph.input[0].type.tensor_type.shape.dim, ["batch", "height", "width"], strict=False):
        dim.dim_param = name
    onnx.save(model, path)
    return path


def test_it_matches_onnxruntime(yolo):
    check_cases(yolo.parent, *SIZES, backends=["CPU"])


@pytest.mark.parametrize("backend", ["Interpreter", "CPU"])
def test_no_transpose_is_left(yolo, backend):
    program = run("nncc", yolo, "-dump-ir", f"-backend={backend}", *SIZES).stdout
    operations = [line.split(" = ")[1].split()[0] for line in program.splitlines() if " = " in line]
    assert sum("conv" in name for name in operations) == 18
    assert not [name for name in operations if "transpose" in name]


@pytest.mark.parametrize("backend", ["Interpreter", "CPU"])
def test_the_strided_convolutions_absorb_their_pads(yolo, backend):
    program = run("nncc", yolo, "-dump-ir", f"-backend={backend}", *SIZES).stdout
    assert re.findall(r"= convolution .*Strides: \[2, 2\], Pads: \[(.*?)\]", program) == ["1, 1, 0, 0"] * 3
    # The first layer has so few channels that its kernel may ask for a padded copy of the model's input.
    assert set(re.findall(r"= pad .*@in %(\w+)", program)) <= {"x0"}
