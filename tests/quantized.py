"""Small quantised models in the QDQ form, each named for what it exercises.

Scales are powers of two unless a case says otherwise. The literal graph's float arithmetic is then exact, ties
included, so onnxruntime's results must be matched to the last step.
"""

import numpy as np
from onnx import TensorProto, helper
from support import Net

I8, U8 = np.int8, np.uint8


class QuantizedNet(Net):
    def integers(self, dtype, *shape):
        info = np.iinfo(dtype)
        return self.rng.integers(info.min, info.max, shape, dtype, endpoint=True)

    def numbers(self, scale, zero, dtype):
        return self.constant(scale, np.float32), self.constant(zero, dtype)

    def activation(self, *shape, dtype=I8, scale=1 / 16, zero=3):
        return self.DequantizeLinear(self.feed(self.integers(dtype, *shape)), *self.numbers(scale, zero, dtype))

    def filters(self, *shape, dtype=I8, zero=0, axis=0):
        """With a scale for each place on the axis, or one for all if that is None."""
        count = () if axis is None else (shape[axis],)
        scale = 2.0 ** self.rng.integers(-9, -7, count)
        numbers = self.numbers(scale, np.broadcast_to(zero, count), dtype)
        return self.DequantizeLinear(self.constant(self.integers(dtype, *shape)), *numbers, axis=axis or 0)

    def nibbles(self, values, signed):
        name = f"w{len(self.weights)}"
        kind = TensorProto.INT4 if signed else TensorProto.UINT4
        self.weights.append(helper.make_tensor(name, kind, values.shape, values.flatten().tolist()))
        return name

    def bias(self, count, step=1 / 64):
        return self.constant(self.rng.integers(-200, 200, count) * step, np.float32)

    def quantize(self, x, dtype=I8, scale=1 / 4, zero=-5):
        return self.QuantizeLinear(x, *self.numbers(scale, zero, dtype))

    def round_trip(self, x, dtype=I8, scale=1 / 4, zero=-5):
        return self.DequantizeLinear(self.quantize(x, dtype, scale, zero), *self.numbers(scale, zero, dtype))


