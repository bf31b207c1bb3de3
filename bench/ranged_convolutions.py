"""Time convolutional networks that were compiled for a range of sizes, beside builds for each one size.

The models come from export_open.py. No typical size is given.
"""

import argparse
import resource
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from peers import onnxruntime_session
from timing import MAX_ERROR, compile_shared, interleave, load_shared, relative_error, speedup


@dataclass(frozen=True)
class Case:
    """A model's ranges, in the order of its input's axes, and the sizes to time."""

    ranges: Mapping[str, str]
    sizes: Sequence[Sequence[int]]


CASES = {
    "unet": Case({"height": "8..256", "width": "8..256"}, [(128, 160), (40, 56), (256, 256)]),
    "resnet50": Case({"batch_size": "1..8"}, [(1,), (4,), (8,)]),
}


def compile_with(model: Path, library: Path, dims: Mapping[str, object], threads: int) -> float:
    """The processor's seconds that it took."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    compile_shared(model, library, f"-threads={threads}", *(f"-dim={name}={size}" for name, size in dims.items()))
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(model: Path, case: Case, threads: int, rounds: int, folder: Path) -> bool:
    """Print a line for each size, and return whether the ranged build was right at all of them."""
    ranged_seconds = compile_with(model, folder / "ranged.so", case.ranges, threads)
    session = onnxruntime_session(model, 1)
    (declared,) = session.get_inputs()
    is_right = True
    for number, sizes in enumerate(case.sizes):
        dims = dict(zip(case.ranges, sizes, strict=True))
        fixed_seconds = compile_with(model, folder / f"fixed{number}.so", dims, threads)
        x = np.random.default_rng(number).standard_normal([dims.get(dim, dim) for dim in declared.shape], np.float32)
        expected = session.run(None, {declared.name: x})
        ranged = load_shared(folder / "ranged.so", [x], expected, threads, sizes=sizes)
        fixed = load_shared(folder / f"fixed{number}.so", [x], expected, threads)
        ratio = speedup(interleave({"ranged": ranged, "fixed": fixed}, rounds, threads), "ranged", ["fixed"])
        error = relative_error(ranged(), expected[0])
        is_right &= error <= MAX_ERROR
        print(
            f"{model.stem} at {' x '.join(map(str, sizes))}: {ratio:.2f} of the fixed build's speed,",
            f"{ranged_seconds / fixed_seconds:.1f} times its compile time, error {error:.0e}",
            flush=True,
        )
    return is_right


def main() -> None:
    """Measure each chosen model; fail if an output is wrong."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="only these models")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_intermixed_args()
    is_right = True
    for name in args.names or CASES:
        with tempfile.TemporaryDirectory() as folder:
            is_right &= measure(args.folder / f"{name}.onnx", CASES[name], args.threads, args.rounds, Path(folder))
    sys.exit(not is_right)


if __name__ == "__main__":
    main()
