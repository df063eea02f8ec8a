"""Any byte but 0 is true, wherever a bool comes from. Pillow, for one, writes 255."""

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx_writer import every_configuration, graph_model, session_of
from tflite_writer import Graph, sessions

BYTES = np.tile(np.uint8([0, 255, 2, 1, 128, 0, 254]), 50)
OTHERS = np.arange(BYTES.size) % 3 != 0
TRUTH = BYTES != 0
NODES = [
    helper.make_node("Equal", ["a", "b"], ["equal"]),
    helper.make_node("Xor", ["a", "b"], ["differs"]),
    helper.make_node("And", ["a", "b"], ["both"]),
    helper.make_node("Not", ["a"], ["opposite"]),
    helper.make_node("Identity", ["a"], ["same"]),
]
EXPECTED = {
    "equal": TRUTH == OTHERS,
    "differs": TRUTH != OTHERS,
    "both": TRUTH & OTHERS,
    "opposite": ~TRUTH,
    "same": TRUTH,
}


def assert_bytes_are_expected(outputs):
    for name, expected in EXPECTED.items():
        np.testing.assert_array_equal(outputs[name].view(np.uint8), expected.view(np.uint8), err_msg=name)


@every_configuration
def test_in_an_input_which_is_left_as_it_was(options):
    feeds = {"a": BYTES.copy().view(bool), "b": OTHERS}
    session = session_of(graph_model(NODES, feeds, EXPECTED), **options)
    assert_bytes_are_expected(session.run(feeds))
    session.run_into(feeds, outputs := {name: np.empty(BYTES.size, bool) for name in EXPECTED})
    assert_bytes_are_expected(outputs)
    np.testing.assert_array_equal(feeds["a"].view(np.uint8), BYTES)


@pytest.mark.parametrize("is_raw", [True, False])
def test_in_an_onnx_constant(is_raw):
    model = graph_model(NODES, {"b": OTHERS}, EXPECTED)
    values = {"raw_data": BYTES.tobytes()} if is_raw else {"int32_data": BYTES}
    model.graph.initializer.add(name="a", data_type=onnx.TensorProto.BOOL, dims=BYTES.shape, **values)
    assert_bytes_are_expected(session_of(model).run({"b": OTHERS}))


def test_in_a_tflite_constant():
    graph = Graph()
    graph.returns(graph.add("EQUAL", [BYTES.view(bool), graph.input(OTHERS)], out=bool))
    for session in sessions(graph.to_bytes()):
        np.testing.assert_array_equal(*session.run(graph.feeds).values(), EXPECTED["equal"])


def test_in_an_archive_of_arrays(cli):
    feeds = {"a": BYTES.view(bool), "b": OTHERS}
    onnx.save(graph_model(NODES, feeds, EXPECTED), "model.onnx")
    np.savez("in.npz", **feeds)
    cli("run", "model.onnx", "--input", "in.npz", "--output", "out.npz")
    assert_bytes_are_expected(np.load("out.npz"))
