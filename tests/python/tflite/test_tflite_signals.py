"""Spectra, and random numbers."""

import numpy as np
import pytest
from tflite_writer import Graph, check, f32, floats, i32, run_litert, sessions, table

import tercel


def spectrum(x, lengths):
    graph = Graph()
    return graph, graph.add("RFFT2D", [graph.input(x), i32(lengths)], out=np.complex64)


def parts_of(graph, z):
    return graph.returns(*(graph.add(name, [z]) for name in ("REAL", "IMAG", "COMPLEX_ABS")))


@pytest.mark.parametrize(
    ("shape", "lengths"), [((4, 8), (4, 8)), ((2, 3, 1, 25), (1, 32)), ((2, 5, 9), (4, 16)), ((3, 9), (8, 4))]
)
def test_spectrum_agrees_with_litert(shape, lengths):
    check(parts_of(*spectrum(floats(*shape), lengths)))


def test_spectrum_takes_lengths_that_are_not_powers_of_two():
    z = np.fft.rfft2(floats(2, 4, 9), (3, 15))
    check(parts_of(*spectrum(floats(2, 4, 9), (3, 15))), [f32(z.real), f32(z.imag), f32(abs(z))])


def test_complex_elements_are_moved_whole():
    graph, z = spectrum(floats(3, 1, 8), (1, 8))
    constant = (floats(2, 5) + 1j * floats(2, 5, seed=1)).astype(np.complex64)
    for name, operands, options in [
        ("SQUEEZE", [], table("SqueezeOptions", squeeze_dims=[1])),
        ("EXPAND_DIMS", [i32(0)], None),
        ("RESHAPE", [i32([5, 3])], None),
    ]:
        z = graph.add(name, [z, *operands], options, np.complex64)
    check(parts_of(graph, z))

    z = graph.add("TRANSPOSE", [z, i32([1, 0])], out=np.complex64)
    z = graph.add("CONCATENATION", [z, constant], table("ConcatenationOptions"), np.complex64)
    z = graph.add("GATHER", [z, i32([4, 1])], out=np.complex64)
    expected = np.concatenate([np.fft.rfft(floats(3, 1, 8)).reshape(5, 3).T, constant])[[4, 1]]
    check(parts_of(graph, z), [f32(expected.real), f32(expected.imag), f32(abs(expected))])


def test_magnitude_neither_overflows_nor_divides_by_zero():
    graph = Graph()
    check(parts_of(graph, graph.constant(np.array([0, 3e30 - 4e30j, -2, 1j, complex(np.inf, 1)], np.complex64))))


def test_complex_output_is_refused():
    graph, z = spectrum(floats(2, 4), (2, 4))
    with pytest.raises(tercel.Error, match=r"output \(complex64\)"):
        tercel.Session(graph.returns(z).to_bytes())


def random_model(name, *operands, out=np.float32, **seeds):
    graph = Graph()
    return graph.returns(graph.add(name, operands, table("RandomOptions", **seeds), out))


def draws(name, shape, seed=0, seed2=0):
    return random_model(name, i32(shape), seed=seed, seed2=seed2).to_bytes()


RANDOM_MODELS = {
    **{name: random_model(name, i32([200, 100]), seed=1) for name in ("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL")},
    "MULTINOMIAL": random_model("MULTINOMIAL", floats(1, 500), i32(20_000), out=np.int32, seed=1),
}


@pytest.mark.parametrize("name", RANDOM_MODELS)
def test_random_numbers_are_distributed_as_those_of_litert(name):
    model = RANDOM_MODELS[name].to_bytes()
    [expected] = run_litert(model, {})
    shares = np.linspace(0.05, 0.95, 19)
    for session in sessions(model):
        [actual] = session.run({}).values()
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        np.testing.assert_allclose([np.mean(actual < x) for x in np.quantile(expected, shares)], shares, atol=0.02)


def series(session):
    return [tuple(*session.run({}).values()) for _ in range(3)]


def test_seed_gives_one_series_which_a_reset_starts_again():
    expected = series(tercel.Session(draws("RANDOM_UNIFORM", [4], 7, 1)))
    others = [series(tercel.Session(draws("RANDOM_UNIFORM", [4], *seeds))) for seeds in [(7, 2), (8, 1)]]
    assert len({*expected, *others[0], *others[1]}) == 9
    for session in sessions(draws("RANDOM_UNIFORM", [4], 7, 1)):
        assert series(session) == expected
        session.reset_state()
        assert series(session) == expected


@pytest.mark.parametrize("is_unrolled", [False, True])
def test_seed_gives_new_numbers_in_each_step_of_a_loop(is_unrolled):
    graph = Graph()
    condition, body = Graph(graph.model), Graph(graph.model)
    counter, _ = condition.input(i32(0)), condition.input(floats(0))
    condition.returns(condition.add("LESS", [counter, i32(3)], out=np.bool_))
    counter, drawn = body.input(i32(0)), body.input(floats(0))
    more = body.add("RANDOM_UNIFORM", [i32([4])], table("RandomOptions", seed=7))
    joined = body.add("CONCATENATION", [drawn, more], table("ConcatenationOptions"))
    body.returns(body.add("ADD", [counter, i32(1)], out=np.int32), joined)
    options = table("WhileOptions", cond_subgraph_index=condition.index, body_subgraph_index=body.index)
    start = i32(0) if is_unrolled else graph.input(i32(0))
    graph.returns(graph.add("WHILE", [start, floats(1)], options, [np.int32, np.float32])[1])
    first, *others = (
        [x for _ in range(2) for x in tuple(*session.run(graph.feeds).values())[1:]]
        for session in sessions(graph.to_bytes())
    )
    assert len(set(first)) == 2 * 3 * 4
    assert others == [first] * len(others)


def test_without_a_seed_no_run_repeats_another():
    drawn = [numbers for session in sessions(draws("RANDOM_UNIFORM", [4])) for numbers in series(session)]
    assert len(set(drawn)) == len(drawn)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_multinomial_picks_each_class_as_often_as_litert_and_none_that_is_not_finite(dtype):
    graph = Graph()
    logits = graph.input(f32([[0, 1, 2, 0.5], [-np.inf, 900, 901, np.nan], [3, np.inf, 3, -200]]))
    graph.returns(graph.add("MULTINOMIAL", [logits, i32(20_000)], table("RandomOptions", seed=3), dtype))
    [expected] = run_litert(graph.to_bytes(), graph.feeds)
    for session in sessions(graph.to_bytes()):
        [actual] = session.run(graph.feeds).values()
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        ours, theirs = (np.array([np.bincount(row, minlength=4) for row in x]) for x in (actual, expected))
        np.testing.assert_allclose(ours, theirs, rtol=0.08)
