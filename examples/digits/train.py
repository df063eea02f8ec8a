"""Trains digits.onnx, and saves a sample that it was not trained on. Needs torch, onnx and scikit-learn.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (1998), from
the UCI Machine Learning Repository: 1,797 images of 8 x 8 pixels, each from 0 to 16.
"""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn

HERE = Path(__file__).parent
HELD_OUT = 297
SAMPLE_DIGIT = 3
SHADES = " .:*#"


def make_network() -> Any:
    def block(inputs: int, outputs: int) -> list[Any]:
        return [nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)]

    return nn.Sequential(*block(1, 16), *block(16, 32), nn.Flatten(), nn.Dropout(0.2), nn.Linear(32 * 2 * 2, 10))


def train(network: Any, images: Any, labels: Any) -> None:
    optimizer = torch.optim.AdamW(network.parameters(), lr=3e-3)
    for _ in range(30):
        for batch in torch.randperm(len(images)).split(50):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
            optimizer.step()
    network.eval()


def draw(image: Any) -> str:
    """Two characters to a pixel, since a terminal's cells are tall."""
    rows = ("".join(2 * SHADES[round(pixel * (len(SHADES) - 1))] for pixel in row) for row in image.tolist())
    return "".join(f"    {row}".rstrip() + "\n" for row in rows)


def main() -> None:
    torch.manual_seed(0)
    digits = load_digits()
    images = torch.tensor(digits.images / 16, dtype=torch.float32).unsqueeze(1)
    labels = torch.tensor(digits.target)
    network = make_network()
    train(network, images[:-HELD_OUT], labels[:-HELD_OUT])

    images, labels = images[-HELD_OUT:], labels[-HELD_OUT:]
    print(f"{int((network(images).argmax(1) == labels).sum())} of {HELD_OUT} held-out digits are read rightly")
    sample = images[labels == SAMPLE_DIGIT][:1]
    np.save(HERE / "sample.npy", sample.numpy())
    (HERE / "sample.txt").write_text(draw(sample[0, 0]))
    torch.onnx.export(
        nn.Sequential(network, nn.Softmax(1)).eval(),
        (sample,),
        HERE / "digits.onnx",
        input_names=["image"],
        output_names=["probabilities"],
        dynamic_axes={"image": {0: "batch"}, "probabilities": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )


if __name__ == "__main__":
    main()
