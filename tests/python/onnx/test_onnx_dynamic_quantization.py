"""Dynamically quantized layers, as ONNX Runtime's tools write them, are one step each."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx_writer import (
    assert_same,
    every_configuration,
    graph_model,
    noise,
    parse,
    planned_operations,
    run,
    run_onnxruntime,
    run_onnxruntime_unsaturated,
)
from onnxruntime.quantization import QuantType, quantize_dynamic

FEED_FORWARD = """g (float[2,5,24] x) => (float[2,5,24] y) {
    up = MatMul(x, w_up)
    biased = Add(b_up, up)
    activated = Gelu(biased)
    down = MatMul(activated, w_down)
    shifted = Add(down, b_down)
    y = Add(shifted, x)
}"""
PROJECTIONS = """g (float[2,5,24] x) => (float[2,5,70] y, float[2,5,24] z) <float eighth = {0.125}> {
    query = MatMul(x, w_up)
    y = Mul(query, eighth)
    z = MatMul(x, w_key)
}"""
CONVOLUTIONS = """g (float[2,24,5] x) => (float[2,24,5] y) {
    a = Conv<pads = [2,2], dilations = [2]>(x, filters, b_down)
    b = LeakyRelu<alpha = 0.2>(a)
    c = Conv<pads = [1,1], group = 24>(b, depthwise, b_down)
    y = Add(c, b)
}"""
SCORES = """g (float[2,5,24] x) => (float[2,5,5] y) {
    opposite = Neg(x)
    keys = Transpose<perm = [0,2,1]>(opposite)
    y = MatMul(x, keys)
}"""
WEIGHTS = {
    **{"w_up": (24, 70), "b_up": (70,), "w_down": (70, 24), "b_down": (24,), "w_key": (24, 24)},
    **{"filters": (24, 24, 3), "depthwise": (24, 1, 3)},
}
LAYER = ["DynamicQuantize", "DynamicMatMul"]


def steps(model):
    planned = planned_operations(model, backend="cpu", strict=True)
    return [name for name in planned if name not in ("Reshape", "Transpose")], planned.count("Transpose")


@pytest.fixture
def quantized(tmp_path):
    def model_and_feeds(text, **options):
        model = parse(text, opset=20)
        del model.opset_import[1:]
        names = {name for node in model.graph.node for name in node.input} & set(WEIGHTS)
        model.graph.initializer.extend(numpy_helper.from_array(noise(*WEIGHTS[name]) / 4, name) for name in names)
        onnx.save(model, tmp_path / "float.onnx")
        quantize_dynamic(tmp_path / "float.onnx", tmp_path / "quantized.onnx", **options)
        shape = [axis.dim_value for axis in model.graph.input[0].type.tensor_type.shape.dim]
        return onnx.load(tmp_path / "quantized.onnx"), {"x": noise(*shape)}

    return model_and_feeds


@every_configuration
@pytest.mark.parametrize(
    ("text", "how"),
    [
        (FEED_FORWARD, {"weight_type": QuantType.QInt8, "per_channel": True}),
        (FEED_FORWARD, {"weight_type": QuantType.QUInt8}),
        (PROJECTIONS, {"weight_type": QuantType.QInt8}),
        (CONVOLUTIONS, {"weight_type": QuantType.QUInt8}),
        (SCORES, {"extra_options": {"MatMulConstBOnly": False}}),
    ],
    ids=["per-channel", "unsigned", "projections", "convolutions", "scores"],
)
def test_a_quantized_network_agrees_with_onnx_runtime(quantized, text, how, options):
    model, feeds = quantized(text, **how)
    assert_same(run(model, feeds, **options), run_onnxruntime_unsaturated(model, feeds))


@pytest.mark.parametrize(
    ("text", "expected", "transposes"),
    [
        (FEED_FORWARD, LAYER * 2, 0),
        (PROJECTIONS, [*LAYER, "DynamicMatMul"], 0),
        (CONVOLUTIONS, ["DynamicQuantize", "DynamicConv"] * 2, 2),
        (SCORES, ["Unary", "DynamicQuantize", "Pack", *LAYER], 1),
    ],
    ids=["feed-forward", "projections", "convolutions", "scores"],
)
def test_a_layer_and_its_epilogue_are_one_step(quantized, text, expected, transposes):
    model, _ = quantized(text, weight_type=QuantType.QUInt8, extra_options={"MatMulConstBOnly": False})
    names, count = steps(model)
    assert (sorted(names), count) == (sorted(expected), transposes)


def floored_bias_model(divisor="step", outputs=("y",)):
    """Earlier releases of the quantizer add a convolution's bias to its sums."""
    nodes = [
        helper.make_node("DynamicQuantizeLinear", ["x"], ["q", "scale", "zero"]),
        helper.make_node("ConvInteger", ["q", "w", "zero", "w_zero"], ["sums"], pads=[1, 1]),
        helper.make_node("Mul", ["scale", "w_scale"], ["step"]),
        helper.make_node("Div", ["bias", divisor], ["quotient"]),
        helper.make_node("Floor", ["quotient"], ["floored"]),
        helper.make_node("Cast", ["floored"], ["offset"], to=onnx.TensorProto.INT32),
        helper.make_node("Reshape", ["offset", "column"], ["offsets"]),
        helper.make_node("Add", ["sums", "offsets"], ["biased"]),
        helper.make_node("Cast", ["biased"], ["reals"], to=onnx.TensorProto.FLOAT),
        helper.make_node("Mul", ["reals", "step"], ["y"]),
    ]
    constants = {
        "w": (noise(9, 4, 3) * 30 + 120).astype(np.uint8),
        "w_zero": np.array(117, np.uint8),
        "w_scale": np.array(0.01, np.float32),
        "bias": noise(9),
        "column": np.int64([1, -1, 1]),
    }
    feeds = {"x": noise(2, 4, 9)}
    return graph_model(nodes, feeds, outputs, constants), feeds


