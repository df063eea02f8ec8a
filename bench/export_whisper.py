"""Fetches Whisper-tiny into the given folder, and has a Piper voice speak the passage that it is to transcribe."""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np
from engines import import_onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from transformers import WhisperFeatureExtractor

REPOSITORY = "Xenova/whisper-tiny"
NETWORKS = ["encoder_model", "decoder_model_merged", "encoder_model_quantized", "decoder_model_merged_quantized"]
VOICE = ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")

# The morning train left the station at seven. It crossed a wide river, and climbed slowly into the hills.
# A small boy was looking out of the window. He counted the sheep in the fields, and the birds in the trees.
# When they reached the city, it was already dark. His mother was waiting for him with a warm coat.
SENTENCES = [
    "ðə mˈɔːɹnɪŋ tɹˈeɪn lˈɛft ðə stˈeɪʃən æt sˈɛvən.",
    "ɪt kɹˈɔst ɐ wˈaɪd ɹˈɪvɚ, ænd klˈaɪmd slˈoʊli ˌɪntʊ ðə hˈɪlz.",
    "ɐ smˈɔːl bˈɔɪ wʌz lˈʊkɪŋ ˌaʊɾəv ðə wˈɪndoʊ.",
    "hiː kˈaʊntᵻd ðə ʃˈiːp ɪnðə fˈiːldz, ænd ðə bˈɜːdz ɪnðə tɹˈiːz.",
    "wˌɛn ðeɪ ɹˈiːtʃt ðə sˈɪɾi, ɪt wʌz ɔːlɹˌɛdi dˈɑːɹk.",
    "hɪz mˈʌðɚ wʌz wˈeɪɾɪŋ fɔːɹ hˌɪm wɪð ɐ wˈɔːɹm kˈoʊt.",
]


def speak(rate: int) -> NDArray[Any]:
    repository, file = VOICE
    voice = json.loads(Path(hf_hub_download(repository, f"{file}.json")).read_text())
    run = import_onnxruntime().load(Path(hf_hub_download(repository, file)), 1)
    own_rate = voice["audio"]["sample_rate"]
    without_noise = np.array([0, 1, 0], np.float32)
    pieces = []
    for sentence in SENTENCES:
        symbols = "_".join(f"^{sentence}$")
        ids = np.array([[voice["phoneme_id_map"][symbol][0] for symbol in symbols]])
        [sound] = run({"input": ids, "input_lengths": np.array([ids.size]), "scales": without_noise}).values()
        pieces += [sound.ravel(), np.zeros(own_rate // 4)]
    waveform = np.concatenate(pieces)
    return np.asarray(np.fft.irfft(np.fft.rfft(waveform), len(waveform) * rate // own_rate) * rate / own_rate)


def export(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for file in [
        "config.json",
        "generation_config.json",
        "tokenizer.json",
        *(f"onnx/{name}.onnx" for name in NETWORKS),
    ]:
        shutil.copyfile(hf_hub_download(REPOSITORY, file), folder / Path(file).name)
    extractor = WhisperFeatureExtractor.from_pretrained(REPOSITORY)
    rate = extractor.sampling_rate
    features = extractor(speak(rate), sampling_rate=rate, return_tensors="np")["input_features"]
    np.save(folder / "features.npy", features)  # Last, so an interrupted export is made again.


if __name__ == "__main__":
    export(Path(sys.argv[1]))
