"""Runs trained neural networks from .onnx and .tflite files.

session = tercel.Session("model.onnx")
outputs = session.run({"image": image})
"""

from pathlib import Path

from tercel._core import (
    DeviceArray,
    Model,
    OperatorUse,
    Quantization,
    Session,
    Stop,
    TensorSpec,
    __version__,
    cpu_instruction_set,
    devices,
    mutator_names,
    set_seed,
)
from tercel._errors import (
    DeviceError,
    Error,
    FileError,
    InvalidArgumentError,
    InvalidModelError,
    MemoryLimitError,
    TimeLimitError,
    UnsupportedError,
)

__all__ = [
    "DeviceArray",
    "DeviceError",
    "Error",
    "FileError",
    "InvalidArgumentError",
    "InvalidModelError",
    "MemoryLimitError",
    "Model",
    "OperatorUse",
    "Quantization",
    "Session",
    "Stop",
    "TensorSpec",
    "TimeLimitError",
    "UnsupportedError",
    "__version__",
    "cpu_instruction_set",
    "devices",
    "mutator_names",
    "native_folder",
    "set_seed",
]


def native_folder() -> Path:
    """Where libtercel_delegate.so, libtensorflowlite_c.so and libonnxruntime.so are."""
    return Path(__file__).with_name("lib")
