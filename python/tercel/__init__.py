"""Runs trained neural networks from .onnx and .tflite files.

session = tercel.Session("model.onnx")
outputs = session.run({"image": image})
"""

from tercel._core import (
    Error,
    Model,
    OperatorUse,
    Quantization,
    Session,
    TensorSpec,
    __version__,
    cpu_instruction_set,
    mutator_names,
)

__all__ = [
    "Error",
    "Model",
    "OperatorUse",
    "Quantization",
    "Session",
    "TensorSpec",
    "__version__",
    "cpu_instruction_set",
    "mutator_names",
]
