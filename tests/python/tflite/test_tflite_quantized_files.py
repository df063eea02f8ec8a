"""What real files do with quantization parameters, the known pitfalls, and bad parameters."""

from dataclasses import replace

import numpy as np
import pytest
from test_tflite_vision import post_process
from test_tflite_weights import sparse
from tflite_quantizer import Quantized, one_operator, pack, parameters, quantize, rounded_rows, run_reference_kernels
from tflite_writer import Graph, check, convolution_options, f32, floats, i32, integers, schema, sessions, table

import tercel


def i8(values):
    return np.array(values, np.int8)


def fed(values, scale=(), zero_point=0):
    return Quantized(values, scale, zero_point, fed=True, name="x")


X = fed(i8([[4, -2]]), 0.5)
WEIGHTS = Quantized(i8([[1, 2], [3, 1], [0, 0]]), [0.5, 0.25, 0.5], name="weights")
BIAS = Quantized(i32([8, 6, -4]), [0.25, 0.125, 0.25], name="bias")
ANSWER = i8([[8, 8, -4]])  # 2, 2 and -1.


def layer(x=X, weights=WEIGHTS, bias=BIAS, scale=0.25, zero_point=0):
    return one_operator("FULLY_CONNECTED", [x, weights, bias], None, x.values.dtype, scale, zero_point)


def test_products_of_extremes_do_not_saturate():
    x = fed(np.full((1, 64), 127, np.int8), 1, -128)
    weights = Quantized(np.full((2, 64), 127, np.int8), 1)
    check(layer(x, weights, Quantized(i32([-2_072_640, -2_072_600]), 1), scale=1), [i8([[0, 40]])])


def test_ties_round_to_even():
    check(one_operator("QUANTIZE", [fed(f32([0.25, 0.75, 1.25, 1.75]))], None, np.int8, 0.5), [i8([0, 2, 2, 4])])


def test_bias_with_a_scale_of_its_own_is_rescaled():
    check(layer(bias=Quantized(i32([32, 12, -16]), 0.0625)), [ANSWER])


def test_relu_before_a_zero_point_of_zero_is_kept():
    graph = Graph()
    options = table("FullyConnectedOptions", fused_activation_function=schema.ActivationFunctionType.RELU)
    operands = [operand.add_to(graph) for operand in (X, WEIGHTS, BIAS)]
    outputs = [graph.tensor(np.int8, quantization=parameters(0.25)) for _ in range(2)]
    graph.add("FULLY_CONNECTED", operands, options, outputs[0])
    graph.add("QUANTIZE", [graph.add("RELU", [graph.input(f32([-1, 1]))])], out=outputs[1])
    check(graph.returns(*outputs), [i8([[8, 8, 0]]), i8([0, 4])])


def test_concatenation_rescales_its_parts():
    parts = [fed(i8([127]), 1 / 255, -128), Quantized(i8([5]), 0.05, -1, fed=True)]
    check(one_operator("CONCATENATION", parts, table("ConcatenationOptions"), np.int8, 0.05, -1), [i8([19, 5])])


@pytest.mark.parametrize(
    "changes",
    [{"scale": ()}, {"scale": 0}, {"scale": [0.25, 0, 0]}, {"axis": 3}, {"zero_point": [0]}, {"zero_point": []}],
    ids=str,
)
def test_bias_may_have_incomplete_parameters(changes):
    check(layer(bias=replace(BIAS, **changes)), [ANSWER])


@pytest.mark.parametrize("tiny", [1e-20, 1e-38, 1e-45])
def test_all_zero_channel_may_have_a_tiny_scale(tiny):
    weights = replace(WEIGHTS, scale=[0.5, 0.25, tiny])
    bias = Quantized(i32([8, 6, 0]), f32(weights.scale) * f32(0.5))
    check(layer(weights=weights, bias=bias), [i8([[8, 8, 0]])])


def test_batch_matmul_gives_its_sums_as_int32():
    operands = [fed(integers(2, 3, 4, dtype=np.int8), 0.3, 2), Quantized(integers(4, 5, dtype=np.int8), 0.7)]
    graph = one_operator("BATCH_MATMUL", operands, table("BatchMatMulOptions"), np.int32)
    check(graph, [(operands[0].values.astype(np.int32) - 2) @ operands[1].values])


