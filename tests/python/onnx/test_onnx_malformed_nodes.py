"""The standard's own nodes, and ONNX Runtime's, with one operand or attribute spoiled: each runs or gives an error."""

import copy

import numpy as np
import pytest
from onnx import AttributeProto, numpy_helper
from onnx_node_cases import BY_NAME
from onnx_writer import session_of
from test_onnx_microsoft import DECODERS
from test_onnx_recurrent import CASES as RECURRENT
from test_onnx_transformers import ATTENTION, BLOCK_QUANTIZED, LAYERS

import tercel

NAMES = ("attention_4d_with_past_and_present", "attention_3d_gqa_causal", "attention_4d_diff_heads_mask4d_padded_kv")
NAMES += ("rotary_embedding_3d_input", "tensorscatter_circular", "det_nd", "unique_sorted_with_axis_3d", "dft_axis")
NAMES += ("stft_with_window", "melweightmatrix", "hannwindow", "nllloss_NCd1_weight_ii", "sce_mean_weight_log_prob")
NAMES += ("scan_sum", "scan9_sum", "tfidfvectorizer_tf_batch_uniandbigrams_skip5")
NAMES += ("causal_conv_with_state_basic", "logcumsumexp_axis_-1", "maxunpool_export_with_output_shape")
NAMES += ("constant_pad_negative_pads", "attention_local_window_gqa_rank4_mask")

MODELS = [BY_NAME[name].model_and_feeds() for name in NAMES]
MODELS += [
    case.model_and_feeds(None) for case in (*RECURRENT[5::6], *ATTENTION[1::3], *LAYERS[7::2], BLOCK_QUANTIZED[3])
]
MODELS += [
    case.model_and_feeds(None) for case in (*DECODERS[2:4], DECODERS[5], DECODERS[9], DECODERS[15], RECURRENT[-4])
]


def spoiled_arrays(x):
    yield from (x[None], x.ravel()[0], x.ravel()[:0], x.astype(np.int64 if x.dtype.kind == "f" else np.float32))
    for axis in range(x.ndim):
        yield from (x.take([], axis), x.take([0], axis), np.concatenate([x, x], axis))
    if x.dtype.kind == "i":
        yield from (np.full_like(x, value) for value in (0, -1, np.iinfo(x.dtype).min, np.iinfo(x.dtype).max))


def spoiled_models(model, operands):
    def with_operands(given):
        result = copy.deepcopy(model)
        result.graph.ClearField("input")
        result.graph.initializer.extend(numpy_helper.from_array(np.asarray(x), name) for name, x in given.items())
        return result

    for position, name in enumerate(model.graph.node[0].input):
        if name:
            yield from (with_operands({**operands, name: x}) for x in spoiled_arrays(operands[name]))
            result = with_operands(operands)
            result.graph.node[0].input[position] = ""
            yield result
    for position, attribute in enumerate(model.graph.node[0].attribute):
        for value in (0, -1, 7, 2**63 - 1, -(2**63)) if attribute.type == AttributeProto.INT else ():
            result = with_operands(operands)
            result.graph.node[0].attribute[position].i = value
            yield result


@pytest.mark.parametrize(("model", "operands"), MODELS, ids=[model.graph.node[0].op_type for model, _ in MODELS])
def test_a_spoiled_node_runs_or_is_refused(model, operands):
    kinds = set()
    for spoiled in spoiled_models(model, operands):
        try:
            session_of(spoiled, disabled_mutators=["all"]).run({})
        except tercel.Error as error:
            kinds.add(error.kind)
    assert kinds
    assert "internal" not in kinds
