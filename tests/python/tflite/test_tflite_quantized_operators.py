"""Single quantized operators on seeded random data, a third of which is at the ends of its type."""

import zlib

import numpy as np
import pytest
from tflite_quantizer import Quantized, one_operator, quantize, real_answer, run_reference_kernels
from tflite_writer import BACKENDS, Activation, convolution_options, i32, pool_options, table

import tercel

SEEDS = range(4)


class Draw:
    """Operands as the converter writes them for a scheme."""

    def __init__(self, scheme, *seed):
        self.rng = np.random.default_rng(seed)
        self.scheme = scheme
        self.dtype = np.dtype("int8" if scheme == "int4" else scheme)
        self.limits = np.iinfo(self.dtype)

    def integers(self, shape, low, high, dtype):
        values = self.rng.integers(low, high, shape, endpoint=True)
        return np.where(self.rng.random(shape) < 1 / 3, self.rng.choice([low, high], shape), values).astype(dtype)

    def data(self, *shape, like=None, fed=True):
        low, high = self.limits.min, self.limits.max
        scale = self.rng.uniform(4, 12) / (high - low)
        zero_point = 0 if self.scheme == "int16" else int(self.integers((), low, high, int))
        if like:
            scale, zero_point = like.scale, like.zero_point
        return Quantized(self.integers(shape, low, high, self.dtype), scale, zero_point, fed=fed)

    def positive(self, *shape):
        x = self.data(*shape)
        x.zero_point = 0 if self.scheme == "int16" else self.limits.min
        x.values = self.integers(shape, x.zero_point + 1, self.limits.max, self.dtype)
        return x

    def weights_and_bias(self, x, *shape, axis=0):
        if self.scheme == "uint8":
            weights = self.data(*shape, fed=False)
        else:
            low, high, bits = (-8, 7, 4) if self.scheme == "int4" else (-127, 127, 0)
            scales = self.rng.uniform(0.2, 1, shape[axis]) / high
            weights = Quantized(self.integers(shape, low, high, np.int8), scales, axis=axis, bits=bits)
        bias_scale = np.float32(x.scale) * np.float32(weights.scale)
        bias = self.rng.uniform(-2, 2, shape[axis]) / bias_scale
        return weights, Quantized(bias.astype(np.int64 if self.scheme == "int16" else np.int32), bias_scale)

    def activation(self):
        return self.rng.choice([Activation.NONE, Activation.RELU, Activation.RELU6, Activation.RELU_N1_TO_1])

    def size(self, low, high):
        return int(self.rng.integers(low, high, endpoint=True))

    def window(self):
        stride = (self.size(1, 2), self.size(1, 2))
        return {"padding": self.size(0, 1), "stride": stride, "fused_activation_function": self.activation()}

    def output(self, reals):
        """A scale and zero point under which the largest results saturate."""
        low, high = 0.9 * min(reals.min(), 0), 0.9 * max(reals.max(), 0.1)
        if self.scheme == "int16":
            return max(-low, high) / self.limits.max, 0
        scale = (high - low) / 255
        return scale, self.limits.min + round(-low / scale)


# Each of these gives the operands, the options, and the output's scale and zero point where LiteRT prescribes them.


def convolution(draw):
    x = draw.data(2, 7, 9, draw.size(1, 20))
    layer = draw.weights_and_bias(x, draw.size(2, 35), draw.size(1, 3), draw.size(1, 3), x.values.shape[3])
    return [x, *layer], convolution_options(dilation=(draw.size(1, 2), 1), **draw.window()), None


def depthwise(draw):
    x, multiplier = draw.data(1, 8, 7, draw.size(2, 35)), draw.size(1, 2)
    layer = draw.weights_and_bias(x, 1, 3, 3, x.values.shape[3] * multiplier, axis=3)
    return (
        [x, *layer],
        convolution_options("DepthwiseConv2DOptions", depth_multiplier=multiplier, **draw.window()),
        None,
    )


def transposed(draw):
    x = draw.data(1, 4, 5, draw.size(1, 9))
    weights, bias = draw.weights_and_bias(x, 6, 3, draw.size(2, 4), x.values.shape[3])
    options = convolution_options("TransposeConvOptions", stride=(2, 2), fused_activation_function=draw.activation())
    return [i32([1, 8, 10, 6]), weights, x, bias], options, None


def fully_connected(draw):
    depth = 2 * draw.size(1, 40)
    x = draw.data(3, 2, depth)
    options = table("FullyConnectedOptions", fused_activation_function=draw.activation(), keep_num_dims=draw.size(0, 1))
    return [x, *draw.weights_and_bias(x, draw.size(2, 35), depth)], options, None


