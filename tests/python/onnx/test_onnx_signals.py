"""Fourier transforms against NumPy's, and random numbers against their distributions."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx_writer import OneNode, assert_same, every_configuration, noise, parse, run, run_onnxruntime, session_of

DRAWS = 20000


def as_pairs(spectrum):
    return np.stack([spectrum.real, spectrum.imag], -1).astype(np.float32)


@every_configuration
@pytest.mark.parametrize("length", [1, 2, 7, 12, 25])
def test_a_transform_of_any_length_agrees_with_numpy(length, options):
    pairs = noise(2, 10, 3, 2)
    x = pairs[..., 0] + 1j * pairs[..., 1]

    def dft(given, **attributes):
        return [OneNode("DFT", 20, given, np.int64(length), np.int64(1), **attributes).run(**options)]

    assert_same(dft(pairs), [as_pairs(np.fft.fft(x, length, 1))])
    assert_same(dft(pairs, inverse=1), [as_pairs(np.fft.ifft(x, length, 1))])
    assert_same(dft(pairs[..., :1], onesided=1), [as_pairs(np.fft.rfft(x.real, length, 1))])
    assert_same(dft(pairs, inverse=1, onesided=1), [as_pairs(np.fft.irfft(x, length, 1))[..., :1]])


@pytest.mark.parametrize(
    "case",
    [
        OneNode("DFT", 17, noise(2, 6, 5, 1)),
        OneNode("STFT", 17, noise(2, 50, 1), np.int64(7), noise(12)),
        OneNode("STFT", 17, noise(2, 50), np.int64(3), None, np.int64(16), onesided=0),
        OneNode("MelWeightMatrix", 17, *np.int64([80, 400, 16000]), *np.float32([20, 7600])),
    ],
    ids=str,
)
def test_an_operator_agrees_with_onnx_runtime(case):
    model, feeds = case.model_and_feeds()
    assert_same(run(model, feeds), run_onnxruntime(model, feeds), atol=1e-4)


@pytest.mark.parametrize(
    ("case", "dtype", "mean", "deviation"),
    [
        (OneNode("RandomNormal", 21, shape=[DRAWS], mean=3.0, scale=2.0, seed=1.0), np.float32, 3, 2),
        (OneNode("RandomNormalLike", 21, np.zeros(DRAWS), seed=2.0), np.float64, 0, 1),
        (OneNode("RandomUniform", 21, shape=[DRAWS], low=-1.0, high=5.0, seed=3.0), np.float32, 2, 3**0.5),
        (OneNode("RandomUniformLike", 21, noise(DRAWS), dtype=TensorProto.DOUBLE, seed=4.0), np.float64, 0.5, 12**-0.5),
        (OneNode("Bernoulli", 21, np.full(DRAWS, 0.2, np.float32), seed=5.0), np.float32, 0.2, 0.4),
        (
            OneNode("Multinomial", 21, np.float32([[2, -np.inf, 2 + np.log(4)]]), sample_size=DRAWS, seed=6.0),
            np.int32,
            1.6,
            0.8,
        ),
    ],
    ids=lambda value: str(value) if isinstance(value, OneNode) else "",
)
def test_random_numbers_have_the_moments_of_their_distribution(case, dtype, mean, deviation):
    drawn = case.run()
    assert (drawn.dtype, drawn.size) == (dtype, DRAWS)
    np.testing.assert_allclose([drawn.mean(), drawn.std()], [mean, deviation], atol=0.03 * deviation)


@every_configuration
def test_numbers_repeat_only_with_a_seed(options):
    model = parse("""g () => (float[16] a, float[16] b, float[16] seeded) {
        a = RandomNormal <shape = [16]> ()
        b = RandomNormal <shape = [16]> ()
        seeded = RandomNormal <shape = [16], seed = 1.0> ()
    }""")
    session = session_of(model, **options)
    first, second = session.run({}), session.run({})
    assert len({first["a"].tobytes(), first["b"].tobytes(), second["a"].tobytes()}) == 3
    assert_same([first["seeded"]], [session_of(model, **options).run({})["seeded"]], rtol=0, atol=0)


@pytest.mark.parametrize(("op_type", "peak"), [("Cos", 0), ("Sin", np.pi / 2)])
def test_a_wave_reaches_1_at_its_peaks_and_never_passes_it(op_type, peak):
    peaks = peak + np.pi * np.arange(-3, 4)
    y = OneNode(op_type, 21, (peaks[:, None] + np.arange(-5000, 5001) * 2e-7).astype(np.float32)).run()
    assert np.abs(y).max() == 1
    np.testing.assert_array_equal(np.abs(y[:, 5000]), 1)
