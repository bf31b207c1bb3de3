"""Integer layers that read their rows in place give the literal graph's bytes."""

import platform
import re

import numpy as np
import pytest
from quantized import I8, U8, UNSIGNED, conv, matmul, save_cases
from support import check_cases, run

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="these plans are for x86-64")
EXACTLY = ("-rtol=0", "-atol=0", "-no-winograd")


def transposed(shape, filters, kernel, dtype=U8, zero=131, **attributes):
    def build(net):
        x = net.activation(*shape, dtype=dtype, zero=zero)
        weights = net.filters(shape[1], filters, *kernel, axis=1)
        return net.quantize(net.ConvTranspose(x, weights, net.bias(filters), **attributes), scale=1)

    return build


def from_a_slice(net):
    x = net.Transpose(net.activation(1, 6, 7, 40, **UNSIGNED), perm=[0, 3, 1, 2])
    x = net.Slice(x, net.constant([4]), net.constant([36]), net.constant([1]))
    return net.quantize(net.Conv(x, net.filters(8, 32, 3, 3)), scale=2)


COARSE = {"x": UNSIGNED, "y": {"scale": 2}}
CASES = {
    "unpadded": conv((2, 8, 9, 7), 70, (3, 2), strides=[2, 1], **COARSE),
    "strided_pointwise": conv((1, 12, 7, 7), 64, (1, 1), strides=[2, 2], **COARSE),
    "odd_run": conv((1, 3, 9, 30), 20, (5, 7), strides=[2, 2], pads=[2, 3, 1, 3], **COARSE),
    "sliding": conv((1, 8, 3, 4, 25), 16, (3, 3, 3), pads=[1] * 6, **COARSE),
    "sliding_strided": conv((1, 4, 3, 47), 29, (2, 5), strides=[1, 2], pads=[0, 4, 1, 0], y={"scale": 2}),
    "grouped_dilated": conv((1, 10, 8, 9), 6, (2, 3), 2, dilations=[3, 2], pads=[1, 2, 0, 3], **COARSE),
    "matrix": matmul((31, 44), 35, x=UNSIGNED),
    "from_a_slice": from_a_slice,
    "doubling": transposed((1, 8, 3, 2, 9), 16, (2, 2, 2), strides=[2, 2, 2]),
    "overlapping": transposed((2, 5, 4, 7), 19, (4, 3), I8, -9, strides=[2, 2], pads=[1, 1, 1, 0]),
    "cropped": transposed((1, 6, 5, 6), 3, (3, 5), strides=[1, 3], pads=[3, 6, 0, 2], output_padding=[0, 2]),
    "decoder": transposed((1, 12, 20), 1, (16,), zero=0, strides=[8]),
}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return save_cases(tmp_path_factory.mktemp("direct"), CASES)


@pytest.mark.parametrize("name", CASES)
def test_vnni_needs_no_im2col(cases, name):
    flags = "-dump-ir", "-backend=CPU", "-mcpu=icelake-server", "-no-winograd"
    assert re.search(r"int8 dot4, .*, direct", run("nncc", cases / name / "model.onnx", *flags).stdout)


@pytest.mark.parametrize("flag", ["-threads=3", "-mcpu=x86-64"])
def test_objects_are_exact(cases, flag):
    check_cases(cases, flag, *EXACTLY, backends=["CPU"])


@pytest.mark.parametrize("name", ["odd_run", "sliding_strided", "overlapping"])
def test_generated_c_is_exact(cases, name):
    check_cases(cases / name, "-mcpu=icelake-server", *EXACTLY, backends=["C"])


def test_random_transposed_convolutions(tmp_path):
    rng = np.random.default_rng(3)

    def case():
        strides = rng.integers(1, 4, 2)
        kernel = strides + rng.integers(0, 3, 2)
        attributes = {"pads": rng.integers(0, np.tile(kernel, 2)), "output_padding": rng.integers(0, strides)}
        attributes = {name: values.tolist() for name, values in {**attributes, "strides": strides}.items()}
        return transposed((1, int(rng.integers(1, 9)), 5, 6), 5, kernel.tolist(), **attributes)

    check_cases(save_cases(tmp_path, {f"case{i}": case() for i in range(8)}), *EXACTLY, backends=["CPU"])


def test_large_weights_meet_packed_rows_in_blocks(tmp_path):
    """Signed rows are packed on every x86, and these weights are too many to read again for each tile."""
    save_cases(tmp_path, {"case": matmul((43, 521), 270)})
    assert re.search(r"int8 dot.*block", run("nncc", tmp_path / "case/model.onnx", "-dump-ir", "-backend=CPU").stdout)
    check_cases(tmp_path, "-threads=3", *EXACTLY, backends=["CPU"])
