"""A layer whose operands or attributes make no sense is refused with the cause, and a bad index fails the run."""

import numpy as np
import onnx
import pytest
from support import Net, run, write_case

IMAGE = (1, 4, 5, 5)
HEADS = (1, 2, 3, 4)
BYTES = np.zeros((2, 3), np.uint8)

# An operand is a shape for a float input, an array for a constant, or "" if left out.
CASES = [
    ("MatMul", [(2, 3), (4,)], {}, "do not multiply"),
    ("MatMul", [(2, 2, 3), (3, 3, 4)], {}, "do not broadcast"),
    ("Gemm", [(3, 3), (2, 3, 4)], {}, "must have rank 2"),
    ("GroupedMatMul", [(2, 3), (4, 5, 6), np.zeros((2, 1), np.int64)], {}, "must have the shape [4, 3, 6]"),
    ("GroupedMatMul", [(2, 3), (4, 3, 6), np.zeros(2, np.int64)], {}, "must have the shape [2, 1]"),
    ("SwiGLU", [(2, 3), (3,)], {}, "must have the shape [2, 3]"),
    ("Attention", [HEADS] * 3, {"left_window_size": -2}, "left_window_size is -2"),
    ("CausalConvWithState", [(1, 2, 3), (2, 1, 2)], {"dilation": 0}, "dilation is 0"),
    ("Pack", [BYTES], {"bits": 2, "radix": 3}, "either bits, or both"),
    ("Pack", [BYTES], {"radix": 256, "group_size": 8}, "does not fit in an int64"),
    ("Unpack", [BYTES, np.array(9)], {"bits": 3}, "must have the shape [2, 4]"),
    ("DequantizePacked", [BYTES], {"format": "gguf:iq2_xs", "shape": [256]}, "'gguf:iq2_xs' is not supported"),
    ("DequantizePacked", [BYTES], {"format": "gguf:q4_0", "shape": [2, 16]}, "not whole blocks of 32"),
    ("DequantizePacked", [BYTES], {"format": "gguf:q4_0", "shape": [32]}, "must have the shape [18]"),
    ("Gemm", [(1, 3), (3, 4), (2, 4)], {}, "does not broadcast"),
    ("Det", [(2, 3)], {}, "must have the shape [3, 3]"),
    ("Conv", [IMAGE, (2, 4, 3)], {}, "a kernel of rank 1"),
    ("Conv", [IMAGE, (2, 4, 3, 3)], {"kernel_shape": [2, 2]}, "kernel_shape is [2, 2]"),
    ("Conv", [IMAGE, (2, 4, 3, 3)], {"strides": [0, 1]}, "strides has the value 0"),
    ("Conv", [IMAGE, (2, 4, 3, 3)], {"pads": [1, 1]}, "pads has 2 values"),
    ("Conv", [IMAGE, (2, 4, 3, 3)], {"group": 0}, "group is 0"),
    ("ConvTranspose", [IMAGE, (3, 4, 3, 3)], {}, "the input has 4 channels"),
    ("ConvTranspose", [IMAGE, (4, 4, 3, 3)], {"output_shape": [7]}, "output_shape has 1 values"),
    ("ConvTranspose", [IMAGE, (4, 4, 3, 3)], {"pads": [4, 4, 4, 4]}, "the size of the output is -1"),
    ("Col2Im", [(1, 4, 5), np.int64([3, 3]), np.int64([2, 2])], {}, "must have the shape [1, 4, 4]"),
    ("Col2Im", [(1, 16, 1), np.int64([3, 3]), np.int64([4, 4])], {}, "larger than the padded input"),
    ("MaxUnpool", [IMAGE, np.zeros(IMAGE, np.int64), np.int64([9])], {"kernel_shape": [2, 2]}, "output_shape has 1"),
    ("LpPool", [IMAGE], {"kernel_shape": [2, 2], "p": 0}, "p is 0"),
    ("BatchNormalization", [IMAGE, *[(3,)] * 4], {"training_mode": 1}, "must have the shape [4]"),
    ("BatchNormalization", [IMAGE, *[(1,)] * 4], {}, "must have the shape [4]"),
    ("GroupNormalization", [IMAGE, (4,), (4,)], {"num_groups": 3}, "do not split into 3 groups"),
    ("LayerNormalization", [(1, 4), (2, 4)], {}, "does not broadcast"),
    ("Resize", [IMAGE], {}, "either scales or sizes"),
    ("Resize", [IMAGE, "", np.float32([1, 1, np.nan, 1])], {}, "is out of range"),
    ("Resize", [IMAGE, "", (4,)], {}, "-input-value"),
    ("Resize", [IMAGE, "", "", np.float32(IMAGE)], {}, "integer type"),
    ("Resize", [IMAGE, "", "", np.int64(IMAGE)], {"coordinate_transformation_mode": "tf_crop_and_resize"}, "roi"),
    ("RNN", [(2, 1, 3), (1, 4, 3), (1, 4, 4)], {"activations": ["Gelu"]}, "the activation 'Gelu'"),
    ("GRU", [(2, 1, 3), (1, 12, 3), (1, 12, 4)], {"activations": ["Tanh"]}, "1 names where 2"),
    ("LSTM", [(2, 1, 3), (1, 12, 3), (1, 16, 4)], {}, "must have the shape [1, 16, 3]"),
    ("Einsum", [(2, 3)], {"equation": "ijk"}, "does not fit the ranks"),
    ("Einsum", [(2, 3)], {"equation": "ii"}, "different sizes"),
    ("Einsum", [(2, 3)], {"equation": "ij->k"}, "unknown or repeated"),
    ("Einsum", [(2, 3)], {"equation": "ij,k"}, "more terms"),
    ("Einsum", [(2,), (2,)], {"equation": "i"}, "fewer terms"),
    ("Einsum", [(1,) * 6] * 2, {"equation": "abcdef,ghijkl"}, "limit on the rank"),
    ("Attention", [(1, 3, 3, 4), HEADS, HEADS], {}, "3 query heads cannot share 2"),
    ("Attention", [HEADS, HEADS, HEADS, "", HEADS], {}, "given together"),
    ("Attention", [(1, 2, 5)] * 3, {"q_num_heads": 2, "kv_num_heads": 2}, "does not split into 2 heads"),
    ("RotaryEmbedding", [HEADS, (1, 3, 1), (1, 3, 1)], {"rotary_embedding_dim": 3}, "do not form pairs"),
    ("LinearAttention", [(1, 2, 4)] * 3, {"q_num_heads": 2, "kv_num_heads": 2}, "take decay"),
    ("TensorScatter", [(1, 2, 4), (1, 3, 4)], {}, "the length of the update is 3"),
    ("DFT", [(1, 8, 3)], {}, "real and imaginary parts"),
    ("STFT", [(1, 8, 1), np.int64(0)], {}, "frame_step is 0"),
    ("HannWindow", [np.int64(2**32)], {}, "past the limit"),
    ("GridSample", [(1, 1, 0, 2), (1, 2, 2, 2)], {}, "no pixels"),
    ("DeformConv", [IMAGE, (1, 4, 1, 1), (1, 6, 5, 5)], {"offset_group": 3}, "3 offset groups"),
    ("QuantizeLinear", [(2, 3), (2,)], {}, "must have the shape [3]"),
    ("QuantizeLinear", [(2, 6), (2, 2)], {"block_size": 2}, "must have the shape [2, 3]"),
    ("QuantizeLinear", [(2, 3), ()], {"output_dtype": onnx.TensorProto.FLOAT}, "not a type to quantise to"),
    ("DequantizeLinear", [BYTES, (), np.int8(0)], {}, "must be of type uint8"),
    ("MatMulInteger", [BYTES, BYTES.T, BYTES], {}, "does not broadcast to the shape [2, 1]"),
]


