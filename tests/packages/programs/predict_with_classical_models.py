import pickle
import sys
from pathlib import Path

import numpy as np
import onnxmltools
import onnxruntime
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from skl2onnx.common import data_types
from sklearn import (
    cluster,
    compose,
    decomposition,
    ensemble,
    gaussian_process,
    impute,
    linear_model,
    mixture,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction import DictVectorizer, text
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier, XGBRegressor

rng = np.random.default_rng(0)
x = rng.normal(size=(200, 6)).astype(np.float32)
amount = x[:, 0] * x[:, 1] + np.sin(3 * x[:, 2])
grade = np.digitize(amount, [-0.5, 0.5])
is_high, name = (amount > 0).astype(np.int64), np.array(["low", "fair", "high"])[grade]
with_gaps = np.where(rng.random(x.shape) < 0.1, np.float32("nan"), x)
words = np.array(["The", "falcon", "dives", "fast,", "a", "hawk", "waits.", "naïve", "B2"])
texts = np.array([" ".join(rng.choice(words, rng.integers(1, 9))) for _ in x], object)
table = pd.DataFrame({"size": with_gaps[:, 0], "kind": rng.choice(words, len(x)).astype(object), "count": grade})
records = [{word: float(line.count(word)) for word in line.split()} for line in texts]
columns = compose.make_column_transformer(
    (make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler()), ["size"]),
    (preprocessing.OneHotEncoder(handle_unknown="ignore"), ["kind", "count"]),
)
logistic = linear_model.LogisticRegression

PIPELINES = {
    "scaled logistic": ([preprocessing.StandardScaler(), logistic()], x, name),
    "polynomial ridge": ([preprocessing.PolynomialFeatures(), linear_model.Ridge()], x, amount),
    "tree": ([tree.DecisionTreeClassifier()], x, name),
    "forest": ([impute.SimpleImputer(), ensemble.RandomForestClassifier(20)], with_gaps, is_high),
    "extra trees": ([ensemble.ExtraTreesRegressor(20)], x, amount),
    "boosting": ([ensemble.GradientBoostingClassifier(n_estimators=20)], x, grade),
    "binary boosting": ([ensemble.GradientBoostingClassifier(n_estimators=20)], x, is_high),
    "adaboost": ([ensemble.AdaBoostClassifier(n_estimators=8)], x, grade),
    "isolation": ([ensemble.IsolationForest(n_estimators=5)], x, None),
    "svc": ([preprocessing.MinMaxScaler(), svm.SVC()], x, name),
    "svr": ([preprocessing.Normalizer(), svm.SVR()], x, amount),
    "calibrated": ([CalibratedClassifierCV(svm.LinearSVC())], x, grade),
    "one against the rest": ([OneVsRestClassifier(linear_model.SGDClassifier("log_loss"))], x, grade),
    "neighbours": ([decomposition.PCA(3), neighbors.KNeighborsClassifier()], x, grade),
    "perceptron": ([neural_network.MLPClassifier(8, max_iter=20)], x, name),
    "bayes": ([naive_bayes.GaussianNB()], x, grade),
    "bins": ([preprocessing.KBinsDiscretizer(encode="onehot-dense"), naive_bayes.BernoulliNB()], x, is_high),
    "means": ([preprocessing.RobustScaler(), cluster.KMeans(4)], x, None),
    "mixture": ([mixture.GaussianMixture(3)], x, None),
    "process": ([gaussian_process.GaussianProcessRegressor(alpha=0.1)], x.astype(np.float64), amount),
    "tf-idf": ([text.TfidfVectorizer(ngram_range=(1, 2)), logistic()], texts, name),
    "counts": ([text.CountVectorizer(stop_words=["the"], lowercase=False), naive_bayes.MultinomialNB()], texts, grade),
    "columns": ([columns, logistic()], table, name),
    "records": ([DictVectorizer(), linear_model.Ridge()], records, amount),
}
BOOSTED = {
    "xgboost classes": (XGBClassifier(n_estimators=20), grade),
    "xgboost binary": (XGBClassifier(n_estimators=20), is_high),
    "xgboost amounts": (XGBRegressor(n_estimators=20), amount),
    "lightgbm classes": (LGBMClassifier(n_estimators=20, verbose=-1), grade),
    "lightgbm amounts": (LGBMRegressor(n_estimators=20, verbose=-1), amount),
}


def predicted(model, feeds):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return [[(arg.name, arg.type) for arg in session.get_inputs() + session.get_outputs()], session.run(None, feeds)]


def converted(pipeline, data):
    """With its feeds."""
    opsets = {"": 21, "ai.onnx.ml": 3}
    if data is records:
        kind = data_types.DictionaryType(data_types.StringTensorType([1]), data_types.FloatTensorType([1]))
        return to_onnx(pipeline, initial_types=[("X", kind)], target_opset=opsets), {"X": records[0]}
    if data is texts:
        options = {id(pipeline[0]): {"locale": "C.UTF-8"}}
        kinds = [("X", data_types.StringTensorType([None]))]
        return to_onnx(pipeline, initial_types=kinds, options=options, target_opset=opsets), {"X": texts}
    feeds = {key: table[[key]].to_numpy() for key in table} if data is table else {"X": data}
    return to_onnx(pipeline, data[:1], target_opset=opsets), feeds


np.random.seed(0)
results = {
    title: predicted(*converted(make_pipeline(*steps).fit(data, targets), data))
    for title, (steps, data, targets) in PIPELINES.items()
}
for title, (model, targets) in BOOSTED.items():
    convert = onnxmltools.convert_xgboost if "xgboost" in title else onnxmltools.convert_lightgbm
    exported = convert(model.fit(with_gaps, targets), initial_types=[("X", FloatTensorType([None, 6]))])
    results[title] = predicted(exported, {"X": with_gaps})
Path(sys.argv[1]).write_bytes(pickle.dumps(results))
