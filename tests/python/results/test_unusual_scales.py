"""Scales that are negative or zero, and 32-bit results, in both formats."""

from dataclasses import replace

import numpy as np
import pytest
import tflite_quantizer as tflite
from onnx_quantized import Quantized, QuantizedNode, assert_within_one_step, evaluate, random_operand
from onnx_writer import OneNode, every_configuration, floats, graph_model, planned_operations, run, run_onnxruntime
from test_tflite_quantized_files import BIAS, WEIGHTS, X, fed, i8, layer
from tflite_writer import Activation, check, convolution_options, f32, i32, integers, sessions, table

SHAPES = {
    "Conv": [(1, 4, 5, 5), (3, 4, 3, 3)],
    "MatMul": [(5, 8), (8, 3)],
    "Add": [(4, 9), (4, 9)],
    "Sub": [(4, 9), (9,)],
    "Mul": [(4, 9), (4, 9)],
    "Max": [(4, 9), (4, 9)],
    "Concat": [(4, 9), (4, 9)],
    "GlobalAveragePool": [(2, 9, 3, 3)],
    "MaxPool": [(1, 3, 4, 4)],
    "Softmax": [(4, 9)],
    "Relu": [(4, 9)],
    "Identity": [(4, 9)],
}
ATTRIBUTES = {"Concat": {"axis": 0}, "MaxPool": {"kernel_shape": [2, 2]}, "Conv": {"pads": [1, 1, 1, 1]}}


def node_with(op_type, dtype, tensor, factor):
    """One tensor's scale is multiplied by the factor. Of weights with a scale for each channel, just one is."""
    rng = np.random.default_rng(0)
    operands = [random_operand(rng, dtype, shape) for shape in SHAPES[op_type]]
    if op_type in ("Conv", "MatMul"):
        operands[1] = random_operand(rng, np.int8, SHAPES[op_type][1], axis=int(op_type == "MatMul"))
    if op_type == "Conv":
        operands.append(floats(7, -5, 3))
    node = QuantizedNode(op_type, *operands, **ATTRIBUTES.get(op_type, {})).calibrated(dtype)
    node.constants[f"{tensor}_scale"].flat[-1] *= factor
    return node


def by_definition(node):
    [reals] = evaluate(graph_model(node.float_nodes(), node.feeds, ["real"], node.constants), node.feeds)
    scale, zero_point = node.constants["y_scale"], node.constants["y_zero"]
    with np.errstate(divide="ignore", invalid="ignore"):
        steps = np.where(reals == 0, 0, np.rint(reals / scale))
    limits = np.iinfo(zero_point.dtype)
    return np.clip(steps + zero_point, limits.min, limits.max).astype(zero_point.dtype)


@pytest.mark.parametrize("factor", [-1, 0])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16])
@pytest.mark.parametrize(
    ("op_type", "tensor"), [(name, tensor) for name in SHAPES for tensor in ["y", "x0", "x1"][: 1 + len(SHAPES[name])]]
)
def test_an_operator_gives_the_same_right_integers_on_every_backend(op_type, tensor, dtype, factor):
    node = node_with(op_type, dtype, tensor, factor)
    first, *others = (run(node.qdq(), node.feeds, backend=backend)[0] for backend in ("reference", "cpu", "opencl"))
    assert_within_one_step(first, by_definition(node))
    for other in others:
        np.testing.assert_array_equal(other, first, strict=True)
    is_sum_on_scale_zero = (op_type in ("Add", "Sub"), tensor, factor) == (True, "y", 0)
    assert ("Dequantize" in planned_operations(node.qdq())) == is_sum_on_scale_zero


@every_configuration
@pytest.mark.parametrize("form", [QuantizedNode.qdq, QuantizedNode.qoperator], ids=["qdq", "qoperator"])
def test_a_convolution_with_mixed_signs_agrees_with_onnx_runtime(form, options):
    rng = np.random.default_rng(0)
    x, scales = random_operand(rng, np.uint8, (1, 4, 5, 5)), floats(0.01, 0, -0.02)
    weights = Quantized(rng.integers(-60, 60, (3, 4, 3, 3), np.int8), scales, np.zeros(3), 0)
    bias = Quantized(np.int32([-900, 700, 4000]), np.float32(x.scale) * scales, np.zeros(3), 0)
    node = QuantizedNode("Conv", x, weights, bias).into(0.25, np.uint8(120))
    assert_within_one_step(run(form(node), node.feeds, **options)[0], run_onnxruntime(node.qdq(), node.feeds)[0])


