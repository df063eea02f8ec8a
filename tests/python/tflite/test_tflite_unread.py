"""What a TFLite file says that Tercel does not read is refused by name, unless it cannot change a result."""

import struct

import numpy as np
import pytest
import test_tflite_recurrent as recurrent
from test_tflite_vision import post_process
from tflite_quantizer import parameters
from tflite_writer import (
    Activation,
    Graph,
    check,
    convolution_options,
    f32,
    floats,
    i32,
    schema,
    signature,
    table,
)

import tercel


def refusal(graph):
    with pytest.raises(tercel.UnsupportedError) as error:
        tercel.Session(graph.to_bytes())
    return str(error.value)


def one(name, options=None, extra=(), out=np.float32):
    graph = Graph()
    outputs = graph.add(name, [graph.input(floats(2, 3)), floats(2, 3, seed=1), *extra], options, out)
    return graph.returns(*np.ravel(outputs).tolist())


def with_every_table():
    graph = Graph()
    x = graph.input(floats(2, 4))
    blocks = table("BlockwiseQuantization", scales=graph.constant(f32([[1, 2]])), zero_points=-1, block_shape=[3, 2])
    weights = graph.constant(np.ones((3, 4), np.int8), quantization=table("QuantizationParameters", details_type=2))
    graph.table.tensors[weights].quantization.details = blocks
    layout = table("SparsityParameters", traversal_order=[0], dim_metadata=[table("DimensionMetadata", dense_size=3)])
    y = graph.add(
        "FULLY_CONNECTED", [x, weights, graph.constant(floats(3), sparsity=layout)], table("FullyConnectedOptions")
    )
    graph.model.signatureDefs = [signature("main", graph, {"x": x}, {"y": y})]
    graph.model.metadata = [table("Metadata", name="note", buffer=graph.buffer(b"text"))]
    return graph.returns(y)


@pytest.mark.parametrize(
    "kind",
    [
        *("Model", "SubGraph", "SignatureDef", "TensorMap", "Metadata", "Operator", "OperatorCode", "Tensor", "Buffer"),
        *("QuantizationParameters", "BlockwiseQuantization", "SparsityParameters", "DimensionMetadata"),
        "FullyConnectedOptions",
    ],
)
def test_a_field_newer_than_the_schema_is_refused_in_any_table(kind, monkeypatch):
    def end_with_a_new_field(builder):
        builder.PrependInt8Slot(20, value, 0)
        return builder.EndObject()

    monkeypatch.setattr(schema, f"{kind}Start", lambda builder: builder.StartObject(24))
    monkeypatch.setattr(schema, f"{kind}End", end_with_a_new_field)
    value = 0
    assert tercel.Session(with_every_table().to_bytes()).run(with_every_table().feeds)
    value = 1
    message = refusal(with_every_table())
    assert f"unknown field 20 of {kind}" in message
    assert "LiteRT 2.4" in message


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        (one("FULLY_CONNECTED", table("FullyConnectedOptions", quant_spec=[1])), "FullyConnectedOptions.quant_spec"),
        (one("ADD", table("MulOptions", fused_activation_function=1)), "MulOptions.fused_activation_function"),
        (one("MAXIMUM", table("AddOptions", fused_activation_function=1)), "AddOptions.fused_activation_function"),
        (one("ADD", table("StablehloPadOptions", interior_padding=[1])), "StablehloPadOptions.interior_padding"),
        (one("ADD", table("StablehloIotaOptions", iota_dimension=1)), "unknown field 0 of StablehloIotaOptions"),
        (one("MIRROR_PAD", table("MirrorPadOptions", mode=2)), "unknown value 2 of MirrorPadOptions.mode"),
        (one("LSTM", table("LSTMOptions", kernel_type=2)), "unknown value 2 of LSTMOptions.kernel_type"),
        (one("LSTM", table("LSTMOptions", kernel_type=1, cell_clip=1)), "basic kernel with cell_clip"),
        (one("ADD", b"\0\0\1"), "custom options from byte 0"),
        (one("Convolution2DTransposeBias", struct.pack("4i", 1, 1, 1, 3)), "custom options from byte 12"),
        (post_process(floats(1, 5, 3), soft_nms_sigma=0.5), "option 'soft_nms_sigma'"),
        (one("ADD", extra=[floats(3)]), "extra input 2"),
        (one("ADD", extra=[-1, floats(3)]), "extra input 3"),
        (one("ADD", out=[np.float32, np.float32]), "extra output 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_an_importer_does_not_read_is_refused_by_name(graph, cause):
    assert f"({cause}" in refusal(graph)


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("intermediates", [0], "extra intermediate 0"),
        ("customOptionsFormat", 1, "Operator.custom_options_format"),
        ("builtinOptionsType", 200, "unknown value 200 of Operator.builtin_options_type"),
        ("builtinOptionsType", 0, "unknown field 0 of builtin_options of no type"),
    ],
)
def test_the_operators_own_table_is_checked(field, value, cause):
    graph = one("ADD", table("AddOptions", fused_activation_function=Activation.RELU))
    setattr(graph.table.operators[0], field, value)
    assert f"ADD ({cause})" in refusal(graph)


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("variantTensors", [table("VariantSubType")], "Tensor.variant_tensors"),
        ("quantization", table("QuantizationParameters", details_type=3), "multi-axis quantization"),
        ("quantization", table("QuantizationParameters", details_type=9), "unknown value 9 of QuantizationParameters"),
        (
            "sparsity",
            table("SparsityParameters", dim_metadata=[table("DimensionMetadata", format=2)]),
            "unknown value 2",
        ),
    ],
)
def test_a_tensors_table_is_checked(field, value, cause):
    graph = one("ADD")
    setattr(graph.table.tensors[1], field, value)
    assert f"ADD ({cause}" in refusal(graph)


