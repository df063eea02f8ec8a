"""The plans of well-known networks move no data that they need not, and waste little memory."""

import numpy as np
import onnx
import pytest
from onnx_writer import run, run_onnxruntime, run_onnxruntime_unsaturated


@pytest.mark.parametrize("name", ["squeezenet1_1", "densenet121", "mobilenet_v2", "resnet50"])
def test_a_classifier_plans_without_copies_or_fallbacks_in_a_tight_arena(cli, exports, name):
    plan = cli.json("inspect", exports / f"{name}.onnx", "--plan")
    operations = [step["op"] for step in plan["workloads"]]
    assert "Concat" not in operations
    assert operations.count("Transpose") <= 1
    assert {step["backend"] for step in plan["workloads"]} == {"cpu"}
    assert plan["arena_bytes"] <= 1.1 * plan["arena_floor_bytes"]


def test_mobilenet_v2s_arena_is_under_seven_megabytes(cli, exports):
    assert cli.json("inspect", exports / "mobilenet_v2.onnx", "--plan")["arena_bytes"] < 7_000_000


@pytest.mark.parametrize("name", ["resnet50_qdq", "resnet50_qoperator"])
def test_a_quantized_resnet_runs_wholly_on_integer_kernels(cli, exports, name):
    workloads = cli.json("inspect", exports / f"{name}.onnx", "--plan")["workloads"]
    operations = [step["op"] for step in workloads]
    assert (operations.count("Quantize"), operations.count("Dequantize")) == (1, 1)
    assert set(operations[: operations.index("Quantize")]) <= {"Transpose"}
    assert operations[-1] == "Dequantize"
    assert {step["backend"] for step in workloads} == {"cpu"}


@pytest.mark.parametrize("name", ["resnet50_qdq", "resnet50_qoperator"])
def test_a_quantized_resnet_agrees_with_onnx_runtime(exports, name):
    model, feeds = onnx.load(exports / f"{name}.onnx"), dict(np.load(exports / f"{name}.input.npz"))
    [unquantized] = run_onnxruntime(onnx.load(exports / "resnet50.onnx"), feeds)
    [expected] = run_onnxruntime_unsaturated(model, feeds)
    [actual] = run(model, feeds, backend="cpu")
    # A random network magnifies each tie that rounds the other way, so quantization's own error is the measure.
    assert np.linalg.norm(actual - expected) <= np.linalg.norm(expected - unquantized)