@every_configuration
@pytest.mark.parametrize("fed", [1, 3], ids=["constant", "run-time"])
def test_quantizing_on_a_scale_of_zero_saturates_all_but_zero(fed, options):
    x = floats([-1, 0, 1e-3], [-1, 0, 3])
    node = OneNode("QuantizeLinear", 21, x, floats(0, -0.5), np.int8([5, 5]), axis=0)
    assert run(*node.model_and_feeds(fed), **options)[0].tolist() == [[-128, 5, 127], [7, 5, -1]]


@pytest.mark.parametrize("scale", [0, -0.02])
def test_a_channel_of_a_tflite_convolution_agrees_with_litert(scale):
    x, scales = fed(integers(1, 3, 3, 2, low=-120, high=120, dtype=np.int8), 0.05), f32([0.01, scale, 0.02])
    weights = tflite.Quantized(integers(3, 1, 1, 2, low=-120, high=120, dtype=np.int8), scales)
    bias = tflite.Quantized(i32([5, 300, -9]), scales * f32(0.05))
    check(tflite.one_operator("CONV_2D", [x, weights, bias], convolution_options(), np.int8, 0.2, 3))


@pytest.mark.parametrize(
    ("graph", "expected"),
    [
        (layer(x=replace(X, scale=-0.5)), [[8, -2, -4]]),
        (layer(x=replace(X, scale=0)), [[8, 3, -4]]),
        (layer(weights=replace(WEIGHTS, scale=[0.5, -0.25, 0])), [[8, -2, -4]]),
        (layer(weights=replace(WEIGHTS, scale=[0.5, -0.25, 0]), bias=replace(BIAS, scale=())), [[8, -8, 0]]),
        (layer(bias=replace(BIAS, scale=[-0.25, 0.125, 0.25])), [[-8, 8, -4]]),
        (layer(scale=-0.25, zero_point=1), [[-7, -7, 5]]),
        (
            tflite.one_operator(
                "CONCATENATION",
                [X, tflite.Quantized(i8([[9]]), 0)],
                table("ConcatenationOptions", axis=1),
                np.int8,
                0.5,
                1,
            ),
            [[5, -1, 1]],
        ),
        (
            tflite.one_operator("REDUCE_MAX", [X, i32([0])], table("ReducerOptions", keep_dims=True), np.int8, 0),
            [[4, -2]],
        ),
    ],
)
def test_a_tflite_operator_computes_on_the_reals(graph, expected):
    check(graph, [i8(expected)])


def assert_exact(graph, expected):
    """Within a step of 32 bits, which float32 is far from."""
    assert np.abs(expected).max() > 2**26
    expected = np.clip(np.rint(expected), -(2**31), 2**31 - 1).astype(np.int32)
    for session in sessions(graph.to_bytes()):
        assert_within_one_step(*session.run(graph.feeds).values(), expected)


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32])
@pytest.mark.parametrize("is_fed", [True, False])
def test_requantizing_to_int32_is_exact(dtype, is_fed):
    limits = np.iinfo(dtype)
    x = integers(40, low=limits.min, high=limits.max, dtype=dtype)
    scale, output_scale = f32(0.37 / limits.max), f32(1.7e-10)
    graph = tflite.one_operator(
        "QUANTIZE", [tflite.Quantized(x, scale, 3, fed=is_fed)], None, np.int32, output_scale, -7
    )
    assert_exact(graph, (x - 3.0) * float(scale) / float(output_scale) - 7)


@pytest.mark.parametrize(("dtype", "depth"), [(np.int8, 9000), (np.int16, 40)])
@pytest.mark.parametrize("with_bias", [False, True])
def test_a_layer_gives_its_exact_sums_as_int32(dtype, depth, with_bias):
    top = np.iinfo(dtype).max
    x, weights = (
        integers(2, depth, low=top // 2, high=top, dtype=dtype),
        integers(3, depth, low=90, high=127, dtype=np.int8),
    )
    bias = i32([123_456_789, -(2**30), 1])
    operands = [
        fed(x, 0.3, -2),
        tflite.Quantized(weights, [0.7, 0.11, 0.013]),
        tflite.Quantized(bias, ()) if with_bias else -1,
    ]
    options = table("FullyConnectedOptions", fused_activation_function=Activation.RELU if with_bias else 0)
    sums = (x.astype(np.int64) + 2) @ weights.T + bias * with_bias
    assert_exact(tflite.one_operator("FULLY_CONNECTED", operands, options, np.int32), np.maximum(sums, 0))
