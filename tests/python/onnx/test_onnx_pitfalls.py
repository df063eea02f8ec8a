"""Kinds of fault that other engines have shipped."""

import gc

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx_writer import (
    OneNode,
    assert_same,
    every_configuration,
    floats,
    graph_model,
    ints,
    noise,
    parse,
    run,
    run_onnxruntime,
    session_of,
)

import tercel

pytestmark = every_configuration


def ones(*shape):
    return np.ones(shape, np.float32)


def test_an_average_does_not_count_what_overhangs_the_padding(options):
    window = {"kernel_shape": [7], "strides": [3], "pads": [3, 3], "ceil_mode": 1, "count_include_pad": 1}
    pool = OneNode("AveragePool", 19, ones(1, 1, 9), **window)
    assert_same([pool.run(**options).ravel()], [floats(4 / 7, 1, 6 / 7, 3 / 6)])


@pytest.mark.parametrize("op_type", ["MaxPool", "AveragePool", "LpPool"])
def test_a_window_that_starts_in_the_end_padding_is_dropped(op_type, options):
    pool = OneNode(op_type, 19, ones(1, 1, 9, 9), kernel_shape=[4, 4], strides=[4, 4], pads=[2] * 4, ceil_mode=1)
    assert pool.run(**options).shape == (1, 1, 3, 3)


def test_a_zero_pad_takes_part_in_the_max_pool_after_it(options):
    model = parse("""g (float[1,1,5,5] x) => (float[1,1,5,5] y) <int64[8] pads = {0,0,1,1,0,0,1,1}> {
        padded = Pad(x, pads)
        y = MaxPool<kernel_shape = [3,3]>(padded)
    }""")
    expected = np.pad(-ones(3, 3), 1)[None, None]
    assert_same(run(model, {"x": -ones(1, 1, 5, 5)}, **options), [expected])


def test_same_padding_allows_for_dilation(options):
    x, weights = noise(1, 2, 16, 16), noise(3, 2, 3, 3)
    same = OneNode("Conv", 11, x, weights, dilations=[2, 2], auto_pad="SAME_UPPER")
    explicit = OneNode("Conv", 11, x, weights, dilations=[2, 2], pads=[2] * 4)
    assert_same([same.run(**options)], run_onnxruntime(*explicit.model_and_feeds()))


def test_output_padding_extends_a_transposed_convolution(options):
    window = {"strides": [2, 2], "pads": [1] * 4, "output_padding": [1, 1]}
    case = OneNode("ConvTranspose", 11, noise(1, 2, 28, 28), noise(2, 3, 3, 3), **window)
    y = case.run(**options)
    assert y.shape == (1, 3, 56, 56)
    assert_same([y], run_onnxruntime(*case.model_and_feeds()))


@pytest.mark.parametrize(("weights", "dilation"), [((8, 1, 3, 3), 2), ((16, 1, 3, 3), 1), ((8, 1, 5, 1), 1)])
def test_an_unusual_depthwise_convolution_takes_no_wrong_fast_path(weights, dilation, options):
    case = OneNode("Conv", 11, noise(1, 8, 9, 9), noise(*weights), group=8, dilations=[dilation] * 2, pads=[1] * 4)
    assert_same([case.run(**options)], run_onnxruntime(*case.model_and_feeds()))


def test_resize_samples_with_the_scale_given_and_not_the_ratio_of_sizes(options):
    ramp = np.tile(floats(0, 1, 2), (1, 1, 3, 1))
    y = OneNode("Resize", 13, ramp, None, floats(1, 1, 2.5, 2.5), mode="linear").run(**options)
    positions = np.clip((np.arange(7, dtype=np.float32) + 0.5) / 2.5 - 0.5, 0, 2)
    assert_same([y], [np.tile(positions, (1, 1, 7, 1))])


@pytest.mark.parametrize(("opset", "share"), [(11, 1 / 12), (13, 1 / 4)])
def test_the_axes_of_softmax_depend_on_the_opset(opset, share, options):
    assert_same([OneNode("Softmax", opset, 0 * ones(2, 3, 4)).run(**options)], [share * ones(2, 3, 4)])


def test_empty_tensors_are_computed_on(options):
    assert_same([OneNode("ReduceSum", 13, floats()).run(**options)], [floats(0)])
    assert OneNode("MatMul", 13, ones(1, 0, 8), ones(8, 4)).run(**options).shape == (1, 0, 4)


def test_an_empty_optional_input_is_absent(options):
    y = OneNode("Resize", 11, floats([[[1, 2]]]), floats(), floats(), ints(1, 1, 1, 4)).run(**options)
    assert_same([y], [floats([[[1, 1, 2, 2]]])])


