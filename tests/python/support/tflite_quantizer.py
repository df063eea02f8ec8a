"""Quantized tensors for the TFLite writer."""

from dataclasses import dataclass

import numpy as np
from tflite_writer import Graph, litert, run_litert, table


@dataclass
class Quantized:
    """Integers and what they stand for. With `bits`, a constant is packed."""

    values: np.ndarray
    scale: object
    zero_point: object = 0
    axis: int = 0
    fed: bool = False
    bits: int = 0
    name: str = ""

    def reals(self):
        shape = [-1 if axis == self.axis else 1 for axis in range(self.values.ndim)]
        scale, zero_point = (np.reshape(x, shape) for x in (np.float32(self.scale), self.zero_point))
        return ((self.values.astype(np.float64) - zero_point) * scale).astype(np.float32)

    def add_to(self, graph):
        fields = {"quantization": parameters(self.scale, self.zero_point, self.axis)}
        if self.name:
            fields["name"] = self.name
        if self.bits:
            packed = graph.buffer(pack(self.values, self.bits))
            return graph.tensor(f"INT{self.bits}", self.values.shape, buffer=packed, **fields)
        return (graph.input if self.fed else graph.constant)(self.values, **fields)


def parameters(scale, zero_point=0, axis=0):
    """A zero point that is not a list is repeated for each scale."""
    scales = np.ravel(scale).tolist()
    zero_points = zero_point if isinstance(zero_point, list) else [int(zero_point)] * len(scales)
    return table("QuantizationParameters", scale=scales, zero_point=zero_points, quantized_dimension=axis)


def pack(values, bits):
    return np.packbits(np.unpackbits(values.view(np.uint8).reshape(-1, 1), 1, bits, "little"), None, "little").tobytes()


def quantize(reals, dtype, scale, zero_point):
    limits = np.iinfo(dtype)
    steps = np.rint(reals.astype(np.float64) / np.float32(scale))
    return np.clip(steps + zero_point, limits.min, limits.max).astype(dtype)


def rounded_rows(x):
    """The reals that a dynamic-range layer makes of its input."""
    low, high = np.minimum(x.min(-1, keepdims=True), 0), np.maximum(x.max(-1, keepdims=True), 0)
    scale = high / 255 - low / 255
    zero_point = np.rint(-low / scale)
    return (np.clip(np.rint(x / scale) + zero_point, 0, 255) - zero_point) * scale


def one_operator(name, operands, options=None, dtype=np.float32, scale=(), zero_point=0):
    graph = Graph()
    inputs = [x.add_to(graph) if isinstance(x, Quantized) else x for x in operands]
    output = graph.tensor(dtype, name="y", quantization=parameters(scale, zero_point))
    return graph.returns(graph.add(name, inputs, options, output))


def run_reference_kernels(graph):
    return run_litert(graph.to_bytes(), graph.feeds, litert.OpResolverType.BUILTIN_REF)


def real_answer(name, operands, options=None):
    """What LiteRT's float operator makes of the reals that the operands stand for."""
    graph = Graph()
    inputs = [
        (graph.input if x.fed else graph.constant)(x.reals()) if isinstance(x, Quantized) else x for x in operands
    ]
    return run_reference_kernels(graph.returns(graph.add(name, inputs, options)))[0]
