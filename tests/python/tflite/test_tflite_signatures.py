"""Files with several signatures, from each front end."""

import numpy as np
import pytest
from test_tflite_variables import assign, handle
from tflite_writer import Graph, assert_outputs, f32, floats, litert, sessions, signature, table

import tercel
from tercel.litert import Interpreter

WEIGHTS = floats(64, 64)


def bank(initialised=True):
    """Its signatures add to one variable, multiply it by weights, and use an operator that nothing has."""
    deposit = Graph()
    start, project, train = (Graph(deposit.model) for _ in range(3))
    assign(start, handle(start, "total"), np.ones(64, np.float32))
    for graph in (deposit, project) if initialised else ():
        graph.add("CALL_ONCE", [], table("CallOnceOptions", init_subgraph_index=start.index), out=[])

    amount, total = deposit.input(floats(64), name="deposit_amount:0"), handle(deposit, "total")
    new = deposit.add("ADD", [deposit.add("READ_VARIABLE", [total]), amount]) if initialised else amount
    assign(deposit, total, new)
    deposit.returns(new)

    x = project.input(floats(1, 64), shape_signature=[-1, 64])
    rows = project.add("MUL", [x, project.add("READ_VARIABLE", [handle(project, "total")])])
    y = project.add("FULLY_CONNECTED", [rows, WEIGHTS, -1], table("FullyConnectedOptions"))
    project.returns(rows, y, y)

    train.returns(train.add("FlexReluGrad", [train.input(floats(2))]))
    deposit.model.signatureDefs = [
        signature("project", project, {"x": x}, {"y": y, "again": y, "rows": rows}),
        signature("deposit", deposit, {"amount": amount}, {"total": new}),
        signature("train", train, {"x": 0}, {"y": 1}),
    ]
    return deposit.to_bytes()


CALLS = [
    ("project", {"x": floats(1, 64)}),
    ("deposit", {"amount": floats(64)}),
    ("project", {"x": floats(3, 64)}),
    ("deposit", {"amount": floats(64, seed=1)}),
    ("project", {"x": floats(1, 64)}),
]


def through_runners(interpreter, calls=CALLS):
    return [interpreter.get_signature_runner(key)(**feeds) for key, feeds in calls]


def assert_same_by_name(results, expected):
    for outputs, wanted in zip(results, expected, strict=True):
        assert_outputs(outputs, [wanted[name] for name in outputs])
        assert outputs.keys() == wanted.keys()


def test_signature_is_a_model_with_its_own_names_and_operators():
    model = tercel.Model(bank())
    assert model.signatures == ["project", "deposit", "train"]
    assert [spec.name for spec in (*model.inputs, *model.signature("deposit").inputs)] == ["deposit_amount:0", "amount"]
    project = model.signature("train").signature("project")
    assert [(spec.name, spec.shape) for spec in project.inputs] == [("x", (None, 64))]
    assert [spec.name for spec in project.outputs] == ["rows", "y", "again"]
    assert all(use.supported for use in (*model.operators, *project.operators))


def test_sessions_of_signatures_share_variables_as_litert_does():
    expected = through_runners(litert.Interpreter(model_content=bank()))
    for session in sessions(bank()):
        by_key = {key: session.signature(key) for key in ("project", "deposit")}
        for _ in range(2):
            assert_same_by_name([by_key[key].run(feeds) for key, feeds in CALLS], expected)
            session.reset_state()


def test_session_of_a_signature_outlives_the_first_and_shares_nothing_with_another():
    model = tercel.Model(bank())
    deposit, other = tercel.Session(model, memory_limit=1 << 20).signature("deposit"), tercel.Session(model)
    totals = [deposit.run({"amount": f32([2] * 64)})["total"][0] for _ in range(2)]
    assert [*totals, other.signature("deposit").run({"amount": f32([7] * 64)})["total"][0]] == [3, 5, 8]


@pytest.mark.parametrize("initialised", [True, False])
def test_drop_in_runs_every_signature_as_litert_does(initialised):
    calls = CALLS if initialised else CALLS[1:]
    ours, theirs = (engine(model_content=bank(initialised)) for engine in (Interpreter, litert.Interpreter))
    assert_same_by_name(through_runners(ours, calls), through_runners(theirs, calls))


def test_variable_that_another_signature_has_yet_to_assign_cannot_be_read():
    with pytest.raises(tercel.Error, match="read before it is assigned"):
        tercel.Session(bank(initialised=False)).signature("project").run({"x": floats(1, 64)})


def test_weights_that_two_signatures_use_count_once():
    first = Graph()
    weights = floats(256, 256)
    buffer = first.buffer(weights.tobytes())
    first.model.signatureDefs = []
    for key, graph in [("a", first), ("b", Graph(first.model))]:
        operands = [graph.input(floats(1, 256)), graph.tensor(shape=weights.shape, buffer=buffer), -1]
        graph.returns(graph.add("FULLY_CONNECTED", operands, table("FullyConnectedOptions")))
        first.model.signatureDefs.append(signature(key, graph, {"x": 0}, {"y": 2}))
    session = tercel.Session(first.to_bytes(), memory_limit=weights.nbytes * 3 // 2)
    a, b = session.signature("a"), session.signature("b")
    np.testing.assert_array_equal(a.run({"x": floats(1, 256)})["y"], b.run({"x": floats(1, 256)})["y"])


def test_unknown_key_and_training_signature_are_refused_by_name():
    session = tercel.Session(bank())
    with pytest.raises(ValueError, match="no signature 'infer'; the model has 'project', 'deposit', 'train'"):
        session.signature("infer")
    with pytest.raises(tercel.UnsupportedError, match=r"FlexReluGrad.*does not train"):
        session.signature("train")


def test_command_lists_and_runs_signatures(cli):
    (cli.folder / "bank.tflite").write_bytes(bank())
    assert cli.json("inspect", "bank.tflite")["signatures"] == ["project", "deposit", "train"]
    assert "project, deposit, train" in cli("inspect", "bank.tflite").stdout
    np.savez("in.npz", **CALLS[0][1])
    cli("run", "bank.tflite", "--signature", "project", "--input", "in.npz", "--output", "out.npz")
    assert_same_by_name(
        [dict(np.load("out.npz"))], through_runners(litert.Interpreter(model_content=bank()), CALLS[:1])
    )
    cli.refuses("bench", "bank.tflite", "--signature", "infer", saying=["bank.tflite", "'infer'", "'project'"])
