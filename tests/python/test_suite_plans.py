"""The plans of well-known networks move no data that they need not, and waste little memory."""

import pytest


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
