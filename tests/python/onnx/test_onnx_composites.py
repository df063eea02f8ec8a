"""Operators that arrive as one composite operation, and are decomposed only for a backend that declines them."""

import numpy as np
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnx_writer import OneNode, assert_same, graph_model, noise, planned_operations, run, run_onnxruntime

import tercel

HEADS, IMAGE, ROWS = noise(2, 4, 3, 8), noise(2, 6, 3, 4), noise(2, 3, 8)
ANGLES = noise(2, 3, 3)
ROTATIONS = [np.cos(ANGLES), np.sin(ANGLES)]

WHOLE = [
    ("Attention", OneNode("Attention", 23, HEADS, noise(2, 2, 5, 8), noise(2, 2, 5, 6), is_causal=1)),
    ("Attention", OneNode("Attention", 23, HEADS, noise(2, 1, 5, 8), noise(2, 1, 5, 6), noise(4, 1, 5), scale=1.5)),
    ("RotaryEmbedding", OneNode("RotaryEmbedding", 23, HEADS, *ROTATIONS, rotary_embedding_dim=6)),
    ("RotaryEmbedding", OneNode("RotaryEmbedding", 23, HEADS, *ROTATIONS, rotary_embedding_dim=6, interleaved=1)),
    ("Normalize", OneNode("LayerNormalization", 17, ROWS, noise(8), -noise(8))),
    ("Normalize", OneNode("RMSNormalization", 23, ROWS, noise(8))),
    ("GroupNormalize", OneNode("InstanceNormalization", 17, IMAGE, noise(6), -noise(6))),
    ("GroupNormalize", OneNode("GroupNormalization", 21, IMAGE, noise(6), -noise(6), num_groups=2)),
    ("DynamicQuantize", OneNode("DynamicQuantizeLinear", 11, ROWS, outputs=3)),
]


@pytest.mark.parametrize(("operation", "case"), WHOLE, ids=str)
def test_an_operator_arrives_as_one_operation(operation, case):
    model, feeds = case.model_and_feeds()
    options = {"backend": "reference", "disabled_mutators": sorted(set(tercel.mutator_names()) - {"ConstantFolding"})}
    assert planned_operations(model, **options) == [operation]
    assert_same(run(model, feeds, **options), ReferenceEvaluator(model).run(None, feeds))


@pytest.mark.parametrize("fed", [0, 1, None], ids=["folded", "stored", "fed"])
@pytest.mark.parametrize("case", [case for _, case in WHOLE], ids=str)
def test_the_cpu_needs_no_fallback_for_a_composite(case, fed):
    model, feeds = case.model_and_feeds(fed)
    assert_same(run(model, feeds, strict=True), ReferenceEvaluator(model).run(None, feeds))


def test_float64_attention_keeps_all_the_bits_of_its_scale():
    q, k, v = (noise(1, 2, positions, 3).astype(np.float64) for positions in (4, 5, 5))
    weights = np.exp(q @ k.swapaxes(2, 3) / np.sqrt(3))
    for backend in ("cpu", "reference"):
        y = run(*OneNode("Attention", 23, q, k, v).model_and_feeds(), backend=backend)
        assert_same(y, [weights / weights.sum(3, keepdims=True) @ v], rtol=1e-12, atol=1e-13)


@pytest.mark.parametrize("order", [[1, 0, 2], [0, 2, 1]])
def test_transposes_cancel_across_a_scaled_normalisation_even_if_they_move_its_axis(order):
    nodes = [
        helper.make_node("Transpose", ["x"], ["t"], perm=order),
        helper.make_node("LayerNormalization", ["t", "scale", "shift"], ["n"]),
        helper.make_node("Transpose", ["n"], ["y"], perm=order),
    ]
    feeds = {"x": noise(4, 4, 4)}
    model = graph_model(nodes, feeds, constants={"scale": noise(4), "shift": -noise(4)})
    assert "Transpose" not in planned_operations(model)
    assert_same(run(model, feeds), run_onnxruntime(model, feeds))


@pytest.mark.parametrize("case", [case for _, case in WHOLE], ids=str)
def test_a_composite_stays_on_the_cpu_with_all_optimisations_off(case):
    model, feeds = case.model_and_feeds()
    assert_same(run(model, feeds, strict=True, disabled_mutators=["all"]), ReferenceEvaluator(model).run(None, feeds))


def test_the_reference_never_holds_all_the_scores_of_a_long_attention():
    q, k, v = noise(2, 4, 700, 4), noise(2, 2, 900, 4), noise(2, 2, 900, 3)
    model, feeds = OneNode("Attention", 23, q, k, v, noise(1, 900)).model_and_feeds()
    found = run(model, feeds, backend="reference", memory_limit=4 << 20)  # The scores take 20 MB.
    np.testing.assert_allclose(found[0], ReferenceEvaluator(model).run(None, feeds)[0], atol=1e-5)
