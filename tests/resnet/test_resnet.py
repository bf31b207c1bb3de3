"""ResNets as torchvision lays them out: the IR against the figures of Glow's dump, and a program that links one."""

import re
from collections import Counter

import numpy as np
import onnx
import pytest
from support import Net, reference, run


def resnet(depths, width, side):
    net = Net(opset=11)

    def layer(x, inputs, outputs, kernel, stride):
        attributes = {"strides": [stride] * 2, "pads": [kernel // 2] * 4}
        y = net.Conv(x, net.weight(outputs, inputs, kernel, kernel), **attributes)
        return net.BatchNormalization(
            y, *(net.constant(net.rng.uniform(low, low + 1, outputs), np.float32) for low in (0.5, -0.5, -0.5, 0.5))
        )

    x = net.Relu(layer(net.input(1, 3, side, side, name="data"), 3, width, 7, 2))
    x = net.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, depth in enumerate(depths):
        for block in range(depth):
            stride = 2 if stage and not block else 1
            inputs, width = width, width * stride
            y = layer(net.Relu(layer(x, inputs, width, 3, stride)), width, width, 3, 1)
            x = net.Relu(net.Add(y, x if stride == 1 else layer(x, inputs, width, 1, stride)))
    net.Gemm(net.Flatten(net.GlobalAveragePool(x)), net.weight(1000, width), net.weight(1000), transB=1)
    net.nodes[-1].output[0] = "output"
    return net.model("output"), net.feeds


@pytest.fixture(scope="module")
def resnet34(tmp_path_factory):
    path = tmp_path_factory.mktemp("resnet") / "resnet34.onnx"
    onnx.save(resnet([3, 4, 6, 3], 64, 224)[0], path)
    yield path
    path.unlink()


def test_resnet34_has_the_figures_of_glow(resnet34):
    text = run("nncc", "-dump-ir", resnet34).stdout
    declarations, code = re.fullmatch(
        r"function resnet34.onnx\ndeclare \{\n(.*)\n\}\n\ncode \{\n(.*)\n\}\n", text, re.DOTALL
    ).groups()
    weights = re.findall(
        r"^  %\w+ = WeightVar float<[\d x]+> (const|mutable) // size: (\d+) // Users: ", declarations, re.MULTILINE
    )
    assert [kind for kind, _ in weights] == ["const"] * 74 + ["mutable"] * 2
    assert sum(int(size) for _, size in weights) == 87_762_752 and declarations.endswith(
        "\n\n  ; size = 87762752 bytes"
    )

    lines = code.splitlines()
    kinds, live, peak = Counter(), 0, 0
    for number, line in enumerate(lines):
        kind = re.match(rf"  {number} %\w+ = (\w+) ", line)[1]
        kinds[kind] += 1
        if kind.endswith("allocactivation"):
            live += int(re.search(r"// size: (\d+)", line)[1]) * (-1 if kind.startswith("de") else 1)
            peak = max(peak, live)
        if kind.startswith("element"):
            result, *operands = re.findall(r"@(?:out|in) (%\w+)", line)
            assert result in operands
    assert kinds.pop("allocactivation") == kinds.pop("deallocactivation") <= 44
    once = dict.fromkeys(["transpose", "maxpool", "avgpool", "tensorview", "fullyconnected"], 1)
    assert kinds == {"convolution": 36, "elementmax": 33, "elementadd": 16, "splat": 5, **once}
    assert live == 0 and peak <= 6_422_528
    assert "= fullyconnected @out %output, " in code
    assert lines[3].endswith(
        "{ Kernels: [7, 7], Strides: [2, 2], Pads: [3, 3, 3, 3], Group: 1, Dilation: [1, 1], Layout: NHWC, "
        "FusedActivation: NONE, FusedActivationArgs: []}"
    )

    uses = [
        (name, f"{access} {n}") for n, line in enumerate(lines) for access, name in re.findall(r"(@\w+) (%\w+)", line)
    ]
    users = [
        (name, user) for name, items in re.findall(r"(%\w+) = .* // Users: (.*)", text) for user in items.split(", ")
    ]
    assert sorted(users) == sorted(uses)


MAIN = """
#include <stdio.h>
#include "resnet.h"

int main(void)
{
    static float data[3 * 64 * 64], output[1000];
    static __attribute__((aligned(64))) char workspace[RESNET_WORKSPACE_SIZE];
    return fread(data, sizeof data, 1, stdin) != 1 || resnet_run(data, output, workspace) != 0 ||
           fwrite(output, sizeof output, 1, fopen("output.bin", "wb")) != 1;
}
"""


@pytest.mark.parametrize(("action", "compiler"), [("-emit-obj", "cc"), ("-emit-c", "gcc"), ("-emit-c", "clang-19")])
def test_a_program_gets_the_results_of_onnxruntime(tmp_path, monkeypatch, action, compiler):
    monkeypatch.chdir(tmp_path)
    model, feeds = resnet([1, 1], 32, 64)
    onnx.save(model, "resnet.onnx")
    feeds["data"].tofile("data.bin")
    (tmp_path / "main.c").write_text(MAIN)
    run("nncc", action, "resnet.onnx")
    built = ["resnet.o"] if action == "-emit-obj" else ["-O2", "-std=c99", "-Wall", "-Wextra", "-Werror", "resnet.c"]
    run(compiler, "main.c", *built, "-lm")
    with open("data.bin", "rb") as data:
        run("./a.out", stdin=data)
    expected = reference(model, feeds)[0].ravel()
    assert np.abs(np.fromfile("output.bin", np.float32) - expected).max() <= 1e-4 * np.abs(expected).max()


def test_the_workspace_of_resnet34_is_no_larger_than_that_of_glow(resnet34):
    run("nncc", "-emit-obj", "resnet34.onnx", cwd=resnet34.parent)
    resnet34.with_suffix(".o").unlink()
    assert int(re.search(r"RESNET34_WORKSPACE_SIZE (\d+)", resnet34.with_suffix(".h").read_text())[1]) <= 6_422_528
