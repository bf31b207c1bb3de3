"""The file that Model.save writes: a zip archive of a manifest, the library and any separate weights."""

import json
import os
import secrets
import zipfile
import zlib
from pathlib import Path

FORMAT, VERSION = "nncc-model", 1
MANIFEST, LIBRARY, WEIGHTS = "manifest.json", "model.so", "model.weights"
# What zipfile and json raise, depending on which bytes are wrong.
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, KeyError, TypeError, ValueError)


def write_archive(path: str | os.PathLike[str], library: bytes, weights: bytes) -> None:
    """The file appears whole or not at all, and the same model gives the same bytes."""
    manifest = json.dumps({"format": FORMAT, "version": VERSION}).encode()
    members = {MANIFEST: manifest, LIBRARY: library, WEIGHTS: weights}
    final = Path(path).resolve()
    temporary = final.with_name(f".nncc-{secrets.token_hex(8)}.tmp")
    try:
        with zipfile.ZipFile(temporary, "x") as archive:
            for name, data in members.items():
                archive.writestr(zipfile.ZipInfo(name), data)  # without today's date
        temporary.replace(final)
    finally:
        temporary.unlink(missing_ok=True)


def read_archive(path: str | os.PathLike[str]) -> tuple[bytes, bytes]:
    """The library and the weights."""
    with Path(path).open("rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            manifest = json.loads(archive.read(MANIFEST))
            if manifest["format"] != FORMAT:
                raise ValueError(f"its format is {manifest['format']!r}")
            if (version := manifest["version"]) == VERSION:
                return archive.read(LIBRARY), archive.read(WEIGHTS)
        except DAMAGE as error:
            raise ValueError(
                f"{path} is damaged, or was not written by Model.save ({error}); "
                "an ONNX or TFLite file needs nncc.compile"
            ) from error
    raise ValueError(f"{path} has version {version} of the format, and this nncc reads version {VERSION}: upgrade nncc")
