"""-precision=bf16 gives what float32 gives from operands that are rounded to bfloat16, and rounds nothing else."""

import json
import re

import numpy as np
import onnx
import pytest
from deploy.common import HERE, STRICT, build_and_run, check_printed, compile_cases
from onnx import TensorProto
from support import Net, check_cases, reference, run, write_case

from kernels.layers import conv
from kernels.test_ranged_products import RangedNet, on_x86

BF16 = ("-precision=bf16", "-no-winograd")
# A processor without the instruction spells it out: in generated C, and as one of a list.
IN_C, IN_LIST = "-mcpu=znver4", "-mcpu=x86-64-v3,cooperlake"
ARM = ("-target=aarch64-linux-gnu", "-mcpu=cortex-a76", "-mattr=+bf16")

pytestmark = on_x86


def rounding(model):
    """The model with casts on the operands of each product and each convolution that is not depthwise."""
    result = onnx.ModelProto.FromString(model.SerializeToString())
    del result.graph.node[:]
    for node in model.graph.node:
        node = onnx.NodeProto.FromString(node.SerializeToString())
        for i in range(2 if node.op_type in ("MatMul", "Gemm", "Conv") and node.name != "depthwise" else 0):
            narrow, wide = f"{node.name}_narrow{i}", f"{node.name}_wide{i}"
            result.graph.node.append(onnx.helper.make_node("Cast", [node.input[i]], [narrow], to=TensorProto.BFLOAT16))
            result.graph.node.append(onnx.helper.make_node("Cast", [narrow], [wide], to=TensorProto.FLOAT))
            node.input[i] = wide
        result.graph.node.append(node)
    return result


def layers(net):
    """Odd depths, rests of tiles and panels, matrices that are packed at run time, a deep sum and many blocks."""
    return [
        net.Relu(net.Gemm(net.input(49, 131), net.weight(75, 131), net.weight(75), transB=1)),
        net.Gemm(net.input(1, 200), net.weight(150, 200), transB=1),
        net.MatMul(net.input(2, 40, 33), net.input(2, 33, 50)),
        net.Gemm(net.input(40, 37), net.input(70, 37), net.input(70), transB=1),
        net.Gemm(net.input(3, 8301), net.weight(64, 8301), transB=1),
        net.MatMul(net.input(500, 64), net.weight(64, 48)),
        conv(net, net.input(1, 64, 9, 8), 64, 70, (1, 1), strides=[2, 2]),
        conv(net, net.input(2, 31, 9, 8), 31, 64, (3, 3), strides=[2, 1], pads=[1, 0, 1, 2]),
        conv(net, net.input(1, 128, 30), 128, 128, (3,), group=2, dilations=[2], pads=[2, 2]),
        net.ReduceMax(conv(net, net.input(3, 64, 350), 64, 128, (1,)), net.constant([2])),
    ]


def chains(net):
    y = net.Relu(conv(net, net.input(1, 32, 30, 37), 32, 128, (1, 1)))
    y = net.Relu(conv(net, y, 128, 128, (3, 3), group=128, pads=[1] * 4, name="depthwise"))
    scores = net.MatMul(net.input(3, 45, 40), net.Transpose(net.input(3, 67, 40), perm=[0, 2, 1]))
    causal = net.constant(np.triu(np.full((45, 67), -np.inf), 23), "f")
    weights = net.Softmax(net.Add(net.Mul(scores, net.constant(0.125, "f")), causal))
    return [conv(net, y, 128, 32, (1, 1)), net.MatMul(weights, net.input(3, 67, 48))]


def save(build, folder):
    net = Net()
    model = net.model(*build(net))
    return write_case(folder, model, net.feeds.values(), reference(rounding(model), net.feeds)).parent


def plans(model, *flags):
    return re.findall(r"Plan: ([^}]*)", run("nncc", model, "-dump-ir", "-backend=CPU", *flags).stdout)


@pytest.mark.parametrize(
    ("backend", "chosen", "flags"), [("CPU", slice(None), [IN_LIST, "-threads=3"]), ("C", slice(3, 4), [IN_C, "-Os"])]
)
def test_layers(tmp_path, backend, chosen, flags):
    case = save(lambda net: layers(net)[chosen], tmp_path)
    check_cases(case, *BF16, *flags, "-verify", "-rtol=1e-5", "-atol=2e-5", backends=[backend])


def test_chains(tmp_path):
    """A value in between may lie so near a tie that it rounds the other way, so a few results are further off."""
    case = save(chains, tmp_path)
    assert [plan.split(",")[0] for plan in plans(case / "model.onnx", *BF16, IN_C) if "bf16" in plan] == [
        "row by row: bf16 pointwise",
        "bf16 attention",
    ]
    check_cases(case, *BF16, IN_LIST, "-threads=2", "-rtol=0", "-atol=3e-3", backends=["CPU"])


def test_a_recurrent_cell_rounds_both_of_its_products(tmp_path):
    net = Net()
    model = net.save(
        tmp_path, net.RNN(net.input(5, 2, 65), net.weight(1, 64, 65), net.weight(1, 64, 64), hidden_size=64)
    )
    assert sum("bf16" in plan for plan in plans(model, *BF16, IN_C)) >= 2
    check_cases(tmp_path, *BF16, IN_LIST, "-rtol=0", "-atol=0.02", backends=["CPU"])


