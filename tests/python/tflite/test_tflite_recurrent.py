"""The LSTM and RNN family over several runs, in float, hybrid and integer form, against LiteRT."""

import contextlib
import itertools

import numpy as np
import pytest
from tflite_quantizer import Quantized, parameters, quantize
from tflite_writer import (
    Activation,
    Graph,
    assert_outputs,
    check_stream,
    floats,
    invoke,
    litert,
    run_litert,
    sessions,
    shuffled_runs,
    stream_litert,
    table,
)

import tercel
from tercel.litert import Interpreter

STEPS, BATCH, FEATURES, UNITS, PROJECTED = 5, 2, 6, 8, 4
ABSENT = -1
WEIGHT_SCALE = 2**-8


class Layer(Graph):
    """A model of one recurrent operator. Its weights have the same reals whatever their type."""

    def __init__(self, weight_type=np.float32):
        super().__init__()
        self.weight_type = weight_type
        self.seeds = itertools.count()

    def reals(self, *shape):
        return floats(*shape, low=-0.49, high=0.49, seed=next(self.seeds))

    def weights(self, *shape):
        steps = quantize(self.reals(*shape), np.int8, WEIGHT_SCALE, 0)
        if self.weight_type == np.float32:
            return self.constant(steps * np.float32(WEIGHT_SCALE))
        return self.constant(steps.view(self.weight_type), quantization=parameters(WEIGHT_SCALE))

    def sequence(self, time_major, seed=0):
        return self.input(floats(*((STEPS, BATCH) if time_major else (BATCH, STEPS)), FEATURES, seed=seed))

    def state(self, width):
        return self.tensor(shape=[BATCH, width], is_variable=True)

    def hidden(self, width):
        return self.state(width)

    def peephole(self):
        return self.weights(UNITS)

    def bias(self, width, kind):
        return self.constant(self.reals(width))

    def norm(self):
        return self.constant(self.reals(UNITS) + 1)

    def gates(self, parts, make, count=4):
        return [ABSENT if "coupled" in parts else make(), *(make() for _ in range(count - 1))]

    def lstm_weights(self, parts):
        width = PROJECTED if "projection" in parts else UNITS
        return [
            *self.gates(parts, lambda: self.weights(UNITS, FEATURES)),
            *self.gates(parts, lambda: self.weights(UNITS) if "diagonal" in parts else self.weights(UNITS, width)),
            *(self.gates(parts, self.peephole, 3) if "peepholes" in parts else [ABSENT] * 3),
            *self.gates(parts, lambda: self.bias(UNITS, "norm" if "norm" in parts else "gate")),
            self.weights(PROJECTED, UNITS) if "projection" in parts else ABSENT,
            self.bias(PROJECTED, "projection") if "bias" in parts else ABSENT,
        ]

    def lstm_state(self, parts):
        return [self.hidden(PROJECTED if "projection" in parts else UNITS), self.state(UNITS)]

    def one_way_lstm(self, parts):
        norms = self.gates(parts, self.norm) if "norm" in parts else [ABSENT] * 4
        return [*self.lstm_weights(parts), *self.lstm_state(parts), *norms]

    def rnn(self):
        return [self.weights(UNITS, FEATURES), self.weights(UNITS, UNITS), self.reals(UNITS), self.state(UNITS)]


def lstm_options(kind, parts, **fields):
    if "clip" in parts:
        fields.update(cell_clip=0.6, proj_clip=0.2)
    activation = Activation.RELU6 if "relu6" in parts else Activation.TANH
    return table(kind, fused_activation_function=activation, **fields)


def lstm(layer, parts):
    operands = [layer.input(floats(BATCH, FEATURES)), *layer.one_way_lstm(parts)]
    return layer.returns(layer.add("LSTM", operands, lstm_options("LSTMOptions", parts)))


