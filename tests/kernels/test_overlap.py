"""At -Os a result lies over the operand that dies with it, and with -io=workspace the inputs and outputs share too."""

import re

import numpy as np
import pytest
from deploy.common import build_and_run
from quantized import QuantizedNet
from support import check_cases, run, write_data_set

M4 = ("-target=thumbv7em-none-eabihf", "-mcpu=cortex-m4")


def macros(folder, model, *flags):
    run("nncc", model, "-emit-c", "-verify", "-o", folder / "net.c", "-name=net", *flags)
    return {name: int(n) for name, n in re.findall(r"#define NET_(\w+) (\d+)", (folder / "net.h").read_text())}


def layers(shape, steps, integers=True):
    """Each step is the filters, or 0 for a depthwise layer, then the kernel, the stride and the padding."""
    net = QuantizedNet()
    x = net.activation(*shape) if integers else net.input(*shape)
    x = net.Transpose(x, perm=[0, len(shape) - 1, *range(1, len(shape) - 1)])
    channels, axes = shape[-1], len(shape) - 2
    for number, (filters, kernel, stride, pad) in enumerate(steps, 1):
        size = (filters or channels, channels if filters else 1, *[kernel] * axes)
        weights = net.filters(*size) if integers else net.weight(*size)
        x = net.Conv(x, weights, group=1 if filters else channels, strides=[stride] * axes, pads=[pad] * 2 * axes)
        channels = filters or channels
        if integers:
            x = (net.quantize if number == len(steps) else net.round_trip)(x, scale=1 / 16)
    return net, net.Transpose(x, perm=[0, *range(2, len(shape)), 1])


MOBILENET = (1, 48, 48, 3), [(8, 3, 2, 1), (0, 3, 1, 1), (16, 1, 1, 0), (0, 3, 2, 1), (32, 1, 1, 0), (0, 3, 1, 1)]
CHAINS = {
    "mobilenet": MOBILENET,
    "batch": ((3, 9, 11, 5), [(13, 1, 1, 0), (0, 3, 1, 1), (21, 3, 1, 1), (0, 5, 2, 2), (40, 3, 1, 0)]),
    "padded": ((2, 10, 9, 20), [(0, 3, 1, 3), (0, 1, 2, 2), (20, 2, 3, 5), (0, 2, 1, 0), (24, 3, 1, 4)]),
    "sound": ((2, 150, 6), [(12, 5, 1, 2), (0, 7, 1, 3), (30, 1, 1, 0), (0, 3, 2, 1)]),
    "tall": ((1, 120, 30, 32), [(0, 3, 1, 1), (40, 1, 1, 0), (0, 3, 1, 1), (8, 1, 2, 0)]),
    "line_buffer": ((2, 90, 70, 4), [(96, 3, 2, 2), (0, 3, 2, 1), (40, 1, 1, 0), (200, 1, 1, 0), (0, 5, 1, 3)]),
}


@pytest.mark.parametrize("integers", [True, False])
def test_overlapping_layers_are_right(tmp_path, integers):
    for name, chain in CHAINS.items():
        net, y = layers(*chain, integers)
        net.save(tmp_path / name, y)
    for io in ("pointers", "workspace"):
        check_cases(tmp_path, "-Os", "-verify", f"-io={io}", backends=["CPU"])


def test_a_chain_of_layers_needs_little_more_than_its_largest_tensor(tmp_path):
    net, y = layers(*MOBILENET)
    model = net.save(tmp_path / "case", y)
    assert macros(tmp_path, model, "-Os", "-io=workspace", *M4)["WORKSPACE_SIZE"] <= 24 * 24 * 16 * 1.1


