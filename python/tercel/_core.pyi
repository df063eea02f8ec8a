import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias, TypedDict, final

from numpy.typing import NDArray
from typing_extensions import Buffer

__version__: str

_Path: TypeAlias = str | os.PathLike[str]
_Source: TypeAlias = _Path | Buffer | NDArray[Any]

class _SupportsArray(Protocol):
    def __array__(self) -> NDArray[Any]: ...

class _SupportsDLPack(Protocol):
    def __dlpack__(self) -> object: ...

_Output: TypeAlias = NDArray[Any] | Buffer | _SupportsDLPack
_Array: TypeAlias = _Output | _SupportsArray
_Input: TypeAlias = _Array | str | Sequence[Any] | Mapping[Any, Any] | None

class _Workload(TypedDict):
    op: str
    node: str
    backend: str
    method: str
    note: str
    multiply_adds: int
    inputs: list[list[int]]
    outputs: list[list[int]]

class _TimedWorkload(_Workload):
    seconds: float

class _MutatorReport(TypedDict):
    name: str
    enabled: bool
    changes: list[str]

class _Plan(TypedDict):
    workloads: list[_Workload]
    passes: list[_MutatorReport]
    arena_bytes: int
    arena_floor_bytes: int
    weight_bytes: int
    cut_at: str
    least_length: int
    length_capacity: int
    length_note: str

class _Device(TypedDict):
    backend: str
    id: str
    kind: Literal["cpu", "gpu", "accelerator"]
    name: str
    chosen: bool
    details: dict[str, str]

class _Devices(TypedDict):
    devices: list[_Device]
    unavailable: dict[str, str]

class _Subgraph(TypedDict):
    tensors: list[tuple[TensorSpec, tuple[int, ...]]]
    inputs: list[int]
    outputs: list[int]

class _Signature(TypedDict):
    key: str
    subgraph: int
    inputs: dict[str, int]
    outputs: dict[str, int]

@final
class Quantization:
    @property
    def scales(self) -> list[float]: ...
    @property
    def zero_points(self) -> list[int]: ...
    @property
    def axis(self) -> int: ...

@final
class TensorSpec:
    @property
    def name(self) -> str: ...
    @property
    def dtype(self) -> str: ...
    @property
    def shape(self) -> tuple[int | None, ...] | None: ...
    @property
    def axis_names(self) -> list[str]: ...
    @property
    def quantization(self) -> Quantization | None: ...
    @property
    def container(self) -> Literal["sequence", "map", "sequence of maps"] | None: ...
    @property
    def key_dtype(self) -> str: ...
    @property
    def is_optional(self) -> bool: ...

@final
class DeviceArray:
    def __init__(
        self,
        shape: Sequence[int],
        dtype: str,
        *,
        device: str | None = None,
        opencl_library: _Path | None = None,
        cache_dir: _Path | None = None,
        tune: bool = False,
    ) -> None: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> str: ...
    def write(self, array: object) -> None: ...
    def numpy(self) -> NDArray[Any]: ...

@final
class Stop:
    def request(self) -> None: ...
    @property
    def requested(self) -> bool: ...

@final
class OperatorUse:
    @property
    def name(self) -> str: ...
    @property
    def count(self) -> int: ...
    @property
    def supported(self) -> bool: ...

class Model:
    def __init__(self, source: _Source) -> None: ...
    @property
    def signatures(self) -> list[str]: ...
    def signature(self, key: str) -> Model: ...
    @property
    def format(self) -> Literal["onnx", "tflite"]: ...
    @property
    def inputs(self) -> list[TensorSpec]: ...
    @property
    def optional_inputs(self) -> list[TensorSpec]: ...
    @property
    def outputs(self) -> list[TensorSpec]: ...
    @property
    def has_state(self) -> bool: ...
    @property
    def caches(self) -> dict[str, str]: ...
    @property
    def metadata(self) -> dict[str, str]: ...
    @property
    def properties(self) -> dict[str, str]: ...
    @property
    def operators(self) -> list[OperatorUse]: ...

class Session:
    def __init__(
        self,
        model: Model | _Source,
        *,
        backend: str | Sequence[str] = "cpu",
        threads: int = 0,
        strict: bool = False,
        memory_limit: int = 0,
        time_limit_ms: int = 0,
        plan_cache_size: int = 32,
        disabled_mutators: str | Sequence[str] = (),
        methods: Mapping[str, str] = {},
        float_io: bool = False,
        carry: Mapping[str, str] = {},
        compact_weights: bool = False,
        precision: Literal["float32", "float16", "bfloat16"] = "float32",
        synthetic_type: Literal["int8", "uint8", "float16"] | None = None,
        device: str | None = None,
        opencl_library: _Path | None = None,
        cache_dir: _Path | None = None,
        tune: bool = False,
    ) -> None: ...
    @property
    def model(self) -> Model: ...
    @property
    def threads(self) -> int: ...
    def run(
        self, inputs: Mapping[str, _Input], outputs: Sequence[str] | None = None, stop: Stop | None = None
    ) -> dict[str, Any]: ...
    def run_into(
        self, inputs: Mapping[str, _Input], outputs: Mapping[str, _Output], stop: Stop | None = None
    ) -> None: ...
    def profile(
        self, inputs: Mapping[str, _Input], stop: Stop | None = None
    ) -> tuple[dict[str, Any], list[_TimedWorkload]]: ...
    def signature(self, key: str) -> Session: ...
    def reset_state(self) -> None: ...
    def prepare(self, shapes: Mapping[str, Sequence[int]] = {}) -> None: ...
    def save_prepared(self, shapes: Mapping[str, Sequence[int]] = {}, inputs: Mapping[str, _Input] = {}) -> str: ...
    def plan(self, shapes: Mapping[str, Sequence[int]] = {}) -> _Plan: ...

def cpu_instruction_set() -> str: ...
def set_seed(seed: int) -> None: ...
def mutator_names() -> list[str]: ...
def devices(
    *,
    device: str | None = None,
    opencl_library: _Path | None = None,
    cache_dir: _Path | None = None,
    tune: bool = False,
) -> _Devices: ...

# For the drop-in modules.
def infer_outputs(model: Model, fixed_axes: dict[str, int]) -> list[TensorSpec]: ...
def delegate_keywords(options: dict[str, str]) -> dict[str, Any]: ...
def planned_outputs(session: Session, shapes: Mapping[str, Sequence[int]]) -> list[TensorSpec]: ...
def reset_layer_states(session: Session) -> None: ...
def tflite_stored_tensor(model: Model, subgraph: int, tensor: int) -> NDArray[Any] | None: ...
def with_intermediates(model: Model) -> tuple[Model, list[int]]: ...
def tflite_tables(model: Model) -> tuple[list[_Subgraph], list[_Signature]]: ...
def with_resizable_inputs(model: Model) -> Model: ...
