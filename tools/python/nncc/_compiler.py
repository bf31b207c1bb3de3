"""Runs the nncc program to make a shared library."""

import json
import os
import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from nncc._errors import CompileError
from nncc._model import PREFIX, Model
from nncc._tensors import pack

# A size; or the least and the greatest, and perhaps the typical one.
Size = int | tuple[int, int] | tuple[int, int, int]


class Serializable(Protocol):
    """An onnx.ModelProto, without a need for the onnx package."""

    def SerializeToString(self) -> bytes: ...


def find_compiler() -> str:
    """$NNCC, or else the one in this package, or else the one on the PATH."""
    own = Path(__file__).parent / "bin" / "nncc"
    found = os.environ.get("NNCC") or (str(own) if own.exists() else shutil.which("nncc"))
    if not found:
        raise CompileError("cannot find the nncc program: install the package with pip, or set $NNCC")
    return found


def value_text(value: ArrayLike, stem: Path) -> str:
    """What -input-value takes: an array is a file, and plain numbers take the type of their input."""
    if not isinstance(value, np.ndarray | np.generic):
        return ",".join(str(int(x) if isinstance(x, bool) else x) for x in np.ravel(value).tolist())
    if value.dtype.isbuiltin == 2:  # a type of ml_dtypes, which .npy cannot name
        stem.with_suffix(".bin").write_bytes(pack(np.asarray(value)).tobytes())
        return str(stem.with_suffix(".bin"))
    np.save(stem.with_suffix(".npy"), value)
    return str(stem.with_suffix(".npy"))


def size_text(name: str, size: Size) -> str:
    if not isinstance(size, tuple | list):
        return str(size)
    if len(size) not in (2, 3):
        raise ValueError(f"the dimension {name!r} takes a size, (low, high) or (low, high, typical), not {size}")
    return ":".join([f"{size[0]}..{size[1]}", *map(str, size[2:])])


def shape_text(shape: Sequence[int | str]) -> str:
    return ",".join(map(str, shape))  # a name may hold an x


def max_size_flags(max_size: int | Mapping[str, int] | None) -> list[str]:
    if isinstance(max_size, Mapping):
        return [f"-max-size={tensor}={size}" for tensor, size in max_size.items()]
    return [] if max_size is None else [f"-max-size={max_size}"]


def check(model: bytes | Path, options: Sequence[str]) -> tuple[dict[str, Any], str]:
    """The report of -check, with the model's inputs and outputs, and the compiler's message if it would not compile."""
    data, path = (model, "/dev/stdin") if isinstance(model, bytes) else (None, str(model))
    command = [find_compiler(), *options, "-check", "-format=json", "--", path]
    result = subprocess.run(command, input=data, capture_output=True, check=False)
    report = json.loads(result.stdout or "{}")
    message = result.stderr.decode(errors="replace").replace("/dev/stdin: ", "").strip()
    if "inputs" not in report:
        raise CompileError(message or f"nncc ended with status {result.returncode}")
    return report, message


def compile(
    model: str | os.PathLike[str] | bytes | Serializable,
    *,
    dims: Mapping[str, Size] | None = None,
    max_size: int | Mapping[str, int] | None = None,
    input_shapes: Mapping[str, Sequence[int | str]] | None = None,
    input_values: Mapping[str, ArrayLike] | None = None,
    outputs: Sequence[str] | None = None,
    state: Mapping[str, str] | None = None,
    threads: int = 1,
    options: Sequence[str] = (),
) -> Model:
    """Compile a model, given as a path, as the bytes of its file or as an onnx.ModelProto.

    The keywords stand for -dim, -max-size, -input-shape, -input-value, -outputs, -state and -threads. With
    dims={"length": (1, 512)} the model takes any length in that range. `options` are further flags, such as
    "-mcpu=x86-64,x86-64-v3" for a model that is to be pickled and run on other machines.
    """
    if isinstance(options, str) or isinstance(outputs, str):
        raise TypeError("options and outputs are lists of strings")
    with tempfile.TemporaryDirectory(prefix="nncc-") as name:
        folder = Path(name)
        if not isinstance(model, str | os.PathLike):
            (folder / "model").write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
            model = folder / "model"
        flags = [f"-dim={symbol}={size_text(symbol, size)}" for symbol, size in (dims or {}).items()]
        flags += max_size_flags(max_size)
        flags += [f"-input-shape={key}={shape_text(shape)}" for key, shape in (input_shapes or {}).items()]
        for number, (key, value) in enumerate((input_values or {}).items()):
            flags.append(f"-input-value={key}={value_text(value, folder / f'value{number}')}")
        flags += [f"-outputs={','.join(outputs)}"] if outputs else []
        flags += [f"-state={output}={name}" for output, name in (state or {}).items()]
        flags += [f"-threads={threads}"] if threads != 1 else []
        library, weights = folder / "model.so", folder / "model.weights"
        command = [find_compiler(), *flags, *options, "-emit-shared", f"-name={PREFIX}", f"-o={library}", "--", model]
        result = subprocess.run(command, stderr=subprocess.PIPE, text=True, errors="replace", check=False)
        if result.returncode != 0:
            raise CompileError(result.stderr.strip() or f"nncc ended with status {result.returncode}")
        for line in result.stderr.splitlines():
            if line.startswith("nncc: warning: "):
                warnings.warn(line.removeprefix("nncc: warning: "), stacklevel=2)
        return Model(library.read_bytes(), weights.read_bytes() if weights.exists() else None)
