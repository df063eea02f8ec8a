"""The domain ai.onnx.ml, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_classical import (
    FLOAT,
    INT64,
    ML,
    MODES,
    STRING,
    TypedNode,
    map_of,
    random_trees,
    sequence_of,
    tree_features,
    typed_model,
    words,
)
from onnx_writer import assert_same, every_configuration, floats, ints, noise, run, run_onnxruntime, session_of

import tercel

X = noise(9, 4)
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]


def listed(*shape):
    return noise(*shape).ravel().tolist()


def machine(kernel, sizes, **attributes):
    pairs = len(sizes) * (len(sizes) - 1) // 2
    return TypedNode(
        "SVMClassifier",
        [X],
        [INT64, FLOAT],
        classlabels_ints=[7, 3, 5, 1][: len(sizes)],
        kernel_type=kernel,
        kernel_params=[0.3, 0.5, 3.0],
        vectors_per_class=sizes,
        support_vectors=listed(sum(sizes), 4),
        coefficients=listed(len(sizes) - 1, sum(sizes)),
        rho=listed(pairs),
        **attributes,
    )


FEATURES = [
    TypedNode("Scaler", [X], [FLOAT], offset=listed(4), scale=[2.0, 3.0, 4.0, 5.0]),
    TypedNode("Scaler", [ints(1, 2, 3)], [FLOAT], offset=[1.5], scale=[2.0]),
    TypedNode("Binarizer", [X], [FLOAT], threshold=0.3),
    TypedNode(
        "Imputer", [np.where(X > 0, X, np.nan)], [FLOAT], imputed_value_floats=listed(4), replaced_value_float=np.nan
    ),
    TypedNode("Imputer", [ints(1, -1, 3)], [INT64], imputed_value_int64s=[9], replaced_value_int64=-1),
    *(TypedNode("Normalizer", [np.vstack([X, 0 * X[:1]])], [FLOAT], norm=norm) for norm in ("MAX", "L1", "L2")),
    TypedNode("ArrayFeatureExtractor", [X, ints(3, 0)], [FLOAT]),
    TypedNode("ArrayFeatureExtractor", [words("a", "b", "c"), ints([2], [0])], [STRING]),
    TypedNode("FeatureVectorizer", [X, noise(9, 2), noise(9, 3)], [FLOAT], inputdimensions=[4, 3, 2]),
    TypedNode("OneHotEncoder", [words(["b"], ["?"], ["é"])], [FLOAT], cats_strings=["é", "a", "b"]),
    TypedNode("OneHotEncoder", [floats(5, 2.7, -1)], [FLOAT], cats_int64s=[2, 5]),
    TypedNode(
        "CategoryMapper", [words("b", "?")], [INT64], cats_strings=["a", "b"], cats_int64s=[4, 2], default_int64=-7
    ),
    TypedNode("CategoryMapper", [ints(4, 3)], [STRING], cats_strings=["a", "b"], cats_int64s=[4, 2]),
    TypedNode("LabelEncoder", [words("b", "?")], [INT64], ml_opset=1, classes_strings=["a", "b"]),
    TypedNode("LabelEncoder", [ints(1, 5)], [STRING], ml_opset=1, classes_strings=["a", "b"], default_string="none"),
    TypedNode(
        "LabelEncoder",
        [floats(np.nan, 2.5, -0.0, 9)],
        [STRING],
        ml_opset=4,
        keys_floats=[2.5, np.nan, 0.0],
        values_strings=list("abc"),
    ),
    TypedNode(
        "LabelEncoder", [ints(2**60 + 1, 2**60)], [FLOAT], keys_int64s=[2**60], values_floats=[1.5], default_float=3.0
    ),
    TypedNode("ZipMap", [X], [sequence_of(map_of(STRING, FLOAT))], classlabels_strings=list("dcba")),
    TypedNode("ZipMap", [noise(2)], [sequence_of(map_of(INT64, FLOAT))], classlabels_int64s=[8, 3]),
]
LINEAR = [
    *(
        TypedNode(
            "LinearRegressor",
            [X],
            [FLOAT],
            coefficients=listed(3, 4),
            intercepts=listed(3),
            targets=3,
            post_transform=t,
        )
        for t in TRANSFORMS
    ),
    TypedNode("LinearRegressor", [X], [FLOAT], coefficients=[0.02] * 4, intercepts=[0.5], post_transform="PROBIT"),
    *(
        TypedNode(
            "LinearClassifier",
            [X],
            [STRING, FLOAT],
            coefficients=listed(3, 4),
            intercepts=listed(3),
            classlabels_strings=list("cab"),
            post_transform=t,
        )
        for t in TRANSFORMS
    ),
    TypedNode(
        "LinearClassifier", [X], [INT64, FLOAT], coefficients=listed(4), intercepts=[0.1], classlabels_ints=[5, 2]
    ),
    *(machine(kernel, [2, 3, 1, 2]) for kernel in ("LINEAR", "POLY", "RBF", "SIGMOID")),
    machine("RBF", [2, 3]),
    machine("RBF", [2, 3], prob_a=[-1.5], prob_b=[0.2]),
    machine("RBF", [2, 3, 4], prob_a=[-1.5, -2.0, -1.0], prob_b=listed(3)),
    TypedNode("SVMRegressor", [X], [FLOAT], coefficients=listed(4), rho=[0.3], kernel_params=[0.0] * 3),
    *(
        TypedNode(
            "SVMRegressor",
            [X],
            [FLOAT],
            kernel_type="RBF",
            kernel_params=[0.3, 0.0, 0.0],
            n_supports=5,
            support_vectors=listed(5, 4),
            coefficients=listed(5),
            rho=[0.1],
            one_class=flag,
        )
        for flag in (0, 1)
    ),
]


def regressor(seed, rows, dtype=np.float32, targets=(0, 1, 2), **attributes):
    rng = np.random.default_rng(seed)
    trees = random_trees(rng, "target", targets) | attributes
    return TypedNode("TreeEnsembleRegressor", [tree_features(rng, rows, dtype=dtype)], [FLOAT], n_targets=3, **trees)


def classifier(labels, targets, least_weight=-1, **attributes):
    rng = np.random.default_rng(len(labels))
    trees = random_trees(rng, "class", targets, least_weight=least_weight) | attributes
    return TypedNode(
        "TreeEnsembleClassifier", [tree_features(rng, 40)], [STRING, FLOAT], classlabels_strings=labels, **trees
    )


TREES = [
    *(
        regressor(1, 30, aggregate_function=name, base_values=[1.0, 2.0, 3.0])
        for name in ("SUM", "AVERAGE", "MIN", "MAX")
    ),
    *(classifier(list("cab"), [0, 1, 2], post_transform=t, base_values=[0.1, 0.0, -0.1]) for t in TRANSFORMS),
    classifier(["no", "yes"], [0], least_weight=0),
    classifier(["no", "yes"], [0]),
    classifier(["no", "yes"], [0], post_transform="LOGISTIC", base_values=[0.05]),
]


@every_configuration
@pytest.mark.parametrize("node", [*FEATURES, *LINEAR, *TREES], ids=str)
def test_an_operator_follows_onnx_runtime(node, options):
    assert_same(run(node.model, node.feeds, **options), run_onnxruntime(node.model, node.feeds), atol=2e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rows", [0, 1, 7, 8, 9, 3000])
def test_every_test_of_a_tree_treats_ties_and_missing_values_as_onnx_runtime_does(rows, dtype):
    node = regressor(rows, rows, dtype)
    expected = run(node.model, node.feeds, backend="reference")
    assert_same(expected, run_onnxruntime(node.model, node.feeds))
    for threads in (1, 3):
        assert_same(run(node.model, node.feeds, threads=threads, strict=True), expected, 0, 0)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("threshold", [0.1, 0.0, 1e300, -1e300, np.inf, -np.inf, np.nan])
@pytest.mark.parametrize("nan_is_true", [0, 1])
def test_a_float64_threshold_is_compared_exactly_with_float32_features(mode, threshold, nan_is_true):
    near = np.float32(0.1)
    x = floats(near, np.nextafter(near, 0), 0, 1e-45, -1e-45, 3.4028235e38, -3.4028235e38, np.inf, -np.inf, np.nan)[
        :, None
    ]
    node = TypedNode(
        "TreeEnsembleRegressor",
        [x],
        [FLOAT],
        n_targets=1,
        nodes_treeids=[0] * 3,
        nodes_nodeids=[0, 1, 2],
        nodes_featureids=[0] * 3,
        nodes_modes=[mode, "LEAF", "LEAF"],
        nodes_values_as_tensor=numpy_helper.from_array(np.float64([threshold, 0, 0])),
        nodes_truenodeids=[1, 0, 0],
        nodes_falsenodeids=[2, 0, 0],
        nodes_missing_value_tracks_true=[nan_is_true, 0, 0],
        target_treeids=[0],
        target_nodeids=[1],
        target_ids=[0],
        target_weights=[1.0],
    )
    test = dict(
        zip(MODES, [np.less_equal, np.less, np.greater_equal, np.greater, np.equal, np.not_equal], strict=True)
    )[mode]
    expected = test(x.astype(np.float64), threshold) | (np.isnan(x) & bool(nan_is_true))
    assert_same(run(node.model, node.feeds), [expected.astype(np.float32)], 0, 0)


def test_a_tree_as_deep_as_it_is_large_needs_no_recursion():
    count = 200_000
    node = TypedNode(
        "TreeEnsemble",
        [floats([count - 2.5], [3])],
        [FLOAT],
        ml_opset=5,
        n_targets=1,
        tree_roots=[0],
        nodes_featureids=[0] * count,
        nodes_modes=numpy_helper.from_array(np.zeros(count, np.uint8)),
        nodes_splits=numpy_helper.from_array(np.arange(count, dtype=np.float32)),
        nodes_truenodeids=range(count),
        nodes_trueleafs=[1] * count,
        nodes_falsenodeids=[*range(1, count), 0],
        nodes_falseleafs=[0] * (count - 1) + [1],
        leaf_targetids=[0] * count,
        leaf_weights=numpy_helper.from_array(np.arange(count, dtype=np.float32)),
    )
    assert_same(run(node.model, node.feeds), [floats([count - 2], [3])], 0, 0)


@pytest.mark.parametrize(
    ("name", "value", "saying"),
    [
        ("nodes_truenodeids", 0, "leads back to itself"),
        ("nodes_falsenodeids", 999, "has no node 999"),
        ("nodes_featureids", 4, "at least 5 features"),
        ("nodes_featureids", -1, "feature -1"),
        ("nodes_nodeids", 0, "two nodes with one id"),
        ("nodes_modes", "BRANCH_MEMBER", "'BRANCH_MEMBER'"),
        ("target_ids", 3, "target 3, but there are 3"),
    ],
)
def test_damaged_trees_are_refused(name, value, saying):
    count = len(random_trees(np.random.default_rng(0), "target", (0, 1, 2))[name])
    node = regressor(0, 2, **{name: [value] * count})
    with pytest.raises(tercel.InvalidModelError, match=saying):
        run(node.model, node.feeds)


def test_an_unknown_category_is_an_error_if_the_encoder_says_so():
    node = TypedNode("OneHotEncoder", [words("a", "?")], [FLOAT], cats_strings=["a"], zeros=0)
    with pytest.raises(tercel.InvalidArgumentError, match="element 1 of its input is none of the 1 known"):
        run(node.model, node.feeds)


@pytest.mark.parametrize(
    ("op_type", "key", "given", "result", "attributes"),
    [
        ("DictVectorizer", STRING, {"c": 2.5, "unknown": 1.0, "a": 4.0}, FLOAT, {"string_vocabulary": list("abc")}),
        ("DictVectorizer", INT64, {7: 2.5}, FLOAT, {"int64_vocabulary": [3, 7]}),
        (
            "CastMap",
            INT64,
            {5: 2.5, 1: 4.0, 3: -1.0},
            FLOAT,
            {"cast_to": "TO_FLOAT", "map_form": "DENSE", "max_map": 1},
        ),
        ("CastMap", INT64, {5: 2.5, 1: 4.0}, INT64, {"cast_to": "TO_INT64", "map_form": "SPARSE", "max_map": 7}),
    ],
)
def test_a_map_becomes_a_row(op_type, key, given, result, attributes):
    node = helper.make_node(op_type, ["x"], ["y"], domain=ML, **attributes)
    model = typed_model([node], {"x": map_of(key, helper.make_tensor_type_proto(TensorProto.FLOAT, []))}, {"y": result})
    assert_same(run(model, {"x": given}), run_onnxruntime(model, {"x": given}))


def test_an_empty_map_is_a_row_of_zeros():
    node = helper.make_node("DictVectorizer", ["x"], ["y"], domain=ML, int64_vocabulary=[3, 7])
    assert_same(run(typed_model([node], {"x": map_of(INT64, FLOAT)}, {"y": FLOAT}), {"x": {}}), [floats([0, 0])])


def test_a_newer_opset_of_the_domain_is_refused():
    with pytest.raises(tercel.UnsupportedError, match=r"opset 6 of ai\.onnx\.ml"):
        session_of(TypedNode("Binarizer", [X], [FLOAT], ml_opset=6).model)
