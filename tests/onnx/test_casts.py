"""Cast between every two element types, against ONNX's reference."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator
from support import Net, check_cases, write_case

FLOATS = ["DOUBLE", "FLOAT", "FLOAT16", "BFLOAT16", "FLOAT4E2M1"]
FLOAT8 = ["FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ"]
INTEGERS = [f"{sign}INT{bits}" for sign in ("", "U") for bits in (2, 4, 8, 16, 32, 64)]
TYPES = FLOATS + FLOAT8 + INTEGERS + ["BOOL"]
EXACT = ("-rtol=0", "-atol=0")


def dtype_of(name):
    return helper.tensor_dtype_to_np_dtype(getattr(TensorProto, name))


def samples(name):
    """Ties, the ends of each type's range, and what lies just past them."""
    if name in INTEGERS:
        sizes = [0, 1, 2, 3, 5, 7, 8, 9, 17, 127, 128, 200, 257, 464, 465, 2049, 65519, 65520, 2**31, 2**63 - 1]
        return np.int64(sizes + [-size for size in sizes]).astype(dtype_of(name))
    sizes = [0, 2**-25, 2**-10, 0.25, 0.75, 0.99, 1.0625, 1.5, 2.5, 7.9, 127.5, 255, 464, 61440, 65520, 3e9, np.inf]
    return np.float64(sizes + [-size for size in sizes] + [np.nan]).astype(dtype_of(name))


def is_defined(x, to):
    """The specification leaves open what becomes of a float that an integer type cannot hold."""
    if to not in INTEGERS:
        return np.full(x.shape, True)
    limits, whole = ml_dtypes.iinfo(dtype_of(to)), np.trunc(x.astype(np.float64))
    return (whole >= limits.min) & (whole <= limits.max)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_every_pair_of_types(tmp_path):
    for source in TYPES:
        net, x, outputs = Net(opset=28), samples(source), []
        for to in TYPES:
            given = net.feed(x if source in INTEGERS else x[is_defined(x, to)])
            outputs.append(net.Cast(given, to=getattr(TensorProto, to)))
            if to in FLOAT8:
                outputs.append(net.Cast(given, to=getattr(TensorProto, to), saturate=0))
        model = net.model(*outputs)
        write_case(tmp_path / source, model, net.feeds.values(), ReferenceEvaluator(model).run(None, net.feeds))
    check_cases(tmp_path, *EXACT, backends=["Interpreter"])


def test_a_value_just_past_a_tie_is_rounded_once(tmp_path):
    net, outputs, expected = Net(opset=28), [], []
    for name, step in {"FLOAT16": 2**-10, "BFLOAT16": 2**-7, "FLOAT8E4M3FN": 2**-3, "FLOAT4E2M1": 2**-1}.items():
        x = np.float64([1 + step / 2 + 1e-12, 1 + step / 2, -1 - 1.5 * step + 1e-12])
        outputs.append(net.Cast(net.feed(x), to=getattr(TensorProto, name)))
        expected.append(np.float32([1 + step, 1, -1 - step]).astype(dtype_of(name)))
    outputs.append(net.Cast(net.feed(np.int32([2**30 + 2**22 + 1])), to=TensorProto.BFLOAT16))
    expected.append(np.float32([2**30 + 2**23]).astype(ml_dtypes.bfloat16))
    write_case(tmp_path, net.model(*outputs), net.feeds.values(), expected)
    check_cases(tmp_path, *EXACT)


def test_a_float_out_of_an_integers_range(tmp_path):
    net = Net(opset=28)
    x = net.feed(np.float32([-9, 8, 300, 3e9, np.nan]))
    expected = {"INT4": [7, -8, -4, -1, 0], "UINT8": [247, 8, 44, 255, 0], "INT32": [-9, 8, 300, 2**31 - 1, 0]}
    model = net.model(*(net.Cast(x, to=getattr(TensorProto, name)) for name in expected))
    write_case(tmp_path, model, net.feeds.values(), [np.int64(y).astype(dtype_of(to)) for to, y in expected.items()])
    check_cases(tmp_path, *EXACT)
