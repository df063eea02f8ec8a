"""Quantized models as a whole: their interfaces, bad parameters, and the faults that other engines have shipped."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx_quantized import Quantized, QuantizedNode, assert_within_one_step, evaluate, random_operand
from onnx_writer import OneNode, every_configuration, floats, parse, planned_operations, run

import tercel

both_forms = pytest.mark.parametrize("form", [QuantizedNode.qdq, QuantizedNode.qoperator], ids=["qdq", "qoperator"])


def convolution(weight_scales=(0.01, 0.02, 0.03), input_scale=0.02):
    rng = np.random.default_rng(0)
    x = random_operand(rng, np.uint8, (1, 4, 5, 5))
    x.scale = input_scale
    weights = Quantized(rng.integers(-127, 128, (3, 4, 3, 3), np.int8), weight_scales, np.zeros(len(weight_scales)), 0)
    bias_scales = np.resize(np.float32(input_scale) * np.float32(weight_scales), 3)
    bias = Quantized(np.array([-900, 2**31 - 1, 4000], np.int32), bias_scales, np.zeros(3), 0)
    return QuantizedNode("Conv", x, weights, bias).into(0.25, np.uint8(120))


@every_configuration
def test_products_of_extremes_do_not_saturate(options):
    left, right = np.full((1, 64), 255, np.uint8), np.full((64, 1), 127, np.int8)
    assert OneNode("MatMulInteger", 10, left, right).run(**options).tolist() == [[2_072_640]]


@every_configuration
@pytest.mark.parametrize("fed", [1, 3], ids=["constant", "run-time"])
def test_ties_round_to_even_before_the_zero_point_is_added(fed, options):
    node = OneNode("QuantizeLinear", 21, floats(0.25, 0.75, 1.25, 1.75), np.float32(0.5), np.int8(1))
    assert (run(*node.model_and_feeds(fed), **options)[0] - 1).tolist() == [0, 2, 2, 4]


@every_configuration
def test_a_bias_on_a_scale_of_its_own_is_rescaled(options):
    x, weights = Quantized(np.int8([[[2]]]), 0.5, 0), Quantized(np.int8([[[4]]]), 0.25, 0)
    node = QuantizedNode("Conv", x, weights, Quantized(np.int32([10]), 2, 0)).into(1, np.int8(0))
    assert run(node.qdq(), node.feeds, **options)[0].item() == 1 * 1 + 20


@every_configuration
def test_a_relu_before_a_symmetric_quantize_is_kept(options):
    model = parse("""g (int8[2,1] x) => (int8[2,1] y) <float s = {1}, int8 z = {0}, int8[1,1] w = {2}> {
        real_x = DequantizeLinear(x, s, z)
        real_w = DequantizeLinear(w, s, z)
        product = MatMul(real_x, real_w)
        positive = Relu(product)
        y = QuantizeLinear(positive, s, z)
    }""")
    assert run(model, {"x": np.int8([[-5], [5]])}, **options)[0].tolist() == [[0], [10]]


@every_configuration
@both_forms
def test_concatenation_converts_between_scales(form, options):
    parts = Quantized(np.int8([127]), 1 / 255, -128), Quantized(np.int8([127]), 0.05, -1)
    node = QuantizedNode("Concat", *parts, fed=2, axis=0).into(0.05, np.int8(-1))
    assert run(form(node), node.feeds, **options)[0].tolist() == [19, 127]


@every_configuration
@both_forms
@pytest.mark.parametrize("tiny", [1e-9, 1e-37, 1e-44], ids=["small", "denormal-bias-scale", "zero-bias-scale"])
def test_a_channel_of_zeros_with_a_tiny_scale_runs(tiny, form, options):
    node = convolution((0.01, tiny, 0.03))
    node.constants["x1"][1] = 0
    assert_within_one_step(run(form(node), node.feeds, **options)[0], evaluate(node.qdq(), node.feeds)[0])
    assert "Dequantize" not in planned_operations(form(node))


def refusal_of(model, feeds, kind="invalid_model"):
    with pytest.raises(tercel.Error) as refusal:
        run(model, feeds)
    assert refusal.value.kind == kind
    return str(refusal.value)


@both_forms
@pytest.mark.parametrize("tensor", ["x0", "x1", "y"])
@pytest.mark.parametrize("scale", [np.inf, -np.inf, np.nan])
def test_a_bad_scale_is_refused_with_the_tensors_name(scale, tensor, form):
    node = convolution()
    node.constants[f"{tensor}_scale"].flat[-1] = scale
    message = refusal_of(form(node), node.feeds)
    assert f"tensor '{tensor}'" in message
    assert "must be finite" in message


@pytest.mark.parametrize("scale", [0, -0.5])
def test_a_blocks_scale_may_be_signed(scale):
    node = OneNode("DequantizeLinear", 21, np.ones((2, 4), np.int8), floats([1, 1], [scale, 1]), block_size=2)
    assert node.run().tolist() == [[1, 1, 1, 1], [scale, scale, 1, 1]]


@pytest.mark.parametrize("scale", [np.inf, -np.inf, np.nan])
def test_a_bad_scale_of_a_block_is_refused(scale):
    node = OneNode("DequantizeLinear", 21, np.ones((2, 4), np.int8), floats([1, 1], [scale, 1]), block_size=2)
    assert "tensor 'x0': the scale is" in refusal_of(*node.model_and_feeds())


@both_forms
@pytest.mark.parametrize("name", ["x1_scale", "x1_zero"])
def test_a_list_of_the_wrong_length_is_refused_with_the_tensors_name(name, form):
    node = convolution()
    node.constants[name] = node.constants[name][:2]
    message = refusal_of(form(node), node.feeds)
    assert "tensor 'x1'" in message
    assert "[3]" in message


@both_forms
def test_a_zero_point_out_of_range_is_refused_with_the_tensors_name(form):
    node = convolution()
    node.constants["x0_zero"] = np.array(300, np.int32)
    assert "tensor 'x0': the zero point is 300" in refusal_of(form(node), node.feeds)


def test_a_stored_value_too_large_for_its_type_is_refused():
    model, feeds = OneNode("DequantizeLinear", 21, np.uint8([1]), np.float32(1), np.uint8(0)).model_and_feeds()
    model.graph.initializer[1].CopyFrom(TensorProto(name="x2", data_type=TensorProto.UINT8, int32_data=[300]))
    assert "tensor 'x2': it has the value 300" in refusal_of(model, feeds)


def test_scales_for_the_wrong_number_of_blocks_are_refused():
    node = OneNode("DequantizeLinear", 21, np.ones((2, 5), np.int8), np.ones((2, 2), np.float32), block_size=2)
    assert "tensor 'x0': its scales are [2,2]" in refusal_of(*node.model_and_feeds())


def quantizations(model):
    described = tercel.Model(model.SerializeToString())
    return {
        spec.name: spec.quantization and (list(spec.quantization.scales), list(spec.quantization.zero_points))
        for spec in (*described.inputs, *described.outputs)
    }


@both_forms
def test_integer_inputs_and_outputs_show_their_quantization(form):
    node = convolution(input_scale=0.5)
    assert quantizations(form(node)) == {"x0": ([0.5], [node.constants["x0_zero"]]), "y": ([0.25], [120])}


def test_only_a_tensor_with_one_stored_quantization_shows_it():
    model = parse("""g (int8[N,2] listed, int8[2] agreed, int8[2] disputed, int8[2] raw, int8[2] late, float given)
                       => (float[N,2] y, int8[2] unknown) <float[2] list = {1, 2}, float s = {4}, float t = {8}> {
        a = DequantizeLinear<axis = -1>(listed, list)
        b = DequantizeLinear(agreed, s)
        c = DequantizeLinear(agreed, s)
        d = DequantizeLinear(disputed, s)
        e = DequantizeLinear(disputed, t)
        f = DequantizeLinear(raw, s)
        g = Cast<to = 1>(raw)
        h = DequantizeLinear(late, given)
        y = Sum(a, b, c, d, e, f, g, h)
        unknown = QuantizeLinear<output_dtype = 3>(h, given)
    }""")
    shown = {name: found for name, found in quantizations(model).items() if found}
    assert shown == {"listed": ([1, 2], [0, 0]), "agreed": ([4], [0])}