def test_all_the_causes_are_named_at_once_even_in_a_branch_that_is_not_taken():
    graph = Graph()
    plain, odd = Graph(graph.model), Graph(graph.model)
    plain.returns(plain.input(floats(3)))
    x = odd.add("ADD", [odd.input(floats(3)), floats(3), floats(3)], table("SoftmaxOptions", beta=1))
    odd.returns(odd.add("TANH", [x]))
    graph.model.operatorCodes[-1].version = 40
    options = table("IfOptions", then_subgraph_index=plain.index, else_subgraph_index=odd.index)
    message = refusal(graph.returns(graph.add("IF", [np.array([True]), graph.input(floats(3))], options)))
    assert "ADD (SoftmaxOptions.beta, extra input 2)" in message
    assert "TANH (version 40, but the newest known is 3)" in message


def test_an_input_that_this_form_of_an_operator_has_no_use_for_is_refused():
    layer = recurrent.lstm(recurrent.Layer(), ["coupled"])
    input_gate_bias = 12
    layer.table.operators[0].inputs[input_gate_bias] = layer.constant(floats(recurrent.UNITS), name="stray")
    with pytest.raises(tercel.UnsupportedError, match=r"input 12 \('stray'\) has no use"):
        tercel.Session(layer.to_bytes()).run(layer.feeds)


def test_a_reduction_whose_body_has_an_activation_is_refused():
    graph = Graph()
    body = Graph(graph.model)
    operands = [body.input(f32(0)), body.input(f32(0))]
    body.returns(body.add("ADD", operands, table("AddOptions", fused_activation_function=Activation.RELU)))
    options = table("StablehloReduceWindowOptions", window_dimensions=[2], body_subgraph_index=body.index)
    graph.returns(graph.add("STABLEHLO_REDUCE_WINDOW", [graph.input(floats(4)), f32(0)], options))
    with pytest.raises(tercel.UnsupportedError, match="with no options"):
        tercel.Session(graph.to_bytes()).run(graph.feeds)


def test_defaults_and_notes_as_converters_write_them_are_accepted():
    graph = Graph()
    x = graph.input(floats(1, 3, 3, 2), quantization=table("QuantizationParameters", min=[-2], max=[2]))
    graph.table.tensors[x].variantTensors = []
    options = convolution_options("DepthwiseConv2DOptions", depth_multiplier=2)
    x = graph.add("DEPTHWISE_CONV_2D", [x, floats(1, 1, 1, 4), floats(4)], options)
    x = graph.add("ADD", [x, f32(1)], table("AddOptions", pot_scale_int16=False))
    x = graph.add("MAXIMUM", [x, f32(0)], table("AddOptions"))
    options = table("FullyConnectedOptions", asymmetric_quantize_inputs=True, quant_spec=[])
    x = graph.add("FULLY_CONNECTED", [x, floats(4, 4), -1], options)
    halves = graph.add("SPLIT", [i32(1), x], table("SplitOptions", num_splits=2), [np.float32] * 2)
    x = graph.add("PACK", halves, table("PackOptions", values_count=2))
    y = graph.add("ARG_MAX", [x, i32(0)], table("ArgMaxOptions", output_type=schema.TensorType.INT64), np.int64)
    for operator in graph.table.operators:
        operator.intermediates, operator.mutatingVariableInputs, operator.debugMetadataIndex = [], [False], 0
    graph.table.name, graph.model.metadataBuffer = "main", [0]
    check(graph.returns(x, y))


