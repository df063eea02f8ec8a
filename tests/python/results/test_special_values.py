"""A rewrite or a fast method changes a result only by rounding, whatever the inputs and the constants hold."""

import ctypes
import platform

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from onnx import TensorProto, helper
from onnx_writer import (
    every_configuration,
    floats,
    graph_model,
    noise,
    planned_operations,
    run,
    run_onnxruntime,
    session_of,
)

node = helper.make_node
F = np.float32
NO_DATA = F(-3.4e38)  # What maps mark a missing pixel with.


def convolve(x, weights):
    """In float64, with each product on its own, so that an outlier reaches only its own windows."""
    windows = sliding_window_view(x[0].astype(np.float64), (3, 3), axis=(1, 2))
    with np.errstate(invalid="ignore"):
        return np.einsum("chwij,ocij->ohw", windows, weights.astype(np.float64))[None]


def winograd_session(weights, x, backend):
    model = graph_model([node("Conv", ["x", "w"], ["y"])], {"x": x}, constants={"w": weights})
    session = session_of(model, backend=backend, strict=True, methods={"Conv": "winograd4"})
    assert "winograd4" in [workload["method"] for workload in session.plan()["workloads"]]
    return session


@pytest.mark.parametrize("backend", ["cpu", "opencl"])
@pytest.mark.parametrize("background", [1, 0], ids=["noise", "zeros"])
@pytest.mark.parametrize("outlier", [np.nan, np.inf, NO_DATA, 1e7, -99999])
def test_winograd_keeps_an_outlier_within_its_windows(outlier, background, backend):
    x, weights = noise(1, 24, 19, 18) * F(background), noise(40, 24, 3, 3) / 24
    x[0, 3, 4:9, 7] = x[0, 5, 18, 17] = outlier
    found = winograd_session(weights, x, backend).run({"x": x})["y"]
    expected = convolve(x, weights)
    is_finite = np.isfinite(expected)
    np.testing.assert_array_equal(found[~is_finite], expected[~is_finite])
    rounding = 1e-5 * convolve(np.abs(x), np.abs(weights))
    assert (np.abs(found[is_finite] - expected[is_finite]) <= rounding[is_finite]).all()


