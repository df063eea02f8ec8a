"""IOBinding: inputs and outputs that stay in the caller's memory from run to run."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

import tercel
from tercel._core import planned_outputs
from tercel.onnxruntime._devices import place_of
from tercel.onnxruntime._options import RunOptions
from tercel.onnxruntime._values import OrtValue, value_at

if TYPE_CHECKING:
    from tercel.onnxruntime._session import InferenceSession


class IOBinding:
    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        self._buffers: dict[str, OrtValue | None] = {}  # None where each run makes a new one.
        self._places: dict[str, Mapping[str, Any] | None] = {}  # Of those.
        self._planned: tuple[object, list[tercel.TensorSpec]] = (None, [])  # The last inputs' shapes, and the outputs.
        self._results: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        self._inputs[name] = value_at(buffer_ptr, device_type, element_type, shape)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        if buffer_ptr is None:
            self._places[name] = place_of(device_type, device_id)
            self._buffers[name] = None
        elif element_type is None or shape is None:
            raise ValueError("element_type and shape are needed with a buffer_ptr")
        else:
            self._buffers[name] = value_at(buffer_ptr, device_type, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._buffers[name] = ortvalue

    def _run(self, run_options: RunOptions | None) -> None:
        if not self._buffers:
            raise tercel.InvalidArgumentError("no output is bound")
        made = {name: value or self._new_on_device(name) for name, value in self._buffers.items()}
        buffers = {name: value for name, value in made.items() if value is not None}
        if len(buffers) == len(made) and self._session._can_run_into(buffers):
            self._session._run_into(self._inputs, buffers, run_options)
        else:
            outputs = dict(zip(made, self._session.run(list(made), self._inputs, run_options), strict=True))
            for name, buffer in buffers.items():
                if (bound := buffer.shape()) != (given := list(np.shape(outputs[name]))):
                    raise tercel.InvalidArgumentError(
                        f"output {name!r} is bound as {bound}, but this run gives {given}"
                    )
            for name, buffer in buffers.items():
                buffer.update_inplace(outputs[name].astype(buffer._dtype, casting="same_kind", copy=False))
            buffers |= {name: OrtValue._placed(outputs[name], self._places[name]) for name in made.keys() - buffers}
        self._results = [buffers[name] for name in made]

    def _new_on_device(self, name: str) -> OrtValue | None:
        """None unless the output is wanted on a device, and its shape follows from the inputs' shapes."""
        if self._places[name] is None or not self._session._has_plain_tensors:
            return None
        shapes = {key: x.shape() if isinstance(x, OrtValue) else np.shape(x) for key, x in self._inputs.items()}
        if self._planned[0] != shapes:
            self._planned = (shapes, planned_outputs(self._session._session, shapes))
        spec = next((spec for spec in self._planned[1] if spec.name == name), None)
        return spec and OrtValue._empty([extent or 0 for extent in spec.shape or ()], spec.dtype, self._places[name])

    def get_outputs(self) -> list[OrtValue]:
        return list(self._results)

    get_outputs_as_ortvaluevector = get_outputs

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [np.array(value.numpy()) if value.is_tensor() else value._value for value in self._results]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._buffers.clear()
        self._results = []

    def synchronize_inputs(self) -> None:
        """A run reads them only while it lasts."""

    def synchronize_outputs(self) -> None:
        """A run has written them when it returns."""
