"""ONNX Runtime's own fused layers and its operators for language models, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx_writer import OneNode, assert_same, every_configuration, ints, noise, run, run_onnxruntime
from test_onnx_transformers import BIAS, CACHE, CACHED_FLAGS, X, integers, microsoft, multi_head

import tercel

HEADS, GROUPS, SIZE = 4, 2, 16
ANGLES = noise(12, SIZE // 2)
TABLES = [np.cos(ANGLES), np.sin(ANGLES)]


def group_query(count, cached, lasts, *rest, packed=False, outputs=3, **attributes):
    """`count` new positions after a cache with room for `cached`, of which each sequence fills up to its last."""
    batch = len(lasts)
    q, k, v = np.split(noise(batch, count, (HEADS + 2 * GROUPS) * SIZE), [HEADS * SIZE, (HEADS + GROUPS) * SIZE], 2)
    is_filled = np.arange(cached)[:, None] <= np.reshape(lasts, (-1, 1, 1, 1)) - count
    past = noise(2, batch, GROUPS, cached, SIZE) * is_filled
    new = [np.concatenate([q, k, v], 2), None, None] if packed else [q, k, v]
    operands = [*new, *past, np.int32(lasts), np.int32(max(lasts) + 1), *rest]
    return microsoft(
        "GroupQueryAttention", *operands, num_heads=HEADS, kv_num_heads=GROUPS, outputs=outputs, **attributes
    )


def gather_blocks(bits, zero_points=None):
    operands = [integers(np.uint8, 256, 7, 8 * bits), ints([6, 0], [-2, 3]), noise(7, 4), zero_points]
    return microsoft("GatherBlockQuantized", *operands, bits=bits, block_size=16)


DECODERS = [
    group_query(5, 0, [4, 4]),
    group_query(5, 0, [4], *TABLES, do_rotary=1, local_window_size=2, softcap=1.5),
    group_query(1, 4, [4, 2], *TABLES, do_rotary=1, rotary_interleaved=1, packed=True, scale=0.1),
    group_query(3, 4, [6], None, None, None, noise(1, HEADS, 3, 7)),
    group_query(1, 9, [5, 3], *TABLES, ints([7], [1]), do_rotary=1),
    microsoft("RotaryEmbedding", noise(2, 3, HEADS * SIZE), ints([0, 1, 2], [7, 5, 9]), *TABLES),
    microsoft("RotaryEmbedding", noise(2, HEADS, 3, SIZE), ints(4), *TABLES, interleaved=1),
    microsoft("RotaryEmbedding", noise(1, 3, 2 * 24), ints(2), *TABLES, num_heads=2, rotary_embedding_dim=SIZE),
    gather_blocks(4),
    gather_blocks(4, integers(np.uint8, 256, 7, 2)),
    gather_blocks(8, integers(np.uint8, 256, 7, 4)),
    group_query(5, 0, [4, 4], causal=0),
    group_query(3, 4, [6], causal=0, softcap=1.5),
    group_query(1, 9, [5, 3], causal=0),
    group_query(3, 4, [6], smooth_softmax=1),
    group_query(3, 4, [6], None, None, None, None, noise(HEADS), local_window_size=3),
    group_query(3, 4, [6], None, None, None, 3 * noise(1, HEADS, 3, 7), softcap=1.5),
    group_query(3, 0, [2, 2], *TABLES, ints([2, 7, 1], [5, 3, 4]), do_rotary=1),
    microsoft("RotaryEmbedding", noise(2, HEADS, 3, SIZE), ints(4), *TABLES, scale=3.0),
    microsoft("RotaryEmbedding", noise(1, 3, 2 * SIZE), ints([4, 0, 11]), *TABLES, num_heads=2, rotary_embedding_dim=6),
    microsoft(
        "RotaryEmbedding", noise(2, 2, 3, SIZE), ints(5), *TABLES, num_heads=2, rotary_embedding_dim=4, interleaved=1
    ),
    group_query(5, 0, [4, 1]),
    group_query(5, 0, [4, 1], causal=0),
]

CONV = [noise(1, 3, 5, 5), noise(4, 3, 3, 3), noise(4)]
GEMM = [noise(3, 5), noise(4, 5), noise(4)]
FUSED = [
    microsoft("FusedConv", *CONV, activation="Relu", pads=[1, 0, 1, 0]),
    microsoft("FusedConv", *CONV, noise(1, 4, 3, 3), activation="Clip", activation_params=[-0.5, 2.0]),
    microsoft("FusedConv", *CONV, activation="HardSigmoid", activation_params=[0.1, 0.4]),
    microsoft("FusedGemm", *GEMM, transB=1, alpha=0.5, activation="LeakyRelu", activation_alpha=0.2),
    microsoft("FusedGemm", *GEMM, transB=1, activation="Selu", activation_alpha=1.2, activation_gamma=0.7),
    microsoft("FusedGemm", *GEMM, transB=1, activation="HardSigmoid", activation_alpha=0.3, activation_beta=0.1),
]


@every_configuration
@pytest.mark.parametrize("fed", [1, None], ids=["stored", "fed"])
@pytest.mark.parametrize("case", DECODERS + FUSED, ids=str)
def test_an_operator_agrees_with_onnx_runtime(case, fed, options):
    model, feeds = case.model_and_feeds(fed)
    assert_same(run(model, feeds, **options), run_onnxruntime(model, feeds))


@every_configuration
def test_a_padded_prompt_with_a_window_gives_its_real_positions(options):
    """ONNX Runtime stops the window at the last real position. Here it slides on, over rows that are only padding."""
    model, feeds = group_query(5, 0, [1, 4], local_window_size=2).model_and_feeds()
    found, expected = run(model, feeds, **options)[0], run_onnxruntime(model, feeds)[0]
    assert_same([found[0, :2], found[1]], [expected[0, :2], expected[1]])
    assert np.isfinite(found).all()


SCORES = [
    multi_head(-X, X / 2, outputs=4),
    multi_head(-X, X / 2, None, np.int32([5, 2]), outputs=4),
    multi_head(-X, X / 2, BIAS, CACHED_FLAGS, noise(1, 2, 5, 8), *CACHE, unidirectional=1, outputs=4),
    *(
        group_query(*operands, outputs=4, qk_output=stage, **attributes)
        for stage in (1, 2)
        for operands, attributes in [
            ((5, 0, [4, 1]), {}),
            ((1, 9, [5, 3]), {}),
            ((1, 6, [6]), {}),
            ((3, 4, [6]), {"smooth_softmax": 1}),
            ((3, 4, [6], None, None, None, noise(1, HEADS, 3, 7)), {"softcap": 1.5, "local_window_size": 3}),
        ]
    ),
]


@every_configuration
@pytest.mark.parametrize("case", SCORES, ids=str)
def test_attention_gives_the_scores_that_onnx_runtime_does(case, options):
    model, feeds = case.model_and_feeds()
    model.graph.output[3].type.tensor_type.elem_type = TensorProto.FLOAT  # ONNX Runtime cannot infer it.
    assert_same(run(model, feeds, **options), run_onnxruntime(model, feeds))


def test_each_row_of_four_bit_zero_points_starts_a_new_byte():
    """ONNX Runtime 1.24's gather takes the spare half of a row's last byte for the next row's. Its product is right."""
    table, scales, zero_points = integers(np.uint8, 256, 7, 24), noise(7, 3), integers(np.uint8, 256, 7, 2)
    gather = microsoft("GatherBlockQuantized", table, np.arange(7), scales, zero_points, bits=4, block_size=16)
    identity = np.eye(48, dtype=np.float32)
    product = microsoft("MatMulNBits", identity, table.reshape(7, 3, 8), scales, zero_points, K=48, N=7, block_size=16)
    assert_same([gather.run().T], run_onnxruntime(*product.model_and_feeds()))


