"""An output appears whole or not at all, a failed run leaves the old one, and a command always gives the same bytes."""

import fcntl
import os
import resource
import shutil
import signal
import subprocess

import pytest
from support import BUILD, run

ACTIONS = [
    "-emit-obj",
    "-emit-c",
    "-emit-shared",
    "-emit-llvm",
    "-emit-asm",
    "-emit-obj -weights=separate",
    "-emit-bundle=.",
]


def contents(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def old(folder, monkeypatch):
    """The contents of the folder, with the outputs of an earlier run. Temporary files go there too."""
    for suffix in (".o", ".h", ".c", ".so", ".ll", ".s", ".weights", ".weights.bin"):
        (folder / f"digits{suffix}").write_text("old")
    monkeypatch.setenv("TMPDIR", str(folder))
    return contents(folder)


@pytest.mark.parametrize("action", ACTIONS)
def test_a_full_disk(folder, old, action):
    """The header fits, and the weights do not."""

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))

    result = run("nncc", *action.split(), "digits.onnx", status=1, preexec_fn=limit_files)
    assert "cannot write" in result.stderr and "File too large" in result.stderr
    assert contents(folder) == old


@pytest.mark.parametrize("action", ACTIONS)
def test_an_unwritable_folder(folder, old, action):
    as_a_user = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.geteuid() == 0 else []
    folder.chmod(0o555)
    result = run(*as_a_user, BUILD / "bin/nncc", *action.split(), "digits.onnx", status=1)
    folder.chmod(0o755)
    assert "cannot write" in result.stderr and "Permission denied" in result.stderr
    assert contents(folder) == old


def test_a_header_that_cannot_be_written_keeps_the_old_object(folder, old):
    (folder / "digits.h").unlink()
    (folder / "digits.h").mkdir()
    before = contents(folder)
    assert "digits.h" in run("nncc", "-emit-obj", "digits.onnx", status=1).stderr
    assert contents(folder) == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal(folder, old, tmp_path_factory, number):
    """The linker sends it to nncc, at which time the other outputs are written but not yet in place."""
    linker = tmp_path_factory.mktemp("bin") / "cc"
    linker.write_text(f"#!/bin/sh\nkill -{int(number)} $PPID\n")
    linker.chmod(0o755)
    options = {"env": {**os.environ, "CC": str(linker)}, "preexec_fn": lambda: signal.signal(number, signal.SIG_DFL)}
    run("nncc", "-emit-obj", "-emit-c", "-emit-shared", "digits.onnx", status=-number, **options)
    assert contents(folder) == old


def test_a_linker_that_fails(folder, old):
    assert "false" in run("nncc", "-emit-shared", "digits.onnx", status=1, env={**os.environ, "CC": "false"}).stderr
    assert contents(folder) == old


@pytest.mark.parametrize("triple", ["x86_64-pc-windows-gnu", "x86_64-unknown-freebsd", "riscv64-linux-gnu"])
def test_a_library_for_a_target_that_cc_cannot_link(folder, old, triple):
    result = run("nncc", "-emit-shared", f"-target={triple}", "-O0", "digits.onnx", status=1)
    assert "must be a C compiler for" in result.stderr
    assert contents(folder) == old


def test_temporary_names_do_not_follow_from_the_process_id(folder, tmp_path_factory):
    """Ids repeat among containers that share a folder. Here getpid is replaced, and the linker starts a second nncc."""
    tools = tmp_path_factory.mktemp("bin")
    (tools / "pid.c").write_text("int getpid(void) { return 1; }")
    run("cc", "-shared", "-o", tools / "pid.so", tools / "pid.c")
    (tools / "cc").write_text(f'{BUILD}/bin/nncc -emit-obj -O0 -name=b digits.onnx && LD_PRELOAD= cc "$@"')
    env = {**os.environ, "CC": f"sh {tools}/cc", "LD_PRELOAD": str(tools / "pid.so")}
    run("nncc", "-emit-obj", "-emit-shared", "-O0", "-name=a", "digits.onnx", env=env)
    assert all(f" T {name}_run\n" in run("nm", f"{name}.o").stdout for name in "ab")


