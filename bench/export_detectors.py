"""Export torchvision's detectors whole, with their post-processing, as NAME.onnx with three pictures in NAME.npz.

Their weights are seeded. Left at that, a detector gives every box the same score. So the normalisations are fitted to
a photograph, and the class scores are spread until a few of its boxes stand out. The blank picture then has none.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from photos import crops
from torch import nn
from torchvision.models import detection

CLASSES = 91
Layers = list[nn.Conv2d | nn.Linear]


def fit_normalizations(model: nn.Module, picture: torch.Tensor) -> None:
    """Give each BatchNorm the statistics of the picture and its mirror image."""
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.train()
    model([picture, picture.flip(2)])
    model.eval()


def blank_like(picture: torch.Tensor) -> torch.Tensor:
    """Its mean colour all over."""
    return picture.mean((1, 2), keepdim=True).expand_as(picture).clone()


def outputs_of(model: nn.Module, picture: torch.Tensor, layers: Layers) -> list[torch.Tensor]:
    """Those of each layer, with a row for each of its channels."""
    seen: dict[nn.Module, torch.Tensor] = {}
    hooks = [layer.register_forward_hook(lambda layer, _, scores: seen.update({layer: scores})) for layer in layers]
    model([picture])
    for hook in hooks:
        hook.remove()
    return [seen[layer].transpose(0, 1).flatten(1) for layer in layers]


def spread(model: nn.Module, picture: torch.Tensor, layers: Layers, passing: float) -> None:
    """Scale the layers that score classes, and favour the background until only this share of scores beats it."""
    for layer, scores in zip(layers, outputs_of(model, picture, layers), strict=True):
        assert layer.bias is not None
        means = scores.mean(1)
        gain = 4 / (scores - means[:, None]).std().clamp(min=1e-3 * scores.abs().max())
        layer.weight *= gain
        layer.bias.copy_((layer.bias - means) * gain)
        layer.bias[::CLASSES] += max(np.quantile((scores - means[:, None]) * gain, 1 - passing), 12)


def ssdlite(picture: torch.Tensor) -> nn.Module:
    """SSDlite on MobileNetV3, at 320 by 320."""
    model: nn.Module = detection.ssdlite320_mobilenet_v3_large(weights_backbone=None).eval()
    heads = [block[-1] for block in model.get_submodule("head.classification_head.module_list").children()]
    fit_normalizations(model, picture)
    spread(model, picture, heads, 1e-4)
    # It keeps scores down to 0.001, which is 7 less than the background's before the softmax.
    for head, scores in zip(heads, outputs_of(model, blank_like(picture), heads), strict=True):
        by_class = scores.unflatten(0, (-1, CLASSES))
        head.bias[::CLASSES] += (by_class[:, 1:].amax(1) - by_class[:, 0] + 8).amax(1).clamp(min=0)
    return model


def rcnn(build: Callable[..., nn.Module], picture: torch.Tensor) -> nn.Module:
    """An R-CNN on ResNet-50 with a feature pyramid. It resizes the picture to 800 on its shorter side."""
    model = build(weights_backbone=None).eval()
    fit_normalizations(model, picture)
    scorer = model.get_submodule("roi_heads.box_predictor.cls_score")
    assert isinstance(scorer, nn.Linear)
    spread(model, picture, [scorer], 1e-4)
    return model


DETECTORS: dict[str, Callable[[torch.Tensor], nn.Module]] = {
    "ssdlite": ssdlite,
    "faster_rcnn": lambda picture: rcnn(detection.fasterrcnn_resnet50_fpn, picture),
    "mask_rcnn": lambda picture: rcnn(detection.maskrcnn_resnet50_fpn, picture),
}


def main() -> None:
    """Export every chosen detector that the folder lacks."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="only these models")
    parser.add_argument("--opset", type=int, default=17)
    args = parser.parse_intermixed_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    photos = (crops("evaluation", 2, 320).transpose(0, 3, 1, 2) / 255).astype(np.float32)
    for name in args.names or DETECTORS:
        path = args.folder / f"{name}.onnx"
        if path.with_suffix(".npz").exists():
            continue
        print(f"exporting {path}", flush=True)
        torch.manual_seed(0)
        picture = torch.from_numpy(photos[1].copy())
        with torch.no_grad():
            model = DETECTORS[name](picture)
            torch.onnx.export(model, ([picture],), path, input_names=["image"], opset_version=args.opset, dynamo=False)
        np.savez(path.with_suffix(".npz"), fitted=photos[1], other=photos[0], blank=blank_like(picture).numpy())


if __name__ == "__main__":
    main()
