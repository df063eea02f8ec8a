"""Whole files: what they say of themselves, free axes, subgraphs, and what is refused."""

import contextlib

import numpy as np
import pytest
from tflite_writer import (
    Graph,
    assert_outputs,
    check,
    convolution_options,
    f32,
    floats,
    i32,
    pool_options,
    run_litert,
    sessions,
    table,
)

import tercel


def segmenter():
    """A small network that resizes its features back to the size of its input."""
    graph = Graph()
    image = graph.input(floats(1, 8, 8, 3), name="image", shape_signature=[-1, -1, -1, 3])
    x = graph.add("CONV_2D", [image, floats(4, 3, 3, 3), floats(4)], convolution_options(stride=(2, 2)))
    x = graph.add(
        "DEPTHWISE_CONV_2D", [x, floats(1, 3, 3, 4), floats(4)], convolution_options("DepthwiseConv2DOptions")
    )
    x = graph.add(
        "CONCATENATION", [x, graph.add("MAX_POOL_2D", [x], pool_options((2, 2)))], table("ConcatenationOptions", axis=3)
    )
    shape = graph.add("SHAPE", [image], table("ShapeOptions", out_type=2), np.int32)
    size = graph.add("STRIDED_SLICE", [shape, i32([1]), i32([3]), i32([1])], table("StridedSliceOptions"), np.int32)
    x = graph.add("RESIZE_BILINEAR", [x, size], table("ResizeBilinearOptions", half_pixel_centers=True))
    mask = graph.tensor(shape=[1, 8, 8, 8], name="mask", shape_signature=[-1, -1, -1, 8])
    return graph.returns(graph.add("SOFTMAX", [x], table("SoftmaxOptions", beta=0.5), mask))


def negation():
    graph = Graph()
    return graph.returns(graph.add("NEG", [graph.input(floats(3), name="x")], out=graph.tensor(name="y")))


def call(graph, callee, operands):
    options = table(
        "StableHLOCompositeOptions", name="call", decomposition_subgraph_index=callee, composite_attributes=[0]
    )
    return graph.add("STABLEHLO_COMPOSITE", operands, options)


def branching():
    graph = Graph()
    for name in ("ADD", "MUL"):
        branch = Graph(graph.model)
        branch.returns(branch.add(name, [branch.input(floats(3)), f32([2, 3, 4])]))
    x = graph.add("NEG", [graph.input(floats(3), name="x")])
    options = table("IfOptions", then_subgraph_index=1, else_subgraph_index=2)
    chosen = graph.add("IF", [graph.input(np.array([True]), name="condition"), x], options)
    return graph.returns(graph.add("SUB", [chosen, x]))


def composite():
    graph = Graph()
    body = Graph(graph.model)
    x = body.input(floats(4))
    body.returns(body.add("MUL", [x, body.add("LOGISTIC", [x])]))
    return graph.returns(call(graph, body.index, [call(graph, body.index, [graph.input(floats(4))])]))


def operators_of(graph):
    return [(use.name, use.count, use.supported) for use in tercel.Model(graph.to_bytes()).operators]


def test_model_describes_itself():
    graph = segmenter()
    graph.model.description = "A segmenter"
    graph.model.metadata.append(table("Metadata", name="labels", buffer=graph.buffer(b"cat\0\xff")))
    model = tercel.Model(graph.to_bytes())
    ports = [(spec.name, spec.dtype, spec.shape) for spec in (*model.inputs, *model.outputs)]
    assert ports == [("image", "float32", (None, None, None, 3)), ("mask", "float32", (None, None, None, 8))]
    assert model.metadata == {"labels": b"cat\0\xff".decode(errors="surrogateescape")}
    assert model.properties == {"description": "A segmenter", "version": "3"}


def test_operators_are_counted_over_all_subgraphs():
    assert operators_of(branching()) == [(name, 1, True) for name in ("ADD", "IF", "MUL", "NEG", "SUB")]


def test_empty_and_repeated_names_are_made_unique():
    graph = Graph()
    inputs = [graph.input(f32([0]), name=name) for name in ("", "x", "x", "x_2")]
    model = graph.returns(*inputs, inputs[1]).to_bytes()
    names = [spec.name for spec in tercel.Model(model).inputs]
    assert names == ["input_0", "x", "x_2_2", "x_2"]
    outputs = tercel.Session(model).run({name: f32([value]) for value, name in enumerate(names)})
    assert {name: y.item() for name, y in outputs.items()} == {"output_0": 0, "x": 1, "x_2_2": 2, "x_2": 3, "x_4": 1}


