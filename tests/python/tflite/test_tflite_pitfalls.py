"""Kinds of fault that other engines have shipped, as TFLite models."""

import numpy as np
import pytest
from tflite_writer import (
    VALID,
    Graph,
    assert_outputs,
    check,
    convolution_options,
    f32,
    floats,
    i32,
    pool_options,
    sessions,
    table,
)


def ones(*shape):
    return np.ones(shape, np.float32)


def applied(name, x, *constants, options=None):
    graph = Graph()
    return graph.returns(graph.add(name, [graph.input(x), *constants], options, x.dtype))


def test_average_pool_does_not_count_same_padding():
    check(applied("AVERAGE_POOL_2D", ones(1, 5, 5, 1), options=pool_options((4, 4), stride=(2, 2))), [ones(1, 3, 3, 1)])


def test_zero_pad_before_a_max_pool_is_seen():
    graph = Graph()
    padded = graph.add("PAD", [graph.input(-ones(1, 4, 4, 1)), i32([[0, 0], [1, 1], [1, 1], [0, 0]])])
    graph.returns(graph.add("MAX_POOL_2D", [padded], pool_options((3, 3), padding=VALID)))
    check(graph, [np.pad(-ones(1, 2, 2, 1), [(0, 0), (1, 1), (1, 1), (0, 0)])])


def test_same_padding_allows_for_dilation():
    graph = applied(
        "CONV_2D", ones(1, 16, 16, 1), ones(1, 3, 3, 1), f32([0]), options=convolution_options(dilation=(2, 2))
    )
    taps = f32([2, 2, *[3] * 12, 2, 2])
    check(graph, [np.outer(taps, taps).reshape(1, 16, 16, 1)])


def test_transposed_convolution_doubles_the_size():
    graph = Graph()
    operands = [i32([1, 56, 56, 2]), floats(2, 3, 3, 3), graph.input(floats(1, 28, 28, 3))]
    check(
        graph.returns(graph.add("TRANSPOSE_CONV", operands, convolution_options("TransposeConvOptions", stride=(2, 2))))
    )


@pytest.mark.parametrize(("kernel", "multiplier", "dilation"), [((3, 3), 1, 2), ((3, 3), 2, 1), ((5, 1), 1, 1)])
def test_unusual_depthwise_convolutions_avoid_the_wrong_fast_path(kernel, multiplier, dilation):
    options = convolution_options("DepthwiseConv2DOptions", dilation=(dilation, dilation), depth_multiplier=multiplier)
    weights, bias = floats(1, *kernel, 16 * multiplier), floats(16 * multiplier)
    check(applied("DEPTHWISE_CONV_2D", floats(1, 12, 12, 16), weights, bias, options=options))


def test_empty_tensors_are_summed_and_multiplied():
    check(applied("SUM", ones(0), i32([0])), [f32(0)])
    check(applied("BATCH_MATMUL", ones(1, 0, 8), ones(8, 4)), [ones(1, 0, 4)])


def test_wide_integers_divide_exactly():
    check(applied("FLOOR_DIV", np.array([2**40]), np.array([11])), [np.array([99_955_602_525])])


@pytest.mark.parametrize("fed", [False, True])
def test_convolution_takes_weights_from_another_operator(fed):
    graph = Graph()
    stored = graph.input(floats(3, 3, 4, 5)) if fed else floats(3, 3, 4, 5)
    operands = [graph.input(floats(1, 6, 6, 4)), graph.add("TRANSPOSE", [stored, i32([3, 0, 1, 2])]), floats(5)]
    check(graph.returns(graph.add("CONV_2D", operands, convolution_options())))


def test_fully_connected_keeps_its_axes():
    options = table("FullyConnectedOptions", keep_num_dims=True)
    check(applied("FULLY_CONNECTED", ones(1, 2, 3), ones(4, 3), options=options), [3 * ones(1, 2, 4)])


@pytest.mark.parametrize("add_first", [False, True])
def test_tensor_survives_while_a_view_of_it_is_still_to_be_read(add_first):
    graph = Graph()
    x = graph.input(floats(2, 6))
    shared = graph.add("EXP", [x])
    view = graph.add("RESHAPE", [shared, i32([3, 4])])
    readers = [("ADD", [shared, x]), ("LOGISTIC", [view])]
    results = [graph.add(*reader) for reader in (readers if add_first else reversed(readers))]
    check(graph.returns(*(graph.add("NEG", [result]) for result in results)))


def test_concatenation_of_a_constant_and_an_output_is_right_on_every_run():
    graph = Graph()
    part = graph.add("NEG", [graph.input(floats(2, 3), name="x")])
    joined = graph.add("CONCATENATION", [part, ones(2, 2)], table("ConcatenationOptions", axis=1))
    for session in sessions(graph.returns(part, graph.add("NEG", [joined])).to_bytes()):
        for x in (floats(2, 3), floats(2, 3, seed=1)):
            assert_outputs(session.run({"x": x}), [-x, np.hstack([x, -ones(2, 2)])])


def test_weights_that_are_an_input_are_read_on_every_run():
    x, weights = floats(1, 3, 3, 4), floats(5, 1, 1, 4)
    graph = Graph()
    operands = [graph.input(x, name="x"), graph.input(weights, name="w")]
    for session in sessions(graph.returns(graph.add("CONV_2D", operands, convolution_options())).to_bytes()):
        for factor in (1, 2):
            assert_outputs(session.run({"x": x, "w": factor * weights}), [factor * x @ weights[:, 0, 0].T])


def test_one_session_follows_a_changing_batch():
    graph = Graph()
    graph.returns(graph.add("SUM", [graph.input(ones(1, 3), name="x", shape_signature=[-1, 3]), i32([1])]))
    for session in sessions(graph.to_bytes()):
        for batch in (8, 1, 5, 8):
            assert_outputs(session.run({"x": ones(batch, 3)}), [3 * ones(batch)])


def test_output_that_is_an_input_does_not_borrow_the_callers_memory():
    graph = Graph()
    for session in sessions(graph.returns(graph.input(ones(4), name="x")).to_bytes()):
        x = ones(4)
        first = session.run({"x": x})
        x[:] = 7
        session.run({"x": x})
        assert_outputs(first, [ones(4)])


@pytest.mark.parametrize("count", range(1, 34))
def test_maximum_finds_a_nan_at_each_position(count):
    rows = np.where(np.eye(count, dtype=bool), np.float32("nan"), floats(count, count))
    check(applied("REDUCE_MAX", rows, i32([1])), [np.full(count, np.nan, np.float32)])


def test_exponentials_do_not_overflow():
    check(applied("LOGISTIC", f32([-110, 110])), [f32([0, 1])])
    check(applied("GELU", f32([10.6]), options=table("GeluOptions", approximate=True)), [f32([10.6])])
    check(applied("SOFTMAX", f32([500, -np.inf, 500]), options=table("SoftmaxOptions", beta=1)), [f32([0.5, 0, 0.5])])


def test_layer_normalisation_keeps_its_precision_far_from_zero():
    graph = Graph()
    x = graph.input(f32([[40000, 40001, 40002, 40003]]))
    keep = table("ReducerOptions", keep_dims=True)
    mean = graph.add("MEAN", [x, i32([1])], keep)
    variance = graph.add("MEAN", [graph.add("SQUARED_DIFFERENCE", [x, mean]), i32([1])], keep)
    graph.returns(graph.add("MUL", [graph.add("SUB", [x, mean]), graph.add("RSQRT", [variance])]))
    check(graph, [f32([[-1.341641, -0.447214, 0.447214, 1.341641]])])
