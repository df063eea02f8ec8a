"""Suppression of boxes, and the custom operators of MediaPipe and TensorFlow's detectors."""

import contextlib
import itertools
import struct

import numpy as np
import pytest
from flatbuffers import flexbuffers
from tflite_writer import Graph, check, f32, floats, i32, litert, run_litert

import tercel


def suppression(version, boxes, scores, size, iou_threshold, score_threshold, sigma=0.0):
    graph = Graph()
    limits = [graph.input(f32(iou_threshold)), graph.input(f32(score_threshold))]
    operands = [graph.input(boxes), graph.input(scores), i32(size), *limits]
    if version == 4:
        return graph.returns(*graph.add("NON_MAX_SUPPRESSION_V4", operands, out=[np.int32, np.int32]))
    operands.append(f32(sigma))
    return graph.returns(*graph.add("NON_MAX_SUPPRESSION_V5", operands, out=[np.int32, np.float32, np.int32]))


@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize(
    ("size", "iou_threshold", "score_threshold"), [(5, 0.3, -9), (50, 0.2, 0.5), (4, 0, 0), (4, 0.5, 9), (0, 0.5, 0)]
)
def test_suppression_agrees_with_litert(version, size, iou_threshold, score_threshold):
    check(suppression(version, floats(30, 4), floats(30), size, iou_threshold, score_threshold))


def test_suppression_drops_a_box_that_is_exactly_at_either_threshold():
    boxes = f32([[0, 0, 2, 2], [0, 0, 1, 2], [5, 5, 6, 6], [8, 8, 9, 9]])
    graph = suppression(4, boxes, f32([0.9, 0.8, 0.7, 0.25]), 4, iou_threshold=0.5, score_threshold=0.25)
    check(graph)
    check(graph, [i32([0, 2, 0, 0]), i32(2)])


@pytest.mark.parametrize(
    ("count", "size", "iou_threshold", "score_threshold"),
    [(30, 8, 1, 0.1), (30, 50, 0.4, 0.3), (30, 4, 0.5, 9), (30, 0, 0.5, 0), (0, 3, 0.5, 0)],
)
def test_soft_suppression_agrees_with_litert(count, size, iou_threshold, score_threshold):
    check(suppression(5, floats(count, 4), floats(count, low=0), size, iou_threshold, score_threshold, sigma=0.25))


def post_process(scores, coordinates=4, **changes):
    count = scores.shape[1]
    options = {
        "max_detections": 8,
        "max_classes_per_detection": 1,
        "nms_score_threshold": 0.3,
        "nms_iou_threshold": 0.4,
        "num_classes": 3,
        "y_scale": 10.0,
        "x_scale": 8.0,
        "h_scale": 5.0,
        "w_scale": 4.0,
    } | changes
    encoded = flexbuffers.Dumps({key: value for key, value in options.items() if value is not None})
    graph = Graph()
    operands = [graph.input(floats(1, count, coordinates)), graph.input(scores), floats(count, 4, low=0.2, high=0.8)]
    return graph.returns(*graph.add("TFLite_Detection_PostProcess", operands, bytes(encoded), [np.float32] * 4))


@pytest.mark.parametrize("regular", [False, True])
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"num_classes": 4},
        {"coordinates": 6},
        {"max_detections": 200},
        {"max_classes_per_detection": 2},
        {"detections_per_class": 2},
        {"nms_score_threshold": 0.97},
        {"nms_score_threshold": 2.0},
    ],
    ids=str,
)
def test_detection_post_process_agrees_with_litert(regular, changes):
    graph = post_process(floats(1, 40, 4, low=0, high=1), use_regular_nms=regular, **changes)
    *lists, count = run_litert(graph.to_bytes(), graph.feeds)
    labels = 1 if regular else changes.get("max_classes_per_detection", 1)
    for values in lists:
        values[:, int(count[0]) * labels :] = 0  # LiteRT leaves these unwritten.
    check(graph, [*lists, count])


@pytest.mark.parametrize("threshold", [0.0, 0.5])
def test_detection_post_process_keeps_a_score_that_equals_the_threshold(threshold):
    graph = post_process(f32([[[-1, threshold, -1]]]), nms_score_threshold=threshold, max_detections=1)
    expected = run_litert(graph.to_bytes(), graph.feeds)
    assert expected[3] == 1
    check(graph, expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y_scale": None}, "no number named 'y_scale'"),
        ({"max_detections": "ten"}, "no number named 'max_detections'"),
        ({"max_detections": -1}, "'max_detections' is -1"),
        ({"max_classes_per_detection": 2**30}, "would hold 8589934592 detections"),
        ({"num_classes": 9}, "9 classes"),
    ],
)
def test_detection_post_process_names_a_bad_option(changes, message):
    graph = post_process(floats(1, 5, 4), **changes)
    with pytest.raises(tercel.Error, match=message):
        tercel.Session(graph.to_bytes()).run(graph.feeds)


