"""The examples, and nncc_add_model."""

import json
import re
import sys
import wave

import numpy as np
import onnx
import onnx.parser
import pytest
from deploy.common import EXAMPLES, cmake_build, run_firmware
from ranged import RangedNet
from support import BUILD, ROOT, Net, run

SAMPLES = EXAMPLES / "digits/samples.txt"
CLASSES = "classes: 0 1 2 3 4 5 6 7 8 9\n"


def test_classifier(tmp_path):
    cmake_build(EXAMPLES / "classifier", tmp_path)
    assert run(tmp_path / "classify", EXAMPLES / "classifier/seven.png").stdout.startswith("class 7: ")


def test_search(tmp_path):
    """A stand-in for MiniLM gives each token an axis of its own, so a score can be worked out by hand."""
    tokens = ["[UNK]", "[CLS]", "[SEP]", "cat", "##s", "sleep", "!", "dog"]
    net = RangedNet(batch_size=(1, 1), sequence_length=(1, 1))
    ids, mask, types = (net.input("batch_size", "sequence_length", below=1) for _ in range(3))
    states = net.Gather(net.constant(np.eye(len(tokens)), "f"), net.Add(net.Mul(ids, mask), types))
    net.finish(last_hidden_state=states).write(tmp_path / "model.onnx")
    (tmp_path / "vocab.txt").write_text("\n".join(tokens))
    (tmp_path / "lines.txt").write_text("dog " * 300 + "\n\ncatfish\r\nCats  sleep!\n")
    cmake_build(EXAMPLES / "search", tmp_path / "build", f"-DMODEL={tmp_path}/model.onnx")
    lines = run("build/search", "vocab.txt", "lines.txt", "cats", cwd=tmp_path).stdout.splitlines()
    assert lines[:2] == [f"{4 / (4 * 6) ** 0.5:6.3f}  Cats  sleep!", f"{2 / (4 * 3) ** 0.5:6.3f}  catfish"]
    assert [line[:6] for line in lines[2:]] == [f"{2 / (4 * (2 + 254**2)) ** 0.5:6.3f}"]


def test_two_models(tmp_path):
    cmake_build(EXAMPLES / "two_models", tmp_path)
    assert re.fullmatch(r"10 of 10 right, in [1-9]\d* tasks\n", run(tmp_path / "pipeline", SAMPLES).stdout)


def test_shrink_is_what_its_script_writes(tmp_path):
    (tmp_path / "shrink.py").write_text((EXAMPLES / "two_models/shrink.py").read_text())
    run(sys.executable, tmp_path / "shrink.py")
    assert onnx.load(tmp_path / "shrink.onnx") == onnx.load(EXAMPLES / "two_models/shrink.onnx")


def test_wasm(tmp_path):
    assert run("make", "-sf", EXAMPLES / "wasm/Makefile", f"NNCC={BUILD}/bin/nncc", cwd=tmp_path).stdout == CLASSES


def build_firmware(build, *options):
    """Returns the bytes of flash."""
    cmake_build(EXAMPLES / "firmware", build, "--toolchain", EXAMPLES / "firmware/cortex-m4.cmake", *options)
    printed = run_firmware(build / "firmware")
    assert printed.startswith(CLASSES)
    assert int(re.search(r"stack: (\d+)", printed)[1]) < 1024
    text, data, bss = map(int, run("arm-none-eabi-size", build / "firmware").stdout.splitlines()[1].split()[:3])
    assert data + bss < 24 * 1024
    return text


def test_firmware(tmp_path):
    assert build_firmware(tmp_path) < 72 * 1024


def test_int8_firmware(tmp_path):
    profile = ROOT / "tests/quantize/digits-v1.json"
    assert build_firmware(tmp_path, f"-DMODEL_OPTIONS=-load-profile={profile}") < 36 * 1024


PROJECT = """
cmake_minimum_required(VERSION 3.21)
project(client C)
find_package(nncc 0.1 REQUIRED)
nncc_add_model(kws MODEL "my model.onnx" OPTIONS ${OPTIONS})
add_executable(client client.c)
target_link_libraries(client PRIVATE kws)
"""

CLIENT = """
#include <stdio.h>
#include "kws.h"
int main(void)
{
    static _Alignas(64) char workspace[KWS_WORKSPACE_SIZE];
    float x[3] = {1, 2, 3}, y[3];
#ifdef KWS_THREADS
    int status = kws_run_parallel(x, y, workspace, nncc_pool_create(2));
#else
    int status = kws_run(x, y, workspace);
#endif
    printf("%g", y[2]);
    return status;
}
"""


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "a project"
    folder.mkdir()
    net = Net()
    model = net.model(net.Mul(net.input(3), net.constant([4, 5, 6], np.float32)))
    onnx.save(model, folder / "my model.onnx", save_as_external_data=True, location="my data", size_threshold=0)
    (folder / "CMakeLists.txt").write_text(PROJECT)
    (folder / "client.c").write_text(CLIENT)
    return folder


