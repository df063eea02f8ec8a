"""ONNX Runtime's Python API, on Tercel: `import tercel.onnxruntime as ort`."""

import logging
import sys

import tercel
from tercel._impersonation import impersonate
from tercel.onnxruntime import capi
from tercel.onnxruntime._absent import ABSENT
from tercel.onnxruntime._binding import IOBinding
from tercel.onnxruntime._devices import (
    OrtAllocatorType,
    OrtArenaCfg,
    OrtDevice,
    OrtDeviceMemoryType,
    OrtDeviceVendorId,
    OrtHardwareDeviceType,
    OrtMemoryInfo,
    OrtMemoryInfoDeviceType,
    OrtMemType,
)
from tercel.onnxruntime._node_args import NodeArg
from tercel.onnxruntime._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from tercel.onnxruntime._providers import get_all_providers, get_available_providers, get_device
from tercel.onnxruntime._session import InferenceSession, ModelMetadata
from tercel.onnxruntime._values import OrtValue, copy_tensors

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtAllocatorType",
    "OrtArenaCfg",
    "OrtDevice",
    "OrtDeviceMemoryType",
    "OrtDeviceVendorId",
    "OrtHardwareDeviceType",
    "OrtMemType",
    "OrtMemoryInfo",
    "OrtMemoryInfoDeviceType",
    "OrtValue",
    "RunOptions",
    "SessionIOBinding",
    "SessionOptions",
    "__version__",
    "capi",
    "copy_tensors",
    "create_and_register_allocator",
    "create_and_register_allocator_v2",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "has_collective_ops",
    "install",
    "preload_dlls",
    "print_debug_info",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
]

__version__ = version = "1.32.0"
"""The release of ONNX Runtime whose API this follows, since callers compare it with theirs."""

package_name = "onnxruntime"
cuda_version = ""
import_capi_exception = None
SessionIOBinding = IOBinding
globals().update(ABSENT)


def install() -> None:
    """Makes `import onnxruntime` give this module, in this process. Call it before anything imports that."""
    modules = {"onnxruntime": sys.modules[__name__], "onnxruntime.capi": capi}
    # The real package defines its API in these, and some callers import it from there.
    state = capi.onnxruntime_pybind11_state
    vars(state).update({name: globals()[name] for name in [*__all__, *ABSENT] if name not in ("capi", "install")})
    for name in ("onnxruntime_pybind11_state", "_pybind_state", "onnxruntime_inference_collection"):
        modules[f"onnxruntime.capi.{name}"] = vars(capi)[name] = state
    impersonate("onnxruntime", __version__, modules)


def get_version_string() -> str:
    return __version__


def print_debug_info() -> None:
    print(
        f"{get_build_info()}, with {tercel.cpu_instruction_set()} kernels and the providers {get_available_providers()}"
    )


def set_seed(seed: int) -> None:
    """Makes the numbers of random operators that have no seed of their own repeat, for the same order of runs."""
    tercel.set_seed(seed)


def has_collective_ops() -> bool:
    return False


def set_global_thread_pool_sizes(intra_op_num_threads: int = 0, inter_op_num_threads: int = 0) -> None:
    """Tercel's sessions share one pool in any case, of which each takes `intra_op_num_threads`."""


def create_and_register_allocator(*settings: object) -> None:
    """Tercel plans its arenas exactly, so there is nothing to tune."""


create_and_register_allocator_v2 = create_and_register_allocator


def enable_telemetry_events() -> None:
    """Tercel sends none."""


def get_build_info() -> str:
    return f"Tercel {tercel.__version__}"


def set_default_logger_severity(level: int) -> None:
    """From 0 for verbose to 4 for fatal, as the levels of `logging` go from 10 to 50."""
    logging.getLogger("tercel").setLevel(10 * (level + 1))


def set_default_logger_verbosity(level: int) -> None:
    """Tercel has no verbose messages."""


def disable_telemetry_events() -> None:
    """Tercel sends none."""


def preload_dlls(cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None) -> None:
    """Tercel needs none."""
