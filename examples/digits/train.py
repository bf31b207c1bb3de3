"""Train the demo's network, and write digits.onnx and samples.txt beside this script.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits", by E. Alpaydin and C. Kaynak, from the
UCI Machine Learning Repository: 1,797 pictures of 8x8 pixels, each pixel from 0 to 16. The network takes pixel / 16.
Every fourth picture, from the first, is held out as the test set.
"""

from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn

FOLDER = Path(__file__).parent
EPOCHS = 25
BATCH = 32


def network() -> nn.Module:
    """Three convolutions and a linear layer, which gives one score per digit."""

    def layer(inputs: int, outputs: int) -> nn.Module:
        return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())

    features = [layer(1, 16), layer(16, 32), nn.MaxPool2d(2), layer(32, 32), nn.MaxPool2d(2)]
    return nn.Sequential(*features, nn.Flatten(), nn.Linear(32 * 2 * 2, 10))


def train(model: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> None:
    """Fit the model, and leave it ready for inference."""
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
            optimizer.step()
        schedule.step()
    model.eval()


def main() -> None:
    """Train, report the accuracy on the test set, and export."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    digits = load_digits()
    images = torch.tensor(digits.images / 16, dtype=torch.float32).unsqueeze(1)
    labels = torch.tensor(digits.target)
    held_out = np.arange(len(images)) % 4 == 0

    model = network()
    train(model, images[~held_out], labels[~held_out])
    right = int((model(images[held_out]).argmax(1) == labels[held_out]).sum())
    print(f"{right} of {held_out.sum()} held-out pictures are classified correctly")

    torch.onnx.export(
        nn.Sequential(model, nn.Softmax(1)).eval(),
        (images[:1],),
        FOLDER / "digits.onnx",
        input_names=["image"],
        output_names=["probabilities"],
        opset_version=17,
        dynamo=False,
    )
    rows = np.column_stack([digits.target, digits.data])[held_out]
    first_of_each = np.unique(rows[:, 0], return_index=True)[1]
    np.savetxt(FOLDER / "samples.txt", rows[first_of_each], fmt="%d")


if __name__ == "__main__":
    main()
