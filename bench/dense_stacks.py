"""Stacks of TFLite dense layers with float activations and random integer weights, in the forms that XNNPACK takes.

"int8" and "int4" have a scale for each output channel. "blockwise" is int4 with a float16 scale for each 32 weights.
"""

from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from engines import Arrays
from numpy.typing import NDArray
from suite import Entry

WIDTHS = [1024, 2048] * 4 + [1024]
BLOCK = 32


class Stack:
    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.graph = schema.SubGraphT(tensors=[], operators=[])
        self.buffers = [schema.BufferT()]

    def tensor(self, kind: int, shape: list[int], data: NDArray[Any] | None = None, quantization: Any = None) -> int:
        index = len(self.graph.tensors)
        tensor = schema.TensorT(name=f"t{index}", type=kind, shape=shape, quantization=quantization)
        if data is not None:
            tensor.buffer = len(self.buffers)
            self.buffers.append(schema.BufferT(data=data.ravel().view(np.uint8)))
        self.graph.tensors.append(tensor)
        return index

    def weights(self, form: str, outputs: int, inputs: int) -> int:
        largest = 127 if form == "int8" else 7
        values = self.random.integers(-largest, largest + 1, (outputs, inputs), np.int8)
        # He's initialisation, which keeps the activations' spread through the ReLUs.
        typical_scale = np.sqrt(2 / inputs) / values.std()
        scales = typical_scale * self.random.uniform(0.5, 1.5, (outputs, inputs // BLOCK if form == "blockwise" else 1))
        quantization = schema.QuantizationParametersT()
        if form == "blockwise":
            scale_tensor = self.tensor(schema.TensorType.FLOAT16, list(scales.shape), scales.astype(np.float16))
            quantization.detailsType = schema.QuantizationDetails.BlockwiseQuantization
            quantization.details = schema.BlockwiseQuantizationT(scales=scale_tensor, zeroPoints=-1, blockSize=BLOCK)
        else:
            quantization.scale = scales.ravel().astype(np.float32)
            quantization.zeroPoint = np.zeros(outputs, np.int64)
        if form == "int8":
            return self.tensor(schema.TensorType.INT8, [outputs, inputs], values, quantization)
        nibbles = values.view(np.uint8) & 15
        packed = nibbles[:, ::2] | nibbles[:, 1::2] << 4
        return self.tensor(schema.TensorType.INT4, [outputs, inputs], packed, quantization)

    def dense(self, x: int, form: str, outputs: int, activation: int) -> int:
        rows, inputs = self.graph.tensors[x].shape
        weights = self.weights(form, outputs, inputs)
        bias = self.tensor(schema.TensorType.FLOAT32, [outputs], self.random.standard_normal(outputs, np.float32) / 10)
        y = self.tensor(schema.TensorType.FLOAT32, [rows, outputs])
        layer = schema.OperatorT(inputs=[x, weights, bias], outputs=[y])
        layer.builtinOptionsType = schema.BuiltinOptions.FullyConnectedOptions
        layer.builtinOptions = schema.FullyConnectedOptionsT(
            fusedActivationFunction=activation, asymmetricQuantizeInputs=True
        )
        self.graph.operators.append(layer)
        return y

    def to_bytes(self) -> bytes:
        dense = schema.BuiltinOperator.FULLY_CONNECTED
        code = schema.OperatorCodeT(builtinCode=dense, deprecatedBuiltinCode=dense, version=12)
        model = schema.ModelT(version=3, operatorCodes=[code], subgraphs=[self.graph], buffers=self.buffers)
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())


def write(entry: Entry, path: Path) -> Arrays:
    """Returns the stack's inputs."""
    stack = Stack()
    x = y = stack.tensor(schema.TensorType.FLOAT32, [entry.rows, WIDTHS[0]])
    for width in WIDTHS[1:-1]:
        y = stack.dense(y, entry.source, width, schema.ActivationFunctionType.RELU)
    y = stack.dense(y, entry.source, WIDTHS[-1], schema.ActivationFunctionType.NONE)
    stack.graph.inputs, stack.graph.outputs = [x], [y]
    path.write_bytes(stack.to_bytes())
    return {stack.graph.tensors[x].name: stack.random.standard_normal((entry.rows, WIDTHS[0]), np.float32)}
