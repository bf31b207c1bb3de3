"""Chats with SmolLM2, or another model that takes ChatML, in the form of onnxruntime-genai or of optimum.

python chat.py FOLDER        which holds model.onnx and tokenizer.json; see docs/language-models.md
"""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import nncc
import numpy as np
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

CONTEXT, PIECE, LONGEST_ANSWER = 2048, 128, 400  # in tokens


def compile_decoder(folder: Path) -> nncc.Model:
    dims: dict[str, int | tuple[int, int]] = {
        "batch_size": 1,
        "sequence_length": (1, PIECE),
        "past_sequence_length": (0, CONTEXT - 1),
    }
    if (folder / "genai_config.json").exists():
        config = json.loads((folder / "genai_config.json").read_text())
        dims |= {"kv_cache_dim": config["model"]["decoder"]["head_size"], "total_sequence_length": (1, CONTEXT)}
    return nncc.compile(
        folder / "model.onnx",
        dims=dims,
        state={"present.*": "past_key_values.*"},
        threads=min(os.cpu_count() or 1, 4),
        options=["-state-type=float16", "-output-slice=logits=1:-1"],
    )


def next_token(session: nncc.Session, tokens: list[int]) -> int:
    """Add the tokens to the session, and give the likeliest one to follow them."""
    for first in range(0, len(tokens), PIECE):
        piece = tokens[first : first + PIECE]
        total = session.length + len(piece)
        feeds = {
            "input_ids": np.array([piece], np.int64),
            "attention_mask": np.ones((1, total), np.int64),
            "position_ids": np.arange(session.length, total)[None],
        }
        (logits,) = session.run({x.name: feeds[x.name] for x in session.model.inputs})
    return int(logits.argmax())


def answer(session: nncc.Session, tokenizer: Tokenizer, question: str) -> Iterator[str]:
    """The session has the conversation so far, up to the end of the last answer's text."""
    opening = "<|im_end|>\n" if session.length else ""
    tokens = tokenizer.encode(f"{opening}<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n").ids
    stream = DecodeStream(skip_special_tokens=True)
    token = next_token(session, tokens)
    for _ in range(LONGEST_ANSWER):
        if token == tokenizer.token_to_id("<|im_end|>"):
            return
        yield stream.step(tokenizer, token) or ""  # a character may take several tokens
        token = next_token(session, [token])


def main(folder: Path) -> None:
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    session = compile_decoder(folder).session()
    print("> ", end="", flush=True)
    for line in sys.stdin:
        try:
            for text in answer(session, tokenizer, line.strip()):
                print(text, end="", flush=True)
        except nncc.SizeError:
            print("\n[The context is full. This is a new conversation.]", end="")
            session.reset()
        print("\n> ", end="", flush=True)
    print()


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
