"""Where Resize samples, for many pairs of lengths."""

import math
from fractions import Fraction

import numpy as np
import onnxruntime
import pytest
from onnx_writer import OneNode, assert_same, every_configuration, floats, ints, session_of

HALF = Fraction(1, 2)
ROUNDINGS = {
    "round_prefer_floor": lambda position: math.ceil(position - HALF),
    "round_prefer_ceil": lambda position: math.floor(position + HALF),
    "floor": math.floor,
    "ceil": math.ceil,
}
POSITIONS = {
    "half_pixel": lambda x, old, new: (x + HALF) * old / new - HALF,
    "half_pixel_symmetric": lambda x, old, new: (x + HALF) * old / new - HALF,
    "pytorch_half_pixel": lambda x, old, new: (x + HALF) * old / new - HALF,
    "asymmetric": lambda x, old, new: Fraction(x * old, new),
    "tf_half_pixel_for_nn": lambda x, old, new: (x + HALF) * old / new,
    "align_corners": lambda x, old, new: Fraction(x * (old - 1), new - 1),
    "tf_crop_and_resize": lambda x, old, new: Fraction(x * (old - 1), new - 1),
}


def ramp(length):
    return np.arange(length, dtype=np.float32).reshape(1, 1, 1, length)


def nearest(scales, sizes, coordinates, rounding):
    """A model for any length."""
    modes = {"coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
    model, _ = OneNode("Resize", 19, ramp(1), None, scales, sizes, **modes).model_and_feeds(None)
    model.graph.input[0].type.tensor_type.shape.dim[3].dim_param = "length"
    return model


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("coordinates", POSITIONS)
def test_a_nearest_resize_to_a_size_breaks_ties_exactly(coordinates, rounding):
    session = session_of(nearest(None, ints(1, 1, 1, 1), coordinates, rounding))
    pairs = [(old, new) for old in (2, 6, 14, 20, 26, 62) for new in range(3, 64, 2)]
    for old, new in [*pairs, (14, 46), (26, 22), (4096, 4095)]:
        exact = [ROUNDINGS[rounding](POSITIONS[coordinates](x, old, new)) for x in range(new)]
        y = session.run({"x0": ramp(old), "x3": ints(1, 1, 1, new)})["y0"]
        assert y.ravel().tolist() == np.clip(exact, 0, old - 1).tolist(), (old, new)


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("coordinates", ["half_pixel", "half_pixel_symmetric", "asymmetric", "align_corners"])
def test_a_nearest_resize_by_a_rounded_scale_picks_the_pixels_of_onnx_runtime(coordinates, rounding):
    model = nearest(floats(1, 1, 1, 1), None, coordinates, rounding)
    session, peer = session_of(model), onnxruntime.InferenceSession(model.SerializeToString())
    for length in (7, 20, 33):
        for scale in (a / b for a in (2, 4, 8, 11) for b in (3, 5, 7, 13)):
            feeds = {"x0": ramp(length), "x2": floats(1, 1, 1, scale)}
            expected = peer.run(None, feeds)[0].ravel()
            if coordinates == "half_pixel_symmetric" and len(expected) % 2 == 1:
                # At any scale, the middle output lies on the input's middle. ONNX Runtime may miss that by a rounding.
                expected[len(expected) // 2] = ROUNDINGS[rounding](Fraction(length - 1, 2))
            assert session.run(feeds)["y0"].ravel().tolist() == expected.tolist(), (length, scale)


@every_configuration
@pytest.mark.parametrize("opset", [13, 18, 19, 29])
def test_aligned_corners_are_the_first_and_last_pixels_at_any_scale(opset, options):
    modes = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    y = OneNode("Resize", opset, ramp(5), None, floats(1, 1, 1, 0.5), **modes).run(**options)
    assert_same([y.ravel()], [floats(0, 4)])
