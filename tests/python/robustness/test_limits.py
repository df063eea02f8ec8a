"""What a small file may ask for, and what stops one that asks for too much."""

import contextlib
import struct
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx_writer import OneNode, floats, graph_model, ints, noise, parse, run, session_of
from test_onnx_files import length_delimited, model_returning
from tflite_writer import Graph, convolution_options

import tercel

PIXEL = noise(1, 1, 1, 1)
ENDLESS = parse("""g (bool again) => (float y) <float start = {0}> {
    y = Loop(, again, start) <body = b (int64 i, bool c, float x) => (bool c2, float x2) {
        c2 = Identity(c)
        x2 = Neg(x)
    }>
}""")


@pytest.mark.parametrize(
    ("node", "limit"),
    [
        (OneNode("Unsqueeze", 13, PIXEL, np.arange(7)), "10"),
        (OneNode("Expand", 13, PIXEL, ints(2**20, 2**20 + 1)), r"2\^40"),
        (OneNode("Reshape", 13, PIXEL, np.ones(2**20 + 1, np.int64)), 2**20),
        (OneNode("Range", 11, np.int64(0), np.int64(2**27 + 1), np.int64(1)), 2**27),
        (OneNode("MaxPool", 12, PIXEL, kernel_shape=[1, 2**20 + 1]), 2**20),
        (OneNode("Conv", 11, PIXEL, PIXEL, pads=[0, 0, 0, 2**20 + 1]), 2**20),
        (OneNode("Resize", 13, PIXEL, None, None, ints(1, 1, 1, 2**24 + 1)), 2**24),
        (OneNode("RoiAlign", 16, PIXEL, floats([0, 0, 1, 1]), ints(0), sampling_ratio=2**14 + 1), 2**14),
        (OneNode("Det", 11, np.zeros((1025, 1025), np.float32)), 1024),
    ],
    ids=str,
)
def test_a_refusal_names_the_limit_that_was_passed(node, limit):
    with pytest.raises(tercel.Error, match=rf"limit.* {limit}|{limit} .*limit"):
        node.run()


def test_a_sparse_tensor_may_not_fill_all_memory():
    values, indices = numpy_helper.from_array(floats(5), "w"), numpy_helper.from_array(ints(0))
    with pytest.raises(tercel.UnsupportedError, match=f"limit is {2**31}"):
        session_of(model_returning(helper.make_sparse_tensor(values, indices, [2**29 + 1])))


def test_a_file_of_countless_tiny_fields_is_refused():
    node = length_delimited(4, b"Sum") + length_delimited(1, b"") * 2**22
    with pytest.raises(tercel.UnsupportedError, match=f"{2**22} nodes.*limit"):
        tercel.Model(b"\x08\x0a" + length_delimited(7, length_delimited(1, node)))


def test_calls_of_a_function_count_the_lists_that_each_copies():
    constant = helper.make_node("Constant", [], ["c"], value_ints=range(2**16))
    calls = [helper.make_node("F", [], [f"y{call}"], domain="local") for call in range(2**11)]
    model = graph_model(calls, {}, ["y0"])
    model.functions.append(helper.make_function("local", "F", [], ["c"], [constant], model.opset_import))
    with pytest.raises(tercel.UnsupportedError, match=f"{2**22} nodes.*limit"):
        session_of(model)


def test_a_long_list_of_scales_is_not_copied_for_each_of_many_outputs():
    names = [f"y{index}" for index in range(8)]
    nodes = [helper.make_node("QuantizeLinear", ["x", "scales"], [name], axis=0) for name in names]
    model = graph_model(nodes, {"x": noise(2**20)}, [], {"scales": np.arange(1, 2**20 + 1, dtype=np.float32)})
    model.graph.output.extend(helper.make_tensor_value_info(name, onnx.TensorProto.UINT8, [2**20]) for name in names)
    described = [output.quantization is not None for output in tercel.Model(model.SerializeToString()).outputs]
    assert described == [True] * 4 + [False] * 4


def test_a_long_range_has_the_right_numbers_and_counts_towards_the_memory_limit():
    def count_to(end, **options):
        return OneNode("Range", 11, np.int64(0), np.int64(end), np.int64(1)).run(**options)

    np.testing.assert_array_equal(count_to(2**16 + 1), np.arange(2**16 + 1))
    with pytest.raises(tercel.MemoryLimitError):
        count_to(2**27, memory_limit=2**20)


def test_a_convolution_of_no_channels_does_not_walk_its_huge_window():
    nothing = np.zeros((1, 0, 2**20, 2**20), np.float32)
    assert OneNode("Conv", 11, nothing, nothing, floats(3)).run().tolist() == [[[[3]]]]


def test_a_shape_that_a_tflite_tensor_gives_is_checked_before_it_is_used():
    graph = Graph()
    operands = [ints(1, 2**63 - 1, 1, 1), PIXEL, graph.input(PIXEL)]
    graph.returns(graph.add("TRANSPOSE_CONV", operands, convolution_options("TransposeConvOptions", stride=(2, 2))))
    with pytest.raises(tercel.UnsupportedError, match=r"limit of 2\^40"):
        tercel.Session(graph.to_bytes()).run(graph.feeds)


