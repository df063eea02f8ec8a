"""One plan for a range of cache lengths: it must give what each length's own plan would, or not be made."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnx_writer import assert_same, ints, noise, parse, session_of

import tercel

# Both sides of the first ranges' ends, and back again.
LENGTHS = [1, 2, 3, 9, 255, 256, 257, 512, 513, 5]


def decoder(body, constants=None, opset=21):
    """`body` makes y of a step's `new`, `past`, `present` and `mask`, whose last axis is the present's length."""
    model = parse(
        f"""step (float[2, 3, P, 4] past, float[2, 3, N, 4] new, int64[2, T] mask) => (float[2, 3, T, 4] present) {{
            present = Concat<axis = 2>(past, new)
            zero = Constant<value_int = 0>()
            one = Constant<value_int = 1>()
            two = Constant<value_int = 2>()
            past_shape = Shape(past)
            present_shape = Shape(present)
            p = Gather(past_shape, two)
            t = Gather(present_shape, two)
            first = Constant<value_ints = [0]>()
            last = Constant<value_ints = [-1]>()
            ps = Unsqueeze(p, first)
            ts = Unsqueeze(t, first)
            {body}
        }}""",
        opset,
    )
    model.graph.output.append(helper.make_empty_tensor_value_info("y"))
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in (constants or {}).items())
    return model


def step_feeds(length, count=1):
    mask = np.ones((2, length + count), np.int64)
    mask[1, : length // 2] = 0
    return {"past": noise(2, 3, length, 4), "new": noise(2, 3, count, 4) + length % 7, "mask": mask}


def plan_of(session, feeds):
    return session.plan({name: array.shape for name, array in feeds.items()})


def peer_of(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def follow(model, lengths=LENGTHS, count=1, **options):
    """Checks each length against ONNX Runtime, and returns the session."""
    session, peer = session_of(model, **options), peer_of(model)
    for length in lengths:
        feeds = step_feeds(length, count)
        assert_same(list(session.run(feeds).values()), peer.run(None, feeds), atol=1e-4)
    return session


SCORES = """keys = Transpose<perm = [0, 1, 3, 2]>(present)
            scores = MatMul(new, keys)"""
PADDING_BIAS = """inner = Constant<value_ints = [1, 2]>()
                  wide = Unsqueeze(mask, inner)
                  real = Cast<to = 1>(wide)
                  unit = Constant<value_float = 1.0>()
                  lowest = Constant<value_float = -10000.0>()
                  hidden = Sub(unit, real)
                  bias = Mul(hidden, lowest)"""
CAUSAL = """queries = Range(p, t, one)
            column = Unsqueeze(queries, last)
            positions = Range(zero, t, one)
            visible = LessOrEqual(positions, column)"""

ATTENTION = {
    "plain": f"{SCORES} w = Softmax(scores) y = MatMul(w, present)",
    "padding mask": f"{SCORES} {PADDING_BIAS} s = Add(scores, bias) w = Softmax(s) y = MatMul(w, present)",
    "causal mask": f"""{SCORES} {CAUSAL} low = Constant<value_float = -1e30>() s = Where(visible, scores, low)
                       w = Softmax(s) y = MatMul(w, present)""",
    "heads in the batch": """stack = Constant<value_ints = [6, -1, 4]>() q = Reshape(new, stack)
                             kv = Reshape(present, stack) k = Transpose<perm = [0, 2, 1]>(kv) s = MatMul(q, k)
                             w = Softmax(s) y = MatMul(w, kv)""",
    "NaN to zero": f"""{SCORES} w = Softmax(scores) bad = IsNaN(w) nought = Constant<value_float = 0.0>()
                       good = Where(bad, nought, w) y = MatMul(good, present)""",
}

PADDED = {
    "weights as an output": f"{SCORES} y = Softmax(scores)",
    "log softmax": f"{SCORES} y = LogSoftmax(scores)",
    "values that are not zero in the padding": f"{SCORES} v = Exp(present) y = MatMul(scores, v)",
    "values that are NaN in the padding": f"{SCORES} v = Div(present, present) y = MatMul(scores, v)",
    "the length as data": "y = Cast<to = 1>(present_shape)",
    "a multiple of the length": "x = Mul(t, two) y = Sub(x, p)",
    "half of the length": "y = Div(t, two)",
    "the square of the length": "y = Mul(t, p)",
    "a length that is met once": "nine = Constant<value_int = 9>() y = Equal(p, nine)",
    "the smaller of two lengths": "nine = Constant<value_int = 9>() y = Min(p, nine)",
    "positions from the mask": "sums = CumSum(mask, one) y = Slice(sums, ps, ts, last)",
    "integers divided by what is zero in the padding": "i = Range(zero, t, one) x = Sub(t, i) y = Div(mask, x)",
    "the same for a remainder": "i = Range(zero, t, one) x = Sub(t, i) y = Mod(mask, x)",
    "sums from the end": "x = Add(mask, one) y = CumSum<reverse = 1>(x, one)",
    "count of the mask": "x = Add(mask, one) y = ReduceSum<keepdims = 0>(x, last)",
    "largest of negatives": "x = Sub(mask, two) y = ReduceMax(x, last)",
    "least of positives": "x = Add(mask, two) y = ReduceMin(x, last)",
    "sum of another axis": "y = ReduceSum<keepdims = 0>(present, first)",
    "the last position": "back = Constant<value_int = -1>() y = Gather<axis = 2>(present, back)",
    "a table by position": "i = Range(zero, t, one) y = Gather(table, i)",
    "a window of a table": "y = Slice(table, ps, ts, first)",
    "the start of a table": "y = Slice(table, first, ts, first)",
    "all but the last": "y = Slice(mask, first, last, last)",
    "ones before": "x = ConstantOfShape(ps) z = Constant<value_floats = [1.0, 2.0]>() y = Concat<axis = 0>(z, x)",
    "ones after": "x = ConstantOfShape(ps) z = Constant<value_floats = [1.0, 2.0]>() y = Concat<axis = 0>(x, z, z)",
    "side by side": "y = Concat<axis = 3>(present, present)",
    "repeated heads": """x = Unsqueeze(present, first) n = Constant<value_ints = [2]>()
                         s = Concat<axis = 0>(n, present_shape) y = Expand(x, s)""",
    "a triangle": """n = Constant<value_ints = [3]>() s = Concat<axis = 0>(n, ts)
                     x = ConstantOfShape<value = float[1] {1}>(s) y = Trilu(x, p)""",
    "a part of each head": "y, rest = Split<axis = 3, num_outputs = 2>(present)",
    "a branch on data": """total = ReduceSum<keepdims = 0>(new) nought = Constant<value_float = 30.0>()
                           c = Greater(total, nought)
                           y = If<then_branch = a () => (u) { u = Neg(present) },
                                  else_branch = b () => (v) { v = Identity(past) }>(c)""",
    "a branch on the length": """nine = Constant<value_int = 9>() c = Greater(p, nine)
                                 y = If<then_branch = a () => (u) { u = Neg(new) },
                                        else_branch = b () => (v) { v = Identity(new) }>(c)""",
}

EXACT = {
    "a mean": "y = ReduceMean(present)",
    "the rows merged with the positions": "s = Constant<value_ints = [-1, 4]>() y = Reshape(present, s)",
    "the positions merged with the size": "s = Constant<value_ints = [6, -1]>() y = Reshape(present, s)",
    "two growing axes": "k = Transpose<perm = [0, 1, 3, 2]>(present) y = MatMul(present, k)",
    "twice the length": "y = Concat<axis = 2>(past, present)",
    "a reversed axis": "end = Constant<value_ints = [-9999]>() y = Slice(mask, last, end, last, last)",
    "a normalised axis": "x = Cast<to = 1>(mask) y = LpNormalization(x)",
    "a squeezed length": "y = Squeeze(past)",
}

TABLE = {"table": noise(600, 5)}


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("name", ATTENTION)
def test_attention_reads_the_present_where_it_lies(name, count):
    report = plan_of(follow(decoder(ATTENTION[name]), count=count), step_feeds(9, count))
    assert report["length_capacity"] > 9
    operations = [workload["op"] for workload in report["workloads"]]
    assert (operations.count("Attention"), operations.count("Softmax")) == (1, 0)
    updates = [workload for workload in report["workloads"] if workload["op"] == "CacheUpdate"]
    assert len(updates) == (2 if name == "padding mask" else 1)


@pytest.mark.parametrize("disabled", [[], ["all"]], ids=["optimised", "unoptimised"])
@pytest.mark.parametrize("name", [*PADDED, *ATTENTION])
def test_a_padded_plan_gives_each_lengths_answer(name, disabled):
    session = follow(decoder((PADDED | ATTENTION)[name], TABLE), count=2, disabled_mutators=disabled)
    if not disabled:
        assert plan_of(session, step_feeds(100, 2))["length_capacity"] > 100


@pytest.mark.parametrize("name", EXACT)
def test_what_cannot_be_padded_is_planned_for_each_length(name):
    report = plan_of(follow(decoder(EXACT[name])), step_feeds(9))
    assert report["length_capacity"] == 0
    assert report["length_note"]


def test_an_output_that_is_not_asked_for_is_not_computed():
    model = decoder("i = Constant<value_int = 30>() y = Gather<axis = 2>(present, i)")
    session = session_of(model)
    for length in (0, 9):
        feeds = step_feeds(length)
        [present] = session.run(feeds, ["present"]).values()
        np.testing.assert_array_equal(present, np.concatenate([feeds["past"], feeds["new"]], 2))
        with pytest.raises(tercel.Error, match="index"):
            session.run(feeds)


def history_of_frames(width):
    return parse(f"""step (float[P, {width}] past, float[1, {width}] frame)
            => (float[T, {width}] present, float[{width}] y) {{
        present = Concat<axis = 0>(past, frame)
        squashed = Tanh(present)
        first = Constant<value_ints = [0]>()
        y = ReduceMax<keepdims = 0>(squashed, first)
    }}""")


def test_large_positions_get_a_short_first_range():
    report = session_of(history_of_frames(1 << 18)).plan({"past": (2, 1 << 18)})
    assert report["length_capacity"] == 4


def test_a_length_whose_range_does_not_fit_the_memory_limit_is_planned_exactly():
    feeds = {"past": noise(2, 4096), "frame": noise(1, 4096)}
    y = session_of(history_of_frames(4096), memory_limit=1 << 20).run(feeds)["y"]
    assert_same([y], [np.tanh(np.concatenate(list(feeds.values()))).max(0)])


def test_verify_also_runs_the_plan_for_a_range(cli):
    onnx.save(decoder(ATTENTION["padding mask"]), "step.onnx")
    np.savez("step.npz", **step_feeds(9))
    assert cli.json("verify", "step.onnx", "--input", "step.npz")["agrees"]


def test_a_range_ends_where_a_slice_would_leave_its_table():
    model = decoder(PADDED["a window of a table"], {"table": noise(40, 5)})
    session = follow(model, [1, 38, 39, 40, 41, 20])
    assert plan_of(session, step_feeds(20))["length_capacity"] == 39
    assert plan_of(session, step_feeds(40))["length_capacity"] == 0


@pytest.mark.parametrize("index", [10, 30, -11])
def test_an_index_into_the_padding_is_out_of_range(index):
    session = session_of(decoder(f"i = Constant<value_int = {index}>() y = Gather<axis = 2>(present, i)"))
    with pytest.raises(tercel.Error, match="index"):
        session.run(step_feeds(9))


@pytest.mark.parametrize("operator", ["Gather", "GatherND", "Div", "Mod", "Pow", "MatMul", "Attention", "Expand"])
@pytest.mark.parametrize("inputs", ["mask", 'mask, ""', '"", mask'])
def test_a_missing_input_beside_a_growing_one_is_named(operator, inputs):
    with pytest.raises(tercel.Error, match=rf"{operator}.*input \d is missing"):
        session_of(decoder(f"y = {operator}({inputs})", opset=23)).run(step_feeds(9))


def test_an_extent_that_fits_only_at_the_capacity_is_an_error():
    session = session_of(decoder("x = Cast<to = 1>(mask) y = Add(x, row)", {"row": noise(257)}))
    with pytest.raises(tercel.Error, match="Add"):
        session.run(step_feeds(9))


@pytest.mark.parametrize("attributes", ["is_causal = 1", "is_causal = 0"])
@pytest.mark.parametrize("mask", ["", "bias", "keep"])
@pytest.mark.parametrize("count", [1, 3])
def test_the_standards_attention_grows_its_past(attributes, mask, count):
    model = parse(
        f"""step (float[2, 3, P, 4] past, float[2, 3, P, 4] past_v, float[2, 3, N, 4] new, int64[2, T] mask)
                => (float[2, 3, N, 4] y, float[2, 3, T, 4] present, float[2, 3, T, 4] present_v) {{
            {PADDING_BIAS.replace("bias = ", "row = ")}
            n = Shape<start = 2, end = 3>(new)
            single = Constant<value_ints = [1]>()
            rows = Concat<axis = 0>(n, single)
            bias = Expand(row, rows)
            keep = Greater(bias, lowest)
            y, present, present_v = Attention<{attributes}>(new, new, new, {mask or '""'}, past, past_v)
        }}""",
        opset=23,
    )
    session, peer = session_of(model), peer_of(model)
    for length in LENGTHS:
        feeds = step_feeds(length, count)
        feeds["past_v"] = -feeds["past"]
        assert_same(list(session.run(feeds).values()), peer.run(None, feeds), atol=1e-4)
    report = plan_of(session, feeds)
    assert report["length_capacity"] > 0
    assert sum(workload["op"] == "CacheUpdate" for workload in report["workloads"]) <= (4 if mask else 2)


def random_node(rng, values, shapes, constants):
    """One node on the tensors so far, which may well be invalid."""
    x = values[rng.integers(len(values))]
    other = values[rng.integers(len(values))]
    rank = len(shapes[x])
    axis = int(rng.integers(-rank, rank)) if rank else 0

    def constant(array):
        constants[name := f"c{len(constants)}"] = array
        return name

    def bound():
        return rng.choice(["ps", "ts", constant(ints(rng.choice([0, 1, 2, -1, -2, 20, 256, 257, 258, 9999])))])

    choices = [
        lambda: ("Transpose", [x], {"perm": rng.permutation(rank).tolist()}),
        lambda: (rng.choice(["Add", "Mul", "Max", "Sub"]), [x, other], {}),
        lambda: (rng.choice(["Cos", "Sigmoid", "Neg", "Identity"]), [x], {}),
        lambda: ("MatMul", [x, other], {}),
        lambda: ("Concat", [x, other], {"axis": axis}),
        lambda: (rng.choice(["Softmax", "Flatten"]), [x], {"axis": axis}),
        lambda: ("Slice", [x, bound(), bound(), constant(ints(axis))], {}),
        lambda: (rng.choice(["Unsqueeze", "Squeeze"]), [x, constant(ints(axis))], {}),
        lambda: (
            rng.choice(["ReduceSum", "ReduceMax", "ReduceMin"]),
            [x, constant(ints(axis))],
            {"keepdims": int(rng.integers(2))},
        ),
        lambda: ("Gather", [x, constant(ints(0, -1))], {"axis": axis}),
        lambda: ("CumSum", [x, constant(np.int64(axis))], {"reverse": int(rng.integers(2))}),
        lambda: ("Reshape", [x, constant(rng.choice([0, -1, 1, 2, 3, 4, 6], rng.integers(1, 5)))], {}),
        lambda: (rng.choice(["Expand", "Reshape"]), [x, rng.choice(["past_shape", "present_shape", "ts"])], {}),
        lambda: ("Trilu", [x, rng.choice(["p", "one"])], {"upper": int(rng.integers(2))}),
    ]
    op_type, inputs, attributes = choices[rng.integers(len(choices))]()
    return helper.make_node(str(op_type), [str(name) for name in inputs], [f"v{len(values)}"], **attributes)


def random_decoder(seed):
    """Grows a graph node by node, keeping those that ONNX Runtime runs at two lengths."""
    rng = np.random.default_rng(seed)
    values = ["past", "new", "present"]
    shapes = dict.fromkeys(values, (2, 3, 1, 4))
    nodes, constants = [], {}

    def model_of(nodes):
        model = decoder("", constants)
        model.graph.node.extend(nodes)
        model.graph.node.append(helper.make_node("Identity", [nodes[-1].output[0]], ["y"]))
        return model

    while len(nodes) < 5:
        try:
            node = random_node(rng, values[-4:] if rng.random() < 0.8 else values, shapes, constants)
            node.output[0] = f"v{len(values)}"
            peer = peer_of(model_of([*nodes, node]))
            results = [peer.run(["y"], step_feeds(length, 2))[0] for length in (5, 70)]
        except Exception:  # It has a class for each kind of refusal.
            continue
        if all(0 < result.size < 200_000 and 0 < result.ndim < 6 for result in results):
            nodes.append(node)
            values.append(node.output[0])
            shapes[values[-1]] = results[0].shape
    return model_of(nodes)


def test_random_graphs_on_a_cache_give_each_lengths_answer():
    padded = 0
    for seed in range(120):
        model = random_decoder(seed)
        session = session_of(model)
        exact = session_of(model, backend="reference")
        for length in (1, 2, 5, 19, 21, 70, 255, 256, 257):
            feeds = step_feeds(length, 2)
            try:
                expected = exact.run(feeds)
            except tercel.Error:
                with pytest.raises(tercel.Error):
                    session.run(feeds)
                continue
            scale = max(1, np.abs(np.nan_to_num(expected["y"], posinf=0, neginf=0)).max(initial=0))
            try:
                assert_same(list(session.run(feeds).values()), list(expected.values()), 1e-3, 1e-3 * scale)
            except AssertionError as error:
                raise AssertionError(f"at {length}: {onnx.printer.to_text(model.graph)}") from error
        padded += plan_of(session, step_feeds(70, 2))["length_capacity"] != 0
    assert padded > 60