def test_tensorflows_own_attributes_are_accepted_among_custom_options():
    scores = floats(1, 5, 3, low=0, high=1)
    plain = post_process(scores)
    expected = list(tercel.Session(plain.to_bytes()).run(plain.feeds).values())
    check(post_process(scores, _output_quantized=True, _support_output_type_float_in_quantized_op=True), expected)


def blockwise(name, block_shape, scales, zero_points=None, block_size=0, shape=(5, 6)):
    """Any zero points are tensor 0, whose index is also that of a field left out."""
    graph = Graph()
    zero_points = -1 if zero_points is None else graph.constant(zero_points)
    blocks = table("BlockwiseQuantization", zero_points=zero_points, block_size=block_size, block_shape=block_shape)
    blocks.scales = graph.constant(scales)
    quantization = table("QuantizationParameters", details_type=2, details=blocks)
    weights = graph.constant((floats(*shape) * 60).astype(np.int8), quantization=quantization, name="w")
    if name == "FULLY_CONNECTED":
        operands = [graph.input(np.eye(shape[1], dtype=np.float32)), weights, -1]
        return graph.returns(graph.add(name, operands, table("FullyConnectedOptions")))
    return graph.returns(graph.add(name, [weights] if name == "DEQUANTIZE" else [graph.input(i32([4, 0, 3])), weights]))


@pytest.mark.parametrize("name", ["DEQUANTIZE", "FULLY_CONNECTED", "EMBEDDING_LOOKUP"])
@pytest.mark.parametrize(
    "layout",
    [
        {"block_shape": [1, 3], "scales": floats(5, 2)},
        {"block_shape": [2, 2], "scales": floats(3, 3), "block_size": 3},
        {"block_shape": [5, 1], "scales": floats(1, 6).astype(np.float16)},
        {"block_shape": [2, 2], "scales": floats(1, 3), "zero_points": np.rint(floats(3, 1) * 3)},
        {"block_shape": [9, 3], "scales": floats(1, 2), "zero_points": np.int8([[3, -4]])},
    ],
    ids=lambda layout: str(layout["block_shape"]),
)
def test_blocks_of_any_shape_agree_with_litert(name, layout):
    check(blockwise(name, **layout))


def test_the_last_block_of_an_axis_may_be_short():
    graph = blockwise("DEQUANTIZE", [2, 3, 4], floats(2, 2, 2), shape=(3, 4, 7))
    check(graph)


@pytest.mark.parametrize(
    ("block_shape", "scales", "saying"),
    [([2], floats(3), "block_shape is"), ([0, 2], floats(3, 3), "block_shape is"), ([1, 3], floats(2, 5), r"\[5,2\]")],
)
def test_blocks_that_do_not_fit_are_refused(block_shape, scales, saying):
    with pytest.raises(tercel.InvalidModelError, match=f"tensor 'w': .*{saying}"):
        tercel.Session(blockwise("DEQUANTIZE", block_shape, scales).to_bytes()).run({})


def test_a_result_that_is_quantized_in_blocks_is_refused():
    graph = Graph()
    quantization = parameters(0.5)
    quantization.detailsType = schema.QuantizationDetails.BlockwiseQuantization
    quantization.details = table("BlockwiseQuantization", scales=graph.constant(floats(2)), block_shape=[2])
    graph.returns(graph.add("QUANTIZE", [graph.input(floats(4))], out=graph.tensor(np.int8, quantization=quantization)))
    with pytest.raises(tercel.UnsupportedError, match="quantized in blocks"):
        tercel.Session(graph.to_bytes()).run(graph.feeds)
