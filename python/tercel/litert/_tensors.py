"""A TFLite file's tensors, as the interpreter describes them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tercel

Details = dict[str, Any]


def element_type(spec: tercel.TensorSpec) -> np.dtype[Any]:
    return np.dtype({"bfloat16": "float32", "string": "bytes"}.get(spec.dtype, spec.dtype))


def blank_tensor(spec: tercel.TensorSpec, shape: Sequence[int]) -> NDArray[Any]:
    return np.full(shape, b"", object) if spec.dtype == "string" else np.zeros(shape, element_type(spec))


def with_bytes(array: NDArray[Any]) -> NDArray[Any]:
    """LiteRT's strings are bytes objects."""
    if array.dtype.kind not in "OSU":
        return array
    strings = [text.encode("utf-8", "surrogateescape") if isinstance(text, str) else bytes(text) for text in array.flat]
    return np.array(strings, object).reshape(array.shape)


def tensor_details(index: int, spec: tercel.TensorSpec, shape: Sequence[int]) -> Details:
    scales = spec.quantization.scales if spec.quantization else []
    zero_points = spec.quantization.zero_points if spec.quantization else []
    has_free_axis = spec.shape is not None and None in spec.shape
    signature = [-1 if extent is None else extent for extent in spec.shape or ()] if has_free_axis else shape
    return {
        "name": spec.name,
        "index": index,
        "shape": np.array(shape, np.int32),
        "shape_signature": np.array(signature, np.int32),
        "dtype": element_type(spec).type,
        "quantization": (scales[0], zero_points[0]) if len(scales) == 1 else (0.0, 0),
        "quantization_parameters": {
            "scales": np.array(scales, np.float32),
            "zero_points": np.array(zero_points, np.int32),
            "quantized_dimension": spec.quantization.axis if spec.quantization else 0,
            "block_size": 0,
        },
        "sparsity_parameters": {},
    }
