"""The devices that stand in for ONNX Runtime's and LiteRT's GPU providers and delegates."""

import functools
from collections.abc import Mapping
from typing import Any

from tercel._core import devices


@functools.cache
def gpu_ids() -> tuple[str, ...]:
    """OpenCL on a CPU does not count: it is slower than the cpu backend, and not what such a caller asks for."""
    return tuple(
        found["id"] for found in devices()["devices"] if (found["backend"], found["kind"]) == ("opencl", "gpu")
    )


def opencl_can_start(options: Mapping[str, Any]) -> bool:
    """Whether a session with these options would get a device."""
    found = devices(device=options.get("device"), opencl_library=options.get("opencl_library"))["devices"]
    return any(device["backend"] == "opencl" and device["chosen"] for device in found)
