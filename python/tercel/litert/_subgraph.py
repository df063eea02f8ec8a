"""One subgraph of an interpreter, with the inputs and outputs that it holds between calls."""

import contextlib
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import tercel
from tercel._core import reset_layer_states
from tercel.litert._tensors import Details, blank_tensor, tensor_details, with_bytes


class Subgraph:
    """Tensors go by their indices in `table`. `spare_session` makes one whose state is its own."""

    def __init__(
        self, table: Mapping[str, Any], session: tercel.Session, spare_session: Callable[[], tercel.Session]
    ) -> None:
        self._tensors = table["tensors"]
        self._session = session
        self._spare_session = spare_session
        self._has_resources = any(use.name in ("VAR_HANDLE", "HASHTABLE") for use in session.model.operators)
        self._input_names = [spec.name for spec in session.model.inputs]
        self.input_indices: list[int] = table["inputs"]
        self.output_indices: list[int] = table["outputs"]
        self._result_indices: list[int] = table.get("results", self.output_indices)  # With any intermediates.
        self._input_shapes = {index: self._tensors[index][1] for index in self.input_indices}

        self.is_allocated = False
        self._inputs: dict[int, NDArray[Any]] = {}
        self._outputs: dict[int, NDArray[Any]] | None = None
        self._views: list[weakref.ref[NDArray[Any]]] = []

    def _by_name(self, by_index: Mapping[int, Any]) -> dict[str, Any]:
        return {name: by_index[index] for name, index in zip(self._input_names, self.input_indices, strict=True)}

    def allocate(self) -> None:
        if self.is_allocated:
            return
        self._check_no_view_is_held()
        # Another signature may have yet to assign a variable that this one reads. Then invoke() is what fails.
        with contextlib.suppress(*([tercel.InvalidModelError] if self._has_resources else [])):
            self._session.prepare(self._by_name(self._input_shapes))
        for index, shape in self._input_shapes.items():
            if index not in self._inputs or self._inputs[index].shape != shape:
                self._inputs[index] = blank_tensor(self._tensors[index][0], shape)
        reset_layer_states(self._session)  # As LiteRT does here.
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
        target, array = self.array(tensor_index), with_bytes(np.asarray(value))
        if array.shape != target.shape or array.dtype.type is not target.dtype.type:
            raise ValueError(
                f"Cannot set tensor: input {tensor_index} ({self._tensors[tensor_index][0].name!r}) is "
                f"{target.dtype} {list(target.shape)}, but the value is {array.dtype} {list(array.shape)}"
            )
        target[...] = array

    def invoke(self) -> None:
        if not self.is_allocated:
            raise RuntimeError("Invoke called on model that is not ready: call allocate_tensors() first")
        self._check_no_view_is_held()
        self._run(self._session)

    def view(self, index: int) -> NDArray[Any]:
        """The array of an input or an output, and not a copy."""
        array = self.array(index)
        if index in self._inputs or array.dtype.hasobject:
            return array.view()
        # A view of a view refers to the first array that is not one. Through a memoryview, that is this one.
        view = np.asarray(array.data)
        self._views = [*(held for held in self._views if held() is not None), weakref.ref(view)]
        return view

    def _check_no_view_is_held(self) -> None:
        """Each run's outputs are new arrays, so such a view would keep the old values. LiteRT refuses it too."""
        if any(view() is not None for view in self._views):
            raise RuntimeError(
                "There is at least 1 reference to internal data in the interpreter: an array from tensor()() is still "
                "held. Keep only the function, or use get_tensor for a copy"
            )

    def _run(self, session: tercel.Session) -> None:
        outputs = session.run(self._by_name(self._inputs))
        self._outputs = dict(zip(self._result_indices, map(with_bytes, outputs.values()), strict=True))

    def array(self, index: int) -> NDArray[Any]:
        if not self.is_allocated:
            raise ValueError(f"tensor {index} is unallocated: call allocate_tensors() first")
        if index in self._inputs:
            return self._inputs[index]
        if index not in self._result_indices:
            raise ValueError(
                f"tensor_index is {index!r}, but Tercel keeps only the inputs, {list(self._inputs)}, and the outputs, "
                f"{self.output_indices}; experimental_preserve_all_tensors keeps the first subgraph's others"
            )
        return self._current_outputs()[index]

    def holds(self, index: int) -> bool:
        return index in self._input_shapes or index in self._result_indices

    def _current_outputs(self) -> dict[int, NDArray[Any]]:
        """The last run's, or before that, arrays of the shapes that it will give."""
        if self._outputs is None and not self._file_has_output_shapes():
            with contextlib.suppress(tercel.Error):  # These inputs may be zeros, which the model need not allow.
                self._run(self._spare_session() if self._session.model.has_state else self._session)
        if self._outputs is None:
            stored = {index: self._tensors[index] for index in self._result_indices}
            self._outputs = {index: blank_tensor(spec, shape) for index, (spec, shape) in stored.items()}
        return self._outputs

    def _file_has_output_shapes(self) -> bool:
        is_resized = any(shape != self._tensors[index][1] for index, shape in self._input_shapes.items())
        return not is_resized and all(self._tensors[index][0].shape is not None for index in self.output_indices)

    def details(self, index: int) -> Details:
        spec, shape = self._tensors[index]
        if index in self._input_shapes:
            shape = self._input_shapes[index]
        elif index in self._result_indices and self.is_allocated:
            shape = self._current_outputs()[index].shape
        return tensor_details(index, spec, shape)
