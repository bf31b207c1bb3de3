"""Times SmolLM2 beside llama.cpp and onnxruntime, in tokens a second. export_language_model.py writes the folder.

The engines take turns, and each figure is an engine's best. All compute logits for the last token alone. llama.cpp runs
with flash attention and without, and onnxruntime with past and present in one buffer.
"""

import argparse
import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import no_telemetry  # noqa: F401
import numpy as np
import onnx
import onnxruntime
import tokenizers
from timing import NNCC, Array

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tools/python"))
import nncc

CONTEXT, PROMPT, LONG, STEPS, TEXT = 1152, 128, 1024, 8, 320
GGUF = {"q4": "q4_0.gguf", "q8": "q8_0.gguf", "f32": "f32.gguf"}


class Decoder(Protocol):
    def feed(self, start: int, tokens: Array) -> Array:
        """Put tokens at this position, in place of any that follow, and return the last one's logits."""


def decoder_inputs(start: int, tokens: Array) -> dict[str, Array]:
    total = start + len(tokens)
    mask, positions = np.ones((1, total), np.int64), np.arange(start, total)[None]
    return {"input_ids": tokens[None], "attention_mask": mask, "position_ids": positions}


def head_shape(folder: Path) -> dict[str, Any]:
    return dict(json.loads((folder / "genai_config.json").read_text())["model"]["decoder"])


class Nncc:
    def __init__(self, folder: Path, threads: int) -> None:
        dims: dict[str, Any] = {"batch_size": 1, "sequence_length": (1, PROMPT), "past_sequence_length": (0, CONTEXT)}
        if (folder / "genai_config.json").exists():
            dims |= {"kv_cache_dim": head_shape(folder)["head_size"], "total_sequence_length": (1, CONTEXT)}
        options = ["-state=present.*=past_key_values.*", "-state-type=float16", "-output-slice=logits=1:-1"]
        self.session = nncc.compile(folder / "model.onnx", dims=dims, threads=threads, options=options).session()

    def feed(self, start: int, tokens: Array) -> Array:
        self.session.truncate(start)
        feeds = decoder_inputs(start, tokens)
        return self.session.run({x.name: feeds[x.name] for x in self.session.model.inputs})[0].ravel()


class Onnxruntime:
    def __init__(self, folder: Path, threads: int, model: bytes | None = None) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self.session = onnxruntime.InferenceSession(model or folder / "model.onnx", options)
        self.binding = self.session.io_binding()
        self.binding.bind_output("logits")
        heads = head_shape(folder)
        self.caches = []
        for output in self.session.get_outputs()[1:]:
            cache = np.zeros((1, heads["num_key_value_heads"], CONTEXT, heads["head_size"]), np.float32)
            self.caches.append(onnxruntime.OrtValue.ortvalue_from_numpy(cache))
            self.binding.bind_ortvalue_input(output.name.replace("present", "past_key_values"), self.caches[-1])
            self.binding.bind_ortvalue_output(output.name, self.caches[-1])

    def feed(self, start: int, tokens: Array) -> Array:
        feeds = decoder_inputs(start, tokens)
        for name in ("input_ids", "attention_mask"):
            self.binding.bind_cpu_input(name, feeds[name])
        self.session.run_with_iobinding(self.binding)
        return np.ravel(self.binding.get_outputs()[0].numpy())


class LlamaCpp:
    def __init__(self, path: Path, threads: int, flash_attention: bool) -> None:
        import llama_cpp

        counts = {"n_ctx": CONTEXT, "n_batch": PROMPT, "n_threads": threads, "n_threads_batch": threads}
        self.llama = llama_cpp.Llama(str(path), flash_attn=flash_attention, verbose=False, **counts)
        self.last_logits: Callable[[], Any] = lambda: llama_cpp.llama_get_logits_ith(self.llama.ctx, -1)

    def feed(self, start: int, tokens: Array) -> Array:
        self.llama.n_tokens = start
        self.llama.eval(tokens.tolist())
        return np.ctypeslib.as_array(self.last_logits(), (self.llama.n_vocab(),))


