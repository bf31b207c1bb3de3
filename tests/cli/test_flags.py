"""The command line that the three programs share: spellings, help, streams and exit statuses."""

import json
import os
import platform
import pty
import re
import subprocess

import onnx
import pytest
from support import BUILD, ROOT, Net, run

PROGRAMS = ["nncc", "nncc-run", "nncc-test"]
pytestmark = pytest.mark.usefixtures("folder")


@pytest.mark.parametrize("program", PROGRAMS)
def test_help_and_version(program):
    result = run(program, "-help")
    assert result.stdout.startswith(f"Usage: {program} ") and result.stderr == ""
    assert f"Examples:\n  {program} " in result.stdout
    for flag in ("model", "dim", "input-shape", "input-value", "outputs"):
        assert re.search(rf"^  -{flag}[ =]", result.stdout, re.MULTILINE)
    assert run(program, "--help").stdout == run(program, "-h").stdout == result.stdout
    assert re.fullmatch(rf"{program} \d+\.\d+\.\d+ \(LLVM 19\.\d+\.\d+\)\n", run(program, "-version").stdout)


def test_spellings_agree():
    expected = run("nncc", "-dump-ir", "-backend=CPU", "digits.onnx").stdout
    for words in (
        "--dump-ir --backend CPU --model=digits.onnx",
        "digits.onnx -backend cpu -dump-ir=true",
        "-dump-ir -backend=CPU -- digits.onnx",
    ):
        assert run("nncc", *words.split()).stdout == expected
    assert run("nncc", "-dump-ir", "digits.onnx").stdout != expected


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("nncc", "model"),
        ("nncc-run", "model"),
        ("nncc-test", "no path"),
        ("nncc digits.onnx", "nothing to do"),
        ("nncc -dump-ir digits.onnx digits.onnx", "model"),
        ("nncc -emit-ob digits.onnx", "did you mean '-emit-obj'?"),
        ("nncc-run -bnch digits.onnx", "did you mean '-bench'?"),
        ("nncc-test -rtoll=1 .", "did you mean '-rtol'?"),
        ("nncc -zzzzzzzzzz digits.onnx", "unknown flag '-zzzzzzzzzz'\n"),
        ("nncc -emit-obj digits.onnx -o", "-o takes PATH"),
        ("nncc -emit-llvm -emit-asm -o - digits.onnx", "only one kind of output"),
        ("nncc -emit-obj=yes digits.onnx", "takes no value"),
        ("nncc -emit-obj -threads=0 digits.onnx", "-threads takes N, not '0'"),
        ("nncc -emit-obj -threads=1025 digits.onnx", "past the limit of 1024"),
        ("nncc -emit-obj -dim batch digits.onnx", "-dim takes SYMBOL=N"),
        ("nncc -dump-ir -backend=GPU digits.onnx", "Interpreter|CPU"),
        ("nncc -emit-obj -backend=Interpreter digits.onnx", "-O0"),
        ("nncc-test -rtol=-1 .", "-rtol takes"),
        ("nncc -emit-obj -mcpu=absent digits.onnx", "unknown CPU"),
        ("nncc-run -mcpu=absent digits.onnx", "unknown CPU"),
        ("nncc-test -mcpu=absent .", "unknown CPU"),
        ("nncc -print-after=absent digits.onnx", "simplify"),
    ],
)
def test_wrong_usage_gives_status_2(folder, command, message):
    result = run(*command.split(), status=2)
    assert message in result.stderr and result.stdout == ""
    assert os.listdir(folder) == ["digits.onnx"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("nncc -emit-obj absent.onnx", "absent.onnx"),
        ("nncc -emit-obj .", "directory"),
        ("nncc -emit-obj -outputs=absent digits.onnx", "absent"),
        ("nncc -emit-obj -input-shape image=1x3x8x8 digits.onnx", "(Conv)"),
        ("nncc -emit-obj -o absent/digits.o digits.onnx", "absent/digits."),
        ("nncc-run digits.onnx -input absent.npy", "absent.npy"),
        ("nncc-test .", "model.onnx"),
    ],
)
def test_a_refusal_gives_status_1(folder, command, message):
    result = run(*command.split(), status=1)
    assert result.stderr.startswith(f"{command.split()[0]}: error: ") and message in result.stderr
    assert result.stdout == "" and os.listdir(folder) == ["digits.onnx"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names features of x86")
def test_code_for_another_processor_is_not_run():
    """No processor has both: XOP ended before AVX-512 began."""
    result = run("nncc-run", "-O0", "-mattr=+xop,+avx512f", "-input=1", "digits.onnx", status=1)
    assert "this processor lacks" in result.stderr


def test_actions_combine(folder):
    result = run(
        "nncc", "-dump-graph", "-dump-ir", "-dump-loops", "-emit-obj", "-emit-llvm", "-emit-asm", "digits.onnx"
    )
    assert result.stdout.startswith("graph(%image: f32[1,1,8,8]) {\n") and "\ndeclare {\n" in result.stdout
    assert "splat @out" not in result.stdout, "with an output, a dump shows the fused program"
    assert sorted(path.suffix for path in folder.iterdir()) == [".h", ".ll", ".o", ".onnx", ".s"]
    assert result.stderr == ""


def test_calibration_combines_with_the_other_actions(folder):
    result = run("nncc-run", "-input=1", "-dump-profile=p.json", "-top=1", "-output-dir=.", "digits.onnx")
    assert "probability" in result.stdout
    assert sorted(os.listdir(folder)) == ["digits.onnx", "p.json", "probabilities.npy"]


@pytest.mark.parametrize("flags", [["-emit-c"], ["-emit-c", "-iso-c"]])
def test_check_gives_the_sizes_of_the_c_that_is_emitted(folder, flags):
    profile = ROOT / "tests/quantize/digits-v1.json"
    model = ["-target=x86_64", "-mcpu=cascadelake", f"-load-profile={profile}", "-weights=separate", "digits.onnx"]
    sizes = json.loads(run("nncc", "-check", "-format=json", *flags, *model).stdout)
    assert f"WORKSPACE_SIZE {sizes['workspace_bytes']} " in (folder / "digits.h").read_text()
    assert sizes["weight_bytes"] == (folder / "digits.weights").stat().st_size
    if "-iso-c" in flags:
        assert json.loads(run("nncc", "-check", "-format=json", "-iso-c", *model).stdout) == sizes


def test_check_knows_that_huge_weights_do_not_link(folder):
    """The file is one hole, and takes no room."""
    net = Net()
    table = onnx.TensorProto(name="table", data_type=onnx.TensorProto.FLOAT, dims=[1 << 19, 1 << 10])
    table.data_location = onnx.TensorProto.EXTERNAL
    table.external_data.add(key="location", value="table.bin")
    net.weights.append(table)
    (folder / "huge.onnx").write_bytes(net.model(net.Gather("table", net.feed([0]))).SerializeToString())
    with open("table.bin", "wb") as data:
        data.truncate(1 << 31)
    assert "-weights=separate" in run("nncc", "-check", "huge.onnx", status=1).stdout


def test_a_model_from_a_pipe_serves_every_action(folder):
    result = run("sh", "-c", 'cat digits.onnx | "$0" -check -emit-c /dev/stdin', BUILD / "bin/nncc")
    assert "compiles for" in result.stdout and (folder / "stdin.c").exists()


def test_an_input_from_a_pipe_gives_its_size_and_its_values():
    net = Net()
    model = net.model(net.Neg(net.input(1)))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "n"
    onnx.save(model, "neg.onnx")
    assert "[-1 -2 -3]" in run("nncc-run", "neg.onnx", "-input", "x0=/dev/stdin", input="1 2 3").stdout


def test_logs_go_to_standard_error():
    result = run("nncc", "-verbose", "-time-passes", "-print-after=fold", "digits.onnx")
    assert "Conv" in result.stderr and re.search(r"\d ms  sink-transposes\n", result.stderr)
    assert result.stdout.startswith("// after fold\ngraph(") and " ms " not in result.stdout
    everything = run("nncc", "-print-after=all", "-backend=CPU", "digits.onnx").stdout
    assert {"cse", "fuse", "lower", "assign-offsets"} <= set(re.findall(r"// after (\S+)", everything))


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colour_is_for_terminals(no_color, coloured):
    ours, theirs = pty.openpty()
    subprocess.run([BUILD / "bin/nncc"], stderr=theirs, env={**os.environ, "NO_COLOR": no_color}, check=False)
    text = os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert b"error:" in text and (b"\x1b[" in text) == coloured


def test_arguments_stay_text():
    assert (
        "\x1b"
        not in run("nncc", "-dump-ir", "\x1b[2J.onnx", status=1).stderr + run("nncc", "-\x1b[2J", status=2).stderr
    )
