"""WHILE, against LiteRT."""

import numpy as np
import pytest
from test_tflite_variables import assign, handle, initialised
from tflite_writer import Graph, check, check_stream, f32, floats, i32, table

import tercel


def repeat(graph, count, values, step):
    """Adds a loop that calls `step(body, counter, *values)` for the next values, and returns the last."""
    operands = [graph.constant(i32(0)), graph.constant(count) if isinstance(count, np.ndarray) else count, *values]

    def like_operands(subgraph):
        subgraph.table.tensors += [
            table("Tensor", type=graph.table.tensors[x].type, shape=graph.table.tensors[x].shape) for x in operands
        ]
        return list(range(len(subgraph.table.tensors)))[-len(operands) :]

    condition, body = Graph(graph.model), Graph(graph.model)
    condition.table.inputs, body.table.inputs = like_operands(condition), like_operands(body)
    condition.returns(condition.add("LESS", [0, 1], out=np.bool_))
    counter, limit, *given = body.table.inputs
    body.returns(body.add("ADD", [counter, i32(1)], out=np.int32), limit, *step(body, counter, *given))
    options = table("WhileOptions", cond_subgraph_index=condition.index, body_subgraph_index=body.index)
    return graph.add("WHILE", operands, options, like_operands(graph))[2:]


def count_of(graph, count, fed):
    return graph.input(i32(count), name="count") if fed else i32(count)


def recurrence(count=4, fed=True):
    """A plain RNN as the converter writes one: it cuts its list of outputs at the counter, to put each step in."""

    def step(body, counter, hidden, outputs, x, weights):
        sums = body.add("FULLY_CONNECTED", [hidden, weights, -1], table("FullyConnectedOptions"))
        hidden = body.add("TANH", [body.add("ADD", [sums, body.add("GATHER", [x, counter])])])
        at, after = (
            body.add("ADD", [body.add("MUL", [counter, i32([1, 0])], out=np.int32), i32(offset)], out=np.int32)
            for offset in ([0, -1], [1, 0])
        )
        parts = [
            body.add("SLICE", [outputs, i32([0, 0]), at]),
            hidden,
            body.add("SLICE", [outputs, after, i32([-1, -1])]),
        ]
        return hidden, body.add("CONCATENATION", parts, table("ConcatenationOptions")), x, weights

    graph = Graph()
    zeros = [graph.constant(np.zeros((rows, 3), np.float32)) for rows in (1, 6)]
    values = [*zeros, graph.input(floats(6, 3), name="x"), graph.constant(floats(3, 3))]
    return graph.returns(*repeat(graph, count_of(graph, count, fed), values, step))


def test_one_session_runs_any_number_of_iterations():
    graph = recurrence()
    check_stream(graph, [graph.feeds | {"count": i32(count)} for count in (3, 0, 6, 1, 3)])


@pytest.mark.parametrize("count", [0, 1, 6])
def test_loop_with_a_constant_count_is_one_plan(count):
    graph = recurrence(count, fed=False)
    check(graph)
    assert tercel.Session(graph.to_bytes()).plan()["cut_at"] == ""


def test_long_constant_loop_goes_on_where_unrolling_ends():
    graph = Graph()
    graph.returns(*repeat(graph, i32(5000), [graph.input(f32([0, 1]))], lambda g, _, x: [g.add("ADD", [x, f32(1)])]))
    [y] = tercel.Session(graph.to_bytes()).run(graph.feeds).values()
    assert y.tolist() == [5000, 5001]


@pytest.mark.parametrize("fed", [False, True])
def test_values_may_grow_and_change_places(fed):
    def step(body, _, first, second):
        return second, body.add("CONCATENATION", [first, second], table("ConcatenationOptions"))

    graph = Graph()
    graph.returns(*repeat(graph, count_of(graph, 4, fed), [graph.input(f32([1])), graph.input(f32([2]))], step))
    check(graph, [f32([2, 1, 2, 1, 2, 2, 1, 2][3:]), f32([2, 1, 2, 1, 2, 2, 1, 2])])


@pytest.mark.parametrize("fed", [False, True])
def test_inner_loop_runs_as_often_as_the_outer_counter_says(fed):
    def outer(body, counter, x):
        return repeat(body, counter, [x], lambda inner, _, y: [inner.add("MUL", [y, f32(-1.5)])])

    graph = Graph()
    check(graph.returns(*repeat(graph, count_of(graph, 4, fed), [graph.input(floats(3))], outer)))


@pytest.mark.parametrize("fed", [False, True])
def test_body_updates_a_variable_that_lasts_from_run_to_run(fed):
    def step(body, _, x):
        total = handle(body, "total")
        assign(body, total, body.add("ADD", [body.add("READ_VARIABLE", [total]), x]))
        return [body.add("MUL", [x, f32(2)])]

    graph = initialised(total=f32([10, 20]))
    [x] = repeat(graph, count_of(graph, 3, fed), [graph.input(f32([1, 2]))], step)
    check_stream(graph.returns(x, graph.add("READ_VARIABLE", [handle(graph, "total")])), [graph.feeds] * 3)


def test_index_that_the_counter_takes_out_of_range_is_an_error():
    graph = recurrence(7)
    with pytest.raises(tercel.Error, match=r"GATHER\): index 6 is out of range"):
        tercel.Session(graph.to_bytes()).run(graph.feeds)


@pytest.mark.parametrize(
    ("subgraph", "outputs", "message"),
    [(1, [], "condition has 0 outputs"), (1, [2], "single value"), (2, [0, 1], "body takes 6 and gives 2")],
)
def test_subgraphs_that_do_not_fit_the_loop_are_explained(subgraph, outputs, message):
    graph = recurrence()
    graph.model.subgraphs[subgraph].outputs = outputs
    with pytest.raises(tercel.Error, match=rf"WHILE\): .*{message}"):
        tercel.Session(graph.to_bytes()).run(graph.feeds)
