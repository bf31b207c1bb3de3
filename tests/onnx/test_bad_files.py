"""Files that are no model, or a broken one, are refused with their cause."""

import bz2
import io
import json
import lzma
import pickle
import re
import resource
import struct
import sys
import tarfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import BUILD, Net, run


def limit_memory():
    """AddressSanitizer reserves terabytes of addresses, so it cannot start under a limit."""
    if b"__asan_init" not in (BUILD / "bin/nncc").read_bytes():
        resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))


def refusal_of(model, folder):
    folder.mkdir()
    result = run("nncc", model, "-emit-obj", status=1, cwd=folder, preexec_fn=limit_memory)
    assert not result.stdout
    assert not list(folder.iterdir())
    return result.stderr.replace(str(model), "")


def test_bad_models(tmp_path):
    run(sys.executable, "-B", Path(__file__).with_name("bad_models.py"), tmp_path)
    rows = [line.split("\t") for line in (tmp_path / "expect.tsv").read_text().splitlines()]
    assert len(rows) == 37
    for number, (file, pattern) in enumerate(rows):
        message = refusal_of(tmp_path / file, tmp_path / f"out{number}")
        assert re.search(pattern, message, re.IGNORECASE), f"{file}: {message}"


def tar_archive():
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("model.onnx"))
    return buffer.getvalue()


def npy_file():
    buffer = io.BytesIO()
    np.save(buffer, np.zeros(3))
    return buffer.getvalue()


OTHER_FILES = {
    "HDF5": b"\x89HDF\r\n\x1a\n" + bytes(64),
    "bzip2": bz2.compress(b"model"),
    "xz": lzma.compress(b"model"),
    "tar archive": tar_archive(),
    "pickle": pickle.dumps({"weight": [1.0]}, protocol=4),
    "safetensors": struct.pack("<Q", 9) + b'{"w": {}}',
    "GGUF": b"GGUF\3\0\0\0",
    "NumPy": npy_file(),
    "JSON": json.dumps({"error": "Invalid username or password."}).encode(),
    "web page": b"\xef\xbb\xbf\n  <html></html>",
    "plain text": b"Entry not found",
    "no graph": onnx.ModelProto(ir_version=8).SerializeToString(),
    "not a valid ONNX": bytes([7, 255, 3, 0, 1]),
}


@pytest.mark.parametrize("what", OTHER_FILES)
def test_says_what_a_file_is(tmp_path, what):
    (tmp_path / "net.onnx").write_bytes(OTHER_FILES[what])
    assert what in refusal_of(tmp_path / "net.onnx", tmp_path / "out")


def small_model():
    net = Net()
    return net.model(net.Relu(net.input(2)))


def test_every_truncation_is_refused(tmp_path):
    data = small_model().SerializeToString()
    for size in range(1, len(data)):
        (tmp_path / "net.onnx").write_bytes(data[:size])
        message = run("nncc", "net.onnx", "-dump-graph", status=1, cwd=tmp_path).stderr
        assert "truncated" in message or (size == 2 and "no graph" in message)


def test_a_model_that_holds_a_signature_is_still_a_model(tmp_path):
    model = small_model()
    model.producer_name = "x" * 252 + "ustar"
    assert model.SerializeToString()[257:262] == b"ustar"
    onnx.save(model, tmp_path / "net.onnx")
    assert "max" in run("nncc", tmp_path / "net.onnx", "-dump-graph").stdout


@pytest.fixture
def external(tmp_path):
    """A model in a folder of its own, with its weight in data.bin beside it."""
    net = Net()
    (tmp_path / "model").mkdir()
    path = tmp_path / "model/net.onnx"
    model = net.model(net.Add(net.input(4), net.weight(4)))
    onnx.save(model, path, save_as_external_data=True, location="data.bin", size_threshold=0)
    return path


def test_data_behind_a_link_that_leaves_the_folder(external, tmp_path):
    data = external.with_name("data.bin")
    data.symlink_to(data.rename(tmp_path / "elsewhere.bin"))
    assert "-follow-links" in run("nncc", external, "-dump-graph", status=1).stderr
    run("nncc", external, "-dump-graph", "-follow-links")


def test_data_beside_the_real_file_of_a_linked_model(external, tmp_path):
    """The layout of a download cache: links with the names, and files named by their hashes."""
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot/net.onnx").symlink_to(external)
    (tmp_path / "snapshot/data.bin").symlink_to(external.with_name("data.bin").rename(external.with_name("5e1f")))
    run("nncc", tmp_path / "snapshot/net.onnx", "-dump-graph")


def test_data_that_is_no_regular_file(external):
    external.with_name("data.bin").unlink()
    external.with_name("data.bin").mkdir()
    assert "not a regular file" in run("nncc", external, "-dump-graph", status=1).stderr


def test_data_of_length_0_has_the_size_of_its_tensor(external):
    expected = run("nncc", external, "-dump-graph").stdout
    model = onnx.load(external, load_external_data=False)
    (length,) = [entry for entry in model.graph.initializer[0].external_data if entry.key == "length"]
    length.value = "0"
    external.write_bytes(model.SerializeToString())
    assert run("nncc", external, "-dump-graph").stdout == expected
