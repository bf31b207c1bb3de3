"""Export the benchmark models, or the zoo, as NAME.onnx with sample inputs in NAME.npz.

The zoo is written by both PyTorch exporters; the default one's files end in _dynamo.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from networks import BENCHMARKS, ZOO, Network

# Glow's published dump of ResNet-34 is of opset 11; transformers need a later one.
OPSETS = {"resnet34": 11}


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


def main() -> None:
    """Export every chosen model that the folder lacks."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="only these models")
    parser.add_argument("--zoo", action="store_true")
    args = parser.parse_intermixed_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    networks = ZOO if args.zoo else BENCHMARKS
    for name in args.names or networks:
        for dynamo in (False, True) if args.zoo else (False,):
            path = args.folder / f"{name}{'_dynamo' if dynamo else ''}.onnx"
            if not path.with_suffix(".npz").exists():
                print(f"exporting {path}", flush=True)
                torch.manual_seed(0)
                export(networks[name](), path, dynamo)


if __name__ == "__main__":
    main()
