import pickle
import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
voice = PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", name) for name in (VOICE, f"{VOICE}.json")))
chunks = voice.synthesize("The weather is fine today.", SynthesisConfig(noise_scale=0, noise_w_scale=0))
Path(sys.argv[1]).write_bytes(pickle.dumps(np.concatenate([chunk.audio_float_array for chunk in chunks])))