def sequence_lstm(layer, parts):
    fields = {"time_major": "time_major" in parts, "diagonal_recurrent_tensors": "diagonal" in parts}
    operands = [layer.sequence(fields["time_major"]), *layer.one_way_lstm(parts)]
    options = lstm_options("UnidirectionalSequenceLSTMOptions", parts, **fields)
    return layer.returns(layer.add("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, options))


def both_ways(layer, name, parts, operands, auxiliary_weights, options):
    """A second sequence has weights of its own if it is auxiliary, and otherwise feeds the backward pass."""
    options.timeMajor, options.mergeOutputs = "time_major" in parts, "merge" in parts
    x = layer.sequence(options.timeMajor)
    second = layer.sequence(options.timeMajor, seed=1) if {"auxiliary", "stacked"} & set(parts) else ABSENT
    operands += [second, *(weights if "auxiliary" in parts else ABSENT for weights in auxiliary_weights)]
    return layer.returns(*layer.add(name, [x, *operands], options, [np.float32] * (1 if "merge" in parts else 2)))


def bidirectional_lstm(layer, parts):
    operands = [x for make in (layer.lstm_weights, layer.lstm_state) for _ in range(2) for x in make(parts)]
    auxiliary = [x for _ in range(2) for x in layer.gates(parts, lambda: layer.weights(UNITS, FEATURES))]
    options = lstm_options("BidirectionalSequenceLSTMOptions", parts)
    return both_ways(layer, "BIDIRECTIONAL_SEQUENCE_LSTM", parts, operands, auxiliary, options)


def rnn(layer, parts):
    options = table("RNNOptions", fused_activation_function=Activation.RELU if "relu" in parts else Activation.NONE)
    return layer.returns(layer.add("RNN", [layer.input(floats(BATCH, FEATURES)), *layer.rnn()], options))


def sequence_rnn(layer, parts):
    options = table("SequenceRNNOptions", fused_activation_function=Activation.TANH, time_major="time_major" in parts)
    operands = [layer.sequence(options.timeMajor), *layer.rnn()]
    return layer.returns(layer.add("UNIDIRECTIONAL_SEQUENCE_RNN", operands, options))


def bidirectional_rnn(layer, parts):
    options = table("BidirectionalSequenceRNNOptions", fused_activation_function=Activation.TANH)
    auxiliary = [layer.weights(UNITS, FEATURES) for _ in range(2)]
    return both_ways(layer, "BIDIRECTIONAL_SEQUENCE_RNN", parts, layer.rnn() + layer.rnn(), auxiliary, options)


def svdf(layer, parts):
    rank, memory = (2, 3) if "rank2" in parts else (1, 2)
    filters = UNITS * rank
    operands = [layer.input(floats(BATCH, FEATURES)), layer.weights(filters, FEATURES), layer.weights(filters, memory)]
    operands += [layer.reals(UNITS) if "bias" in parts else ABSENT, layer.state(filters * memory)]
    options = table("SVDFOptions", rank=rank, fused_activation_function=Activation.RELU)
    return layer.returns(layer.add("SVDF", operands, options))


LSTM_VARIANTS = ["", "coupled peepholes", "peepholes clip", "projection relu6", "projection bias clip"]
NORMALISED = ["norm", "norm coupled peepholes projection bias"]
TWO_WAY_VARIANTS = ["", "time_major merge", "time_major auxiliary", "auxiliary", "time_major stacked"]
CASES = [
    pytest.param(make, variant.split(), id=f"{make.__name__} {variant}")
    for make, variants in {
        lstm: LSTM_VARIANTS + NORMALISED,
        sequence_lstm: [*LSTM_VARIANTS, *NORMALISED, "time_major", "diagonal"],
        bidirectional_lstm: [*LSTM_VARIANTS[1:], *TWO_WAY_VARIANTS, "coupled auxiliary"],
        rnn: ["", "relu"],
        sequence_rnn: ["", "time_major"],
        bidirectional_rnn: [*TWO_WAY_VARIANTS, "merge"],
        svdf: ["", "rank2 bias"],
    }.items()
    for variant in variants
]


@pytest.mark.parametrize(("make", "parts"), CASES)
def test_float_layer_agrees_with_litert(make, parts):
    check_stream(make(Layer(), parts))


def test_merged_lstm_outputs_are_the_separate_ones_joined():
    """When it merges batch-major outputs, LiteRT misplaces the state of every sequence but the first."""
    separate = bidirectional_lstm(Layer(), [])
    runs = shuffled_runs(separate)
    expected = [[np.concatenate(outputs, 2)] for outputs in stream_litert(separate.to_bytes(), runs)]
    check_stream(bidirectional_lstm(Layer(), ["merge"]), runs, expected)


@pytest.mark.parametrize(("make", "parts"), CASES)
def test_hybrid_layer_is_the_float_one_with_its_weights_dequantized(make, parts):
    original = make(Layer(), parts)
    runs = shuffled_runs(original)
    expected = stream_litert(original.to_bytes(), runs)
    for weight_type in (np.int8, np.uint8):
        check_stream(make(Layer(weight_type), parts), runs, expected)


@pytest.mark.parametrize("weight_type", [np.int8, np.uint8])
@pytest.mark.parametrize("make", [lstm, sequence_lstm, bidirectional_lstm, rnn, sequence_rnn, bidirectional_rnn, svdf])
def test_hybrid_layer_is_close_to_litert_which_also_rounds_the_activations(make, weight_type):
    """LiteRT's hybrid two-way RNN agrees with its float one only on batch-major sequences."""
    graph = make(Layer(weight_type), ["peepholes", "merge"] + ["time_major"] * (make is not bidirectional_rnn))
    runs = shuffled_runs(graph)
    session = tercel.Session(graph.to_bytes())
    for feeds, wanted in zip(runs, stream_litert(graph.to_bytes(), runs), strict=True):
        np.testing.assert_allclose(list(session.run(feeds).values()), wanted, atol=0.03)


class IntegerLayer(Layer):
    """With the types and scales that the converter gives an integer LSTM."""

    INPUT, HIDDEN, CELL, NORM = (2**-6, 5), (2**-7, -3), 2**-12, 2**-14

    def __init__(self):
        super().__init__(np.int8)

    def input(self, values):
        return super().input(quantize(values, np.int8, *self.INPUT), quantization=parameters(*self.INPUT))

    def integers(self, reals, dtype, scale):
        return self.constant(quantize(reals, dtype, scale, 0), quantization=parameters(scale))

    def state(self, width):
        return self.tensor(np.int16, [BATCH, width], is_variable=True, quantization=parameters(self.CELL))

    def hidden(self, width):
        return self.tensor(np.int8, [BATCH, width], is_variable=True, quantization=parameters(*self.HIDDEN))

    def peephole(self):
        return self.integers(self.reals(UNITS), np.int16, 2**-15)

    def bias(self, width, kind):
        scale = {"gate": self.INPUT[0] * WEIGHT_SCALE, "projection": self.HIDDEN[0] * WEIGHT_SCALE}
        return self.integers(self.reals(width), np.int32, scale.get(kind, self.NORM * 2**-10))

    def norm(self):
        return self.integers(self.reals(UNITS) + 1, np.int16, self.NORM)

    def add(self, name, operands, options):
        y = super().add(name, operands, options, self.tensor(np.int8, quantization=parameters(*self.HIDDEN)))
        sums = [self.tensor(np.int16, [0], quantization=parameters(2**-12)) for _ in range(4)]
        unprojected = self.tensor(np.int8, [0], quantization=parameters(*self.HIDDEN))
        self.table.operators[-1].intermediates = [*sums, unprojected] if "LSTM" in name else []
        return y


def assert_within_a_step(graph, runs, expected=None):
    model = graph.to_bytes()
    expected = expected or stream_litert(model, runs)
    assert np.ptp(np.array(expected, int)) > 50
    for session in sessions(model):
        for feeds, [wanted] in zip(runs, expected, strict=True):
            [actual] = session.run(feeds).values()
            assert actual.dtype == wanted.dtype
            np.testing.assert_allclose(actual.astype(int), wanted.astype(int), rtol=0, atol=1)


INTEGER_VARIANTS = [
    "",
    "coupled peepholes",
    "peepholes clip",
    "projection bias",
    "norm peepholes",
    "norm coupled projection bias",
]


@pytest.mark.parametrize("make", [lstm, sequence_lstm])
@pytest.mark.parametrize("variant", INTEGER_VARIANTS)
def test_integer_lstm_stays_within_a_step_of_litert(make, variant):
    graph = make(IntegerLayer(), variant.split())
    assert_within_a_step(graph, shuffled_runs(graph, 6))


@pytest.mark.parametrize("make", [lstm, sequence_lstm])
@pytest.mark.parametrize("variant", INTEGER_VARIANTS)
@pytest.mark.parametrize("hidden", [IntegerLayer.HIDDEN, (2**-9, -30)], ids=["wide", "saturating"])
@pytest.mark.parametrize("input_scale", [2**-6, 2**-3, 2**-1])
def test_integer_lstm_does_not_drift_from_litert_on_loud_input(make, variant, hidden, input_scale):
    """docs/quantization.md gives these distances. On the larger input scales, most gates' sums saturate."""
    layer = IntegerLayer()
    layer.INPUT, layer.HIDDEN = (input_scale, 5), hidden
    model = make(layer, variant.split()).to_bytes()
    rng = np.random.default_rng(0)
    runs = [{name: rng.integers(-128, 128, x.shape, np.int8) for name, x in layer.feeds.items()} for _ in range(100)]
    expected = np.array(stream_litert(model, runs), int)
    for backend in ("cpu", "reference"):
        session = tercel.Session(model, backend=backend)
        distances = np.abs(np.array([list(session.run(feeds).values()) for feeds in runs], int) - expected)
        assert distances.max() <= 2
        assert distances.mean() < 1 / 3


def test_integer_lstm_with_peepholes_and_a_projection_stays_within_a_step_of_the_float_one():
    """With both of these, LiteRT's integer kernel strays from its float one by many steps."""
    parts = ["norm", "peepholes", "projection"]
    graph, original = sequence_lstm(IntegerLayer(), parts), sequence_lstm(Layer(), parts)
    runs = shuffled_runs(graph, 6)
    reals = [{name: Quantized(x, *IntegerLayer.INPUT).reals() for name, x in feeds.items()} for feeds in runs]
    expected = [[quantize(y, np.int8, *IntegerLayer.HIDDEN)] for [y] in stream_litert(original.to_bytes(), reals)]
    assert_within_a_step(graph, runs, expected)


def test_integer_svdf_stays_within_a_step_of_litert():
    layer = IntegerLayer()
    operands = [layer.input(floats(BATCH, FEATURES)), layer.weights(2 * UNITS, FEATURES)]
    operands += [layer.integers(layer.reals(2 * UNITS, 3), np.int16, 2**-12)]
    operands += [layer.integers(layer.reals(UNITS), np.int32, 2**-12 * layer.CELL), layer.state(2 * UNITS * 3)]
    layer.returns(layer.add("SVDF", operands, table("SVDFOptions", rank=2, fused_activation_function=Activation.RELU)))
    assert_within_a_step(layer, shuffled_runs(layer, 6))


def test_batch_may_change_only_after_a_reset():
    graph = sequence_lstm(Layer(), [])
    [(name, x)] = graph.feeds.items()
    [expected] = run_litert(graph.to_bytes(), graph.feeds)
    graph.table.tensors[0].shapeSignature = [-1, -1, FEATURES]
    session = tercel.Session(graph.to_bytes())
    assert_outputs(session.run({name: x[:1, :2]}), [expected[:1, :2]])
    with pytest.raises(tercel.Error, match=r"is \[1,8\], but this run needs \[2,8\]; reset"):
        session.run({name: x})
    assert_outputs(session.run({name: x[:1, 2:]}), [expected[:1, 2:]])
    session.reset_state()
    assert_outputs(session.run({name: x}), [expected])


def test_drop_in_resets_the_state_when_litert_does():
    graph = sequence_lstm(Layer(), [])
    [(name, x)] = graph.feeds.items()

    def results(interpreter):
        for length, resets in [(STEPS, False), (STEPS, False), (STEPS, True), (3, False), (3, False)]:
            if interpreter.get_input_details()[0]["shape"][1] != length:
                interpreter.resize_tensor_input(0, [BATCH, length, FEATURES])
                interpreter.allocate_tensors()
            interpreter.get_output_details()
            if resets:
                interpreter.reset_all_variables()
            yield from invoke(interpreter, {name: x[:, :length]})

    ours, theirs = Interpreter(model_content=graph.to_bytes()), litert.Interpreter(model_content=graph.to_bytes())
    ours.allocate_tensors()
    theirs.allocate_tensors()
    assert_outputs(dict(enumerate(results(ours))), list(results(theirs)))


def basic_lstm(graph, operands, outputs):
    options = table("LSTMOptions", fused_activation_function=Activation.TANH, kernel_type=1)
    return graph.returns(graph.add("LSTM", operands, options, outputs)[0])


def test_basic_lstm_agrees_with_litert():
    layer = Layer()
    operands = [layer.input(floats(BATCH, FEATURES)), layer.state(UNITS), layer.weights(4 * UNITS, FEATURES + UNITS)]
    check_stream(basic_lstm(layer, [*operands, layer.reals(4 * UNITS), layer.state(UNITS)], [np.float32] * 4))


def test_quantized_basic_lstm_stays_within_a_step_of_litert():
    graph, unit = Graph(), (2**-7, 128)
    activations, cell = {"quantization": parameters(*unit)}, {"quantization": parameters(2**-11)}
    x, hidden = (graph.input(quantize(floats(4, n) / 2, np.uint8, *unit), **activations) for n in (FEATURES, UNITS))
    weights = Quantized(quantize(floats(4 * UNITS, FEATURES + UNITS) / 2, np.uint8, *unit), *unit).add_to(graph)
    bias = Quantized(quantize(floats(4 * UNITS), np.int32, 2**-14, 0), 2**-14).add_to(graph)
    operands = [x, hidden, weights, bias, graph.input(quantize(floats(4, UNITS), np.int16, 2**-11, 0), **cell)]
    outputs = [graph.tensor(np.uint8, **activations), graph.tensor(np.int16, **cell), np.uint8, np.int16]
    assert_within_a_step(basic_lstm(graph, operands, outputs), shuffled_runs(graph))


def test_lstm_with_8_bit_gates_is_refused_by_name():
    graph = lstm(IntegerLayer(), [])
    graph.table.operators[0].intermediates = [0] * 12
    with pytest.raises(tercel.Error, match=r"LSTM \(8-bit gates\)"):
        tercel.Session(graph.to_bytes())


@pytest.mark.parametrize("make", [sequence_lstm, bidirectional_lstm, bidirectional_rnn, svdf])
def test_mixed_up_operands_give_an_error_or_run(make):
    graph = make(Layer(np.int8), ["peepholes", "projection", "norm", "auxiliary"])
    operator = graph.table.operators[0]
    right = operator.inputs
    rng = np.random.default_rng(0)
    attempts, runs = 100, 0
    for _ in range(attempts):
        operator.inputs = list(right)
        operator.inputs[rng.integers(len(right))] = int(rng.choice([ABSENT, *right]))
        with contextlib.suppress(tercel.Error):
            session = tercel.Session(graph.to_bytes())
            session.run(graph.feeds)
            session.run(graph.feeds)
            runs += 1
    assert 0 < runs < attempts
