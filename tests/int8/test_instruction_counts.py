"""The instructions, flash and RAM of small int8 networks stay under their ceilings. The counts repeat exactly.

A ceiling is 4% above the measured instructions, or 1% above the bytes. When a kernel improves, lower it.
bench/instructions.py, which does the counting, also checks the outputs against LiteRT's."""

import sys

import pytest
from lite import RELU, SAME, VALID, Lite, options
from support import ROOT, run


def window(kind, stride=1, **fields):
    return options(kind, **{"padding": SAME, "strideW": stride, "strideH": stride, **fields})


def conv(m, x, *shape, stride=1, activation=RELU):
    w = m.weights(*shape)
    how = window("Conv2D", stride, fusedActivationFunction=activation)
    return m.op("CONV_2D", x, w, m.bias(shape[0], x, w), options=how)


def dense(m, x, outputs, inputs):
    w = m.weights(outputs, inputs, per_channel=False)
    how = options("FullyConnected", fusedActivationFunction=RELU)
    return m.op("FULLY_CONNECTED", x, w, m.bias(outputs, x, w), options=how)


def separable(m):
    """The layers of MLPerf Tiny's keyword spotter, with one of its four blocks."""
    x = conv(m, m.input(1, 49, 10, 1), 64, 10, 4, 1, stride=2)
    w = m.weights(1, 3, 3, 64, axis=3)
    how = window("DepthwiseConv2D", depthMultiplier=1, fusedActivationFunction=RELU)
    x = conv(m, m.op("DEPTHWISE_CONV_2D", x, w, m.bias(64, x, w), options=how), 64, 1, 1, 64)
    x = m.op("AVERAGE_POOL_2D", x, options=window("Pool2D", padding=VALID, filterHeight=25, filterWidth=5), like=x)
    dense(m, x, 12, 64)


def residual(m):
    x = m.input(1, 8, 8, 32)
    y = conv(m, conv(m, x, 32, 3, 3, 32), 32, 3, 3, 32, activation=0)
    m.op("ADD", x, y, options=options("Add", fusedActivationFunction=RELU), reach=8)


def autoencoder(m):
    dense(m, dense(m, dense(m, m.input(1, 640), 128, 640), 8, 128), 640, 8)


NETWORKS = (separable, residual, autoencoder)

# By processor and flags: the instructions of each network, and then the flash and the RAM of all three together.
CEILINGS = {
    "cortex-m4": (1_840_000, 1_900_000, 153_000, 131_000, 28_300),
    "cortex-m4 --flags=-Os": (2_560_000, 2_290_000, 163_000, 127_000, 26_400),
    "cortex-m4 --c": (1_830_000, 1_720_000, 159_000, 130_000, 28_200),
    "cortex-m55": (400_000, 268_000, 17_500, 133_000, 28_000),
    "cortex-a76": (232_000, 135_000, 11_300, 136_000, 29_300),
    "neoverse-v1": (217_000, 104_000, 11_300, 136_000, 29_300),
    "rv64gcv": (294_000, 307_000, 30_800, 131_000, 32_600),
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    paths = []
    for network in NETWORKS:
        m = Lite("int8")
        network(m)
        paths.append(m.save(tmp_path_factory.mktemp(network.__name__)))
    return paths


@pytest.mark.parametrize("case", CEILINGS)
def test_ceilings(models, case):
    table = run(sys.executable, ROOT / "bench/instructions.py", *models, "--cpu", *case.split()).stdout
    rows = [[int(cell.replace(",", "")) for cell in line.split("|")[3:-1]] for line in table.splitlines()[2:]]
    instructions, code, constants, ram, _ = zip(*rows, strict=True)
    measured = (*instructions, sum(code) + sum(constants), sum(ram))
    assert all(0 < value <= ceiling for value, ceiling in zip(measured, CEILINGS[case], strict=True)), measured
