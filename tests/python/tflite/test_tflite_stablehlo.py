"""The StableHLO operators that LiteRT runs, against LiteRT."""

import contextlib

import numpy as np
import pytest
from tflite_writer import Graph, check, f32, floats, i32, integers, schema, table

import tercel

CUBE = floats(4, 5, 6)


def body(graph, name, dtype):
    """A subgraph that combines two scalars, or with no name takes the second."""
    inner = Graph(graph.model)
    pair = [inner.input(np.zeros((), dtype)) for _ in range(2)]
    return inner.returns(inner.add(name, pair, out=dtype) if name else pair[1]).index


def gather(indices, **fields):
    graph = Graph()
    operands = [graph.input(CUBE), graph.input(indices)]
    rank = indices.ndim - (fields.get("index_vector_dim", 0) < indices.ndim) + len(fields["offset_dims"])
    y = graph.tensor(shape=[1] * rank)
    return graph.returns(graph.add("STABLEHLO_GATHER", operands, table("StablehloGatherOptions", **fields), y))


def scatter(name, indices, updates, **fields):
    graph = Graph()
    options = table(
        "StablehloScatterOptions", update_computation_subgraph_index=body(graph, name, np.float32), **fields
    )
    return graph.returns(graph.add("STABLEHLO_SCATTER", [graph.input(x) for x in (CUBE, indices, updates)], options))


def pad(low, high, interior):
    graph = Graph()
    options = table("StablehloPadOptions", edge_padding_low=low, edge_padding_high=high, interior_padding=interior)
    return graph.returns(graph.add("STABLEHLO_PAD", [graph.input(CUBE), graph.input(f32(7))], options))


def reduce_window(name, x, first, **fields):
    graph = Graph()
    options = table("StablehloReduceWindowOptions", body_subgraph_index=body(graph, name, x.dtype), **fields)
    operands = [graph.input(x), np.array(first, x.dtype)]
    return graph.returns(graph.add("STABLEHLO_REDUCE_WINDOW", operands, options, x.dtype))


def plain_reduce_window(function, x, first):
    graph = Graph()
    options = table("ReduceWindowOptions", reduce_function=getattr(schema.ReduceWindowFunction, function))
    operands = [graph.input(x), np.array(first, x.dtype), *np.array([[2, 1, 3], [1, 2, 2], [2, 1, 1]], np.int64)]
    return graph.returns(graph.add("REDUCE_WINDOW", operands, options, x.dtype))


def random_bits(algorithm, state, dtype, shape):
    graph = Graph()
    options = table("StablehloRngBitGeneratorOptions", algorithm=getattr(schema.RngAlgorithm, algorithm))
    outputs = [graph.tensor(np.uint64, [len(state)]), graph.tensor(dtype, shape)]
    operands = [graph.input(np.array(state, np.uint64))]
    return graph.returns(*graph.add("STABLEHLO_RNG_BIT_GENERATOR", operands, options, outputs))


def branch(index):
    graph = Graph()
    for name in ("NEG", "ABS", "EXP"):
        inner = Graph(graph.model)
        inner.returns(inner.add(name, [inner.input(floats(4))], out=inner.tensor(shape=[4])))
    operands = [graph.input(i32(index)), graph.input(floats(4))]
    options = table("StablehloCaseOptions", branch_subgraph_indices=[1, 2, 3])
    return graph.returns(graph.add("STABLEHLO_CASE", operands, options, graph.tensor(shape=[4])))


WINDOW = {"window_dimensions": [2, 1, 3], "window_strides": [1, 2, 2], "window_dilations": [2, 1, 1]}
SPREAD = {"base_dilations": [2, 1, 3], "padding": [1, 0, 0, 2, -1, 1]}
ROWS = {"update_window_dims": [1, 2], "inserted_window_dims": [0], "scatter_dims_to_operand_dims": [0]}
BOXES = {"update_window_dims": [0, 3], "inserted_window_dims": [1], "scatter_dims_to_operand_dims": [2, 1]}
KEY = 0x0123456789ABCDEF

