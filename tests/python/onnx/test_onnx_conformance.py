"""The node tests of the onnx package: each gives its expected answer, but for a few listed ones."""

import copy

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx_node_cases import BY_NAME, CASES, as_numpy_type
from onnx_writer import assert_same, run, run_onnxruntime, session_of

import tercel

# The tolerance that the standard's own runner has for bfloat16: two units in the last place.
BFLOAT16_RTOL = 2**-6


def is_supported(case):
    return not any("training" in name or name == "ImageDecoder" for name in case.operators)


def trains(case):
    return case.name.startswith("training_dropout") and "zero_ratio" not in case.name


def draws_random_numbers(case):
    return trains(case) or case.name.startswith("bernoulli")


SUPPORTED = [case for case in CASES if is_supported(case)]
UNSUPPORTED = [case for case in CASES if not is_supported(case)]


def may_answer_as_onnx_runtime(case):
    return (
        # These spell out log(sum(exp(x))), which rounds their stored answer to 0.
        ("small_log_probability" in case.name and case.name.endswith(("_expanded", "_expanded_ver18")))
        # It is two units of float16 off in two elements.
        or case.name == "attention_4d_causal_fp16_expanded"
        # Its stored answer counts the taps that ceil_mode adds beyond the padding.
        or case.name == "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
    )


def expected_outputs(case):
    stored = [as_numpy_type(array) for array in case.outputs]
    if not case.name.startswith("dft_inverse"):
        return stored
    # Where the exact result is 0, these cases hold the rounding errors of one particular float32 FFT.
    pairs = case.inputs["x"].astype(np.float64)
    signal = np.fft.ifft(pairs[..., 0] + 1j * pairs[..., 1], axis=1)
    exact = np.stack([signal.real, signal.imag], -1).astype(np.float32)
    assert_same([exact], stored, rtol=1e-6, atol=1e-6)
    return [exact]


def test_the_cases_that_run_are_no_fewer_than_they_were():
    assert len(SUPPORTED) >= 2200


@pytest.mark.parametrize(
    ("backend", "fed"), [("reference", None), ("cpu", None), ("cpu", 1)], ids=["reference", "cpu", "cpu-constants"]
)
@pytest.mark.parametrize("case", [case for case in SUPPORTED if not draws_random_numbers(case)], ids=str)
def test_a_supported_case_gives_the_expected_outputs_or_those_of_onnx_runtime(case, backend, fed):
    model, feeds = case.model_and_feeds(fed)
    outputs = run(model, feeds, backend=backend)
    is_bfloat16 = case.has_plain_tensors and any(array.dtype.name == "bfloat16" for array in case.outputs)
    tolerance = {"rtol": max(case.rtol, BFLOAT16_RTOL if is_bfloat16 else 0), "atol": case.atol}
    try:
        assert_same(outputs, expected_outputs(case), **tolerance)
    except AssertionError:
        if not may_answer_as_onnx_runtime(case):
            raise
        assert_same(outputs, run_onnxruntime(model, feeds), **tolerance)


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize(
    "case", [c for c in CASES if "quantizelinear" in c.name and c.name.endswith(("int2", "int4"))], ids=str
)
def test_four_and_two_bit_integers_work_inside_a_model(case, backend):
    model = copy.deepcopy(case.model)
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in case.inputs.items())
    model.graph.ClearField("input")
    [output] = model.graph.output
    model.graph.node.append(onnx.helper.make_node("Cast", [output.name], ["wide"], to=TensorProto.FLOAT))
    output.CopyFrom(onnx.helper.make_empty_tensor_value_info("wide"))
    assert_same(run(model, {}, backend=backend), [case.outputs[0].astype(np.float32)])


@pytest.mark.parametrize("case", UNSUPPORTED, ids=str)
def test_any_other_case_is_refused_before_it_runs(case):
    with pytest.raises(tercel.Error) as refusal:
        session_of(case.model)
    assert refusal.value.kind == "unsupported"


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("adam", "training.Adam.*evaluation mode"),
        ("image_decoder_decode_png_rgb", "ImageDecoder.*feed it their pixels"),
    ],
)
def test_a_refusal_says_what_to_do_instead(name, advice):
    with pytest.raises(tercel.UnsupportedError, match=advice):
        session_of(BY_NAME[name].model)


@pytest.mark.parametrize("case", [case for case in SUPPORTED if trains(case)], ids=str)
def test_dropout_in_training_is_refused(case):
    with pytest.raises(tercel.Error, match="evaluation mode"):
        run(*case.model_and_feeds())
