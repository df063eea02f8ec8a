"""The wider API of tercel.litert. Each test runs on the real package too."""

import importlib
import types

import numpy as np
import pytest
import test_tflite_recurrent as recurrent
from test_drop_ins import assert_alike, quantized_model, signed_model
from tflite_writer import Graph, f32, floats, table

import tercel.litert

PEER = types.SimpleNamespace(
    **{
        name: getattr(importlib.import_module(f"ai_edge_litert.{module}"), name)
        for module, names in [
            ("interpreter", "Interpreter InterpreterWithCustomOps"),
            ("compiled_model", "CompiledModel"),
            ("tensor_buffer", "TensorBuffer"),
        ]
        for name in names.split()
    }
)
on_both = pytest.mark.parametrize("engine", [PEER, tercel.litert], ids=["peer", "tercel"])


def ready(kind, graph, **options):
    interpreter = kind(model_content=graph.to_bytes(), **options)
    interpreter.allocate_tensors()
    for details, values in zip(interpreter.get_input_details(), graph.feeds.values(), strict=True):
        interpreter.set_tensor(details["index"], values)
    return interpreter


def invoked(interpreter):
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).tolist()


def test_a_compiled_model_is_described_and_runs_as_litert_does():
    def seen_by(engine):
        model = engine.CompiledModel.from_buffer(signed_model().to_bytes())
        index = model.get_signature_index("combine")
        inputs, outputs = model.create_input_buffers(index), model.create_output_buffers(index)
        inputs[0].write(f32([1, 2, 3]))
        inputs[1].write(f32([4, 5, 6]))
        model.run_by_index(index, inputs, outputs)
        negated = model.create_output_buffer_by_name("negate", "y")
        x = model.create_input_buffer_by_name("negate", "x")
        x.write(f32([7, 8]))
        model.run_by_name("negate", {"x": x}, {"y": negated})
        return [
            model.get_signature_list(),
            model.get_signature_by_index(index),
            model.get_num_signatures(),
            model.get_input_buffer_requirements(0, index)["buffer_size"],
            {name: each["shape"] for name, each in model.get_output_tensor_details("combine").items()},
            [buffer.read(3, np.float32) for buffer in outputs],
            negated.read(2, np.float32),
        ]

    assert_alike(seen_by(tercel.litert), seen_by(PEER))


def test_a_compiled_model_follows_a_resized_input_into_the_callers_memory():
    model = tercel.litert.CompiledModel.from_buffer(signed_model().to_bytes())
    for name in ("left", "right"):
        model.resize_input_tensor_by_name("combine", name, [4, 3])
    x, total = floats(4, 3), np.zeros(12, np.float32)
    shared = tercel.litert.TensorBuffer.create_from_host_memory
    model.run_by_name("combine", {"left": shared(x), "right": shared(x)}, {"total": shared(total)})
    np.testing.assert_array_equal(total, 2 * x.ravel())


@on_both
def test_stored_weights_can_be_read(engine):
    graph = quantized_model()
    weights = ready(engine.InterpreterWithCustomOps, graph).get_tensor(1)
    assert (weights.dtype, weights.shape) == (np.int8, (3, 4))
    assert weights.tobytes() == graph.model.buffers[graph.table.tensors[1].buffer].data.tobytes()


def absolute_of_negated():
    graph = Graph()
    negated = graph.add("NEG", [graph.input(f32([1, -2]))], out=graph.tensor(shape=[2]))
    return graph.returns(graph.add("ABS", [negated], out=graph.tensor(shape=[2]))), negated


@on_both
def test_intermediates_can_be_read_if_they_are_preserved(engine):
    graph, negated = absolute_of_negated()
    interpreter = ready(engine.Interpreter, graph, experimental_preserve_all_tensors=True)
    assert (invoked(interpreter), len(interpreter.get_output_details())) == ([1, 2], 1)
    assert interpreter.get_tensor(negated).tolist() == [-1, 2]


def test_an_intermediate_that_is_not_preserved_is_refused_with_the_option():
    graph, negated = absolute_of_negated()
    with pytest.raises(ValueError, match="experimental_preserve_all_tensors"):
        ready(tercel.litert.Interpreter, graph).get_tensor(negated)


@on_both
def test_invoking_while_a_view_of_an_output_is_held_is_an_error(engine):
    graph, _ = absolute_of_negated()
    interpreter = ready(engine.Interpreter, graph)
    interpreter.invoke()
    part = interpreter.tensor(graph.table.outputs[0])()[1:]
    with pytest.raises(RuntimeError, match="reference to internal data"):
        interpreter.invoke()
    del part
    assert invoked(interpreter) == [1, 2]


@on_both
def test_resetting_variables_clears_a_layers_state(engine):
    interpreter = ready(engine.Interpreter, recurrent.sequence_lstm(recurrent.Layer(), []))
    first, second = invoked(interpreter), invoked(interpreter)
    interpreter.reset_all_variables()
    assert invoked(interpreter) == first != second


@on_both
def test_resetting_variables_leaves_resource_variables(engine):
    def handle(graph):
        return graph.add("VAR_HANDLE", [], table("VarHandleOptions", shared_name="total"), out="RESOURCE")

    graph = Graph()
    start = Graph(graph.model)
    start.add("ASSIGN_VARIABLE", [handle(start), f32([0])], out=[])
    graph.add("CALL_ONCE", [], table("CallOnceOptions", init_subgraph_index=1), out=[])
    total = handle(graph)
    before = graph.add("READ_VARIABLE", [total], out=graph.tensor(shape=[1]))
    after = graph.add("ADD", [before, graph.input(f32([1]))], out=graph.tensor(shape=[1]))
    graph.add("ASSIGN_VARIABLE", [total, after], out=[])
    interpreter = ready(engine.Interpreter, graph.returns(after))
    assert invoked(interpreter) == [1]
    interpreter.reset_all_variables()
    assert invoked(interpreter) == [2]
