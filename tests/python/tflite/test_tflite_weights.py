"""The forms in which a file can hold its constants."""

import itertools

import numpy as np
import pytest
from tflite_writer import Graph, check, convolution_options, f32, floats, integers, schema, table

import tercel


def index_vector(values, dtype):
    kind = f"{np.dtype(dtype).name.capitalize()}Vector"
    return getattr(schema.SparseIndexVector, kind), table(kind, values=np.array(values, dtype))


def sparse(graph, dense, order, compressed, blocks=None, index_type=np.int32):
    """A sparse constant. `blocks` maps axes to block sizes, and `compressed` lists depths in the traversal `order`."""
    blocks = blocks or {}
    split = [(extent // blocks.get(axis, 1), blocks.get(axis, 1)) for axis, extent in enumerate(dense.shape)]
    outer, inner = range(0, 2 * dense.ndim, 2), [2 * axis + 1 for axis in blocks]
    axes = [[*outer, *inner][axis] for axis in order]
    tree = np.moveaxis(dense.reshape(np.ravel(split)), axes, range(len(axes)))
    nodes, levels = [tree], []
    for depth in range(len(order)):
        level = table("DimensionMetadata", dense_size=tree.shape[depth])
        kept = [[i for i, child in enumerate(node) if depth not in compressed or child.any()] for node in nodes]
        if depth in compressed:
            level.format = schema.DimensionType.SPARSE_CSR
            level.arraySegmentsType, level.arraySegments = index_vector(np.cumsum([0, *map(len, kept)]), index_type)
            level.arrayIndicesType, level.arrayIndices = index_vector(list(itertools.chain(*kept)), index_type)
        nodes = [node[i] for node, indices in zip(nodes, kept, strict=True) for i in indices]
        levels.append(level)
    layout = table("SparsityParameters", traversal_order=list(order), block_map=list(blocks), dim_metadata=levels)
    return graph.constant(np.array(nodes, dense.dtype), dense.shape, sparsity=layout)


def pruned(*shape):
    return np.where(floats(*shape, seed=1) > 1, floats(*shape), np.float32(0))


def densified(order=(0, 1, 2), compressed=(2,), blocks=None, index_type=np.int32):
    graph = Graph()
    weights = graph.add("DENSIFY", [sparse(graph, pruned(4, 6, 8), order, compressed, blocks, index_type)])
    return graph.returns(graph.add("MAXIMUM", [graph.input(f32([-9])), weights]))


@pytest.mark.parametrize("index_type", [np.int32, np.uint16, np.uint8])
@pytest.mark.parametrize(
    ("order", "compressed", "blocks"),
    [
        ([0, 1, 2], [2], {}),
        ([0, 1, 2], [], {}),
        ([2, 0, 1], [0, 1, 2], {}),
        ([0, 1, 2, 3], [2], {2: 4}),
        ([1, 2, 0, 3, 4], [1], {0: 2, 2: 4}),
        ([0, 1, 2, 4, 3], [0, 2], {1: 3, 2: 2}),
    ],
)
def test_densify_restores_a_tensor_from_any_layout(order, compressed, blocks, index_type):
    graph = densified(order, compressed, blocks, index_type)
    check(graph)
    check(graph, [pruned(4, 6, 8)])


@pytest.mark.parametrize(("order", "blocks"), [([0, 1], {}), ([0, 1, 2], {1: 4})])
def test_fully_connected_takes_sparse_weights_directly(order, blocks):
    graph = Graph()
    operands = [graph.input(floats(3, 16)), sparse(graph, pruned(5, 16), order, [1], blocks), floats(5)]
    check(graph.returns(graph.add("FULLY_CONNECTED", operands, table("FullyConnectedOptions"))))


@pytest.mark.parametrize("is_sparse", [False, True])
def test_half_precision_weights_are_widened_while_planning(is_sparse):
    halves = pruned(5, 1, 1, 8).astype(np.float16)
    graph = Graph()
    if is_sparse:
        halves = graph.add("DENSIFY", [sparse(graph, halves, range(4), [3])], out=np.float16)
    operands = [graph.input(floats(1, 4, 4, 8)), graph.add("DEQUANTIZE", [halves]), floats(5)]
    check(graph.returns(graph.add("CONV_2D", operands, convolution_options())))
    plan = tercel.Session(graph.to_bytes()).plan({"t2" if is_sparse else "t0": [1, 4, 4, 8]})
    assert [workload["op"] for workload in plan["workloads"]] == ["Conv"]


def test_half_precision_tensors_are_narrowed_only_at_the_outputs():
    graph = Graph()
    large = np.array([2048], np.float16)  # Its neighbours in float16 are 2 apart.
    total = graph.add("ADD", [graph.input(np.array([1, 0.25], np.float16)), large], out=np.float16)
    graph.returns(total, graph.add("SUB", [total, large], out=np.float16))
    check(graph, [np.array([2048, 2048], np.float16), np.array([1, 0.25], np.float16)])


def test_cast_to_half_precision_rounds():
    graph = Graph()
    narrow = graph.add("CAST", [graph.input(f32([2049, 0.1]))], out=np.float16)
    check(graph.returns(graph.add("CAST", [narrow])), [f32([2048, 0.0999755859375])])


@pytest.mark.parametrize(("dtype", "zero_point"), [(np.uint8, 120), (np.int8, -5), (np.int16, 0)])
def test_quantized_input_is_dequantized(dtype, zero_point):
    graph = Graph()
    quantization = table("QuantizationParameters", scale=[0.03], zero_point=[zero_point])
    x = graph.input(integers(3, 7, low=0, high=128, dtype=dtype), quantization=quantization)
    check(graph.returns(graph.add("DEQUANTIZE", [x])))


@pytest.mark.parametrize("axis", [0, 2])
def test_weights_are_dequantized_along_their_axis(axis):
    graph = Graph()
    quantization = table("QuantizationParameters", scale=[0.1, 0.5, 2], zero_point=[1, 0, -3], quantized_dimension=axis)
    weights = graph.constant(integers(3, 2, 3, dtype=np.int8), quantization=quantization)
    check(graph.returns(graph.add("MUL", [graph.input(floats(3)), graph.add("DEQUANTIZE", [weights])])))


def test_any_non_zero_byte_is_true():
    graph = Graph()
    flags = graph.tensor(np.bool_, [4], buffer=graph.buffer(bytes([0, 1, 2, 255])))
    graph.returns(graph.add("EQUAL", [graph.input(np.ones(4, np.bool_)), flags], out=np.bool_))
    check(graph, [np.array([False, True, True, True])])


def test_buffer_may_be_longer_than_its_tensor():
    graph = Graph()
    check(graph.returns(graph.add("ADD", [graph.input(floats(3)), graph.constant(floats(4), shape=[3])])))


def with_trailing_weights(weights, offset):
    graph = Graph()
    graph.model.buffers.append(table("Buffer", offset=offset, size=weights.nbytes))
    graph.returns(graph.add("ADD", [graph.input(floats(4)), graph.tensor(shape=[4], buffer=1)]))
    return graph.to_bytes().ljust(offset, b"\0") + weights.tobytes()


@pytest.mark.parametrize("offset", [1024, 1027])
def test_weights_may_follow_the_flatbuffer_at_any_alignment(offset):
    outputs = tercel.Session(with_trailing_weights(f32([1, 2, 3, 4]), offset)).run({"t0": f32([10, 20, 30, 40])})
    np.testing.assert_array_equal(outputs["t2"], [11, 22, 33, 44])


def test_trailing_weights_that_are_cut_short_are_reported():
    with pytest.raises(tercel.Error, match="truncated: it has 1039 bytes, but should hold 16 at offset 1024"):
        tercel.Model(with_trailing_weights(f32([1, 2, 3, 4]), 1024)[:-1])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda layout: layout.traversalOrder.__setitem__(0, 1), "visit each"),
        (lambda layout: layout.dimMetadata.pop(), "visit each"),
        (lambda layout: layout.blockMap.__setitem__(0, 2), "no blocked axis 2"),
        (lambda layout: setattr(layout.dimMetadata[2], "denseSize", 3), "blocks of 3 do not divide"),
        (lambda layout: layout.dimMetadata[1].arraySegments.values.put(1, 99), "segments"),
        (lambda layout: layout.dimMetadata[1].arrayIndices.values.put(0, 4), "index 4 is outside"),
        (lambda layout: setattr(layout.dimMetadata[1], "format", 0), "its sparse layout has 48 float32 values"),
    ],
)
def test_inconsistent_sparse_layout_is_refused_on_loading(damage, message):
    graph = Graph()
    weights = sparse(graph, pruned(6, 8), [0, 1, 2], [1], {1: 2})
    damage(graph.table.tensors[weights].sparsity)
    with pytest.raises(tercel.Error, match=f"tensor 't0': .*{message}"):
        tercel.Model(graph.returns(graph.add("DENSIFY", [weights])).to_bytes())