@pytest.mark.parametrize("backend", ["cpu", "opencl"])
@pytest.mark.parametrize("weight", [np.inf, 3e38])
def test_winograd_takes_an_outlier_among_the_weights(weight, backend):
    x, weights = noise(1, 8, 11, 10) / 8, noise(12, 8, 3, 3)
    weights[2, 3, 0, 1] = weight
    found = winograd_session(weights, x, backend).run({"x": x})["y"]
    np.testing.assert_allclose(found, convolve(x, weights), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("backend", ["cpu", "opencl"])
def test_winograd_keeps_an_outlier_from_outputs_whose_taps_over_it_are_pruned(backend):
    x, weights = noise(1, 32, 18, 18), noise(32, 32, 3, 3) * (noise(32, 32, 9).reshape(32, 32, 3, 3) > 0)
    x[0, 3, 6:8, 6:8] = 1e7  # In the middle of a tile, so that every window has some of it.
    found = winograd_session(weights, x, backend).run({"x": x})["y"]
    assert (np.abs(found - convolve(x, weights)) <= 1e-4 * convolve(np.abs(x), np.abs(weights))).all()


@pytest.mark.parametrize("backend", ["cpu", "opencl"])
def test_winograd_keeps_an_outlier_from_a_small_channel_beside_large_ones(backend):
    x, weights = noise(1, 16, 18, 18), noise(8, 16, 3, 3)
    x[0, 3, 5, 5] = 1e9
    weights[1::2] *= 1e9  # These channels outweigh the outlier, and do not read it.
    weights[1::2, 3] = 0
    found = winograd_session(weights, x, backend).run({"x": x})["y"]
    assert (np.abs(found - convolve(x, weights)) <= 1e-4 * convolve(np.abs(x), np.abs(weights))).all()


@pytest.mark.parametrize("value", [0.7, 1000.1, NO_DATA, np.finfo(F).max])
def test_a_constant_row_is_normalised_to_zeros(value):
    feed = {"x": np.full((2, 768), value, F)}
    nodes = [node("LayerNormalization", ["x", "scale"], ["y"], epsilon=1e-12)]
    assert not run(graph_model(nodes, feed, constants={"scale": np.ones(768, F)}), feed)[0].any()


@every_configuration
def test_adding_and_subtracting_a_huge_number_still_rounds_a_product(options):
    nodes = [node("MatMul", ["x", "w"], ["p"]), node("Add", ["p", "huge"], ["q"]), node("Sub", ["q", "huge"], ["y"])]
    feed = {"x": floats(0.4, 0.4, 0.4, 0.4)[None]}
    constants = {"w": np.ones((4, 1), F), "huge": floats(1.5 * 2**23)}
    assert run(graph_model(nodes, feed, constants=constants), feed, **options)[0].item() == 2


@every_configuration
@pytest.mark.parametrize("lasts", [[5], [5, 2]], ids=["one", "ragged"])
def test_group_query_attention_reads_no_cache_past_each_sequence(lasts, options):
    batch = len(lasts)
    feed = {name: noise(batch, 1, 16) + shift for shift, name in enumerate("qkv")}
    feed |= {"old_k": noise(batch, 2, 16, 8), "old_v": noise(batch, 2, 16, 8) * 2}
    feed |= {"lasts": np.array(lasts, np.int32), "total": np.array(6, np.int32)}
    attributes = {"domain": "com.microsoft", "num_heads": 2, "kv_num_heads": 2, "softcap": 30.0}
    model = graph_model([node("GroupQueryAttention", [*feed], ["y", "new_k", "new_v"], **attributes)], feed)
    expected = run_onnxruntime(model, feed)[0]
    for sequence, last in enumerate(lasts):
        feed["old_k"][sequence, :, last:] = feed["old_v"][sequence, :, last:] = np.nan
    np.testing.assert_allclose(run(model, feed, **options)[0], expected, atol=1e-5)


@every_configuration
@pytest.mark.parametrize("queries", [1, 8])
@pytest.mark.parametrize("hidden", [np.nan, np.inf, 3e38])
@pytest.mark.parametrize("fill", [-np.inf, np.finfo(F).min, -1e30])
def test_a_key_that_where_hides_may_hold_anything(fill, hidden, queries, options):
    feed = {"q": noise(1, 2, queries, 16), "k": noise(1, 2, 16, 8), "v": noise(1, 2, 8, 4), "mask": np.arange(8) > 0}
    weights = np.exp(feed["q"].astype(np.float64) @ feed["k"][..., 1:])
    expected = weights / weights.sum(-1, keepdims=True) @ feed["v"][:, :, 1:]
    feed["k"][..., 0] = hidden
    nodes = [
        node("MatMul", ["q", "k"], ["scores"]),
        node("Where", ["mask", "scores", "fill"], ["masked"]),
        node("Softmax", ["masked"], ["weights"]),
        node("MatMul", ["weights", "v"], ["y"]),
    ]
    [found] = run(graph_model(nodes, feed, constants={"fill": np.array(fill, F)}), feed, **options)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def masked_attention(steps, feed, constants, before=()):
    """Each step is ("Add", mask) or ("Where", visible, fill), and they are applied to the scores in order."""
    nodes = [*before, node("MatMul", ["q", "k"], ["s0"])]
    for index, (op_type, first, *fill) in enumerate(steps):
        nodes.append(node(op_type, [first, f"s{index}", *fill], [f"s{index + 1}"]))
    nodes += [node("Softmax", [f"s{len(steps)}"], ["weights"]), node("MatMul", ["weights", "v"], ["y"])]
    return graph_model(nodes, feed, constants=constants)


def plain_attention(steps, values):
    with np.errstate(all="ignore"):
        scores = values["q"] @ values["k"]
        for op_type, first, *fill in steps:
            scores = scores + values[first] if op_type == "Add" else np.where(values[first], scores, values[fill[0]])
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        return weights / weights.sum(-1, keepdims=True) @ values["v"]


def heads_with_first_key(value):
    feed = {"q": noise(1, 2, 8, 16), "k": noise(1, 2, 16, 8), "v": noise(1, 2, 8, 4)}
    feed["k"][..., 0] = value
    return feed


KEYS = np.arange(8)
FILL, ADD_A, ADD_B = ("Where", "visible", "fill"), ("Add", "a"), ("Add", "b")

# The steps, what the first key holds, the first visible key, the fill, and the added masks.
CLASHING_MASKS = {
    "lifts_the_fill": ([FILL, ADD_A], np.nan, 1, -1e20, {"a": np.full(8, 1e20, F)}),
    "as_low_as_a_later_fill": ([ADD_A, FILL], np.nan, 0, -1e30, {"a": F(-1e30) * (KEYS == 0)}),
    "as_low_as_an_earlier_fill": ([FILL, ADD_A], np.nan, 0, -1e30, {"a": F(-1e30) * (KEYS == 0)}),
    "cancels": ([ADD_A, ADD_B], 1, 0, 0, {"a": np.full(8, 1e20, F), "b": np.full(8, -1e20, F)}),
}


@every_configuration
@pytest.mark.parametrize("is_fed", [False, True], ids=["stored", "fed"])
@pytest.mark.parametrize("case", CLASHING_MASKS)
def test_masks_that_one_mask_cannot_stand_for_are_applied_in_turn(case, is_fed, options):
    steps, first_key, first_visible, fill, added = CLASHING_MASKS[case]
    feed = heads_with_first_key(first_key) | (added if is_fed else {})
    constants = {"visible": first_visible <= KEYS, "fill": np.array(fill, F)} | ({} if is_fed else added)
    [found] = run(masked_attention(steps, feed, constants), feed, **options)
    np.testing.assert_allclose(found, plain_attention(steps, feed | constants), atol=1e-5)


@pytest.mark.parametrize(
    ("steps", "fill", "penalty"),
    [
        ([FILL, ADD_A], np.finfo(F).min, -1e4),
        ([FILL, ADD_A], -np.inf, np.finfo(F).min),
        ([ADD_B, ADD_A, FILL], -1e9, -1e4),
        ([ADD_A, ADD_B], 0, np.finfo(F).min),
    ],
)
def test_masks_whose_bounds_are_known_are_still_fused(steps, fill, penalty):
    feed = heads_with_first_key(np.nan if FILL in steps else 1) | {"visible": KEYS > 0, "flags": KEYS != 3}
    constants = {"fill": np.array(fill, F), "one": np.array(1, F), "penalty": np.array(penalty, F), "b": noise(2, 8, 8)}
    padding_mask = [
        node("Cast", ["flags"], ["ones"], to=TensorProto.FLOAT),
        node("Sub", ["one", "ones"], ["is_padding"]),
        node("Mul", ["is_padding", "penalty"], ["a"]),
    ]
    model = masked_attention(steps, feed, constants, padding_mask)
    assert planned_operations(model).count("Attention") == 1
    expected = plain_attention(steps, feed | constants | {"a": F(penalty) * (KEYS == 3)})
    np.testing.assert_allclose(run(model, feed)[0], expected, atol=1e-5)


def test_a_causal_mask_and_a_padding_mask_of_integer_flags_are_fused_as_clip_writes_them():
    lowest = np.finfo(F).min
    feed = heads_with_first_key(1) | {"flags": (KEYS != 3).astype(np.int64)}
    constants = {"one": np.array(1, F), "lowest": np.array(lowest), "b": np.triu(np.full((8, 8), lowest), 1)}
    padding_mask = [
        node("Cast", ["flags"], ["ones"], to=TensorProto.FLOAT),
        node("Sub", ["one", "ones"], ["inverted"]),
        node("Cast", ["inverted"], ["is_padding"], to=TensorProto.BOOL),
        node("Where", ["is_padding", "lowest", "inverted"], ["a"]),
    ]
    model = masked_attention([ADD_B, ADD_A], feed, constants, padding_mask)
    assert planned_operations(model).count("Attention") == 1
    expected = plain_attention([ADD_B, ADD_A], feed | constants | {"a": lowest * (KEYS == 3)})
    np.testing.assert_allclose(run(model, feed)[0], expected, atol=1e-5)


@every_configuration
def test_no_data_markers_that_cancel_stay_finite_under_a_scale_that_shrinks(options):
    nodes = [node("Conv", ["x", "w"], ["edges"]), node("Mul", ["edges", "scale"], ["y"])]
    feed = {"x": np.full((1, 2, 3, 3), NO_DATA)}
    constants = {"w": floats(1, -1).reshape(1, 2, 1, 1), "scale": floats(0.5)}
    assert not run(graph_model(nodes, feed, constants=constants), feed, **options)[0].any()


TINY = np.array(1e-38, F)

# Each is added to a product of zeros.
SMALL_TERMS = {
    "number": ("Add", TINY),
    "bias": ("Add", np.full(8, TINY)),
    "residual": ("Add", np.full((3, 8), TINY)),
    "floor": ("Max", TINY),
}


@every_configuration
@pytest.mark.parametrize("term", SMALL_TERMS)
def test_a_denormal_after_a_product_keeps_its_logarithm_finite(term, options):
    op_type, tiny = SMALL_TERMS[term]
    nodes = [node("MatMul", ["x", "w"], ["p"]), node(op_type, ["p", "tiny"], ["q"]), node("Log", ["q"], ["y"])]
    feed = {"x": np.zeros((3, 8), F)}
    [found] = run(graph_model(nodes, feed, constants={"w": noise(8, 8), "tiny": tiny}), feed, **options)
    np.testing.assert_allclose(found, np.full((3, 8), np.log(1e-38)), rtol=1e-6)


PADS = {"pads": [1, 1, 1, 1]}

# The operator, its attributes, the shapes of its input, weights and output, and a method.
LAYERS = {
    "product": ("MatMul", {}, (29, 300), (300, 21), (29, 21), "gemm"),
    "one row": ("MatMul", {}, (1, 8), (8, 260), (1, 260), "gemm"),
    "indirect": ("Conv", PADS, (1, 8, 9, 10), (19, 8, 3, 3), (1, 19, 9, 10), "indirect_gemm"),
    "winograd": ("Conv", PADS, (1, 8, 9, 10), (19, 8, 3, 3), (1, 19, 9, 10), "winograd4"),
    "depthwise": ("Conv", {**PADS, "group": 19}, (1, 19, 9, 10), (19, 1, 3, 3), (1, 19, 9, 10), "depthwise"),
    "transposed": ("ConvTranspose", {"strides": [2, 2]}, (1, 8, 4, 5), (8, 19, 2, 2), (1, 19, 8, 10), "indirect_gemm"),
}


@pytest.mark.parametrize("order", ["Relu Add", "Add Relu", "Add"])
@pytest.mark.parametrize("layer", LAYERS)
def test_a_denormal_in_a_run_time_residual_keeps_its_logarithm_finite(layer, order):
    op_type, attributes, x_shape, weights_shape, y_shape, method = LAYERS[layer]
    # Few enough that most tiles have none, and in the first and the last place.
    p = np.abs(noise(*y_shape)) + F(1)
    p.ravel()[::401] = p.ravel()[-1] = TINY
    nodes = [node(op_type, ["x", "w"], ["t0"], **attributes)]
    for index, name in enumerate([*order.split(), "Log"]):
        nodes.append(node(name, [f"t{index}", "p"] if name == "Add" else [f"t{index}"], [f"t{index + 1}"]))
    nodes[-1].output[0] = "y"
    feed = {"x": np.zeros(x_shape, F), "p": p}
    session = session_of(graph_model(nodes, feed, constants={"w": noise(*weights_shape)}), methods={op_type: method})
    workloads = session.plan()["workloads"]
    assert method in [workload["method"].split(" + ")[0] for workload in workloads]
    assert "Add" not in [workload["op"] for workload in workloads]
    np.testing.assert_allclose(session.run(feed)["y"], np.log(p.astype(np.float64)), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("op_type", ["Sigmoid", "Softplus", "Softmax"])
def test_a_denormal_probability_has_a_logarithm(op_type):
    nodes = [node("MatMul", ["x", "w"], ["logits"]), node(op_type, ["logits"], ["p"]), node("Log", ["p"], ["y"])]
    feed = {"x": floats(0, -88, -90, -95)[None]}
    [found] = run(graph_model(nodes, feed, constants={"w": np.eye(4, dtype=F)}), feed)
    np.testing.assert_allclose(found[0, 1:], [-88, -90, -95], rtol=1e-5)


@every_configuration
@pytest.mark.parametrize(
    ("op_type", "weight", "factor"),
    [("Mul", 3e38, 4), ("Mul", 4, 3e38), ("Mul", 4, np.inf), ("Mul", 1e-10, 1e-30), ("Div", 4, 0), ("Div", 4, 1e-38)],
)
def test_a_scale_joins_the_weights_only_where_they_can_hold_it(op_type, weight, factor, options):
    x = floats(2**-10, 0, 0, 0) * F(1e30 if weight < 1 else 1)
    weights, factors = np.full((4, 2), weight, F), floats(factor, 1)
    nodes = [node("MatMul", ["x", "w"], ["p"]), node(op_type, ["p", "s"], ["y"])]
    feed = {"x": x[None]}
    [found] = run(graph_model(nodes, feed, constants={"w": weights, "s": factors}), feed, **options)
    with np.errstate(divide="ignore"):
        expected = (np.multiply if op_type == "Mul" else np.divide)(x @ weights, factors)
    np.testing.assert_allclose(found[0], expected, rtol=1e-6)


@pytest.mark.parametrize("backend", ["reference", "cpu", "opencl"])
def test_an_infinite_weight_of_a_transposed_convolution_reaches_only_its_outputs(backend):
    feed = {"x": floats(1, 2).reshape(1, 1, 2)}
    constants = {"w": floats(1, 1, np.inf).reshape(1, 1, 3)}
    model = graph_model([node("ConvTranspose", ["x", "w"], ["y"])], feed, constants=constants)
    np.testing.assert_array_equal(run(model, feed, backend=backend)[0].ravel(), [1, 3, np.inf, np.inf])


@pytest.mark.parametrize("method", ["tiles", "blocks"])
@pytest.mark.parametrize("outputs", [8, 9], ids=["whole vectors", "ragged"])
@pytest.mark.parametrize("weight", [np.inf, np.nan])
def test_a_transposed_convolution_keeps_a_weight_that_is_an_input_to_its_outputs(weight, outputs, method):
    feed = {"x": noise(2, 8, 4, 5), "w": noise(8, outputs, 3, 3)}
    feed["w"][5, outputs - 1, 2, 0] = weight
    model = graph_model([node("ConvTranspose", ["x", "w"], ["y"], strides=[2, 2], group=2)], feed)
    session = session_of(model, backend="opencl", strict=True, methods={"ConvTranspose": method})
    assert method in [workload["method"] for workload in session.plan()["workloads"]]
    [expected] = run(model, feed, backend="reference")
    assert (~np.isfinite(expected)).sum() == 2 * 4 * 5  # One output for each input pixel.
    np.testing.assert_allclose(session.run(feed)["y"], expected, atol=1e-5)


@every_configuration
def test_col2im_adds_a_nan_to_its_own_pixel_alone(options):
    feed = {"x": floats(1, 2, 3, np.nan, 5, 6).reshape(1, 2, 3)}
    constants = {"image": np.array([4]), "block": np.array([2])}
    model = graph_model([node("Col2Im", ["x", "image", "block"], ["y"])], feed, constants=constants)
    np.testing.assert_array_equal(run(model, feed, **options)[0].ravel(), [1, np.nan, 8, 6])


@every_configuration
def test_nan_is_quantized_to_the_zero_point_after_a_comparison(options):
    nodes = [
        node("DequantizeLinear", ["q", "scale", "zero"], ["real"]),
        node("Max", ["real", "x"], ["larger"]),
        node("QuantizeLinear", ["larger", "scale", "zero"], ["y"]),
        node("Sqrt", ["real"], ["root"]),
        node("Clip", ["root", "scale"], ["clipped"]),
        node("QuantizeLinear", ["clipped", "scale", "zero"], ["z"]),
    ]
    feed = {"q": np.array([9, 9, -4], np.int8), "x": floats(np.nan, 20, 1)}
    constants = {"scale": np.array(1, F), "zero": np.array(0, np.int8)}
    y, z = run(graph_model(nodes, feed, ["y", "z"], constants), feed, **options)
    assert (y.tolist(), z.tolist()) == ([0, 20, 1], [3, 3, 0])


@every_configuration
def test_a_denormal_scale_quantizes_alike_everywhere(options):
    feed = {"x": floats(0, 3, -7, 200) * F(2**-140)}
    constants = {"scale": np.array(2**-140, F), "zero": np.array(0, np.int8)}
    model = graph_model([node("QuantizeLinear", ["x", "scale", "zero"], ["y"])], feed, constants=constants)
    assert run(model, feed, **options)[0].tolist() == [0, 3, -7, 127]


@pytest.mark.parametrize("threads", [1, 4])
def test_the_hosts_rounding_direction_changes_nothing_and_is_kept(threads):
    upward = {"x86_64": 0x800, "aarch64": 0x400000}[platform.machine()]
    libm = ctypes.CDLL("libm.so.6")
    feed = {"x": noise(1 << 20) * 30}
    constants = {"a": np.array(0.1, F), "b": np.array(3, F), "zero": np.array(0, np.int8)}
    nodes = [node("Mul", ["a", "b"], ["scale"]), node("QuantizeLinear", ["x", "scale", "zero"], ["y"])]
    model = graph_model(nodes, feed, constants=constants)
    expected = np.clip(np.rint(feed["x"] / (F(0.1) * F(3))), -128, 127)
    assert libm.fesetround(upward) == 0
    try:
        session = session_of(model, threads=threads)
        first = session.run(feed)["y"]
        one, tiny = F(1), F(1e-10)
        assert one + tiny > one
    finally:
        libm.fesetround(0)
    np.testing.assert_array_equal(first, expected)
    np.testing.assert_array_equal(session.run(feed)["y"], expected)
