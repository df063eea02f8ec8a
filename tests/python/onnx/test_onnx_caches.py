"""Key-value caches, windows and lengths, which are parameters and data: no mask is built for them."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx_writer import OneNode, assert_same, every_configuration, ints, noise, planned_operations, run, run_onnxruntime
from test_onnx_microsoft import GROUPS, HEADS, SIZE, group_query
from test_onnx_transformers import attention, microsoft, multi_head

import tercel

EVERY_OPERAND = 12
ANGLES = noise(700, SIZE // 2)
TABLES = [np.cos(ANGLES), np.sin(ANGLES)]


def with_stored_total(case):
    """Exporters take the total length from a shape, so it is a constant. The tables are too."""
    model, feeds = case.model_and_feeds(EVERY_OPERAND)
    for declared in [declared for declared in model.graph.input if declared.name in ("x6", "x7", "x8")]:
        model.graph.initializer.append(numpy_helper.from_array(feeds.pop(declared.name), declared.name))
        model.graph.input.remove(declared)
    return model, feeds


LONG = [
    group_query(1, 599, [599], *TABLES, do_rotary=1, packed=True),
    group_query(1, 640, [599, 70, 0], *TABLES, do_rotary=1, rotary_interleaved=1),
    group_query(1, 640, [599, 300], local_window_size=270),
    group_query(4, 200, [203], *TABLES, do_rotary=1, packed=True, softcap=2.0),
    group_query(150, 0, [149, 149], *TABLES, do_rotary=1, packed=True),
    group_query(150, 160, [149], *TABLES, do_rotary=1, local_window_size=40),
    group_query(90, 100, [189], None, None, None, None, noise(HEADS)),
]


@every_configuration
@pytest.mark.parametrize("case", LONG, ids=str)
def test_a_long_cache_agrees_with_onnx_runtime(case, options):
    model, feeds = with_stored_total(case)
    assert_same(run(model, feeds, **options), run_onnxruntime(model, feeds))


@pytest.mark.parametrize("case", LONG[:6], ids=str)
def test_a_decoder_layer_is_two_cache_updates_and_an_attention(case):
    operations = planned_operations(with_stored_total(case)[0])
    on_lengths = ("Cast", "Binary")
    assert [name for name in operations if name not in on_lengths] == ["CacheUpdate", "CacheUpdate", "Attention"]


def test_fusing_the_rotation_changes_no_bit():
    model, feeds = with_stored_total(LONG[0])
    assert_same(run(model, feeds), run(model, feeds, disabled_mutators=["RotaryFusionMutator"]), rtol=0, atol=0)


def test_a_cache_of_half_precision_is_not_widened_to_be_updated():
    case = group_query(1, 9, [5, 3])
    operands = [x.astype(np.float16) if x.dtype == np.float32 else x for x in case.operands.values()]
    halves = microsoft("GroupQueryAttention", *operands, num_heads=HEADS, kv_num_heads=GROUPS, outputs=3)
    model, feeds = with_stored_total(halves)
    model.graph.output[0].type.tensor_type.elem_type = TensorProto.FLOAT16
    assert_same(run(model, feeds), run_onnxruntime(model, feeds), rtol=2e-3, atol=2e-3)


@every_configuration
@pytest.mark.parametrize(
    "case",
    [
        attention(np.int32([0, 3])),
        attention(np.int32([4, 2]), unidirectional=1),
        attention(np.int32([4, 2]), mask_filter_value=-1.0),
        multi_head(noise(2, 90, 8), -noise(2, 90, 8), None, np.int32([90, 17])),
    ],
    ids=str,
)
def test_key_lengths_agree_with_onnx_runtime(case, options):
    model, feeds = case.model_and_feeds(EVERY_OPERAND)
    assert_same(
        run(model, feeds, **options), run_onnxruntime(model, feeds), atol=2e-3
    )  # It rounds scores to -10000's ULP.


Q, K, V = noise(2, 4, 40, 8), noise(2, 2, 130, 8), noise(2, 2, 130, 6)
STANDARD = [
    OneNode("Attention", 25, Q, K, V, is_causal=1),
    OneNode("Attention", 25, Q, K, V, None, K[:, :, :9], V[:, :, :9], is_causal=1, left_window_size=20, outputs=3),
    OneNode("Attention", 25, Q, K, V, None, None, None, ints(130, 25), is_causal=1),
    OneNode("Attention", 25, Q, K, V, None, None, None, ints(0, 99), left_window_size=3, right_window_size=5),
]


@every_configuration
@pytest.mark.parametrize("case", STANDARD, ids=str)
def test_windows_and_lengths_follow_the_standard(case, options):
    model, feeds = case.model_and_feeds(EVERY_OPERAND)
    assert_same(run(model, feeds, **options), ReferenceEvaluator(model).run(None, feeds))


@every_configuration
def test_a_padding_mask_joins_the_window_and_may_hide_all_of_it(options):
    """The standard's evaluator needs a row of the mask for each query."""
    padding = np.arange(130) >= ints(0, 12)[:, None, None, None]
    brief, whole = (OneNode("Attention", 25, Q, K, V, mask, is_causal=1) for mask in (padding, padding.repeat(40, 2)))
    model, feeds = whole.model_and_feeds(EVERY_OPERAND)
    assert_same(run(*brief.model_and_feeds(EVERY_OPERAND), **options), ReferenceEvaluator(model).run(None, feeds))


