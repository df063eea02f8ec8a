"""ONNX files, as bytes, for the tests of the front ends."""

import numpy as np
from onnx import helper, numpy_helper

PLAIN_TYPES = ["float16", "float32", "float64", "bool", *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64))]


def spec(name, shape, dtype="float32"):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def serialize(nodes, inputs, outputs, weights=None, metadata=None):
    initializers = [numpy_helper.from_array(array, name) for name, array in (weights or {}).items()]
    graph = helper.make_graph(nodes, "test", inputs, outputs, initializers)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, metadata or {})
    return model.SerializeToString()


def identity(dtype="float32", shape=None, source="x", result="y", metadata=None):
    node = helper.make_node("Identity", [source], [result])
    return serialize([node], [spec(source, shape, dtype)], [spec(result, shape, dtype)], metadata=metadata)


def difference_and_sum(shape=("batch", "length")):
    """Inputs b and a, and outputs z = b - a and y = b + a, so file order is not the order of the names."""
    nodes = [helper.make_node("Sub", ["b", "a"], ["z"]), helper.make_node("Add", ["b", "a"], ["y"])]
    return serialize(nodes, [spec("b", shape), spec("a", shape)], [spec("z", shape), spec("y", shape)])


def convolutions():
    """A 3 x 3 convolution named wide with a ReLU, then a 1 x 1 named narrow, on any batch, height and width."""
    random = np.random.default_rng(0)
    weights = {"w1": random.standard_normal((32, 3, 3, 3), "f"), "w2": random.standard_normal((4, 32, 1, 1), "f")}
    nodes = [
        helper.make_node("Conv", ["image", "w1"], ["features"], name="wide", pads=[1, 1, 1, 1]),
        helper.make_node("Relu", ["features"], ["active"], name="relu"),
        helper.make_node("Conv", ["active", "w2"], ["map"], name="narrow"),
    ]
    image, result = spec("image", ["batch", 3, "height", "width"]), spec("map", ["batch", 4, "height", "width"])
    return serialize(nodes, [image], [result], weights)


def unknown_operators():
    nodes = [
        helper.make_node("Frobnicate", ["x"], ["a"]),
        helper.make_node("Relu", ["a"], ["b"]),
        helper.make_node("Twiddle", ["b"], ["c"]),
        helper.make_node("Twiddle", ["c"], ["y"]),
    ]
    return serialize(nodes, [spec("x", [2])], [spec("y", [2])])


def with_bytes_that_are_not_utf8():
    """Its input, its output and its metadata end in the byte 0xFF, after a terminal's escape character."""
    model = identity(shape=[2], source="in\x1b####", result="out\x1b####", metadata={"note": "text\x1b####"})
    return model.replace(b"####", b"[2J\xff")


def sample(dtype, shape=(2, 3, 4)):
    """Values that tell every position apart, and whose bytes differ."""
    count = int(np.prod(shape))
    if np.dtype(dtype).kind in "iu":
        return np.random.default_rng(0).integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)
    values = np.arange(count) % 5 < 2 if np.dtype(dtype).kind == "b" else np.arange(count) * 1.25 - 7
    return values.astype(dtype).reshape(shape)


def assert_same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)
