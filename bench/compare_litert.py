"""Compares nncc with LiteRT's reference kernels on whole .tflite models of one input.

Usage: compare_litert.py [-O0|-Os] MODEL...
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

NNCC_RUN = Path(__file__).resolve().parents[1] / "build/bin/nncc-run"
SAMPLES = 4


def sample(detail: dict[str, Any], seed: int) -> Any:
    """Blocks of random values: a network averages plain noise away, and would give the same result every time."""
    rng = np.random.default_rng(seed)
    shape = detail["shape"]
    data = rng.integers(0, 256, [min(size, 7) for size in shape])
    for axis, size in enumerate(shape):
        data = data.take(np.arange(size) * data.shape[axis] // size, axis)
    return (data - 128 if detail["dtype"] == np.int8 else data).astype(detail["dtype"])


def compare(model: Path, flags: list[str]) -> str:
    reference = Interpreter(str(model), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    reference.allocate_tensors()
    (source,), (result,) = reference.get_input_details(), reference.get_output_details()
    worst, largest = 0.0, 0.0
    for seed in range(SAMPLES):
        data = sample(source, seed)
        reference.set_tensor(source["index"], data)
        reference.invoke()
        expected = reference.get_tensor(result["index"]).astype(float)
        with tempfile.TemporaryDirectory() as folder:
            np.save(f"{folder}/x.npy", data)
            command = [str(NNCC_RUN), str(model), "-input", f"{folder}/x.npy", "-output-dir", f"{folder}/y", *flags]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            actual = np.load(next(Path(folder, "y").iterdir())).astype(float)
        worst, largest = np.abs(actual - expected).max(initial=worst), np.abs(expected).max(initial=largest)
    return f"| {model.name} | {np.dtype(result['dtype']).name} | {largest:.3g} | {worst:.2g} |"


def main() -> None:
    flags = [word for word in sys.argv[1:] if word.startswith("-")]
    print("| Model | Output | Largest value | Largest difference |\n|---|---|---|---|")
    for word in sys.argv[1:]:
        if word not in flags:
            print(compare(Path(word), flags), flush=True)


if __name__ == "__main__":
    main()