def test_the_memory_limit_sees_a_constant_that_is_too_large_to_fold():
    model = parse("""g () => (float[1] y) <int64[1] size = {1000000000}> {
        zeros = ConstantOfShape(size)
        y = ReduceMax(zeros)
    }""")
    with pytest.raises(tercel.MemoryLimitError):
        run(model, {}, memory_limit=2**26)


def test_the_time_limit_stops_an_endless_loop_and_leaves_the_session_usable():
    session = session_of(ENDLESS, time_limit_ms=300)
    with pytest.raises(TimeoutError, match="time limit of 300 ms") as stop:
        session.run({"again": np.array(True)})
    assert isinstance(stop.value, tercel.TimeLimitError)
    assert session.run({"again": np.array(False)})["y"] == 0


@pytest.mark.parametrize("fed", [0, 1], ids=["folded", "run"])
@pytest.mark.parametrize(
    "node",
    [
        OneNode("MaxPool", 12, noise(1, 1, 1024, 1024), kernel_shape=[1024, 1024], auto_pad="SAME_UPPER"),
        OneNode("DFT", 17, noise(1, 1000003, 1)),
        OneNode("RoiAlign", 16, PIXEL, floats([0, 0, 1, 1]), ints(0), sampling_ratio=2**14, output_height=1000),
    ],
    ids=str,
)
def test_the_time_limit_stops_one_operation_that_would_take_hours(node, fed):
    with pytest.raises(tercel.TimeLimitError):
        run(*node.model_and_feeds(fed), backend="reference", time_limit_ms=20)


@pytest.mark.parametrize(
    "node",
    [
        OneNode("MaxPool", 12, noise(1, 1, 2**20), kernel_shape=[2**19]),
        OneNode("MaxRoiPool", 11, noise(1, 1, 1024, 1024), floats([0, 0, 0, 0, 1023]), pooled_shape=[1, 2**20]),
    ],
    ids=str,
)
def test_the_time_limit_stops_one_long_task_of_the_cpu_backend(node):
    with pytest.raises(tercel.TimeLimitError):
        node.run(time_limit_ms=300, threads=2)


def test_the_command_has_a_time_limit(cli):
    onnx.save(ENDLESS, "model.onnx")
    np.save("in.npy", True)
    cli.refuses("run", "model.onnx", "--input", "in.npy", "--time-limit-ms", 20, saying=["time limit of 20 ms"])


def save_identity(shape):
    model = graph_model([helper.make_node("Identity", ["x"], ["y"])], {"x": np.broadcast_to(np.float32(0), shape)})
    onnx.save(model, "model.onnx")


@pytest.mark.parametrize(
    ("photo_size", "input_size"), [((20000, 20000), (2, 2)), ((1, 40000), (2, 2)), ((1, 1), (2, 2**32 + 2))], ids=str
)
def test_an_image_past_the_limit_is_refused_before_it_is_made(cli, photo_size, input_size):
    save_identity((1, *input_size, 3))
    Path("photo.ppm").write_bytes(b"P6 %d %d 255\n..." % photo_size)
    cli.refuses("run", "model.onnx", "--input", "photo.ppm", saying=["limit on images"])


def test_an_archive_of_countless_arrays_is_refused(cli):
    save_identity((1,))
    with zipfile.ZipFile("in.npz", "w") as archive:
        for number in range(2**14 + 1):
            archive.writestr(str(number), b"")
    cli.refuses("run", "model.onnx", "--input", "in.npz", saying=["limit is 16384"])


def test_an_archive_whose_members_share_their_bytes_is_refused(cli):
    save_identity((1000,))
    np.savez("in.npz", x=noise(1000))
    whole = Path("in.npz").read_bytes()
    start, end = whole.index(b"PK\1\2"), whole.index(b"PK\5\6")
    ending = struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, 2, 2, 2 * (end - start), start, 0)
    Path("in.npz").write_bytes(whole[:end] + whole[start:end] + ending)
    cli.refuses("run", "model.onnx", "--input", "in.npz", saying=["damaged"])


def test_reading_a_branch_that_was_not_taken_is_outside_the_time_limit(tmp_path):
    model = parse("""g (bool wide, float[1,4096] x) => (float[1,N] y) {
        y = If(wide) <
            then_branch = yes () => (float[1,N] a) { a = MatMul(x, weights) },
            else_branch = no () => (float[1,N] b) { b = Relu(x) }>
    }""")
    model.graph.initializer.append(numpy_helper.from_array(np.ones((4096, 8192), np.float32), "weights"))
    (tmp_path / "model").write_bytes(model.SerializeToString())
    session = tercel.Session(tmp_path / "model", time_limit_ms=15, threads=1)
    for _ in range(50):  # A busy machine may make any one run late.
        with contextlib.suppress(tercel.TimeLimitError):
            assert session.run({"wide": np.array(False), "x": np.ones((1, 4096), np.float32)})["y"].all()
            return
    pytest.fail("every run passed its time limit")
