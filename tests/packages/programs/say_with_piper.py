"""Saves each phrase as 16-bit samples at 16 kHz, with a second of silence on either side."""

import sys

import numpy as np
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
voice = PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", name) for name in (VOICE, f"{VOICE}.json")))


def said(phrase):
    [chunk] = voice.synthesize(phrase, SynthesisConfig(noise_scale=0, noise_w_scale=0))
    audio = chunk.audio_float_array
    resampled = np.interp(np.arange(0, len(audio), chunk.sample_rate / 16000), np.arange(len(audio)), audio)
    return np.pad(resampled * 20000, 16000).astype(np.int16)


np.savez(sys.argv[1], **{phrase: said(phrase) for phrase in sys.argv[2:]})
