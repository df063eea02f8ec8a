"""ONNX Runtime's descriptions of devices and their memory. Values and bindings have only the CPU's."""

import enum
from dataclasses import dataclass

import tercel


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


def expect_cpu(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise tercel.UnsupportedError(
            f"values cannot be kept on the device {device_type!r}; give them on the CPU, and a session copies them"
        )


class OrtDevice:
    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> "OrtDevice":
        expect_cpu(ort_device_name)
        return OrtDevice()

    def device_id(self) -> int:
        return 0

    def device_type(self) -> int:
        return OrtMemoryInfoDeviceType.CPU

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

    def __post_init__(self) -> None:
        expect_cpu(self.name)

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

    def __init__(self, *settings: object) -> None:
        self.settings = settings
