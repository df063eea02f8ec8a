"""A model's inputs and outputs, as ONNX Runtime describes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import tercel
from tercel._core import planned_outputs
from tercel.onnxruntime._values import onnx_type_name

Extent = int | str | None

# The free axes are tried at these extents, plus a step for each further name. Models accept multiples of 32 most often.
_TRIED_EXTENTS = (1, 32, 224)
_TRIED_STEP = 32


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


def _tried_plans(
    session: tercel.Session, inputs: Sequence[NodeArg]
) -> list[tuple[dict[Extent, int], list[tercel.TensorSpec]]]:
    """The extent of each free axis, with the outputs that a plan for those gives."""
    free = list(dict.fromkeys(extent for each in inputs for extent in each.shape if not isinstance(extent, int)))
    plans = []
    for first in _TRIED_EXTENTS if free else _TRIED_EXTENTS[:1]:
        extents: dict[Extent, int] = {
            name: first + (first > 1) * _TRIED_STEP * place for place, name in enumerate(free)
        }
        shapes = {each.name: [x if isinstance(x, int) else extents[x] for x in each.shape] for each in inputs}
        try:
            plans.append((extents, planned_outputs(session, shapes)))
        except tercel.Error:
            continue  # The model need not take that size.
    return plans if len(plans) > 1 or not free else []


def describe_outputs(session: tercel.Session, fixed_axes: Mapping[str, int]) -> list[NodeArg]:
    """Tercel has no symbolic shapes, so what the file leaves out is inferred from plans for a few sizes.

    An axis is fixed if it is so in all of them, and has the name of an input's axis that it always equals.
    """
    model = session.model
    outputs = [describe(spec, fixed_axes) for spec in model.outputs]
    is_vague = [
        not spec.container and (spec.shape is None or None in arg.shape)
        for spec, arg in zip(model.outputs, outputs, strict=True)
    ]
    if not any(is_vague) or any(spec.shape is None for spec in model.inputs):
        return outputs
    plans = _tried_plans(session, [describe(spec, fixed_axes) for spec in model.inputs])
    if not plans or not all(specs for _, specs in plans):
        return outputs

    def inferred(extents: Sequence[int | None]) -> Extent:
        names = [name for name in plans[0][0] if [tried[name] for tried, _ in plans] == list(extents)]
        return names[0] if names else extents[0] if len(set(extents)) == 1 else None

    for index, declared in enumerate(outputs):
        shapes = [specs[index].shape or () for _, specs in plans]
        if is_vague[index] and len({len(shape) for shape in shapes}) == 1:
            shape = [inferred(extents) for extents in zip(*shapes, strict=True)]
            if len(declared.shape) == len(shape):
                shape = [found if known is None else known for known, found in zip(declared.shape, shape, strict=True)]
            outputs[index] = NodeArg(declared.name, _type_of(plans[0][1][index]), shape)
    return outputs
