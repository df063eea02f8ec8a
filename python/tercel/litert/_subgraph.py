"""One subgraph of an interpreter, with the inputs and outputs that it holds between calls."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import tercel
from tercel.litert._tensors import Details, element_type, tensor_details


class Subgraph:
    """Tensors go by their indices in `table`. `spare_session` makes one whose state is its own."""

    def __init__(
        self, table: Mapping[str, Any], session: tercel.Session, spare_session: Callable[[], tercel.Session]
    ) -> None:
        self._tensors = table["tensors"]
        self._session = session
        self._spare_session = spare_session
        operators = [use.name for use in session.model.operators]
        self._is_recurrent = any(name.endswith(("LSTM", "RNN", "SVDF")) for name in operators)
        self._has_resource_variables = "VAR_HANDLE" in operators
        self._input_names = [spec.name for spec in session.model.inputs]
        self.input_indices: list[int] = table["inputs"]
        self.output_indices: list[int] = table["outputs"]
        self._input_shapes = {index: self._tensors[index][1] for index in self.input_indices}

        self.is_allocated = False
        self._inputs: dict[int, NDArray[Any]] = {}
        self._outputs: dict[int, NDArray[Any]] | None = None

    def _by_name(self, by_index: Mapping[int, Any]) -> dict[str, Any]:
        return {name: by_index[index] for name, index in zip(self._input_names, self.input_indices, strict=True)}

    def allocate(self) -> None:
        if self.is_allocated:
            return
        # Another signature may have yet to assign a variable that this one reads. Then invoke() is what fails.
        with contextlib.suppress(*([tercel.InvalidModelError] if self._has_resource_variables else [])):
            self._session.prepare(self._by_name(self._input_shapes))
        for index, shape in self._input_shapes.items():
            if index not in self._inputs or self._inputs[index].shape != shape:
                self._inputs[index] = np.zeros(shape, element_type(self._tensors[index][0]))
        # LiteRT resets the state of recurrent operators here, but keeps resource variables.
        if self._is_recurrent and not self._has_resource_variables:
            self._session.reset_state()
        self.is_allocated = True

    def resize(self, input_index: int, tensor_size: ArrayLike, strict: bool = False) -> None:
        if input_index not in self._input_shapes:
            raise ValueError(f"input_index is {input_index!r}, but the inputs are {list(self._input_shapes)}")
        extents = np.array(tensor_size, np.int32)
        if extents.ndim != 1 or (extents < 0).any():
            raise ValueError(f"tensor_size must be a list of extents, not {tensor_size!r}")
        shape = tuple(extents.tolist())
        spec = self._tensors[input_index][0]
        declared = spec.shape or ()
        if strict and (
            len(shape) != len(declared)
            or any(fixed not in (None, extent) for fixed, extent in zip(declared, shape, strict=True))
        ):
            raise RuntimeError(f"with strict=True only free axes can be resized, so {spec} cannot be {list(shape)}")
        if shape != self._input_shapes[input_index]:
            self._input_shapes[input_index] = shape
            self.is_allocated = False
            self._outputs = None

    def set(self, tensor_index: int, value: ArrayLike) -> None:
        if tensor_index not in self._input_shapes:
            raise ValueError(f"tensor_index is {tensor_index!r}, but the inputs are {list(self._input_shapes)}")
        target, array = self.array(tensor_index), np.asarray(value)
        if array.shape != target.shape or array.dtype.type is not target.dtype.type:
            raise ValueError(
                f"Cannot set tensor: input {tensor_index} ({self._tensors[tensor_index][0].name!r}) is "
                f"{target.dtype} {list(target.shape)}, but the value is {array.dtype} {list(array.shape)}"
            )
        target[...] = array

    def invoke(self) -> None:
        if not self.is_allocated:
            raise RuntimeError("Invoke called on model that is not ready: call allocate_tensors() first")
        self._run(self._session)

    def _run(self, session: tercel.Session) -> None:
        outputs = session.run(self._by_name(self._inputs))
        self._outputs = dict(zip(self.output_indices, outputs.values(), strict=True))

    def array(self, index: int) -> NDArray[Any]:
        if not self.is_allocated:
            raise ValueError(f"tensor {index} is unallocated: call allocate_tensors() first")
        if index in self._inputs:
            return self._inputs[index]
        if index not in self.output_indices:
            raise ValueError(
                f"tensor_index is {index!r}, but Tercel keeps only the inputs, {list(self._inputs)}, "
                f"and the outputs, {self.output_indices}"
            )
        return self._current_outputs()[index]

    def _current_outputs(self) -> dict[int, NDArray[Any]]:
        """The last run's, or before that, arrays of the shapes that it will give."""
        if self._outputs is None and not self._file_has_output_shapes():
            with contextlib.suppress(tercel.Error):  # These inputs may be zeros, which the model need not allow.
                self._run(self._spare_session() if self._session.model.has_state else self._session)
        if self._outputs is None:
            stored = {index: self._tensors[index] for index in self.output_indices}
            self._outputs = {index: np.zeros(shape, element_type(spec)) for index, (spec, shape) in stored.items()}
        return self._outputs

    def _file_has_output_shapes(self) -> bool:
        is_resized = any(shape != self._tensors[index][1] for index, shape in self._input_shapes.items())
        return not is_resized and all(self._tensors[index][0].shape is not None for index in self.output_indices)

    def details(self, index: int) -> Details:
        spec, shape = self._tensors[index]
        if index in self._input_shapes:
            shape = self._input_shapes[index]
        elif index in self.output_indices and self.is_allocated:
            shape = self._current_outputs()[index].shape
        return tensor_details(index, spec, shape)
