"""ONNX Runtime's options. Each is honoured, or raises, or only tunes that engine's own internals."""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import tercel
from tercel._unsupported import refusing_function
from tercel.onnxruntime._values import OrtValue

NO_PROVIDER_LIBRARIES = "Tercel loads no provider's library; name the providers when the session is made"
NO_COMPILED_MODELS = "Tercel plans a model when it runs, and has no compiled form of it"
NO_ADAPTERS = "feed an adapter's weights as inputs"

# Config entries that would change what is loaded or written, with the values that ask for nothing.
_REFUSED_ENTRIES = {
    "session.load_model_format": ("ONNX", "Tercel reads no .ort files"),
    "session.save_model_format": ("ONNX", "Tercel writes no .ort files"),
    "session.model_external_initializers_file_folder_path": ("", "load the model from its path"),
    "ep.context_enable": ("0", NO_COMPILED_MODELS),
}


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True, eq=False)
class SessionOptions:
    intra_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL

    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""

    _entries: dict[str, str] = field(default_factory=dict, init=False)
    _axis_extents: dict[str, int] = field(default_factory=dict, init=False)
    _initializers: dict[str, OrtValue] = field(default_factory=dict, init=False)
    _external_files: dict[str, memoryview] = field(default_factory=dict, init=False)
    _providers: list[tuple[str, Mapping[str, Any]]] = field(default_factory=list, init=False)
    _is_load_cancelled: bool = field(default=False, init=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        if key in _REFUSED_ENTRIES and value != _REFUSED_ENTRIES[key][0]:
            raise tercel.UnsupportedError(f"{key} cannot be {value!r}: {_REFUSED_ENTRIES[key][1]}")
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        if key not in self._entries:
            raise RuntimeError(f"SessionOptions does not have configuration with key: {key}")
        return self._entries[key]

    def add_free_dimension_override_by_name(self, name: str, extent: int) -> None:
        """Runs must then have that extent. Tercel plans for each shape in any case."""
        self._axis_extents[name] = extent

    def add_initializer(self, name: str, ort_value: OrtValue) -> None:
        self._initializers[name] = ort_value

    def add_external_initializers(self, names: Sequence[str], ort_values: Sequence[OrtValue]) -> None:
        self._initializers.update(zip(names, ort_values, strict=True))

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            self._external_files[name] = memoryview(buffer).cast("B")[:length]

    def add_provider(self, provider_name: str, provider_options: Mapping[str, Any]) -> None:
        self._providers.append((provider_name, provider_options))

    def has_providers(self) -> bool:
        return bool(self._providers)

    def set_load_cancellation_flag(self, value: bool) -> None:
        self._is_load_cancelled = value

    def clear_ep_context_data_read_func(self) -> None:
        """None can have been set."""

    add_free_dimension_override_by_denotation = refusing_function(
        "add_free_dimension_override_by_denotation", "override the axis by its name"
    )
    add_provider_for_devices = refusing_function("add_provider_for_devices", NO_PROVIDER_LIBRARIES)
    set_provider_selection_policy = refusing_function("set_provider_selection_policy", NO_PROVIDER_LIBRARIES)
    set_provider_selection_policy_delegate = refusing_function(
        "set_provider_selection_policy_delegate", NO_PROVIDER_LIBRARIES
    )
    set_ep_context_data_read_func = refusing_function("set_ep_context_data_read_func", NO_COMPILED_MODELS)
    register_custom_ops_library = refusing_function(
        "register_custom_ops_library", "write the operator for Tercel's C++ API"
    )


@dataclass(slots=True, eq=False)
class RunOptions:
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False

    _entries: dict[str, str] = field(default_factory=dict, init=False)
    _stop: tercel.Stop = field(default_factory=tercel.Stop, init=False)

    @property
    def terminate(self) -> bool:
        """Ends the runs that have these options, and refuses more until it is cleared."""
        return self._stop.requested

    @terminate.setter
    def terminate(self, value: bool) -> None:
        if value:
            self._stop.request()
        elif self._stop.requested:
            self._stop = tercel.Stop()

    add_active_adapter = refusing_function("add_active_adapter", NO_ADAPTERS)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        if key not in self._entries:
            raise RuntimeError(f"RunOptions does not have configuration with key: {key}")
        return self._entries[key]


def session_keywords(options: SessionOptions) -> dict[str, Any]:
    """The options of a `tercel.Session` that come to the same."""
    optimized = options.graph_optimization_level != GraphOptimizationLevel.ORT_DISABLE_ALL
    return {"threads": max(options.intra_op_num_threads, 0), "disabled_mutators": [] if optimized else ["all"]}