def test_a_line_buffer_writes_over_its_input(tmp_path):
    net, y = layers((1, 100, 100, 16), [(32, 1, 1, 0), (0, 3, 1, 1), (16, 1, 1, 0)], integers=False)
    model = net.save(tmp_path / "case", y)
    assert "row by row" in run("nncc", "-Os", "-dump-ir", "-backend=CPU", model).stdout
    assert macros(tmp_path, model, "-Os", "-io=workspace")["WORKSPACE_SIZE"] <= 100 * 100 * 16 * 4 * 1.2
    check_cases(tmp_path / "case", "-Os", "-io=workspace", backends=["CPU"])


def test_a_depthwise_layer_works_in_place(tmp_path):
    net, y = layers((1, 20, 20, 32), [(0, 3, 1, 1)])
    found = macros(tmp_path, net.save(tmp_path / "case", y), "-Os", "-io=workspace", *M4)
    assert len({value for name, value in found.items() if name.endswith("_OFFSET")}) == 1


def test_an_operand_that_is_read_again_is_left_alone(tmp_path):
    net = QuantizedNet()
    x = net.Softmax(net.input(4000, 24))
    y = net.Add(net.MatMul(x, net.weight(24, 24)), net.Slice(x, *map(net.constant, ([0], [1], [0]))))
    net.save(tmp_path, net.Softmax(y))
    check_cases(tmp_path, "-Os", "-verify", "-io=workspace", backends=["CPU"])


@pytest.mark.parametrize("level", ["-O0", "-O2", "-Os"])
def test_odd_tensors_in_the_workspace(tmp_path, level):
    """An input that is an output, an unused one, an empty one, a constant output, and one value as two outputs."""
    net = QuantizedNet()
    x, _, empty = net.input(3, 40), net.input(5), net.input(0, 2)
    y = net.Concat(net.Relu(x), net.Softmax(net.input(3, 40)), axis=1)
    net.save(tmp_path, net.Identity(x), y, net.Flatten(y, axis=0), net.Neg(empty), net.Identity(net.weight(7)))
    check_cases(tmp_path, level, "-verify", "-io=workspace")


def ranged_model():
    net = QuantizedNet()
    model = net.model(net.Softmax(net.Neg(net.input(2, 4, name="x")), name="y"))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    return model.SerializeToString()


def test_sizes_vary_in_the_workspace(tmp_path):
    (tmp_path / "model.onnx").write_bytes(ranged_model())
    (tmp_path / "flags").write_text("-dim rows=0..50\n")
    for number, rows in enumerate((50, 0, 3)):
        x = np.random.default_rng(rows).random((rows, 4), np.float32)
        write_data_set(tmp_path / f"test_data_set_{number}", [x], [np.exp(-x) / np.exp(-x).sum(1, keepdims=True)])
    check_cases(tmp_path, "-Os", "-verify", "-io=workspace")


@pytest.mark.parametrize(
    ("rows", "call"),
    [("2", "net_run(workspace)"), ("1..9", "net_run(&(net_sizes){2}, (int64_t[2]){0}, workspace)")],
)
@pytest.mark.parametrize("kind", ["obj", "c"])
def test_a_program_finds_the_tensors_at_their_offsets(tmp_path, kind, rows, call):
    (tmp_path / "net.onnx").write_bytes(ranged_model())
    run("nncc", f"-emit-{kind}", "-io=workspace", f"-dim=rows={rows}", "net.onnx", cwd=tmp_path)
    source = f"""#include <stdio.h>
        #include <string.h>
        #include "net.h"
        static _Alignas(64) unsigned char workspace[NET_WORKSPACE_SIZE];
        int main(void) {{
            float values[8] = {{3, 3, 3, 3, 100, 0, 0, 100}};
            memcpy(workspace + NET_X_OFFSET, values, sizeof values);
            int status = {call};
            memcpy(values, workspace + NET_Y_0_OFFSET, sizeof values);
            printf("%.2f %.2f %.2f", values[0], values[4], values[6]);
            return status;
        }}"""
    assert build_and_run(tmp_path, source, f"net.{kind[0]}") == "0.25 0.00 0.50"
