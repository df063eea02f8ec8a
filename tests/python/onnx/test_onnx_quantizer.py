"""A small network, quantized in each way that ONNX Runtime's tools can."""

from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from onnx_quantized import run_on_both_backends
from onnx_writer import parse, planned_operations, run, run_onnxruntime, run_onnxruntime_unsaturated, session_of
from onnxruntime.quantization import QuantFormat, QuantType, quantize_dynamic, quantize_static

NETWORK = """g (float[2,3,16,16] x) => (float[2,10] y) <float zero = {0}, float six = {6}> {
    a = Conv<pads = [1,1,1,1]>(x, stem, stem_bias)
    b = Relu(a)
    c = MaxPool<kernel_shape = [2,2], strides = [2,2]>(b)
    d = Conv<group = 8, pads = [1,1,1,1]>(c, depthwise)
    e = Clip(d, zero, six)
    f = Conv(e, pointwise, pointwise_bias)
    residual = Add(f, c)
    gate = Sigmoid(residual)
    gated = Mul(residual, gate)
    leaky = LeakyRelu<alpha = 0.1>(f)
    joined = Concat<axis = 1>(gated, leaky)
    pooled = AveragePool<kernel_shape = [2,2]>(joined)
    mean = GlobalAveragePool(pooled)
    flat = Flatten(mean)
    hidden = Gemm<transB = 1>(flat, dense, dense_bias)
    product = MatMul(hidden, head)
    logits = Add(product, head_bias)
    y = Softmax<axis = 1>(logits)
}"""
WEIGHTS = {
    **{"stem": (8, 3, 3, 3), "stem_bias": (8,), "depthwise": (8, 1, 3, 3), "pointwise": (8, 8, 1, 1)},
    **{"pointwise_bias": (8,), "dense": (12, 16), "dense_bias": (12,), "head": (12, 10), "head_bias": (10,)},
}


def images(seed):
    return {"x": np.random.default_rng(seed).standard_normal((2, 3, 16, 16), np.float32)}


@pytest.fixture
def quantize(tmp_path):
    def quantized(quantizer, *arguments, **options):
        model, rng = parse(NETWORK), np.random.default_rng(0)
        del model.opset_import[1:]
        for name, shape in WEIGHTS.items():
            model.graph.initializer.append(numpy_helper.from_array(0.3 * rng.standard_normal(shape, np.float32), name))
        onnx.save(model, tmp_path / "float.onnx")
        quantizer(tmp_path / "float.onnx", tmp_path / "quantized.onnx", *arguments, **options)
        return onnx.load(tmp_path / "quantized.onnx")

    return quantized


def calibration():
    batches = map(images, range(4))
    return SimpleNamespace(get_next=lambda: next(batches, None))


def check_integer_network(model, peer=run_onnxruntime_unsaturated):
    # Two steps of an 8-bit probability.
    expected = peer(model, images(0))[0]
    np.testing.assert_allclose(run_on_both_backends(model, images(0)), expected, atol=2.01 / 255)
    operations = [op for op in planned_operations(model) if op != "Transpose"]
    assert (operations[0], operations[-1]) == ("Quantize", "Dequantize")
    assert not {"Quantize", "Dequantize"} & set(operations[1:-1]), operations


@pytest.mark.parametrize("per_channel", [False, True], ids=["per-tensor", "per-channel"])
@pytest.mark.parametrize(
    ("form", "activations", "weights", "extra"),
    [
        ("QDQ", "QInt8", "QInt8", {}),
        ("QDQ", "QUInt8", "QInt8", {"AddQDQPairToWeight": True, "DedicatedQDQPair": True}),
        ("QDQ", "QUInt8", "QUInt8", {"UseQDQContribOps": True}),
        ("QDQ", "QInt8", "QInt8", {"ActivationSymmetric": True, "QuantizeBias": False}),
        ("QDQ", "QInt8", "QInt4", {}),
        ("QDQ", "QInt16", "QInt8", {}),
        ("QDQ", "QUInt16", "QInt16", {}),
        ("QOperator", "QUInt8", "QInt8", {}),
        ("QOperator", "QUInt8", "QUInt8", {}),
        ("QOperator", "QInt8", "QInt8", {}),
    ],
    ids=str,
)
def test_a_statically_quantized_network_runs_in_integers(quantize, form, activations, weights, extra, per_channel):
    types = {"activation_type": QuantType[activations], "weight_type": QuantType[weights]}
    model = quantize(
        quantize_static, calibration(), QuantFormat[form], per_channel=per_channel, extra_options=extra, **types
    )
    check_integer_network(model, run_onnxruntime_unsaturated if activations == "QUInt8" else run_onnxruntime)


def optimised(model, path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(model.SerializeToString(), options, disabled_optimizers=["QuickGeluFusion"])
    return onnx.load(path)


def test_the_optimisers_form_of_a_qdq_network_runs_in_integers(quantize, tmp_path):
    model = quantize(quantize_static, calibration(), activation_type=QuantType.QUInt8, per_channel=True)
    model = optimised(model, tmp_path / "optimised.onnx")
    assert {"QLinearConv", "QLinearAdd", "QGemm"} <= {node.op_type for node in model.graph.node}
    check_integer_network(model)


@pytest.mark.parametrize("optimise", [False, True], ids=["plain", "optimised"])
@pytest.mark.parametrize("per_channel", [False, True], ids=["per-tensor", "per-channel"])
@pytest.mark.parametrize("weights", ["QInt8", "QUInt8"])
def test_a_dynamically_quantized_network_has_one_plan_for_all_inputs(
    quantize, tmp_path, weights, per_channel, optimise
):
    model = quantize(quantize_dynamic, weight_type=QuantType[weights], per_channel=per_channel)
    model = optimised(model, tmp_path / "optimised.onnx") if optimise else model
    assert not session_of(model).plan()["cut_at"]
    for backend in ("reference", "cpu"):
        actual = run(model, images(1), backend=backend)[0]
        np.testing.assert_allclose(actual, run_onnxruntime_unsaturated(model, images(1))[0], atol=2e-3)