@pytest.mark.parametrize("scale", [(), 0, -1, np.nan, 0.37], ids=str)
@pytest.mark.parametrize(
    ("name", "operands", "dtype"),
    [
        ("CAST", [], np.float32),
        ("SHAPE", [], np.int32),
        ("ARG_MAX", [i32(1)], np.int64),
        ("RESHAPE", [i32([3, 2])], np.uint8),
        ("TRANSPOSE", [i32([1, 0])], np.uint8),
        ("GATHER", [Quantized(np.array([1, 1], np.int16), 0.5, 1)], np.uint8),
    ],
)
def test_operator_on_stored_integers_ignores_their_scales(name, operands, dtype, scale):
    x = integers(2, 3, low=0, high=256, dtype=np.uint8)
    expected = {"CAST": x, "SHAPE": i32(x.shape), "ARG_MAX": x.argmax(1), "RESHAPE": x.reshape(3, 2), "TRANSPOSE": x.T}
    graph = one_operator(name, [fed(x, scale, 7), *operands], None, dtype, 2.0, 300)
    check(graph, [expected.get(name, x[[1, 1]]).astype(dtype)])


@pytest.mark.parametrize(("dtype", "scale"), [(np.int32, 0.5), (np.int64, 0.5), (np.int16, ()), (np.int16, 0)], ids=str)
def test_plain_integers_multiply_as_they_are(dtype, scale):
    x = integers(5, dtype=dtype)
    check(one_operator("MUL", [fed(x, scale), Quantized(x, scale)], None, dtype, scale), [x * x])


@pytest.mark.parametrize("widths", [i32([[1, 1]]), i8([[1, 1]])], ids=["int32", "int8"])
def test_pad_with_no_output_parameters_has_a_border_of_real_zero(widths):
    check(one_operator("PAD", [fed(i8([1, 2]), 0.1, -7), widths], None, np.int8), [i8([-7, 1, 2, -7])])


def test_pad_takes_a_quantized_value():
    operands = [fed(i8([1, 2]), 0.1, -7), i32([[1, 0]]), Quantized(i8([90]), 0.1, -7)]
    check(one_operator("PADV2", operands, None, np.int8, 0.1, -7))


def test_comparison_is_of_the_reals():
    operands = [fed(i8([10, 10]), 0.5), Quantized(i8([19, 21]), 0.25)]
    check(one_operator("LESS", operands, None, np.bool_), [np.array([False, True])])


def test_hybrid_weights_in_uint8_are_signed():
    weights = Quantized(i8([[-3, 100], [-127, 1]]).view(np.uint8), 0.5)
    graph = one_operator("FULLY_CONNECTED", [fed(f32([[127, 1]])), weights, -1], table("FullyConnectedOptions"))
    check(graph, [f32([[-140.5, -8064]])])
    check(graph, run_reference_kernels(graph))


@pytest.mark.parametrize("bits", [0, 4, 2])
def test_embedding_lookup_dequantizes_its_rows(bits):
    rows = Quantized(integers(3, 5, low=-2, high=2, dtype=np.int8), [0.5, 2, 3], bits=bits)
    check(one_operator("EMBEDDING_LOOKUP", [fed(i32([2, 0])), rows]), [rows.reals()[[2, 0]]])


def blockwise(block_size):
    graph = Graph()
    x, weights = graph.input(floats(2, 64)), integers(3, 64, low=-8, high=8, dtype=np.int8)
    scales = floats(3, 2, low=0.01, high=0.1).astype(np.float16)
    blocks = table("BlockwiseQuantization", scales=graph.constant(scales), zero_points=-1, block_size=block_size)
    kind = schema.QuantizationDetails.BlockwiseQuantization
    quantization = table("QuantizationParameters", details_type=kind, details=blocks)
    packed = graph.tensor("INT4", [3, 64], name="w", buffer=graph.buffer(pack(weights, 4)), quantization=quantization)
    graph.returns(graph.add("FULLY_CONNECTED", [x, packed]))
    return graph, rounded_rows(floats(2, 64)) @ (weights * scales.astype(np.float32).repeat(32, axis=1)).T


def test_blockwise_weights_have_a_scale_for_each_block():
    graph, expected = blockwise(32)
    check(graph, [expected])


@pytest.mark.parametrize("block_size", [0, 16, 48])
def test_blocks_that_do_not_fit_are_refused(block_size):
    graph, _ = blockwise(block_size)
    with pytest.raises(tercel.Error, match=r"tensor 'w': .*blocks"):
        tercel.Session(graph.to_bytes()).run(graph.feeds)


@pytest.mark.parametrize("densify", [False, True])
def test_sparse_weights_may_be_quantized(densify):
    graph = Graph()
    weights = sparse(graph, WEIGHTS.values, [0, 1], [1])
    graph.table.tensors[weights].quantization = parameters(WEIGHTS.scale)
    if densify:
        weights = graph.add(
            "DENSIFY", [weights], out=graph.tensor(np.int8, [3, 2], quantization=parameters(WEIGHTS.scale))
        )
    output = graph.tensor(np.int8, quantization=parameters(0.25))
    check(
        graph.returns(graph.add("FULLY_CONNECTED", [X.add_to(graph), weights, BIAS.add_to(graph)], out=output)),
        [ANSWER],
    )


