"""Loop and Scan against ONNX Runtime, with the sequences and branches that exporters put in them."""

import numpy as np
import onnx
import pytest
from onnx_writer import (
    assert_follows_onnxruntime,
    assert_same,
    every_configuration,
    ints,
    noise,
    parse,
    run,
    session_of,
)

import tercel

CONSTANTS = """<int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64[1] first = {0}, float limit = {50},
    bool yes = {1}, float[3,3] w = {0.5, -1, 0.25, 1, 0.5, -0.5, 0, 0.75, 1}>"""


def counted(outputs, nodes):
    """A model of a count n and a matrix x."""
    return parse(f"g (int64 n, float[5,3] x) => ({outputs}) {CONSTANTS} {{ {nodes} }}")


def feeds(n):
    return {"n": np.array(n), "x": noise(5, 3)}


LOOPS = {
    "recurrence": counted(
        "float[3] last, float[?,3] all",
        """start = Gather(x, zero)
        last, all = Loop(n, , start) <body = b (int64 i, bool c, float[3] h) => (bool d, float[3] next, float[3] out) {
            d = Identity(c)
            row = Gather(x, i)
            mixed = MatMul(h, w)
            sum = Add(mixed, row)
            next = Tanh(sum)
            out = Neg(next)
        }>""",
    ),
    "condition on data": counted(
        "float y, float[?] seen",
        """start = Cast<to = 1>(n)
        enters = Greater(n, zero)
        y, seen = Loop(, enters, start) <body = b (int64 i, bool c, float v) => (bool d, float twice, float old) {
            twice = Add(v, v)
            old = Identity(v)
            d = Less(twice, limit)
        }>""",
    ),
    "count and condition as vectors": counted(
        "int64[?,1] seen",
        """most = Unsqueeze(n, first)
        enters = Unsqueeze(yes, first)
        seen = Loop(most, enters) <body = b (int64[1] i, bool[1] c) => (bool[1] d, int64[1] out) {
            out = Identity(i)
            d = Less(i, two)
        }>""",
    ),
    "growing tensor": counted(
        "float[?,3] y",
        """y = Loop(n, yes, x) <body = b (int64 i, bool c, float[?,3] rows) => (bool d, float[?,3] more) {
            d = Identity(c)
            mean = ReduceMean(rows, first)
            row = MatMul(mean, w)
            more = Concat<axis = 0>(rows, row)
        }>""",
    ),
    "shape from data": counted(
        "float[?] y",
        """flat = ReduceSum<keepdims = 0>(x, first)
        y = Loop(n, yes, flat) <body = b (int64 i, bool c, float[?] v) => (bool d, float[?] kept) {
            d = Identity(c)
            least = ReduceMin(v)
            above = Greater(v, least)
            kept = Compress(v, above)
        }>""",
    ),
    "swapped and unchanged variables": counted(
        "float[5,3] p, float[5,3] q, float[3,3] r",
        """minus = Neg(x)
        p, q, r = Loop(n, yes, x, minus, w) <
            body = b (int64 i, bool c, float[5,3] s, float[5,3] t, float[3,3] u) =>
                     (bool d, float[5,3] s2, float[5,3] t2, float[3,3] u2) {
                d = Identity(c)
                s2 = Identity(t)
                t2 = MatMul(s, u)
                u2 = Identity(u)
            }>""",
    ),
    "nested with a branch": counted(
        "float[5,3] y",
        """y = Loop(n, yes, x) <body = b (int64 i, bool c, float[5,3] v) => (bool d, float[5,3] v2) {
            d = Identity(c)
            v2 = Loop(i, yes, v) <body = bb (int64 j, bool e, float[5,3] u) => (bool f, float[5,3] u2) {
                f = Identity(e)
                early = Less(j, two)
                u2 = If(early) <
                    then_branch = t () => (float[5,3] p) { p = MatMul(u, w) },
                    else_branch = e () => (float[5,3] q) { q = Add(u, x) }>
            }>
        }>""",
    ),
    "appending rows of a sequence": counted(
        "float[3,?] stacked, float[?] joined, float[3] last, int64 length",
        """rows = SplitToSequence<keepdims = 0>(x)
        head = Gather(x, two)
        start = SequenceConstruct(head)
        list = Loop(n, yes, start) <body = b (int64 i, bool c, seq(float[3]) s) => (bool d, seq(float[3]) longer) {
            d = Identity(c)
            row = SequenceAt(rows, i)
            longer = SequenceInsert(s, row)
        }>
        stacked = ConcatFromSequence<axis = -1, new_axis = 1>(list)
        joined = ConcatFromSequence<axis = 0>(list)
        last = SequenceAt(list, n)
        length = SequenceLength(list)""",
    ),
    "appending ragged items in a branch of an inner loop": counted(
        "float[?,3] y",
        """start = SequenceConstruct(x)
        list = Loop(n, yes, start) <body = b (int64 i, bool c, seq(float[?,3]) s) => (bool d, seq(float[?,3]) s2) {
            d = Identity(c)
            s2 = Loop(i, yes, s) <body = bb (int64 j, bool e, seq(float[?,3]) t) => (bool f, seq(float[?,3]) t2) {
                f = Identity(e)
                skip = Equal(j, one)
                t2 = If(skip) <
                    then_branch = a () => (seq(float[?,3]) same) { same = Identity(t) },
                    else_branch = e () => (seq(float[?,3]) longer) {
                        range = Range(zero, j, one)
                        part = Gather(x, range)
                        longer = SequenceInsert(t, part)
                    }>
            }>
        }>
        y = ConcatFromSequence<axis = 0>(list)""",
    ),
    "reading a growing sequence": counted(
        "float[?,3] y",
        """start = SequenceConstruct(x, w)
        list = Loop(n, yes, start) <body = b (int64 i, bool c, seq(float[?,3]) s) => (bool d, seq(float[?,3]) longer) {
            d = Identity(c)
            item = SequenceAt(s, i)
            product = MatMul(item, w)
            longer = SequenceInsert(s, product)
        }>
        y = ConcatFromSequence<axis = 0>(list)""",
    ),
    "replacing items of a sequence": counted(
        "float[5,3] y",
        """rows = SplitToSequence(x)
        list = Loop(n, yes, rows) <body = b (int64 i, bool c, seq(float[1,3]) s) => (bool d, seq(float[1,3]) s2) {
            d = Identity(c)
            place = Sub(i, two)
            item = SequenceAt(s, place)
            product = MatMul(item, w)
            shorter = SequenceErase(s, i)
            s2 = SequenceInsert(shorter, product, place)
        }>
        y = ConcatFromSequence<axis = 0>(list)""",
    ),
    "an optional that fills": counted(
        "bool full",
        """empty = Optional<type = float[5,3]>()
        maybe = Loop(n, yes, empty) <
            body = b (int64 i, bool c, optional(float[5,3]) o) => (bool d, optional(float[5,3]) filled) {
                d = OptionalHasElement(o)
                filled = Optional(x)
            }>
        full = OptionalHasElement(maybe)""",
    ),
    "scan along other axes and backwards": counted(
        "float[5] last, float[5,3] across, float[3,5] down",
        """start = ReduceMax<keepdims = 0>(xt, first)
        xt = Transpose(x)
        last, across, down = Scan(start, x, xt) <
            num_scan_inputs = 2, scan_input_axes = [-1, 0], scan_input_directions = [0, 1],
            scan_output_axes = [-1, 0], scan_output_directions = [0, 1],
            body = b (float[5] h, float[5] p, float[5] q) => (float[5] next, float[5] r, float[5] s) {
                r = Mul(h, p)
                next = Add(r, q)
                s = Neg(next)
            }>""",
    ),
}


