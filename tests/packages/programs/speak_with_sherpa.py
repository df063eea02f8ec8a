import json
import pickle
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import sherpa_onnx
from huggingface_hub import hf_hub_download
from piper.phonemize_espeak import EspeakPhonemizer

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

# sherpa-onnx reads a Piper voice's settings from the model's metadata, and its phonemes from a text file.
if not Path("voice.onnx").exists():
    settings = json.loads(Path(hf_hub_download("rhasspy/piper-voices", f"{VOICE}.json")).read_text())
    Path("tokens.txt").write_text("".join(f"{name} {ids[0]}\n" for name, ids in settings["phoneme_id_map"].items()))
    model = onnx.load(hf_hub_download("rhasspy/piper-voices", VOICE))
    metadata = {"model_type": "vits", "comment": "piper", "language": "English", "has_espeak": "1", "n_speakers": "1"}
    metadata |= {"voice": settings["espeak"]["voice"], "sample_rate": str(settings["audio"]["sample_rate"])}
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, "voice.onnx")

vits = sherpa_onnx.OfflineTtsVitsModelConfig(model="voice.onnx", tokens="tokens.txt", noise_scale=0, noise_scale_w=0)
speaker = sherpa_onnx.OfflineTts(sherpa_onnx.OfflineTtsConfig(sherpa_onnx.OfflineTtsModelConfig(vits=vits)))
text = "The weather is fine today. Tomorrow it will rain along the whole coast. Take a coat, if you go out after noon."
config = sherpa_onnx.GenerationConfig()
config.phoneme_codepoints = [list(map(ord, sentence)) for sentence in EspeakPhonemizer().phonemize("en", text)]
start = time.perf_counter()
samples = np.float32(speaker.generate(text, config).samples)
Path(sys.argv[1]).write_bytes(pickle.dumps({"answer": samples, "seconds": time.perf_counter() - start}))
