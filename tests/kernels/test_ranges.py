"""The convolutional kernels where the batch and the pixels vary: compiled once, and run from large sizes to small."""

import platform

import numpy as np
import onnx
import pytest
from quantized import EXACT, QuantizedNet
from support import check_cases, run, session, write_data_set

from kernels.layers import CASES, build_case

TOLERANCE = ("-rtol=1e-4", "-atol=1e-4")
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="these plans are for x86-64")

# Cases of layers.py, each with the least size of every axis of its input. None keeps an axis fixed.
LEAST = {
    "winograd_0": (0, None, 1, 1),
    "winograd_1": (1, None, None, None),
    "winograd_2": (None, None, 1, 1),
    "winograd_4": (None, None, 1, 1),
    "winograd_5": (None, None, 1),
    "sliced_winograd_0": (None, None, 1, 1, 1),
    "sliced_winograd_2": (None, None, 1),
    "direct_0": (None, None, 1, 1),
    "direct_1": (0, None, 1, 1),
    "direct_2": (None, None, None, 1),
    "direct_4": (None, None, 1, 2, 1),
    "direct_6": (None, None, 9),
    "lone_pointwise_0": (0, None, 15, 17),
    "pointwise_0": (0, None, 1, 1),
    "transposed_1": (1, None, 1, 1),
    "transposed_3": (None, None, 1, 1),
    "transposed_by_phase_0": (1, None, 1, 1),
    "transposed_by_phase_3": (None, None, 1),
    "transposed_depthwise_0": (0, None, 1, 1),
    "channel_norm_0": (1, None, 2, 2),
    "channel_norm_2": (None, None, 2),
    "lone_depthwise_0": (0, None, 1, 1),
    "lone_transposed_depthwise_0": (None, None, 1, 1),
    "depthwise_0": (0, None, 1, 1),
    "depthwise_1": (None, None, 2, 2),
    "depthwise_2": (None, None, 1, 1),
    "depthwise_3": (1, None, 1, None),
    "depthwise_4": (None, None, 1),
    "depthwise_5": (None, None, 1, 1, 1),
    "pool_0": (0, None, 1, 1),
    "pool_1": (None, None, 1, 1),
    "pool_of_volumes_2": (None, None, 1, 1, 2),
    "inverted_residual_0": (None, None, 1, 1),
    "inverted_residual_1": (0, None, 1, 1),
    "stem_0": (None, None, 1, 1),
    "separable_0": (None, None, 1, 1),
    "skip_connection_0": (1, None, 2, 2),
    "crowded_batch_0": (0, None, 1, None),
}
# The same for cases of quantized.py.
LEAST_QUANTIZED = {
    "pointwise_odd": (0, None, 1, 1),
    "stem": (None, None, 1, 1),
    "spatial": (None, None, 2, 3),
    "three_dimensions": (None, None, 1, 1, 1),
    "transposed": (None, None, 1, 1),
    "asymmetric_weights": (1, None, 1, 1),
    "depthwise": (0, None, 1, 1),
    "depthwise_strided": (None, None, 2, 2),
    "depthwise_wide": (None, None, None, 1),
    "depthwise_dilated": (None, None, 1, 1),
    "depthwise_line": (1, None, 1),
    "inverted_residual": (None, None, 1, 1),
}
# Both sides of the ends of tiles of 4, 6 and 8 pixels, with strides of 1 and 2.
EDGES = (25, 17, 16, 13, 12, 9, 8, 7, 6, 5, 4, 3, 2)


def shapes_between(least, greatest, step):
    """Both bounds, and the edges between them. The axes are out of step, so that they meet in many pairs."""
    yield greatest
    for i in range(len(EDGES)):
        sizes = [EDGES[(i + 2 * axis) % len(EDGES)] for axis in reversed(range(len(least)))]
        sizes = [sizes[0] % 3 + 1] + [size - size % step for size in sizes[1:]]
        yield [min(max(size, low), high) for size, low, high in zip(sizes, least, greatest, strict=True)]
    yield [max(least[0], 1), *least[1:]]
    yield least


def write_ranged(folder, net, outputs, lows):
    """The case's own sizes are the greatest and the typical ones, so it is planned as it is when they are fixed."""
    model = net.model(*outputs)
    ((input_name, sample),) = net.feeds.items()
    flags = []
    for axis, (low, high) in enumerate(zip(lows, sample.shape, strict=True)):
        if low is not None:
            model.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = f"size{axis}"
            flags += ["-dim", f"size{axis}={low}..{high + (low == high)}:{high}"]
    least = [high if low is None else low for low, high in zip(lows, sample.shape, strict=True)]
    runtime = session(model)
    for number, shape in enumerate(shapes_between(least, sample.shape, 2 if "skip" in folder.name else 1)):
        x = (
            net.rng.standard_normal(shape, np.float32)
            if sample.dtype == np.float32
            else net.integers(sample.dtype, *shape)
        )
        write_data_set(folder / f"test_data_set_{number:02}", [x], runtime.run(None, {input_name: x}))
    onnx.save(model, folder / "model.onnx")
    (folder / "flags").write_text(" ".join(flags))


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranges")
    for name, lows in LEAST.items():
        write_ranged(folder / name, *build_case(name), lows)
    return folder


@pytest.fixture(scope="module")
def quantized_cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("quantized_ranges")
    for name, lows in LEAST_QUANTIZED.items():
        net = QuantizedNet()
        write_ranged(folder / name, net, [EXACT[name](net)], lows)
    return folder


def dump(case):
    flags = (case / "flags").read_text().split()
    return run("nncc", "-dump-ir", "-backend=CPU", "-mcpu=haswell", *flags, case / "model.onnx").stdout


@on_x86
def test_each_case_reaches_its_kernel(cases, quantized_cases):
    assert [name for name in LEAST if CASES[name][0] not in dump(cases / name)] == []
    for name in LEAST_QUANTIZED:
        assert ("int8 dot2, depthwise" if "depthwise" in name else "int8 dot2, tile") in dump(quantized_cases / name)


@pytest.mark.parametrize("flags", [["-O2"], ["-Os", "-threads=3"]])
def test_integers_are_exact(quantized_cases, flags):
    check_cases(quantized_cases, *flags, "-rtol=0", "-atol=0", backends=["CPU"])


@pytest.mark.parametrize("flag", ["-Os", "-threads=3"])
def test_objects(cases, flag):
    check_cases(cases, flag, *TOLERANCE, backends=["CPU"])


@on_x86
@pytest.mark.parametrize("name", ["winograd_5", "direct_1", "depthwise_0"])
def test_generated_c_with_the_plans_of_avx512(cases, name, monkeypatch):
    monkeypatch.setenv("CC", "clang-19")
    check_cases(cases / name, "-mcpu=skylake-avx512", "-threads=2", *TOLERANCE, backends=["C"])