@pytest.mark.parametrize("backend", ["cpu", "opencl"])
def test_causal_attention_holds_no_mask(backend):
    heads = noise(1, 1, 2000, 4)
    model, _ = OneNode("Attention", 25, heads, heads, heads, None, None, None, ints(1990), is_causal=1).model_and_feeds(
        EVERY_OPERAND
    )
    assert [name for name in planned_operations(model, backend=backend, strict=True) if name != "Copy"] == ["Attention"]


@pytest.mark.parametrize("row", [0, 17, 39])
@pytest.mark.parametrize("case", [STANDARD[0], STANDARD[2]], ids=["causal", "lengths"])
def test_a_query_that_is_computed_alone_keeps_its_window(case, row):
    model, feeds = case.model_and_feeds(EVERY_OPERAND)
    [expected] = ReferenceEvaluator(model).run(None, feeds)
    model.graph.initializer.append(numpy_helper.from_array(np.int64(row), "row"))
    model.graph.node.append(helper.make_node("Gather", ["y0", "row"], ["picked"], axis=2))
    model.graph.output[0].name = "picked"
    assert_same(run(model, feeds), [expected[:, :, row]])


CACHE, FRESH = noise(2, 3, 6, 4), noise(2, 3, 2, 4)


@every_configuration
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8])
@pytest.mark.parametrize(("mode", "starts"), [("linear", ints(4, 0)), ("linear", None), ("circular", ints(5, 14))])
def test_tensor_scatter_is_one_cache_update(mode, starts, dtype, options):
    case = OneNode("TensorScatter", 24, (9 * CACHE).astype(dtype), (9 * FRESH).astype(dtype), starts, mode=mode)
    model, feeds = case.model_and_feeds(EVERY_OPERAND)
    assert planned_operations(model) == ["CacheUpdate"]
    assert_same(run(model, feeds, **options), ReferenceEvaluator(model).run(None, feeds), rtol=0, atol=0)


def with_lengths(case, lasts, total):
    case.operands |= {"x5": np.int32(lasts), "x6": np.int32(total)}
    return case


@every_configuration
@pytest.mark.parametrize(
    ("case", "message"),
    [
        (OneNode("TensorScatter", 24, CACHE, FRESH, ints(0, 5)), "cache in input 'x0' is full"),
        (OneNode("TensorScatter", 24, CACHE, FRESH, ints(-1, 0)), "cache in input 'x0' .* negative"),
        (with_lengths(group_query(1, 9, [5]), [9], 9), "cache in input 'x3' is full"),
        (with_lengths(group_query(1, 4, [4]), [7], 8), "7 is past the buffer of the cache in input 'x3'"),
        (OneNode("Attention", 25, Q, K, V, None, None, None, ints(1, 131)), "131 from input 'x6' is past the buffer"),
    ],
    ids=["full", "negative", "full group", "past the past", "past the keys"],
)
def test_a_full_cache_or_a_length_past_its_buffer_names_the_input(case, message, options):
    with pytest.raises(tercel.Error, match=message):
        run(*case.model_and_feeds(EVERY_OPERAND), **options)
