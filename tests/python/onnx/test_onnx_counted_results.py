"""What follows a NonZero or a Compress works on padding where it can, and must give what the true shapes give."""

import itertools
import random

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_writer import IR_VERSION, assert_follows_onnxruntime, session_of

ROWS = 7
CONSTANTS = {
    "zero": np.int64(0),
    "one": np.int64(1),
    "first": np.int64([0]),
    "second": np.int64([1]),
    "two": np.int64([2]),
    "end": np.int64([2**40]),
    "columns": np.int64([2, 0, 1]),
    "three_columns": np.int64([-1, 3]),
    "row": np.float32([[1, -2, 3]]),
    "square": np.arange(9, dtype=np.float32).reshape(3, 3) / 9,
    "limit": np.float32(0),
}


class Writer:
    """Each of its steps takes a matrix of three columns and any number of rows, none included, to another."""

    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.names = (f"v{index}" for index in itertools.count())
        self.nodes = []

    def op(self, op_type, *inputs, **attributes):
        self.nodes.append(helper.make_node(op_type, inputs, [next(self.names)], **attributes))
        return self.nodes[-1].output[0]

    def pick_rows(self, x):
        op = self.op
        mask = op("Greater", op("Gather", x, "zero", axis=1), "limit")
        return self.chance.choice(
            [
                lambda: op("Compress", x, mask, axis=0),
                lambda: op("GatherND", x, op("Transpose", op("NonZero", mask))),
                lambda: op("Gather", x, op("Squeeze", op("NonZero", mask), "first")),
            ]
        )()

    def step(self, x):
        op = self.op

        def count():
            return op("Gather", op("Shape", x), "zero")

        def to_float(y):
            return op("Cast", y, to=TensorProto.FLOAT)

        return self.chance.choice(
            [
                lambda: self.pick_rows(x),
                lambda: op("Sin", op("Add", x, "row")),
                lambda: op("Div", "row", op("Add", op("Abs", x), op("Abs", "row"))),
                lambda: op("Add", x, op("ReduceSum", x, "first")),
                lambda: op("Add", "x", op("ReduceSum", op("Exp", op("Tanh", x)), "first")),
                lambda: op("Sub", x, op("ReduceMax", op("Concat", x, "row", axis=0), "first")),
                lambda: op("Concat", "row", x, axis=0),
                lambda: op("Concat", x, self.pick_rows("x"), axis=0),
                lambda: op("Softmax", x, axis=0),
                lambda: op("CumSum", x, "zero", reverse=1),
                lambda: op("Gather", x, "columns", axis=1),
                lambda: op("Gather", x, op("Range", "zero", count(), "one")),
                lambda: op("Mul", x, to_float(op("Unsqueeze", op("Range", "zero", count(), "one"), "second"))),
                lambda: op("Add", x, to_float(count())),
                lambda: op("Add", x, op("Expand", "row", op("Shape", x))),
                lambda: op("Reshape", op("Unsqueeze", x, "first"), "three_columns"),
                lambda: op("Slice", x, "first", "two", "first"),
                lambda: op("Slice", x, "second", "end", "first"),
                lambda: op("MatMul", x, "square"),
                lambda: op("Softsign", x),
            ]
        )()

    def model(self, outputs):
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [ROWS, 3])
        declared = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        constants = [numpy_helper.from_array(np.asarray(value), name) for name, value in CONSTANTS.items()]
        graph = helper.make_graph(self.nodes, "graph", [x], declared, constants)
        return helper.make_model(graph, ir_version=IR_VERSION, opset_imports=[helper.make_opsetid("", 18)])


def feeds_with_every_count():
    chance = np.random.default_rng(0)
    for count in (3, 0, 1, ROWS, 2, 3):
        x = chance.uniform(0.1, 1, (ROWS, 3)).astype(np.float32)
        x[chance.permutation(ROWS)[count:]] *= -1
        yield {"x": x}


@pytest.mark.parametrize("seed", range(150))
def test_random_steps_after_a_count_follow_onnxruntime(seed):
    writer = Writer(seed)
    values = [writer.pick_rows("x")]
    for _ in range(1 + seed % 4):
        values.append(writer.step(values[-1]))
    assert_follows_onnxruntime(writer.model(values[-1:] if seed % 3 else values), feeds_with_every_count(), {})


def test_a_sum_of_chosen_rows_is_one_plan():
    writer = Writer(0)
    model = writer.model([writer.op("ReduceSum", writer.op("Abs", writer.pick_rows("x")))])
    assert not session_of(model).plan()["cut_at"]
    assert_follows_onnxruntime(model, feeds_with_every_count(), {})


def test_an_index_beyond_the_chosen_rows_is_an_error():
    writer = Writer(0)
    session = session_of(writer.model([writer.op("Gather", writer.pick_rows("x"), "two")]))
    with pytest.raises(Exception, match="index 2"):
        session.run({"x": np.float32([[1] * 3] * 2 + [[-1] * 3] * (ROWS - 2))})
