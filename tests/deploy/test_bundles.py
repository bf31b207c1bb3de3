"""Programs written for Glow's two bundle APIs, and model-compiler's flags."""

import numpy as np
import onnx
import pytest
from deploy.common import DIGITS, STRICT, build_and_run
from lite import Lite
from support import Net, run

STATIC = """
#include <stdio.h>
#include <string.h>
#include "out/net.h"

GLOW_MEM_ALIGN(NET_MEM_ALIGN) uint8_t constantWeight[NET_CONSTANT_MEM_SIZE] = {
#include "out/net.weights.txt"
};
GLOW_MEM_ALIGN(NET_MEM_ALIGN) uint8_t mutableWeight[NET_MUTABLE_MEM_SIZE];
GLOW_MEM_ALIGN(NET_MEM_ALIGN) uint8_t activations[NET_ACTIVATIONS_MEM_SIZE];

int main(void)
{
    const float x[] = {1, 2, 3, -4, 5, 6}, bias[] = {10, 20};
    memcpy(GLOW_GET_ADDR(mutableWeight, NET_gpu_0_Data), x, sizeof x);
    memcpy(GLOW_GET_ADDR(mutableWeight, NET_A191), bias, sizeof bias);
    int result = infer(constantWeight, mutableWeight, activations);
    const float *y = (const float *)GLOW_GET_ADDR(mutableWeight, NET_y_0);
    printf("%d %d %d %d: ", NET_gpu_0_Data, NET_A191, NET_y_0, NET_MUTABLE_MEM_SIZE);
    printf("%g %g %g %g", y[0], y[1], y[2], y[3]);
    return result != GLOW_SUCCESS;
}
"""

DYNAMIC = """
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "out/net.h"

static uint8_t *region(uint64_t size) { return (uint8_t *)aligned_alloc(net_config.alignment, size); }

static float *find(uint8_t *base, const char *name)
{
    for (uint64_t i = 0; i < net_config.numSymbols; i++) {
        const SymbolTableEntry *symbol = &net_config.symbolTable[i];
        if (strcmp(symbol->name, name) == 0) {
            printf("%d+%d/%d ", (int)symbol->offset, (int)symbol->size, symbol->kind);
            return (float *)(base + symbol->offset);
        }
    }
    exit(2);
}

int main(void)
{
    const BundleConfig *config = &net_config;
    uint8_t *constants = region(config->constantWeightVarsMemSize), *tensors = region(config->mutableWeightVarsMemSize);
    FILE *file = fopen("out/net.weights.bin", "rb");
    if (fread(constants, config->constantWeightVarsMemSize, 1, file) != 1 || fgetc(file) != EOF)
        return 3;
    const float x[] = {1, 2, 3, -4, 5, 6}, bias[] = {10, 20};
    memcpy(find(tensors, "gpu_0_Data"), x, sizeof x);
    memcpy(find(tensors, "A191"), bias, sizeof bias);
    int result = net(constants, tensors, region(config->activationsMemSize));
    const float *y = find(tensors, "y_0");
    printf("%g %g %g %g", y[0], y[1], y[2], y[3]);
    return result != GLOW_SUCCESS || config->numSymbols != 3;
}
"""

# relu(x * [[1, 0], [1, 2], [0, -1]]) + bias, by hand.
RESULT = "13 21 11 24"


@pytest.fixture
def compile_bundle(tmp_path):
    net = Net()
    product = net.MatMul(net.input(2, 3, name="gpu_0/Data"), net.constant([[1, 0], [1, 2], [0, -1]], np.float32))
    model = net.model(net.Add(net.Relu(product), net.input(2, name="191"), name="y"))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "N"
    onnx.save(model, tmp_path / "model.onnx")
    common = ("-backend=CPU", "-m", "model.onnx", "-emit-bundle=out", "-network-name=net")
    return lambda *flags, **options: run("nncc", *common, *flags, cwd=tmp_path, **options)


@pytest.mark.parametrize("compiler", ["gcc", "g++"])
def test_static_api(tmp_path, compile_bundle, compiler):
    compile_bundle("-model-input=gpu_0/Data,float,[2,3]", "-main-entry-name=infer")
    assert build_and_run(tmp_path, STATIC, "out/net.o", compiler=compiler) == f"0 64 128 192: {RESULT}"
    items = (tmp_path / "out/net.weights.txt").read_text().replace("\n", "")
    assert items == "".join(f" 0X{byte:02X}," for byte in (tmp_path / "out/net.weights.bin").read_bytes())


@pytest.mark.parametrize("compiler", ["gcc", "g++"])
def test_dynamic_api(tmp_path, compile_bundle, compiler):
    compile_bundle("-onnx-define-symbol=N,2", "-bundle-api=dynamic", "-emit-c")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["net.h", "net.o", "net.weights.bin"]
    assert build_and_run(tmp_path, DYNAMIC, "out/net.o", compiler=compiler) == f"0+6/1 64+2/1 128+4/1 {RESULT}"


