"""Quantises an ImageNet classifier with nncc and with onnxruntime, and compares both with its float outputs.

Needs scikit-image for its photographs. Usage: quantize_accuracy.py MODEL.onnx
"""

import ctypes
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import no_telemetry  # noqa: F401
import numpy as np
import onnxruntime
from onnxruntime import quantization
from photos import crops

PROGRAMS = Path(__file__).resolve().parents[1] / "build/bin"
CALIBRATION_PICTURES, EVALUATION_PICTURES = 48, 96


def pictures(which: str, count: int) -> Any:
    """As [count, 1, 3, 224, 224], with ImageNet's mean and deviation."""
    normal = (crops(which, count) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return np.ascontiguousarray(normal.transpose(0, 3, 1, 2)[:, None], np.float32)


def run_onnxruntime(model: Path, samples: Any) -> Any:
    """With its optimiser off, which runs a quantised model as it is written: its AVX2 kernels would saturate."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(str(model), options)
    return np.concatenate([session.run(None, {session.get_inputs()[0].name: x})[0] for x in samples])


class Reader:
    def __init__(self, model: Path, samples: Any) -> None:
        name = onnxruntime.InferenceSession(str(model)).get_inputs()[0].name
        self.feeds = iter([{name: x} for x in samples])

    def get_next(self) -> Any:
        return next(self.feeds, None)


def quantize_with_onnxruntime(model: Path, result: Path, samples: Any, method: str, per_channel: bool) -> None:
    quantization.quantize_static(
        model,
        result,
        Reader(model, samples),
        per_channel=per_channel,
        calibrate_method=quantization.CalibrationMethod[method],
    )


def nncc(program: str, *arguments: object) -> None:
    subprocess.run([str(PROGRAMS / program), *map(str, arguments)], check=True)


def weight_bytes(model: Path, folder: Path, *flags: str) -> int:
    """Without Winograd, which would make the float weights larger than the model's own."""
    nncc("nncc", model, "-emit-obj", "-weights=separate", "-no-winograd", "-o", folder / "net.o", *flags)
    return (folder / "net.weights").stat().st_size


def run_nncc(model: Path, library: Path, samples: Any, classes: int, *flags: str) -> Any:
    nncc("nncc", model, "-emit-shared", "-name=net", "-o", library, *flags)
    size = int(library.with_suffix(".h").read_text().split("NET_WORKSPACE_SIZE ")[1].split()[0])
    workspace = np.empty(size + 64, np.uint8)
    results = np.empty((len(samples), classes), np.float32)
    run = ctypes.CDLL(str(library)).net_run
    for x, y in zip(samples, results, strict=True):
        addresses = (x.ctypes.data, y.ctypes.data, -(-workspace.ctypes.data // 64) * 64)
        if run(*map(ctypes.c_void_p, addresses)):
            sys.exit("the run failed")
    return results


def print_row(title: str, results: Any, exact: Any) -> None:
    error = np.linalg.norm(results - exact) / np.linalg.norm(exact)
    same = np.sum(results.argmax(1) == exact.argmax(1))
    print(f"| {title} | {error:.2%} | {np.abs(results - exact).max():.2f} | {same} of {len(exact)} |", flush=True)


def compare(model: Path, folder: Path) -> None:
    calibration, evaluation = pictures("calibration", CALIBRATION_PICTURES), pictures("evaluation", EVALUATION_PICTURES)
    exact = run_onnxruntime(model, evaluation)
    (folder / "samples").mkdir()
    for number, sample in enumerate(calibration):
        np.save(folder / f"samples/{number:03}.npy", sample)
    nncc("nncc-run", model, "-input", folder / "samples", f"-dump-profile={folder}/profile.json")
    load = f"-load-profile={folder}/profile.json"

    print("| Quantiser | Relative error | Largest error | Same best class |\n|---|---|---|---|")
    for method in ("minmax", "histogram"):
        flag = f"-calibration={method}"
        print_row(
            f"nncc, {method}", run_nncc(model, folder / f"{method}.so", evaluation, exact.shape[1], load, flag), exact
        )
    for method, per_channel in (("MinMax", False), ("MinMax", True), ("Percentile", True)):
        quantize_with_onnxruntime(model, folder / "int8.onnx", calibration, method, per_channel)
        title = f"onnxruntime, {method}, per {'channel' if per_channel else 'tensor'}"
        print_row(title, run_onnxruntime(folder / "int8.onnx", evaluation), exact)
    small, large = weight_bytes(model, folder, load), weight_bytes(model, folder)
    print(f"\nWeights: {small:,} of {large:,} bytes, {small / large:.1%}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        compare(Path(sys.argv[1]), Path(scratch))
