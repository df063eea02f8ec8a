"""Small models of the domain ai.onnx.ml, and models whose ends are more than tensors of numbers."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnx_writer import declare

ML = "ai.onnx.ml"
FLOAT, INT64, STRING = (
    helper.make_tensor_type_proto(code, None) for code in (TensorProto.FLOAT, TensorProto.INT64, TensorProto.STRING)
)
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]


def words(*strings):
    return np.array(strings, object)


def map_of(key, value):
    return helper.make_map_type_proto(key.tensor_type.elem_type, value)


def sequence_of(item):
    return helper.make_sequence_type_proto(item)


def typed_model(nodes, inputs, outputs, constants=None, ml_opset=3):
    """The inputs are arrays or types by name, and the outputs types."""

    def declared(values):
        return [
            declare(name, x) if isinstance(x, np.ndarray) else helper.make_value_info(name, x)
            for name, x in values.items()
        ]

    stored = [numpy_helper.from_array(array, name) for name, array in (constants or {}).items()]
    graph = helper.make_graph(nodes, "graph", declared(inputs), declared(outputs), stored)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid(ML, ml_opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


class TypedNode:
    """One operator on arrays, with outputs of these types."""

    def __init__(self, op_type, inputs, outputs, domain=ML, ml_opset=3, **attributes):
        self.feeds = {f"x{index}": x for index, x in enumerate(inputs)}
        outputs = {f"y{index}": y for index, y in enumerate(outputs)}
        node = helper.make_node(op_type, self.feeds, outputs, domain=domain, **attributes)
        self.model = typed_model([node], self.feeds, outputs, ml_opset=ml_opset)

    def __str__(self):
        return self.model.graph.node[0].op_type

    def model_and_feeds(self):
        return self.model, self.feeds


def random_trees(rng, prefix, targets, trees=11, features=4, modes=MODES, least_weight=-1):
    """The attributes of trees whose thresholds are whole and half numbers, which features can equal."""
    lists = {}

    def add(**values):
        for name, value in values.items():
            lists.setdefault(name, []).append(value)

    for tree in range(trees):
        unbuilt, count = [(0, 0)], 1
        while unbuilt:
            node, depth = unbuilt.pop(0)
            is_leaf = rng.random() < (0.1 + 0.15 * depth)
            add(nodes_treeids=tree, nodes_nodeids=node, nodes_featureids=int(rng.integers(features)))
            add(nodes_values=rng.integers(-4, 5) / 2, nodes_missing_value_tracks_true=int(rng.integers(2)))
            add(nodes_modes="LEAF" if is_leaf else str(rng.choice(modes)))
            add(nodes_truenodeids=0 if is_leaf else count, nodes_falsenodeids=0 if is_leaf else count + 1)
            if not is_leaf:
                unbuilt += [(count, depth + 1), (count + 1, depth + 1)]
                count += 2
            for target in targets if is_leaf else []:
                weight = {
                    "treeids": tree,
                    "nodeids": node,
                    "ids": target,
                    "weights": 2 * rng.uniform(least_weight, 1) / trees / 2,
                }
                add(**{f"{prefix}_{name}": value for name, value in weight.items()})
    return lists


def tree_features(rng, rows, features=4, dtype=np.float32):
    """With ties, the numbers beside them, and all that is not finite."""
    x = (rng.integers(-5, 6, (rows, features)) / 2).astype(dtype)
    x = np.where(rng.random(x.shape) < 0.3, np.nextafter(x, rng.choice([-9, 9], x.shape).astype(dtype)), x)
    return np.where(rng.random(x.shape) < 0.15, rng.choice([np.nan, np.inf, -np.inf, -0.0], x.shape).astype(dtype), x)
