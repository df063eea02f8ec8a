"""Delegates, as Tercel's backends. No delegate's library is loaded: its name says what the caller wants."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tercel._core import delegate_keywords
from tercel._gpus import gpu_ids


def _session_keywords(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    if name == "opencl":
        return {"backend": "opencl", **options}
    if "armnn" in name or "tercel" in name:
        return delegate_keywords({str(key): str(value) for key, value in options.items()})
    if "xnnpack" in name:
        return {}
    if "gpu" not in name:
        raise ValueError("Tercel stands in for its own, the GPU, Arm NN and XNNPACK delegates only")
    if not gpu_ids():
        raise ValueError("OpenCL has no GPU")
    return {"backend": "opencl", "device": "gpu"}


class Delegate:
    def __init__(self, library: str | os.PathLike[str], options: Mapping[str, Any] | None = None) -> None:
        try:
            self._keywords = _session_keywords(Path(library).name.lower(), options or {})
        except ValueError as error:
            raise ValueError(f"Failed to load delegate from {library}: {error}") from None


def load_delegate(library: str | os.PathLike[str], options: Mapping[str, Any] | None = None) -> Delegate:
    """Takes the name of Tercel's, Arm NN's, XNNPACK's or a GPU's delegate, or "opencl" with a `Session`'s options."""
    return Delegate(library, options)