def add_operand(net, operand):
    if isinstance(operand, tuple):
        return net.input(*operand)
    return operand if isinstance(operand, str) else net.constant(operand)


@pytest.mark.parametrize(("op_type", "operands", "attributes", "cause"), CASES, ids=[case[0] for case in CASES])
def test_refused(tmp_path, op_type, operands, attributes, cause):
    net = Net(29)
    y = getattr(net, op_type)(*(add_operand(net, operand) for operand in operands), **attributes)
    onnx.save(net.model(y), tmp_path / "model.onnx")
    message = run("nncc", tmp_path / "model.onnx", "-emit-c", "-o", tmp_path / "model.c", status=1).stderr
    assert op_type in message
    assert cause in message


@pytest.mark.parametrize(
    ("op_type", "shapes", "indices"),
    [
        ("TensorScatter", [(2, 4, 1), (2, 2, 1)], [3, 0]),
        ("NegativeLogLikelihoodLoss", [(2, 3)], [3, 0]),
        ("RoiAlign", [IMAGE, (1, 4)], [1]),
    ],
)
def test_index_past_its_axis_fails_the_run(tmp_path, op_type, shapes, indices):
    """The first two would still lie inside the flattened tensor."""
    net = Net(24)
    y = getattr(net, op_type)(*(net.input(*shape) for shape in shapes), net.feed(np.int64(indices)))
    write_case(tmp_path, net.model(y), net.feeds.values(), [np.float32(0)])
    assert "out of range" in run("nncc-test", tmp_path, status=1).stdout
