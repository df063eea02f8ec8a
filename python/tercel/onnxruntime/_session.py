"""InferenceSession, and its descriptions of a model."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tercel
from tercel.onnxruntime._options import RunOptions, SessionOptions, session_keywords
from tercel.onnxruntime._providers import CPU, OPENCL, Options, Providers, opencl_keywords

_ONNX_TYPE_NAMES = {"float32": "float", "float64": "double"}  # The others are NumPy's.
_NO_VERSION = 2**63 - 1


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]
    """A free axis is its name, or None if it has none."""


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class InferenceSession:
    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Options] | None = None,
        **ignored: object,
    ) -> None:
        if not isinstance(sess_options, SessionOptions | None):
            raise TypeError(f"sess_options must be a SessionOptions, not {type(sess_options).__name__}")
        self._model = tercel.Model(path_or_bytes)
        self._output_names = [spec.name for spec in self._model.outputs]
        self._options = sess_options or SessionOptions()
        self._keywords = session_keywords(self._options)
        self._start(opencl_keywords(providers, provider_options))

    def _start(self, opencl: dict[str, Any] | None) -> None:
        backend: dict[str, Any] = {} if opencl is None else {"backend": "opencl", **opencl}
        self._session = tercel.Session(self._model, **self._keywords | backend)
        self._opencl = opencl

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[NDArray[Any]]:
        if run_options is not None and run_options.terminate:
            raise tercel.Error("the run was refused, since run_options.terminate is set")
        try:
            values = input_feed.values()
        except AttributeError:
            raise TypeError(f"input_feed must be a dict keyed by name, not {type(input_feed).__name__}") from None
        for value in values:
            if isinstance(value, list):
                input_feed = self._without_lists(input_feed)
                break
        outputs = self._session.run(input_feed, output_names) if output_names else self._session.run(input_feed)
        return [outputs[name] for name in output_names or self._output_names]  # A name may be listed twice.

    def _without_lists(self, input_feed: Mapping[str, Any]) -> dict[str, Any]:
        """ONNX Runtime reads a list as an array of the input's type."""
        types = {spec.name: spec.dtype for spec in self._model.inputs + self._model.optional_inputs}
        arrays = dict(input_feed)
        for name, value in input_feed.items():
            if isinstance(value, list):
                try:
                    arrays[name] = np.array(value, types.get(name))
                except (OverflowError, TypeError, ValueError) as error:
                    raise tercel.InvalidArgumentError(f"the list for input {name!r} is no array: {error}") from None
        return arrays

    def _describe(self, spec: tercel.TensorSpec) -> NodeArg:
        shape = [
            self._options._axis_extents.get(name, name or None) if extent is None else extent
            for extent, name in zip(spec.shape or (), spec.axis_names, strict=True)
        ]
        return NodeArg(spec.name, f"tensor({_ONNX_TYPE_NAMES.get(spec.dtype, spec.dtype)})", shape)

    def get_inputs(self) -> list[NodeArg]:
        return [self._describe(spec) for spec in self._model.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [self._describe(spec) for spec in self._model.outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [self._describe(spec) for spec in self._model.optional_inputs]

    def get_modelmeta(self) -> ModelMetadata:
        properties = self._model.properties
        return ModelMetadata(
            producer_name=properties.get("producer", ""),
            graph_name=properties.get("name", ""),
            domain=properties.get("domain", ""),
            description=properties.get("description", ""),
            graph_description=properties.get("graph_description", ""),
            version=int(properties.get("version", _NO_VERSION)),
            custom_metadata_map=self._model.metadata,
        )

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return list(self.get_provider_options())

    def get_provider_options(self) -> dict[str, dict[str, Any]]:
        return {CPU: {}} if self._opencl is None else {OPENCL: dict(self._opencl), CPU: {}}

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[Options] | None = None
    ) -> None:
        self._start(opencl_keywords(providers, provider_options))

    def enable_fallback(self) -> None:
        """Tercel does not run a failed call again on another provider."""

    def disable_fallback(self) -> None:
        """Tercel does not run a failed call again on another provider."""
