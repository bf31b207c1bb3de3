"""Operators written from the ONNX specification, for cases the reference evaluator gets wrong or cannot run.

Each covers only what the field cases use. They are a cross-check, never the source of expected values.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy import ndarray
from onnx import helper
from onnx.reference.op_run import OpRun
from onnx.reference.ops.op_resize import Resize

Attributes = dict[str, Any]
SPEC_OPS: dict[str, type[OpRun]] = {}


def spec_op(*op_types: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Register function(attributes, *inputs); the attributes include 'op_type' and 'opset'."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        def run(self: OpRun, *inputs: ndarray | None, **_: Any) -> tuple[ndarray, ...]:
            node = self.onnx_node
            attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
            attributes.update(op_type=node.op_type, opset=self.run_params["opsets"][""])
            result = function(
                attributes, *(value if name else None for name, value in zip(node.input, inputs, strict=True))
            )
            return result if isinstance(result, tuple) else (result,)

        SPEC_OPS.update({name: type(name, (OpRun,), {"op_domain": "", "_run": run}) for name in op_types})
        return function

    return register


def windows(a: Attributes, x: ndarray, fill: float) -> Iterator[tuple[tuple[int, ...], ndarray]]:
    """Yield each kernel position with the input values under it; padding holds fill."""
    kernel, size = np.array(a["kernel_shape"]), np.array(x.shape[2:])
    stride = np.array(a.get("strides", [1] * len(kernel)))
    before, after = np.reshape(a.get("pads", [0] * 2 * len(kernel)), (2, -1))
    if "auto_pad" in a:
        total = np.maximum((-(-size // stride) - 1) * stride + kernel - size, 0)
        before = total // 2 if a["auto_pad"] == b"SAME_UPPER" else total - total // 2
        after = total - before
    x = np.pad(x, [(0, 0), (0, 0), *zip(before, after, strict=True)], constant_values=fill)
    span = size + before + after - kernel + 1
    for position in np.ndindex(*kernel):
        yield position, x[(..., *map(slice, position, position + span, stride))]


@spec_op("Conv")
def conv(a: Attributes, x: ndarray, w: ndarray, b: ndarray) -> ndarray:
    """Two-dimensional convolution without dilation."""
    group = a.get("group", 1)
    w = w.reshape(group, -1, *w.shape[1:]).astype(np.float64)
    y = sum(
        np.einsum("ngchw,gmc->ngmhw", v.reshape(len(x), group, -1, *v.shape[2:]), w[..., i, j])
        for (i, j), v in windows(a, x, 0)
    )
    return (y.reshape(len(x), -1, *y.shape[3:]) + b[:, None, None]).astype(x.dtype)


@spec_op("MaxPool", "AveragePool")
def pool(a: Attributes, x: ndarray) -> ndarray:
    """Pooling that ignores its padding."""
    reduce = np.nanmax if a["op_type"] == "MaxPool" else np.nanmean
    return reduce([values for _, values in windows(a, x, np.nan)], axis=0)


@spec_op("ConvTranspose")
def conv_transpose(a: Attributes, x: ndarray, w: ndarray, b: ndarray | None = None) -> ndarray:
    """Two-dimensional transposed convolution: scatter every input element, then crop the pads."""
    size, kernel, stride = np.array(x.shape[2:]), np.array(w.shape[2:]), np.array(a["strides"])
    dilation = np.array(a.get("dilations", [1, 1]))
    span = stride * (size - 1) + 1
    full = span + (kernel - 1) * dilation + a.get("output_padding", 0)
    per_group, filters = len(w) // a.get("group", 1), w.shape[1]
    y = np.zeros((len(x), filters * a.get("group", 1), *full)) + (0 if b is None else b[:, None, None])
    for channel, m, i, j in np.ndindex(*w.shape):
        start = dilation * (i, j)
        rows, columns = map(slice, start, start + span, stride)
        y[:, channel // per_group * filters + m, rows, columns] += x[:, channel] * w[channel, m, i, j]
    before, after = np.reshape(a.get("pads", [0] * 4), (2, 2))
    if a.get("auto_pad") == b"SAME_UPPER":
        total = full - size * stride
        before, after = total // 2, total - total // 2
    return y[(..., *map(slice, before, full - after))].astype(x.dtype)


@spec_op("Softmax", "LogSoftmax")
def softmax(a: Attributes, x: ndarray) -> ndarray:
    """One axis from opset 13 on; before that, every axis from the given one to the last."""
    axes = a.get("axis", -1) if a["opset"] >= 13 else tuple(range(a.get("axis", 1) % x.ndim, x.ndim))
    shifted = x.astype(np.float64) - x.max(axes, keepdims=True)
    logs = shifted - np.log(np.exp(shifted).sum(axes, keepdims=True))
    return (np.exp(logs) if a["op_type"] == "Softmax" else logs).astype(x.dtype)


@spec_op("LSTM", "GRU")
def recurrent(
    a: Attributes,
    x: ndarray,
    w: ndarray,
    r: ndarray,
    b: ndarray | None = None,
    _lengths: None = None,
    h0: ndarray | None = None,
    c0: ndarray | None = None,
) -> tuple[ndarray, ...]:
    """Sequence-major layers with the default activations, in any direction."""

    def sigmoid(value: ndarray) -> ndarray:
        return 1 / (1 + np.exp(-value))

    shape = (len(w), x.shape[1], a["hidden_size"])
    h, c = (np.zeros(shape) if state is None else state.astype(np.float64) for state in (h0, c0))
    wb, rb = np.split(np.zeros((len(w), 2 * w.shape[1])) if b is None else b, 2, axis=1)
    y = np.zeros((len(x), *shape))
    for d in range(len(w)):
        backwards = d == 1 or a.get("direction") == b"reverse"
        for t in range(len(x))[:: -1 if backwards else 1]:
            from_x, from_h = x[t] @ w[d].T + wb[d], h[d] @ r[d].T + rb[d]
            if a["op_type"] == "LSTM":
                admit, emit, keep, candidate = np.split(from_x + from_h, 4, axis=1)
                c[d] = sigmoid(keep) * c[d] + sigmoid(admit) * np.tanh(candidate)
                h[d] = sigmoid(emit) * np.tanh(c[d])
            else:
                keep, reset, _ = np.split(sigmoid(from_x + from_h), 3, axis=1)
                last = slice(2 * shape[2], None)
                past = (
                    reset * from_h[:, last]
                    if a.get("linear_before_reset")
                    else (reset * h[d]) @ r[d, last].T + rb[d, last]
                )
                h[d] = (1 - keep) * np.tanh(from_x[:, last] + past) + keep * h[d]
            y[t, d] = h[d]
    return tuple(value.astype(x.dtype) for value in (y, h, c))


@spec_op("BatchNormalization")
def batch_normalization(a: Attributes, x: ndarray, *parameters: ndarray) -> ndarray:
    """Inference mode on NCHW input."""
    scale, bias, mean, variance = (p[:, None, None] for p in parameters)
    return (x - mean) / np.sqrt(variance + a.get("epsilon", 1e-5)) * scale + bias


@spec_op("DequantizeLinear")
def dequantize_linear(a: Attributes, x: ndarray, scale: ndarray, zero: ndarray) -> ndarray:
    """Per-tensor or per-axis dequantisation."""
    shape = [-1 if axis == a.get("axis", 1) else 1 for axis in range(x.ndim)] if scale.ndim else []
    return (x.astype(np.float32) - zero.reshape(shape)) * scale.reshape(shape)


@spec_op("Pad")
def pad(a: Attributes, x: ndarray, pads: ndarray) -> ndarray:
    """Negative pads remove elements."""
    before, after = pads.reshape(2, -1)
    x = x[tuple(map(slice, np.maximum(-before, 0), x.shape + np.minimum(after, 0)))]
    return np.pad(x, np.maximum(pads.reshape(2, -1).T, 0), a.get("mode", b"constant").decode())


@spec_op("Upsample")
def upsample(a: Attributes, x: ndarray) -> ndarray:
    """Nearest neighbour with whole-number scales given as an attribute."""
    return np.kron(x, np.ones([int(scale) for scale in a["scales"]], x.dtype))


@spec_op("AveragePool")
def average_pool(a: Attributes, x: ndarray) -> ndarray:
    """In ceil_mode, what a window has beyond the padding is not counted. Two spatial axes."""
    pads = [(0, 0), (0, 0), a["pads"][::2], a["pads"][1::2]]
    padded = np.pad(x, pads, constant_values=0 if a["count_include_pad"] else np.nan)
    rows, columns = (
        [slice(start, start + kernel) for start in range(0, size - kernel + stride, stride)]
        for size, kernel, stride in zip(padded.shape[2:], a["kernel_shape"], a["strides"], strict=True)
    )
    means = [[np.nanmean(padded[..., row, column], axis=(2, 3)) for column in columns] for row in rows]
    return np.transpose(means, (2, 3, 0, 1))


@spec_op("Clip")
def clip(_: Attributes, x: ndarray, low: ndarray | None, high: ndarray | None) -> ndarray:
    """A bound with an empty name is absent, even after a node has left an output unnamed."""
    return np.clip(x, low, high)


@spec_op("GatherElements")
def gather_elements(a: Attributes, x: ndarray, indices: ndarray) -> ndarray:
    """The axis and the indices may be negative."""
    return np.take_along_axis(x, indices, a.get("axis", 0))


def resize(
    self: Resize, x: ndarray, roi: ndarray, scales: ndarray, sizes: ndarray, **attributes: Any
) -> tuple[ndarray]:
    """In opset 11 an empty roi or scales tensor stands for an absent one."""
    return Resize._run(self, x, roi if roi.size else None, scales if scales.size else None, sizes, **attributes)


SPEC_OPS["Resize"] = type("Resize", (Resize,), {"op_domain": "", "_run": resize})
