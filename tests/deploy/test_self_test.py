"""NAME_self_test passes wherever the code is sound, and fails when a weight or a kernel is damaged."""

import re

import numpy as np
import pytest
from deploy.common import DIGITS, NETWORKS, ROOT, build_and_run, cnn, run_on_board, save
from support import Net, run

M4 = ("-Os", "-target=thumbv7em-none-eabihf", "-mcpu=cortex-m4")
WRONG_WEIGHTS, WRONG_OUTPUTS = 3, 5


def program(names, show='printf("%d", status)', header="<stdio.h>"):
    """Prints each model's result, from a workspace that is full of NaNs and has a guard behind it."""
    tests = [
        f"""{{
            static _Alignas(64) unsigned char memory[{name.upper()}_SELF_TEST_WORKSPACE_SIZE + 1];
            memset(memory, 0xff, sizeof memory);
            int status = {name}_self_test(memory);
            status += memory[sizeof memory - 1] == 0xff ? 0 : 90;
            {show};
        }}"""
        for name in names
    ]
    includes = [f"#include {header}", "#include <string.h>", *(f'#include "{name}.h"' for name in names)]
    return "\n".join([*includes, "int main(void) {", *tests, "return 0; }\n"])


@pytest.mark.parametrize("flags", ["-emit-obj", "-emit-c -iso-c -Os -io=workspace"])
def test_sound_models_pass(tmp_path, flags):
    names = [network.__name__ for network in NETWORKS]
    for name, network in zip(names, NETWORKS, strict=True):
        run("nncc", *flags.split(), "-self-test", "-name", name, save(network, tmp_path / name), cwd=tmp_path)
    code = [f"{name}.{'c' if '-emit-c' in flags else 'o'}" for name in names]
    assert build_and_run(tmp_path, program(names), *code) == "0" * len(names)


def test_sizes_may_vary_and_outputs_may_be_large_or_not_numbers(tmp_path):
    net = Net()
    x = net.input(2, 700)
    model = net.model(net.Log(x), net.Less(x, net.constant(0, np.float32)), net.ArgMax(x, axis=1))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    (tmp_path / "net.onnx").write_bytes(model.SerializeToString())
    run("nncc", "-emit-obj", "-self-test", "-dim=rows=1..9:4", "net.onnx", cwd=tmp_path)
    assert build_and_run(tmp_path, program(["net"]), "net.o") == "0"


def test_separate_weights_are_a_parameter(tmp_path):
    run("nncc", "-emit-obj", "-self-test", "-weights=separate", "-name=net", save(cnn, tmp_path), cwd=tmp_path)
    source = """#include <stdio.h>
        #include "net.h"
        static _Alignas(64) unsigned char memory[NET_SELF_TEST_WORKSPACE_SIZE], weights[NET_WEIGHTS_SIZE];
        int main(void) {
            size_t size = fread(weights, 1, sizeof weights, fopen("net.weights", "rb"));
            printf("%d", net_self_test(weights, memory));
            weights[size - 9] ^= 1;
            printf("%d", net_self_test(weights, memory));
        }"""
    assert build_and_run(tmp_path, source, "net.o") == f"0{WRONG_WEIGHTS}"


def test_a_model_that_no_input_suits_is_refused(tmp_path):
    net = Net()
    index = net.Add(net.feed(np.array([-50])), net.constant([50]))
    model = net.save(tmp_path, net.Gather(net.weight(4), index))
    message = run("nncc", "-emit-obj", "-self-test", model, cwd=tmp_path, status=1).stderr
    assert "an index is out of range" in message
    assert "-input-value" in message


@pytest.mark.parametrize(
    ("flags", "sound", "damaged"),
    [
        ((), r"\bvadd\.f32", "vsub.f32"),
        ((f"-load-profile={ROOT}/tests/quantize/digits-v1.json", "-io=workspace"), r"\bsmlad\b", "smlsd"),
    ],
)
def test_on_a_cortex_m4(tmp_path, flags, sound, damaged):
    def result(code):
        gcc = "-mcpu=cortex-m4 -mfloat-abi=hard"
        return int(run_on_board(tmp_path, gcc, "mps2-an386", "main.c", code))

    run("nncc", "-emit-obj", "-emit-asm", "-self-test", *M4, *flags, DIGITS, cwd=tmp_path)
    (tmp_path / "main.c").write_text(program(["digits"], "print_number(status)", '"board.h"'))
    assert result("digits.o") == 0

    damaged_object = bytearray((tmp_path / "digits.o").read_bytes())
    damaged_object[-1] ^= 1  # the weights come last
    (tmp_path / "weight.o").write_bytes(damaged_object)
    assert result("weight.o") == WRONG_WEIGHTS

    (tmp_path / "kernel.s").write_text(re.sub(sound, damaged, (tmp_path / "digits.s").read_text(), count=1))
    run("clang-19", "--target=thumbv7em-none-eabihf", "-mcpu=cortex-m4", "-c", "kernel.s", cwd=tmp_path)
    assert result("kernel.o") == WRONG_OUTPUTS
