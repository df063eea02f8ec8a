"""CompiledModel: signatures that run on the caller's buffers."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import tercel
from tercel._core import tflite_tables, with_resizable_inputs
from tercel.litert._buffers import TensorBuffer
from tercel.litert._compile_options import CpuOptions, Environment, HardwareAccelerator, Options, session_keywords
from tercel.litert._subgraph import Subgraph

_UNSIGNED_KEY = "<placeholder signature>"  # LiteRT's, for a file that has none.
_HOST_MEMORY = 1


class _Signature:
    """Its subgraph keeps the shapes. The tensors go by their indices there."""

    def __init__(self, key: str, session: tercel.Session, subgraph: Subgraph) -> None:
        self.key = key
        self.session = session
        self.subgraph = subgraph
        self.inputs = dict(zip((spec.name for spec in session.model.inputs), subgraph.input_indices, strict=True))
        self.outputs = dict(zip((spec.name for spec in session.model.outputs), subgraph.output_indices, strict=True))

    def details(self, tensors: Mapping[str, int]) -> dict[str, dict[str, Any]]:
        if tensors is self.outputs:
            self.subgraph.allocate()
        found = {name: self.subgraph.details(index) for name, index in tensors.items()}
        return {
            name: {
                "name": name,
                "index": each["index"],
                "dtype": np.dtype(each["dtype"]).name,
                "shape": each["shape"].tolist(),
            }
            for name, each in found.items()
        }

    def buffer(self, tensors: Mapping[str, int], name: str) -> TensorBuffer:
        if name not in tensors:
            raise RuntimeError(f"signature {self.key!r} has {list(tensors)}, not {name!r}")
        details = self.details(tensors)[name]
        return TensorBuffer(np.zeros(details["shape"], details["dtype"]))

    def requirements(self, tensors: Mapping[str, int], position: int) -> dict[str, Any]:
        return {
            "buffer_size": self.buffer(tensors, list(tensors)[position])._array.nbytes,
            "supported_types": [_HOST_MEMORY],
        }

    def run(self, inputs: Mapping[str, TensorBuffer], outputs: Mapping[str, TensorBuffer]) -> None:
        def arrays(buffers: Mapping[str, TensorBuffer], tensors: Mapping[str, int]) -> dict[str, Any]:
            """A buffer that was made over an array may have its elements in another shape."""
            found = {name: buffer._array for name, buffer in buffers.items()}
            for name, details in self.details(tensors).items():
                if name in found and found[name].size == np.prod(details["shape"]):
                    found[name] = found[name].reshape(details["shape"])
            return found

        self.session.run_into(arrays(inputs, self.inputs), arrays(outputs, self.outputs))


class CompiledModel:
    def __init__(
        self, model: tercel.Model, keywords: Mapping[str, Any], environment: Environment | None = None
    ) -> None:
        self._environment = environment or Environment()
        self._is_on_gpu_alone = bool(keywords.get("strict"))
        tables, signatures = tflite_tables(model)
        resizable = with_resizable_inputs(model)
        main = tercel.Session(resizable, **keywords)

        def signature(key: str, subgraph: int) -> _Signature:
            def of(session: tercel.Session) -> tercel.Session:
                return session.signature(key) if signatures else session

            own = of(main)
            return _Signature(
                key, own, Subgraph(tables[subgraph], own, lambda: of(tercel.Session(resizable, **keywords)))
            )

        self._signatures = [signature(each["key"], each["subgraph"]) for each in signatures] or [
            signature(_UNSIGNED_KEY, 0)
        ]

    @classmethod
    def from_file(
        cls,
        model_path: str | os.PathLike[str] | bytes,
        hardware_accel: HardwareAccelerator | None = None,
        environment: Environment | None = None,
        options: Options | None = None,
    ) -> "CompiledModel":
        if hardware_accel is not None and options is not None:
            raise ValueError("give either hardware_accel or options, not both")
        accelerators = options.hardware_accelerators if options else hardware_accel or HardwareAccelerator.CPU
        return cls(
            tercel.Model(model_path),
            session_keywords(accelerators, options.cpu_options if options else CpuOptions()),
            environment,
        )

    @classmethod
    def from_buffer(
        cls,
        model_data: bytes,
        hardware_accel: HardwareAccelerator | None = None,
        environment: Environment | None = None,
        options: Options | None = None,
    ) -> "CompiledModel":
        return cls.from_file(model_data, hardware_accel, environment, options)

    @property
    def environment(self) -> Environment:
        return self._environment

    def close(self) -> None:
        self._signatures = []

    def __enter__(self) -> "CompiledModel":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def is_fully_accelerated(self) -> bool:
        return self._is_on_gpu_alone

    def _at(self, index: int) -> _Signature:
        if not 0 <= index < len(self._signatures):
            raise RuntimeError(f"there is no signature {index}; the model has {len(self._signatures)}")
        return self._signatures[index]

    def _named(self, key: str) -> _Signature:
        if (index := self.get_signature_index(key)) < 0:
            raise RuntimeError(f"there is no signature {key!r}; the model has {list(self.get_signature_list())}")
        return self._signatures[index]

    def get_num_signatures(self) -> int:
        return len(self._signatures)

    def get_signature_index(self, key: str) -> int:
        return next((index for index, each in enumerate(self._signatures) if each.key == key), -1)

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        return {each.key: {"inputs": list(each.inputs), "outputs": list(each.outputs)} for each in self._signatures}

    def get_signature_by_index(self, index: int) -> dict[str, Any]:
        signature = self._at(index)
        return {"key": signature.key, "inputs": list(signature.inputs), "outputs": list(signature.outputs)}

    def get_input_tensor_details(self, signature_key: str) -> dict[str, Any]:
        signature = self._named(signature_key)
        return signature.details(signature.inputs)

    def get_output_tensor_details(self, signature_key: str) -> dict[str, Any]:
        signature = self._named(signature_key)
        return signature.details(signature.outputs)

    def get_input_buffer_requirements(self, input_index: int, signature_index: int = 0) -> dict[str, Any]:
        signature = self._at(signature_index)
        return signature.requirements(signature.inputs, input_index)

    def get_output_buffer_requirements(self, output_index: int, signature_index: int = 0) -> dict[str, Any]:
        signature = self._at(signature_index)
        return signature.requirements(signature.outputs, output_index)

    def create_input_buffer_by_name(self, signature_key: str, input_name: str) -> TensorBuffer:
        signature = self._named(signature_key)
        return signature.buffer(signature.inputs, input_name)

    def create_output_buffer_by_name(self, signature_key: str, output_name: str) -> TensorBuffer:
        signature = self._named(signature_key)
        return signature.buffer(signature.outputs, output_name)

    def create_input_buffers(self, signature_index: int) -> list[TensorBuffer]:
        signature = self._at(signature_index)
        return [signature.buffer(signature.inputs, name) for name in signature.inputs]

    def create_output_buffers(self, signature_index: int) -> list[TensorBuffer]:
        signature = self._at(signature_index)
        return [signature.buffer(signature.outputs, name) for name in signature.outputs]

    def resize_input_tensor(
        self, input_index: int, dims: Sequence[int], signature_index: int = 0, strict: bool = True
    ) -> None:
        signature = self._at(signature_index)
        signature.subgraph.resize(list(signature.inputs.values())[input_index], dims, strict)

    def resize_input_tensor_by_name(
        self, signature_key: str, input_name: str, dims: Sequence[int], strict: bool = True
    ) -> None:
        signature = self._named(signature_key)
        signature.subgraph.resize(signature.inputs[input_name], dims, strict)

    def run_by_name(
        self, signature_key: str, input_map: Mapping[str, TensorBuffer], output_map: Mapping[str, TensorBuffer]
    ) -> None:
        self._named(signature_key).run(input_map, output_map)

    def run_by_index(
        self, signature_index: int, input_buffers: Sequence[TensorBuffer], output_buffers: Sequence[TensorBuffer]
    ) -> None:
        signature = self._at(signature_index)
        signature.run(
            dict(zip(signature.inputs, input_buffers, strict=True)),
            dict(zip(signature.outputs, output_buffers, strict=True)),
        )
