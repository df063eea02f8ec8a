"""LiteRT's Python API, on Tercel: `from tercel.litert import Interpreter`."""

import sys

from tercel._impersonation import impersonate
from tercel.litert._buffers import TensorBuffer
from tercel.litert._compile_options import (
    ABSENT,
    CpuKernelMode,
    CpuOptions,
    Environment,
    EnvironmentOptions,
    GpuOptions,
    HardwareAccelerator,
    Options,
)
from tercel.litert._compiled_model import CompiledModel
from tercel.litert._delegates import Delegate, load_delegate
from tercel.litert._interpreter import Interpreter, InterpreterWithCustomOps, OpResolverType, SignatureRunner

__all__ = [
    "CompiledModel",
    "CpuKernelMode",
    "CpuOptions",
    "Delegate",
    "Environment",
    "EnvironmentOptions",
    "GpuOptions",
    "HardwareAccelerator",
    "Interpreter",
    "InterpreterWithCustomOps",
    "OpResolverType",
    "Options",
    "SignatureRunner",
    "TensorBuffer",
    "install",
    "load_delegate",
]

globals().update(ABSENT)

# Both packages, with the releases whose API this follows, and their modules that this one stands for.
_PACKAGES = {
    "ai_edge_litert": (
        "2.4.1",
        "compiled_model cpu_kernel_mode cpu_options environment gpu_options hardware_accelerator interpreter options "
        "tensor_buffer",
    ),
    "tflite_runtime": ("2.14.0", "interpreter"),
}


def install() -> None:
    """Makes the modules of `ai_edge_litert` and `tflite_runtime` that run models give this one, in this process.

    Call it before anything imports those.
    """
    for package, (version, names) in _PACKAGES.items():
        impersonate(package, version, {f"{package}.{name}": sys.modules[__name__] for name in names.split()})