def test_dynamic_api_with_32_bit_pointers(tmp_path, compile_bundle):
    flags = ("-target=arm", "-mcpu=cortex-a7", "-float-abi=hard", "-relocation-model=static", "-mabi=aapcs")
    compile_bundle("-onnx-define-symbol=N,2", "-bundle-api=dynamic", *flags)
    (tmp_path / "main.c").write_text(DYNAMIC)
    run("arm-linux-gnueabihf-gcc", "-static", "main.c", "out/net.o", cwd=tmp_path)
    assert run("qemu-arm", "a.out", cwd=tmp_path).stdout == f"0+6/1 64+2/1 128+4/1 {RESULT}"


def test_two_apis_in_one_file(tmp_path):
    net = Net()
    model = net.save(tmp_path, net.Neg(net.input(3, name="MEM_ALIGN")))
    run("nncc", "-emit-bundle=a/b", model, cwd=tmp_path)
    run("nncc", "-emit-bundle=a/b", "-bundle-api=dynamic", DIGITS, cwd=tmp_path)
    source = """#include "model.h"
        #include "digits.h"
        const uint8_t weights[MODEL_CONSTANT_MEM_SIZE] = {
        #include "model.weights.txt"
        };
        int main(void) { return MODEL_MEM_ALIGN != (int)digits_config.alignment || MODEL_MEM_ALIGN__1 != 0; }
    """
    build_and_run(tmp_path, source, "-std=c99", "-pedantic-errors", *STRICT, "-Ia/b", "a/b/model.o", "a/b/digits.o")


def test_debug_information(tmp_path, compile_bundle):
    compile_bundle("-g", "-model-input=gpu_0/Data,float,[2,3]", "-main-entry-name=infer")
    assert build_and_run(tmp_path, STATIC, "out/net.o") == f"0 64 128 192: {RESULT}"
    run("llvm-dwarfdump-19", "--verify", tmp_path / "out/net.o")
    assert "DW_TAG_subprogram" in run("llvm-dwarfdump-19", "--name=infer", tmp_path / "out/net.o").stdout


@pytest.mark.parametrize(
    ("flags", "warns", "uses_fpu"),
    [
        ("-mcpu=cortex-m7", True, False),
        ("-mcpu=cortex-m7 -float-abi=softfp", False, True),
        ("-mcpu=cortex-m7 -float-abi=soft", False, False),
        ("-mcpu=cortex-m3", False, False),
    ],
)
def test_warns_where_glow_would_use_the_fpu(tmp_path, compile_bundle, flags, warns, uses_fpu):
    result = compile_bundle("-onnx-define-symbol=N,2", "-target=arm", *flags.split())
    assert ("-float-abi=softfp" in result.stderr) == warns
    assert ("__aeabi_fadd" not in run("llvm-nm-19", tmp_path / "out/net.o").stdout) == uses_fpu


@pytest.mark.parametrize(
    ("dtype", "flag", "count"),
    [("uint8", "-emit-bundle=b", 2), ("int8", "-emit-bundle=b", 0), ("uint8", "-emit-obj", 0)],
)
def test_warns_where_glow_would_make_uint8_signed(tmp_path, dtype, flag, count):
    model = Lite(dtype)
    model.op("RELU", model.input(4))
    assert run("nncc", flag, model.save(tmp_path), cwd=tmp_path).stderr.count("stays uint8") == count


def test_dump_llvm_ir(compile_bundle):
    assert "define i32 @net(ptr" in compile_bundle("-dim", "N=1", "-model-input=191", "-dump-llvm-ir").stdout


@pytest.mark.parametrize(
    ("flag", "status", "message"),
    [
        ("-llvm-compiler=clang", 2, "Glow flag that nncc lacks; nncc runs LLVM itself"),
        ("-dump-profile=p.yaml", 2, "use nncc-run -dump-profile"),
        ("-bundle-api=both", 2, "static|dynamic"),
        ("-backend=Interpreter", 2, "emits no code"),
        ("-onnx-define-symbol=N", 2, "SYMBOL,N"),
        ("-model-input=191,float", 2, "NAME,TYPE,[SHAPE]"),
        ("-model-input=191,quaternion,[2]", 2, "NAME,TYPE,[SHAPE]"),
        ("-model-input=191,int8q,0.5,0,[2]", 1, "is int8, but the model takes float32"),
        ("-model-input=nothing", 1, "not an input"),
        ("-main-entry-name=tanh", 1, "another use in C"),
        ("-main-entry-name=net_body", 1, "another use in C"),
    ],
)
def test_refusals(tmp_path, compile_bundle, flag, status, message):
    assert message in compile_bundle("-onnx-define-symbol=N,2", flag, status=status).stderr
    assert not (tmp_path / "out").exists()
