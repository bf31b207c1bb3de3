"""Products and convolutions in float64 reach the tuned kernels, and lose no digits there."""

import pytest
from onnx.reference import ReferenceEvaluator
from support import Net, check_cases, run, write_case


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    net = Net(opset=23)

    def given(*shape):
        return net.feed(net.rng.standard_normal(shape))

    def stored(*shape):
        return net.constant(net.rng.standard_normal(shape))

    table = stored(37, 29)
    outputs = [
        net.Gemm(given(23, 29), table, stored(37), transB=1),
        net.Gather(table, net.feed([36, 0, 9])),  # read from the packed weights
        net.MatMul(given(2, 50, 19), given(2, 19, 21)),
        net.Gemm(given(19, 50), given(21, 19), transA=1, transB=1),
        net.MatMul(given(2, 33), given(33, 19)),
        net.Gemm(given(3, 70), given(21, 70), transB=1),
        net.Conv(given(1, 9, 8, 11), stored(13, 9, 3, 3), stored(13), pads=[1] * 4),
        net.Attention(given(1, 2, 17, 4), given(1, 2, 21, 4), given(1, 2, 21, 6), scale=0.25),
    ]
    model, folder = net.model(*outputs), tmp_path_factory.mktemp("float64")
    return write_case(folder, model, net.feeds.values(), ReferenceEvaluator(model).run(None, net.feeds))


def test_each_layer_has_a_plan(case):
    assert run("nncc", "-dump-ir", "-backend=CPU", case).stdout.count("Plan: ") >= 7


@pytest.mark.parametrize(("backend", "flag"), [("CPU", "-O2"), ("CPU", "-Os"), ("C", "-threads=2")])
def test_results(case, backend, flag):
    check_cases(case.parent, flag, "-rtol=1e-12", "-atol=1e-12", backends=[backend])
