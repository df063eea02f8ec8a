"""Opsets 1 to 6, operators that left the standard, and exporters' small breaches of it."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_writer import OneNode, assert_same, floats, graph_model, ints, noise, parse, run, run_onnxruntime, session_of

import tercel

X = noise(2, 3, 4, 5)
CHANNELS = noise(3)
ALONG_CHANNELS = CHANNELS[:, None, None]

OLD = [
    (OneNode("Add", 6, X, CHANNELS, broadcast=1, axis=1), X + ALONG_CHANNELS),
    (OneNode("Mul", 1, X, noise(4, 5), broadcast=1, consumed_inputs=[0, 0]), X * noise(4, 5)),
    (OneNode("Div", 6, X, noise(2, 3), broadcast=1, axis=0), X / noise(2, 3)[..., None, None]),
    (OneNode("Sub", 6, X, floats(2), broadcast=1, axis=1), X - 2),
    (OneNode("Greater", 1, X, CHANNELS, broadcast=1, axis=1), np.greater(X, ALONG_CHANNELS)),
    (OneNode("PRelu", 6, X, CHANNELS), np.where(X < 0, X * ALONG_CHANNELS, X)),
    (
        OneNode("Gemm", 6, noise(2, 4), noise(3, 4), CHANNELS, broadcast=1, transB=1),
        noise(2, 4) @ noise(3, 4).T + CHANNELS,
    ),
    (
        OneNode("BatchNormalization", 6, X, CHANNELS, CHANNELS, CHANNELS, floats(4, 4, 4), is_test=1, epsilon=0.0),
        (X - ALONG_CHANNELS) / 2 * ALONG_CHANNELS + ALONG_CHANNELS,
    ),
    (OneNode("Dropout", 6, X, is_test=1, ratio=0.5), X),
    (OneNode("Reshape", 1, X, shape=[0, -1]), X.reshape(2, -1)),
    (OneNode("Reshape", 5, X, ints(0, -1)), X.reshape(2, -1)),
    (OneNode("Concat", 1, X, X), np.concatenate([X, X], 1)),
    (OneNode("Pad", 1, CHANNELS, paddings=[1, 2], value=3.0), np.pad(CHANNELS, (1, 2), constant_values=3)),
    (OneNode("Tile", 1, X, floats(2), floats(2)), np.tile(X, (1, 1, 2, 1))),
    (OneNode("Cast", 1, 9 * X, to="INT32"), (9 * X).astype(np.int32)),
    (OneNode("Upsample", 1, X, height_scale=2.0, width_scale=3.0), X.repeat(2, 2).repeat(3, 3)),
]


@pytest.mark.parametrize(("node", "expected"), OLD, ids=[str(node) for node, _ in OLD])
def test_an_old_form_has_its_own_meaning(node, expected):
    assert_same([node.run()], [expected])


@pytest.mark.parametrize(
    "node",
    [
        OneNode("Affine", 7, X, alpha=2.0, beta=3.0),
        OneNode("Scale", 7, X, scale=2.0),
        OneNode("ScaledTanh", 7, X, alpha=2.0, beta=0.5),
        OneNode("ParametricSoftplus", 7, X, alpha=2.0, beta=0.5),
        OneNode("ImageScaler", 7, X, scale=2.0, bias=[1.0, 2.0, 3.0]),
        OneNode("Crop", 7, X, border=[1, 2, 3, 1]),
        OneNode("Crop", 7, X, border=[2, 1, 0, 0], scale=[2, 3]),
        OneNode("DynamicSlice", 9, X, ints(1, -3), ints(9, -1), ints(1, 3)),
        OneNode("MeanVarianceNormalization", 8, X, across_channels=1),
        OneNode("MeanVarianceNormalization", 8, X, normalize_variance=0),
        OneNode("SimplifiedLayerNormalization", 17, X, noise(5), outputs=2),
    ],
    ids=str,
)
def test_an_operator_outside_the_standard_follows_onnx_runtime(node):
    model, feeds = node.model_and_feeds()
    assert_same(run(model, feeds), run_onnxruntime(model, feeds))


@pytest.mark.parametrize(
    ("node", "saying"),
    [
        (OneNode("Dropout", 6, X, is_test=0), "does not train"),
        (OneNode("Add", 7, X, CHANNELS, broadcast=1, axis=1), "attribute 'axis'"),
        (OneNode("Add", 6, X, noise(4, 5), broadcast=1, axis=3), "does not fit"),
        (OneNode("Crop", 7, X, border=[3, 0, 3, 0]), "do not fit"),
    ],
)
def test_what_has_no_meaning_is_refused(node, saying):
    with pytest.raises(tercel.Error, match=saying):
        node.run()


@pytest.mark.parametrize("form", ["nodes", "initializers", "both"])
def test_a_constant_may_be_defined_twice_only_with_one_value(form):
    def model_with(second):
        tensors = [numpy_helper.from_array(np.float32(value), "c") for value in (2, second)]
        stored = {"nodes": 0, "both": 1, "initializers": 2}[form]
        nodes = [helper.make_node("Constant", [], ["c"], value=tensor) for tensor in tensors[stored:]]
        model = graph_model([*nodes, helper.make_node("Mul", ["x", "c"], ["y"])], {"x": X})
        model.graph.initializer.extend(tensors[:stored])
        return model

    assert_same(run(model_with(2), {"x": X}), [2 * X])
    with pytest.raises(tercel.InvalidModelError, match="'c' is defined twice, with different values"):
        session_of(model_with(3))


def test_a_constant_output_keeps_its_own_type_whatever_is_declared():
    session = session_of(parse("g () => (float[1] c) { c = Constant <value = int32[1] {7}> () }"))
    assert session.model.outputs[0].dtype == "int32"
    assert_same(list(session.run({}).values()), [np.int32([7])])


def test_a_computed_output_of_another_type_is_still_refused():
    model = graph_model([helper.make_node("Neg", ["x"], ["y"])], {"x": X})
    model.graph.output[0].type.tensor_type.elem_type = TensorProto.INT32
    with pytest.raises(tercel.InvalidModelError, match="declared int32, but the graph computes float32"):
        run(model, {"x": X})
