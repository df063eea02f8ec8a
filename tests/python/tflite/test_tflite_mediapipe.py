"""MediaPipe's custom operators. LiteRT has no kernels for them, so the expected values are worked out here."""

import numpy as np
import pytest
from flatbuffers import flexbuffers
from tflite_writer import Graph, check, f32, floats, i32

import tercel

IMAGE = floats(1, 5, 6, 2)
SAME, VALID = 1, 2


def pool_parameters(padding, stride, kernel):
    return i32([padding, stride, stride, kernel, kernel, 0, 0, 0, 0, 0]).tobytes()


def landmark_graph(name, inputs, version=2, **options):
    graph = Graph()
    result = graph.add(name, [graph.input(x) for x in inputs], bytes(flexbuffers.Dumps(options)) if options else None)
    graph.model.operatorCodes[0].version = version
    return graph.returns(result)


def sampled(x, y):
    """Bilinear, with zeros around the image."""
    left, top = int(np.floor(x)), int(np.floor(y))
    return sum(
        (
            (1 - abs(x - column)) * (1 - abs(y - row)) * IMAGE[0, row, column]
            for row in (top, top + 1)
            for column in (left, left + 1)
            if 0 <= row < 5 and 0 <= column < 6
        ),
        np.zeros(2),
    )


def test_unpooling_puts_each_windows_first_maximum_back_in_its_place():
    graph, image = Graph(), f32([[1, 5, 2, 2], [3, 4, 2, 0], [-1, -2, 0, 1], [-3, -1, 6, 7]]).reshape(1, 4, 4, 1)
    parameters = pool_parameters(VALID, 2, 2)
    maxima, places = graph.add("MaxPoolingWithArgmax2D", [graph.input(image)], parameters, out=[np.float32] * 2)
    graph.returns(maxima, places, graph.add("MaxUnpooling2D", [maxima, places], parameters))
    spread = f32([[0, 5, 2, 0], [0, 0, 0, 0], [-1, 0, 0, 0], [0, 0, 0, 7]]).reshape(image.shape)
    check(graph, [f32([5, 2, -1, 7]).reshape(1, 2, 2, 1), f32([1.1, 0.1, 0.1, 3.1]).reshape(1, 2, 2, 1), spread])


def test_padding_is_never_a_windows_maximum():
    graph, image = Graph(), f32([-3, -2, -1]).reshape(1, 1, 3, 1)
    results = graph.add(
        "MaxPoolingWithArgmax2D", [graph.input(image)], pool_parameters(SAME, 2, 2), out=[np.float32] * 2
    )
    check(graph.returns(*results), [f32([-2, -1]).reshape(1, 1, 2, 1), f32([1.1, 0.1]).reshape(1, 1, 2, 1)])


def test_the_resampler_reads_points_in_pixels():
    points = floats(1, 3, 7, 2, low=-2, high=7)
    expected = f32([[[sampled(*point) for point in row] for row in points[0]]])
    check(landmark_graph("Resampler", [IMAGE, points], version=1), [expected])


MATRIX = f32([[[0.8, -0.6, 0, 1.5], [0.6, 0.8, 0, -0.25], [0, 0, 1, 0], [0, 0, 0, 1]]])


def test_landmarks_are_moved_in_the_plane():
    landmarks = floats(1, 4, 3)
    expected = np.concatenate([landmarks[..., :2] @ MATRIX[0, :2, :2].T + MATRIX[0, :2, 3], landmarks[..., 2:]], -1)
    check(landmark_graph("TransformLandmarks", [landmarks, MATRIX], dimensions=3), [expected])


def test_a_crop_samples_the_image_at_its_pixels_centres():
    def pixel(row, column):
        x, y = MATRIX[0, :2] @ [column + 0.5, row + 0.5, 0, 1] - 0.5
        return sampled(x, y) * (0 <= x <= 5 and 0 <= y <= 4)

    graph = landmark_graph("TransformTensorBilinear", [IMAGE, MATRIX], mode="bilinear", output_height=4, output_width=7)
    check(graph, [f32([[[pixel(row, column) for column in range(7)] for row in range(4)]])])


def test_a_crops_matrix_maps_it_onto_the_turned_box_around_the_landmarks():
    # The line from the first to the second points down the image, so the crop's x runs along the image's y.
    landmarks = f32([[[10, 20, 0], [10, 28, 0], [12, 24, 5], [99, 99, 0]]])
    options = {
        "left_rotation_idx": 0,
        "right_rotation_idx": 1,
        "subset_idxs": [0, 1, 2],
        "scale_x": 1.0,
        "scale_y": 2.0,
    }
    graph = landmark_graph("Landmarks2TransformMatrix", [landmarks], output_width=4, output_height=8, **options)
    check(graph, [f32([[[0, -0.5, 0, 13], [2, 0, 0, 20], [0, 0, 1, 0], [0, 0, 0, 1]]])])


def test_the_first_version_of_a_landmark_operator_is_refused_by_name():
    with pytest.raises(tercel.UnsupportedError, match=r"TransformLandmarks.*version"):
        tercel.Session(landmark_graph("TransformLandmarks", [floats(1, 4, 3), MATRIX], version=1).to_bytes())
