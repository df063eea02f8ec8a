import numpy as np
import pytest

import tercel

MODEL = "tflite/mlperf_vww_96_int8.tflite"


def declared(models):
    """The scale and zero point of the input and of the output, as LiteRT reads them."""
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(models / MODEL))
    return interpreter.get_input_details()[0]["quantization"], interpreter.get_output_details()[0]["quantization"]


def test_callers_see_the_scale_and_zero_point_of_inputs_and_outputs(cli, models):
    model = tercel.Model(models / MODEL)
    report = cli.json("inspect", models / MODEL)
    for specs, (scale, zero_point) in zip(("inputs", "outputs"), declared(models), strict=True):
        quantization = getattr(model, specs)[0].quantization
        assert (quantization.scales, quantization.zero_points) == ([scale], [zero_point])
        assert report[specs][0]["quantization"] == {"scales": [scale], "zero_points": [zero_point], "axis": 0}
    assert "zero point -128" in cli("inspect", models / MODEL).stdout


def test_a_profile_measures_quantized_layers_against_a_rate_that_it_has_found(cli, models):
    # A probe that finds no product of its own gives floors of hours.
    workloads = cli.json("profile", models / MODEL, "--runs", 1)["workloads"]
    assert max(workload["floor_ms"] for workload in workloads) < 1000


def test_floats_are_converted_on_request_and_refused_otherwise(cli, models):
    (in_scale, in_zero), (out_scale, out_zero) = declared(models)
    [(name, integers)] = np.load(models / "cases/mlperf_vww_96_int8.input.npz").items()
    reals = (integers.astype(np.float32) - in_zero) * np.float32(in_scale)
    [answer] = tercel.Session(models / MODEL).run({name: integers}).values()
    expected = (answer.astype(np.float32) - out_zero) * np.float32(out_scale)

    [found] = tercel.Session(models / MODEL, float_io=True).run({name: reals}).values()
    np.testing.assert_array_equal(found, expected, strict=True)
    np.save("reals.npy", reals)
    cli("run", models / MODEL, "--input", "reals.npy", "--output", "out.npy", "--float-io")
    np.testing.assert_array_equal(np.load("out.npy"), expected, strict=True)
    cli.refuses("run", models / MODEL, "--input", "reals.npy", saying=["float32", "int8"])
    assert cli.json("bench", models / MODEL, "--float-io", "--runs", 1)["runs"] == 1


@pytest.mark.parametrize(
    ("flag", "dtype", "op"), [("int8", "int8", "Quantize"), ("uint8", "uint8", "Quantize"), ("f16", "float16", "Cast")]
)
def test_a_synthetic_type_is_timed_and_said_to_be_meaningless(cli, digits, flag, dtype, op):
    options = (digits / "digits.onnx", "--synthetic", flag, "--strict")
    result = cli("bench", *options, "--runs", 1)
    assert "meaningless" in result.stdout
    assert "meaningless" in result.stderr
    assert cli.json("bench", *options, "--runs", 1)["synthetic"] == dtype
    plan = cli.json("inspect", *options, "--plan", "--disable-mutator", "RegionMutator")
    assert op in [workload["op"] for workload in plan["workloads"]]


def test_an_unknown_synthetic_type_lists_the_known_ones(cli, digits):
    cli.refuses("bench", digits / "digits.onnx", "--synthetic", "int4", saying=["int4", "int8", "uint8", "f16"])