def test_old_file_with_only_the_one_byte_operator_code_runs():
    graph = negation()
    graph.model.operatorCodes[0].builtinCode = 0
    check(graph, [-graph.feeds["x"]])


def test_one_session_takes_any_batch_height_and_width():
    model = segmenter().to_bytes()
    for session in sessions(model):
        for shape in [(1, 8, 8), (3, 5, 11), (2, 1, 2), (1, 8, 8)]:
            feeds = {"image": floats(*shape, 3)}
            assert_outputs(session.run(feeds), run_litert(model, feeds))


def test_if_takes_either_branch_in_one_session():
    model = branching().to_bytes()
    for session in sessions(model):
        for condition in (True, False, True):
            feeds = {"x": floats(3), "condition": np.array([condition])}
            assert_outputs(session.run(feeds), run_litert(model, feeds))


def test_reshape_follows_a_shape_that_is_an_input():
    graph = Graph()
    x = graph.add("NEG", [graph.input(floats(12), name="x")])
    graph.returns(graph.add("RESHAPE", [x, graph.input(i32([3, 4]), name="shape")]))
    for session in sessions(graph.to_bytes()):
        for shape in ([3, 4], [-1, 2]):
            assert_outputs(session.run({"x": floats(12), "shape": i32(shape)}), [-floats(12).reshape(shape)])


def test_operator_that_no_output_needs_is_skipped():
    graph = negation()
    graph.add("RESHAPE", [0, i32([7])])
    check(graph, [-graph.feeds["x"]])


def test_all_unsupported_operators_are_named_at_once():
    graph = Graph()
    x = graph.input(floats(1, 2))
    for name in ("SKIP_GRAM", "SKIP_GRAM", "FlexErf", "MyOperator", "RFFT2D"):
        x = graph.add(name, [x])
    graph.model.operatorCodes[-1].builtinCode = 9999
    x = graph.add("FULLY_CONNECTED", [x, floats(2, 2)], table("FullyConnectedOptions", weights_format=1))
    x = graph.add("ADD", [x, graph.tensor("COMPLEX64", [1], buffer=graph.buffer(bytes(8)))])
    graph.returns(graph.add("ABS", [graph.add("ABS", [x])]), graph.add("CAST", [x], out="STRING"))
    refused = ["ADD (complex64)", "CAST (string)", "FULLY_CONNECTED (shuffled weights)", "FlexErf"]
    refused += ["MyOperator", "SKIP_GRAM", "builtin operator 9999"]

    assert operators_of(graph) == [("ABS", 2, True), *((name, 1 + (name == "SKIP_GRAM"), False) for name in refused)]
    with pytest.raises(tercel.Error) as error:
        tercel.Session(graph.to_bytes())
    assert [name for name in refused if name not in str(error.value)] == []


@pytest.mark.parametrize(
    ("name", "out", "advice"),
    [
        ("FlexErf", np.float32, ["SELECT_TF_OPS"]),
        ("CAST", "STRING", ["do the rest before the model"]),
        ("SKIP_GRAM", np.int64, ["do the rest before the model"]),
        ("MyOperator", np.float32, []),
    ],
)
def test_refusal_says_what_to_do_instead(name, out, advice):
    graph = Graph()
    graph.returns(graph.add(name, [graph.input(floats(2))], out=out))
    with pytest.raises(tercel.Error, match=name) as error:
        tercel.Session(graph.to_bytes())
    assert [part for part in ("SELECT_TF_OPS", "do the rest before the model") if part in str(error.value)] == advice


def test_error_names_the_operator_and_what_it_found():
    graph = Graph()
    operands = [graph.input(floats(1, 5, 5, 3), name="x"), floats(2, 1, 1, 4)]
    graph.returns(graph.add("CONV_2D", operands, convolution_options(), graph.tensor(name="conv_12")))
    with pytest.raises(
        tercel.Error, match=r"'conv_12' \(CONV_2D\): .* 4 input channels, but input 'x' \[1,5,5,3\] has 3"
    ):
        tercel.Session(graph.to_bytes()).run(graph.feeds)