def test_wide_integers_do_not_pass_through_floats(options):
    assert_same([OneNode("Div", 14, ints(2**40), ints(11)).run(**options)], [ints(99_955_602_525)])


def test_weights_may_come_from_another_operator(options):
    nodes = [helper.make_node("Tanh", ["raw"], ["w"]), helper.make_node("Conv", ["x", "w"], ["y"])]
    feeds = {"x": noise(1, 3, 5, 5)}
    model = graph_model(nodes, feeds, constants={"raw": noise(4, 3, 3, 3)})
    assert_same(run(model, feeds, **options), run_onnxruntime(model, feeds))


@pytest.mark.parametrize("order", [1, -1])
def test_a_tensor_survives_while_a_view_of_it_is_still_to_be_read(order, options):
    readers = ["sum = Add(t, x)", "squashed = Sigmoid(flat)"][::order]
    model = parse(f"""g (float[2,3] x) => (float[2,3] sum, float[6] squashed) <int64[1] shape = {{6}}> {{
        t = Neg(x)
        flat = Reshape(t, shape)
        {" ".join(readers)}
    }}""")
    x = noise(2, 3)
    assert_same(run(model, {"x": x}, **options), [0 * x, 1 / (1 + np.exp(x.ravel()))])


def test_concatenations_of_constants_and_of_outputs_are_right_on_every_run(options):
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["part"]),
        helper.make_node("Concat", ["fixed", "part"], ["joined"], axis=1),
        helper.make_node("Conv", ["joined", "v"], ["y"]),
    ]
    constants = {"w": noise(3, 2, 1, 1), "fixed": noise(1, 5, 4, 4), "v": noise(2, 8, 3, 3)}
    model = graph_model(nodes, {"x": noise(1, 2, 4, 4)}, ["part", "y"], constants)
    session = session_of(model, **options)
    for factor in (1, -2):
        feeds = {"x": factor * noise(1, 2, 4, 4)}
        assert_same(list(session.run(feeds).values()), run_onnxruntime(model, feeds))


@pytest.mark.parametrize(("op_type", "shape"), [("Conv", (4, 3, 3, 3)), ("MatMul", (5, 4))])
def test_weights_that_are_an_input_are_read_on_every_run(op_type, shape, options):
    model, feeds = OneNode(op_type, 13, noise(1, 3, 5, 5), noise(*shape)).model_and_feeds(fed=2)
    session = session_of(model, **options)
    (expected,) = run_onnxruntime(model, feeds)
    assert_same([session.run(feeds)["y0"]], [expected])
    assert_same([session.run(feeds | {"x1": 2 * feeds["x1"]})["y0"]], [2 * expected])


def test_one_session_takes_a_changing_batch(options):
    model = parse("g (float[N,3] x) => (float[N] y) { y = ReduceSum<axes = [1], keepdims = 0>(x) }", opset=11)
    session = session_of(model, **options)
    for batch in (8, 1, 5, 8):
        assert_same([session.run({"x": ones(batch, 3)})["y"]], [3 * ones(batch)])


def test_an_output_that_is_an_input_has_memory_of_its_own(options):
    session = session_of(parse("g (float[3] x) => (float[3] x, float[3] y) { y = Identity(x) }"), **options)
    x = floats(1, 2, 3)
    first = session.run({"x": x})
    x[:] = 0
    del x
    gc.collect()
    session.run({"x": floats(7, 8, 9)})
    assert_same([first["x"], first["y"]], [floats(1, 2, 3)] * 2)


def test_a_maximum_keeps_a_nan_at_any_position(options):
    session = session_of(parse("g (float[N,N] x) => (float[N,1] y) { y = ReduceMax<axes = [1]>(x) }", 13), **options)
    for count in range(1, 34):
        x = ones(count, count)
        np.fill_diagonal(x, np.nan)
        assert np.isnan(session.run({"x": x})["y"]).all()


def test_exponentials_do_not_overflow(options):
    assert_same([OneNode("Sigmoid", 13, floats(-110)).run(**options)], [floats(0)])
    assert_same([OneNode("Gelu", 20, floats(10.6), approximate="tanh").run(**options)], [floats(10.6)])
    assert_same([OneNode("Softmax", 13, floats(3, -np.inf, 3)).run(**options)], [floats(0.5, 0, 0.5)])
    assert_same([OneNode("Softplus", 13, floats(200)).run(**options)], [floats(200)])


def test_variance_is_right_far_from_zero(options):
    y = OneNode("LayerNormalization", 17, floats(40000, 40001, 40002, 40003), ones(4)).run(**options)
    assert_same([y], [floats(-1.342, -0.447, 0.447, 1.342)], atol=1e-3)