def transposed_convolution(padding, kernel, stride, size):
    graph = Graph()
    operands = [graph.input(floats(1, 4, 5, 3)), floats(2, *kernel, 3), floats(2)]
    options = struct.pack("<3i", padding, stride[1], stride[0])
    return graph.returns(graph.add("Convolution2DTransposeBias", operands, options, graph.tensor(shape=[1, *size, 2])))


@pytest.mark.parametrize(
    ("padding", "kernel", "stride", "size"),
    [
        (1, (2, 2), (2, 2), (8, 10)),
        (1, (4, 3), (2, 3), (8, 15)),
        (1, (3, 3), (2, 2), (8, 10)),
        (2, (3, 4), (2, 3), (9, 16)),
    ],
)
def test_mediapipe_transposed_convolution_agrees_with_litert(padding, kernel, stride, size):
    graph = transposed_convolution(padding, kernel, stride, size)
    # Only LiteRT's default delegate has this operator.
    check(graph, run_litert(graph.to_bytes(), graph.feeds, litert.OpResolverType.AUTO))


@pytest.mark.parametrize("regular", [False, True])
def test_detection_post_process_makes_no_graph_break(regular):
    assert tercel.Session(post_process(floats(1, 9, 4), use_regular_nms=regular).to_bytes()).plan()["cut_at"] == ""


def pool_3d(name, x, **changes):
    options = {"ksize": [1, 2, 3, 2, 1], "strides": [1, 2, 1, 3, 1], "padding": "SAME", "data_format": "NDHWC"}
    builder = flexbuffers.Builder()
    with builder.Map():
        for key, value in (options | changes).items():
            builder.Key(key)
            (builder.String if isinstance(value, str) else builder.TypedVectorFromElements)(value)
    graph = Graph()
    return graph.returns(graph.add(name, [graph.input(x)], bytes(builder.Finish())))


CUSTOM_MODELS = [
    post_process(floats(1, 9, 4)),
    transposed_convolution(1, (2, 2), (2, 2), (8, 10)),
    *(pool_3d(name, floats(2, 5, 4, 7, 3)) for name in ("AveragePool3D", "MaxPool3D")),
]


@pytest.mark.parametrize(("name", "reduce"), [("AveragePool3D", np.nanmean), ("MaxPool3D", np.nanmax)])
@pytest.mark.parametrize(("padding", "pads"), [("VALID", [(0, 0)] * 3), ("SAME", [(0, 1), (1, 1), (0, 1)])])
def test_pooling_in_three_dimensions_leaves_out_the_padding(name, reduce, padding, pads):
    """LiteRT's interpreter does not register these two."""
    x = floats(2, 5, 4, 7, 3)
    padded = np.pad(x, [(0, 0), *pads, (0, 0)], constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (2, 3, 2), (1, 2, 3))[:, ::2, :, ::3]
    check(pool_3d(name, x, padding=padding), [reduce(windows, (5, 6, 7))])


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"ksize": [1, 2, 2]}, "list of 5"), ({"strides": [2] * 5}, "batch"), ({"data_format": "NCDHW"}, "'NCDHW'")],
)
def test_pooling_in_three_dimensions_names_a_bad_option(changes, message):
    graph = pool_3d("MaxPool3D", floats(2, 5, 4, 7, 3), **changes)
    with pytest.raises(tercel.Error, match=message):
        tercel.Session(graph.to_bytes()).run(graph.feeds)


def test_damaged_custom_options_give_an_error_or_run():
    graph = post_process(floats(1, 9, 4))
    model, options = graph.to_bytes(), bytes(graph.table.operators[0].customOptions)
    positions = range(model.index(options), model.index(options) + len(options))
    runs = 0
    for position, value in itertools.product(positions, [0, 1, 127, 255]):
        damaged = model[:position] + bytes([value]) + model[position + 1 :]
        with contextlib.suppress(tercel.Error):
            tercel.Session(damaged, memory_limit=1 << 24).run(graph.feeds)
            runs += 1
    assert 0 < runs < 4 * len(positions)
