"""What run, inspect and bench print."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from onnx import helper
from small_models import (
    convolutions,
    difference_and_sum,
    identity,
    serialize,
    spec,
    unknown_operators,
    with_bytes_that_are_not_utf8,
)

import tercel

PLAN = ("inspect", "model.onnx", "--plan", "--shape", "1x3x16x16")


@pytest.fixture(autouse=True)
def model(cli):
    Path("model.onnx").write_bytes(convolutions())


def summary(cli, array):
    Path("model.onnx").write_bytes(identity(array.dtype))
    np.save("in.npy", array)
    return [" ".join(line.split()) for line in cli("run", "model.onnx", "--input", "in.npy").stdout.splitlines()]


def test_the_quickstart_sample_is_read_as_a_three(cli, digits):
    printed = cli("run", digits / "digits.onnx", "--input", digits / "sample.npy", "--strict").stdout
    assert re.search(r"largest +index 3 \(0\.9", printed)


def test_a_summary_gives_the_range_and_the_largest_entries_of_a_vector(cli):
    assert summary(cli, np.float32([[0.5, np.nan, 4, -1.5, 2]])) == [
        "y: float32 [1,5]",
        "values 0.5 nan 4 -1.5 2",
        "NaNs 1",
        "range -1.5 to 4, mean 1.25",
        "largest index 2 (4), index 4 (2), index 0 (0.5)",
    ]


def test_a_summary_shortens_long_arrays_and_keeps_integers_whole(cli):
    assert summary(cli, np.arange(12).reshape(3, 4))[1:] == ["values 0 1 2 3 4 5 6 7 ...", "range 0 to 11, mean 5.5"]
    assert summary(cli, np.array(2**64 - 1, "uint64")) == ["y: uint64 []", "values 18446744073709551615"]
    assert summary(cli, np.float32([])) == ["y: float32 [0]", "values none"]


def test_inspect_lists_inputs_and_outputs_in_file_order_with_axis_names(cli):
    Path("model.onnx").write_bytes(difference_and_sum(["batch", 7]))
    report = cli.json("inspect", "model.onnx")
    tensor = {"dtype": "float32", "shape": [None, 7], "axis_names": ["batch", ""], "quantization": None}
    assert report["inputs"] == [{"name": "b"} | tensor, {"name": "a"} | tensor]
    assert [output["name"] for output in report["outputs"]] == ["z", "y"]
    assert (report["format"], report["unsupported"]) == ("onnx", [])
    assert re.search(r"Inputs\n +b +float32 \[batch,7\]\n +a ", cli("inspect", "model.onnx").stdout)


def test_inspect_works_on_a_model_that_cannot_run(cli):
    Path("model.onnx").write_bytes(unknown_operators())
    report = cli.json("inspect", "model.onnx")
    assert report["unsupported"] == ["Frobnicate", "Twiddle"]
    assert report["operators"][1:] == [
        {"name": "Relu", "count": 1, "supported": True},
        {"name": "Twiddle", "count": 2, "supported": False},
    ]
    assert "Unsupported operators: Frobnicate, Twiddle" in cli("inspect", "model.onnx").stdout


def test_inspect_reads_every_trained_model(cli, models):
    paths = [*models.glob("onnx/*.onnx"), *models.glob("tflite/*.tflite")]
    assert paths
    for path in paths:
        assert cli.json("inspect", path)["format"] == path.suffix[1:]


def test_a_models_text_reaches_neither_the_terminal_nor_json_nor_numpy_raw(cli):
    Path("model.onnx").write_bytes(with_bytes_that_are_not_utf8())
    np.save("in.npy", np.float32([1, 2]))
    run = ("run", "model.onnx", "--input", "in.npy")
    for command in [("inspect", "model.onnx", "--plan"), ("bench", "model.onnx", "--runs", 1), run]:
        printed = cli(*command).stdout
        assert r"\x1b[2J\xff" in printed
        assert "\x1b" not in printed
    assert cli.json("inspect", "model.onnx")["metadata"] == {"note": "text\x1b[2J\ufffd"}
    cli(*run, "--output", "out.npz")
    assert list(np.load("out.npz")) == [r"out\x1b[2J\xff"]


def test_a_plan_gives_workloads_passes_and_memory(cli):
    plan = cli.json(*PLAN)
    convolution_steps = [step for step in plan["workloads"] if step["op"] == "Conv"]
    assert [(step["node"], step["backend"]) for step in convolution_steps] == [("wide", "cpu"), ("narrow", "cpu")]
    assert convolution_steps[1]["method"] == "pointwise"
    assert [step["name"] for step in plan["passes"]] == tercel.mutator_names()
    assert plan["arena_bytes"] >= plan["arena_floor_bytes"] >= 16 * 16 * 32 * 4
    assert plan["weight_bytes"] >= (32 * 27 + 4 * 32) * 4


def test_a_plans_text_shows_each_workload_and_each_change(cli):
    plan, printed = cli.json(*PLAN), cli(*PLAN).stdout
    changes = [change for step in plan["passes"] for change in step["changes"]]
    assert changes
    assert all(change in printed for change in changes)
    assert re.search(r"Conv +cpu +pointwise +\[1,16,16,4\] +narrow", printed)
    assert f"({plan['arena_bytes']} bytes)" in printed


def test_python_gives_the_same_plan(cli):
    plan = tercel.Session("model.onnx").plan({"image": (1, 3, 16, 16)})
    model_fields = cli.json("inspect", "model.onnx")
    assert cli.json(*PLAN) == model_fields | plan


def test_a_plan_says_where_its_graph_break_is(cli):
    node = helper.make_node("Reshape", ["x", "shape"], ["y"], name="by_input")
    Path("model.onnx").write_bytes(serialize([node], [spec("x", [6]), spec("shape", [2], "int64")], [spec("y", None)]))
    assert "by_input" in cli.json("inspect", "model.onnx", "--plan")["cut_at"]
    assert re.search("graph break at .*by_input", cli("inspect", "model.onnx", "--plan").stdout)


def test_mutators_are_switched_off_by_name(cli):
    def disabled(*flags):
        return {step["name"] for step in cli.json(*PLAN, *flags)["passes"] if not step["enabled"]}

    first, second, third, *_ = tercel.mutator_names()
    assert disabled() == set()
    assert disabled("--disable-mutator", f"{first},{second}", "--disable-mutator", third) == {first, second, third}
    assert disabled("--disable-mutator", "all") == set(tercel.mutator_names()) - {
        "IntegerArithmeticMutator",
        "DecompositionMutator",
    }
    unfused = cli.json(*PLAN, "--disable-mutator", "NodeFusionMutator,RegionMutator")
    assert len(unfused["workloads"]) == len(cli.json(*PLAN)["workloads"]) + 1


def test_a_backend_can_be_chosen(cli):
    assert {step["backend"] for step in cli.json(*PLAN, "--backend", "reference,cpu")["workloads"]} == {"reference"}


def test_a_valid_method_is_used_and_an_invalid_one_falls_back_and_says_so(cli):
    plan = cli.json(*PLAN, "--method", "narrow=indirect_gemm", "--method", "wide=pointwise")
    wide, narrow = (step for step in plan["workloads"] if step["op"] == "Conv")
    assert (narrow["method"], narrow["note"]) == ("indirect_gemm", "")
    assert wide["method"] != "pointwise"
    assert "pointwise" in wide["note"]


def test_a_free_batch_axis_is_taken_as_one_and_said_so(cli, digits):
    result = cli("inspect", digits / "digits.onnx", "--plan")
    assert "'image' as [1,1,8,8]" in result.stderr
    assert cli("inspect", digits / "digits.onnx", "--plan", "--shape", "image=5,1,8,8").stderr == ""


def test_axes_of_one_name_share_the_extent_given_to_one(cli):
    Path("model.onnx").write_bytes(difference_and_sum())
    assert cli.json("bench", "model.onnx", "--runs", 1, "--shape", "a=3x5")["shapes"] == {"a": [3, 5], "b": [3, 5]}


def test_bench_reports_times_memory_and_conditions(cli):
    report = cli.json("bench", "model.onnx", "--shape", "2x3x128x128", "--runs", 3, "--threads", 3)
    assert all(report[f"{stage}_ms"] > 0 for stage in ["load", "planning", "first_run", "median"])
    assert report["p90_ms"] >= report["median_ms"]
    assert report["peak_memory_bytes"] > 2 * (3 + 4) * 128 * 128 * 4
    assert (report["runs"], report["threads"]) == (3, 3)
    assert report["instruction_set"] == tercel.cpu_instruction_set()


def test_bench_takes_shapes_from_given_inputs_and_names_a_forced_instruction_set(cli):
    np.save("in.npy", np.ones((1, 3, 5, 7)))
    printed = cli.start("bench", "model.onnx", "--input", "in.npy", env=os.environ | {"TERCEL_ISA": "generic"}).stdout
    for row in [r"input +image \[1,3,5,7\]", "instruction set +generic", r"median +[\d.]+ ms", "peak memory +[1-9]"]:
        assert re.search(row, printed)


def test_help_and_version_succeed(cli):
    assert "--memory-limit" in cli("run", "--help").stdout
    assert cli("--version").stdout == f"tercel {tercel.__version__}\n"
