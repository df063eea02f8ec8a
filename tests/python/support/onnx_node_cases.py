"""The node tests of the onnx package, as models with their inputs and expected outputs."""

import copy
import warnings

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases

PLAIN_TYPES = {
    *(TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.BOOL),
    *(TensorProto.INT8, TensorProto.INT16, TensorProto.INT32, TensorProto.INT64),
    *(TensorProto.UINT8, TensorProto.UINT16, TensorProto.UINT32, TensorProto.UINT64),
}


def nodes_of(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_of(attribute.g)


def as_array(value):
    """A sequence stays a list, and an empty optional None."""
    if isinstance(value, TensorProto):
        return numpy_helper.to_array(value)
    return value if value is None or isinstance(value, list) else np.asarray(value)


def as_numpy_type(array):
    """Tercel widens the types that NumPy lacks, and gives strings as objects."""
    if not isinstance(array, np.ndarray):
        return array and [as_numpy_type(item) for item in array]
    name = array.dtype.name
    if name == "bfloat16" or name.startswith(("float8", "float6_", "float4")):
        return array.astype(np.float32)
    if name in ("int2", "int4", "uint2", "uint4"):
        return array.astype(f"{name[:-1]}8")
    return array.astype(object) if array.dtype.kind == "U" else array


class Case:
    def __init__(self, test):
        [(inputs, outputs)] = test.data_sets
        self.name = test.name.removeprefix("test_")
        self.model = test.model
        self.inputs = {value.name: as_array(x) for value, x in zip(test.model.graph.input, inputs, strict=True)}
        self.outputs = [as_array(y) for y in outputs]
        self.rtol, self.atol = test.rtol, test.atol
        self.operators = {f"{node.domain}.{node.op_type}".lstrip(".") for node in nodes_of(test.model.graph)}
        values = (*test.model.graph.input, *test.model.graph.output)
        self.has_plain_tensors = all(value.type.tensor_type.elem_type in PLAIN_TYPES for value in values)

    def __str__(self):
        return self.name

    def model_and_feeds(self, fed=None):
        """Inputs from the position `fed` on become initializers, as most parameters are in real models."""
        model = copy.deepcopy(self.model)
        inputs = list(self.inputs.items())
        is_tensor = {value.name: value.type.HasField("tensor_type") for value in model.graph.input}
        stored = {name: array for name, array in inputs[len(inputs[:fed]) :] if is_tensor[name]}
        feeds = {
            name: as_numpy_type(array) if self.has_plain_tensors else array
            for name, array in inputs
            if name not in stored
        }
        model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in stored.items())
        # NumPy has no bfloat16, so a Cast, which is exact, brings such outputs out.
        for output in model.graph.output:
            if output.type.tensor_type.elem_type == TensorProto.BFLOAT16:
                wide = f"{output.name} as float32"
                model.graph.node.append(helper.make_node("Cast", [output.name], [wide], to=TensorProto.FLOAT))
                output.name = wide
                output.type.tensor_type.elem_type = TensorProto.FLOAT
        return model, feeds


def collect():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The cases overflow and divide by zero on purpose.
        return sorted(map(Case, collect_testcases()), key=str)


CASES = collect()
BY_NAME = {case.name: case for case in CASES}
