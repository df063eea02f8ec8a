"""An output that is listed twice keeps both its places, wherever outputs go by position."""

import numpy as np
import onnxruntime
import pytest
from onnx_writer import assert_same, every_configuration, noise, parse, session_of
from tflite_writer import Graph, invoke, run_litert

import tercel.onnxruntime
from tercel.litert import Interpreter

X = noise(3)
MODEL = parse("g (float[3] x) => (float[3] a, float[3] a, float[3] b) { a = Neg(x) b = Abs(x) }")


@pytest.mark.parametrize("names", [None, [], ["b", "b", "a"]], ids=str)
def test_the_drop_in_gives_the_list_that_onnx_runtime_does(names):
    ours, theirs = (engine.InferenceSession(MODEL.SerializeToString()) for engine in (tercel.onnxruntime, onnxruntime))
    assert_same(ours.run(names, {"x": X}), theirs.run(names, {"x": X}))
    assert [output.name for output in ours.get_outputs()] == [output.name for output in theirs.get_outputs()]


@every_configuration
def test_a_session_gives_it_once_by_name(options):
    session = session_of(MODEL, **options)
    assert {name: y.tolist() for name, y in session.run({"x": X}).items()} == {"a": list(-X), "b": list(abs(X))}
    a = np.empty_like(X)
    session.run_into({"x": X}, {"a": a})
    assert_same([a], [-X])


def test_the_interpreter_gives_the_list_that_litert_does():
    graph = Graph()
    x = graph.input(X)
    negated = graph.add("NEG", [x])
    graph.returns(negated, negated, graph.add("ABS", [x]))
    interpreter = Interpreter(model_content=graph.to_bytes())
    interpreter.allocate_tensors()
    assert_same(invoke(interpreter, graph.feeds), run_litert(graph.to_bytes(), graph.feeds))


def test_execute_network_writes_each_to_its_own_file(cli):
    (cli.folder / "model.onnx").write_bytes(MODEL.SerializeToString())
    (cli.folder / "x.txt").write_text("1 -2 3")
    cli("execute-network", "-m", "model.onnx", "-d", "x.txt", "-w", "0.txt,1.txt,2.txt")
    written = [(cli.folder / f"{index}.txt").read_text().split() for index in range(3)]
    assert [(name, *map(float, values)) for name, *values in written] == [("a:", -1, 2, -3)] * 2 + [("b:", 1, 2, 3)]
