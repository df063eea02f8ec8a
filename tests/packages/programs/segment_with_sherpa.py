import pickle
import sys
import time
from pathlib import Path

import numpy as np
import sherpa_onnx

audio = np.tile(np.concatenate(list(np.load("phrases.npz").values())), 4) / np.float32(32768)
config = sherpa_onnx.VadModelConfig(sherpa_onnx.SileroVadModelConfig(sys.argv[2]))
detector = sherpa_onnx.VoiceActivityDetector(config, buffer_size_in_seconds=60)
segments, start = [], time.perf_counter()
for first in range(0, len(audio), 512):
    detector.accept_waveform(audio[first : first + 512])
    while not detector.empty():
        segments.append((detector.front.start, len(detector.front.samples)))
        detector.pop()
Path(sys.argv[1]).write_bytes(pickle.dumps({"answer": segments, "seconds": time.perf_counter() - start}))
