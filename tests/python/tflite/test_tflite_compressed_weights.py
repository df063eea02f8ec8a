"""Dynamic-range, weight-only and blockwise layers: the answers are LiteRT's, and the weights stay small."""

import numpy as np
import pytest
from test_tflite_recurrent import CASES, Layer
from tflite_quantizer import Quantized, pack, rounded_rows
from tflite_writer import (
    Activation,
    Graph,
    check,
    convolution_options,
    floats,
    i32,
    integers,
    litert,
    run_litert,
    schema,
    sessions,
    table,
)

import tercel

DEPTH, COLUMNS = 256, 128
X, BIAS = floats(3, DEPTH, low=-1), floats(COLUMNS)
FORMS = [(bits, granularity) for bits in (8, 4, 2) for granularity in ("tensor", "channel", "block")]


def add_weights(graph, bits, granularity, shape=(COLUMNS, DEPTH), transposed=False):
    """The tensor, and its reals as [columns, depth]. The scales are exact in bfloat16, to which XNNPACK cuts them."""
    fields = integers(COLUMNS, DEPTH, low=1 - 2 ** (bits - 1), high=2 ** (bits - 1), dtype=np.int8)
    counts = {"tensor": (1, 1), "channel": (COLUMNS, 1), "block": (COLUMNS, DEPTH // 32)}[granularity]
    scales = (integers(*counts, low=1, high=64) / 2 ** (bits + 8)).astype(np.float32)
    reals = fields * scales.repeat(DEPTH // counts[1], 1)
    stored = np.ascontiguousarray(fields.T if transposed else fields).reshape(shape)
    if granularity != "block":
        return Quantized(stored, scales.ravel(), axis=len(shape) - 1 if transposed else 0, bits=bits).add_to(
            graph
        ), reals
    blocks = table("BlockwiseQuantization", scales=graph.constant(np.float16(scales)), zero_points=-1, block_size=32)
    kind = schema.QuantizationDetails.BlockwiseQuantization
    quantization = table("QuantizationParameters", details_type=kind, details=blocks)
    return graph.tensor(f"INT{bits}", shape, buffer=graph.buffer(pack(stored, bits)), quantization=quantization), reals


def assert_compressed(graph, operations, bits):
    """The allowance is for scales, the bias and padding."""
    plan = tercel.Session(graph.to_bytes()).plan()
    assert [workload["op"] for workload in plan["workloads"]] == operations
    assert bits <= plan["weight_bytes"] * 8 / (DEPTH * COLUMNS) <= bits + 1.5


def run_xnnpack(graph):
    return run_litert(graph.to_bytes(), graph.feeds, litert.OpResolverType.AUTO)


def dense(bits, granularity, x=X, is_weight_only=False, **options):
    graph = Graph()
    rows = graph.input(x)
    weights, reals = add_weights(graph, bits, granularity)
    if is_weight_only:
        weights = graph.add("DEQUANTIZE", [weights], out=graph.tensor(shape=reals.shape))
    layer = table("FullyConnectedOptions", fused_activation_function=Activation.RELU, **options)
    return graph.returns(graph.add("FULLY_CONNECTED", [rows, weights, BIAS], layer)), reals


@pytest.mark.parametrize(("bits", "granularity"), FORMS)
def test_a_dynamic_range_layer_rounds_each_row(bits, granularity):
    graph, reals = dense(bits, granularity)
    check(graph, [np.maximum(rounded_rows(X) @ reals.T + BIAS, 0)])
    assert_compressed(graph, ["CompressedMatMul"], bits)


@pytest.mark.parametrize("flag", [False, True])
@pytest.mark.parametrize("form", [(8, "tensor"), (8, "channel"), (4, "channel"), (4, "block"), (2, "channel")], ids=str)
def test_a_dynamic_range_layer_agrees_with_the_default_kernels_of_litert(form, flag):
    graph, _ = dense(*form, asymmetric_quantize_inputs=flag)
    check(graph, run_xnnpack(graph))


def test_each_row_is_rounded_alone():
    x = np.stack([X[0], 0 * X[0], X[0], X[0], X[0] * 1e30])
    x[2, 5], x[3, 7] = np.nan, np.inf
    graph, reals = dense(8, "channel", x)
    with np.errstate(all="ignore"):
        expected = np.maximum(np.nan_to_num(rounded_rows(x)) @ reals.T + BIAS, 0)
    for session in sessions(graph.to_bytes()):
        [y] = session.run(graph.feeds).values()
        np.testing.assert_allclose(y[:2], expected[:2], atol=2e-5)
        assert np.isnan(y[2:4]).all()
        np.testing.assert_allclose(y[4], expected[4], atol=2e25)


@pytest.mark.parametrize(("bits", "granularity"), FORMS)
def test_a_weight_only_layer_does_not_round(bits, granularity):
    graph, reals = dense(bits, granularity, is_weight_only=True)
    check(graph, [np.maximum(X @ reals.T + BIAS, 0)] if granularity == "block" else None)
    assert_compressed(graph, ["CompressedMatMul"], bits)


def test_float16_weights_stay_in_16_bits():
    graph = Graph()
    weights = graph.add(
        "DEQUANTIZE", [np.float16(floats(COLUMNS, DEPTH) / 16)], out=graph.tensor(shape=[COLUMNS, DEPTH])
    )
    graph.returns(graph.add("FULLY_CONNECTED", [graph.input(X), weights, BIAS], table("FullyConnectedOptions")))
    check(graph)
    assert_compressed(graph, ["CompressedMatMul"], 16)


@pytest.mark.parametrize("leading", [(), (1,)], ids=str)
@pytest.mark.parametrize("adjoint", [False, True])
@pytest.mark.parametrize(("bits", "granularity"), [(8, "tensor"), (4, "channel")])
def test_a_batch_of_rows_times_one_matrix_is_a_dynamic_range_layer(bits, granularity, adjoint, leading):
    graph, x = Graph(), floats(2, 3, DEPTH)
    shape = (COLUMNS, DEPTH) if adjoint else (DEPTH, COLUMNS)
    weights, reals = add_weights(graph, bits, granularity, (*leading, *shape), not adjoint)
    graph.table.tensors[weights].quantization.quantizedDimension = len(leading) + (not adjoint)
    graph.returns(graph.add("BATCH_MATMUL", [graph.input(x), weights], table("BatchMatMulOptions", adj_y=adjoint)))
    check(graph, [rounded_rows(x) @ reals.T])
    assert_compressed(graph, ["CompressedMatMul"], bits)


@pytest.mark.parametrize("granularity", ["tensor", "channel"])
def test_a_dynamic_range_pointwise_convolution_rounds_each_pixel(granularity):
    graph = Graph()
    weights, _ = add_weights(graph, 8, granularity, (COLUMNS, 1, 1, DEPTH))
    operands = [graph.input(floats(1, 2, 3, DEPTH)), weights, BIAS]
    graph.returns(graph.add("CONV_2D", operands, convolution_options(), graph.tensor(shape=[1, 2, 3, COLUMNS])))
    check(graph, run_xnnpack(graph))
    assert_compressed(graph, ["CompressedMatMul"], 8)


@pytest.mark.parametrize("name", ["EMBEDDING_LOOKUP", "GATHER"])
@pytest.mark.parametrize(("bits", "granularity"), FORMS)
def test_a_table_that_is_also_the_output_layer_is_held_once(bits, granularity, name):
    graph, ids = Graph(), i32([5, 127, 0])
    weights, reals = add_weights(graph, bits, granularity)
    operands = [graph.input(ids), weights]
    rows = graph.add(name, operands[::-1], table("GatherOptions")) if name == "GATHER" else graph.add(name, operands)
    widened = graph.add("DEQUANTIZE", [weights])
    graph.returns(graph.add("FULLY_CONNECTED", [rows, widened, -1], table("FullyConnectedOptions")))
    check(graph, [reals[ids] @ reals.T])
    plan = tercel.Session(graph.to_bytes()).plan()
    assert [workload["op"] for workload in plan["workloads"]][-2:] == ["CompressedGather", "CompressedMatMul"]
    assert plan["weight_bytes"] * 8 / (DEPTH * COLUMNS) <= bits + 1.5
    with pytest.raises(tercel.Error, match="index -1 is out of range"):
        tercel.Session(graph.to_bytes()).run({name: i32([0, -1, 0]) for name in graph.feeds})


@pytest.mark.parametrize(("make", "parts"), [case for case in CASES if "diagonal" not in case.id])
def test_a_hybrid_recurrent_layer_keeps_its_matrices_in_bytes(make, parts, monkeypatch):
    """test_tflite_recurrent.py checks the answers."""
    for size in ("FEATURES", "UNITS", "PROJECTED"):
        monkeypatch.setattr(f"test_tflite_recurrent.{size}", 128)
    hybrid, plain = (tercel.Session(make(Layer(kind), parts).to_bytes()).plan() for kind in (np.int8, np.float32))
    assert hybrid["weight_bytes"] < 0.3 * plain["weight_bytes"]
