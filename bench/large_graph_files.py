"""Graphs of any size in the forms that strain a planner, as ONNX and TFLite files, with their answers."""

from collections.abc import Callable
from dataclasses import dataclass, field

import flatbuffers
import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import ArrayLike, NDArray

X = np.array([[1, -2], [3, 4]], np.float32)
"""The one input, which is tensor 0."""

_TFLITE_CODES = {
    "Add": "ADD",
    "Cast": "CAST",
    "Concat": "CONCATENATION",
    "Neg": "NEG",
    "Reshape": "RESHAPE",
    "Slice": "SLICE",
}


@dataclass
class Graph:
    """Tensors are numbers. Concat joins columns, Slice takes one row, and Cast gives the format's type for shapes."""

    nodes: list[tuple[str, list[int], int]] = field(default_factory=list)
    constants: dict[int, NDArray[np.float32 | np.int32]] = field(default_factory=dict)
    answers: dict[int, NDArray[np.float32]] = field(default_factory=dict)
    integers: set[int] = field(default_factory=set)  # The results that are not floats.

    @property
    def tensor_count(self) -> int:
        return 1 + len(self.nodes) + len(self.constants)

    def constant(self, values: ArrayLike, dtype: type[np.float32 | np.int32] = np.float32) -> int:
        self.constants[self.tensor_count] = np.array(values, dtype)
        return self.tensor_count - 1

    def add(self, op: str, *inputs: int) -> int:
        self.nodes.append((op, list(inputs), self.tensor_count))
        if op == "Cast" or inputs[0] in self.integers:
            self.integers.add(self.tensor_count - 1)
        return self.tensor_count - 1

    def negations(self, count: int) -> list[int]:
        """-x, x, -x and so on, each made from the one before."""
        values = [0]
        for _ in range(count):
            values.append(self.add("Neg", values[-1]))
        return values[1:]

    def to_onnx(self) -> bytes:
        model = onnx.ModelProto(ir_version=10, opset_import=[onnx.helper.make_opsetid("", 21)])
        graph = model.graph
        graph.input.append(onnx.helper.make_tensor_value_info("t0", onnx.TensorProto.FLOAT, X.shape))
        graph.output.extend(onnx.helper.make_empty_tensor_value_info(f"t{output}") for output in self.answers)
        constants = {f"t{index}": values for index, values in self.constants.items()}
        for op, inputs, output in self.nodes:
            node = graph.node.add(op_type=op, input=[f"t{index}" for index in inputs], output=[f"t{output}"])
            if op == "Concat":
                node.attribute.add(name="axis", type=onnx.AttributeProto.INT, i=1)
            elif op == "Cast":
                node.attribute.add(name="to", type=onnx.AttributeProto.INT, i=onnx.TensorProto.INT64)
            elif op == "Slice":  # It takes ends, where TFLite takes sizes.
                node.input[2] = f"end{output}"
                constants[node.input[2]] = self.constants[inputs[1]] + self.constants[inputs[2]]
        for name, values in constants.items():
            stored = values.astype(np.int64) if values.dtype == np.int32 else values
            graph.initializer.append(onnx.numpy_helper.from_array(stored, name))
        return bytes(model.SerializeToString())

    def to_tflite(self) -> bytes:
        graph = schema.SubGraphT(tensors=[], inputs=[0], outputs=list(self.answers), operators=[])
        model = schema.ModelT(version=3, subgraphs=[graph], buffers=[schema.BufferT()])
        codes = [getattr(schema.BuiltinOperator, code) for code in _TFLITE_CODES.values()]
        model.operatorCodes = [schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code) for code in codes]
        graph.tensors = [schema.TensorT(name=f"t{index}") for index in range(self.tensor_count)]
        graph.tensors[0].shape = X.shape
        for index in self.integers:
            graph.tensors[index].type = schema.TensorType.INT32
        for index, values in self.constants.items():
            tensor = graph.tensors[index]
            tensor.type = getattr(schema.TensorType, values.dtype.name.upper())
            tensor.shape, tensor.buffer = values.shape, len(model.buffers)
            model.buffers.append(schema.BufferT(data=values.reshape(-1).view(np.uint8)))
        for op, inputs, output in self.nodes:
            operator = schema.OperatorT(opcodeIndex=list(_TFLITE_CODES).index(op), inputs=inputs, outputs=[output])
            if op == "Concat":
                operator.builtinOptionsType = schema.BuiltinOptions.ConcatenationOptions
                operator.builtinOptions = schema.ConcatenationOptionsT(axis=1)
            graph.operators.append(operator)
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())


