"""Check the zoo against onnxruntime: export each model by both PyTorch exporters, compile it, run it and compare.

The error is the largest difference from onnxruntime, relative to the largest output. The compile time is that of
`nncc -emit-obj`, in processor seconds. A float32 model may have an error of 1e-3, and a conversion what conversions.py
allows it.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from conversions import allowed_error
from peers import onnxruntime_session
from timing import NNCC, relative_error

HERE = Path(__file__).resolve().parent
LARGEST_ERROR = 1e-3  # deep networks with random weights amplify rounding
LONGEST_COMPILE = 30


def run(program: str, *arguments: str | Path) -> float:
    """Run one of our programs, and return the processor time that it took."""
    before = os.times()
    subprocess.run([NNCC.with_name(program), *arguments], capture_output=True, text=True, check=True)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def reference(model: Path, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return onnxruntime's outputs by name."""
    session = onnxruntime_session(model, 1)
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, inputs), strict=True))


def measure(model: Path, scratch: Path) -> tuple[float, float, float]:
    """Return the model's error, the error that it may have, and its compile time."""
    inputs = dict(np.load(model.with_suffix(".npz")))
    flags: list[str] = []
    for number, (name, value) in enumerate(inputs.items()):
        np.save(scratch / f"input{number}.npy", value)
        flags += ["-input", f"{name}={scratch}/input{number}.npy"]
    seconds = run("nncc", model, "-emit-obj", "-o", scratch / "model.o")
    run("nncc-run", model, *flags, f"-output-dir={scratch}")
    expected = reference(model, inputs)
    errors = [relative_error(np.load(scratch / f"{name}.npy"), y) for name, y in expected.items()]
    return float(np.max(errors)), allowed_error(model, inputs, next(iter(expected.values())), LARGEST_ERROR), seconds


def check(model: Path) -> bool:
    """Print the model's row, and return whether it is within both limits."""
    try:
        with tempfile.TemporaryDirectory() as scratch:
            error, allowed, seconds = measure(model, Path(scratch))
    except subprocess.CalledProcessError as failure:
        print(f"{model.stem:32} FAILED with status {failure.returncode}\n{failure.stderr.rstrip()}", flush=True)
        return False
    passed = error <= allowed and seconds < LONGEST_COMPILE
    print(f"{model.stem:32} {error:9.1e} {seconds:8.1f} s{'' if passed else '  FAILED'}", flush=True)
    return passed


def main() -> int:
    """Export what the folder lacks, and check every chosen model."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the exported models are kept")
    parser.add_argument("names", nargs="*", help="only these models")
    parser.add_argument("--no-export", action="store_true", help="check what the folder holds; needs no PyTorch")
    args = parser.parse_intermixed_args()
    if not args.no_export:
        subprocess.run([sys.executable, HERE / "export.py", "--zoo", args.folder, *args.names], check=True)
    models = sorted(args.folder.glob("*.onnx"))
    if args.names:
        models = [model for model in models if model.stem.removesuffix("_dynamo") in args.names]
    if not models:
        parser.error(f"{args.folder} holds no such model")

    print(f"{'model':32} {'error':>9} {'compile':>10}")
    passed = sum(check(model) for model in models)
    print(f"{passed} of {len(models)} are within their errors and compile in under {LONGEST_COMPILE} s")
    return int(passed < len(models))


if __name__ == "__main__":
    sys.exit(main())
