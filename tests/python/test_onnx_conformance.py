"""The node tests that ship in the onnx package: each must pass, or be refused for a reason listed here."""

from functools import cache
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx_writer import assert_same, run

import tercel

CASES = sorted((Path(onnx.__file__).parent / "backend/test/data/node").iterdir())

UNSUPPORTED_OPERATORS = {"ImageDecoder"}

SUPPORTED_TYPES = {
    *(TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.BOOL),
    *(TensorProto.INT8, TensorProto.INT16, TensorProto.INT32, TensorProto.INT64),
    *(TensorProto.UINT8, TensorProto.UINT16, TensorProto.UINT32, TensorProto.UINT64),
}


def nodes_of(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_of(attribute.g)


@cache
def has_plain_tensors(case):
    graph = onnx.load(case / "model.onnx").graph
    return all(value.type.tensor_type.elem_type in SUPPORTED_TYPES for value in (*graph.input, *graph.output))


def is_supported(case):
    model = onnx.load(case / "model.onnx")
    return (
        all(opset.version >= 7 for opset in model.opset_import if not opset.domain)
        and all(not node.domain and node.op_type not in UNSUPPORTED_OPERATORS for node in nodes_of(model.graph))
        and has_plain_tensors(case)
    )


def trains(case):
    return case.name.startswith("test_training_dropout") and "zero_ratio" not in case.name


def draws_random_numbers(case):
    return trains(case) or case.name.startswith("test_bernoulli")


SUPPORTED = [case for case in CASES if is_supported(case)]
OPTIONAL = [
    case for case in CASES if case.match("test_optional_*") and case not in SUPPORTED and "seq" not in case.name
]
UNSUPPORTED = sorted(set(CASES) - set(SUPPORTED) - set(OPTIONAL))


def tensors(case, role):
    count = len(list(case.glob(f"test_data_set_0/{role}_*.pb")))
    return [numpy_helper.to_array(onnx.load_tensor(case / f"test_data_set_0/{role}_{i}.pb")) for i in range(count)]


def is_bfloat16(value):
    return value.type.tensor_type.elem_type == TensorProto.BFLOAT16


def with_float32_outputs(model):
    """NumPy has no bfloat16, so a Cast, which is exact, brings such outputs out."""
    for output in filter(is_bfloat16, model.graph.output):
        model.graph.node.append(onnx.helper.make_node("Cast", [output.name], ["wide"], to=TensorProto.FLOAT))
        output.name = "wide"
        output.type.tensor_type.elem_type = TensorProto.FLOAT
    return model


def as_numpy_type(array):
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def run_case(case, backend, constant_from=None):
    """Inputs from the position `constant_from` on become initializers, as most parameters are in real models."""
    model = with_float32_outputs(onnx.load(case / "model.onnx"))
    inputs = list(zip((value.name for value in model.graph.input), tensors(case, "input"), strict=True))
    fed = inputs[:constant_from]
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in inputs[len(fed) :])
    session = tercel.Session(model.SerializeToString(), backend=backend)
    outputs = session.run({name: as_numpy_type(array) for name, array in fed})
    return [outputs[output.name] for output in model.graph.output]


def expected_outputs(case):
    stored = [as_numpy_type(array) for array in tensors(case, "output")]
    if case.match("test_dft_inverse*"):
        # Where the exact result is 0, these files hold float32's rounding errors.
        pairs = tensors(case, "input")[0].astype(np.float64)
        signal = np.fft.ifft(pairs[..., 0] + 1j * pairs[..., 1], axis=1)
        exact = np.stack([signal.real, signal.imag], -1).astype(np.float32)
        assert_same([exact], stored, rtol=1e-6, atol=1e-6)
        return [exact]
    if not case.match("test_qlinearmatmul_*_int8_*"):
        return stored
    # These files hold results that wrapped around, where the operator's definition saturates (onnx/onnx#7868).
    a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero = (x.astype(np.float64) for x in tensors(case, "input"))
    exact = (np.rint((a - a_zero) @ (b - b_zero) * a_scale * b_scale / y_scale) + y_zero).astype(np.int64)
    assert np.abs((exact - stored[0]).astype(np.int8)).max() <= 1  # One was computed in float16.
    return [exact.clip(-128, 127).astype(np.int8)]


def test_nearly_all_cases_on_plain_tensors_with_a_determined_answer_are_supported():
    eligible = {case for case in CASES if has_plain_tensors(case) and not draws_random_numbers(case)}
    assert len(eligible) > 1400
    assert len(eligible & set(SUPPORTED)) >= 0.98 * len(eligible)


@pytest.mark.parametrize(
    ("backend", "constant_from"),
    [("reference", None), ("cpu", None), ("cpu", 1)],
    ids=["reference", "cpu", "cpu-constants"],
)
@pytest.mark.parametrize("case", [c for c in SUPPORTED if not draws_random_numbers(c)], ids=lambda case: case.name)
def test_a_supported_case_gives_the_expected_outputs(case, backend, constant_from):
    assert_same(run_case(case, backend, constant_from), expected_outputs(case), rtol=1e-3, atol=1e-7)


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("case", [c for c in CASES if c.match("*quantizelinear*int[24]")], ids=lambda case: case.name)
def test_four_and_two_bit_integers_work_inside_a_model(case, backend):
    model = onnx.load(case / "model.onnx")
    for index, value in enumerate(model.graph.input):
        model.graph.initializer.append(onnx.load_tensor(case / f"test_data_set_0/input_{index}.pb"))
        model.graph.initializer[-1].name = value.name
    model.graph.ClearField("input")
    [output] = model.graph.output
    model.graph.node.append(onnx.helper.make_node("Cast", [output.name], ["wide"], to=TensorProto.FLOAT))
    output.CopyFrom(onnx.helper.make_empty_tensor_value_info("wide"))
    assert_same(run(model, {}, backend=backend), [tensors(case, "output")[0].astype(np.float32)])


@pytest.mark.parametrize("case", OPTIONAL, ids=lambda case: case.name)
def test_an_input_of_optional_type_is_fed_or_left_out(case):
    model = onnx.load(case / "model.onnx")
    optional = onnx.OptionalProto.FromString((case / "test_data_set_0/input_0.pb").read_bytes())
    array = numpy_helper.to_optional(optional)
    assert_same(run(model, {} if array is None else {model.graph.input[0].name: array}), tensors(case, "output"))


@pytest.mark.parametrize("case", UNSUPPORTED, ids=lambda case: case.name)
def test_any_other_case_is_refused_before_it_runs(case):
    with pytest.raises(tercel.Error) as refusal:
        tercel.Session(case / "model.onnx")
    assert refusal.value.kind == "unsupported"


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("string_concat", "StringConcat.*integers before the model"),
        ("regex_full_match_basic", "RegexFullMatch.*integers before the model"),
        ("adam", "training.Adam.*evaluation mode"),
        ("image_decoder_decode_png_rgb", "ImageDecoder.*feed it their pixels"),
        ("identity_sequence", "sequence inputs.*stack a sequence's items"),
        ("cast_FLOAT8E5M2_to_FLOAT", "float8e5m2 inputs.*8-bit integers"),
    ],
)
def test_a_refusal_says_what_to_do_instead(name, advice):
    with pytest.raises(tercel.UnsupportedError, match=advice):
        tercel.Session(CASES[0].with_name(f"test_{name}") / "model.onnx")


@pytest.mark.parametrize("case", [c for c in SUPPORTED if trains(c)], ids=lambda case: case.name)
def test_dropout_in_training_is_refused(case):
    with pytest.raises(tercel.Error, match="evaluation mode"):
        run_case(case, "cpu")
