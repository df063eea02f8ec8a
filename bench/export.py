"""Makes the named models of the suite, and their inputs, where they are not there yet."""

import json
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import dense_stacks
import numpy as np
import timm
import torch
import torchvision
from huggingface_hub import hf_hub_download
from networks import calibrate, export_onnx, images
from numpy.typing import NDArray
from onnxruntime import quantization
from suite import BY_NAME, EXPORTS, Entry

Arrays = dict[str, NDArray[Any]]
TOKENS = 128
PHONEMES = "ðə wˈɛðɚ ɪz fˈaɪn tədˈeɪ."


def export_network(entry: Entry, path: Path) -> Arrays:
    torch.manual_seed(0)
    network = timm.create_model(entry.source) if entry.origin == "timm" else torchvision.models.get_model(entry.source)
    calibrate(network)
    image = images(1, seed=0)
    export_onnx(network, torch.from_numpy(image), path)
    return {"input": image}


def quantize(entry: Entry, path: Path) -> Arrays:
    original = BY_NAME[entry.source]
    ensure(original)
    batches = ({"input": images(1, seed)} for seed in range(4))
    is_qdq = entry.origin == "qdq"
    quantization.quantize_static(
        original.model,
        path,
        SimpleNamespace(get_next=lambda: next(batches, None)),
        quant_format=quantization.QuantFormat.QDQ if is_qdq else quantization.QuantFormat.QOperator,
        activation_type=quantization.QuantType.QUInt8 if entry.unsigned else quantization.QuantType.QInt8,
        per_channel=True,
    )
    return dict(np.load(original.inputs))


def speech_inputs(repository: str) -> Arrays:
    """The style vector, which stands for a voice, is a random one."""
    symbols = json.loads(Path(hf_hub_download(repository, "tokenizer.json")).read_text())["model"]["vocab"]
    return {
        "input_ids": np.array([[0, *(symbols[phoneme] for phoneme in PHONEMES), 0]]),
        "style": np.random.default_rng(0).standard_normal((1, 256), np.float32) / 10,
        "speed": np.ones(1, np.float32),
    }


def download(entry: Entry, path: Path) -> Arrays:
    owner, name, file = entry.source.split("/", 2)
    shutil.copyfile(hf_hub_download(f"{owner}/{name}", file), path)
    if entry.speaks:
        return speech_inputs(f"{owner}/{name}")
    words = np.random.default_rng(0).integers(1000, 30000, (1, TOKENS))
    return {"input_ids": words, "attention_mask": np.ones_like(words), "token_type_ids": np.zeros_like(words)}


def download_piper(entry: Entry, path: Path) -> Arrays:
    """With no noise, so that every engine gives the same waveform."""
    owner, name, file = entry.source.split("/", 2)
    shutil.copyfile(hf_hub_download(f"{owner}/{name}", file), path)
    symbols = json.loads(Path(hf_hub_download(f"{owner}/{name}", f"{file}.json")).read_text())["phoneme_id_map"]
    padded = [symbols[symbol][0] for symbol in "_".join(f"^{PHONEMES}$")]
    return {"input": np.array([padded]), "input_lengths": np.array([len(padded)]), "scales": np.array([0, 1, 0], "f")}


MAKERS = {
    "torchvision": export_network,
    "timm": export_network,
    "qdq": quantize,
    "qoperator": quantize,
    "hugging face": download,
    "piper": download_piper,
    "dense": dense_stacks.write,
}


def ensure(entry: Entry) -> None:
    if entry.model.exists():
        return
    print(f"Exporting {entry.name}", file=sys.stderr, flush=True)
    EXPORTS.mkdir(parents=True, exist_ok=True)
    # The model's name appears last, so an interrupted export is made again.
    unfinished = entry.model.with_suffix(f".unfinished{entry.model.suffix}")
    np.savez(entry.inputs, allow_pickle=False, **MAKERS[entry.origin](entry, unfinished))
    unfinished.rename(entry.model)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        try:
            ensure(BY_NAME[name])
        except OSError as error:
            print(f"Could not export {name}: {error}", file=sys.stderr)