@pytest.mark.parametrize(("generator", "options"), [("Ninja", "-threads=2"), ("Unix Makefiles", "-emit-c;-iso-c")])
def test_rebuilds_when_external_data_changes(tmp_path, project, generator, options):
    build = tmp_path / "build"
    run("cmake", "-S", project, "-B", build, "-G", generator, f"-DCMAKE_PREFIX_PATH={BUILD}", f"-DOPTIONS={options}")
    run("cmake", "--build", build)
    assert run(build / "client").stdout == "18"
    assert "Compiling the model" not in run("cmake", "--build", build).stdout
    (project / "my data").write_bytes(np.array([4, 5, 7], np.float32).tobytes())
    run("cmake", "--build", build)
    assert run(build / "client").stdout == "21"


@pytest.mark.parametrize("triple", ["aarch64-linux-gnu", "arm-linux-gnueabihf", "riscv64-linux-gnu"])
def test_follows_a_cross_toolchain(tmp_path, project, triple):
    cross = ("-DCMAKE_SYSTEM_NAME=Linux", f"-DCMAKE_C_COMPILER={triple}-gcc", "-DCMAKE_EXE_LINKER_FLAGS=-static")
    cmake_build(project, tmp_path / "build", *cross, "-DOPTIONS=-threads=2")
    assert run(f"qemu-{triple.split('-')[0]}", tmp_path / "build/client").stdout == "18"


@pytest.mark.parametrize(
    "flags",
    ["-mcpu=cortex-m0", "-mcpu=cortex-m7 -mfloat-abi=softfp -mfpu=fpv5-sp-d16", "-mcpu=cortex-m33 -mfloat-abi=hard"],
)
def test_follows_the_flags_of_a_microcontroller(tmp_path, flags):
    """The object claims the same processor, FPU and calling convention as gcc's own."""
    firmware = EXAMPLES / "firmware"
    cmake_build(firmware, tmp_path, "--toolchain", firmware / "cortex-m4.cmake", f"-DCMAKE_C_FLAGS={flags}")
    ours, theirs = (
        re.findall(
            r"Tag_(?:CPU_arch|FP_arch|ABI_VFP_args|ABI_HardFP_use):.*", run("arm-none-eabi-readelf", "-A", path).stdout
        )
        for path in (tmp_path / "digits.nncc/digits.o", next(tmp_path.rglob("main.c.o*")))
    )
    assert ours == theirs


def test_speak(tmp_path):
    """A stand-in with a voice's interface says each id for as many samples as the id is, at a hundredth of it."""
    text = """<ir_version: 10, opset_import: ["": 21]>
    voice (int64[batch_size, phonemes] input, int64[batch_size] input_lengths, float[3] scales) => (float[] output)
    <int64 zero = {0}, int64 one = {1}, int64[1] last = {-1}, int64[4] shape = {1, 1, 1, -1}, float hundred = {100}> {
        ids = Reshape(input, last)
        total = ReduceSum <keepdims = 0> (ids)
        times = Range(zero, total, one)
        ends = CumSum(ids, zero)
        column = Unsqueeze(times, last)
        passed = GreaterOrEqual(column, ends)
        ones = Cast <to = 7> (passed)
        places = ReduceSum <keepdims = 0> (ones, last)
        said = Gather(ids, places)
        real = Cast <to = 1> (said)
        level = Div(real, hundred)
        output = Reshape(level, shape)
    }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "voice.onnx")
    settings = {
        "audio": {"sample_rate": 8000},
        "inference": {"noise_scale": 0.667, "length_scale": 1, "noise_w": 0.8},
        "phoneme_id_map": {"_": [0], "^": [1], "$": [2], ";": [3], '"': [4], "ð": [50], "a": [90]},
    }
    (tmp_path / "voice.onnx.json").write_text(json.dumps(settings))
    cmake_build(EXAMPLES / "speak", tmp_path, f"-DMODEL={tmp_path / 'voice.onnx'}")
    run(tmp_path / "speak", 'ð;"', tmp_path / "out.wav")
    with wave.open(str(tmp_path / "out.wav")) as sound:
        assert (sound.getframerate(), sound.getnchannels()) == (8000, 1)
        samples = np.frombuffer(sound.readframes(sound.getnframes()), "<i2")
    ids = np.array([1, 50, 3, 4, 2])
    assert np.allclose(samples, np.repeat(ids, ids) * 327.67, atol=1)
    for phonemes, problem in (
        ("að?", "lacks a phoneme, at '?'"),
        ("a" * 30, "sound is too"),
        (";" * 400, "text is too"),
    ):
        assert problem in run(tmp_path / "speak", phonemes, tmp_path / "out.wav", status=1).stderr
