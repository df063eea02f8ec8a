import pickle
import sys
from pathlib import Path

from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType

NAME = "Xenova/all-MiniLM-L6-v2"
TextEmbedding.add_custom_model(
    NAME, PoolingType.MEAN, True, ModelSource(hf=NAME), dim=384, model_file="onnx/model.onnx"
)
embeddings = TextEmbedding(NAME, cache_dir="fastembed").embed(
    ["A falcon dives.", "It is a third smaller than the female."]
)
Path(sys.argv[1]).write_bytes(pickle.dumps(list(embeddings)))
