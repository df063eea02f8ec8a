"""TensorBuffer: the memory of one of a compiled model's inputs or outputs."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tercel._unsupported import refusing_function


class TensorBuffer:
    def __init__(self, array: NDArray[Any]) -> None:
        self._held: NDArray[Any] | None = array

    @classmethod
    def create_from_host_memory(cls, data_array: NDArray[Any]) -> "TensorBuffer":
        """It shares the array's memory."""
        if not data_array.flags.c_contiguous:
            raise ValueError("data_array must be C-contiguous")
        return cls(data_array)

    @property
    def _array(self) -> NDArray[Any]:
        if self._held is None:
            raise ValueError("the buffer has been destroyed")
        return self._held

    def _first_elements(self, count: int, dtype: DTypeLike) -> NDArray[Any]:
        array = self._array
        if np.dtype(dtype) != array.dtype or not 0 <= count <= array.size:
            raise ValueError(f"the buffer holds {array.size} of {array.dtype}, not {count} of {np.dtype(dtype)}")
        return array.reshape(-1)[:count]

    def write(self, data_array: NDArray[Any]) -> None:
        self._first_elements(data_array.size, data_array.dtype)[...] = data_array.reshape(-1)

    def read(self, num_elements: int, output_dtype: DTypeLike) -> NDArray[Any]:
        return self._first_elements(num_elements, output_dtype).copy()

    def get_tensor_details(self) -> dict[str, Any]:
        return {"dtype": self._array.dtype.name, "shape": list(self._array.shape)}

    def destroy(self) -> None:
        self._held = None

    capsule = property(refusing_function("capsule", "it is a pointer into LiteRT's own library"))
