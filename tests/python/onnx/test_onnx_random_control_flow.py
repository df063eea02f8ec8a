"""Random nests of loops and branches over tensors, sequences and counters, against ONNX Runtime."""

import itertools
import random

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_writer import IR_VERSION, assert_follows_onnxruntime, noise

# Tensors are matrices of three columns and any number of rows. Neither they nor sequences are ever empty.
TYPES = {
    "tensor": helper.make_tensor_type_proto(TensorProto.FLOAT, None),
    "sequence": helper.make_sequence_type_proto(helper.make_tensor_type_proto(TensorProto.FLOAT, None)),
    "number": helper.make_tensor_type_proto(TensorProto.INT64, []),
    "condition": helper.make_tensor_type_proto(TensorProto.BOOL, []),
}
CONSTANTS = {"zero": 0, "one": 1, "two": 2, "three": 3, "five": 5, "rows": [0]}


class Scope:
    """A graph being written, and the names of each kind that it can read."""

    def __init__(self, chance, names, visible):
        self.chance = chance
        self.names = names
        self.visible = {kind: list(known) for kind, known in visible.items()}
        self.nodes = []

    def inner(self):
        return Scope(self.chance, self.names, self.visible)

    def op(self, op_type, *inputs, **attributes):
        self.nodes.append(helper.make_node(op_type, inputs, [next(self.names)], **attributes))
        return self.nodes[-1].output[0]

    def pick(self, kind):
        """Often the newest, so that chains of appends come about."""
        return self.visible[kind][-1] if self.chance.random() < 0.55 else self.chance.choice(self.visible[kind])

    def graph(self, inputs, outputs):
        outputs = [(self.op("Identity", name), kind) for name, kind in outputs]
        declared = [[helper.make_value_info(name, TYPES[kind]) for name, kind in side] for side in (inputs, outputs)]
        return helper.make_graph(self.nodes, "graph", *declared)

    def position_in(self, sequence):
        length = self.op("SequenceLength", sequence)
        position = self.op("Mod", self.pick("number"), length)
        return self.op("Sub", position, length) if self.chance.random() < 0.3 else position

    def first_rows(self, tensor):
        last = self.op("Mod", self.pick("number"), self.op("Gather", self.op("Shape", tensor), "zero"))
        return self.op("Gather", tensor, self.op("Range", "zero", self.op("Add", last, "one"), "one"))

    def add_step(self):
        op, tensor, sequence, number = self.op, self.pick("tensor"), self.pick("sequence"), self.pick("number")
        steps = [
            ("tensor", lambda: op("Sin", op("Add", tensor, op("Cast", number, to=TensorProto.FLOAT)))),
            ("tensor", lambda: op("Concat", tensor, op("ReduceMean", self.pick("tensor"), "rows"), axis=0)),
            ("tensor", lambda: op("SequenceAt", sequence, self.position_in(sequence))),
            ("tensor", lambda: self.first_rows(tensor)),
            ("sequence", lambda: op("SequenceInsert", sequence, tensor)),
            ("sequence", lambda: op("SequenceInsert", sequence, tensor, self.position_in(sequence))),
            (
                "sequence",
                lambda: op("SequenceErase", op("SequenceInsert", sequence, tensor), self.position_in(sequence)),
            ),
            ("number", lambda: op("Mod", op("Add", number, self.pick("number")), "five")),
        ]
        kind, step = self.chance.choice(steps)
        self.visible[kind].append(step())

    def add_block(self, make_node, depth):
        kinds = self.chance.choices(["tensor", "sequence", "number"], k=self.chance.randint(1, 3))
        outputs = [next(self.names) for _ in kinds]
        self.nodes.append(make_node(kinds, outputs, depth))
        for name, kind in zip(outputs, kinds, strict=True):
            self.visible[kind].append(name)

    def sometimes(self):
        return self.op("Less", self.op("Mod", self.pick("number"), "three"), "two")

    def branch(self, kinds, outputs, depth):
        scopes = {name: self.inner().fill(depth) for name in ("then_branch", "else_branch")}
        graphs = {name: scope.graph([], [(scope.pick(kind), kind) for kind in kinds]) for name, scope in scopes.items()}
        return helper.make_node("If", [self.sometimes()], outputs, **graphs)

    def loop(self, kinds, outputs, depth):
        inputs = [(next(self.names), kind) for kind in ["number", "condition", *kinds]]
        scope = self.inner()
        for name, kind in reversed(inputs):
            scope.visible.setdefault(kind, []).append(name)
        scope.fill(depth)
        condition = scope.pick("condition") if self.chance.random() < 0.7 else scope.sometimes()
        body = scope.graph(inputs, [(condition, "condition"), *((scope.pick(kind), kind) for kind in kinds)])
        count = self.op("Mod", self.op("Add", self.pick("number"), "n"), "five")
        return helper.make_node("Loop", [count, "", *map(self.pick, kinds)], outputs, body=body)

    def fill(self, depth):
        for _ in range(self.chance.randint(1, 5)):
            if depth > 0 and self.chance.random() < 0.35:
                self.add_block(self.chance.choice([self.branch, self.loop, self.loop]), depth - 1)
            else:
                self.add_step()
        return self


def random_model(seed):
    scope = Scope(random.Random(seed), map("v{}".format, itertools.count()), {"tensor": ["x"], "number": ["n"]})
    scope.visible["sequence"] = [scope.op("SequenceConstruct", "x", "x")]
    visible = scope.fill(3).fill(2).visible
    tensors = [*visible["tensor"][-2:], scope.op("ConcatFromSequence", visible["sequence"][-1], axis=0)]
    outputs = [*((name, "tensor") for name in tensors), (visible["number"][-1], "number")]
    graph = scope.graph([("x", "tensor"), ("n", "number")], outputs)
    graph.initializer.extend(numpy_helper.from_array(np.array(value), name) for name, value in CONSTANTS.items())
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=IR_VERSION)


@pytest.mark.parametrize("seed", range(60))
def test_random_control_flow_follows_onnxruntime_with_any_size_of_cache(seed):
    runs = [{"x": noise(2, 3), "n": np.array(n)} for n in (1, 4, 3, 1)]
    assert_follows_onnxruntime(random_model(seed), runs, {"plan_cache_size": [1, 4, 64][seed % 3]})
