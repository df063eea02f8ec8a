"""OrtValue: an array, with no copy, on the host or on a device; or a sequence or a map."""

import ctypes
import math
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tercel
from tercel._unsupported import refusing_function
from tercel.onnxruntime._devices import OrtMemoryInfo, place_of

# Tercel's names for the types, in the order of TensorProto.DataType from 1 on.
_TYPE_NAMES = """
    float32 uint8 int8 uint16 int16 int32 int64 string bool float16 float64 uint32 uint64 complex64 complex128 bfloat16
    float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz uint4 int4 float4_e2m1fn float8_e8m0fnu uint2 int2
    float6_e2m3fn float6_e3m2fn
""".split()  # noqa: SIM905
_IRREGULAR_NAMES = {
    "float32": "float",
    "float64": "double",
    "float4_e2m1fn": "float4e2m1",
    "float8_e8m0fnu": "float8e8m0",
    "float6_e2m3fn": "float6e2m3",
    "float6_e3m2fn": "float6e3m2",
}


def onnx_type_name(name: str) -> str:
    return _IRREGULAR_NAMES.get(name, name.replace("_", ""))


def _name_of(dtype: np.dtype[Any]) -> str:
    return "string" if dtype.kind in "OSU" else dtype.name


def numpy_type(element_type: Any) -> np.dtype[Any]:
    """From NumPy's own description of a type, ONNX's number for it, or Tercel's name."""
    if isinstance(element_type, int):
        if not 1 <= element_type <= len(_TYPE_NAMES):
            raise tercel.InvalidArgumentError(f"{element_type} is not the number of an ONNX type")
        element_type = _TYPE_NAMES[element_type - 1]
    if not isinstance(element_type, str) or element_type not in _TYPE_NAMES[_TYPE_NAMES.index("bfloat16") :]:
        usual: np.dtype[Any] = np.dtype(object if element_type == "string" else element_type)
        return usual
    import ml_dtypes

    narrow: np.dtype[Any] = np.dtype(getattr(ml_dtypes, element_type))
    return narrow


def array_at(address: int, element_type: Any, shape: Sequence[int]) -> NDArray[Any]:
    """Over memory that the caller keeps alive."""
    dtype = numpy_type(element_type)
    size = math.prod(shape) * dtype.itemsize
    if dtype.hasobject or (size and not address):
        raise tercel.InvalidArgumentError(f"there can be no {dtype} {list(shape)} at the address {address}")
    return np.ndarray(shape, dtype, memoryview((ctypes.c_byte * size).from_address(address)) if size else None)


# OpenCL's memory has no address, so a value on a device gives its key here in place of one.
_ON_DEVICES: "weakref.WeakValueDictionary[int, OrtValue]" = weakref.WeakValueDictionary()


def value_at(address: int, device_type: str, element_type: Any, shape: Sequence[int]) -> "OrtValue":
    if device_type.lower() == "cpu":
        return OrtValue(array_at(address, element_type, shape))
    value = _ON_DEVICES.get(address)
    if value is None or (value._dtype, value.shape()) != (numpy_type(element_type), list(shape)):
        raise tercel.UnsupportedError(
            f"Tercel reaches GPUs through OpenCL, so a pointer into {device_type!r} must be the data_ptr of an "
            "OrtValue of that type and shape"
        )
    return value


class OrtValue:
    def __init__(self, value: Any, numpy_obj: object = None) -> None:
        self._value: Any = value._value if isinstance(value, OrtValue) else value
        self._place: Mapping[str, Any] | None = value._place if isinstance(value, OrtValue) else None

    @classmethod
    def _empty(cls, shape: Sequence[int], element_type: Any, place: Mapping[str, Any] | None) -> "OrtValue":
        dtype = numpy_type(element_type)
        value = cls(np.zeros(shape, dtype) if place is None else tercel.DeviceArray(shape, _name_of(dtype), **place))
        value._place = place
        return value

    @classmethod
    def _placed(cls, array: Any, place: Mapping[str, Any] | None) -> "OrtValue":
        if place is None:
            return cls(array)
        value = cls._empty(array.shape, array.dtype, place)
        value._value.write(array)
        return value

    def _seen_from(self, place: Mapping[str, Any] | None) -> Any:
        """As a session there takes it. What is on another device goes through the host."""
        return self._value if self._place in (None, place) else self.numpy()

    @property
    def _dtype(self) -> np.dtype[Any]:
        return self.numpy().dtype if self._place is None else numpy_type(self._value.dtype)

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        return cls._placed(np.asarray(numpy_obj, order="C"), place_of(device_type, device_id))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: NDArray[Any], /, onnx_element_type: int) -> "OrtValue":
        """Reads the array's bits as that type, which must be as wide."""
        dtype = numpy_type(onnx_element_type)
        if dtype.itemsize != data.itemsize or any(
            width in dtype.name for width in ("int2", "int4", "float4", "float6")
        ):
            raise tercel.UnsupportedError(f"{data.dtype} cannot be read as {dtype}; give an array of that type")
        return cls(np.asarray(data, order="C").view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: OrtMemoryInfo | None = None,
    ) -> "OrtValue":
        place = place_of(memory_info.name, memory_info.device_id) if memory_info else place_of(device_type, device_id)
        return cls._empty(shape, element_type, place)

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        return cls(np.from_dlpack(data))

    ort_value_from_sparse_tensor = refusing_function("ort_value_from_sparse_tensor", "inputs must be dense")
    as_sparse_tensor = refusing_function("as_sparse_tensor", "outputs are dense")

    def numpy(self) -> NDArray[Any]:
        if isinstance(self._value, tercel.DeviceArray):
            return self._value.numpy()
        if not isinstance(self._value, np.ndarray):
            raise tercel.InvalidArgumentError("only an OrtValue that is a tensor has an array")
        return self._value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        if self._place is not None:
            raise BufferError("a value on an OpenCL device cannot be shared; numpy() copies it")
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self.numpy().__dlpack_device__()

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        source, shape = np.asarray(data), self.shape()
        if (source.dtype, source.size) != (self._dtype, math.prod(shape)):
            raise tercel.InvalidArgumentError(
                f"the value is {self._dtype} {shape}, but the data is {source.dtype} {list(source.shape)}"
            )
        if self._place is None:
            self._value[...] = source.reshape(shape)
        else:
            self._value.write(source.reshape(shape))

    def data_ptr(self) -> int:
        if self._place is None:
            return self.numpy().ctypes.data
        _ON_DEVICES[id(self)] = self
        return id(self)

    def device_name(self) -> str:
        return "cpu" if self._place is None else "opencl"

    def shape(self) -> list[int]:
        return list((self.numpy() if self._place is None else self._value).shape)

    def element_type(self) -> int:
        return _TYPE_NAMES.index(_name_of(self._dtype)) + 1

    def data_type(self) -> str:
        if self.is_tensor_sequence() and self._value:
            return f"seq({OrtValue(self._value[0]).data_type()})"
        return f"tensor({onnx_type_name(_name_of(self._dtype))})"

    def tensor_size_in_bytes(self) -> int:
        return math.prod(self.shape()) * self._dtype.itemsize

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray | tercel.DeviceArray)

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list) and all(isinstance(item, np.ndarray) for item in self._value)


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: object = None) -> None:
    for source, target in zip(src, dst, strict=True):
        target.update_inplace(source)
