"""State that a model keeps in variables, against LiteRT."""

import numpy as np
import pytest
from tflite_quantizer import parameters
from tflite_writer import Graph, check_stream, f32, floats, i32, integers, invoke, litert, sessions, table

import tercel
from tercel.litert import Interpreter


def handle(graph, name, container=""):
    return graph.add("VAR_HANDLE", [], table("VarHandleOptions", container=container, shared_name=name), "RESOURCE")


def assign(graph, variable, value):
    graph.add("ASSIGN_VARIABLE", [variable, value], out=[])


def initialised(**values):
    """A model that starts by giving these variables their first values."""
    graph = Graph()
    start = Graph(graph.model)
    for name, value in values.items():
        assign(start, handle(start, name), value)
    graph.add("CALL_ONCE", [], table("CallOnceOptions", init_subgraph_index=start.index), out=[])
    return graph


def running_total():
    graph = initialised(total=f32([10, 20]))
    total = handle(graph, "total")
    new = graph.add("ADD", [graph.add("READ_VARIABLE", [total]), graph.input(f32([1, 2]), name="x")])
    assign(graph, total, new)
    return graph.returns(new)


def test_variable_is_initialised_once_and_kept():
    check_stream(running_total())


def test_read_gives_the_value_of_its_moment():
    graph = initialised(a=f32([1, 2]), b=f32([3, 4]))
    a, b = handle(graph, "a"), handle(graph, "b")
    old_a, old_b = (graph.add("READ_VARIABLE", [variable]) for variable in (a, b))
    assign(graph, a, graph.add("MUL", [old_b, graph.input(floats(2))]))
    assign(graph, b, old_a)
    check_stream(graph.returns(old_a, old_b, graph.add("READ_VARIABLE", [handle(graph, "a")])))


def test_container_is_part_of_a_variables_name():
    graph = initialised(v=f32([1]))
    assign(graph, handle(graph, "v", container="other"), graph.input(floats(1)))
    check_stream(graph.returns(graph.add("READ_VARIABLE", [handle(graph, "v")])))


def test_quantized_ring_buffer_streams():
    graph = initialised(frames=np.full((4, 3), -7, np.int8))
    scaled = {"quantization": parameters(0.5, -7)}
    frames = handle(graph, "frames")
    parts = [
        graph.add("READ_VARIABLE", [frames], out=graph.tensor(np.int8, [4, 3], **scaled)),
        graph.input(integers(1, 3, dtype=np.int8), **scaled),
    ]
    window = graph.add("CONCATENATION", parts, table("ConcatenationOptions"), graph.tensor(np.int8, **scaled))
    assign(graph, frames, graph.add("SLICE", [window, i32([1, 0]), i32([4, 3])], out=graph.tensor(np.int8, **scaled)))
    check_stream(graph.returns(window))


def test_variable_may_grow():
    graph = initialised(seen=f32([0]))
    seen = handle(graph, "seen")
    parts = [graph.add("READ_VARIABLE", [seen]), graph.input(f32([1]), name="x")]
    grown = graph.add("CONCATENATION", parts, table("ConcatenationOptions"))
    assign(graph, seen, grown)
    runs = [{"x": f32([count])} for count in (1, 2, 3)]
    check_stream(graph.returns(grown), runs, [[f32(range(count + 1))] for count in (1, 2, 3)])


def test_branch_assigns_through_a_handle_even_if_nothing_reads_its_result():
    graph = initialised(kept=f32([0]))
    branches = [Graph(graph.model), Graph(graph.model)]
    for branch in branches:
        variable, x = branch.tensor("RESOURCE"), branch.tensor(shape=[1])
        branch.table.inputs = [variable, x]
        branch.returns(branch.add("NEG", [x]))
    assign(branches[0], variable, x)
    kept = handle(graph, "kept")
    operands = [graph.input(np.array([True]), name="keep"), kept, graph.input(f32([0]), name="x")]
    options = table("IfOptions", then_subgraph_index=branches[0].index, else_subgraph_index=branches[1].index)
    graph.add("IF", operands, options)
    graph.returns(graph.add("READ_VARIABLE", [kept]))
    runs = [{"keep": np.array([x % 2 == 0]), "x": f32([x])} for x in range(1, 6)]
    check_stream(graph, runs, [[f32([x])] for x in (0, 2, 2, 4, 4)])


def test_variable_tensor_starts_at_zero_and_keeps_what_an_operator_writes():
    graph = Graph()
    last = graph.tensor(np.int8, [3], is_variable=True, quantization=parameters(0.5, 9))
    before = graph.add("DEQUANTIZE", [last])
    graph.add("QUANTIZE", [graph.input(f32([1, -2, 3]))], out=last)
    check_stream(graph.returns(before))


def test_run_that_fails_after_an_assignment_changes_nothing():
    graph = running_total()
    graph.returns(graph.add("GATHER", [graph.table.outputs[0], graph.input(i32(0), name="index")]))
    for session in sessions(graph.to_bytes()):
        for total in (11, 12, 13):
            with pytest.raises(tercel.Error, match="GATHER"):
                session.run({"x": f32([100, 100]), "index": i32(2)})
            assert list(session.run(graph.feeds).values()) == [total]


def test_read_before_any_assignment_is_an_error():
    graph = Graph()
    graph.returns(graph.add("READ_VARIABLE", [handle(graph, "v")]))
    with pytest.raises(tercel.Error, match="read before it is assigned"):
        tercel.Session(graph.to_bytes()).run({})


def test_handle_is_refused_as_a_number_and_as_an_output():
    graph = Graph()
    variable = handle(graph, "v")
    graph.returns(variable, graph.add("NEG", [variable], out=np.int32), graph.add("READ_VARIABLE", [i32(0)]))
    with pytest.raises(tercel.Error, match=r"NEG \(resource\).*READ_VARIABLE \(no handle\).*output \(resource\)"):
        tercel.Session(graph.to_bytes())


def test_drop_in_keeps_variables_through_a_resize_and_a_look_at_its_outputs():
    graph = initialised(runs=f32([0]))
    runs = handle(graph, "runs")
    count = graph.add("ADD", [graph.add("READ_VARIABLE", [runs]), f32([1])])
    assign(graph, runs, count)
    x = graph.input(floats(2), name="x")
    model = graph.returns(graph.add("ADD", [x, count])).to_bytes()

    def counts(interpreter):
        for length in (2, 3, 2):
            interpreter.resize_tensor_input(x, [length])
            interpreter.allocate_tensors()
            interpreter.get_output_details()
            yield invoke(interpreter, {"x": np.zeros(length, np.float32)})[0][0]

    interpreter = Interpreter(model_content=model)
    assert list(counts(interpreter)) == list(counts(litert.Interpreter(model_content=model))) == [1, 2, 3]
