"""Outputs that a session carries to its next run, and caches that are updated where they lie."""

import ctypes

import numpy as np
import onnxruntime
import pytest
from onnx_writer import assert_same, every_configuration, ints, noise, parse, session_of

import tercel

STREAM = parse("""g (float[batch, 4] x, float[batch, 4] h) => (float[batch, 4] y, float[batch, 4] next_h) {
    sum = Add(x, h)
    next_h = Tanh(sum)
    y = Mul(next_h, h)
}""")

DECODER = parse("""g (float[batch, 2, 1, 8] x, float[batch, 2, held, 8] past)
        => (float[batch, 2, 1, 8] y, float[batch, 2, total, 8] present) {
    present = Concat<axis = 2>(past, x)
    keys = Transpose<perm = [0, 1, 3, 2]>(present)
    scores = MatMul(x, keys)
    weights = Softmax<axis = -1>(scores)
    y = MatMul(weights, present)
}""")

BUFFER = parse(
    """g (float[1, 2, 4, 8] past, float[1, 2, 1, 8] x, int64[1] at) => (float[1, 2, 4, 8] present) {
    present = TensorScatter<axis = 2>(past, x, at)
}""",
    opset=24,
)


@every_configuration
def test_a_hidden_state_starts_from_zeros_and_passes_from_run_to_run(options):
    session = session_of(STREAM, carry={"next_h": "h"}, **options)
    for batch in (3, 1):
        h = np.zeros((batch, 4), np.float32)
        for x in noise(5, batch, 4):
            outputs = session.run({"x": x})
            assert list(outputs) == ["y"]
            assert_same([outputs["y"]], [np.tanh(x + h) * h])
            h = np.tanh(x + h)
        session.reset_state()


def test_asking_for_a_carried_output_is_refused_before_the_state_changes():
    session = session_of(STREAM, carry={"next_h": "h"})
    with pytest.raises(tercel.InvalidArgumentError, match="'next_h' is carried"):
        session.run({"x": noise(1, 4)}, ["next_h"])
    assert not session.run({"x": noise(1, 4)}, ["y"])["y"].any()


@pytest.mark.parametrize("options", [{}, {"disabled_mutators": "all"}, {"memory_limit": 1 << 20}], ids=str)
def test_a_carried_cache_and_one_fed_back_agree_with_onnx_runtime(options):
    model = tercel.Model(DECODER.SerializeToString())
    assert model.caches == {"present": "past"}
    carried, fed_back = tercel.Session(model, carry=model.caches, **options), tercel.Session(model, **options)
    peer = onnxruntime.InferenceSession(DECODER.SerializeToString())
    past = np.zeros((3, 2, 0, 8), np.float32)
    for x in noise(270, 3, 2, 1, 8):
        y, present = peer.run(None, {"x": x, "past": past})
        outputs = fed_back.run({"x": x, "past": past})
        assert_same([outputs["y"], outputs["present"]], [y, present])
        assert np.array_equal(carried.run({"x": x})["y"], outputs["y"])
        past = outputs["present"]


def test_a_plan_states_its_range_of_lengths():
    plan = session_of(DECODER).plan({"x": (1, 2, 1, 8), "past": (1, 2, 300, 8)})
    assert (plan["least_length"], plan["length_capacity"], plan["length_note"]) == (257, 512, "")


def test_a_bound_buffer_fills_up_and_then_says_so():
    session = session_of(BUFFER)
    cache, expected = np.zeros((1, 2, 4, 8), np.float32), noise(1, 2, 4, 8)
    for at in range(4):
        session.run_into({"past": cache, "x": expected[:, :, at : at + 1], "at": ints(at)}, {"present": cache})
    with pytest.raises(tercel.Error, match="input 'past' is full"):
        session.run_into({"past": cache, "x": noise(1, 2, 1, 8), "at": ints(4)}, {"present": cache})
    assert np.array_equal(cache, expected)


def test_c_lists_the_caches(binary):
    library = ctypes.CDLL(binary.parents[1] / "lib/libtercel.so")
    content, model = DECODER.SerializeToString(), ctypes.c_void_p()
    assert library.tercel_model_from_bytes(content, ctypes.c_size_t(len(content)), ctypes.byref(model)) == 0
    names = ctypes.c_char_p(), ctypes.c_char_p()
    for index, expected in enumerate([[b"present", b"past"], [None, None]]):
        assert library.tercel_model_cache(model, ctypes.c_size_t(index), *map(ctypes.byref, names)) == 0
        assert [name.value for name in names] == expected
    library.tercel_model_free(model)
