"""Export models with open dimensions, for ranges.py. The exporters write shape arithmetic each in its own way."""

import argparse
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import transformers
from huggingface_hub import hf_hub_download
from networks import BENCHMARKS, Network, Pick, whisper_encoder

TEXT = {0: "batch_size", 1: "sequence_length"}
IMAGE = {2: "height", 3: "width"}


def bert() -> Network:
    """The trained MiniLM-L6, which is a BERT, with all three of its inputs."""
    model = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    inputs = {name: torch.ones(2, 9).long() for name in ("input_ids", "attention_mask", "token_type_ids")}
    inputs["attention_mask"][1, -3:] = 0
    return Pick(model, list(inputs), "last_hidden_state").eval(), inputs


def wav2vec2() -> Network:
    """The trained wav2vec 2.0 speech recogniser."""
    model = transformers.AutoModelForCTC.from_pretrained("facebook/wav2vec2-base-960h")
    return Pick(model, ["input_values"], "logits").eval(), {"data": torch.randn(2, 2000)}


def detr() -> Network:
    """The trained DETR detector on ResNet-50."""
    model = transformers.AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    return Pick(model, ["pixel_values"], "logits").eval(), {"data": torch.randn(1, 3, 96, 128)}


def export(network: Callable[[], Network], axes: dict[int, str], path: Path, dynamo: bool = False) -> None:
    """Write a network with these axes of each input left open."""
    torch.manual_seed(0)
    model, inputs = network()
    values = tuple(inputs.values())
    if dynamo:
        shapes = {"inputs": tuple(axes for _ in inputs)}
        torch.onnx.export(model, values, path, input_names=list(inputs), dynamic_shapes=shapes, verbose=False)
    else:
        named = dict.fromkeys(inputs, axes)
        torch.onnx.export(model, values, path, input_names=list(inputs), dynamic_axes=named, dynamo=False)


def download(file: str, path: Path) -> None:
    """Fetch one of Xenova's exports of MiniLM."""
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}"), path)


WRITERS: dict[str, Callable[[Path], None]] = {
    "minilm": partial(download, "model.onnx"),
    "minilm_int8": partial(download, "model_quantized.onnx"),
    "bert_torchscript": partial(export, bert, TEXT),
    "bert_dynamo": partial(export, bert, TEXT, dynamo=True),
    "unet": partial(export, BENCHMARKS["unet"], IMAGE),
    "resnet50": partial(export, BENCHMARKS["resnet50"], {0: "batch_size"}),
    "whisper_encoder": partial(export, whisper_encoder, {0: "batch_size"}),
    "wav2vec2": partial(export, wav2vec2, TEXT),
    "detr": partial(export, detr, IMAGE),
}


def main() -> None:
    """Write every chosen model that the folder lacks."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="only these models")
    args = parser.parse_intermixed_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for name in args.names or WRITERS:
        path = args.folder / f"{name}.onnx"
        if not path.exists():
            print(f"writing {path}", flush=True)
            WRITERS[name](path)


if __name__ == "__main__":
    main()
