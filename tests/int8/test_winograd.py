"""Winograd's algorithm on integers gives the very sums of ConvInteger, also where they are as large as they can be."""

import platform
import re

import numpy as np
import pytest
from quantized import I8, U8, QuantizedNet
from support import check_cases, run

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="these plans are for x86-64")
EXACTLY = ("-rtol=0", "-atol=0")
SAME = {"pads": [1] * 4}

# The input's shape, type and zero point, the filter's shape, and the attributes.
RANDOM = {
    "unsigned": ((1, 64, 21, 18), U8, 0, (40, 3, 3), SAME),
    "odd_channels": ((2, 37, 13, 15), I8, -7, (53, 3, 3), {"pads": [0, 2, 1, 0]}),
    "strided": ((1, 96, 31, 32), U8, 200, (96, 3, 3), {**SAME, "strides": [2, 2]}),
    "dilated": ((1, 48, 20, 24), I8, 127, (48, 3, 3), {"pads": [2, 3, 2, 3], "dilations": [2, 3]}),
    "volume": ((1, 17, 4, 16, 16), U8, 131, (48, 3, 3, 3), {"pads": [1] * 6}),
    "line": ((1, 96, 300), I8, 5, (96, 7), {"pads": [3, 3]}),
}


def save_random(folder, shape, dtype, zero, filters, attributes):
    net = QuantizedNet()
    weights = net.constant(net.integers(I8, filters[0], shape[1], *filters[1:]))
    x = net.feed(net.integers(dtype, *shape))
    net.save(folder, net.ConvInteger(x, weights, net.constant(zero, dtype), **attributes))


def save_extreme(folder, channels):
    """Half of the image is white, and half is checked in the signs of B's largest row."""
    net = QuantizedNet()
    x = np.full((1, channels, 24, 24), 255, U8)
    x[:, :, 12:] = 255 * (np.add.outer(np.arange(12) // 2, np.arange(24) // 2) % 2)
    weights = np.full((32, channels, 3, 3), -128, I8)
    weights[::2] = 127
    net.save(folder, net.ConvInteger(net.feed(x), net.constant(weights), **SAME))


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("winograd")
    for name, arguments in RANDOM.items():
        save_random(folder / name, *arguments)
    save_extreme(folder / "largest", 114)  # 114 * 9 * 255 * 128 is just below 2^25, which F(4x4) can hold
    save_extreme(folder / "too_large", 115)
    return folder


def tile(case):
    text = run("nncc", case / "model.onnx", "-dump-ir", "-backend=CPU", "-mcpu=haswell").stdout
    found = re.search(r"int8 dot2, (?:sliced )?Winograd F\((\dx\d)\)", text)
    return found and found[1]


def test_the_tile_is_as_large_as_the_sums_allow(cases):
    assert all(tile(cases / name) for name in RANDOM)
    assert tile(cases / "largest") == "4x4"
    assert tile(cases / "too_large") not in (None, "4x4")


@pytest.mark.parametrize("flag", ["-threads=3", "-mcpu=x86-64"])
def test_objects_are_exact(cases, flag):
    check_cases(cases, flag, *EXACTLY, backends=["CPU"])


@pytest.mark.parametrize(("compiler", "cpu"), [("gcc", "haswell"), ("clang-19", "skylake-avx512")])
def test_generated_c_is_exact(cases, compiler, cpu, monkeypatch):
    monkeypatch.setenv("CC", compiler)
    check_cases(cases / "odd_channels", f"-mcpu={cpu}", *EXACTLY, backends=["C"])
