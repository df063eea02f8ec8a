"""Floats and integers of 8 bits or fewer, against the package ml_dtypes; and packed codes, against ONNX's reference."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx_writer import OneNode, assert_same, every_configuration, graph_model, noise, run, run_onnxruntime, session_of

import tercel

FLOATS = [
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float6_e2m3fn",
    "float6_e3m2fn",
    "float4_e2m1fn",
]
INTEGERS = ["int4", "uint4", "int2", "uint2"]


def dtype_of(name):
    return np.dtype(getattr(ml_dtypes, name))


def code_of(name):
    return helper.np_dtype_to_tensor_dtype(dtype_of(name))


def every_value(name):
    bits = (ml_dtypes.finfo if name.startswith("float") else ml_dtypes.iinfo)(dtype_of(name)).bits
    return np.arange(2**bits, dtype=np.uint8).view(dtype_of(name))


@pytest.mark.parametrize("name", [*FLOATS, "float8_e8m0fnu", *INTEGERS])
@pytest.mark.parametrize("form", ["input", "raw", "listed"])
def test_every_code_is_read_as_its_value(name, form):
    values = np.concatenate([every_value(name), every_value(name)[1:2]])  # An odd count leaves a byte half full.
    feeds = {"x": values} if form == "input" else {}
    model = graph_model([helper.make_node("Cast", ["x"], ["y"], to=TensorProto.FLOAT)], feeds, opset=28)
    if form == "raw":
        model.graph.initializer.append(numpy_helper.from_array(values, "x"))
    elif form == "listed":
        stored = model.graph.initializer.add(name="x", data_type=code_of(name), dims=values.shape)
        raw = numpy_helper.from_array(values).raw_data
        stored.int32_data.extend(values.view(np.uint8).tolist() if name.startswith("float6") else raw)
    assert_same(run(model, feeds), [values.astype(np.float32)], 0, 0)


@pytest.mark.parametrize("name", FLOATS)
def test_a_cast_rounds_ties_to_even_and_overflows_as_the_type_does(name):
    exact = np.unique(every_value(name).astype(np.float32))
    exact = exact[np.isfinite(exact)]
    ties = (exact[1:] + exact[:-1]) / 2
    x = np.concatenate([exact, ties, np.nextafter(ties, 1e9), np.nextafter(ties, -1e9), 1.1 * exact, [1e30, -np.inf]])
    x = x.astype(np.float32)
    unsaturated = OneNode("Cast", 28, x, to=code_of(name), saturate=0).run()
    assert_same([unsaturated], [x.astype(dtype_of(name)).astype(np.float32)], 0, 0)
    saturated = OneNode("Cast", 28, x, to=code_of(name)).run()
    assert_same([saturated], [x.clip(exact[0], exact[-1]).astype(dtype_of(name)).astype(np.float32)], 0, 0)


@pytest.mark.parametrize(
    ("mode", "saturate", "expected"),
    [
        ("up", 1, [2.0**-127, 1, 2, 2, 2.0**127, np.nan]),
        ("down", 1, [2.0**-127, 1, 1, 1, 2.0**127, np.nan]),
        ("nearest", 0, [np.nan, 1, 1, 2, np.nan, np.nan]),
    ],
)
def test_a_cast_to_a_power_of_two_rounds_as_it_is_told(mode, saturate, expected):
    x = np.float32([0, 1, 1.25, 1.5, np.inf, np.nan])
    y = OneNode("Cast", 24, x, to=TensorProto.FLOAT8E8M0, round_mode=mode, saturate=saturate).run()
    assert_same([y], [np.float32(expected)], 0, 0)


@every_configuration
def test_a_layer_with_float8_weights_and_activations_follows_onnx_runtime(options):
    constants = {
        "scale": np.float32(0.02),
        "zero": np.zeros((), ml_dtypes.float8_e4m3fn),
        "weights": (20 * noise(8, 5)).astype(ml_dtypes.float8_e4m3fn),
        "scales": np.abs(noise(5)),
    }
    nodes = [
        helper.make_node("QuantizeLinear", ["x", "scale", "zero"], ["codes"]),
        helper.make_node("Transpose", ["codes"], ["moved"]),
        helper.make_node("DequantizeLinear", ["moved", "scale", "zero"], ["rounded"]),
        helper.make_node("DequantizeLinear", ["weights", "scales"], ["matrix"]),
        helper.make_node("MatMul", ["rounded", "matrix"], ["y"]),
    ]
    feeds = {"x": 4 * noise(8, 3)}
    model = graph_model(nodes, feeds, constants=constants)
    assert_same(run(model, feeds, **options), run_onnxruntime(model, feeds), atol=1e-4)


def test_a_wider_input_is_rounded_to_a_narrow_float_and_must_fit_a_narrow_integer():
    def identity(name):
        return session_of(graph_model([helper.make_node("Identity", ["x"], ["y"])], {"x": np.zeros(2, dtype_of(name))}))

    assert identity("float8_e4m3fn").run({"x": np.float64([1.06, 1000])})["y"].tolist() == [1, 448]
    assert identity("int4").run({"x": np.int64([-8, 7])})["y"].tolist() == [-8, 7]
    with pytest.raises(tercel.InvalidArgumentError, match=r"input 'x'.*out of range"):
        identity("int4").run({"x": np.int64([0, 8])})


def test_a_float8s_bits_can_be_read_as_a_byte():
    values = every_value("float8_e4m3fn")
    assert_same([OneNode("BitCast", 26, values, to=TensorProto.UINT8).run()], [values.view(np.uint8)])


def assert_follows_the_reference(node):
    model, feeds = node.model_and_feeds()
    assert_same(run(model, feeds), ReferenceEvaluator(model).run(None, feeds), 1e-6, 0)


BLOCKS = {"q4_0": (32, 18), "q4_1": (32, 20), "q5_0": (32, 22), "q5_1": (32, 24), "q8_0": (32, 34), "q8_1": (32, 36)}
BLOCKS |= {
    "q2_k": (256, 84),
    "q3_k": (256, 110),
    "tq2_0": (256, 66),
    "iq4_xs": (256, 136),
    "q4_k": (256, 144),
    "q5_k": (256, 176),
    "q6_k": (256, 210),
    "q8_k": (256, 292),
    "iq4_nl": (32, 18),
    "mxfp4": (32, 17),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # Random scales overflow.
@pytest.mark.parametrize("name", BLOCKS)
def test_random_blocks_are_dequantized_as_the_reference_does(name):
    values, size = BLOCKS[name]
    payload = np.random.default_rng(size).integers(0, 256, 6 * size, np.uint8)
    assert_follows_the_reference(OneNode("DequantizePacked", 29, payload, format=f"gguf:{name}", shape=[3, 2 * values]))


def test_a_block_format_that_needs_a_codebook_is_refused_by_name():
    with pytest.raises(tercel.UnsupportedError, match="gguf:iq2_xxs"):
        OneNode("DequantizePacked", 29, np.zeros(66, np.uint8), format="gguf:iq2_xxs", shape=[256]).run()


@pytest.mark.parametrize("word", [TensorProto.UINT8, TensorProto.UINT32])
@pytest.mark.parametrize(("radix", "group"), [(2, 1), (16, 1), (128, 1), (256, 1), (3, 5), (3, 39), (255, 7), (7, 13)])
def test_codes_are_packed_as_the_reference_does_and_unpack_to_themselves(word, radix, group):
    codes = np.random.default_rng(radix).integers(0, radix, (2, 83, 3), np.uint8)
    settings = {"radix": radix, "group_size": group, "axis": 1}
    pack = OneNode("Pack", 29, codes, output_type=word, **settings)
    assert_follows_the_reference(pack)
    assert_same([OneNode("Unpack", 29, pack.run(), np.int64(83), **settings).run()], [codes])