def batch_matmul(draw):
    adj_x, adj_y, depth = draw.size(0, 1), draw.size(0, 1), draw.size(1, 40)
    x, y = draw.data(2, 3, *((depth, 5) if adj_x else (5, depth))), draw.data(3, *((7, depth) if adj_y else (depth, 7)))
    return [x, y], table("BatchMatMulOptions", adj_x=adj_x, adj_y=adj_y), None


def arithmetic(kind, **fields):
    def make(draw):
        other = draw.data(*(2, 5, 19)[draw.size(0, 2) :], fed=draw.size(0, 1))
        return [draw.data(2, 5, 19), other], table(kind, fused_activation_function=draw.activation(), **fields), None

    return make


def pool(draw):
    x = draw.data(2, 7, 8, 19)
    return [x], pool_options((draw.size(2, 4), 3), **draw.window()), (x.scale, x.zero_point)


def reduction(draw):
    axes = [[1, 2], [3], [0, 2]][draw.size(0, 2)]
    return [draw.data(2, 5, 7, 19), i32(axes)], table("ReducerOptions", keep_dims=draw.size(0, 1)), None


def resize(kind):
    def make(draw):
        x, mode = draw.data(1, 5, 6, 9), draw.size(0, 2)
        options = table(kind, align_corners=mode == 1, half_pixel_centers=mode == 2)
        return [x, i32([draw.size(3, 14), draw.size(7, 14)])], options, (x.scale, x.zero_point)

    return make


def concatenation(draw):
    x = draw.data(2, 3, 5)
    other = draw.data(2, 3, 18, like=None if draw.scheme == "uint8" else x)  # LiteRT rescales only uint8.
    return [x, other], table("ConcatenationOptions", axis=-1), (x.scale, x.zero_point)


def pad(draw):
    x = draw.data(1, 3, 4, 5)
    return [x, i32([[0, 0], [1, 2], [2, 0], [0, 1]])], None, (x.scale, x.zero_point)


def probabilities(draw):
    return (2.0**-15, 0) if draw.scheme == "int16" else (2.0**-8, draw.limits.min)


def softmax(draw):
    options = table("SoftmaxOptions", beta=[1.0, 0.5, 2.0][draw.size(0, 2)])
    return [draw.data(5, draw.size(2, 40))], options, probabilities(draw)


def logistic(draw):
    return [draw.data(3, 200)], None, probabilities(draw)


def tanh(draw):
    output = (2.0**-15, 0) if draw.scheme == "int16" else (2.0**-7, draw.limits.min + 128)
    return [draw.data(3, 200)], None, output


def function(options=None):
    return lambda draw: ([draw.data(3, 200)], options, None)


def function_of_positives(draw):
    return [draw.positive(3, 200)], None, None


SIGNED = ["int8", "int16"]
ALL = [*SIGNED, "uint8"]
OPERATORS = {
    "CONV_2D": (convolution, [*ALL, "int4"]),
    "DEPTHWISE_CONV_2D": (depthwise, [*ALL, "int4"]),
    "TRANSPOSE_CONV": (transposed, ALL),
    "FULLY_CONNECTED": (fully_connected, [*ALL, "int4"]),
    "BATCH_MATMUL": (batch_matmul, SIGNED),
    "ADD": (arithmetic("AddOptions", pot_scale_int16=False), ALL),
    "SUB": (arithmetic("SubOptions", pot_scale_int16=False), ALL),
    "MUL": (arithmetic("MulOptions"), ALL),
    "AVERAGE_POOL_2D": (pool, ALL),
    "MAX_POOL_2D": (pool, ALL),
    "MEAN": (reduction, ALL),
    "SUM": (reduction, ALL),
    "RESIZE_BILINEAR": (resize("ResizeBilinearOptions"), ALL),
    "RESIZE_NEAREST_NEIGHBOR": (resize("ResizeNearestNeighborOptions"), ALL),
    "CONCATENATION": (concatenation, ALL),
    "PAD": (pad, ALL),
    "SOFTMAX": (softmax, ALL),
    "LOGISTIC": (logistic, ALL),
    "TANH": (tanh, ALL),
    "RELU": (function(), ALL),
    "RELU6": (function(), ALL),
    "LEAKY_RELU": (function(table("LeakyReluOptions", alpha=0.2)), ALL),
    "HARD_SWISH": (function(), ["int8", "uint8"]),
    "GELU": (function(table("GeluOptions")), ["int8", "uint8"]),
    "ELU": (function(), ["int8"]),
    "ABS": (function(), SIGNED),
    "EXP": (function(), SIGNED),
    "LOG": (function_of_positives, SIGNED),
    "RSQRT": (function_of_positives, SIGNED),
}
CASES = [(name, scheme) for name, (_, schemes) in OPERATORS.items() for scheme in schemes]

