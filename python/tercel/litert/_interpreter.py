"""The interpreter and its signature runners."""

import enum
import functools
import operator
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import tercel
from tercel._core import (
    reset_layer_states,
    tflite_stored_tensor,
    tflite_tables,
    with_intermediates,
    with_resizable_inputs,
)
from tercel.litert._delegates import Delegate
from tercel.litert._subgraph import Subgraph
from tercel.litert._tensors import Details, tensor_details, with_bytes


class OpResolverType(enum.Enum):
    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


class Interpreter:
    def __init__(
        self,
        model_path: str | os.PathLike[str] | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[Delegate] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: OpResolverType = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        **experimental: object,
    ) -> None:
        if unknown := [name for name in experimental if not name.startswith("experimental_")]:
            raise TypeError(f"Interpreter() got an unexpected keyword argument {unknown[0]!r}")
        source = model_path or model_content
        if not source or (model_path and model_content):
            raise ValueError("exactly one of model_path and model_content must be given")
        if num_threads is not None and not (isinstance(num_threads, int) and num_threads >= 1):
            raise ValueError(f"num_threads must be an int of at least 1, not {num_threads!r}")
        plain = experimental_op_resolver_type == OpResolverType.BUILTIN_REF
        keywords: dict[str, Any] = {"threads": num_threads, "backend": "reference" if plain else "cpu"}
        for delegate in reversed(experimental_delegates or []):
            if not isinstance(delegate, Delegate):
                raise TypeError(
                    f"experimental_delegates must come from load_delegate, not be {type(delegate).__name__}"
                )
            keywords |= delegate._keywords
        try:
            model = tercel.Model(source)
        except tercel.FileError as error:
            raise ValueError(str(error)) from error

        self._tables, signatures = tflite_tables(model)
        self._signatures = {signature["key"]: signature for signature in signatures}
        self._model = model
        main: dict[str, Any] = dict(self._tables[0])
        if experimental_preserve_all_tensors:
            model, main["results"] = with_intermediates(model)
        self._new_session = functools.partial(tercel.Session, with_resizable_inputs(model), **keywords)
        self._session = self._new_session()
        self._main = Subgraph(main, self._session, self._new_session)
        self._subgraphs = {0: self._main}  # With those of the signatures that have a runner.

    def allocate_tensors(self) -> None:
        self._main.allocate()

    def resize_tensor_input(self, input_index: int, tensor_size: ArrayLike, strict: bool = False) -> None:
        self._main.resize(input_index, tensor_size, strict)

    def set_tensor(self, tensor_index: int, value: ArrayLike) -> None:
        self._main.set(tensor_index, value)

    def invoke(self) -> None:
        self._main.invoke()

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> NDArray[Any]:
        """A copy of an input, an output, a preserved tensor or one that the file stores."""
        stored = self._stored_tensor(tensor_index, subgraph_index)
        if stored is not None:
            return stored
        if subgraph_index not in self._subgraphs:
            raise ValueError(f"subgraph_index is {subgraph_index}, but only {list(self._subgraphs)} hold tensors")
        return self._subgraphs[subgraph_index].array(tensor_index).copy()

    def _stored_tensor(self, index: int, subgraph: int) -> NDArray[Any] | None:
        is_held = subgraph in self._subgraphs and self._subgraphs[subgraph].holds(index)
        exists = subgraph in range(len(self._tables)) and index in range(len(self._tables[subgraph]["tensors"]))
        stored = tflite_stored_tensor(self._model, subgraph, index) if exists and not is_held else None
        return None if stored is None else with_bytes(stored)

    def tensor(self, tensor_index: int) -> Callable[[], NDArray[Any]]:
        """A function that gives a tensor's current array, and not a copy. One that the file stores is read-only."""
        stored = self._stored_tensor(tensor_index, 0)
        if stored is None:
            return lambda: self._main.view(tensor_index)
        stored.flags.writeable = False
        return stored.view

    def reset_all_variables(self) -> None:
        """As in LiteRT, these are the state of recurrent layers, and not resource variables."""
        reset_layer_states(self._session)

    @property
    def experimental_compress_quantization_zero_points(self) -> bool:
        """Details list a zero point for each scale."""
        return False

    def get_input_details(self) -> list[Details]:
        return [self._main.details(index) for index in self._main.input_indices]

    def get_output_details(self) -> list[Details]:
        return [self._main.details(index) for index in self._main.output_indices]

    def get_tensor_details(self, subgraph_index: int = 0) -> list[Details]:
        """Tensors other than the model's inputs and outputs have the shapes that the file gives them."""
        if not 0 <= operator.index(subgraph_index) < self.num_subgraphs():
            raise ValueError(f"subgraph_index is {subgraph_index}, but the model has {self.num_subgraphs()} subgraphs")
        tensors, subgraph = self._tables[subgraph_index]["tensors"], self._subgraphs.get(subgraph_index)
        return [
            subgraph.details(index) if subgraph else tensor_details(index, *tensor)
            for index, tensor in enumerate(tensors)
        ]

    def num_subgraphs(self) -> int:
        return len(self._tables)

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        return {
            key: {"inputs": list(signature["inputs"]), "outputs": list(signature["outputs"])}
            for key, signature in self._signatures.items()
        }

    def get_signature_runner(self, signature_key: str | None = None) -> "SignatureRunner":
        if signature_key is None and len(self._signatures) == 1:
            [signature_key] = self._signatures
        if signature_key not in self._signatures:
            raise ValueError(f"signature_key is {signature_key!r}, but the signatures are {list(self._signatures)}")
        return SignatureRunner(self, signature_key)

    def _subgraph_of(self, key: str) -> Subgraph:
        index, new_session = self._signatures[key]["subgraph"], self._new_session
        if index not in self._subgraphs:
            self._subgraphs[index] = Subgraph(
                self._tables[index], self._session.signature(key), lambda: new_session().signature(key)
            )
        return self._subgraphs[index]


class InterpreterWithCustomOps(Interpreter):
    def __init__(self, custom_op_registerers: Sequence[object] | None = None, **keywords: Any) -> None:
        if custom_op_registerers:
            raise tercel.UnsupportedError(
                "custom_op_registerers add kernels to LiteRT, which Tercel cannot run; MediaPipe's need none"
            )
        super().__init__(**keywords)


class SignatureRunner:
    """Runs a signature on arrays by name, resizing its inputs to fit."""

    def __init__(self, interpreter: Interpreter, signature_key: str) -> None:
        self._key = signature_key
        self._subgraph = interpreter._subgraph_of(signature_key)
        signature = interpreter._signatures[signature_key]
        self._inputs, self._outputs = signature["inputs"], signature["outputs"]

    def __call__(self, /, **inputs: NDArray[Any]) -> dict[str, NDArray[Any]]:
        if inputs.keys() != self._inputs.keys():
            raise ValueError(f"signature {self._key!r} takes {list(self._inputs)}, not {list(inputs)}")
        for name, value in inputs.items():
            self._subgraph.resize(self._inputs[name], np.shape(value))
        self._subgraph.allocate()
        for name, value in inputs.items():
            self._subgraph.set(self._inputs[name], value)
        self._subgraph.invoke()
        return {name: self._subgraph.array(index).copy() for name, index in self._outputs.items()}

    def get_input_details(self) -> dict[str, Details]:
        return {name: self._subgraph.details(index) for name, index in self._inputs.items()}

    def get_output_details(self) -> dict[str, Details]:
        return {name: self._subgraph.details(index) for name, index in self._outputs.items()}
