import pickle
import sys
from pathlib import Path

import numpy as np
from optimum.onnxruntime import ORTModelForSpeechSeq2Seq
from transformers import WhisperProcessor

NAME = "openai/whisper-tiny"
if not Path("whisper").exists():
    ORTModelForSpeechSeq2Seq.from_pretrained(NAME, export=True).save_pretrained("whisper")
model = ORTModelForSpeechSeq2Seq.from_pretrained("whisper", use_io_binding=sys.argv[2] == "bound")
processor = WhisperProcessor.from_pretrained(NAME)
features = processor(np.load("speech.npy"), sampling_rate=16000, return_tensors="pt").input_features
tokens = model.generate(features, max_new_tokens=20, language="en")
results = {"text": processor.batch_decode(tokens, skip_special_tokens=True)[0], "is_bound": model.use_io_binding}
Path(sys.argv[1]).write_bytes(pickle.dumps(results))
