"""LSTM, GRU and RNN against ONNX Runtime. The standard's own tests have no second direction and no short sequence."""

import numpy as np
import pytest
from onnx_writer import OneNode, assert_same, every_configuration, noise, planned_operations, run, run_onnxruntime

import tercel

STEPS, BATCH, FEATURES, UNITS = 5, 3, 4, 6
GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
LENGTHS = np.int32([5, 2, 0])


def operands(op_type, directions=1, lengths=None):
    rows = GATES[op_type] * UNITS
    state = noise(directions, BATCH, UNITS)
    weights = [noise(directions, rows, FEATURES) / 2, noise(directions, rows, UNITS) / 2, noise(directions, 2 * rows)]
    cell = [-2 * state, noise(directions, 3 * UNITS)] if op_type == "LSTM" else []
    return [noise(STEPS, BATCH, FEATURES), *weights, lengths, state, *cell]


def layer(op_type, given=None, opset=14, lengths=None, **attributes):
    given = given or operands(op_type, 2 if attributes.get("direction") == "bidirectional" else 1, lengths)
    return OneNode(op_type, opset, *given, outputs=3 if op_type == "LSTM" else 2, hidden_size=UNITS, **attributes)


# ONNX Runtime's RNN, unlike its other layers, does not give zeros for an empty sequence in reverse.
CASES = [
    *(
        layer(op_type, direction=direction, lengths=lengths)
        for op_type in GATES
        for direction in ("forward", "reverse", "bidirectional")
        for lengths in (None, LENGTHS.clip(1) if op_type == "RNN" else LENGTHS)
    ),
    *(layer(op_type, operands(op_type)[:3], opset=7) for op_type in GATES),
    *(layer(op_type, clip=0.6) for op_type in GATES),
    layer("LSTM", input_forget=1),
    layer(
        "LSTM",
        direction="bidirectional",
        activations=["HardSigmoid", "Tanh", "LeakyRelu", "Sigmoid", "Elu", "Relu"],
        activation_alpha=[0.3, 0.1, 0.7],
        activation_beta=[0.4],
    ),
    layer("GRU", linear_before_reset=1, direction="bidirectional", lengths=LENGTHS),
    layer("GRU", activations=["Sigmoid", "Relu"]),
    layer("RNN", activations=["Relu"]),
    layer("LSTM", input_forget=1, activations=["Tanh"] * 3, clip=0.9),
    layer(
        "LSTM",
        direction="bidirectional",
        lengths=LENGTHS,
        activations=["Sigmoid", "Softsign", "Affine", "Sigmoid", "ScaledTanh", "Softsign"],
        activation_alpha=[0.3, 1.5],
        activation_beta=[0.4, 0.6],
    ),
    layer("GRU", activations=["Sigmoid", "Softsign"], direction="reverse", lengths=LENGTHS),
    layer("GRU", activations=["Softsign", "Tanh"], linear_before_reset=1),
    layer("RNN", activations=["ThresholdedRelu"], activation_alpha=[0.2]),
]


@every_configuration
@pytest.mark.parametrize("fed", [1, None], ids=["stored", "fed"])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_layer_agrees_with_onnx_runtime(case, fed, options):
    model, feeds = case.model_and_feeds(fed)
    assert_same(run(model, feeds, **options), run_onnxruntime(model, feeds))


def quantized_lstm(given, scale_shape, **attributes):
    """Also returns the operands of the float layer that it stands for."""
    scale, zero_point = np.abs(noise(*scale_shape)) / 200 + np.float32(0.002), np.full(scale_shape, 125, np.uint8)
    integers = [(weights * 60 + 125).astype(np.uint8).swapaxes(1, 2) for weights in given[1:3]]
    quantized = [given[0], *integers, *given[3:], *(scale, zero_point) * 2]
    reals = [((x - np.float32(125)) * scale.reshape(2, 1, -1)).swapaxes(1, 2) for x in integers]
    attributes |= {"direction": "bidirectional", "hidden_size": UNITS, "domain": "com.microsoft"}
    return OneNode("DynamicQuantizeLSTM", 14, *quantized, outputs=3, **attributes), [given[0], *reals, *given[3:]]


