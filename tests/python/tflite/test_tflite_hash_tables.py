"""Strings and hash tables, against LiteRT."""

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert
from tflite_writer import Graph, i32, schema, sessions, table

import tercel
import tercel.litert

WORDS = np.array([b"cat", b"", "naïve".encode(), b"dog", b"cat"])
NUMBERS = np.int64([7, -1, 2**40, 3, 7])


def type_of(array):
    return "STRING" if array.dtype.kind == "S" else "INT64"


def stored(graph, array):
    if array.dtype.kind != "S":
        return graph.constant(array)
    offsets = 4 * (array.size + 2) + np.cumsum([0, *map(len, array.flat)])
    content = i32([array.size, *offsets]).tobytes() + b"".join(array.flat)
    return graph.tensor("STRING", array.shape, buffer=graph.buffer(content))


def lookup(keys, values, asked, fallback, is_filled=True):
    def handle(graph):
        key_type, value_type = (getattr(schema.TensorType, type_of(array)) for array in (keys, values))
        options = table("HashtableOptions", table_id=5, key_dtype=key_type, value_dtype=value_type)
        return graph.add("HASHTABLE", [], options, out=graph.tensor("RESOURCE", [1]))

    graph = Graph()
    start = Graph(graph.model)
    start.add("HASHTABLE_IMPORT", [handle(start), stored(start, keys), stored(start, values)], out=[])
    if is_filled:
        graph.add("CALL_ONCE", [], table("CallOnceOptions", init_subgraph_index=1), out=[])
    graph.table.inputs.append(x := graph.tensor(type_of(asked), asked.shape, name="x"))
    graph.feeds["x"] = asked
    own = handle(graph)
    found = graph.add(
        "HASHTABLE_FIND", [own, x, stored(graph, fallback)], out=graph.tensor(type_of(values), asked.shape)
    )
    return graph.returns(found, graph.add("HASHTABLE_SIZE", [own], out=graph.tensor(np.int64, [1])))


def lookups():
    yield lookup(WORDS, NUMBERS, np.array([[b"dog", b"cow"], [b"", "naïve".encode()]]), np.int64([-5]))
    yield lookup(NUMBERS, WORDS, np.int64([3, 4, 2**40, 7]), np.array([b"unknown"]))


def interpreted(engine, graph):
    interpreter = engine.Interpreter(model_content=graph.to_bytes())
    interpreter.allocate_tensors()
    for _ in range(2):
        interpreter.set_tensor(graph.table.inputs[0], graph.feeds["x"])
        interpreter.invoke()
    return [interpreter.get_tensor(index).tolist() for index in graph.table.outputs]


@pytest.mark.parametrize("graph", list(lookups()), ids=["from strings", "to strings"])
def test_a_table_gives_what_litert_finds(graph):
    expected = interpreted(litert, graph)
    assert interpreted(tercel.litert, graph) == expected
    for session in sessions(graph.to_bytes()):
        for _ in range(2):
            found, size = (output.tolist() for output in session.run(graph.feeds).values())
            assert [[item.encode() if isinstance(item, str) else item for item in found], size] == expected


def test_a_table_that_is_never_filled_is_refused():
    graph = lookup(WORDS, NUMBERS, WORDS, np.int64([0]), is_filled=False)
    with pytest.raises(tercel.InvalidModelError, match="read before it is filled"):
        tercel.Session(graph.to_bytes()).run(graph.feeds)


@pytest.mark.parametrize("word", [0, 1, 3, 6])
@pytest.mark.parametrize("value", [-1, 0, 2**31 - 1])
def test_damaged_strings_are_refused(word, value):
    graph = lookup(WORDS, NUMBERS, WORDS, np.int64([0]))
    buffer = graph.model.buffers[1]
    buffer.data = buffer.data.copy()
    buffer.data[4 * word : 4 * word + 4] = i32([value]).view(np.uint8)
    with pytest.raises(tercel.InvalidModelError, match="string"):
        tercel.Session(graph.to_bytes()).run(graph.feeds)
