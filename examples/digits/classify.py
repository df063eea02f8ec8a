"""Classifies the sample digit through the Python package."""

from pathlib import Path

import numpy as np

import tercel

here = Path(__file__).parent
session = tercel.Session(here / "digits.onnx")
[probabilities] = session.run({"image": np.load(here / "sample.npy")})["probabilities"]
print(f"The digit is {probabilities.argmax()}, with probability {probabilities.max():.3f}.")