@every_configuration
@pytest.mark.parametrize("coupled", [0, 1])
@pytest.mark.parametrize("scale_shape", [(2,), (2, 4 * UNITS)], ids=["per-direction", "per-row"])
def test_a_dynamically_quantized_lstm_rounds_one_sequence_as_onnx_runtime_does(scale_shape, coupled, options):
    given = operands("LSTM", 2)
    for index in (0, 5, 6):
        given[index] = given[index][:, :1].copy()
    model, feeds = quantized_lstm(given, scale_shape, input_forget=coupled)[0].model_and_feeds()
    assert_same(run(model, feeds, **options), run_onnxruntime(model, feeds))


def test_a_dynamically_quantized_lstm_keeps_its_weights_in_8_bits():
    case, reals = quantized_lstm(operands("LSTM", 2, LENGTHS), (2,))
    model, feeds = case.model_and_feeds()
    planned = planned_operations(model, backend="cpu", strict=True)
    assert [planned.count(name) for name in ("DynamicQuantize", "DynamicMatMul", "Lstm", "MatMul")] == [1, 2, 2, 0]
    in_floats = run_onnxruntime(*layer("LSTM", reals, direction="bidirectional").model_and_feeds())
    assert_same(run(model, feeds), in_floats, atol=0.05)
    assert_same(run(model, feeds), run_onnxruntime(model, feeds), atol=0.05)  # It has one range for a whole batch.


def test_a_dynamically_quantized_lstm_whose_zero_points_are_inputs_runs_in_floats():
    case, reals = quantized_lstm(operands("LSTM", 2, LENGTHS), (2, 4 * UNITS))
    in_floats = run_onnxruntime(*layer("LSTM", reals, direction="bidirectional").model_and_feeds())
    assert_same(run(*case.model_and_feeds(None)), in_floats)


def test_the_batch_may_come_first():
    given = operands("LSTM", 2, LENGTHS)
    y, hidden, cell = run_onnxruntime(*layer("LSTM", given, direction="bidirectional").model_and_feeds())
    for index in (0, 5, 6):
        given[index] = given[index].swapaxes(0, 1)
    outputs = run(*layer("LSTM", given, direction="bidirectional", layout=1).model_and_feeds())
    assert_same(outputs, [y.transpose(2, 0, 1, 3), hidden.swapaxes(0, 1), cell.swapaxes(0, 1)])


@pytest.mark.parametrize(("op_type", "operation"), [("LSTM", "Lstm"), ("GRU", "Gru"), ("RNN", "Gru")])
def test_a_layer_is_one_product_and_one_recurrence_on_the_cpu(op_type, operation):
    model, _ = layer(op_type).model_and_feeds()
    planned = planned_operations(model, backend="cpu", strict=True)
    assert [name for name in planned if name not in ("Reshape", "Copy")] == ["MatMul", operation]


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (layer("GRU", lengths=np.int32([1, 6, 1])), "sequence 1 has the length 6, but the input allows 0 to 5"),
        (layer("GRU", operands("RNN")), r"'x2' \[1,6,6\] must be \[1,18,6\]"),
        (layer("LSTM", activations=["Sigmoid"]), "'activations' is too short"),
        (layer("RNN", activations=["Softmax"]), "is 'Softmax', but must be one of 'Sigmoid'"),
        (layer("RNN", activations=["Softsign"], lengths=np.int32([1, 6, 1])), "index 6 is out of range"),
    ],
    ids=lambda value: str(value) if isinstance(value, OneNode) else "",
)
def test_a_layer_that_cannot_run_is_explained(case, message):
    with pytest.raises(tercel.Error, match=message):
        case.run()