@pytest.mark.parametrize(("condition", "expected"), [(True, [[13, 1]]), (False, [[9, -3]])])
def test_branches_take_and_give_quantized_tensors(condition, expected):
    graph = Graph()
    for name in ("ADD", "MUL"):
        branch = Graph(graph.model)
        operands = [X.add_to(branch), Quantized(i8([4]), 0.25).add_to(branch)]
        branch.returns(branch.add(name, operands, out=branch.tensor(np.int8, quantization=parameters(0.25, 1))))
    options = table("IfOptions", then_subgraph_index=1, else_subgraph_index=2)
    output = graph.tensor(np.int8, quantization=parameters(0.25, 1))
    graph.add("IF", [graph.input(np.array([condition])), X.add_to(graph)], options, output)
    check(graph.returns(output), [i8(expected)])


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("regular", [False, True])
def test_detection_post_process_takes_quantized_inputs(regular, dtype):
    def detector(dtype):
        scores = np.random.default_rng(0).permutation(256)[:160].reshape(1, 40, 4) / 256  # With no ties.
        graph = post_process(f32(scores), use_regular_nms=regular)
        reals = [*graph.feeds.values(), floats(40, 4, low=0.2, high=0.8)]
        graph.feeds, graph.table.inputs, lowest = {}, [], np.iinfo(dtype).min
        for index, (scale, zero_point) in enumerate([(1 / 64, lowest + 130), (1 / 256, lowest), (1 / 200, lowest + 3)]):
            operand = Quantized(quantize(reals[index], dtype, scale, zero_point), scale, zero_point, fed=index < 2)
            graph.table.operators[0].inputs[index] = operand.add_to(graph)
        return graph

    expected = run_reference_kernels(detector(np.uint8))  # LiteRT takes no int8.
    assert expected[3] == 8
    check(detector(dtype), expected)


def test_ports_give_their_scale_and_zero_point():
    model = tercel.Model(layer(x=replace(X, zero_point=-3), zero_point=5).to_bytes())
    found = [(port.quantization.scales, port.quantization.zero_points) for port in (*model.inputs, *model.outputs)]
    assert found == [([0.5], [-3]), ([0.25], [5])]


@pytest.mark.parametrize("scale", [(), 0, np.inf], ids=str)
def test_port_with_no_usable_scale_has_no_quantization(scale):
    assert tercel.Model(one_operator("CAST", [fed(i8([1]), scale)]).to_bytes()).inputs[0].quantization is None


def bad_models():
    for scale in (np.nan, np.inf, -np.inf):
        yield "x", "scale is", layer(x=replace(X, scale=scale))
        yield "weights", "scale is", layer(weights=replace(WEIGHTS, scale=[1, scale, 1]))
        yield "y", "scale is", layer(scale=scale)
        yield "x", "scale is", one_operator("DEQUANTIZE", [replace(X, scale=scale)])
        yield "y", "scale is", one_operator("QUANTIZE", [fed(floats(2))], None, np.int8, scale)
        yield "y", "scale is", one_operator("LOGISTIC", [X], None, np.int8, scale)
        yield "bias", "scale is", layer(bias=replace(BIAS, scale=scale))
    for zero_point in (128, -129, 2**32):
        yield "x", f"zero point is {zero_point}", layer(x=replace(X, zero_point=zero_point))
        yield "y", f"zero point is {zero_point}", layer(zero_point=zero_point)
    yield "x", "no scale", layer(x=replace(X, scale=()))
    yield "y", "no scale", layer(scale=())
    yield "weights", "2 scales", layer(weights=replace(WEIGHTS, scale=[1, 2]))
    yield "weights", "2 zero points", layer(weights=replace(WEIGHTS, zero_point=[0, 0]))
    yield "weights", "axis 2", layer(weights=replace(WEIGHTS, axis=2))
    yield "bias", "4 scales", layer(bias=replace(BIAS, scale=[1, 2, 3, 4]))


@pytest.mark.parametrize(("tensor", "fault", "graph"), list(bad_models()))
def test_bad_parameters_are_refused_with_the_tensors_name(tensor, fault, graph):
    with pytest.raises(tercel.Error, match=f"tensor '{tensor}': .*{fault}"):
        sessions(graph.to_bytes())[0].run(graph.feeds)


def test_short_buffer_of_packed_weights_is_refused():
    graph = Graph()
    weights = graph.tensor("INT4", [1, 1, 1, 5], name="w", buffer=graph.buffer(bytes(2)), quantization=parameters(1))
    graph.returns(graph.add("CONV_2D", [graph.input(floats(1, 1, 1, 5)), weights], convolution_options()))
    with pytest.raises(tercel.Error, match="tensor 'w': its buffer has 2 bytes"):
        tercel.Model(graph.to_bytes())
