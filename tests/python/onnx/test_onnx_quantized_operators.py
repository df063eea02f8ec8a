"""Single quantized operators on seeded random operands, against onnx.reference and ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_quantized import (
    MICROSOFT,
    Quantized,
    QuantizedNode,
    assert_within_one_step,
    evaluate,
    extreme_integers,
    random_operand,
    run_on_both_backends,
)
from onnx_writer import (
    OneNode,
    assert_same,
    every_configuration,
    floats,
    graph_model,
    ints,
    noise,
    planned_operations,
    run,
    run_onnxruntime,
    session_of,
)

IMAGE = (2, 6, 7, 9)
WINDOW = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1]}


def layer(op_type, x_shape, w_shape, axis, channels=None, weight_type=None, **attributes):
    """With `channels`, it has a bias."""

    def make(rng, dtype):
        x = random_operand(rng, dtype, x_shape)
        operands = [x, random_operand(rng, weight_type or (dtype if dtype == np.uint8 else np.int8), w_shape, axis)]
        if channels:
            scale = np.float32(x.scale) * np.float32(operands[1].scale)
            bias = rng.integers(-30000, 30000, channels, np.int32)
            operands.append(Quantized(bias, scale, np.zeros_like(scale), axis=0))
        return QuantizedNode(op_type, *operands, **attributes)

    return make


def on(op_type, *operands, fed=3, **attributes):
    """Each shape among the operands becomes a random quantized tensor."""

    def make(rng, dtype):
        made = [random_operand(rng, dtype, x) if isinstance(x, tuple) else x for x in operands]
        return QuantizedNode(op_type, *made, fed=fed, **attributes)

    return make


IN_BOTH_FORMS = {
    "conv": layer("Conv", IMAGE, (5, 6, 3, 2), None, 5, **WINDOW),
    "conv-per-channel": layer("Conv", IMAGE, (19, 6, 3, 3), 0, 19, np.int8, auto_pad="SAME_UPPER"),
    "conv-grouped": layer("Conv", IMAGE, (4, 3, 2, 2), 0, group=2, dilations=[2, 3]),
    "conv-depthwise": layer("Conv", IMAGE, (6, 1, 3, 2), 0, 6, group=6, **WINDOW),
    "conv-1d": layer("Conv", (1, 3, 20), (4, 3, 5), 0, 4, pads=[2, 2]),
    "conv-3d": layer("Conv", (1, 2, 4, 4, 4), (3, 2, 2, 2, 2), None, 3),
    "conv-transpose": layer("ConvTranspose", IMAGE, (6, 4, 3, 2), None, 4, **WINDOW),
    "conv-transpose-per-channel": layer("ConvTranspose", IMAGE, (6, 4, 3, 2), 1, 4, **WINDOW),
    "matmul": layer("MatMul", (2, 5, 67), (67, 9), None),
    "matmul-per-column": layer("MatMul", (5, 67), (67, 9), 1),
    "matmul-signed-weights": layer("MatMul", (5, 67), (67, 9), 1, weight_type=np.int8),
    "matmul-of-inputs": layer("MatMul", (2, 1, 5, 16), (3, 16, 4), None, fed=2),
    "gemm": layer("Gemm", (3, 40), (7, 40), 0, 7, transB=1),
    "gemm-transposed-input": layer("Gemm", (40, 3), (40, 7), 1, 7, transA=1),
    "gemm-without-bias": layer("Gemm", (3, 40), (40, 7), None),
    "add": on("Add", IMAGE, IMAGE),
    "add-constant": on("Add", IMAGE, (6, 1, 1), fed=1),
    "mul": on("Mul", IMAGE, (2, 6, 1, 1)),
    "concat": on("Concat", IMAGE, (2, 1, 7, 9), (2, 3, 7, 9), fed=2, axis=1),
    "average-pool": on("AveragePool", IMAGE, **WINDOW),
    "average-pool-with-padding": on("AveragePool", IMAGE, count_include_pad=1, **WINDOW),
    "global-average-pool": on("GlobalAveragePool", IMAGE),
    "mean": on("ReduceMean", IMAGE, ints(1, -1), keepdims=0),
    "sigmoid": on("Sigmoid", IMAGE),
    "leaky-relu": on("LeakyRelu", IMAGE, alpha=0.3),
    "softmax": on("Softmax", IMAGE, axis=1),
    "softmax-default-axis": on("Softmax", IMAGE),
    "where": on("Where", noise(7, 9) > 0, IMAGE, IMAGE),
}

IN_QDQ_FORM = IN_BOTH_FORMS | {
    "sub": on("Sub", IMAGE, (9,)),
    "sum": on("ReduceSum", IMAGE, ints(2)),
    "max-pool": on("MaxPool", IMAGE, **WINDOW),
    "transpose": on("Transpose", IMAGE, perm=[0, 2, 3, 1]),
    "pad": on("Pad", IMAGE, ints(0, 0, 1, 2, 0, 1, 0, 1)),
    "gather": on("Gather", IMAGE, ints(4, 0, -1), axis=2),
    "nearest-resize": on("Resize", (1, 2, 3, 3), noise(8), floats(1, 1, 2, 2)),
    "linear-resize": on("Resize", (1, 2, 3, 3), noise(8), floats(1, 1, 2, 3), mode="linear"),
    "hard-swish": on("HardSwish", IMAGE),
    "softsign": on("Softsign", IMAGE),
}

# ONNX Runtime has no kernel for the first two, nor for a zero point on each filter, and it saturates on the last.
NOT_IN_ONNX_RUNTIME = ("conv-transpose", "mean", "conv-", "matmul-signed-weights")


def random_node(makers, name, dtype, seed):
    return makers[name](np.random.default_rng([seed, *name.encode()]), dtype).calibrated(dtype)


def check_integer_form(node, model):
    assert_within_one_step(run_on_both_backends(model, node.feeds), evaluate(node.qdq(), node.feeds)[0])
    assert not {"Dequantize", "Quantize"} & set(planned_operations(model))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16])
@pytest.mark.parametrize("name", IN_QDQ_FORM)
def test_an_operator_between_qdq_nodes_runs_in_integers(name, dtype):
    for seed in range(2):
        node = random_node(IN_QDQ_FORM, name, dtype, seed)
        check_integer_form(node, node.qdq())


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("name", IN_BOTH_FORMS)
def test_a_qlinear_operator_runs_in_integers(name, dtype):
    for seed in range(2, 4):
        node = random_node(IN_BOTH_FORMS, name, dtype, seed)
        check_integer_form(node, node.qoperator())


@pytest.mark.parametrize("name", [name for name in IN_BOTH_FORMS if not name.startswith(NOT_IN_ONNX_RUNTIME)])
def test_a_qlinear_operator_means_what_it_does_in_onnx_runtime(name):
    node = random_node(IN_BOTH_FORMS, name, np.uint8, seed=4)
    if node.op_type == "Softmax":
        node.into(1 / 256, np.uint8(0))
    model = node.qoperator()
    assert_within_one_step(run(model, node.feeds)[0], run_onnxruntime(model, node.feeds)[0])


@pytest.mark.parametrize("name", ["conv", "average-pool", "global-average-pool"])
def test_channels_may_be_last(name):
    node = random_node(IN_BOTH_FORMS, name, np.uint8, seed=5)
    [expected] = evaluate(node.qdq(), node.feeds)
    node.feeds = {"x0": node.feeds["x0"].transpose(0, 2, 3, 1).copy()}
    node.attributes = node.attributes | {"channels_last": 1}
    model = node.qoperator()
    model.graph.node[0].domain = MICROSOFT
    assert_within_one_step(run_on_both_backends(model, node.feeds), expected.transpose(0, 2, 3, 1))
    assert not {"Dequantize", "Transpose"} & set(planned_operations(model))


@pytest.mark.parametrize("name", ["conv-per-channel", "matmul-per-column", "add"])
def test_a_qlinear_operators_parameters_may_change_between_runs(name):
    nodes = [random_node(IN_BOTH_FORMS, name, np.uint8, seed) for seed in (6, 7)]
    session = session_of(graph_model(nodes[0].qoperator().graph.node, nodes[0].feeds | nodes[0].constants))
    for node in nodes:
        assert_within_one_step(session.run(node.feeds | node.constants)["y"], evaluate(node.qdq(), node.feeds)[0])


UNFUSABLE = {
    "division": on("Div", IMAGE, noise(6, 1, 1)),
    "layer-normalization": on("LayerNormalization", IMAGE, noise(9)),
    "scales-along-the-sum": layer("MatMul", (5, 16), (16, 9), 0),
}


@pytest.mark.parametrize("name", UNFUSABLE)
def test_a_pattern_with_no_integer_form_runs_in_float(name):
    node = random_node(UNFUSABLE, name, np.int8, seed=0)
    assert_within_one_step(run(node.qdq(), node.feeds)[0], evaluate(node.qdq(), node.feeds)[0])
    assert {"Dequantize", "Quantize"} <= set(planned_operations(node.qdq()))


RANDOM = np.random.default_rng(0)


def some(dtype, *shape):
    return extreme_integers(RANDOM, dtype, shape)


def scales(*shape):
    return RANDOM.uniform(0.01, 0.1, shape).astype(np.float32)


def microsoft(op_type, *operands, **attributes):
    return OneNode(op_type, 21, *operands, domain=MICROSOFT, **attributes)


def conversions():
    for dtype in (np.int8, np.uint8, np.int16, np.uint16):
        for shape, attributes in [
            ((), {}),
            ((5,), {}),
            ((7,), {"axis": -1}),
            ((3, 5, 2), {"axis": 2, "block_size": 4}),
        ]:
            parameters = scales(*shape), some(dtype, *shape)
            yield OneNode("QuantizeLinear", 21, 5 * noise(3, 5, 7), *parameters, **attributes)
            yield OneNode("DequantizeLinear", 21, some(dtype, 3, 5, 7), *parameters, **attributes)
    yield OneNode("QuantizeLinear", 10, noise(20), scales())
    yield OneNode("QuantizeLinear", 21, noise(20), scales(), output_dtype=TensorProto.INT16)
    yield OneNode("DequantizeLinear", 13, some(np.int32, 4), scales(4), axis=0)
    yield microsoft("QuantizeLinear", noise(3, 5), scales(5), some(np.int16, 5), axis=1)
    yield microsoft("DequantizeLinear", some(np.uint16, 3, 5), scales(), some(np.uint16))
    for x in (noise(4, 9), np.abs(noise(30)), -np.abs(noise(30))):
        yield OneNode("DynamicQuantizeLinear", 11, x, outputs=3)


def products():
    for left, right in [(np.uint8, np.int8), (np.uint8, np.uint8), (np.int8, np.int8)]:
        yield OneNode("MatMulInteger", 10, some(left, 2, 3, 70), some(right, 70, 5), some(left), some(right, 5))
        yield OneNode("MatMulInteger", 10, some(left, 3, 9), some(right, 2, 9, 5), some(left), some(right))
        yield OneNode("MatMulInteger", 10, some(left, 9), some(right, 9, 5))
        yield OneNode("MatMulInteger", 10, some(left, 4, 9), some(right, 9), None, some(right))
    image, zero_points = some(np.uint8, *IMAGE), (some(np.uint8), some(np.uint8))
    yield OneNode("ConvInteger", 10, image, some(np.uint8, 5, 6, 3, 2), *zero_points, **WINDOW)
    yield OneNode("ConvInteger", 10, image, some(np.uint8, 6, 2, 3, 3), *zero_points, group=3, auto_pad="SAME_LOWER")
    weights, column_scales, column_zeros = some(np.uint8, 40, 5), scales(5), some(np.uint8, 5)
    yield microsoft("DynamicQuantizeMatMul", noise(2, 3, 40), weights, column_scales, column_zeros, noise(5))
    yield microsoft("DynamicQuantizeMatMul", noise(3, 40), weights, scales())
    rows = some(np.uint8, 3, 40)
    yield microsoft(
        "MatMulIntegerToFloat", rows, weights, scales(), column_scales, zero_points[0], column_zeros, noise(5)
    )
    yield microsoft("NhwcMaxPool", image, **WINDOW)


@every_configuration
@pytest.mark.parametrize("fed", [1, 7], ids=["constant", "run-time"])
@pytest.mark.parametrize("node", [*conversions(), *products()], ids=str)
def test_conversions_and_integer_products_agree_with_a_peer_without_a_graph_break(node, fed, options):
    model, feeds = node.model_and_feeds(fed)
    peer = evaluate if node.node.op_type == "MatMulInteger" else run_onnxruntime  # Whose product can saturate.
    assert_same(run(model, feeds, **options), peer(model, feeds))
    assert not session_of(model).plan()["cut_at"]


@pytest.mark.parametrize("fed", [1, 4], ids=["constant", "run-time"])
@pytest.mark.parametrize(("batch", "by_row", "by_column"), [((), (4,), (5,)), ((2,), (2, 4, 1), (2, 1, 5))])
def test_each_row_and_column_of_a_product_may_have_a_zero_point(batch, by_row, by_column, fed):
    a, b = some(np.int8, *batch, 4, 33), some(np.uint8, *batch, 33, 5)
    a_zero, b_zero = some(np.int8, *by_row), some(np.uint8, *by_column)
    expected = (a.astype(np.int32) - a_zero.reshape(*batch, 4, 1)) @ (b.astype(np.int32) - b_zero)
    actual = run_on_both_backends(*OneNode("MatMulInteger", 10, a, b, a_zero, b_zero).model_and_feeds(fed))
    assert_same([actual], [expected])


@pytest.mark.parametrize("fed", [1, 3, 4])
def test_each_filter_of_an_integer_convolution_may_have_a_zero_point(fed):
    x, weights, x_zero, zeros = some(np.int8, *IMAGE), some(np.int8, 4, 3, 3, 2), some(np.int8), some(np.int8, 4)
    centred = np.float32(x) - x_zero, np.float32(weights) - zeros.reshape(4, 1, 1, 1)
    [expected] = evaluate(*OneNode("Conv", 21, *centred, group=2, **WINDOW).model_and_feeds())
    node = OneNode("ConvInteger", 10, x, weights, x_zero, zeros, group=2, **WINDOW)
    assert_same([run_on_both_backends(*node.model_and_feeds(fed))], [expected.astype(np.int32)])


@pytest.mark.parametrize("alpha", [1.0, 0.5, -2.0])
@pytest.mark.parametrize("output", [(), (np.float32(1), np.uint8(128))], ids=["float", "quantized"])
def test_qgemm_scales_its_bias_by_alpha_too(alpha, output):
    left = some(np.uint8, 3, 8), scales(), some(np.uint8)
    right = some(np.uint8, 8, 5), scales(5), some(np.uint8, 5)
    bias = RANDOM.integers(-9000, 9000, (3, 5), np.int32)
    model, feeds = microsoft("QGemm", *left, *right, bias, *output, alpha=alpha).model_and_feeds()
    [actual], [expected] = run(model, feeds), run_onnxruntime(model, feeds)
    np.testing.assert_allclose(np.float32(actual), expected, atol=1 if output else 1e-3)


def test_qlinear_softmax_flattens_the_axes_as_its_opset_did():
    node = microsoft("QLinearSoftmax", np.zeros((2, 4, 8), np.uint8), scales(), None, np.float32(1 / 256), np.uint8(0))
    node.node.attribute.extend([helper.make_attribute("opset", 12), helper.make_attribute("axis", 1)])
    assert_same([node.run()], [np.full((2, 4, 8), 256 // 32, np.uint8)])


def test_dynamic_quantization_of_zeros_gives_a_usable_scale():
    model, feeds = OneNode("DynamicQuantizeLinear", 11, np.zeros(5, np.float32), outputs=3).model_and_feeds()
    assert_same(run(model, feeds), evaluate(model, feeds))


def test_half_precision_scales_keep_the_integer_form():
    node = random_node(IN_BOTH_FORMS, "add", np.int8, seed=0)
    halves = {name: np.float16(x) for name, x in node.constants.items() if name.endswith("scale")}
    node.constants |= {name: np.float32(x) for name, x in halves.items()}
    [expected] = evaluate(node.qdq(), node.feeds)
    node.constants |= halves
    assert_within_one_step(run_on_both_backends(node.qdq(), node.feeds), expected)
    assert "Dequantize" not in planned_operations(node.qdq())


def test_the_precision_attribute_rounds_the_quotient():
    operands = floats(2049, 4099), np.float32(1), np.int16(0)
    node = OneNode("QuantizeLinear", 23, *operands, precision=TensorProto.FLOAT16)
    assert node.run().tolist() == [2048, 4100]


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize(("code", "lowest"), [(TensorProto.INT4, -8), (TensorProto.UINT4, 0)])
def test_four_bit_weights_run_in_integers(code, lowest, raw):
    rng = np.random.default_rng(0)
    weights = Quantized(rng.integers(lowest, lowest + 16, (9, 5), np.int8), scales(5), np.full(5, lowest + 7))
    node = QuantizedNode("MatMul", random_operand(rng, np.int8, (3, 9)), weights).calibrated(np.int8)
    model = node.qdq()
    for tensor in model.graph.initializer:
        if tensor.name in ("x1", "x1_zero"):
            narrow = numpy_helper.to_array(tensor).astype(helper.tensor_dtype_to_np_dtype(code))
            typed = helper.make_tensor(tensor.name, code, narrow.shape, narrow)
            tensor.CopyFrom(numpy_helper.from_array(narrow, tensor.name) if raw else typed)
    check_integer_form(node, model)