@every_configuration
@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_follows_onnxruntime_for_any_count(name, options):
    assert_follows_onnxruntime(LOOPS[name], [feeds(n) for n in (3, 0, 5, 1, 3)], options)


@every_configuration
def test_the_first_scan_has_a_batch_of_sequences_each_with_its_length(options):
    model = parse(
        """g (int64[2] lengths, float[2,3] start, float[2,4,3] x) => (float[2,3] last, float[2,4,3] sums) {
            last, sums = Scan(lengths, start, x) <num_scan_inputs = 1, directions = [1],
                body = b (float[3] h, float[3] p) => (float[3] next, float[3] out) { next = Add(h, p) out = Neg(next) }>
        }""",
        opset=8,
    )
    runs = [{"lengths": lengths, "start": noise(2, 3), "x": noise(2, 4, 3)} for lengths in (ints(4, 4), ints(1, 3))]
    assert_follows_onnxruntime(model, runs, options)


def test_a_long_loop_that_appends_needs_memory_only_for_its_items():
    model = parse("""g (int64 n) => (int64[?] y) {
        start = SequenceEmpty<dtype = 7>()
        list = Loop(n, , start) <body = b (int64 i, bool c, seq(int64) s) => (bool d, seq(int64) longer) {
            d = Identity(c)
            longer = SequenceInsert(s, i)
        }>
        y = ConcatFromSequence<axis = 0, new_axis = 1>(list)
    }""")
    assert_same(run(model, {"n": np.array(100_000)}, memory_limit=4 * 8 * 100_000), [np.arange(100_000)])


