"""-gpu-compatibility. Each verdict here is that of the Model Analyzer of TensorFlow 2.17.1."""

import re

import numpy as np
from lite import Lite, give, options
from support import Net, run

WARNING = "GPU COMPATIBILITY WARNING: "
IMAGE = (1, 4, 4, 2)
SIGN_BIT, TANH = 5, 4


def cases(m):
    """An operator's name, inputs and other arguments, and a part of its warning."""
    x, flat, ints = m.input(*IMAGE), m.input(4, 2), m.feed(np.int32([0, 1]))
    number, flags, pads = m.constant(np.float32([1])), m.feed(np.ones(IMAGE, bool)), m.ints([[1, 1]] * 4)
    unit, one = {"strideH": 1, "strideW": 1}, m.ints([1])

    def how(kind, **fields):
        return {"options": options(kind, **fields)}

    return [
        ("RELU", [x], {}, None),
        ("CEIL", [x], {}, "this operator is not supported"),
        ("Detect", [x], {}, "custom operator"),
        ("Resampler", [x, x], {}, None),
        ("TANH", [x], {}, None),
        ("TANH", [number], {}, "constant inputs must be 0"),
        ("RESHAPE", [x, one], {}, None),
        ("RESHAPE", [x, ints], {}, "not constants must be 1, but is 2"),
        ("MAXIMUM", [number, number], {}, "both of its inputs"),
        ("ADD_N", [x, x, x], {}, "inputs must be 2"),
        ("ADD", [x, m.input(4, 4, 2)], how("Add"), None),
        ("ADD", [x, m.input(1, 2)], how("Add"), None),
        ("ADD", [x, flat], how("Add"), "1x4x4x2 and 4x2"),
        ("MUL", [m.input(4, 1), m.input(1, 4)], how("Mul"), "broadcast both"),
        ("SUB", [x, flat], how("Sub"), None),
        ("SUB", [x, x], how("Sub", fusedActivationFunction=SIGN_BIT), "SIGN_BIT"),
        ("CAST", [x], {"dtype": "int32"}, None),
        ("CAST", [x], {"dtype": "int64"}, "float32 to int64"),
        ("MAX_POOL_2D", [x], how("Pool2D", filterHeight=1, filterWidth=1, **unit), None),
        ("MAX_POOL_2D", [x], how("Pool2D", filterHeight=1, **unit), "kernel"),
        ("CONV_2D", [x, x, m.weights(1)], how("Conv2D", **unit), None),
        ("CONV_2D", [x, x, m.input(1)], how("Conv2D", **unit), "at most two"),
        ("DEPTHWISE_CONV_2D", [x, m.weights(1, 1, 1, 2)], how("DepthwiseConv2D", depthMultiplier=1, **unit), None),
        (
            "DEPTHWISE_CONV_2D",
            [x, m.weights(1, 1, 1, 4)],
            {"shape": (1, 4, 4, 4), **how("DepthwiseConv2D", depthMultiplier=2, **unit)},
            "depth_multiplier must be 1",
        ),
        ("FULLY_CONNECTED", [flat, m.weights(3, 2)], how("FullyConnected"), None),
        ("FULLY_CONNECTED", [m.weights(3, 2), flat], how("FullyConnected"), "first input is a constant"),
        ("BATCH_MATMUL", [x, x], {}, None),
        ("LSTM", [flat] * 20, how("LSTM", fusedActivationFunction=TANH), None),
        (
            "LSTM",
            [flat] * 3 + [number] * 2,
            {"outputs": 4, **how("LSTM", fusedActivationFunction=TANH, kernelType=1, cellClip=1)},
            "cannot clip",
        ),
        ("MEAN", [x, one], {}, None),
        ("SUM", [x, m.constant(np.int64([1]))], {}, "int32 constant"),
        ("CUMSUM", [ints, one], {}, "floats"),
        ("DENSIFY", [number], {}, None),
        ("DEQUANTIZE", [m.feed(np.int16([1]), 1)], {}, "int16"),
        ("SPACE_TO_DEPTH", [x], how("SpaceToDepth", blockSize=1), "block size"),
        ("GATHER", [x, ints], {}, None),
        ("GATHER", [x, m.ints(0)], {}, "rank 1"),
        ("ONE_HOT", [ints, one, number, number], how("OneHot", axis=-1), None),
        ("ONE_HOT", [pads, one, number, number], how("OneHot", axis=-1), "longer than 1"),
        ("SELECT_V2", [flags, x, number], {}, None),
        ("SELECT_V2", [flags, x, flat], {}, "shape of the output"),
        ("SELECT_V2", [flat, m.weights(4, 2), flat], {"shape": (4, 2)}, "constant of rank 2"),
        ("SLICE", [flat, one, one], {}, "rank 3 or 4"),
        ("STRIDED_SLICE", [x, one, one, one], how("StridedSlice"), None),
        ("STRIDED_SLICE", [x, one, one, one], how("StridedSlice", shrinkAxisMask=1), "shrink_axis_mask"),
        ("SOFTMAX", [x], how("Softmax", beta=2), "beta"),
        ("RESIZE_BILINEAR", [x, one], how("ResizeBilinear", alignCorners=True, halfPixelCenters=True), "together"),
        ("PAD", [flat, m.ints([[1, 1]] * 2)], {}, "rank 3 or 4"),
        ("MIRROR_PAD", [x, pads], how("MirrorPad", mode=0), None),
        ("MIRROR_PAD", [x, pads], how("MirrorPad", mode=1), "REFLECT"),
    ]


def analysis(path, status=0):
    return run("nncc", path, "-analyze", "-gpu-compatibility", status=status)


def test_each_rule(tmp_path):
    m = Lite()
    table = cases(m)
    for name, inputs, arguments, _ in table:
        m.op(name, *inputs, **{"shape": IMAGE, **arguments})
    text = analysis(m.save(tmp_path)).stdout
    warnings = dict(re.findall(rf"Op#(\d+) .*\n{WARNING}(.*)", text))
    for number, (name, _, _, cause) in enumerate(table):
        assert cause in warnings[str(number)] if cause else str(number) not in warnings, (number, name)
    assert "In Subgraph#0, the GPU delegate would refuse Op#1, Op#2, Op#5," in text
    assert WARNING not in run("nncc", tmp_path / "model.tflite", "-analyze").stdout


def test_every_subgraph_is_checked(tmp_path):
    m = Lite()
    m.op("RELU", m.input(3))
    assert "looks compatible" in analysis(m.save(tmp_path)).stdout
    part = m.subgraph()
    give(part, part.op("CEIL", part.input(3)))
    text = analysis(m.save(tmp_path)).stdout
    assert text.count(WARNING) == 1
    assert text.endswith("In Subgraph#1, the GPU delegate would refuse Op#0\n")


def test_the_flag_needs_an_analysis_of_tflite(tmp_path):
    net = Net()
    path = net.save(tmp_path, net.Relu(net.input(3)))
    assert "is for TFLite models" in analysis(path, status=1).stderr
    assert "needs -analyze" in run("nncc", path, "-check", "-gpu-compatibility", status=2).stderr
