"""A model's inputs and outputs, as ONNX Runtime describes them."""

from collections.abc import Mapping
from dataclasses import dataclass

import tercel
from tercel.onnxruntime._values import onnx_type_name

Extent = int | str | None


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[Extent]
    """A free axis is its name, or None if it has none."""


def _type_of(spec: tercel.TensorSpec) -> str:
    tensor = f"tensor({onnx_type_name(spec.dtype)})"
    of_map = f"map({spec.key_dtype},{tensor})"
    whole = {None: tensor, "sequence": f"seq({tensor})", "map": of_map, "sequence of maps": f"seq({of_map})"}[
        spec.container
    ]
    return f"optional({whole})" if spec.is_optional else whole


def describe(spec: tercel.TensorSpec, fixed_axes: Mapping[str, int]) -> NodeArg:
    shape: list[Extent] = [
        fixed_axes.get(name, name or None) if extent is None else extent
        for extent, name in zip(spec.shape or (), spec.axis_names, strict=True)
    ]
    return NodeArg(spec.name, _type_of(spec), [] if spec.container else shape)
