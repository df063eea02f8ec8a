"""The options of a compiled model. Those that are not used here only tune LiteRT's own kernels and caches."""

import enum
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from tercel._gpus import gpu_ids
from tercel._unsupported import refusing_class, refusing_function

_NO_NPU = "Tercel runs on CPUs, and on GPUs through OpenCL"

QualcommOptions = refusing_class("QualcommOptions", _NO_NPU)
IntelOpenVinoOptions = refusing_class("IntelOpenVinoOptions", _NO_NPU)


class HardwareAccelerator(enum.IntFlag):
    CPU = 1
    GPU = 2
    NPU = 4


class CpuKernelMode(enum.IntEnum):
    XNNPACK = 0
    DELEGATE = 0
    REFERENCE = 1
    BUILTIN = 2


class CpuOptions(SimpleNamespace):
    num_threads = 0
    kernel_mode: CpuKernelMode | None = None


class GpuOptions(SimpleNamespace):
    """Tercel keeps float32 on a GPU whether or not this asks for it."""

    enforce_f32 = False


class EnvironmentOptions(SimpleNamespace):
    """Where LiteRT's own libraries are."""


@dataclass
class Environment:
    options: EnvironmentOptions = field(default_factory=EnvironmentOptions)

    @classmethod
    def create(cls, options: EnvironmentOptions | str | None = None, **paths: str) -> "Environment":
        return cls(options if isinstance(options, EnvironmentOptions) else EnvironmentOptions(**paths))

    def close(self) -> None:
        """It holds nothing."""

    capsule = property(refusing_function("capsule", "it is a pointer into LiteRT's own library"))


class Options:
    hardware_accelerators = HardwareAccelerator.CPU

    def __init__(
        self,
        hardware_accelerators: HardwareAccelerator = HardwareAccelerator.CPU,
        cpu_options: CpuOptions | None = None,
        gpu_options: GpuOptions | None = None,
    ) -> None:
        self.hardware_accelerators = hardware_accelerators
        self.cpu_options = cpu_options or CpuOptions()
        self.gpu_options = gpu_options or GpuOptions()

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
