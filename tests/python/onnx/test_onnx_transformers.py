"""Attention, and the operators that ONNX Runtime's optimiser writes for transformers, against ONNX Runtime."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from onnx_writer import (
    OneNode,
    assert_same,
    every_configuration,
    noise,
    planned_operations,
    run,
    run_onnxruntime,
    run_onnxruntime_unsaturated,
)

import tercel

BATCH, LENGTH, PAST, HEADS, WIDTH = 2, 5, 3, 2, 8
X = noise(BATCH, LENGTH, WIDTH)
WEIGHTS, BIAS = noise(WIDTH, 3 * WIDTH) / 2, noise(3 * WIDTH)
SCALE, SHIFT = noise(WIDTH), noise(1, WIDTH)[0]
FLAGS = np.int32([[0, 0, 1, 1, 1], [1, 1, 1, 0, 0]])
CACHE = noise(2, BATCH, HEADS, PAST, WIDTH // HEADS)
CACHED_FLAGS = np.pad(FLAGS, [(0, 0), (PAST, 0)], constant_values=1)


def microsoft(op_type, *operands, **attributes):
    return OneNode(op_type, 17, *operands, domain="com.microsoft", **attributes)


def integers(dtype, end, *shape):
    return np.random.default_rng(shape).integers(0, end, shape).astype(dtype)


def attention(*rest, **attributes):
    return microsoft("Attention", X, WEIGHTS, BIAS, *rest, num_heads=HEADS, **attributes)


def multi_head(*rest, **attributes):
    return microsoft("MultiHeadAttention", X, *rest, num_heads=HEADS, **attributes)


ATTENTION = [
    attention(),
    attention(np.int32([5, 2]), scale=0.3),
    attention(np.int32([5, 4, 2, 0])),
    attention(FLAGS, mask_filter_value=-2.0),
    attention(FLAGS, unidirectional=1, mask_filter_value=-2.0),
    attention(integers(np.int32, 2, BATCH, LENGTH, LENGTH), mask_filter_value=-50.0),
    attention(None, None, noise(1, HEADS, LENGTH, LENGTH)),
    attention(CACHED_FLAGS, CACHE, unidirectional=1, outputs=2),
    attention(qkv_hidden_sizes=[6, 6, 12]),
    multi_head(noise(BATCH, 7, WIDTH), noise(BATCH, 7, 6), noise(2 * WIDTH + 6), np.int32([7, 3])),
    multi_head(-X, X / 2, None, FLAGS, noise(BATCH, HEADS, LENGTH, LENGTH)),
    multi_head(-X, X / 2, BIAS, CACHED_FLAGS, None, *CACHE, unidirectional=1, outputs=3),
    multi_head(*CACHE, BIAS),
]

WORDS, SEGMENTS = integers(np.int32, 11, BATCH, LENGTH), integers(np.int32, 2, BATCH, LENGTH)
TABLES = [noise(11, WIDTH), noise(9, WIDTH), noise(2, WIDTH), SCALE, SHIFT]
POSITIONS = integers(np.int32, 9, 1, LENGTH)

LAYERS = [
    microsoft("Gelu", X),
    microsoft("BiasGelu", X, SHIFT),
    microsoft("FastGelu", X),
    microsoft("FastGelu", X, SHIFT),
    microsoft("QuickGelu", X),
    microsoft("QuickGelu", X, alpha=1.0),
    microsoft("SkipLayerNormalization", X, X[::-1], SCALE),
    microsoft("SkipLayerNormalization", X, X[0], SCALE, SHIFT, SCALE * 2, epsilon=0.1),
    microsoft("SkipSimplifiedLayerNormalization", X, X[::-1], SCALE, SHIFT, epsilon=0.1),
    OneNode("SimplifiedLayerNormalization", 17, X, SCALE, epsilon=0.1),
    microsoft("EmbedLayerNormalization", WORDS, SEGMENTS, *TABLES, FLAGS[:, ::-1], outputs=3),
    microsoft("EmbedLayerNormalization", WORDS, None, *TABLES[:2], None, SCALE, SHIFT, None, POSITIONS, outputs=2),
    microsoft(
        "QEmbedLayerNormalization",
        *(WORDS, SEGMENTS, *(integers(np.uint8, 256, *table.shape) for table in TABLES), FLAGS),
        *np.float32([0.01, 0.02, 0.03, 0.004, 0.005]),
        *np.uint8([100, 110, 120, 130, 140]),
        outputs=2,
        epsilon=1e-5,
    ),
    microsoft("FusedMatMul", X, X, transB=1, alpha=0.25),
    microsoft("FusedMatMul", X, noise(LENGTH, 3), transA=1),
    microsoft("FusedMatMul", noise(4, 2, 3, 5), noise(6, 2, 3, 5), transBatchA=1, transBatchB=1, transB=1),
    microsoft("FusedMatMul", noise(5, 2, 4), noise(2, 5, 3), transBatchA=1, transA=1),
    microsoft("SkipLayerNormalization", X, X[::-1], SCALE, SHIFT, epsilon=0.1, outputs=4),
    microsoft("SkipSimplifiedLayerNormalization", X, X[::-1], SCALE, epsilon=0.1, outputs=4),
]


def block_quantized(bits, zero_points=None, bias=None, blocks=None):
    """The depth of 40 ends in the middle of the third block."""
    operands = [
        noise(2, 3, 40),
        integers(np.uint8, 256, 6, 3, 2 * bits),
        noise(18) / 2**bits,
        zero_points,
        blocks,
        bias,
    ]
    return microsoft("MatMulNBits", *operands, K=40, N=6, bits=bits, block_size=16)


BLOCK_QUANTIZED = [
    *(block_quantized(bits) for bits in (2, 4, 8)),
    block_quantized(4, integers(np.uint8, 256, 12), noise(6)),
    block_quantized(4, noise(18) + 8),
    block_quantized(8, integers(np.uint8, 256, 18)),
]


@every_configuration
@pytest.mark.parametrize("fed", [1, None], ids=["stored", "fed"])
@pytest.mark.parametrize("case", ATTENTION + LAYERS + BLOCK_QUANTIZED, ids=str)
def test_an_operator_agrees_with_onnx_runtime(case, fed, options):
    model, feeds = case.model_and_feeds(fed)
    assert_same(run(model, feeds, **options), run_onnxruntime(model, feeds))


@every_configuration
@pytest.mark.parametrize("scales", [np.float32(0.004), np.abs(BIAS) / 200], ids=["per-tensor", "per-column"])
def test_quantized_attention_agrees_with_onnx_runtime(scales, options):
    x, weights = integers(np.uint8, 256, *X.shape), integers(np.uint8, 256, *WEIGHTS.shape)
    zero_points = np.uint8(120), np.full(scales.shape, 130, np.uint8)
    operands = [x, weights, BIAS, np.float32(0.01), scales, CACHED_FLAGS, *zero_points, CACHE]
    model, feeds = microsoft("QAttention", *operands, num_heads=HEADS, unidirectional=1, outputs=2).model_and_feeds()
    assert_same(run(model, feeds, **options), run_onnxruntime_unsaturated(model, feeds))


GROUPED = OneNode(
    "Attention",
    23,
    *(noise(BATCH, LENGTH, 4 * WIDTH), X, -X, noise(LENGTH, LENGTH) > -1),
    q_num_heads=4 * HEADS,
    kv_num_heads=HEADS,
    is_causal=1,
)


@pytest.mark.parametrize("case", [*ATTENTION, GROUPED], ids=str)
def test_attention_is_one_workload_on_the_cpu_and_stays_on_a_device_without_it(case):
    model, feeds = case.model_and_feeds()
    assert planned_operations(model).count("Attention") == 1
    assert_same(run(model, feeds, strict=True), run(model, feeds, backend="opencl", strict=True))


QUERIES = noise(BATCH, HEADS, LENGTH, 4)
SOME_ROWS_HIDDEN = (noise(BATCH, 1, LENGTH, LENGTH) > 0) & (np.arange(LENGTH)[:, None] != 2)


def standard(*rest, **attributes):
    return OneNode("Attention", 25, QUERIES, -QUERIES[::-1], 2 * QUERIES, *rest, **attributes)


def merged(mask):
    return OneNode("Attention", 25, X, -X, 2 * X, mask, q_num_heads=HEADS, kv_num_heads=HEADS)


@pytest.mark.parametrize("fed", [3, 7], ids=["stored", "fed"])
@pytest.mark.parametrize(
    "case",
    [
        standard(),
        standard(is_causal=1),
        standard(SOME_ROWS_HIDDEN),
        standard(left_window_size=1, right_window_size=2**63 - 1),
        standard(None, None, None, np.int64([2, 4]), is_causal=1, left_window_size=1),
        merged(SOME_ROWS_HIDDEN),
        merged(SOME_ROWS_HIDDEN[:, 0]),
    ],
    ids=str,
)
def test_the_standards_attention_is_fused_under_any_mask_and_gives_zeros_where_it_sees_nothing(case, fed):
    model, feeds = case.model_and_feeds(fed)
    assert planned_operations(model).count("Attention") == 1
    assert_same(run(model, feeds), ReferenceEvaluator(model).run(None, feeds))


@pytest.mark.parametrize("case", [standard(is_causal=1), standard(np.tri(LENGTH, dtype=bool))], ids=str)
def test_a_stored_mask_that_hides_no_whole_row_adds_no_step(case):
    assert planned_operations(case.model_and_feeds(3)[0]) == ["Attention"]


def test_a_nan_in_a_query_is_not_taken_for_a_hidden_row():
    model, feeds = standard(SOME_ROWS_HIDDEN | np.eye(LENGTH, k=-3, dtype=bool)).model_and_feeds(None)
    [y] = run(model, feeds | {"x0": np.full_like(QUERIES, np.nan)})
    assert (y[:, :, 2] == 0).all()
    assert np.isnan(y[:, :, 3]).all()


def test_the_sum_before_a_normalisation_is_an_output():
    model, feeds = microsoft("SkipLayerNormalization", X, 2 * X, SCALE, SHIFT, SHIFT, outputs=4).model_and_feeds()
    del model.graph.output[1:3]
    assert_same(run(model, feeds)[1:], [3 * X + SHIFT])


def test_a_cap_on_the_scores_leaves_the_future_hidden():
    heads = noise(1, HEADS, LENGTH, 4)
    y = OneNode("Attention", 23, heads, heads, heads, is_causal=1, softcap=1.0).run()
    assert_same([y[:, :, 0]], [heads[:, :, 0]])


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (attention(do_rotary=1), "'do_rotary'.*an operator of its own"),
        (attention(past_present_share_buffer=1), "export a cache that grows"),
        (attention(np.ones((BATCH, 4), np.int32)), "cannot be broadcast|do not broadcast|does not fit"),
        (microsoft("Attention", X, WEIGHTS, BIAS, num_heads=3), "divides into 3 heads"),
        (multi_head(), "packed queries"),
        (block_quantized(4, blocks=integers(np.int32, 3, 48)), "g_idx input 4.*without reordering"),
        (block_quantized(3), "'bits'.* is 3, but must be one of 2, 4, 8"),
    ],
    ids=lambda value: str(value) if isinstance(value, OneNode) else "",
)
def test_a_form_that_cannot_run_is_explained(case, message):
    with pytest.raises(tercel.Error, match=message):
        case.run()
