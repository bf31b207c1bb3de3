"""Check and time every ONNX operator by itself, beside onnxruntime and OpenVINO, at one thread.

A peer counts for a case if it runs it and agrees with the reference: onnxruntime, or else ONNX's own evaluator.
"""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import data_sizes
import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from operator_cases import CASES, RANDOM, Case
from peers import PEERS, onnxruntime_session
from timing import MAX_ERROR, Array, Engine, compile_shared, interleave, load_shared, relative_error, speedup

SLOW = 0.9
# A requantised byte may be one step off. The limit for float64 keeps out a peer that computes it in float32.
ERROR_LIMITS = {"float32": MAX_ERROR, "float64": 1e-12, "uint8": 1.5 / 255}


@dataclass
class Result:
    """One case."""

    microseconds: dict[str, float]
    speedup: float | None  # unless no peer counts
    right: bool


def reference(model: Path, inputs: Mapping[str, Array]) -> list[Array]:
    """Every output of the model."""
    try:
        return list(onnxruntime_session(model, 1).run(None, dict(inputs)))
    except Exception:  # its errors have no base class of their own
        return [np.asarray(value) for value in ReferenceEvaluator(str(model)).run(None, dict(inputs))]


def nncc_engine(model: Path, inputs: Mapping[str, Array], outputs: Sequence[Array]) -> Engine:
    """The compiled model, whether or not the data decides the shapes of its outputs."""
    library = model.with_suffix(".so")
    compile_shared(model, library)
    if "_MAX_COUNT" not in library.with_suffix(".h").read_text():
        return load_shared(library, list(inputs.values()), outputs)
    run = data_sizes.load(library)
    return lambda: run(inputs)[0]


def agrees(case: Case, actual: Array, expected: Array) -> bool:
    """Whether the output is right, within its type's rounding."""
    if case.operator in RANDOM or np.array_equal(actual, expected):
        return actual.shape == expected.shape
    return relative_error(actual, expected) <= ERROR_LIMITS.get(expected.dtype.name, 0)


def measure(case: Case, rounds: int) -> Result:
    """Compile the case, and time it between the peers that count."""
    proto, inputs = case.build()
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "case.onnx"
        onnx.save(proto, model)
        expected = reference(model, inputs)
        engines = {"nncc": nncc_engine(model, inputs, expected)}
        for name, load in PEERS.items():
            try:
                peer = load(model, inputs, 1)
                if agrees(case, peer(), expected[0]):
                    engines[name] = peer
            except Exception:  # it lacks the operator, or this form of it
                continue
    times = interleave(engines, rounds, seconds=0.005)
    peers = [name for name in PEERS if name in engines]
    medians = {name: 1e6 * statistics.median(samples) for name, samples in times.items()}
    return Result(
        medians, speedup(times, "nncc", peers) if peers else None, agrees(case, engines["nncc"](), expected[0])
    )


def main() -> None:
    """Print a line for each case, and the geometric mean; fail if an output is wrong."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these operators, such as TopK, or cases, such as TopK/sort")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    if unknown := set(args.names) - {name for case in CASES for name in (case.name, case.operator)}:
        parser.error(f"there is no case of {', '.join(sorted(unknown))}")

    engines = (*PEERS, "nncc")
    print(f"{'microseconds':32}", *(f"{name:>11}" for name in (*engines, "speed-up")))
    results = {}
    for case in CASES:
        if not args.names or case.name in args.names or case.operator in args.names:
            result = results[case.name] = measure(case, args.rounds)
            times = (
                f"{result.microseconds[name]:11.0f}" if name in result.microseconds else " " * 11 for name in engines
            )
            ratio = f"{result.speedup:11.2f}" if result.speedup else " " * 11
            print(f"{case.name:32}", *times, ratio, "" if result.right else "WRONG", flush=True)
    if ratios := {name: result.speedup for name, result in results.items() if result.speedup}:
        slow = [name for name, ratio in ratios.items() if ratio < SLOW]
        print(f"geometric mean of {len(ratios)}: {statistics.geometric_mean(ratios.values()):.2f}")
        print(f"{len(slow)} below {SLOW}:", *slow)
    sys.exit(not all(result.right for result in results.values()))


if __name__ == "__main__":
    main()