def test_unpooling_counts_its_indices_in_the_output_shape(options):
    case = OneNode("MaxUnpool", 22, floats([[[7]]]), ints([[[8]]]), ints(1, 1, 3, 3), kernel_shape=[2, 2])
    assert_same([case.run(**options).ravel()], [floats(*[0] * 8, 7)])


def test_a_tensor_of_zeros_is_quantized_with_a_scale_of_one(options):
    outputs = run(*OneNode("DynamicQuantizeLinear", 11, floats(0, 0), outputs=3).model_and_feeds(), **options)
    assert [output.tolist() for output in outputs] == [[0, 0], 1, 0]


def test_an_old_batch_normalization_with_outputs_for_statistics_uses_those_of_the_batch(options):
    case = OneNode("BatchNormalization", 9, noise(2, 3, 4), ones(3), noise(3), 0 * ones(3), ones(3), outputs=5)
    model, feeds = case.model_and_feeds()
    for read in (3, 1):
        del model.graph.output[read:]
        assert_same(run(model, feeds, **options), run_onnxruntime(model, feeds))


def test_mean_variance_normalization_adds_its_epsilon_after_the_root(options):
    y = OneNode("MeanVarianceNormalization", 13, floats(-1e-9, 1e-9), axes=[0]).run(**options)
    assert_same([y], [floats(-0.5, 0.5)])


def test_a_zero_remainder_has_the_sign_of_the_divisor(options):
    y = OneNode("Mod", 28, floats(4, -4, 0), floats(-2, 2, -1)).run(**options)
    assert np.signbit(y).tolist() == [True, False, True]


def test_a_scattered_mean_of_integers_rounds_down_and_does_not_overflow(options):
    top = 2**63 - 1
    case = OneNode("ScatterElements", 29, ints(top, -2, 5), ints(0, 0, 1), ints(top, top - 1, -1), reduction="mean")
    assert_same([case.run(**options)], [ints(top - 1, -2, 5)])


@pytest.mark.parametrize(("op_type", "function"), [("Log1p", np.log1p), ("Expm1", np.expm1)])
def test_a_small_argument_is_not_lost_beside_one(op_type, function, options):
    x = np.float32(np.outer([1, -1], np.geomspace(1e-12, 0.99, 200)))
    assert_same([OneNode(op_type, 29, x).run(**options)], [function(x)], rtol=1e-5, atol=0)


# The same kinds of fault, in other operators.

WIDE = 2**53 + 1  # The first integer that a double lacks.


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        (OneNode("Add", 14, ints(WIDE), ints(2)), ints(WIDE + 2)),
        (OneNode("Mul", 14, ints(WIDE), ints(3)), ints(3 * WIDE)),
        (OneNode("Mod", 13, ints(WIDE), ints(10)), ints(WIDE % 10)),
        (OneNode("Pow", 15, ints(3), ints(39)), ints(3**39)),
        (OneNode("Abs", 13, ints(-WIDE)), ints(WIDE)),
        (OneNode("Relu", 14, ints(WIDE)), ints(WIDE)),
        (OneNode("Max", 13, ints(WIDE), ints(WIDE - 1)), ints(WIDE)),
        (OneNode("Clip", 13, ints(0), np.int64(WIDE)), ints(WIDE)),
        (OneNode("Greater", 13, ints(WIDE), ints(WIDE - 1)), np.array([True])),
        (OneNode("ArgMax", 13, ints(WIDE - 1, WIDE)), ints(1)),
        (OneNode("TopK", 11, ints(WIDE - 1, WIDE), ints(1), outputs=2), ints(WIDE)),
        (OneNode("Unique", 11, ints(WIDE, WIDE - 1)), ints(WIDE - 1, WIDE)),
        (OneNode("ReduceSum", 13, ints(WIDE, 2)), ints(WIDE + 2)),
        (OneNode("ReduceMax", 13, ints(WIDE - 1, WIDE)), ints(WIDE)),
        (OneNode("ReduceMean", 13, ints(WIDE, WIDE)), ints(WIDE)),
        (OneNode("CumSum", 14, ints(WIDE, 2), np.int64(0)), ints(WIDE, WIDE + 2)),
        (OneNode("MatMul", 13, ints([WIDE]), ints([1])), ints([WIDE])),
        (OneNode("Pad", 13, ints(1), ints(0, 1), np.int64(WIDE)), ints(1, WIDE)),
        (OneNode("Range", 11, np.int64(WIDE), np.int64(WIDE + 3), np.int64(2)), ints(WIDE, WIDE + 2)),
        (OneNode("OneHot", 11, ints(1), np.int64(2), ints(WIDE, WIDE + 2)), ints([WIDE, WIDE + 2])),
        (OneNode("ScatterND", 18, ints(WIDE), ints([0]), ints(2), reduction="add"), ints(WIDE + 2)),
        (OneNode("Cast", 13, ints(WIDE), to=TensorProto.UINT64), np.array([WIDE], np.uint64)),
    ],
    ids=lambda value: str(value) if isinstance(value, OneNode) else "",
)
def test_no_operator_rounds_a_wide_integer(case, expected, options):
    assert_same([case.run(**options)], [expected])


