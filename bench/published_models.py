"""Models as their makers publish them, and inputs for each at any size."""

import argparse
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from engines import Arrays
from suite import EXPORTS

GPT2_CACHE = [f"{layer}.{part}" for layer in range(6) for part in ("key", "value")]


def sentences(batch: int, length: int) -> Arrays:
    """The first fills the length, and the others are padded."""
    random = np.random.default_rng([batch, length])
    lengths = np.append(length, random.integers(1, length + 1, batch - 1))
    mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
    words = random.integers(1000, 30000, mask.shape) * mask
    return {"input_ids": words, "attention_mask": mask, "token_type_ids": np.zeros_like(words)}


def continuation(past: int, new: int) -> Arrays:
    random = np.random.default_rng([past, new])
    return {
        "input_ids": random.integers(0, 50000, (1, new)),
        "attention_mask": np.ones((1, past + new), np.int64),
        "position_ids": np.arange(past, past + new)[None],
    } | {f"past.{part}": random.standard_normal((1, 12, past, 64), np.float32) for part in GPT2_CACHE}


def speech(tokens: int) -> Arrays:
    random = np.random.default_rng(tokens)
    return {
        "input_features": random.standard_normal((1, 80, 3000), np.float32) / 2,
        "decoder_input_ids": random.integers(0, 50000, (1, tokens)),
    }


def image(name: str, height: int, width: int) -> Arrays:
    patches = np.random.default_rng(0).random((1, 3, 24, 24), np.float32)
    return {name: patches[:, :, np.arange(height) * 24 // height].take(np.arange(width) * 24 // width, axis=3)}


@dataclass(frozen=True)
class Published:
    make_inputs: Callable[..., Arrays]
    sizes: list[tuple[int, ...]]
    quantizes_as_it_runs: bool = False
    gives_detections: bool = False
    """Their order is left out, since equal scores may come either way round."""


PUBLISHED = {
    "minilm": Published(sentences, [(1, 9), (3, 70)]),
    "minilm_quantized": Published(sentences, [(1, 9), (3, 70)], quantizes_as_it_runs=True),
    "distilgpt2": Published(continuation, [(0, 21), (50, 1)]),
    "whisper_tiny": Published(speech, [(1,), (19,)]),
    "detr_resnet50": Published(partial(image, "pixel_values"), [(224, 288), (350, 250)]),
    "dinov2_small": Published(partial(image, "pixel_values"), [(224, 224), (140, 280)]),
    "yolo_static": Published(partial(image, "images"), [(320, 320)]),
    "yolo_dynamic": Published(partial(image, "images"), [(320, 320), (256, 416)]),
    "yolo_nms": Published(partial(image, "images"), [(320, 320)], gives_detections=True),
}


def add_folder_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--folder", type=Path, default=EXPORTS / "published", help="where the models are kept")


def ensure_exported(folder: Path, names: list[str]) -> dict[str, Path]:
    """In a process of its own, so that PyTorch's threads are gone before anything is timed."""
    paths = {name: folder / f"{name}.onnx" for name in names}
    if missing := [name for name, path in paths.items() if not path.exists()]:
        script = Path(__file__).with_name("export_published.py")
        subprocess.run([sys.executable, script, folder, *missing], stdout=sys.stderr, check=True)
    return paths
