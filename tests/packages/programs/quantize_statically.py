import pickle
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from onnxruntime.quantization import CalibrationDataReader, CalibrationMethod, quant_pre_process, quantize_static
from torch import nn

torch.manual_seed(0)
layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(392, 10)]
images = np.random.default_rng(0).normal(size=(9, 1, 3, 16, 16)).astype(np.float32)
torch.onnx.export(nn.Sequential(*layers).eval(), torch.tensor(images[0]), "float.onnx", input_names=["x"], dynamo=False)


class Images(CalibrationDataReader):
    def __init__(self):
        self.feeds = ({"x": image} for image in images[1:])

    def get_next(self):
        return next(self.feeds, None)


quant_pre_process("float.onnx", "prepared.onnx")
results = {}
for method in (CalibrationMethod.MinMax, CalibrationMethod.Percentile):
    quantize_static("prepared.onnx", "quantized.onnx", Images(), calibrate_method=method, reduce_range=True)
    graph = onnx.load("quantized.onnx").graph
    results[method.name] = {
        "operators": sorted(node.op_type for node in graph.node),
        "scales": {x.name: onnx.numpy_helper.to_array(x) for x in graph.initializer if x.name.endswith("scale")},
        "scores": onnxruntime.InferenceSession("quantized.onnx").run(None, {"x": images[0]}),
    }
Path(sys.argv[1]).write_bytes(pickle.dumps(results))
