"""ONNX Runtime's descriptions of devices and their memory."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import tercel
from tercel._gpus import gpu_ids

_GPU_NAMES = ("cuda", "dml", "gpu", "hip", "opencl", "webgpu")


class OrtAllocatorType(enum.IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(enum.IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


class OrtDeviceMemoryType(enum.IntEnum):
    DEFAULT = 0
    HOST_ACCESSIBLE = 5


class OrtMemoryInfoDeviceType(enum.IntEnum):
    CPU = 0
    GPU = 1
    FPGA = 2
    NPU = 3


class OrtHardwareDeviceType(enum.IntEnum):
    CPU = 0
    GPU = 1
    NPU = 2


class OrtDeviceVendorId(enum.IntEnum):
    """PCI's."""

    NONE = 0
    AMD = 0x1002
    NVIDIA = 0x10DE
    ARM = 0x13B5
    MICROSOFT = 0x1414
    HUAWEI = 0x19E5
    QUALCOMM = 0x5143
    INTEL = 0x8086


def place_of(device_type: str, device_id: int) -> Mapping[str, Any] | None:
    """The options of a `tercel.DeviceArray` there, or None for the CPU. Any GPU's name stands for an OpenCL device."""
    name = device_type.lower()
    if name == "cpu":
        return None
    if (name, device_id) == ("opencl", 0):
        return {}  # That of an OpenCLExecutionProvider with no options.
    if name not in _GPU_NAMES or not 0 <= device_id < len(gpu_ids()):
        raise tercel.DeviceError(f"there is no device {device_id} of the type {device_type!r}")
    return {"device": gpu_ids()[device_id]}


@dataclass(frozen=True)
class OrtDevice:
    _type: OrtMemoryInfoDeviceType = OrtMemoryInfoDeviceType.CPU
    _id: int = 0

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> "OrtDevice":
        is_cpu = place_of(ort_device_name, device_id) is None
        return OrtDevice(OrtMemoryInfoDeviceType.CPU if is_cpu else OrtMemoryInfoDeviceType.GPU, device_id)

    def device_id(self) -> int:
        return self._id

    def device_type(self) -> int:
        return self._type

    def device_vendor_id(self) -> int:
        return OrtDeviceVendorId.NONE

    def device_mem_type(self) -> int:
        return OrtDeviceMemoryType.DEFAULT


@dataclass(frozen=True)
class OrtMemoryInfo:
    name: str = "Cpu"
    allocator_type: OrtAllocatorType = OrtAllocatorType.ORT_DEVICE_ALLOCATOR
    device_id: int = 0
    mem_type: OrtMemType = OrtMemType.DEFAULT
    device_mem_type: OrtDeviceMemoryType = OrtDeviceMemoryType.DEFAULT
    device_vendor_id: int = OrtDeviceVendorId.NONE

    @staticmethod
    def create_v2(
        name: str,
        device_type: OrtMemoryInfoDeviceType,
        vendor_id: int,
        device_id: int,
        device_mem_type: OrtDeviceMemoryType,
        alignment: int,
        allocator_type: OrtAllocatorType,
    ) -> "OrtMemoryInfo":
        return OrtMemoryInfo(OrtMemoryInfoDeviceType(device_type).name.title(), allocator_type, device_id)


class OrtArenaCfg:
    """Tercel plans its arenas exactly, so there is nothing to tune."""

    max_mem = 0
    arena_extend_strategy = initial_chunk_size_bytes = initial_growth_chunk_size_bytes = -1
    max_dead_bytes_per_chunk = max_power_of_two_extend_bytes = -1

    def __init__(self, *settings: object) -> None:
        self.settings = settings