def test_commands_take_turns_to_put_their_files_in_place(folder):
    """A lock that is never released, as under `flock . make`, only delays."""
    lock = os.open(folder, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    with subprocess.Popen([BUILD / "bin/nncc", "-emit-c", "-O0", "digits.onnx"]) as process:
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(1)
        assert process.wait(60) == 0
    os.close(lock)
    assert (folder / "digits.h").exists()


def test_a_name_that_c_cannot_hold_draws_a_warning(folder):
    shutil.copy("digits.onnx", "mod\u00e8le.onnx")
    assert "its C name is 'mod__le'" in run("nncc", "-emit-c", "-O0", "mod\u00e8le.onnx").stderr
    assert "int mod__le_run(" in (folder / "mod__le.h").read_text()
    assert run("nncc", "-emit-c", "-O0", "-name=net", "mod\u00e8le.onnx").stderr == ""


def dump_and_emit(stdout):
    command = [BUILD / "bin/nncc", "-dump-graph", "-emit-obj", "digits.onnx"]
    return subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True, check=False)


def test_a_closed_pipe(folder, old):
    reader, writer = os.pipe()
    os.close(reader)
    result = dump_and_emit(writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (-signal.SIGPIPE, "")
    assert contents(folder) == old


def test_a_full_standard_output(folder, old):
    with open("/dev/full", "w") as full:
        result = dump_and_emit(full)
    assert result.returncode == 1 and "No space left on device" in result.stderr
    assert contents(folder) == old


def test_text_for_a_closed_stream_stays_out_of_the_files(folder):
    run("nncc", "-report=page.html", "-time-passes", "digits.onnx", preexec_fn=lambda: os.close(2))
    assert "sink-transposes" not in (folder / "page.html").read_text()
    for flags in (["-report=other.html", "-dump-loops", "digits.onnx"], ["-help"], ["-version"]):
        assert "standard output" in run("nncc", *flags, status=1, preexec_fn=lambda: os.close(1)).stderr
    assert not (folder / "other.html").exists()


def test_a_link_stays_a_link(folder):
    (folder / "real.o").write_text("old")
    (folder / "digits.o").symlink_to("real.o")
    run("nncc", "-emit-obj", "digits.onnx")
    assert (folder / "digits.o").is_symlink() and (folder / "real.o").read_bytes().startswith(b"\x7fELF")


def test_two_spellings_of_a_new_file_clash(folder):
    assert "two outputs" in run("nncc", "-emit-obj", "-emit-bundle=.", "digits.onnx", status=1).stderr
    assert os.listdir(folder) == ["digits.onnx"]


def test_a_folder_takes_the_usual_names(folder):
    (folder / "out").mkdir()
    run("nncc", "-emit-c", "-o", "out/", "digits.onnx")
    run("nncc", "-emit-c", "-emit-llvm", "-name=net", "-o", "out/", "digits.onnx")
    assert sorted(os.listdir("out")) == ["digits.c", "digits.h", "net.c", "net.h", "net.ll"]


@pytest.mark.parametrize("path", ["-", "/dev/fd/1"])
def test_standard_output_may_be_appended_to_a_file(folder, path):
    (folder / "log").write_text("before\n")
    with open("log", "a") as log:
        subprocess.run([BUILD / "bin/nncc", "-emit-c", "-o", path, "digits.onnx"], stdout=log, check=True)
    text = (folder / "log").read_text()
    assert text.startswith("before\n/* Generated") and '#include "digits.h"' in text
    assert sorted(os.listdir(folder)) == ["digits.onnx", "log"]


def test_a_dump_and_an_output_share_standard_output(folder):
    command = [BUILD / "bin/nncc", "-dump-graph", "-emit-llvm", "-O0", "-o", "-", "digits.onnx"]
    with open("log", "w") as log:
        subprocess.run(command, stdout=log, check=True)
    assert (folder / "log").read_text() == run(*command).stdout


@pytest.mark.parametrize("command", ["nncc -emit-obj -o", "nncc-run -report", "nncc-run -input 1 -dump-profile"])
def test_the_model_is_never_overwritten(folder, old, command):
    assert "digits.onnx' would replace" in run(*command.split(), "./digits.onnx", "digits.onnx", status=1).stderr
    assert contents(folder) == old


def test_the_same_command_gives_the_same_bytes(folder):
    """In another folder, and with other addresses and other rubbish on the heap."""
    flags = "-emit-obj -emit-c -emit-shared -emit-llvm -emit-asm -threads=2 -dump-graph -dump-ir -dump-loops"
    results = []
    for name, rubbish in (("one", "17"), ("another", "200")):
        (folder / name).mkdir()
        shutil.copy("digits.onnx", name)
        dumps = run("nncc", *flags.split(), "digits.onnx", cwd=name, env={**os.environ, "MALLOC_PERTURB_": rubbish})
        results.append({**contents(folder / name), "dumps": dumps.stdout})
    assert [name for name in results[0] if results[0][name] != results[1][name]] == []