def test_half_precision_variables_are_carried_in_float32():
    model = parse("""g (int64 n, float16 x) => (float16 y, float16[?] all) <float16 one = {15360}> {
        y, all = Loop(n, , x) <body = b (int64 i, bool c, float16 v) => (bool d, float16 next, float16 old) {
            d = Identity(c)
            old = Identity(v)
            next = Add(v, one)
        }>
    }""")
    expected = [np.array(2050, np.float16), np.float16([2048, 2049])]
    assert_same(run(model, {"n": np.array(2), "x": np.array(2048, np.float16)}), expected, rtol=0, atol=0)


@pytest.mark.parametrize("seed", ["", ", seed = 1.0"])
def test_each_iteration_draws_other_random_numbers(seed):
    model = counted(
        "float[?,4] y",
        f"""y = Loop(n, yes) <
            body = b (int64 i, bool c) => (bool c, float[4] r) {{ r = RandomUniform<shape = [4]{seed}>() }}>""",
    )
    assert len(np.unique(run(model, feeds(5))[0])) == 20


@pytest.mark.parametrize("name", ["recurrence", "appending rows of a sequence", "replacing items of a sequence"])
def test_a_counter_that_runs_past_the_end_is_an_error(name):
    session = session_of(LOOPS[name])
    with pytest.raises(tercel.Error, match="index 5"):
        session.run(feeds(6))
    assert session.run(feeds(5))


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Loop(n) <body = b (int64 i) => (float[5,3] x) {}>", "needs a count and a condition"),
        ("y = Loop(n, yes, x) <body = b (int64 i, bool c) => (bool c) {}>", "a graph with 3 inputs"),
        ("y = Loop(n, yes) <body = b (int64 i, bool c) => (bool c) {}>", "has 1 outputs, but needs 2"),
        ("y = Loop(x, yes) <body = b (int64 i, bool c) => (bool c, int64 i) {}>", "must have one element"),
        ("y = Loop(n, yes) <body = b (int64 i, bool c) => (bool x, int64 i) {}>", "condition must be a single value"),
        ("y = Loop(n, yes) <body = b (int64 i, bool c) => (bool c, int64 s) { s = SequenceEmpty() }>", "a tensor"),
        ("y = Loop(n, yes) <body = b (int64 i, bool c) => (bool c, int64 r) { r = Range(zero, i, one) }>", "keep its"),
        ("y = Scan(x, w) <num_scan_inputs = 2, body = b (float p, float q) => (float p) {}>", "same number of steps"),
        ("y = Scan(x) <num_scan_inputs = 2, body = b (float p) => (float p) {}>", "must be from 1 to 1"),
    ],
)
def test_a_malformed_loop_is_refused(nodes, message):
    with pytest.raises(tercel.Error, match=rf"node 'y' .*{message}"):
        run(counted("float y", nodes), feeds(3))


def test_a_profile_adds_up_the_iterations(cli):
    onnx.save(LOOPS["recurrence"], "model.onnx")
    np.savez("inputs.npz", **feeds(5))
    workloads = cli.json("profile", "model.onnx", "--input", "inputs.npz")["workloads"]
    assert [workload["multiply_adds"] for workload in workloads if workload["op"] == "MatMul"] == [5 * 3 * 3]
