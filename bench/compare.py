"""Time nncc beside onnxruntime and OpenVINO on a folder from export.py, check the outputs, and print a table."""

import argparse
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from chart import draw_speedups
from conversions import allowed_error
from peers import PEERS
from timing import MAX_ERROR, compile_shared, interleave, load_shared, relative_error, speedup


@dataclass
class Result:
    """One model at one number of threads."""

    milliseconds: dict[str, float]
    speedup: float
    error: float
    allowed_error: float
    compile_seconds: float


def measure(model: Path, threads: int, rounds: int) -> Result:
    """Compile the model, and time it between its peers."""
    inputs = dict(np.load(model.with_suffix(".npz")))
    engines = {name: peer(model, inputs, threads) for name, peer in PEERS.items()}
    expected = engines["onnxruntime"]()
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / "net.so"
        seconds = compile_shared(model, library, *([f"-threads={threads}"] if threads > 1 else []))
        engines["nncc"] = load_shared(library, list(inputs.values()), [expected], threads)
        times = interleave(engines, rounds, threads)
        error = relative_error(engines["nncc"](), expected)
    medians = {name: 1e3 * statistics.median(samples) for name, samples in times.items()}
    return Result(
        medians, speedup(times, "nncc", list(PEERS)), error, allowed_error(model, inputs, expected, MAX_ERROR), seconds
    )


def main() -> None:
    """Print one row for each model and number of threads; fail if an output is wrong."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="only these models")
    parser.add_argument("--threads", type=int, action="append", help="repeatable; by default 1 and 2")
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--chart", type=Path, help="draw the speed-ups into this file")
    args = parser.parse_intermixed_args()
    models = [args.folder / f"{name}.onnx" for name in args.names] or sorted(args.folder.glob("*.onnx"))

    columns = ["Model", "Threads", *(f"{name}, ms" for name in (*PEERS, "nncc")), "Speed-up", "Error", "Compile, s"]
    print(f"| {' | '.join(columns)} |\n|---{'|--:' * (len(columns) - 1)}|")
    speedups: dict[int, dict[str, float]] = {}
    wrong = []
    for threads in args.threads or (1, 2):
        for model in models:
            result = measure(model, threads, args.rounds)
            speedups.setdefault(threads, {})[model.stem] = result.speedup
            times = " | ".join(
                f"{value:.3g}" if value < 100 else f"{value:.0f}" for value in result.milliseconds.values()
            )
            figures = f"{result.speedup:.2f} | {result.error:.0e} | {result.compile_seconds:.1f}"
            print(f"| {model.stem} | {threads} | {times} | {figures} |", flush=True)
            if not result.error <= result.allowed_error:
                wrong.append(model.stem)
    for threads, ratios in speedups.items():
        print(f"\nGeometric mean at {threads} thread(s): {statistics.geometric_mean(ratios.values()):.2f}")
    if args.chart:
        draw_speedups(speedups, args.chart)
    if wrong:
        sys.exit(f"outputs differ from onnxruntime's: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
