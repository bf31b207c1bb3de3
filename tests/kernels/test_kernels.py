"""The tuned kernels against onnxruntime, under each vector unit's plans and at any number of threads."""

import platform
import re

import numpy as np
import pytest
from support import ROOT, Net, check_cases, run, write_case

from kernels.layers import CASES, build_case, conv

TOLERANCE = ("-rtol=1e-4", "-atol=1e-4")
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="these plans are for x86-64")


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernels")
    for name in CASES:
        net, outputs = build_case(name)
        net.save(folder / name, *outputs)
    return folder


@on_x86
def test_each_case_reaches_its_kernel(cases):
    """And does not at -O0, which shows that the text looked for is a sign of that kernel."""

    def reached(level):
        flags = ("-dump-ir", "-backend=CPU", "-mcpu=haswell", level)
        dumps = {name: run("nncc", *flags, cases / name / "model.onnx").stdout for name in CASES}
        return {name for name, (plan, _, _) in CASES.items() if plan in dumps[name]}

    assert reached("-O2") == set(CASES)
    assert reached("-O0") == set()


@pytest.mark.parametrize("flag", ["-O2", "-Os", "-O0", "-threads=3", pytest.param("-mcpu=x86-64", marks=on_x86)])
def test_objects(cases, flag):
    check_cases(cases, flag, *TOLERANCE, backends=["CPU"])


@on_x86
@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
def test_generated_c(cases, compiler, monkeypatch):
    """Vector C runs on any processor, so this also tests the AVX-512 plans where there is no AVX-512."""
    monkeypatch.setenv("CC", compiler)
    cpu = "skylake-avx512" if compiler == "clang-19" else "haswell"
    check_cases(cases, f"-mcpu={cpu}", "-threads=2", *TOLERANCE, backends=["C"])


def outputs_at(model, net, threads, folder):
    inputs = []
    for name, value in net.feeds.items():
        np.save(folder / f"{name}.npy", value)
        inputs += ["-input", f"{name}={folder / name}.npy"]
    run("nncc-run", model, *inputs, f"-threads={threads}", "-output-dir", folder / str(threads))
    return [path.read_bytes() for path in sorted((folder / str(threads)).iterdir())]


@pytest.mark.parametrize(
    "name", ["winograd_0", "winograd_1", "inverted_residual_0", "attention_0", "direct_0", "pooled_points_1"]
)
def test_results_do_not_depend_on_threads(cases, name, tmp_path):
    net, _ = build_case(name)
    alone, *shared = (outputs_at(cases / name / "model.onnx", net, threads, tmp_path) for threads in (1, 2, 5))
    assert alone and shared == [alone, alone]


def test_threads_are_clean_under_thread_sanitizer(tmp_path):
    """Generated C is instrumented too, so this checks the kernels' shares as well as the pool."""
    net = Net()
    y = net.Relu(conv(net, net.input(1, 16, 40, 40), 16, 96, (1, 1)))
    y = conv(net, conv(net, y, 96, 96, (3, 3), group=96, pads=[1] * 4), 96, 32, (1, 1))
    y = net.MaxPool(conv(net, y, 32, 32, (3, 3), pads=[1] * 4), kernel_shape=[2, 2], strides=[2, 2])
    model = net.save(tmp_path, conv(net, y, 32, 32, (3, 3), pads=[1] * 4))
    run("nncc", model, "-emit-c", "-threads=3", "-name=net", "-o", tmp_path / "net.c")
    sources = [ROOT / "tests/kernels/threads_client.c", tmp_path / "net.c", ROOT / "runtime/pool.c"]
    flags = ["-O1", "-fsanitize=thread", f"-I{ROOT}", "-pthread"]
    run("clang-19", *flags, *sources, "-lm", "-o", tmp_path / "client")
    result = run("setarch", "-R", tmp_path / "client")  # the sanitizer needs a fixed address space
    assert result.stdout == "identical\n" and "ThreadSanitizer" not in result.stderr


def weight_bytes(model, *flags):
    text = run("nncc", "-dump-ir", "-backend=CPU", *flags, model).stdout
    return sum(map(int, re.findall(r" const // size: (\d+)", text))), text


def test_weights_keep_to_their_budget(tmp_path):
    net = Net()
    y = net.input(1, 64, 28, 28)
    for _ in range(6):
        y = net.Relu(conv(net, y, 64, 64, (3, 3), pads=[1] * 4))
    model = net.save(tmp_path, y)
    own = 6 * 4 * (64 * 64 * 9 + 64)
    size, text = weight_bytes(model)
    assert own < size <= 2.2 * own and "Winograd" in text
    for flag in ("-Os", "-no-winograd"):
        size, text = weight_bytes(model, flag)
        assert size <= own + 64 * 4 and "Winograd" not in text  # one pixel of zeros stands for all padding


@pytest.mark.parametrize("exponent", [0.5, -0.75, 2.2])
def test_fractional_powers_are_vector_code_with_the_edges_of_pow(exponent, tmp_path):
    net = Net()
    x = np.array([0, -0.0, 1, 16, 1e-9, 3e9, -2, np.inf, -np.inf, np.nan], np.float32)
    model = net.model(net.Pow(net.feed(x), net.constant(exponent, np.float32)))
    with np.errstate(all="ignore"):
        expected = np.power(x.astype(np.float64), np.full(x.shape, np.float32(exponent), np.float64))
    path = write_case(tmp_path, model, [x], [expected.astype(np.float32)])
    check_cases(tmp_path, "-rtol=1e-5", "-atol=0")
    assert "pow(" not in run("nncc", "-dump-loops", "-backend=CPU", path).stdout


@on_x86
@pytest.mark.parametrize("cpu", ["haswell", "icelake-server"])
def test_a_window_that_is_mostly_padding_is_direct(cpu, tmp_path):
    """As in DeepLab's pyramid. Direct convolution skips those taps, and Winograd's algorithm cannot."""
    net = Net()
    y = conv(net, net.input(1, 960, 16, 16), 960, 64, (3, 3), dilations=[12, 12], pads=[12] * 4)
    dump = run("nncc", "-dump-ir", "-backend=CPU", f"-mcpu={cpu}", net.save(tmp_path, y)).stdout
    assert "direct, tile" in dump and "Winograd" not in dump
