"""Strings, sequences and optionals: the operators on them, and how they pass in and out."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx_classical import FLOAT, INT64, ML, STRING, TypedNode, map_of, sequence_of, typed_model, words
from onnx_writer import assert_same, every_configuration, floats, ints, noise, parse, run, run_onnxruntime, session_of

import tercel

BOOL = helper.make_tensor_type_proto(TensorProto.BOOL, None)
TEXTS = words("The quick-brown fox, a fox!", "", "naïve café 東京 x", "  a;b  c;;d ", "w" * 300 + " é" * 70 + " end")
GRID = words(["a", "", "ß"], ["b\0", "a", "c"])


def standard(op_type, inputs, outputs, **attributes):
    return TypedNode(op_type, inputs, outputs, "", **attributes)


def tokenizer(**attributes):
    return TypedNode(
        "Tokenizer", [TEXTS], [STRING], "com.microsoft", **{"mark": 0, "mincharnum": 1, "pad_value": "#"} | attributes
    )


NODES = [
    tokenizer(tokenexp=r"\b\w\w+\b"),
    tokenizer(tokenexp="[a-zA-Z0-9_]+", mincharnum=2, mark=1),
    tokenizer(tokenexp=r"\pL+|\d"),
    tokenizer(tokenexp="f|fo|fox|e"),
    tokenizer(tokenexp="."),
    tokenizer(separators=[""]),
    tokenizer(separators=[" ", ";", r"[,!]"], mincharnum=2),
    standard("RegexFullMatch", [TEXTS], [BOOL], pattern=r"(?i)the.*|.*\p{Han}+ \w|"),
    standard("StringSplit", [TEXTS[[0, 2, 3]]], [STRING, INT64], delimiter=";", maxsplit=2),
    standard("StringSplit", [TEXTS], [STRING, INT64], maxsplit=1),
    standard("StringConcat", [GRID, words("x", "y", "")], [STRING]),
    standard("Equal", [GRID, words("a", "a", "c")], [BOOL]),
    standard("Cast", [floats(0.1, 1e20, -3, np.nan, -np.inf, 123456.789)], [STRING], to=TensorProto.STRING),
    standard("Cast", [ints(-(2**62) - 1, 0)], [STRING], to=TensorProto.STRING),
    standard("Cast", [words("1e-3", "+2", "-INF", "nan", " 7")], [FLOAT], to=TensorProto.FLOAT),
    standard("Cast", [words("9007199254740993", "-2.7")], [INT64], to=TensorProto.INT64),
    standard("Transpose", [GRID], [STRING]),
    standard("Concat", [GRID, GRID], [STRING], axis=1),
    standard("Gather", [GRID, ints(2, 0)], [STRING], axis=1),
    standard("Compress", [GRID, np.array([True, False, True])], [STRING], axis=1),
    standard("Where", [np.array([True, False, True]), GRID, words("other")], [STRING]),
    standard("Shape", [GRID], [INT64]),
    standard(
        "TfIdfVectorizer",
        [words(list("abcab"), list("bxcxa"))],
        [FLOAT],
        mode="TFIDF",
        min_gram_length=1,
        max_gram_length=2,
        max_skip_count=1,
        pool_strings=list("ababbcca"),
        ngram_counts=[0, 2],
        ngram_indexes=[1, 0, 2, 3, 4],
        weights=[2.0, 2.0, 3.0, 4.0, 5.0],
    ),
]


@every_configuration
@pytest.mark.parametrize("node", NODES, ids=str)
def test_an_operator_follows_onnx_runtime(node, options):
    assert_same(run(node.model, node.feeds, **options), run_onnxruntime(node.model, node.feeds))


def test_cases_change_beyond_ascii_and_stop_words_match_in_any_case():
    node = standard(
        "StringNormalizer", [words("Éa", "ЖУК", "über", "ⱥ")], [STRING], case_change_action="UPPER", stopwords=["жук"]
    )
    assert_same(run(node.model, node.feeds), [words("ÉA", "ÜBER", "Ⱥ")])


def greeter():
    return session_of(
        parse(
            'g (string[N] x) => (string[N] y) { hello = Constant <value_string = "hi "> () y = StringConcat(hello, x) }'
        )
    )


@pytest.mark.parametrize("given", [words("é", "b"), np.array(["é", "b"]), ["é", "b"], np.array(["é".encode(), b"b"])])
def test_strings_come_in_any_of_pythons_forms(given):
    assert_same([greeter().run({"x": given})["y"]], [words("hi é", "hi b")])


def test_runs_on_many_threads_keep_their_own_strings():
    session = greeter()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda index: session.run({"x": [f"n{index}", "x"]})["y"][0], range(200)))
    assert results == [f"hi n{index}" for index in range(200)]


@pytest.mark.parametrize(
    ("action", "kind", "saying"),
    [
        (lambda s: s.run({"x": floats(1)}), TypeError, "input 'x' must be made of str or bytes"),
        (
            lambda s: s.run({"x": GRID}),
            ValueError,
            r"input 'x' has the shape \[2,3\], but the model takes string \[N\]",
        ),
        (lambda s: s.run({}), ValueError, r"missing input 'x' \(string"),
        (lambda s: s.run({"x": ["a"], "z": floats(1)}), ValueError, r"no input 'z'; the model takes 'x' \(string"),
        (lambda s: s.run_into({"x": ["a"]}, {"y": ints(0)}), ValueError, "output 'y' is string .* get it from run"),
        (lambda s: tercel.Session(s.model, carry={"y": "x"}), ValueError, "must be plain tensors"),
    ],
)
def test_a_wrong_use_of_strings_is_named(action, kind, saying):
    with pytest.raises(kind, match=saying):
        action(greeter())


@pytest.mark.parametrize(
    ("node", "saying"),
    [
        (standard("Add", [GRID, GRID], [STRING]), "'x0' holds strings, which the operator does not take"),
        (standard("Identity", [GRID], [INT64]), "declared int64, but the graph computes string"),
        (standard("Identity", [ints(1)], [STRING]), "declared string, but the graph computes int64"),
        (standard("Equal", [words("a"), ints(1)], [BOOL]), "both hold strings, or neither"),
        (standard("Cast", [words("1x")], [FLOAT], to=TensorProto.FLOAT), "'1x' is not a number"),
        (standard("RegexFullMatch", [GRID], [BOOL], pattern="(a"), "is not a regular expression"),
        (standard("RegexFullMatch", [words("aa")], [BOOL], pattern=r"(a)\1"), "cannot be matched"),
        (standard("RegexFullMatch", [words(b"\xff")], [BOOL], pattern="a"), "is not UTF-8"),
    ],
)
def test_what_has_no_meaning_for_strings_is_refused(node, saying):
    with pytest.raises(tercel.Error, match=saying):
        run(node.model, node.feeds)


def test_a_pattern_that_would_backtrack_for_ever_is_matched():
    node = standard("RegexFullMatch", [words("a" * 200, "a" * 200 + "b")], [BOOL], pattern="(a|aa)*(a*)*b")
    assert run(node.model, node.feeds)[0].tolist() == [False, True]


def test_a_loop_that_doubles_a_string_meets_the_memory_limit():
    model = parse(
        """g (string x, int64 count) => (string y) {
            y = Loop <body = body (int64 i, bool on, string s) => (bool still, string twice)
                      { still = Identity(on) twice = StringConcat(s, s) }> (count, , x) }"""
    )
    session = session_of(model, memory_limit=1 << 24)
    with pytest.raises(tercel.MemoryLimitError):
        session.run({"x": "ab", "count": np.int64(60)})
    assert session.run({"x": "ab", "count": np.int64(2)})["y"].item() == "abababab"


@pytest.mark.parametrize(
    ("item", "items"),
    [
        (FLOAT, []),
        (FLOAT, [noise(2, 3), noise(0), np.array(4, np.float32), noise(5)]),
        (FLOAT, [noise(2), noise(2) + 1]),
        (STRING, [GRID, words("z")]),
        (helper.make_tensor_type_proto(TensorProto.FLOAT16, None), [noise(3).astype(np.float16)]),
    ],
)
def test_a_sequence_passes_through_whatever_its_shapes(item, items):
    nodes = [helper.make_node("Identity", ["x"], ["y"]), helper.make_node("SequenceLength", ["x"], ["count"])]
    session = session_of(typed_model(nodes, {"x": sequence_of(item)}, {"y": sequence_of(item), "count": INT64}))
    assert_same(list(session.run({"x": items}).values()), [items, np.array(len(items))])
    assert_same(list(session.run({"x": items}, ["y"]).values()), [items])


def test_an_optional_is_none_when_it_is_empty():
    optional = helper.make_optional_type_proto(FLOAT)
    session = session_of(typed_model([helper.make_node("Identity", ["x"], ["y"])], {"x": optional}, {"y": optional}))
    assert session.run({}) == session.run({"x": None}) == {"y": None}
    assert_same([session.run({"x": noise(0, 2)})["y"]], [noise(0, 2)])


def test_a_container_that_tercel_lacks_is_refused_by_name():
    nested = sequence_of(sequence_of(FLOAT))
    with pytest.raises(tercel.UnsupportedError, match="nested sequence inputs"):
        session_of(typed_model([helper.make_node("Identity", ["x"], ["y"])], {"x": nested}, {"y": nested}))


def test_a_spec_describes_its_container():
    [spec] = tercel.Model(
        TypedNode(
            "ZipMap", [noise(1)], [sequence_of(map_of(STRING, FLOAT))], classlabels_strings=["a"]
        ).model.SerializeToString()
    ).outputs
    assert (spec.container, spec.key_dtype, spec.dtype, spec.is_optional) == (
        "sequence of maps",
        "string",
        "float32",
        False,
    )


@pytest.mark.parametrize("saved", [GRID[:, ::2].astype("<U9"), np.asfortranarray(GRID[:, ::2].astype(">U2"))])
def test_the_command_reads_and_writes_strings_and_maps(binary, tmp_path, saved):
    nodes = [
        helper.make_node("StringConcat", ["x", "x"], ["twice"]),
        helper.make_node(
            "LabelEncoder", ["x"], ["scores"], domain=ML, keys_strings=["ß"], values_floats=[2.0], default_float=1.0
        ),
        helper.make_node("ZipMap", ["scores"], ["maps"], domain=ML, classlabels_strings=["é", "\x1b[0m"]),
    ]
    model = typed_model(nodes, {"x": GRID[:, ::2]}, {"twice": STRING, "maps": sequence_of(map_of(STRING, FLOAT))})
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    np.save(tmp_path / "x.npy", saved)

    def output_of(*arguments):
        call = [binary, arguments[0], tmp_path / "model.onnx", "--input", tmp_path / "x.npy", *arguments[1:]]
        return subprocess.run(call, check=True, capture_output=True, text=True).stdout

    output_of("run", "--output", tmp_path / "y.npz")
    written = {name: array.tolist() for name, array in np.load(tmp_path / "y.npz").items()}
    assert written == {"twice": [["aa", "ßß"], ["bb", "cc"]], "maps": [[1, 2], [1, 1]], "maps.keys": ["é", "\x1b[0m"]}
    assert json.loads(output_of("run", "--json"))["outputs"][0]["values"] == ["aa", "ßß", "bb", "cc"]
    assert "\x1b" not in output_of("run")
    for other in ("verify", "bench", "profile"):
        output_of(other)