def test_a_bias_in_steps_is_fused_and_keeps_every_bit():
    model, feeds = floored_bias_model()
    assert steps(model) == (["DynamicQuantize", "DynamicConv"], 2)
    assert_same(run(model, feeds), run_onnxruntime(model, feeds), rtol=0, atol=0)


@pytest.mark.parametrize(
    "change", [{"divisor": "scale"}, {"outputs": ("y", "sums")}, {"outputs": ("y", "step")}], ids=str
)
def test_a_layer_that_is_spelled_otherwise_keeps_every_bit(change):
    model, feeds = floored_bias_model(**change)
    assert_same(run(model, feeds), run_onnxruntime(model, feeds), rtol=0, atol=0)


@pytest.mark.parametrize("scale_shape", [(), (6,), (6, 1), (2, 1, 1)], ids=str)
def test_only_a_scale_along_the_columns_joins_a_product(scale_shape):
    nodes = [
        helper.make_node("DynamicQuantizeLinear", ["x"], ["q", "scale", "zero"]),
        helper.make_node("MatMulInteger", ["q", "w", "zero"], ["sums"]),
        helper.make_node("Cast", ["sums"], ["reals"], to=onnx.TensorProto.FLOAT),
        helper.make_node("Mul", ["scale", "w_scale"], ["step"]),
        helper.make_node("Mul", ["step", "reals"], ["y"]),
    ]
    feeds = {"x": noise(2, 6, 10)}
    constants = {"w": np.abs(noise(10, 6) * 50).astype(np.uint8), "w_scale": np.asarray(noise(*scale_shape))}
    model = graph_model(nodes, feeds, constants=constants)
    assert (steps(model)[0] == LAYER) == (len(scale_shape) < 2)
    assert_same(run(model, feeds), run_onnxruntime(model, feeds), rtol=0, atol=0)


def test_the_fused_operators_of_onnx_runtime_are_one_step_each():
    operands = ["w", "w_scale", "w_zero", "bias"]
    nodes = [
        helper.make_node("DynamicQuantizeMatMul", ["x", *operands], ["hidden"], domain="com.microsoft"),
        helper.make_node("DynamicQuantizeLinear", ["hidden"], ["q", "scale", "zero"]),
        helper.make_node(
            "MatMulIntegerToFloat", ["q", "w", "scale", "w_scale", "zero", *operands[2:]], ["y"], domain="com.microsoft"
        ),
    ]
    weights = (noise(20, 20) * 30 + 120).astype(np.uint8)
    constants = dict(zip(operands, [weights, np.abs(noise(20)) / 99, weights[0], noise(20)], strict=True))
    feeds = {"x": noise(3, 20)}
    model = graph_model(nodes, feeds, constants=constants)
    assert steps(model) == (LAYER * 2, 0)
    assert_same(run(model, feeds), run_onnxruntime(model, feeds))