def best_rates(engines: dict[str, Decoder], rounds: int, work: Callable[[Decoder], int]) -> dict[str, float]:
    rates = dict.fromkeys(engines, 0.0)
    for _ in range(rounds):
        for name, engine in engines.items():
            time.sleep(0.03)  # until the last engine's threads have stopped spinning
            start = time.perf_counter()
            tokens = work(engine)
            rates[name] = max(rates[name], tokens / (time.perf_counter() - start))
    return rates


def compare(engines: dict[str, Decoder], rounds: int) -> None:
    tokens = np.random.default_rng(0).integers(100, 20000, CONTEXT)

    def decode_at(position: int) -> Callable[[Decoder], int]:
        return lambda engine: len([engine.feed(i, tokens[i : i + 1]) for i in range(position, position + STEPS)])

    def prompt(engine: Decoder) -> int:
        engine.feed(0, tokens[:PROMPT])
        return PROMPT

    for engine in engines.values():
        for start in range(0, LONG, PROMPT):
            engine.feed(start, tokens[start : start + PROMPT])
    # From the longest to the shortest, since each forgets what follows it.
    columns = [best_rates(engines, rounds, work) for work in (decode_at(LONG), decode_at(PROMPT), prompt)][::-1]
    print(f"| Engine | Prompt of {PROMPT} | Decoding at {PROMPT} | Decoding at {LONG:,} |\n|---|--:|--:|--:|")
    for name in engines:
        print(f"| {name} | {' | '.join(f'{rates[name]:.0f}' for rates in columns)} |")
    peers = [name for name in engines if not name.startswith("nncc")]
    if peers:
        ratios = (rates["nncc"] / max(rates[name] for name in peers) for rates in columns)
        print(f"| nncc over the fastest peer | {' | '.join(f'{ratio:.2f}' for ratio in ratios)} |")


def with_float_activations(path: Path) -> bytes:
    model = onnx.load(path)
    for attribute in (attribute for node in model.graph.node for attribute in node.attribute):
        if attribute.name == "accuracy_level":
            attribute.i = 0
    return bytes(model.SerializeToString())


def mean_divergence(engine: Decoder, reference: Decoder, tokens: Array) -> float:
    """Kullback and Leibler's, after each token. The engine gets it as the last of 1 to 9, to reach all its tiles."""
    total = 0.0
    for last in range(len(tokens)):
        start = last - last % 9
        both = [reference.feed(last, tokens[last : last + 1]), engine.feed(start, tokens[start : last + 1])]
        logits = np.array(both, np.float64)
        expected, found = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
        total += np.exp(expected) @ (expected - found)
    return total / len(tokens)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--weights", choices=GGUF, default="q4")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--forms", action="store_true", help="compare optimum's form with genai's, and no peer")
    parser.add_argument(
        "--text", type=Path, help="instead of timing, compare the predictions for the start of this file"
    )
    args = parser.parse_args()
    os.environ["NNCC"] = str(NNCC)
    genai = args.folder / f"genai_{args.weights}"
    engines: dict[str, Decoder] = {"nncc": Nncc(genai, args.threads)}
    if args.text:
        tokens = tokenizers.Tokenizer.from_file(str(genai / "tokenizer.json")).encode(args.text.read_text()).ids[:TEXT]
        reference = Onnxruntime(genai, args.threads, with_float_activations(genai / "model.onnx"))
        print(f"Mean KL divergence: {mean_divergence(engines['nncc'], reference, np.array(tokens)):.4f}")
        return
    if args.forms:
        engines["nncc, optimum's form"] = Nncc(args.folder / f"optimum_{args.weights}", args.threads)
    else:
        engines["onnxruntime"] = Onnxruntime(genai, args.threads)
        for name, is_flash in (("llama.cpp", False), ("llama.cpp, flash attention", True)):
            engines[name] = LlamaCpp(args.folder / GGUF[args.weights], args.threads, is_flash)
    compare(engines, args.rounds)


if __name__ == "__main__":
    main()