# LiteRT's own kernels for these are more than a step from the real answer.
INEXACT_IN_LITERT = {(name, "int16") for name in ("RESIZE_BILINEAR", "TANH", "EXP", "LOG", "RSQRT")}


def steps_apart(a, b):
    assert (a.dtype, a.shape) == (b.dtype, b.shape)
    return np.abs(a.astype(np.int64) - b).max()


def draw_case(name, scheme, seed):
    """The model, and its real answer in the output's integers."""
    draw = Draw(scheme, zlib.crc32(f"{name} {scheme}".encode()), seed)
    operands, options, output = OPERATORS[name][0](draw)
    reals = real_answer(name, operands, options)
    output = output or draw.output(reals)
    return one_operator(name, operands, options, draw.dtype, *output), quantize(reals, draw.dtype, *output)


@pytest.mark.parametrize(("name", "scheme"), CASES)
def test_operator_runs_on_integers_within_a_step_and_alike_on_each_backend(name, scheme):
    for seed in SEEDS:
        graph, exact = draw_case(name, scheme, seed)
        sessions = [tercel.Session(graph.to_bytes(), backend=backend) for backend in BACKENDS]
        first, *others = (session.run(graph.feeds)["y"] for session in sessions)
        np.testing.assert_array_equal(others, [first] * len(others))
        assert steps_apart(first, exact) <= 1
        if (name, scheme) not in INEXACT_IN_LITERT:
            assert steps_apart(first, run_reference_kernels(graph)[0]) <= 1
        for session in sessions:
            assert "Dequantize" not in [workload["op"] for workload in session.plan()["workloads"]]


@pytest.mark.parametrize(("name", "scheme"), CASES)
def test_operator_is_within_a_step_without_mutators(name, scheme):
    graph, exact = draw_case(name, scheme, seed=0)
    assert steps_apart(tercel.Session(graph.to_bytes(), disabled_mutators=["all"]).run(graph.feeds)["y"], exact) <= 1


@pytest.mark.parametrize("target", ALL)
@pytest.mark.parametrize("source", ALL)
def test_quantize_converts_between_integer_types(source, target):
    x, y = Draw(source, 1).data(300), Draw(target, 2).data(1)
    graph = one_operator("QUANTIZE", [x], None, y.values.dtype, y.scale, y.zero_point)
    session = tercel.Session(graph.to_bytes())
    assert steps_apart(session.run(graph.feeds)["y"], quantize(x.reals(), target, y.scale, y.zero_point)) <= 1
    assert len(session.plan()["workloads"]) == 1


@pytest.mark.parametrize(
    ("name", "options"),
    [("SQUARED_DIFFERENCE", None), ("MAXIMUM", None), ("PRELU", None), ("L2_NORMALIZATION", table("L2NormOptions"))],
)
def test_operator_with_no_integer_form_computes_on_the_reals(name, options):
    draw = Draw("int8", 3)
    operands = [draw.data(1, 2, 4, 9) for _ in range(1 if options else 2)]
    reals = real_answer(name, operands, options)
    graph = one_operator(name, operands, options, np.int8, *draw.output(reals))
    actual = tercel.Session(graph.to_bytes()).run(graph.feeds)["y"]
    assert steps_apart(actual, quantize(reals, np.int8, *draw.output(reals))) <= 1


@pytest.mark.parametrize("scheme", ["int8", "int4"])
@pytest.mark.parametrize("name", ["CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"])
def test_hybrid_convolution_computes_in_float_on_weights_dequantized_once(name, scheme):
    operands, options, _ = OPERATORS[name][0](Draw(scheme, 4))
    expected = real_answer(name, operands, options)
    x = next(x for x in operands if isinstance(x, Quantized) and x.fed)
    x.values, x.scale, operands[-1] = x.reals(), (), operands[-1].reals()
    graph = one_operator(name, operands, options)
    for backend in BACKENDS:
        session = tercel.Session(graph.to_bytes(), backend=backend)
        np.testing.assert_allclose(session.run(graph.feeds)["y"], expected, rtol=1e-4, atol=1e-4)
        assert "Dequantize" not in [workload["op"] for workload in session.plan()["workloads"]]