MODELS = {
    "gather rows": gather(
        i32([[3], [0], [9]]),
        offset_dims=[1, 2],
        collapsed_slice_dims=[0],
        start_index_map=[0],
        index_vector_dim=1,
        slice_sizes=[1, 5, 6],
    ),
    "gather boxes": gather(
        integers(3, 2, 4, low=0, high=7, dtype=np.int64),
        offset_dims=[0, 2],
        collapsed_slice_dims=[1],
        start_index_map=[2, 1],
        index_vector_dim=1,
        slice_sizes=[3, 1, 2],
    ),
    "scatter rows": scatter(None, i32([[3], [7], [1]]), floats(3, 5, 6), index_vector_dim=1, **ROWS),
    **{
        f"scatter {name}": scatter(
            name, integers(3, 2, 2, low=0, high=6), floats(2, 3, 2, 2), index_vector_dim=2, **BOXES
        )
        for name in ("STABLEHLO_ADD", "STABLEHLO_MULTIPLY", "STABLEHLO_MAXIMUM", "STABLEHLO_MINIMUM")
    },
    "pad": pad([1, 0, 2], [0, 3, 1], [0, 2, 1]),
    "crop": pad([-1, 0, -2], [1, -2, 0], [0, 1, 2]),
    **{
        f"window {name}": reduce_window(name, CUBE, 0.5, **WINDOW, **SPREAD)
        for name in ("ADD", "STABLEHLO_MULTIPLY", "STABLEHLO_MAXIMUM", "MINIMUM")
    },
    "window LOGICAL_OR": reduce_window("LOGICAL_OR", CUBE > 1.5, False, **WINDOW),
    "running total": reduce_window("STABLEHLO_ADD", integers(9), 0, window_dimensions=[9], padding=[8, 0]),
    **{f"plain window {name}": plain_reduce_window(name, CUBE, 0.5) for name in ("ADD", "MUL", "MINIMUM", "MAXIMUM")},
    "plain window ALL": plain_reduce_window("ALL", CUBE > -1.5, True),
    "plain window ANY": plain_reduce_window("ANY", CUBE > 1.5, False),
    "threefry": random_bits("THREEFRY", [KEY, 2**32 - 2], np.uint32, [3, 3]),
    "philox": random_bits("PHILOX", [KEY, 2**32 - 2, 77], np.int64, [7]),
    "default generator": random_bits("DEFAULT", [KEY, 5], np.int32, [2, 5]),
    **{f"case {index}": branch(index) for index in (0, 1, 5, -1)},
}


@pytest.mark.parametrize("name", MODELS)
def test_operator_agrees_with_litert(name):
    check(MODELS[name])


def test_indices_need_no_axis_for_their_vectors():
    """LiteRT reads out of bounds here."""
    indices, fields = i32([[4, 0], [1, 1]]), {"collapsed_slice_dims": [1], "start_index_map": [1]}
    graph = gather(indices, offset_dims=[0, 3], index_vector_dim=2, slice_sizes=[4, 1, 6], **fields)
    check(graph, [CUBE[:, indices]])


def test_negative_start_is_moved_by_a_gather_and_dropped_by_a_scatter():
    fields = {"offset_dims": [0, 1], "collapsed_slice_dims": [0], "start_index_map": [0], "slice_sizes": [1, 5, 6]}
    check(gather(i32([-2]), **fields), [CUBE[0]])
    check(scatter(None, i32([[-1]]), floats(1, 5, 6), index_vector_dim=1, **ROWS), [CUBE])


def negate_window(window, *starts):
    graph, expected = Graph(), CUBE.copy()
    expected[window] *= -1
    operands = [graph.input(x) for x in (CUBE, expected[window].copy(), *map(i32, starts))]
    return graph.returns(graph.add("STABLEHLO_DYNAMIC_UPDATE_SLICE", operands)), expected


UPDATES = [negate_window(np.s_[:, 3:5], 7, 4, 0), negate_window(np.s_[:2, :, 2:5], -1, 0, 2)]


@pytest.mark.parametrize(("graph", "expected"), UPDATES, ids=["one axis", "two axes"])
def test_a_dynamic_update_is_moved_inside(graph, expected):
    """LiteRT has no kernel for this form."""
    check(graph, [expected])


def test_other_body_is_refused_with_those_that_would_work():
    graph = reduce_window("SUB", CUBE, 0, **WINDOW)
    with pytest.raises(tercel.UnsupportedError, match="subgraph 1 must be one sum, product"):
        tercel.Session(graph.to_bytes()).run(graph.feeds)


@pytest.mark.parametrize("name", ["gather boxes", "scatter STABLEHLO_ADD", "crop", "window ADD"])
def test_wrong_options_give_an_error_or_run(name):
    graph, rng = MODELS[name], np.random.default_rng(0)
    options = graph.table.operators[0].builtinOptions2
    attempts, runs = 100, 0
    for _ in range(attempts):
        field = rng.choice([field for field, value in vars(options).items() if isinstance(value, list)])
        right = getattr(options, field)
        wrong = [*right, 1][: len(right) + rng.choice([0, 0, 0, 1, -1])] or [0]
        wrong[rng.integers(len(wrong))] = int(rng.choice([-(2**63), -9, -1, 0, 1, 2, 3, 2**63 - 1]))
        setattr(options, field, wrong)
        model = graph.to_bytes()
        setattr(options, field, right)
        with contextlib.suppress(tercel.Error):
            tercel.Session(model, memory_limit=1 << 24).run(graph.feeds)
            runs += 1
    assert 0 < runs < attempts
