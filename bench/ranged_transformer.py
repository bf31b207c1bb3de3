"""Time MiniLM, compiled once for a range of batches and lengths: beside its peers, and beside a build for one size.

The model comes from export_open.py. No typical size is given.
"""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from peers import onnxruntime_session, openvino_request
from ranged_convolutions import compile_with
from ranges import MAX_INT8_ERROR
from timing import MAX_ERROR, Array, Engine, interleave, load_shared, relative_error, speedup

RANGES = {"batch_size": "1..8", "sequence_length": "1..256"}
FIXED = {"batch_size": 1, "sequence_length": 128}
WIDTH = 384

Feeds = dict[str, Array]


def lengths(count: int, median: float, spread: float) -> list[int]:
    """Evenly spaced quantiles of a log-normal distribution, which the lengths of sentences follow. Shuffled."""
    normal = statistics.NormalDist(np.log(median), spread)
    quantiles = [min(round(np.exp(normal.inv_cdf((i + 0.5) / count))), 256) for i in range(count)]
    return [int(length) for length in np.random.default_rng(0).permutation(quantiles)]


def feeds_of(batch: Sequence[int]) -> Feeds:
    """Sentences of these lengths, padded to the longest."""
    mask = (np.arange(max(batch)) < np.array(batch)[:, None]).astype(np.int64)
    ids = np.random.default_rng(len(batch)).integers(1000, 30000, mask.shape) * mask
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * mask}


MIXES = {
    "24 sentences, one at a time": [[length] for length in lengths(24, 18, 0.65)],
    "the same, in batches of 8": [lengths(24, 18, 0.65)[first : first + 8] for first in (0, 8, 16)],
    "4 paragraphs, one at a time": [[length] for length in lengths(4, 110, 0.6)],
}


def in_turn(engines: Sequence[Engine]) -> Engine:
    """Runs them all, and returns the last result."""
    return lambda: [engine() for engine in engines][-1]


def load(library: Path, feeds: Feeds, threads: int, is_ranged: bool = True) -> Engine:
    """An engine for one batch."""
    shape = feeds["input_ids"].shape
    output = np.zeros((*shape, WIDTH), np.float32)
    return load_shared(library, list(feeds.values()), [output], threads, sizes=shape if is_ranged else ())


def peers_of(model: Path, threads: int) -> dict[str, Callable[[Feeds], Engine]]:
    """Each takes any shape, as the ranged build does."""
    session, request = onnxruntime_session(model, threads), openvino_request(model, threads)
    return {
        "onnxruntime": lambda feeds: lambda: session.run(None, feeds)[0],
        "OpenVINO": lambda feeds: lambda: request.infer(feeds, share_inputs=True, share_outputs=True)[0],
    }


def main() -> None:
    """Print a row for each mix of lengths, and the comparison with the fixed build; fail if an output is wrong."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    peers = peers_of(args.model, args.threads)
    errors = []
    with tempfile.TemporaryDirectory() as folder:
        ranged, fixed = Path(folder) / "ranged.so", Path(folder) / "fixed.so"
        seconds = compile_with(args.model, ranged, RANGES, args.threads)
        slowdown = seconds / compile_with(args.model, fixed, FIXED, args.threads)
        print(f"| Mix | {' | '.join(f'{name}, ms' for name in (*peers, 'nncc'))} | Speed-up |\n|---{'|--:' * 4}|")
        for name, batches in MIXES.items():
            mix = [feeds_of(batch) for batch in batches]
            each = {peer: [engine_for(feeds) for feeds in mix] for peer, engine_for in peers.items()}
            each["nncc"] = [load(ranged, feeds, args.threads) for feeds in mix]
            errors += [
                relative_error(own(), theirs()) for own, theirs in zip(each["nncc"], each["onnxruntime"], strict=True)
            ]
            times = interleave({key: in_turn(engines) for key, engines in each.items()}, args.rounds, args.threads)
            medians = " | ".join(f"{1e3 * statistics.median(samples):.0f}" for samples in times.values())
            print(f"| {name} | {medians} | {speedup(times, 'nncc', list(peers)):.2f} |", flush=True)

        feeds = feeds_of([FIXED["sequence_length"]])
        builds = {"ranged": load(ranged, feeds, args.threads), "fixed": load(fixed, feeds, args.threads, False)}
        share = speedup(interleave(builds, args.rounds, args.threads), "ranged", ["fixed"])
        print(f"\nAt 128 tokens: {share:.2f} of the fixed build's speed, {slowdown:.1f} times its compile time.")
        print(f"The library has {ranged.stat().st_size / 1e6:.1f} MB, and its error is {np.max(errors):.0e}.")
    sys.exit(not np.max(errors) <= (MAX_INT8_ERROR if args.model.stem.endswith("int8") else MAX_ERROR))


if __name__ == "__main__":
    main()
