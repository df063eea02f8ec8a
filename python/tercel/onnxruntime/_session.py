"""InferenceSession."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator, Mapping, MutableSequence, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

import tercel
from tercel._core import infer_outputs
from tercel._unsupported import refusing_function
from tercel.onnxruntime._binding import IOBinding
from tercel.onnxruntime._devices import OrtMemoryInfo
from tercel.onnxruntime._model_files import Source, with_given_initializers, write_equivalent_model
from tercel.onnxruntime._node_args import NodeArg, describe
from tercel.onnxruntime._options import NO_PROVIDER_LIBRARIES, RunOptions, SessionOptions, session_keywords
from tercel.onnxruntime._profiling import Profile
from tercel.onnxruntime._providers import CPU, OPENCL, Options, Providers, opencl_keywords
from tercel.onnxruntime._values import OrtValue, numpy_type

_NO_VERSION = 2**63 - 1
_DEVICE_OPTIONS = {"device", "opencl_library", "cache_dir", "tune"}


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


@contextlib.contextmanager
def _stopped_by(run_options: RunOptions | None) -> Iterator[tercel.Stop | None]:
    try:
        yield run_options._stop if run_options else None
    except tercel.TimeLimitError as error:
        if run_options is None or not run_options.terminate:
            raise
        raise tercel.Error("Exiting due to terminate flag being set to true: run_options.terminate") from error


class InferenceSession:
    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Options] | None = None,
        **tuning: object,
    ) -> None:
        if not isinstance(sess_options, SessionOptions | None):
            raise TypeError(f"sess_options must be a SessionOptions, not {type(sess_options).__name__}")
        self._options = options = sess_options or SessionOptions()
        if options._is_load_cancelled:
            raise tercel.Error("loading the model was cancelled")
        self._profile = Profile(options.profile_file_prefix) if options.enable_profiling else None
        self._profiling_start_ns = self._profile.start_ns if self._profile else 0
        is_path = isinstance(path_or_bytes, str | os.PathLike)
        self._model_path = os.fspath(path_or_bytes) if is_path else None
        self._model_bytes = None if is_path else path_or_bytes

        source = with_given_initializers(path_or_bytes, options)
        self._model = tercel.Model(source)
        self._output_names = [spec.name for spec in self._model.outputs]
        self._specs = {spec.name: spec for spec in self._model.inputs + self._model.optional_inputs}
        self._fixed_axes = dict(options._axis_extents)
        self._keywords = session_keywords(options)
        self._start(opencl_keywords(providers or options._providers, provider_options))
        if options.optimized_model_filepath:
            write_equivalent_model(source, options.optimized_model_filepath)
        if self._profile:
            self._profile.add("Session", "session_initialization", self._profile.start_ns, time.time_ns())

    def _start(self, opencl: dict[str, Any] | None) -> None:
        backend: dict[str, Any] = {} if opencl is None else {"backend": "opencl", **opencl}
        if self._options._entries.get("session.disable_cpu_ep_fallback") == "1":
            if opencl is None:
                raise tercel.InvalidArgumentError("session.disable_cpu_ep_fallback is set, but no provider has a GPU")
            backend["strict"] = True
        self._session = tercel.Session(self._model, **self._keywords | backend)
        self._opencl = opencl
        self._place = None if opencl is None else {key: opencl[key] for key in opencl.keys() & _DEVICE_OPTIONS}

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        inputs = self._inputs_of(input_feed)
        if run_options is None and self._profile is None:
            outputs = self._session.run(inputs, output_names) if output_names else self._session.run(inputs)
        else:
            with _stopped_by(run_options) as stop:
                outputs = self._run_with(inputs, output_names or None, stop)
        return [outputs[name] for name in output_names or self._output_names]  # A name may be listed twice.

    def _run_with(
        self, inputs: Mapping[str, Any], names: Sequence[str] | None, stop: tercel.Stop | None
    ) -> dict[str, Any]:
        if (profile := self._profile) is None or not set(names or ()) <= set(self._output_names):
            return self._session.run(inputs, names, stop)
        start = time.time_ns()
        outputs, workloads = self._session.profile(inputs, stop)
        profile.add_run(start, workloads, self.get_providers()[0])
        return outputs

    def _can_run_into(self, buffers: Mapping[str, OrtValue]) -> bool:
        is_reached = all(value._place in (None, self._place) for value in buffers.values())
        return is_reached and self._profile is None and buffers.keys() <= self._writable_outputs

    @cached_property
    def _has_plain_tensors(self) -> bool:
        return not any(spec.container or spec.is_optional for spec in self._specs.values())

    @cached_property
    def _writable_outputs(self) -> set[str]:
        plain = {np.dtype(code).name for code in "efdbBhHiIqQ?"} | {"bfloat16"}
        return {
            spec.name
            for spec in self._model.outputs
            if spec.dtype in plain and not spec.container and not spec.is_optional
        }

    def _run_into(
        self, input_feed: Mapping[str, Any], buffers: Mapping[str, OrtValue], run_options: RunOptions | None
    ) -> None:
        with _stopped_by(run_options) as stop:
            self._session.run_into(
                self._inputs_of(input_feed), {name: value._value for name, value in buffers.items()}, stop
            )

    def _inputs_of(self, input_feed: Mapping[str, Any]) -> Mapping[str, Any]:
        try:
            values = input_feed.values()
        except AttributeError:
            raise TypeError(f"input_feed must be a dict keyed by name, not {type(input_feed).__name__}") from None
        for value in values:
            if type(value) is not np.ndarray or self._fixed_axes:
                return {name: self._input_of(name, value) for name, value in input_feed.items()}
        return input_feed

    def _input_of(self, name: str, value: Any) -> Any:
        """ONNX Runtime reads a list as an array of the input's type."""
        value = value._seen_from(self._place) if isinstance(value, OrtValue) else value
        spec = self._specs.get(name)
        if spec is None or spec.container or value is None:
            return value
        if isinstance(value, list):
            try:
                value = np.array(value, numpy_type(spec.dtype))
            except (OverflowError, TypeError, ValueError) as error:
                raise tercel.InvalidArgumentError(f"the list for input {name!r} is no array: {error}") from None
        for axis, extent in zip(spec.axis_names, getattr(value, "shape", ()), strict=False):
            if self._fixed_axes.get(axis, extent) != extent:
                raise tercel.InvalidArgumentError(
                    f"input {name!r} has {extent} along {axis!r}, "
                    f"which the options have fixed at {self._fixed_axes[axis]}"
                )
        return value

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], None],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Calls `callback(results, user_data, error)` on another thread. The error is empty if the run succeeded."""

        def run_and_report(inputs: Mapping[str, Any]) -> None:
            try:
                results, error = self.run(output_names, inputs, run_options), ""
            except Exception as failure:  # Whatever it is, only the callback can hear of it.
                results, error = [], str(failure) or type(failure).__name__
            callback(results, user_data, error)

        self._background.submit(run_and_report, dict(input_feed))

    @cached_property
    def _background(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self._session.threads, "tercel")

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return [OrtValue(output) for output in self.run(output_names, input_dict_ort_values, run_options)]

    def run_with_ortvaluevector(
        self,
        run_options: RunOptions | None,
        feed_names: Sequence[str],
        feeds: Sequence[OrtValue],
        fetch_names: Sequence[str],
        fetches: MutableSequence[OrtValue],
        fetch_devices: Sequence[object],
    ) -> None:
        fetches[:] = self.run_with_ort_values(fetch_names, dict(zip(feed_names, feeds, strict=True)), run_options)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        if iobinding._session is not self:
            raise tercel.InvalidArgumentError("the binding belongs to another session")
        iobinding._run(run_options)

    create_ortvalue_from_shape_and_type = staticmethod(OrtValue.ortvalue_from_shape_and_type)

    def get_inputs(self) -> list[NodeArg]:
        return [
            describe(spec, self._fixed_axes)
            for spec in self._model.inputs + self._model.optional_inputs
            if self._is_listed(spec)
        ]

    def _is_listed(self, spec: tercel.TensorSpec) -> bool:
        """Whether it is among the inputs, and not an initializer that may be overridden."""
        return spec.is_optional or spec.name in self._required_inputs

    @cached_property
    def _required_inputs(self) -> set[str]:
        return {spec.name for spec in self._model.inputs}

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [describe(spec, self._fixed_axes) for spec in self._model.optional_inputs if not spec.is_optional]

    @cached_property
    def _described_outputs(self) -> list[NodeArg]:
        return [describe(spec, {}) for spec in infer_outputs(self._model, self._fixed_axes)]

    def get_outputs(self) -> list[NodeArg]:
        return list(self._described_outputs)

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        return [OrtMemoryInfo() for _ in self.get_inputs()]

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        return [OrtMemoryInfo() for _ in self._output_names]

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

    def end_profiling(self) -> str:
        """Writes the profile, and returns its path; or nothing, if there is none."""
        profile, self._profile = self._profile, None
        return profile.write() if profile else ""

    def __del__(self) -> None:
        if getattr(self, "_profile", None):
            self.end_profiling()

    def get_profiling_start_time_ns(self) -> int:
        return self._profiling_start_ns

    def enable_fallback(self) -> None:
        """Tercel does not run a failed call again on another provider."""

    def disable_fallback(self) -> None:
        """Tercel does not run a failed call again on another provider."""

    def release_captured_graph(self, graph_annotation_id: int = 0) -> None:
        """Tercel captures none."""

    def set_ep_dynamic_options(self, options: Mapping[str, str]) -> None:
        """These are hints on power, for providers that Tercel does not have."""

    def get_tuning_results(self) -> list[dict[str, Any]]:
        """Tercel keeps its tuning in its own cache."""
        return []

    def set_tuning_results(self, results: Sequence[Mapping[str, Any]], *, error_on_invalid: bool = False) -> None:
        if results and error_on_invalid:
            raise tercel.UnsupportedError("the tuning results are for kernels that Tercel does not have")

    get_input_epdevices = refusing_function("get_input_epdevices", NO_PROVIDER_LIBRARIES)
    get_provider_graph_assignment_info = refusing_function(
        "get_provider_graph_assignment_info", "tercel.Session.plan gives each node's backend"
    )