def conv(shape, filters, kernel, group=1, x=None, w=None, y=None, **attributes):
    def build(net):
        weights = net.filters(filters, shape[1] // group, *kernel, **(w or {}))
        result = net.Conv(net.activation(*shape, **(x or {})), weights, net.bias(filters), group=group, **attributes)
        return net.quantize(result, **(y or {}))

    return build


def depthwise(channels, size, kernel, **options):
    return conv((1, channels, *size), channels, kernel, channels, **options)


def matmul(shape, columns, x=None, w=None):
    def build(net):
        product = net.MatMul(net.activation(*shape, **(x or {})), net.filters(shape[-1], columns, axis=1, **(w or {})))
        return net.quantize(net.Add(product, net.bias(columns)), scale=1)

    return build


UNSIGNED = {"dtype": U8, "zero": 131}


def extremes(net):
    """Every product is 255 * -128, so two of them overflow 16 bits."""
    x = net.DequantizeLinear(net.feed(np.full((3, 64), 255, U8)), *net.numbers(1, 0, U8))
    w = net.DequantizeLinear(net.constant(np.full((64, 16), -128, I8)), *net.numbers(1, 0, I8))
    return net.MatMul(x, w)


def two_activations(net):
    return net.quantize(net.MatMul(net.activation(2, 3, 7, 9), net.activation(3, 9, 19, **UNSIGNED)), scale=2)


def transposed(net):
    weights = net.filters(6, 5, 3, 3, axis=1)
    return net.quantize(net.ConvTranspose(net.activation(1, 6, 4, 5), weights, strides=[2, 2], pads=[1, 0, 0, 1]))


def gemm(net):
    return net.quantize(net.Gemm(net.activation(1, 70), net.filters(45, 70), net.bias(45), transB=1), scale=1)


def bias_off_the_grid(net):
    return net.quantize(net.Conv(net.activation(1, 4, 3, 3), net.filters(9, 4, 1, 1), net.bias(9, step=2**-15)))


def inverted_residual(net):
    x = net.round_trip(net.input(1, 8, 9, 9), scale=1 / 32)
    limits = net.constant(0, np.float32), net.constant(6, np.float32)
    y = net.round_trip(net.Clip(net.Conv(x, net.filters(24, 8, 1, 1), net.bias(24)), *limits), scale=1 / 16)
    y = net.round_trip(net.Relu(net.Conv(y, net.filters(24, 1, 3, 3), group=24, pads=[1] * 4)), U8, 1 / 16, 0)
    y = net.round_trip(net.Conv(y, net.filters(8, 24, 1, 1), net.bias(8)))
    return net.round_trip(net.Add(x, y), scale=1 / 8)


def pools(net):
    x = net.activation(1, 12, 9, 9, **UNSIGNED)
    most = net.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    mean = net.AveragePool(x, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1)
    padded = net.AveragePool(x, kernel_shape=[2, 2], strides=[2, 2], pads=[1, 1, 0, 0], count_include_pad=1)
    parts = [net.round_trip(most, U8, 1 / 16, 131), net.round_trip(mean, scale=1 / 8), net.round_trip(padded)]
    return net.quantize(net.Concat(*parts, axis=1), scale=1 / 8)


def classifier_head(net):
    mean = net.round_trip(net.Flatten(net.GlobalAveragePool(net.activation(1, 20, 4, 4))), scale=1 / 32)
    return net.Gemm(mean, net.filters(10, 20), net.bias(10), transB=1)


def pad_and_concat(net):
    x = net.Concat(net.activation(1, 3, 5, 5), net.activation(1, 2, 5, 5), axis=1)
    padded = net.Pad(x, net.constant([0, 0, 1, 2, 0, 0, 2, 1]))
    return net.quantize(net.Conv(padded, net.filters(7, 5, 3, 3)))


def embedding(net):
    return net.Gather(net.filters(50, 12), net.feed(np.array([[3, -1, 0], [7, 7, 49]])))


EXACT = {
    "pointwise": conv((1, 16, 7, 7), 40, (1, 1)),
    "pointwise_odd": conv((2, 13, 3, 5), 21, (1, 1), x=UNSIGNED, y=UNSIGNED),
    "stem": conv((1, 3, 13, 12), 32, (3, 3), strides=[2, 2], pads=[1] * 4),
    "stem_one_channel": conv((1, 1, 14, 6), 8, (5, 4), strides=[2, 2], pads=[2, 1, 2, 1]),
    "spatial": conv((1, 18, 6, 5), 17, (3, 3), pads=[1, 0, 2, 1], dilations=[2, 1], x=UNSIGNED),
    "grouped": conv((1, 12, 5, 5), 18, (3, 3), 3, pads=[1] * 4),
    "one_dimension": conv((2, 5, 11), 6, (3,), pads=[2, 0]),
    "three_dimensions": conv((1, 2, 4, 4, 4), 3, (2, 3, 2), pads=[1] * 6),
    "unsigned_weights": conv((1, 6, 5, 5), 10, (3, 3), pads=[1] * 4, w={"dtype": U8, "zero": 128}),
    "asymmetric_weights": conv((1, 6, 5, 5), 4, (3, 3), pads=[1] * 4, w={"dtype": U8, "zero": [0, 99, 140, 255]}),
    "asymmetric_grouped": conv((1, 6, 5, 5), 4, (3, 3), 2, pads=[1] * 4, w={"zero": -77, "axis": None}),
    "depthwise": depthwise(20, (9, 11), (3, 3), pads=[1] * 4),
    "depthwise_strided": depthwise(16, (10, 9), (3, 3), strides=[2, 2], pads=[0, 0, 1, 1], x=UNSIGNED),
    "depthwise_wide": depthwise(3, (6, 13), (5, 5), strides=[1, 3], pads=[2] * 4),
    "depthwise_dilated": depthwise(8, (9, 9), (3, 2), dilations=[3, 2], strides=[2, 1], pads=[3, 4, 3, 4]),
    "depthwise_far": depthwise(4, (3, 3), (3, 3), dilations=[90, 90], pads=[90] * 4),
    "depthwise_sparse": depthwise(8, (9, 9), (1, 1), strides=[3, 2]),
    "depthwise_asymmetric": depthwise(9, (4, 4), (3, 3), pads=[1] * 4, w={"dtype": U8, "zero": 7}),
    "depthwise_line": conv((2, 10, 12), 10, (4,), 10, pads=[3, 0]),
    "matrix": matmul((2, 7, 33), 26),
    "vector": matmul((1, 130), 75, x=UNSIGNED),
    "asymmetric_matrix": matmul((5, 9), 3, w={"zero": [1, -128, 127]}),
    **{
        build.__name__: build
        for build in (
            extremes,
            two_activations,
            transposed,
            gemm,
            bias_off_the_grid,
            inverted_residual,
            pools,
            classifier_head,
            pad_and_concat,
            embedding,
        )
    },
}


def blocked(bits, signed, depth, block, with_zeros, rows=3):
    def build(net):
        low = -(2 ** (bits - 1)) if signed else 0
        shape = (-(-depth // block), 21)

        def store(values):
            return net.nibbles(values, signed) if bits == 4 else net.constant(values, I8 if signed else U8)

        operands = [
            store(net.rng.integers(low, low + 2**bits, (depth, 21))),
            net.constant(net.rng.uniform(0.01, 0.02, shape), np.float32),
            *([store(net.rng.integers(low, low + 2**bits, shape))] if with_zeros else []),
        ]
        return net.MatMul(net.input(rows, depth), net.DequantizeLinear(*operands, axis=0, block_size=block))

    return build


FLOAT_ACTIVATIONS = {
    "matrix": lambda net: net.Relu(net.Gemm(net.input(7, 30), net.filters(19, 30), net.bias(19), transB=1)),
    "conv": lambda net: net.Conv(net.input(1, 3, 6, 6), net.filters(10, 3, 3, 3, **UNSIGNED), pads=[1] * 4),
    "depthwise": lambda net: net.Conv(net.input(1, 10, 6, 6), net.filters(10, 1, 3, 3), group=10, pads=[1] * 4),
    "int8_blocks": blocked(8, True, 48, 16, False),
    "int4_blocks": blocked(4, True, 64, 16, False, rows=1),
    "uint4_blocks": blocked(4, False, 64, 32, True),
    "int4_odd_blocks": blocked(4, True, 35, 7, True),
    "int4_short_last_block": blocked(4, False, 41, 16, True),
    "int4_odd_depth": blocked(4, True, 35, 35, False),
}


def save_cases(folder, cases):
    for name, build in cases.items():
        net = QuantizedNet()
        net.save(folder / name, build(net))
    return folder