@pytest.mark.parametrize(
    ("op_type", "others", "attributes"),
    [
        ("Max", [floats(0)], {}),
        ("Min", [floats(0)], {}),
        ("Relu", [], {}),
        ("Clip", [np.float32(0), np.float32(6)], {}),
        ("LeakyRelu", [], {}),
        ("HardSigmoid", [], {}),
        ("Sigmoid", [], {}),
        ("Tanh", [], {}),
        ("Exp", [], {}),
        ("Erf", [], {}),
        ("Softmax", [], {}),
        ("ReduceMin", [], {"axes": [2]}),
        ("GlobalMaxPool", [], {}),
        ("MaxPool", [], {"kernel_shape": [33]}),
    ],
)
def test_no_operator_loses_a_nan(op_type, others, attributes, options):
    x = np.where(np.eye(33, dtype=bool), np.float32("nan"), noise(1, 33, 33))
    assert np.isnan(OneNode(op_type, 17, x, *others, **attributes).run(**options)).any(axis=2).all()


@pytest.mark.parametrize(
    ("op_type", "expected"),
    [
        ("Tanh", [-1, 1]),
        ("Elu", [-1, 200]),
        ("Celu", [-1, 200]),
        ("Mish", [0, 200]),
        ("Gelu", [0, 200]),
        ("LogSoftmax", [-400, 0]),
        ("ReduceLogSumExp", [200]),
    ],
)
def test_no_operator_overflows_in_an_exponential(op_type, expected, options):
    assert_same([OneNode(op_type, 20, floats(-200, 200)).run(**options)], [floats(*expected)])


@pytest.mark.parametrize(
    ("op_type", "others", "attributes"),
    [
        ("InstanceNormalization", [ones(1), 0 * ones(1)], {}),
        ("GroupNormalization", [ones(1), 0 * ones(1)], {"num_groups": 1}),
        ("MeanVarianceNormalization", [], {"axes": [2]}),
    ],
)
def test_every_variance_is_right_far_from_zero(op_type, others, attributes, options):
    y = OneNode(op_type, 21, floats([[40000, 40001, 40002, 40003]]), *others, **attributes).run(**options)
    assert_same([y.ravel()], [floats(-1.342, -0.447, 0.447, 1.342)], atol=1e-3)


PADDED_IMAGE, PADDED_FILTERS = noise(1, 2, 5, 5), noise(2, 2, 2, 3)


def padded(op_type, **attributes):
    weights = [PADDED_FILTERS] if op_type.startswith("Conv") else []
    return OneNode(op_type, 19, PADDED_IMAGE, *weights, kernel_shape=[2, 3], **attributes)


@pytest.mark.parametrize("op_type", ["Conv", "ConvTranspose", "MaxPool", "AveragePool", "LpPool"])
def test_pads_beside_auto_pad_must_be_zero_or_the_same_padding(op_type, options):
    expected = run_onnxruntime(*padded(op_type, auto_pad="SAME_UPPER").model_and_feeds())
    for pads in ([0, 1, 1, 1], [0, 0, 0, 0]):
        assert_same([padded(op_type, auto_pad="SAME_UPPER", pads=pads).run(**options)], expected)
    for auto_pad, implied in (("SAME_LOWER", "1,1,0,1"), ("VALID", "0,0,0,0")):
        with pytest.raises(tercel.Error, match=rf"'pads' is \[0,1,1,1\].*'auto_pad' is '{auto_pad}'.*\[{implied}\]"):
            padded(op_type, auto_pad=auto_pad, pads=[0, 1, 1, 1]).run(**options)


def test_split_beside_num_outputs_must_give_the_same_parts(options):
    x = noise(5)
    assert_same(
        run(*OneNode("Split", 18, x, ints(3, 2), num_outputs=2, outputs=2).model_and_feeds(), **options), [x[:3], x[3:]]
    )
    with pytest.raises(tercel.Error, match=r"'split' is \[1,4\].*'num_outputs' makes parts of \[3,2\]"):
        OneNode("Split", 18, x, ints(1, 4), num_outputs=2, outputs=2).run(**options)