@pytest.mark.parametrize(
    ("owner", "field", "value", "message"),
    [
        ("model", "subgraphs", [], "no subgraph"),
        ("model", "version", 4, "schema version 4"),
        ("model", "metadata", [table("Metadata", name="m", buffer=9)], "no buffer 9"),
        ("subgraph", "inputs", [2], "no tensor 2"),
        ("subgraph", "outputs", [-1], "no tensor -1"),
        ("subgraph", "operators", [], "tensor 'y' is read, but"),
        ("operator", "opcodeIndex", 1, "no operator code 1"),
        ("operator", "inputs", [-2], r"'y' \(NEG\): there is no tensor -2"),
        ("operator", "inputs", [1], "tensor 'y' is read, but"),
        ("operator", "outputs", [5], "no tensor 5"),
        ("tensor", "buffer", 7, "tensor 'x': there is no buffer 7"),
        ("tensor", "buffer", 1, r"its buffer has 5 bytes, but float32 \[3\] needs 12"),
    ],
)
def test_inconsistent_file_is_refused_on_loading(owner, field, value, message):
    graph = negation()
    graph.buffer(bytes(5))
    owners = {
        "model": graph.model,
        "subgraph": graph.table,
        "operator": graph.table.operators[0],
        "tensor": graph.table.tensors[0],
    }
    setattr(owners[owner], field, value)
    with pytest.raises(tercel.Error, match=message):
        tercel.Model(graph.to_bytes())


@pytest.mark.parametrize(
    ("callees", "message"),
    [
        ([[0]], "calls itself"),
        ([[1], [2], [1]], "calls itself"),
        ([[3]], "no subgraph 3"),
        ([*([depth + 1] for depth in range(100)), []], "nested more than"),
        ([*([depth + 1] * 2 for depth in range(40)), []], "expand to more than"),
    ],
)
def test_calls_that_would_not_end_are_refused_on_loading(callees, message):
    model = None
    for called in callees:
        graph = Graph(model)
        model = graph.model
        x = graph.input(floats(1))
        for callee in called:
            x = call(graph, callee, [x])
        graph.returns(x)
    with pytest.raises(tercel.Error, match=message):
        tercel.Model(graph.to_bytes())


def test_truncated_file_is_reported_with_its_path(tmp_path):
    model = segmenter().to_bytes()
    path = tmp_path / "cut.tflite"
    for size in range(8, len(model) - 4, 13):
        path.write_bytes(model[:size])
        with pytest.raises(tercel.Error, match=rf"cut\.tflite: .*truncated or damaged.* {size} bytes"):
            tercel.Model(path)


@pytest.mark.parametrize("make_graph", [segmenter, branching])
def test_damaged_file_gives_an_error_or_runs(make_graph):
    graph = make_graph()
    model = np.frombuffer(graph.to_bytes(), np.uint8)
    rng = np.random.default_rng(0)
    attempts, runs = 1500, 0
    for _ in range(attempts):
        damaged = model.copy()
        damaged[rng.integers(len(model), size=2)] = rng.choice([0, 1, 2, 3, 127, 128, 255], 2)
        with contextlib.suppress(tercel.Error):
            tercel.Session(damaged.tobytes(), memory_limit=1 << 24).run(graph.feeds)
            runs += 1
    assert 0 < runs < attempts


@pytest.mark.parametrize("name", ["SLICE", "STRIDED_SLICE"])
def test_position_of_a_slice_makes_no_graph_break(name):
    graph = Graph()
    x, begin = graph.input(floats(4, 5), name="x"), graph.input(i32([2, 0]), name="begin")
    if name == "SLICE":
        graph.returns(graph.add(name, [x, begin, i32([1, 5])]))
    else:
        options = table("StridedSliceOptions", shrink_axis_mask=0b01, begin_mask=0b10, end_mask=0b10)
        end = graph.add("ADD", [begin, i32(1)], out=np.int32)
        graph.returns(graph.add(name, [x, begin, end, i32([1, -2])], options))
    check(graph)
    assert tercel.Session(graph.to_bytes()).plan()["cut_at"] == ""


def test_metadata_that_repeats_one_buffer_without_end_is_refused():
    graph = negation()
    buffer = graph.buffer(bytes(100_000))
    graph.model.metadata = [table("Metadata", name=str(number), buffer=buffer) for number in range(100)]
    with pytest.raises(tercel.Error, match="far more data than it holds"):
        tercel.Model(graph.to_bytes())
