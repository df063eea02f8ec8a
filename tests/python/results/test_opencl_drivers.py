"""The opencl backend on a driver that does the worst that it may (tests/strict_driver), and on one that miscompiles."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx_writer import graph_model, noise, run_onnxruntime


@pytest.fixture
def run_strictly(cli, binary):
    """Returns the command's result, and its outputs if it has any."""
    library = binary.parents[1] / "tests/strict_driver/libtercel_strict_driver.so"

    def run(model, inputs, *options, **settings):
        onnx.save(model, "model.onnx")
        np.savez("inputs.npz", **inputs)
        Path("outputs.npz").unlink(missing_ok=True)
        arguments = ["run", "model.onnx", "--input", "inputs.npz", "--output", "outputs.npz", "--backend", "opencl"]
        environment = os.environ | {f"STRICT_{name.upper()}": str(value) for name, value in settings.items()}
        result = cli.start(*arguments, "--opencl-library", library, *options, env=environment)
        return result, dict(np.load("outputs.npz")) if result.returncode == 0 else None

    return run


def each_of(operators, inputs):
    """One output for each operator, under its name."""
    nodes = [helper.make_node(name, list(inputs)[:count], [name]) for name, count in operators.items()]
    return graph_model(nodes, inputs, list(operators))


def classifier():
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["features"], pads=[1] * 4),
        helper.make_node("Softmax", ["features"], ["y"], axis=1),
    ]
    inputs = {"x": noise(1, 8, 40, 40)}
    return graph_model(nodes, inputs, ["y"], {"w": noise(24, 8, 3, 3) / 4}), inputs