def test_sizes_that_vary(tmp_path):
    class Rounding(RangedNet):
        def model(self, *outputs):
            self.exact = super().model(*outputs)
            return rounding(self.exact)

    net = Rounding()
    a, b = net.ranged("B", "T", "Z"), net.ranged("B", "Z", "S")
    transposed = net.Gemm(net.ranged("T", "S"), net.ranged("Z", "S"), transB=1)
    net.write(tmp_path, net.MatMul(a, b), transposed, net.dense(net.ranged("B", "T", 65), 65, 70))
    model = onnx.load(tmp_path / "model.onnx")
    model.graph.ClearField("node")
    model.graph.node.extend(net.exact.graph.node)
    onnx.save(model, tmp_path / "model.onnx")
    check_cases(tmp_path, *BF16, IN_LIST, "-threads=2", "-rtol=1e-5", "-atol=2e-5", backends=["CPU"])


@pytest.mark.parametrize("kind", ["-emit-obj", "-emit-c"])
def test_bfdot(tmp_path, kind):
    case = save(lambda net: [net.MatMul(net.input(36, 33), net.input(33, 48))], tmp_path / "net")
    files = compile_cases([case], tmp_path, kind, *BF16, *ARM)
    gcc = ("aarch64-linux-gnu-gcc", "-O1", "-march=armv8.2-a+dotprod+fp16+bf16", *STRICT, "-I.")
    run(*gcc, HERE / "harness.c", *files, "-static", "-lm", cwd=tmp_path)
    assert {"bfdot", "bfcvtn"} <= set(run("llvm-objdump-19", "-d", "--mattr=+bf16", tmp_path / "a.out").stdout.split())
    check_printed([case], run("qemu-aarch64", "-cpu", "max", tmp_path / "a.out").stdout)


def dense(folder, rows, depth=512, columns=512):
    net = Net()
    return net.save(folder, net.Gemm(net.input(rows, depth), net.weight(columns, depth), transB=1))


@pytest.mark.parametrize("compiler", [None, "gcc"])
def test_the_inner_loop_only_loads_and_multiplies(tmp_path, compiler):
    flags = (dense(tmp_path, 96), *BF16, IN_C, "-name=net")
    run("nncc", *flags, "-emit-c" if compiler else "-emit-asm", cwd=tmp_path)
    if compiler:
        run(compiler, "-O2", "-march=cooperlake", *STRICT, "-S", "net.c", cwd=tmp_path)
    blocks = re.split(r"^\.L\w+:|^\s+j\w+\s", (tmp_path / "net.s").read_text(), flags=re.M)
    loop = max(blocks, key=lambda block: block.count("vdpbf16ps"))
    assert loop.count("vdpbf16ps") >= 4 * 24
    assert not re.search(r"vcvt|zmm.*\(%rsp\)|\(%rsp\).*zmm", loop)


def test_weights_take_half_and_processors_share_them(tmp_path):
    model = dense(tmp_path, 96)
    for cpus in (IN_C, IN_LIST):
        assert (
            json.loads(run("nncc", model, *BF16, cpus, "-check", "-format=json").stdout)["weight_bytes"] == 512**2 * 2
        )


@pytest.mark.parametrize(("rows", "rounds"), [(1, True), (96, False)])
def test_a_slow_instruction_serves_only_where_the_weights_take_the_time(tmp_path, rows, rounds):
    assert ("bf16" in plans(dense(tmp_path, rows), *BF16, "-mcpu=sapphirerapids")[0]) == rounds


def test_winograd_and_exact_layers_stay_float32(tmp_path):
    net = Net()
    wide, deep = net.input(1, 64, 56, 56), net.input(1, 512, 4, 4)
    outputs = [conv(net, x, size, size, (3, 3), pads=[1] * 4) for x, size in ((wide, 64), (deep, 512))]
    outputs.append(net.Conv(wide, net.constant(np.ones((64, 64, 3, 3)), "f")))
    onnx.save(net.model(*outputs), tmp_path / "net.onnx")
    found = [plan.split(",")[0].split(" F(")[0] for plan in plans(tmp_path / "net.onnx", "-precision=bf16", IN_C)]
    assert sorted(plan for plan in found if plan != "transpose") == ["Winograd", "bf16 direct", "direct"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [("-mcpu=haswell", "'haswell' has no bfloat16"), (f"{IN_C} -O0", "-O0"), (f"{IN_C} -iso-c", "-iso-c")],
)
def test_without_the_instruction_nothing_changes_and_it_says_so(tmp_path, flags, cause):
    command = ("nncc", dense(tmp_path, 8, 64, 64), "-emit-c", "-o", "-", *flags.split())
    plain, asked = run(*command), run(*command, "-precision=bf16")
    assert asked.stdout == plain.stdout
    assert f"warning: -precision=bf16 changes nothing, since {cause}" in asked.stderr and not plain.stderr


def test_the_self_test_allows_for_the_rounding(tmp_path):
    run("nncc", dense(tmp_path, 8, 64, 64), *BF16, IN_LIST, "-emit-obj", "-self-test", "-name=net", cwd=tmp_path)
    client = """#include "net.h"
        static _Alignas(64) char memory[NET_SELF_TEST_WORKSPACE_SIZE];
        int main(void) { return net_self_test(memory); }"""
    build_and_run(tmp_path, client, "net.o")
