"""A random operator with a seed gives a series: new numbers in each run and step, and the same in each session."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from onnx_writer import every_configuration, parse, session_of

NODES = {
    "RandomNormal": "y = RandomNormal <shape = [1, 64], seed = 3.0> ()",
    "RandomUniform": "y = RandomUniform <shape = [1, 64], seed = 0.0> ()",
    "RandomNormalLike": "y = RandomNormalLike <seed = 3.0> (x)",
    "RandomUniformLike": "y = RandomUniformLike <seed = 3.0> (x)",
    "Bernoulli": "y = Bernoulli <seed = 3.0> (x)",
    "Multinomial": "picks = Multinomial <sample_size = 64, seed = 3.0> (x) y = Cast <to = 1> (picks)",
}
FEEDS = {"x": np.full((1, 64), 0.5, np.float32)}
DRAW = "r = RandomUniform <shape = [1, 64], seed = 3.0> ()"
NESTED = {
    "loop": f"y = Loop(three, yes) <body = b (int64 i, bool c) => (bool c, float[1,64] r) {{ {DRAW} }}>",
    "loop in a loop": f"""y = Loop(three, yes) <body = a (int64 j, bool d) => (bool d, float[3,1,64] rows) {{
        rows = Loop(three, yes) <body = b (int64 i, bool c) => (bool c, float[1,64] r) {{ {DRAW} }}> }}>""",
    "scan": f"y = Scan(steps) <num_scan_inputs = 1, body = b (float step) => (float[1,64] r) {{ {DRAW} }}>",
    "sequence": f"""items = SequenceConstruct(x, x, x)
        drawn = SequenceMap(items) <body = b (float[1,64] item) => (float[1,64] r) {{ {DRAW} }}>
        y = ConcatFromSequence <axis = 0> (drawn)""",
    "branch": f"""top = ReduceMax <keepdims = 0> (x) taken = Cast <to = 9> (top)
        y = If(taken) <then_branch = t () => (float[1,64] r) {{ {DRAW} }},
                       else_branch = e () => (float[1,64] same) {{ same = Identity(x) }}>""",
    "function in a loop": """y = Loop(three, yes) <
        body = b (int64 i, bool c) => (bool c, float[1,64] r) { r = local.f(x) }>""",
}


def model_of(nodes):
    return parse(f"""g (float[1,64] x) => (float[] y)
        <int64 three = {{3}}, bool yes = {{1}}, float[3] steps = {{1, 2, 3}}> {{ {nodes} }}
        <domain: "local", opset_import: ["" : 21]> f (x) => (r) {{ r = RandomUniformLike <seed = 3.0> (x) }}""")


def rows_of(y):
    return [row.tobytes() for row in y.reshape(-1, 64)]


def series(session, runs=3):
    return [row for _ in range(runs) for row in rows_of(session.run(FEEDS)["y"])]


@every_configuration
@pytest.mark.parametrize("name", NODES | NESTED)
def test_no_run_or_step_repeats_another_and_every_session_gives_one_series(name, options):
    model = model_of((NODES | NESTED)[name])
    session = session_of(model, **options)
    first = series(session)
    assert len(set(first)) == len(first)
    assert series(session_of(model)) == first
    session.reset_state()
    assert series(session) == first


@pytest.mark.parametrize("nodes", [NODES["RandomNormal"], NESTED["loop"]], ids=["alone", "loop"])
def test_that_is_what_onnx_runtime_does(nodes):
    def peers_series():
        session = onnxruntime.InferenceSession(model_of(nodes).SerializeToString())
        return [row for _ in range(3) for row in rows_of(session.run(None, FEEDS)[0])]

    assert peers_series() == peers_series()
    assert len(set(peers_series())) == len(series(session_of(model_of(nodes))))


def test_another_seed_or_none_gives_other_numbers():
    seeds = [", seed = 3.0", ", seed = 4.0", "", ""]
    models = [model_of(NESTED["loop"].replace(", seed = 3.0", seed)) for seed in seeds]
    rows = [row for model in models for row in series(session_of(model))]
    assert len(set(rows)) == len(rows)


def test_concurrent_runs_share_out_the_series():
    model = model_of(NESTED["loop"])
    session = session_of(model)
    with ThreadPoolExecutor(4) as pool:
        rows = [row for part in pool.map(lambda _: series(session, 10), range(4)) for row in part]
    assert sorted(rows) == sorted(series(session_of(model), 40))
    assert not session.model.has_state  # With state, the runs would have taken turns.


def test_planning_draws_nothing_and_folds_no_draw():
    model = model_of(NODES["RandomNormal"])
    session = session_of(model)
    session.prepare()
    assert "Random" in [workload["op"] for workload in session.plan()["workloads"]]
    assert series(session) == series(session_of(model))


@pytest.mark.parametrize("nodes", [NODES["RandomNormalLike"], NESTED["loop"]], ids=["alone", "loop"])
def test_a_seeded_model_can_be_verified(cli, nodes):
    (cli.folder / "model.onnx").write_bytes(model_of(nodes).SerializeToString())
    assert cli.start("verify", "model.onnx").returncode == 0
