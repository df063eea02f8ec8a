import pickle
import sys
import time
from pathlib import Path

import numpy as np
from pymicro_wakeword import MicroWakeWord, MicroWakeWordFeatures, Model

features = {
    phrase: list(MicroWakeWordFeatures().process_streaming(audio.tobytes()))
    for phrase, audio in np.load("phrases.npz").items()
}
heard, seconds = [], 0
for model in Model:
    for phrase, frames in features.items():
        listener = MicroWakeWord.from_builtin(model)
        start = time.perf_counter()
        detections = [index for index, frame in enumerate(frames) if listener.process_streaming(frame)]
        seconds += time.perf_counter() - start
        heard += [(model.value, phrase, detections[0])] if detections else []
Path(sys.argv[1]).write_bytes(pickle.dumps({"answer": heard, "seconds": seconds}))
