import pickle
import sys
from pathlib import Path

from sentence_transformers import SentenceTransformer

model = SentenceTransformer("Xenova/all-MiniLM-L6-v2", backend="onnx", model_kwargs={"file_name": "onnx/model.onnx"})
sentences = ["A falcon dives.", "The tercel is the male of a falcon, and a third smaller.", "naïve café"]
Path(sys.argv[1]).write_bytes(pickle.dumps(model.encode(sentences, batch_size=2)))
