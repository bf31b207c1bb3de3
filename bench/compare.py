"""Time nncc beside onnxruntime and OpenVINO on a folder from export.py, check the outputs, and print a table."""

import argparse
import functools
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from chart import draw_speedups
from conversions import allowed_error
from peers import PEERS, openvino_engine
from timing import MAX_ERROR, compile_shared, interleave, load_shared, relative_error, speedup


@dataclass
class Result:
    """One model at one number of threads."""

    milliseconds: dict[str, float]
    speedup: float
    error: float
    openvino_error: float
    allowed_error: float
    compile_seconds: float


def measure(model: Path, threads: int, rounds: int, precision: str = "f32") -> Result:
    """Compile the model, and time it between its peers. onnxruntime has no bfloat16 mode, and gives the reference."""
    inputs = dict(np.load(model.with_suffix(".npz")))
    peers = PEERS | {"OpenVINO": functools.partial(openvino_engine, precision=precision)}
    engines = {name: peer(model, inputs, threads) for name, peer in peers.items()}
    expected = engines["onnxruntime"]()
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / "net.so"
        flags = [f"-threads={threads}"] if threads > 1 else []
        seconds = compile_shared(model, library, *flags, *([] if precision == "f32" else [f"-precision={precision}"]))
        engines["nncc"] = load_shared(library, list(inputs.values()), [expected], threads)
        times = interleave(engines, rounds, threads)
        error, openvino_error = (relative_error(engines[name](), expected) for name in ("nncc", "OpenVINO"))
    allowed = allowed_error(model, inputs, expected, MAX_ERROR)
    # The largest of many roundings' effects is a matter of chance, within a factor of about two.
    if precision == "bf16":
        allowed = max(allowed, 2 * openvino_error)
    medians = {name: 1e3 * statistics.median(samples) for name, samples in times.items()}
    return Result(medians, speedup(times, "nncc", list(PEERS)), error, openvino_error, allowed, seconds)


def main() -> None:
    """Print one row for each model and number of threads; fail if an output is wrong."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="only these models")
    parser.add_argument("--threads", type=int, action="append", help="repeatable; by default 1 and 2")
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--precision", choices=("f32", "bf16"), default="f32", help="of nncc and of OpenVINO")
    parser.add_argument("--chart", type=Path, help="draw the speed-ups into this file")
    args = parser.parse_intermixed_args()
    models = [args.folder / f"{name}.onnx" for name in args.names] or sorted(args.folder.glob("*.onnx"))

    errors = ["Error", "OpenVINO's error"] if args.precision == "bf16" else ["Error"]
    columns = ["Model", "Threads", *(f"{name}, ms" for name in (*PEERS, "nncc")), "Speed-up", *errors, "Compile, s"]
    print(f"| {' | '.join(columns)} |\n|---{'|--:' * (len(columns) - 1)}|")
    speedups: dict[int, dict[str, float]] = {}
    wrong = []
    for threads in args.threads or (1, 2):
        for model in models:
            result = measure(model, threads, args.rounds, args.precision)
            speedups.setdefault(threads, {})[model.stem] = result.speedup
            times = " | ".join(
                f"{value:.3g}" if value < 100 else f"{value:.0f}" for value in result.milliseconds.values()
            )
            error = f"{result.error:.1e} | {result.openvino_error:.1e}" if len(errors) > 1 else f"{result.error:.0e}"
            figures = f"{result.speedup:.2f} | {error} | {result.compile_seconds:.1f}"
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
