"""Races tree ensembles against ONNX Runtime, for one row and for many: `bench/run trees.py`.

They are trained here on made-up data, and written by their libraries' own converters.
"""

import argparse
import statistics
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import onnxmltools
import onnxruntime
from numpy.typing import NDArray
from onnxmltools.convert.common.data_types import FloatTensorType
from race import ROUNDS, median_ratio, take_turns, time_round
from skl2onnx import to_onnx
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from xgboost import XGBClassifier, XGBRegressor

import tercel.onnxruntime

FEATURES = 40
ROWS = (1, 10_000)
ENGINES: dict[str, Any] = {"tercel": tercel.onnxruntime, "onnxruntime": onnxruntime}


def trained_models(x: NDArray[Any], classes: NDArray[Any]) -> Iterator[tuple[str, Any]]:
    amounts = x[:, 0] * x[:, 1] + classes
    forest = RandomForestClassifier(100, random_state=0, n_jobs=-1).fit(x, classes)
    yield "forest, 3 classes", to_onnx(forest, x[:1], options={"zipmap": False})
    yield "the same, as maps", to_onnx(forest, x[:1])
    shallow = RandomForestRegressor(100, max_depth=10, max_features="sqrt", random_state=0, n_jobs=-1)
    yield "forest, regression", to_onnx(shallow.fit(x, amounts), x[:1])
    convert = partial(onnxmltools.convert_xgboost, initial_types=[("X", FloatTensorType([None, FEATURES]))])
    yield "boosted, 2 classes", convert(XGBClassifier(n_estimators=300).fit(x, classes > 0))
    yield "boosted, regression", convert(XGBRegressor(n_estimators=100, max_depth=4).fit(x, amounts))


def runner_on(engine: Any, model: bytes, threads: int) -> Any:
    options = engine.SessionOptions()
    options.intra_op_num_threads = threads
    return partial(engine.InferenceSession(model, options).run, None)


def scores_of(outputs: list[Any]) -> NDArray[Any]:
    return np.array([list(row.values()) for row in outputs[-1]] if isinstance(outputs[-1], list) else outputs[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    rounds = parser.parse_args().rounds
    x, classes = make_classification(2 * max(ROWS), FEATURES, n_informative=20, n_classes=3, random_state=0)
    training, unseen = np.split(x.astype(np.float32), 2)

    print("| Model | Rows | Tercel, one thread, µs | ONNX Runtime | Tercel, two threads | ONNX Runtime |")
    print("|---" + "|--:" * 5 + "|")
    for name, model in trained_models(training, classes[: len(training)]):
        pairs = [{key: runner_on(each, model.SerializeToString(), n) for key, each in ENGINES.items()} for n in (1, 2)]
        for rows in ROWS:
            inputs, cells = {"X": unseen[:rows]}, []
            for runners in pairs:
                found, expected = (scores_of(run(inputs)) for run in runners.values())
                np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)
                turns = {key: partial(time_round, run, inputs) for key, run in runners.items()}
                ours, theirs = take_turns(turns, rounds).values()
                own, peer = (f"{1000 * statistics.median(times):,.1f}" for times in (ours, theirs))
                cells += [own, f"{peer} ({median_ratio(theirs, ours):.2f})"]
            print(f"| {name} | {rows:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
