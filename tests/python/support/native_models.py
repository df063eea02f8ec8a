"""The models that the programs in tests/native read."""

import numpy as np
import onnx
from onnx import TensorProto, helper
from onnx.parser import parse_model
from tflite_writer import Graph, f32, floats, i32, integers, signature, table


def two_signatures():
    """total = left + right and product = left * right, for any count of rows; and y = -x."""
    main, free = Graph(), {"shape_signature": [-1, 3]}
    total, product = (main.tensor(shape=[1, 3], name=name, **free) for name in ("total", "product"))
    left, right = (main.input(floats(1, 3), name=name, **free) for name in ("left", "right"))
    main.returns(main.add("ADD", [left, right], out=total), main.add("MUL", [left, right], out=product))
    other = Graph(main.model)
    y = other.add("NEG", [x := other.input(floats(2), shape_signature=[-1])], out=other.tensor(shape=[2]))
    other.returns(y)
    main.model.signatureDefs = [
        signature("negate", other, {"x": x}, {"y": y}),
        signature("combine", main, {"b": right, "a": left}, {"sum": total, "product": product}),
    ]
    return main


def dequantization():
    graph = Graph()
    scaled = table("QuantizationParameters", scale=[0.5], zero_point=[-3])
    x = graph.input(integers(2, dtype=np.int8), quantization=scaled)
    return graph.returns(graph.add("ADD", [graph.add("DEQUANTIZE", [x]), f32([10, 20])]))


def positive_values():
    graph = Graph()
    x = graph.input(floats(4))
    places = graph.add("WHERE", [graph.add("GREATER", [x, f32(0)], out=np.bool_)], out=np.int64)
    return graph.returns(graph.add("GATHER_ND", [x, places]))


def running_sum():
    """A recurrent layer of one unit, whose weights are 1."""
    graph = Graph()
    operands = [
        graph.input(floats(1, 1)),
        f32([[1]]),
        f32([[1]]),
        f32([0]),
        graph.tensor(shape=[1, 1], is_variable=True),
    ]
    return graph.returns(graph.add("RNN", operands, table("RNNOptions")))


def swapped_words():
    graph = Graph()
    graph.table.inputs.append(words := graph.tensor("STRING", [2]))
    return graph.returns(graph.add("GATHER", [words, i32([1, 0])], table("GatherOptions"), graph.tensor("STRING", [2])))


def endless_loop():
    graph = Graph()
    condition, body = Graph(graph.model), Graph(graph.model)
    x = condition.input(f32([0]))
    condition.returns(condition.add("EQUAL", [x, x], out=condition.tensor(np.bool_, [1])))
    body.returns(body.add("NEG", [body.input(f32([0]))], out=body.tensor(shape=[1])))
    options = table("WhileOptions", cond_subgraph_index=1, body_subgraph_index=2)
    return graph.returns(graph.add("WHILE", [graph.input(f32([0]))], options, graph.tensor(shape=[1])))


HEAD = '<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3], producer_name: "tests", model_version: 7>'
ONNX_GRAPHS = {
    "arithmetic": """arithmetic (float[rows, 3] x, float[3] offset) => (float[rows, 3] shifted, float[?, ?] flipped)
        <float[3] offset = {10, 20, 30}> { shifted = Add(x, offset) flipped = Transpose(x) }""",
    "words": """words (string[2] x) => (string[2] y) <int64[2] order = {1, 0}> { y = Gather(x, order) }""",
    "items": """items (seq(float[?]) x) => (float[?] joined, seq(float[?]) same)
        { joined = ConcatFromSequence<axis = 0>(x) same = Identity(x) }""",
}


def labelled_scores():
    model = parse_model(
        HEAD + 'scores (float[1, 2] x) => (y) { y = ai.onnx.ml.ZipMap<classlabels_strings = ["a", "b"]>(x) }'
    )
    scores = helper.make_map_type_proto(TensorProto.STRING, helper.make_tensor_type_proto(TensorProto.FLOAT, []))
    model.graph.output[0].type.CopyFrom(helper.make_sequence_type_proto(scores))
    return model


def write_models(folder):
    for make in (two_signatures, dequantization, positive_values, running_sum, swapped_words, endless_loop):
        (folder / f"{make.__name__}.tflite").write_bytes(make().to_bytes())
    models = {name: parse_model(HEAD + graph) for name, graph in ONNX_GRAPHS.items()} | {"scores": labelled_scores()}
    for name, model in models.items():
        helper.set_model_props(model, {"licence": "MIT", "rate": "16000"})
        onnx.save(model, folder / f"{name}.onnx")
    return folder