# Each takes a count of nodes, which is a multiple of 4.


def deep_chain(g: Graph, nodes: int) -> None:
    g.answers[g.negations(nodes)[-1]] = X


def live_values(g: Graph, nodes: int) -> None:
    """Values are used in the reverse of the order that they were made in, so in any schedule all are live at once."""
    values = g.negations(nodes // 2)
    total = values[-1]
    for value in reversed(values):
        total = g.add("Add", total, value)
    g.answers[total] = X


def wide_concatenation(g: Graph, nodes: int) -> None:
    sums = [g.add("Add", 0, g.constant([index])) for index in range(nodes - 1)]
    g.answers[g.add("Concat", *sums)] = np.tile(X, nodes - 1) + np.arange(nodes - 1, dtype=np.float32).repeat(2)


def nested_concatenations(g: Graph, nodes: int) -> None:
    joined = 0
    for value in g.negations(nodes // 2):
        joined = g.add("Concat", joined, value)
    g.answers[joined] = np.hstack([X, np.tile(np.hstack([-X, X]), nodes // 4)])


def constant_chain(g: Graph, nodes: int) -> None:
    """Too large to be folded at once, as shape arithmetic is."""
    total = one = g.constant(np.ones((25, 2, 2)))
    for _ in range(nodes - 1):
        total = g.add("Add", total, one)
    g.answers[g.add("Add", total, 0)] = np.tile(X + nodes, (25, 1, 1))


def sliced_constant(g: Graph, nodes: int) -> None:
    """As an unrolled loop takes a row of a table for each step."""
    table, size = g.constant(np.ones((nodes // 2, 2))), g.constant([1, 2], np.int32)
    total = 0
    for row in range(nodes // 2):
        total = g.add("Add", total, g.add("Slice", table, g.constant([row, 0], np.int32), size))
    g.answers[total] = X + nodes // 2


def many_outputs(g: Graph, nodes: int) -> None:
    g.answers = dict(zip(g.negations(nodes), [-X, X] * (nodes // 2), strict=True))


def graph_breaks(g: Graph, nodes: int) -> None:
    """Every third node is a Reshape whose shape is worked out anew from the input's first row."""
    first_row = g.add("Slice", 0, g.constant([0, 0], np.int32), g.constant([1, 2], np.int32))
    extents = g.add("Cast", g.add("Reshape", first_row, g.constant([2], np.int32)))
    to_one_row, one = g.constant([1, 4] - X[0], np.int32), g.constant([1])
    total = 0
    for _ in range(nodes // 3):
        total = g.add("Reshape", g.add("Add", total, one), g.add("Add", extents, to_one_row))
    g.answers[total] = X.reshape(1, 4) + nodes // 3


FORMS: dict[str, Callable[[Graph, int], None]] = {
    form.__name__: form
    for form in (
        deep_chain,
        live_values,
        wide_concatenation,
        nested_concatenations,
        constant_chain,
        sliced_constant,
        many_outputs,
        graph_breaks,
    )
}
FORMATS = {"onnx": Graph.to_onnx, "tflite": Graph.to_tflite}


def make_graph(form: str, nodes: int) -> Graph:
    graph = Graph()
    FORMS[form](graph, nodes)
    return graph
