"""What the cases of the operator race are written with. Their tensors are described, and drawn only when needed."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from engines import Arrays
from numpy.typing import NDArray


@dataclass(frozen=True)
class Drawn:
    """A tensor of evenly spread random values. Integers lie below `high`."""

    shape: tuple[int, ...]
    dtype: str = "float32"
    low: float = -2
    high: float = 2
    is_constant: bool = False
    is_sorted: bool = False
    is_distinct: bool = False
    scale: float = 0
    """If not 0, the integers are quantized."""

    def draw(self, random: np.random.Generator) -> NDArray[Any]:
        if self.is_distinct:
            values: NDArray[Any] = random.permutation(int(self.high))[: np.prod(self.shape)].reshape(self.shape)
        elif np.dtype(self.dtype).kind == "f":
            values = random.uniform(self.low, self.high, self.shape)
        else:
            values = random.integers(int(self.low), int(self.high), self.shape)
        return np.asarray(np.sort(values) if self.is_sorted else values, self.dtype)

    def __str__(self) -> str:
        return ("" if self.dtype == "float32" else self.dtype) + str(list(self.shape)).replace(" ", "")


Operand = Drawn | NDArray[Any] | None
"""An array is a constant, and None an absent input."""


class Case(Protocol):
    @property
    def operator(self) -> str: ...

    @property
    def name(self) -> str: ...

    @property
    def suffix(self) -> str: ...

    def build(self, random: np.random.Generator) -> tuple[bytes, Arrays]:
        """The model's file, and its inputs."""


def fed(*shape: int, dtype: str = "float32", low: float | None = None, high: float | None = None) -> Drawn:
    kind = np.dtype(dtype).kind
    usual_low, usual_high = {"f": (-2, 2), "b": (0, 2)}.get(kind, (1, 100))
    return Drawn(shape, dtype, usual_low if low is None else low, usual_high if high is None else high)


def weights(*shape: int, dtype: str = "float32", low: float = -0.1, high: float = 0.1) -> Drawn:
    return Drawn(shape, dtype, low, high, is_constant=True)


def indices(*shape: int, below: int, dtype: str = "int64", distinct: bool = False) -> Drawn:
    return replace(fed(*shape, dtype=dtype, low=0, high=below), is_distinct=distinct)


def describe(operator: str, operands: tuple[Operand, ...], options: dict[str, Any]) -> str:
    def text(operand: Operand) -> str:
        if isinstance(operand, np.ndarray):
            return str(operand.tolist() if operand.size <= 8 else list(operand.shape)).replace(" ", "")
        return str(operand)

    shown = [text(operand) for operand in operands[:3] if operand is not None]
    return " ".join([operator, *shown, *(f"{key}={value}".replace(" ", "") for key, value in options.items())])