def test_a_table_of_four_bit_integers_is_gathered_along_any_axis():
    case = microsoft(
        "GatherBlockQuantized", np.zeros(0), ints(2, 0), noise(2, 3), gather_axis=1, quantize_axis=0, block_size=16
    )
    model, feeds = case.model_and_feeds(0)
    table = helper.make_tensor("x0", TensorProto.INT4, [20, 3], integers(np.int8, 16, 60) - 8)
    model.graph.initializer[0].CopyFrom(table)
    assert_same(run(model, feeds), run_onnxruntime(model, feeds))


def test_the_gelus_that_onnx_runtime_has_only_for_gpus_follow_their_definitions():
    x, weights, bias = noise(2, 3, 6), noise(6, 4), noise(4)
    assert_same(
        [microsoft("GemmFastGelu", x, weights, bias).run()],
        run_onnxruntime(*microsoft("FastGelu", x @ weights, bias).model_and_feeds()),
    )
    left, right = np.split(x + noise(6), 2, -1)
    [gate] = run_onnxruntime(*OneNode("Gelu", 20, right).model_and_feeds())
    assert_same([microsoft("BiasSplitGelu", x, noise(6)).run()], [left * gate])


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (group_query(1, 4, [4], sliding_window_cache=1), "'sliding_window_cache'.* is 1, but must be 0"),
        (group_query(1, 4, [4], outputs=4), "'qk_output' must be 1"),
        (group_query(1, 20, [15], *TABLES, do_rotary=1), "index 15 is out of range"),
        (microsoft("FusedConv", *CONV, activation="Loop"), "'Loop', but must be one of 'Relu'"),
        (
            microsoft("RotaryEmbedding", noise(1, 3, 24), ints(0), *TABLES, num_heads=1, rotary_embedding_dim=4),
            "rotary_embedding_dim is 4.*'x2'",
        ),
    ],
    ids=["windowed cache", "scores of no stage", "past the tables", "activation", "width of the tables"],
)
def test_a_form_that_cannot_run_is_explained(case, message):
    with pytest.raises(tercel.Error, match=message):
        case.run()
