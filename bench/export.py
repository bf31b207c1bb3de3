"""Export the benchmark models, or the zoo, as NAME.onnx with sample inputs in NAME.npz.

The zoo is written by both PyTorch exporters; the default one's files end in _dynamo. It also has conversions to int8
and float16, which come with the models that they are made from.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
import torch
from conversions import CONVERTERS, original_of
from networks import BENCHMARKS, ZOO, Network

# Glow's published dump of ResNet-34 is of opset 11; transformers need a later one.
OPSETS = {"resnet34": 11}
CONVERSIONS = [
    *(f"{name}_int8" for name in ("resnet50", "mobilenet_v2", "unet", "separator", "unet3d")),
    *(f"{name}_float16" for name in ("resnet50", "mobilenet_v2", "minilm", "vit_tiny", "separator", "unet3d")),
]


def export(network: Network, path: Path, dynamo: bool) -> None:
    """Write one model and its inputs."""
    model, inputs = network
    opset = None if dynamo else OPSETS.get(path.stem, 17)
    torch.onnx.export(
        model,
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        output_names=["output"],
        opset_version=opset,
        dynamo=dynamo,
        verbose=False,
    )
    np.savez(path.with_suffix(".npz"), allow_pickle=False, **{name: x.numpy() for name, x in inputs.items()})


def provide(path: Path) -> None:
    """Export or convert the model of that name, unless it is there already."""
    if path.with_suffix(".npz").exists():
        return
    original = original_of(path)
    if original:
        provide(original)
    print(f"exporting {path}", flush=True)
    if original:
        CONVERTERS[path.stem.removeprefix(f"{original.stem}_")](original, path)
        shutil.copy(original.with_suffix(".npz"), path.with_suffix(".npz"))
    else:
        torch.manual_seed(0)
        export((BENCHMARKS | ZOO)[path.stem.removesuffix("_dynamo")](), path, path.stem.endswith("_dynamo"))


def main() -> None:
    """Export every chosen model that the folder lacks."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="only these models")
    parser.add_argument("--zoo", action="store_true")
    args = parser.parse_intermixed_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for name in args.names or ([*ZOO, *CONVERSIONS] if args.zoo else BENCHMARKS):
        provide(args.folder / f"{name}.onnx")
        if args.zoo and name in ZOO:
            provide(args.folder / f"{name}_dynamo.onnx")


if __name__ == "__main__":
    main()