def assert_right(outputs, model, inputs):
    for found, expected in zip(outputs.values(), run_onnxruntime(model, inputs), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def test_arithmetic_is_correctly_rounded_for_any_bits_denormals_included(run_strictly):
    random = np.random.default_rng(0)
    bits = random.integers(0, 2**32, (2, 400_000), np.uint32)
    bits[:, :100_000] &= 0x81FFFFFF  # Both are tiny.
    a, b = bits.view(np.float32)
    a[-1000:] = b[-1000:] = np.arange(1000)
    inputs = {"a": a, "b": b}
    model = each_of({"Div": 2, "Add": 2, "Sub": 2, "Mul": 2, "Less": 2, "Sqrt": 1, "Ceil": 1, "Log": 1}, inputs)
    result, found = run_strictly(model, inputs, "--strict")
    assert found, result.stderr
    with np.errstate(all="ignore"):
        exact = {"Div": a / b, "Add": a + b, "Sub": a - b, "Less": a < b, "Sqrt": np.sqrt(a), "Ceil": np.ceil(a)}
        for name, expected in exact.items():
            np.testing.assert_array_equal(found[name], expected, name)
        np.testing.assert_allclose(found["Mul"], a * b, rtol=0, atol=2e-45)  # A denormal product is rounded twice.
        np.testing.assert_allclose(found["Log"], np.log(a), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("limits", [{"group": 1}, {"group": 32}, {"group": 256, "local_bytes": 1024}], ids=str)
def test_a_model_stays_on_a_device_that_takes_only_small_work_groups(run_strictly, limits):
    model, inputs = classifier()
    result, found = run_strictly(model, inputs, "--strict", **limits)
    assert found, result.stderr
    assert ("needs work groups of" in result.stderr) == (limits["group"] < 256)
    assert_right(found, model, inputs)


def test_an_arena_is_split_where_it_would_pass_the_largest_allocation(run_strictly):
    nodes = [helper.make_node(name, ["x"], [name]) for name in ("Neg", "Abs", "Exp")]
    nodes += [helper.make_node("Mul", ["Neg", "Abs"], ["product"]), helper.make_node("Add", ["product", "Exp"], ["y"])]
    inputs = {"x": noise(250, 1000)}
    model = graph_model(nodes, inputs, ["y"])
    result, found = run_strictly(model, inputs, "--strict", allocation=1 << 20)
    assert found, result.stderr
    assert_right(found, model, inputs)


@pytest.mark.parametrize(("channels", "side"), [(64, 96), (256, 24)], ids=["scratch", "weights"])
def test_winograd_gives_way_where_it_would_pass_the_largest_allocation(run_strictly, channels, side):
    inputs = {"x": noise(1, channels, side, side)}
    weights = {"w": noise(channels, channels, 3, 3) / channels}
    model = graph_model([helper.make_node("Conv", ["x", "w"], ["y"], pads=[1] * 4)], inputs, ["y"], weights)
    result, found = run_strictly(model, inputs, "--strict", allocation=4 << 20)
    assert found, result.stderr
    assert_right(found, model, inputs)


def test_a_miscompiled_method_is_named_and_another_is_used(run_strictly):
    model, inputs = classifier()
    slip = "TILE_BODY(window, 0,=>layer.depth -= 1; TILE_BODY(window, 0,"
    result, found = run_strictly(model, inputs, "--strict", group=256, miscompile=slip)
    assert "of product_tiles.cl (-DFLOAT32) fails its self-check on this driver: in a small" in result.stderr
    assert_right(found, model, inputs)


def test_a_miscompiled_operation_falls_back_unless_strict_and_the_verdict_is_kept(run_strictly):
    model, inputs = classifier()
    settings = {"group": 256, "miscompile": "sum += exp(X - largest)=>sum += exp(X)"}
    named = "the OpenCL kernel softmax of softmax.cl (-DFLOAT32) fails its self-check"
    result, found = run_strictly(model, inputs, "--cache-dir", "cache", **settings)
    assert named in result.stderr
    assert "Softmax falls back to cpu" in result.stderr
    assert_right(found, model, inputs)

    verdicts = {file: file.stat().st_ino for file in Path("cache").glob("*.verdict")}
    assert sum(b"but should be" in file.read_bytes() for file in verdicts) == 1
    result, found = run_strictly(model, inputs, "--cache-dir", "cache", "--strict", **settings)
    assert found is None
    assert named in result.stderr.splitlines()[-1]
    assert {file: file.stat().st_ino for file in verdicts} == verdicts


@pytest.mark.parametrize(
    ("size", "shuffle", "reason"),
    [(1, "NAN", None), (8, "(x)", "fails its self-check"), (8, "(x", "building the program softmax.cl failed")],
    ids=["right", "wrong", "unbuilt"],
)
def test_subgroups_may_lie_in_any_order_and_give_way_if_their_shuffles_fail(run_strictly, size, shuffle, reason):
    """With subgroups of one work item, nothing is shuffled."""
    shuffles = "#define shuffle_in_subgroup intel_sub_group_shuffle_xor"
    subgroups = {
        "shuffle_in_subgroup(x, bits)": shuffle,
        "get_max_sub_group_size()": size,
        "get_sub_group_id()": f"((GROUP_SIZE - 1 - get_local_id(0)) / {size})",
        "get_sub_group_local_id()": f"(get_local_id(0) % {size})",
    }
    slip = shuffles + "=>" + "".join(f"#undef {a.split('(')[0]}\n#define {a} {b}\n" for a, b in subgroups.items())
    inputs = {"x": noise(7, 300)}
    model = graph_model([helper.make_node("Softmax", ["x"], ["y"])], inputs, ["y"])
    result, found = run_strictly(model, inputs, "--strict", group=256, extensions="cl_intel_subgroups", miscompile=slip)
    assert reason in result.stderr if reason else result.stderr == ""
    assert_right(found, model, inputs)


def test_a_cache_stays_off_a_driver_that_could_not_undo_its_update(run_strictly):
    inputs = {"cache": noise(2, 3, 8, 4), "fresh": noise(2, 3, 1, 4), "starts": np.array([5, 5])}
    model = graph_model([helper.make_node("TensorScatter", list(inputs), ["y"])], inputs, ["y"], opset=24)
    expected = inputs["cache"].copy()
    expected[:, :, 5:6] = inputs["fresh"]
    for slip, is_caught in [("", False), ("saved[0] >= 0=>saved[0] > 0", True)]:
        result, found = run_strictly(model, inputs, "--strict", miscompile=slip)
        assert ("restore_cache of cache_update.cl (-DFLOAT32) fails its self-check" in result.stderr) == is_caught
        assert found is None if is_caught else np.array_equal(found["y"], expected)


@pytest.mark.parametrize(
    ("slip", "reason"),
    [
        ("cursor->at.of[tensor] += position=>cursor->at.of[tensor] += position / 8 * 4", "fails its self-check"),
        ("kernel void map(=>kernel oid map(", "building the program region_map.cl failed"),
    ],
    ids=["wrong", "unbuilt"],
)
def test_a_miscompiled_generated_kernel_gives_way_to_the_separate_ones(run_strictly, slip, reason):
    inputs = {"a": noise(5, 30), "b": noise(5, 30)}
    nodes = [helper.make_node("Sigmoid", ["a"], ["gate"]), helper.make_node("Mul", ["gate", "b"], ["y"])]
    model = graph_model(nodes, inputs, ["y"])
    result, found = run_strictly(model, inputs, "--strict", miscompile=slip)
    assert reason in result.stderr
    assert_right(found, model, inputs)
