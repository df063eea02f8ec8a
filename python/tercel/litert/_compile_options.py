"""The options of a compiled model. Those that are not used here only tune LiteRT's own kernels and caches."""

import enum
from dataclasses import dataclass, field
from typing import Any

from tercel._gpus import gpu_ids
from tercel._unsupported import refusing_class, refusing_function

_NO_NPU = "Tercel runs on CPUs, and on GPUs through OpenCL"

_NPU_CLASSES = """
    IntelOpenVinoGraphBackend IntelOpenVinoOptions IntelOpenVinoPerformanceMode QualcommBackend QualcommOptions
    QualcommDspPerformanceMode QualcommGraphIOTensorMemType QualcommGraphPriority QualcommHtpPerformanceMode
    QualcommLogLevel QualcommOptimizationLevel QualcommProfiling
"""
ABSENT = {name: refusing_class(name, _NO_NPU) for name in _NPU_CLASSES.split()}


class HardwareAccelerator(enum.IntFlag):
    CPU = 1
    GPU = 2
    NPU = 4


class CpuKernelMode(enum.IntEnum):
    XNNPACK = 0
    DELEGATE = 0
    REFERENCE = 1
    BUILTIN = 2


@dataclass
class CpuOptions:
    num_threads: int = 0
    kernel_mode: CpuKernelMode | None = None
    enable_ynnpack: bool = False
    xnnpack_flags: int | None = None
    xnnpack_weight_cache_path: str = ""


@dataclass
class GpuOptions:
    """Tercel keeps float32 on a GPU whether or not this asks for it."""

    enforce_f32: bool = False
    constant_tensor_sharing: bool = False
    infinite_float_capping: bool = False
    benchmark_mode: bool = False
    allow_src_quantized_fc_conv_ops: bool = False
    hint_waiting_for_completion: bool = False


@dataclass
class EnvironmentOptions:
    """Where LiteRT's own libraries are."""

    runtime_path: str | None = None
    compiler_plugin_path: str = ""
    dispatch_library_path: str = ""
    compiler_cache_dir: str = ""


@dataclass
class Environment:
    options: EnvironmentOptions = field(default_factory=EnvironmentOptions)

    def __enter__(self) -> "Environment":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @classmethod
    def create(cls, options: EnvironmentOptions | str | None = None, **paths: str) -> "Environment":
        return cls(options if isinstance(options, EnvironmentOptions) else EnvironmentOptions(**paths))

    def close(self) -> None:
        """It holds nothing."""

    capsule = property(refusing_function("capsule", "it is a pointer into LiteRT's own library"))


@dataclass
class Options:
    hardware_accelerators: HardwareAccelerator = HardwareAccelerator.CPU
    cpu_options: CpuOptions = field(default_factory=CpuOptions)
    gpu_options: GpuOptions = field(default_factory=GpuOptions)

    @classmethod
    def create(cls) -> "Options":
        return cls()

    qualcomm_options = property(refusing_function("qualcomm_options", _NO_NPU))
    intel_openvino_options = property(refusing_function("intel_openvino_options", _NO_NPU))


def session_keywords(accelerators: HardwareAccelerator, cpu: CpuOptions) -> dict[str, Any]:
    """As in LiteRT, what a GPU cannot run falls back to the CPU only if that is named too."""
    keywords: dict[str, Any] = {"threads": max(cpu.num_threads, 0)}
    has_cpu = HardwareAccelerator.CPU in HardwareAccelerator(accelerators)
    if accelerators & HardwareAccelerator.GPU and gpu_ids():
        return keywords | {"backend": "opencl", "device": "gpu", "strict": not has_cpu}
    if not has_cpu:
        raise RuntimeError(f"there is no device for {accelerators!r}: {_NO_NPU}")
    return keywords | {"backend": "reference" if cpu.kernel_mode == CpuKernelMode.REFERENCE else "cpu"}
