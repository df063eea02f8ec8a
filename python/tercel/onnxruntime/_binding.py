"""IOBinding: inputs and outputs that stay in the caller's memory from run to run."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

import tercel
from tercel.onnxruntime._devices import expect_cpu
from tercel.onnxruntime._options import RunOptions
from tercel.onnxruntime._values import OrtValue, array_at

if TYPE_CHECKING:
    from tercel.onnxruntime._session import InferenceSession


class IOBinding:
    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        self._buffers: dict[str, OrtValue | None] = {}  # None where each run makes a new one.
        self._results: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        expect_cpu(device_type)
        self._inputs[name] = array_at(buffer_ptr, element_type, shape)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue._value

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        expect_cpu(device_type)
        if buffer_ptr is None:
            self._buffers[name] = None
        elif element_type is None or shape is None:
            raise ValueError("element_type and shape are needed with a buffer_ptr")
        else:
            self._buffers[name] = OrtValue(array_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._buffers[name] = ortvalue

    def _run(self, run_options: RunOptions | None) -> None:
        if not self._buffers:
            raise tercel.InvalidArgumentError("no output is bound")
        buffers = {name: value.numpy() for name, value in self._buffers.items() if value is not None}
        if len(buffers) == len(self._buffers) and self._session._can_run_into(buffers):
            self._session._run_into(self._inputs, buffers, run_options)
            self._results = [value for value in self._buffers.values() if value is not None]
            return
        outputs = dict(
            zip(self._buffers, self._session.run(list(self._buffers), self._inputs, run_options), strict=True)
        )
        for name, buffer in buffers.items():
            if buffer.shape != np.shape(outputs[name]):
                bound, given = list(buffer.shape), list(np.shape(outputs[name]))
                raise tercel.InvalidArgumentError(f"output {name!r} is bound as {bound}, but this run gives {given}")
        for name, buffer in buffers.items():
            np.copyto(buffer, outputs[name], "same_kind")
        self._results = [value or OrtValue(outputs[name]) for name, value in self._buffers.items()]

    def get_outputs(self) -> list[OrtValue]:
        return list(self._results)

    get_outputs_as_ortvaluevector = get_outputs

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [value.numpy().copy() if value.is_tensor() else value._value for value in self._results]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._buffers.clear()
        self._results = []

    def synchronize_inputs(self) -> None:
        """A run reads them only while it lasts."""

    def synchronize_outputs(self) -> None:
        """A run has written them when it returns."""
