import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict, final

from numpy.typing import ArrayLike, NDArray

__version__: str

_Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview

class _Workload(TypedDict):
    op: str
    node: str
    backend: str
    method: str
    note: str
    inputs: list[list[int]]
    outputs: list[list[int]]

class _Pass(TypedDict):
    name: str
    enabled: bool
    changes: list[str]

class _Plan(TypedDict):
    workloads: list[_Workload]
    passes: list[_Pass]
    arena_bytes: int
    arena_floor_bytes: int
    weight_bytes: int
    cut_at: str

class Error(RuntimeError):
    kind: Literal["file", "invalid_model", "unsupported", "invalid_argument", "memory_limit", "internal"]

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
    def format(self) -> Literal["onnx", "tflite"]: ...
    @property
    def inputs(self) -> list[TensorSpec]: ...
    @property
    def optional_inputs(self) -> list[TensorSpec]: ...
    @property
    def outputs(self) -> list[TensorSpec]: ...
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
        plan_cache_size: int = 64,
        disabled_mutators: str | Sequence[str] = (),
        methods: Mapping[str, str] = {},
        float_io: bool = False,
    ) -> None: ...
    @property
    def model(self) -> Model: ...
    @property
    def threads(self) -> int: ...
    def run(self, inputs: Mapping[str, ArrayLike]) -> dict[str, NDArray[Any]]: ...
    def plan(self, shapes: Mapping[str, Sequence[int]] = {}) -> _Plan: ...

def cpu_instruction_set() -> str: ...
def mutator_names() -> list[str]: ...
