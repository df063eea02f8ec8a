"""Predictor's handling of rows and columns, which needs nothing of Ray but its object store."""

import importlib.util
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import test_tflite_recurrent as recurrent
from onnx_writer import parse
from tflite_writer import floats, run_litert

import tercel


class ObjectRef:
    def __init__(self, value):
        self.value = value


@pytest.fixture
def predictor_of(monkeypatch):
    ray = types.SimpleNamespace(ObjectRef=ObjectRef, put=ObjectRef, get=lambda reference: reference.value)
    monkeypatch.setitem(sys.modules, "ray", ray)
    spec = importlib.util.spec_from_file_location("predictor", Path(tercel.__file__).with_name("ray.py"))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return lambda model: module.Predictor(module.put_model(model), threads=1)


@pytest.mark.parametrize("has_free_batch", [False, True])
def test_a_rows_result_does_not_depend_on_the_rows_before_it(predictor_of, has_free_batch):
    graph = recurrent.sequence_lstm(recurrent.Layer(), [])
    [name] = graph.feeds
    rows = floats(5, recurrent.STEPS, recurrent.FEATURES)
    expected = [run_litert(graph.to_bytes(), {name: np.stack([row] * recurrent.BATCH)})[0][0] for row in rows]
    if has_free_batch:
        graph.table.tensors[0].shapeSignature = [-1, recurrent.STEPS, recurrent.FEATURES]
    predictor = predictor_of(graph.to_bytes())
    for first in (0, 0, 2):
        [actual] = predictor({name: rows[first:]}).values()
        np.testing.assert_allclose(actual, expected[first:], atol=1e-5)


def test_rows_do_not_share_their_random_numbers(predictor_of):
    model = parse("g (float[1,4] x) => (float[1,4] y) { y = RandomNormalLike <seed = 1.0> (x) }")
    assert len(np.unique(predictor_of(model.SerializeToString())({"x": floats(3, 4)})["y"])) == 12


def test_a_kept_column_is_never_overwritten(predictor_of):
    model = parse("g (float[rows] x) => (float[rows] label, float[rows] x) { label = Neg(x) }")
    predictor = predictor_of(model.SerializeToString())
    with pytest.raises(tercel.InvalidArgumentError, match=r"overwrite the columns \['label'\]"):
        predictor({"x": floats(2), "label": np.arange(2)})
    assert list(predictor({"x": floats(2), "truth": np.arange(2)})) == ["truth", "label", "x"]


def test_strings_and_maps_are_columns_too(predictor_of):
    model = parse("""g (string[rows] x) => (string[rows] twice, seq(map(int64, float)) scores) <int64[1] last = {1}> {
        twice = StringConcat(x, x)
        numbers = Cast<to = 1>(x)
        column = Unsqueeze(numbers, last)
        scores = ai.onnx.ml.ZipMap<classlabels_int64s = [7]>(column) }""")
    model.opset_import.add(domain="ai.onnx.ml", version=3)
    result = predictor_of(model.SerializeToString())({"x": np.array(["1", "25"], object)})
    assert (result["twice"].tolist(), result["scores"].tolist()) == (["11", "2525"], [{7: 1}, {7: 25}])
