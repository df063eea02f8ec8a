"""Branches, functions, shapes known only at run time, optional inputs, half precision and a model's description."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx_writer import (
    OneNode,
    assert_follows_onnxruntime,
    assert_same,
    every_configuration,
    floats,
    graph_model,
    ints,
    noise,
    parse,
    run,
    session_of,
)

import tercel


@every_configuration
def test_a_reshape_whose_shape_is_an_input_takes_different_values_in_one_session(options):
    model = parse("g (float[12] x, int64[2] shape) => (float[?,?] y) { t = Neg(x) y = Reshape(t, shape) }")
    session = session_of(model, **options)
    for shape in [(3, 4), (-1, 2), (3, 4)]:
        assert_same([session.run({"x": noise(12), "shape": ints(*shape)})["y"]], [-noise(12).reshape(shape)])


@every_configuration
def test_an_if_on_an_input_takes_either_branch_in_one_session(options):
    model = parse("""g (float[3] x, bool c) => (float[?] y) {
        t = Neg(x)
        y = If(c) <
            then_branch = a () => (float[3] same) { same = Abs(t) },
            else_branch = b () => (float[6] longer) { longer = Concat<axis = 0>(t, x) }>
    }""")
    session = session_of(model, **options)
    for condition, expected in [(True, floats(1, 2, 3)), (False, floats(-1, 2, -3, 1, -2, 3)), (True, floats(1, 2, 3))]:
        assert_same([session.run({"x": floats(1, -2, 3), "c": np.array(condition)})["y"]], [expected])


@every_configuration
def test_nested_branches_see_outer_values_which_outlive_them(options):
    model = parse("""g (float[3] x, bool c, bool d) => (float[3] y) <float[3] k = {1, 2, 3}> {
        t = Exp(x)
        u = Neg(x)
        picked = If(c) <
            then_branch = a () => (float[3] inner) {
                v = Mul(t, k)
                inner = If(d) <
                    then_branch = aa () => (float[3] p) { p = Add(v, u) },
                    else_branch = ab () => (float[3] q) <float[3] own = {4, 5, 6}> { q = Sub(own, t) }>
            },
            else_branch = b () => (float[3] r) { r = Identity(k) }>
        y = Mul(picked, t)
    }""")
    runs = [{"x": noise(3), "c": np.array(c), "d": np.array(d)} for c in (True, False) for d in (True, False)]
    assert_follows_onnxruntime(model, runs, options)


@every_configuration
@pytest.mark.parametrize("step", [1, -2])
def test_a_slice_follows_bounds_that_change_between_runs(step, options):
    model = parse(f"""g (float[2,9] x, int64[1] s, int64[1] e) => (float[2,?] y)
        <int64[1] axes = {{1}}, int64[1] steps = {{{step}}}> {{ y = Slice(x, s, e, axes, steps) }}""")
    bounds = [(0, 3), (4, 7), (-3, 100), (7, 2), (8, 3), (100, -100), (5, 5), (-100, 2)]
    assert_follows_onnxruntime(model, [{"x": noise(2, 9), "s": ints(s), "e": ints(e)} for s, e in bounds], options)


@every_configuration
def test_the_size_of_a_selection_follows_the_data(options):
    model = parse("""g (float[5] x) => (float[?] y) <float zero = {0}> {
        positive = Greater(x, zero)
        where = NonZero(positive)
        rows = Transpose(where)
        y = GatherND(x, rows)
    }""")
    values = [floats(1, -1, 2, -2, 3), floats(-1, 4, -1, 5, 6), floats(0, 0, 0, 0, 0), floats(1, 2, 3, 4, 5)]
    assert_follows_onnxruntime(model, [{"x": x} for x in values], options)


@every_configuration
def test_sequences_are_split_edited_and_joined(options):
    model = parse("""g (float[3,5] x, int64 i) => (float[?,?] y, float[?,?] z, int64 n) <int64 two = {2}> {
        rows = SplitToSequence<keepdims = 0>(x)
        row = SequenceAt(rows, i)
        longer = SequenceInsert(rows, row)
        shorter = SequenceErase(longer, i)
        y = ConcatFromSequence<axis = 1, new_axis = 1>(shorter)
        columns = SplitToSequence<axis = 1>(x, two)
        z = SequenceAt(columns, i)
        n = SequenceLength(columns)
    }""")
    assert_follows_onnxruntime(model, [{"x": noise(3, 5), "i": np.array(i)} for i in (0, -1, 1)], options)


@pytest.mark.parametrize("length", [4, 40])
@pytest.mark.parametrize(("size", "keepdims"), [(1, 0), (1, 1), (2, 1), (3, 1)])
def test_a_split_into_few_or_many_parts_drops_its_axis_as_pytorch_expects(length, size, keepdims):
    model = parse(f"""g (float[3,?,2] x, float[?] first) => (float[] y, int64 n) <int64 size = {{{size}}}> {{
        parts = SplitToSequence<axis = -2, keepdims = {keepdims}>(x, size)
        n = SequenceLength(parts)
        longer = SequenceInsert(parts, first)
        y = SequenceAt(longer, size)
    }}""")
    model.graph.output[0].type.tensor_type.ClearField("shape")
    assert_follows_onnxruntime(model, [{"x": noise(3, length * size + size // 3, 2), "first": noise(2)}], {})


@every_configuration
def test_a_sequence_is_mapped_with_other_sequences_tensors_and_outer_values(options):
    model = parse("""g (float[5] x, float[1] shift) => (float[?] y, float[?] z) <int64[2] sizes = {2, 3}> {
        parts = SplitToSequence(x, sizes)
        twice = Add(shift, shift)
        negated = SequenceMap(parts) <body = a (float[?] p) => (float[?] q) { q = Neg(p) }>
        products, sums = SequenceMap(parts, negated, shift) <
            body = b (float[?] p, float[?] q, float[1] s) => (float[?] u, float[?] v) {
                u = Mul(p, q)
                v = Sum(p, s, twice)
            }>
        y = ConcatFromSequence<axis = 0>(products)
        z = ConcatFromSequence<axis = 0>(sums)
    }""")
    x = floats(1, 2, 3, 4, 5)
    assert_same(run(model, {"x": x, "shift": floats(10)}, **options), [-x * x, x + 30])


def test_an_optional_passes_through_a_branch_full_or_empty():
    model = parse("""g (float[2] x, bool c) => (bool full, float[2] y) {
        maybe = If(c) <
            then_branch = a () => (optional(float[2]) p) { p = Optional(x) },
            else_branch = b () => (optional(float[2]) q) { q = Optional() }>
        same = Identity(maybe)
        full = OptionalHasElement(same)
        y = If(full) <
            then_branch = d () => (float[2] r) { r = OptionalGetElement(same) },
            else_branch = e () => (float[2] s) { s = Neg(x) }>
    }""")
    x = floats(1, 2)
    for full, expected in [(True, x), (False, -x)]:
        assert_same(run(model, {"x": x, "c": np.array(full)}), [np.array(full), expected])


FUNCTIONS = """
<domain: "local", opset_import: ["" : 21]>
Leak <slope: float = 0.5> (x, limit) => (y) {
    leaked = LeakyRelu<alpha: float = @slope>(x)
    y = Clip(leaked, , limit)
}
<domain: "local", opset_import: ["" : 21, "local" : 1]>
LeakAndShift <amount> (x) => (y) {
    shift = Constant<value_float: float = @amount>()
    leaked = local.Leak<slope: float = @amount>(x)
    y = Add(leaked, shift)
}"""


def test_functions_take_attributes_defaults_and_absent_inputs():
    graph = """g (float[2] x) => (float[2] a, float[2] b) <float three = {3}> {
        a = local.Leak(x, three)
        b = local.LeakAndShift<amount = 0.25>(x)
    }"""
    assert_same(run(parse(graph + FUNCTIONS), {"x": floats(-8, 8)}), [floats(-4, 3), floats(-1.75, 8.25)])


def test_a_function_that_calls_itself_is_refused():
    model = parse("""g (float[2] x) => (float[2] y) { y = local.F(x) }
        <domain: "local", opset_import: ["local" : 1]> F (x) => (y) { y = local.F(x) }""")
    with pytest.raises(tercel.Error, match="calls itself"):
        session_of(model)


def test_functions_that_expand_without_bound_are_refused():
    header = '<domain: "local", opset_import: ["" : 21, "local" : 1]>'
    levels = [f"{header} F{i} (x) => (y) {{ t = local.F{i + 1}(x) y = local.F{i + 1}(t) }}" for i in range(40)]
    model = parse("g (float[2] x) => (float[2] y) { y = local.F0(x) }" + "\n".join(levels))
    with pytest.raises(tercel.Error, match="expand to more than"):
        session_of(model)


def test_nodes_may_be_in_any_order_however_long_the_chain():
    length = 20_001
    nodes = [helper.make_node("Identity" if i else "Neg", [f"t{i}"], [f"t{i + 1}"]) for i in reversed(range(length))]
    feeds = {"t0": floats(2)}
    assert_same(run(graph_model(nodes, feeds, [f"t{length}"]), feeds), [floats(-2)])


def test_a_node_that_no_output_needs_is_skipped():
    model = parse("g (float[2] x) => (float[2] y) <int64[1] bad = {7}> { unread = Reshape(x, bad) y = Neg(x) }")
    assert_same(run(model, {"x": floats(1, 2)}), [floats(-1, -2)])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("t = Add(x, y) y = Neg(t)", "cycle"),
        ("y = Add(x, ghost)", r"node 'y' \(Add\): tensor 'ghost'"),
        ("y = Neg(x) y = Abs(x)", "'y' is defined twice"),
        ("y = Cast<to = 7>(x)", "'y' is declared float32, but the graph computes int64"),
    ],
)
def test_an_inconsistent_graph_is_refused(body, message):
    with pytest.raises(tercel.Error, match=message):
        run(parse(f"g (float[2] x) => (float[2] y) {{ {body} }}"), {"x": floats(1, 2)})


@every_configuration
@pytest.mark.parametrize("ir_version", [3, 10])
def test_an_initializer_listed_as_an_input_is_a_constant_unless_fed(ir_version, options):
    w, x = noise(2, 3, 1, 1), noise(1, 3, 2, 2)
    model = graph_model([helper.make_node("Conv", ["x", "w"], ["y"])], {"w": w, "x": x}, constants={"w": w}, opset=8)
    model.ir_version = ir_version
    session = session_of(model, **options)
    assert [spec.name for spec in session.model.inputs] == ["x"]
    assert [spec.name for spec in session.model.optional_inputs] == ["w"]
    expected = np.einsum("oi,nihw->nohw", w[:, :, 0, 0], x)
    for feeds, factor in [({}, 1), ({"w": 3 * w}, 3), ({}, 1)]:
        assert_same([session.run({"x": x} | feeds)["y"]], [factor * expected])


@every_configuration
def test_a_float16_model_computes_in_float32(options):
    # In float16, 300 * 300 is infinite and 2048 + 1 is 2048.
    model = parse("""g (float16[2] x, float16[2] k) => (float16[2] y, float16[2] z) {
        square = Mul(x, x)
        y = Div(square, x)
        sum = Add(x, k)
        z = Sub(sum, x)
    }""")
    x, k = np.float16([300, 2048]), np.float16([1, 1])
    assert_same(run(model, {"x": x, "k": k}, **options), [x, k], rtol=0, atol=0)


@every_configuration
@pytest.mark.parametrize(("to", "expected"), [(10, floats(2048, 257)), (16, floats(2048, 256))], ids=["f16", "bf16"])
def test_an_explicit_cast_to_half_precision_still_rounds(to, expected, options):
    model = parse(f"g (float[2] x) => (float[2] y) {{ half = Cast<to = {to}>(x) t = Abs(half) y = Cast<to = 1>(t) }}")
    assert_same(run(model, {"x": floats(2049, 257)}, **options), [expected], rtol=0, atol=0)


ROUNDS_LIKE = {
    "computed": "h = Abs(x)",
    "chosen": "a = Abs(x) h = Where(c, a, a)",
    "in a function": "h = local.F(x)",
    "in a branch": "a = Abs(x) h = If(c) <then_branch = t () => (p) { p = Neg(a) }, "
    "else_branch = e () => (q) { q = Abs(a) }>",
    "in a sequence": "s = SequenceConstruct(x, x) h = SequenceAt(s, one)",
    "carried": "h = Loop(one, c, x) <body = b (i, go, v) => (on, w) { on = Identity(go) w = Abs(v) }>",
    "scanned": "h = Scan(x) <num_scan_inputs = 1, body = b (v) => (float16 w) { w = Abs(v) }>",
    "dequantized": "q = Cast<to = 3>(x) s = ReduceMax<keepdims = 0>(x) h = DequantizeLinear(q, s)",
}
STAYS_FLOAT32 = {
    "cast": "h = Cast<to = 1>(x)",
    "statistics": "n, h = LayerNormalization(x, x)",
    "power": "a = Abs(x) h = Pow(wide, a)",
}


@pytest.mark.parametrize("source", [*ROUNDS_LIKE, *STAYS_FLOAT32])
def test_cast_like_takes_the_type_that_a_tensor_has_in_the_model(source):
    model = parse(f"""g (float16[2] x, bool c, float[2] wide) => (float[2] y) <int64 one = {{1}}> {{
            {(ROUNDS_LIKE | STAYS_FLOAT32)[source]}
            narrow = CastLike(wide, h)
            y = Cast<to = 1>(narrow)
        }}
        <domain: "local", opset_import: ["" : 21]> F (x) => (y) {{ y = Neg(x) }}""")
    feeds = {"x": np.float16([1, 2]), "c": np.array(True), "wide": floats(2049, 1e5)}
    assert run(model, feeds)[0].tolist() == ([2048, np.inf] if source in ROUNDS_LIKE else [2049, 1e5])


def test_the_bits_of_a_computed_float16_tensor_can_be_read():
    model = parse("g (float16[2] x) => (uint16[2] y) { t = Add(x, x) y = BitCast<to = 4>(t) }", opset=26)
    x = np.float16([0.1, -3])
    assert_same(run(model, {"x": x}), [(x + x).view(np.uint16)])


def test_a_model_describes_itself():
    model = parse("g (float[batch,3,?] x, int64 n) => (float[batch,3,?] y) { t = Neg(x) y = Neg(t) }", opset=17)
    model.producer_name, model.producer_version, model.doc_string, model.model_version = "maker", "2.1", "Négates", 5
    helper.set_model_props(model, {"names": "{0: 'cat'}"})
    loaded = tercel.Model(model.SerializeToString())
    assert [(s.name, s.dtype, s.shape, s.axis_names) for s in (*loaded.inputs, *loaded.outputs)] == [
        ("x", "float32", (None, 3, None), ["batch", "", ""]),
        ("n", "int64", (), []),
        ("y", "float32", (None, 3, None), ["batch", "", ""]),
    ]
    assert loaded.metadata == {"names": "{0: 'cat'}"}
    expected = {"producer": "maker", "producer_version": "2.1", "description": "Négates", "version": "5", "opset": "17"}
    assert expected.items() <= loaded.properties.items()
    assert [(use.name, use.count, use.supported) for use in loaded.operators] == [("Neg", 2, True)]


def test_everything_unsupported_is_named_at_once_from_every_branch_and_function():
    model = parse("""g (float[2] x, bool c, string[1] s) => (float[2] y) {
            t = vendor.Magic(x, s)
            y = If(c) <
                then_branch = a () => (float[2] p) { p = Unheard(t) },
                else_branch = b () => (float[2] q) { q = local.F(t) }>
        }
        <domain: "local", opset_import: ["" : 21]> F (x) => (y) { t = Unheard(x) y = Novel(t) }""")
    loaded = tercel.Model(model.SerializeToString())
    missing = {use.name: use.count for use in loaded.operators if not use.supported}
    assert missing == {"Novel": 1, "Unheard": 2, "vendor.Magic": 1}
    with pytest.raises(tercel.Error, match=r"Novel.*Unheard.*vendor\.Magic"):
        tercel.Session(loaded)


def test_a_branch_of_an_old_model_may_list_its_initializers_as_inputs():
    branch = helper.make_graph(
        [helper.make_node("Add", ["x", "k"], ["z"])],
        "branch",
        [helper.make_tensor_value_info("k", TensorProto.FLOAT, [1])],
        [helper.make_tensor_value_info("z", TensorProto.FLOAT, [1])],
        [helper.make_tensor("k", TensorProto.FLOAT, [1], [2])],
    )
    feeds = {"x": floats(1), "c": np.array(True)}
    model = graph_model([helper.make_node("If", ["c"], ["y"], then_branch=branch, else_branch=branch)], feeds, opset=8)
    model.ir_version = 3
    assert run(model, feeds)[0].tolist() == [3]


def test_a_zero_point_keeps_its_four_bits_through_a_reshape():
    nodes = [
        helper.make_node("Reshape", ["listed", "scalar"], ["zero"]),
        helper.make_node("QuantizeLinear", ["x", "scale", "zero"], ["q"]),
        helper.make_node("DequantizeLinear", ["q", "scale", "zero"], ["y"]),
    ]
    feeds = {"x": floats(100, -100)}
    model = graph_model(nodes, feeds, constants={"scalar": ints(), "scale": np.float32(1)})
    model.graph.initializer.append(helper.make_tensor("listed", TensorProto.INT4, [1], [0]))
    assert run(model, feeds)[0].tolist() == [7, -8]


def test_an_integer_gemm_keeps_the_fractions_of_its_factors():
    node = OneNode("Gemm", 13, ints([2, 2]), ints([2], [2]), ints(6), alpha=0.5, beta=1.5)
    assert node.run().tolist() == [[13]]
