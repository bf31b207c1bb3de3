"""Times one float32 step of distilgpt2 and of Whisper-tiny's decoder beside onnxruntime, on one thread.

export_language_model.py writes the folder. nncc keeps the cache as its state, and onnxruntime is given it as inputs.
"""

import argparse
import os
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import no_telemetry  # noqa: F401
import numpy as np
import onnxruntime
from timing import MAX_ERROR, NNCC, Array, aligned_copy, interleave, relative_error, speedup

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tools/python"))
import nncc


@dataclass
class Case:
    path: str
    dims: dict[str, Any]
    past: int


def gpt2(bound: int) -> Case:
    dims = {"sequence_length": (1, 128), "past_sequence_length": (0, bound)}
    return Case("distilgpt2/model.onnx", dims, past=128)


WHISPER = {"decoder_sequence_length": 1, "past_decoder_sequence_length": (0, 447), "encoder_sequence_length": 1500}
CASES = {
    "distilgpt2": gpt2(1024),
    "distilgpt2, bound of 16,384": gpt2(16384),
    "Whisper-tiny": Case("whisper-tiny/decoder_with_past_model.onnx", WHISPER, past=24),
}


def token_at(position: int) -> dict[str, Array]:
    mask = np.ones((1, position + 1), np.int64)
    return {"input_ids": np.array([[100 + position]]), "attention_mask": mask, "position_ids": np.array([[position]])}


def first_caches(peer: onnxruntime.InferenceSession, dims: dict[str, Any]) -> dict[str, Array]:
    """The decoder's own are empty, and an encoder's are random."""
    rng = np.random.default_rng(0)
    sizes = {name: size[0] if isinstance(size, tuple) else size for name, size in dims.items()}
    shapes = {x.name: [sizes.get(size, size) for size in x.shape] for x in peer.get_inputs() if "past" in x.name}
    return {name: aligned_copy(rng.standard_normal(shape, np.float32)) for name, shape in shapes.items()}


def compare(folder: Path, name: str, rounds: int) -> None:
    case = CASES[name]
    dims = case.dims | {"batch_size": 1}
    ours = nncc.compile(folder / case.path, dims=dims, state={"present.*": "past_key_values.*"}).session()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    peer = onnxruntime.InferenceSession(folder / case.path, options)
    pasts = [y.name.replace("present", "past_key_values") for y in peer.get_outputs()[1:]]
    feeds = first_caches(peer, dims)

    def our_step(position: int) -> Array:
        ours.truncate(position)
        return ours.run({x.name: feeds[x.name] for x in ours.model.inputs})[0]

    def peer_step() -> list[Array]:
        return list(peer.run(None, {x.name: feeds[x.name] for x in peer.get_inputs()}))

    for position in range(case.past):
        feeds |= token_at(position)
        logits, *presents = peer_step()
        if not relative_error(our_step(position), logits) <= MAX_ERROR:
            sys.exit(f"{name}: the logits differ at position {position}")
        feeds |= dict(zip(pasts, presents, strict=True))
    feeds |= token_at(case.past)
    times = interleave({"nncc": lambda: our_step(case.past), "onnxruntime": lambda: peer_step()[0]}, rounds)
    cells = " | ".join(f"{statistics.median(each) * 1000:.1f}" for each in times.values())
    print(f"| {name} | {case.past} | {cells} | {speedup(times, 'nncc', ['onnxruntime']):.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=CASES)
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    os.environ["NNCC"] = str(NNCC)
    print("| Model | Tokens | nncc, ms | onnxruntime, ms | Times as fast |\n|---|--:|--:|--:|--:|")
    for name in [args.only] if args.only else CASES:
        compare(args.folder, name, args.rounds)


if __name__ == "__main__":
    main()
