"""Small models whose sizes vary, for the tests of the programs and the interfaces."""

import numpy as np
import onnx
from support import Net, reference


class RangedNet(Net):
    """A Net whose inputs may name dimensions: RangedNet(rows=(1, 8)).input("rows", 3)."""

    def __init__(self, **ranges):
        super().__init__()
        self.ranges, self.declared = ranges, {}
        self.flags = [f"-dim={name}={low}..{high}" for name, (low, high) in ranges.items()]

    def input(self, *shape, name=None, below=None):
        """Floats, or with `below` indices."""
        name = name or f"x{len(self.feeds)}"
        self.declared[name] = (shape, below)
        return self.feed(self.sample()[name], name)

    def sample(self, **sizes):
        """Random inputs. A dimension that is not given has its greatest size."""
        sizes = {name: high for name, (_, high) in self.ranges.items()} | sizes
        feeds = {}
        for name, (dims, below) in self.declared.items():
            shape = [sizes.get(dim, dim) for dim in dims]
            feeds[name] = self.rng.integers(0, below, shape) if below else self.rng.standard_normal(shape, np.float32)
        return feeds

    def model(self, *outputs):
        model = super().model(*outputs)
        for value in model.graph.input:
            for axis, dim in zip(value.type.tensor_type.shape.dim, self.declared[value.name][0], strict=True):
                if isinstance(dim, str):
                    axis.dim_param = dim
        return model

    def finish(self, **outputs):
        """Give the results these names, and make them the model's."""
        for name, value in outputs.items():
            self.nodes.append(onnx.helper.make_node("Identity", [value], [name], name))
        self.proto = self.model(*outputs)
        return self

    def write(self, path):
        onnx.save(self.proto, path)
        return path

    def expected(self, feeds):
        return reference(self.proto, feeds)


def encoder():
    """Self-attention over tokens. Two inputs share their sizes, and one output is of a fixed shape."""
    net = RangedNet(batch=(1, 3), length=(1, 40))
    ids, gains = net.input("batch", "length", name="ids", below=30), net.input("batch", "length", 1, name="gains")
    x = net.Mul(net.Gather(net.weight(30, 24), ids), gains)
    keys = net.Transpose(net.MatMul(x, net.weight(24, 24)), perm=[0, 2, 1])
    states = net.Add(x, net.MatMul(net.Softmax(net.MatMul(x, keys)), net.MatMul(x, net.weight(24, 24), name="values")))
    return net.finish(states=states, peaks=net.ReduceMax(states, net.constant([0, 1]), keepdims=0))


def scanner():
    """Convolutions over pictures. The ranges let in pictures that are smaller than the windows, and an empty batch."""
    net = RangedNet(count=(0, 2), height=(1, 20), width=(1, 27))
    x = net.input("count", 3, "height", "width", name="image")
    x = net.Relu(net.Conv(x, net.weight(10, 3, 3, 3), net.weight(10), name="stem"))
    x = net.Conv(x, net.weight(5, 10, 3, 3), pads=[1] * 4, strides=[2, 2])
    return net.finish(maps=x)


def assert_close(actual, expected):
    for mine, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(mine, theirs, rtol=1e-3, atol=1e-5, strict=True)
