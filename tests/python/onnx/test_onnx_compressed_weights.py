"""Weights of 2 to 16 bits under float arithmetic: the answers are ONNX Runtime's, and the weights stay small."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx_writer import (
    assert_same,
    every_configuration,
    graph_model,
    ints,
    noise,
    planned_operations,
    run,
    run_onnxruntime,
    session_of,
)
from test_onnx_transformers import integers, microsoft

import tercel

DEPTH, COLUMNS = 256, 128
FLOAT_BYTES = 4 * DEPTH * COLUMNS
INTEGERS = {"INT8": (8, -128), "UINT8": (8, 0), "INT4": (4, -8), "UINT4": (4, 0), "INT2": (2, -2), "UINT2": (2, 0)}
node = helper.make_node


def assert_compressed(model, operations, bits):
    """The allowance is for scales, zero points and padding."""
    plan = session_of(model).plan()
    assert [workload["op"] for workload in plan["workloads"]] == operations
    assert FLOAT_BYTES * bits / 32 <= plan["weight_bytes"] <= FLOAT_BYTES * (bits + 2.5) / 32


def n_bits(bits=4, block=32, zero_points=None, depth=DEPTH, x=None, **attributes):
    blocks = -(-depth // block)
    operands = [
        noise(2, 3, depth) if x is None else x,
        integers(np.uint8, 256, COLUMNS, blocks, block * bits // 8),
        noise(COLUMNS, blocks) / 2**bits / 8,
        {
            None: None,
            "packed": integers(np.uint8, 256, COLUMNS, -(-blocks * bits // 8)),
            "float": noise(COLUMNS * blocks) + 2 ** (bits - 1),
        }[zero_points],
        None,
        noise(COLUMNS),
    ]
    return microsoft("MatMulNBits", *operands, K=depth, N=COLUMNS, bits=bits, block_size=block, **attributes)


@every_configuration
@pytest.mark.parametrize("level", [0, 1, 4])
@pytest.mark.parametrize(
    "form",
    [(4, 32), (4, 16, "packed", 40), (4, 128, "float"), (8, 64, "packed"), (2, 64), (4, 512, "packed", 1024)],
    ids=str,
)
def test_only_accuracy_level_4_rounds_the_input(form, level, options):
    """The rounding is the definition's, by hand, since ONNX Runtime does it only on processors with a kernel for it."""
    case = n_bits(*form, accuracy_level=level)
    x = case.operands["x0"]
    if level == 4 and "float" not in form:
        parts = np.split(x, range(min(form[1], 256), x.shape[-1], min(form[1], 256)), -1)
        steps = [np.abs(part).max(-1, keepdims=True) / np.float32(127) for part in parts]
        x = np.concatenate([np.rint(part / step) * step for part, step in zip(parts, steps, strict=True)], -1)
    assert_same([case.run(**options)], run_onnxruntime(*n_bits(*form, x=x).model_and_feeds()), atol=1e-4)


@pytest.mark.parametrize("form", [(4, 32), (4, 128, "packed"), (8, 32)], ids=str)
def test_rounded_products_agree_with_onnx_runtime(form):
    model, feeds = n_bits(*form, accuracy_level=4).model_and_feeds()
    assert_same(run(model, feeds), run_onnxruntime(model, feeds), atol=0.02)


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_mat_mul_n_bits_stays_compressed(bits):
    assert_compressed(n_bits(bits).model_and_feeds()[0], ["CompressedMatMul"], bits)


@every_configuration
@pytest.mark.parametrize("shape", [(DEPTH,), (0, DEPTH)], ids=str)
def test_mat_mul_n_bits_takes_a_vector_or_no_rows(shape, options):
    case = n_bits(x=noise(*shape))
    assert_same([case.run(**options)], run_onnxruntime(*case.model_and_feeds()))


@pytest.mark.parametrize("precision", ["float16", "bfloat16"])
def test_a_lower_precision_takes_compressed_weights(precision):
    for model, feeds in (n_bits().model_and_feeds(), half_product(TensorProto.FLOAT16, "MatMul")):
        [expected] = run(model, feeds)
        assert_same(run(model, feeds, precision=precision), [expected], atol=0.02 * np.abs(expected).max())


def stored(name, kind, *shape):
    bits, lowest = INTEGERS[kind]
    values = integers(np.int64, 2**bits, *shape) + lowest
    return helper.make_tensor(name, getattr(TensorProto, kind), shape, values.ravel())


def dequantized(kind, shape, axis, block, zero_points, nodes, feeds):
    """A model in which `nodes` read the reals `w`. With no axis there is one scale."""
    counts = () if axis is None else (shape[axis],)
    if block:
        counts = tuple(-(-extent // block) if index == axis else extent for index, extent in enumerate(shape))
    layout = {} if axis is None else {"axis": axis, "block_size": block}
    dequantize = node("DequantizeLinear", ["q", "s", *["z"] * zero_points], ["w"], **layout)
    scales = np.asarray(noise(*counts) / 2 ** INTEGERS[kind][0] / 8, np.float32)
    model = graph_model([dequantize, *nodes], feeds, constants={"s": scales}, opset=25 if "2" in kind else 21)
    model.graph.initializer.extend([stored("q", kind, *shape), *[stored("z", kind, *counts)] * zero_points])
    return model, feeds


X = {"x": noise(3, DEPTH)}
# The nodes that read the weights, their inputs, the weights' shape, and its axis along the depth.
READERS = {
    "MatMul": ([node("MatMul", ["x", "w"], ["y"])], X, (DEPTH, COLUMNS), 0),
    "Gemm": ([node("Gemm", ["x", "w"], ["y"], transB=1)], X, (COLUMNS, DEPTH), 1),
    "Transpose": ([node("Transpose", ["w"], ["t"]), node("MatMul", ["x", "t"], ["y"])], X, (COLUMNS, DEPTH), 1),
    "Gather": ([node("Gather", ["w", "x"], ["y"])], {"x": ints([5, -1], [0, 77])}, (COLUMNS, DEPTH), 1),
}


def weight_only(kind, reader, granularity, zero_points):
    nodes, feeds, shape, along = READERS[reader]
    layouts = {"tensor": (None, 0), "channel": (1 - along, 0), "block": (along, 48), "depth": (along, 0)}
    return dequantized(kind, shape, *layouts.get(granularity, (1 - along, 16)), zero_points, nodes, feeds)


@pytest.mark.parametrize("zero_points", [False, True])
@pytest.mark.parametrize("granularity", ["tensor", "channel", "block"])
@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("kind", INTEGERS)
def test_dequantized_constants_stay_compressed(kind, reader, granularity, zero_points):
    model, feeds = weight_only(kind, reader, granularity, zero_points)
    expected = run_onnxruntime(model, feeds)
    for backend in ("cpu", "reference"):
        assert_same(run(model, feeds, backend=backend), expected)
    assert_compressed(model, ["CompressedGather" if reader == "Gather" else "CompressedMatMul"], INTEGERS[kind][0])


@every_configuration
@pytest.mark.parametrize("granularity", ["block", "depth", "blocks of outputs"])
@pytest.mark.parametrize("reader", READERS)
def test_scales_along_either_axis_agree_with_onnx_runtime(reader, granularity, options):
    model, feeds = weight_only("INT4", reader, granularity, True)
    assert_same(run(model, feeds, **options), run_onnxruntime(model, feeds))


@pytest.mark.parametrize(
    ("shape", "axis", "block", "order", "is_compressed"),
    [
        ((COLUMNS * 4, 64), 0, 0, (0, 1), True),
        ((COLUMNS, 4, 64), 1, 0, (0, 1, 2), True),
        ((COLUMNS, 4, 64), 2, 32, (0, 1, 2), True),
        ((DEPTH, 4, 32), 1, 0, (1, 2, 0), True),
        ((DEPTH, 1, COLUMNS), 2, 0, (2, 1, 0), True),
        ((DEPTH, 4, 32), 1, 0, (2, 1, 0), False),
        ((COLUMNS, 4, 64), 2, 48, (0, 1, 2), False),
    ],
    ids=str,
)
def test_weights_are_followed_through_transposes_and_reshapes(shape, axis, block, order, is_compressed):
    nodes = [
        node("Transpose", ["w"], ["t"], perm=order),
        node("Constant", [], ["matrix"], value_ints=[COLUMNS, DEPTH]),
        node("Reshape", ["t", "matrix"], ["r"]),
        node("Gemm", ["x", "r"], ["y"], transB=1),
    ]
    model, feeds = dequantized("INT4", shape, axis, block, True, nodes, X)
    assert_same(run(model, feeds), run_onnxruntime(model, feeds))
    assert planned_operations(model) == ["CompressedMatMul" if is_compressed else "MatMul"]


def half_product(code, reader):
    """The weights are exact in both types."""
    nodes, feeds, shape, _ = READERS[reader]
    model = graph_model([node("Cast", ["h"], ["w"], to=TensorProto.FLOAT), *nodes], feeds)
    model.graph.initializer.append(helper.make_tensor("h", code, shape, np.rint(noise(*shape) * 32).ravel() / 256))
    return model, feeds


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("code", [TensorProto.FLOAT16, TensorProto.BFLOAT16])
def test_half_precision_weights_stay_in_16_bits(code, reader):
    model, feeds = half_product(code, reader)
    assert_same(run(model, feeds), run_onnxruntime(model, feeds))
    assert_compressed(model, ["CompressedGather" if reader == "Gather" else "CompressedMatMul"], 16)


def test_rows_that_are_gathered_and_then_dequantized_take_one_step():
    nodes = [node("Gather", ["q", "x"], ["rows"]), node("DequantizeLinear", ["rows", "s", "z"], ["y"])]
    constants = {"q": integers(np.uint8, 256, COLUMNS, DEPTH), "s": np.float32(0.1), "z": np.uint8(100)}
    feeds = READERS["Gather"][1]
    model = graph_model(nodes, feeds, constants=constants)
    assert_same(run(model, feeds), run_onnxruntime(model, feeds))
    assert_compressed(model, ["CompressedGather"], 8)


def product(x, y, name="a", **attributes):
    sizes = {"K": DEPTH, "N": COLUMNS, "block_size": 32, **attributes}
    return node("MatMulNBits", [x, name, f"{name}_scales"], [y], domain="com.microsoft", **sizes)


def block_weights(name, seed=0):
    fields = np.roll(integers(np.uint8, 256, COLUMNS, DEPTH // 32, 16), seed)
    return {name: fields, f"{name}_scales": noise(COLUMNS, DEPTH // 32) / 64}


def test_a_table_that_is_also_the_output_layer_is_held_once():
    nodes = [
        node("Reshape", ["a", "matrix"], ["table"]),
        node("GatherBlockQuantized", ["table", "x", "a_scales"], ["e"], domain="com.microsoft", block_size=32),
        product("e", "y"),
    ]
    feeds = READERS["Gather"][1]
    spelled_out = [node("Gather", ["w", "x"], ["e"]), node("Transpose", ["w"], ["t"]), node("MatMul", ["e", "t"], "y")]
    for model in (
        graph_model(nodes, feeds, constants={**block_weights("a"), "matrix": ints(COLUMNS, -1)}),
        dequantized("INT4", (COLUMNS, DEPTH), 1, 32, False, spelled_out, feeds)[0],
    ):
        assert_same(run(model, feeds), run_onnxruntime(model, feeds))
        assert_compressed(model, ["CompressedGather", "CompressedMatMul"], 4)


@every_configuration
@pytest.mark.parametrize(("axis", "along"), [(0, 2), (1, 2), (2, 0), (1, 0), (2, 1), (0, 1)])
def test_a_table_of_three_axes_is_gathered_along_any(axis, along, options):
    shape = [5, 4, 3]
    shape[along] = 40
    counts = [3 if index == along else extent for index, extent in enumerate(shape)]
    feeds = {"x": ints([2, 0], [-1, 1])}
    layout = {"gather_axis": axis, "quantize_axis": along, "block_size": 16}
    gather = node("GatherBlockQuantized", ["q", "x", "s", "z"], ["y"], domain="com.microsoft", **layout)
    model = graph_model([gather], feeds, constants={"s": noise(*counts)})
    model.graph.initializer.extend([stored("q", "INT4", *shape), stored("z", "INT4", *counts)])
    assert_same(run(model, feeds, **options), run_onnxruntime(model, feeds))


EPILOGUES = {
    "SwiGLU": ("Sigmoid p s; Mul p s g; Mul g q y", 2),
    "GeGLU": ("Gelu p g; Mul q g y", 2),
    "scale, bias, residual and activation": ("Mul p c m; Add m c b; Add b r t; Relu t y", 1),
    "residual after the activation": ("Relu p t; Add r t y", 1),
    "bias after the gate": ("Mul p r m; Add m c y", 2),
    "activation after the gate": ("Mul p r m; Relu m y", 2),
    "gate after the residual": ("Add p r m; Mul m r y", 2),
    "square": ("Mul p p y", 2),
    "last row": ("Mul p r m; Gather m last y", 1),
}


@pytest.mark.parametrize("backend", ["cpu", "reference", "opencl"])
@pytest.mark.parametrize("name", EPILOGUES)
def test_what_follows_a_product_joins_its_epilogue(name, backend):
    """`p` and `q` are products, `r` is an input of their shape, and `c` a constant for each column."""
    steps, workloads = EPILOGUES[name]
    nodes = [node(op, inputs, [output]) for op, *inputs, output in (step.split() for step in steps.split(";"))]
    feeds = {**X, "r": noise(3, COLUMNS)}
    constants = {**block_weights("a"), **block_weights("b2", 1), "c": noise(COLUMNS), "last": ints(-1)}
    model = graph_model([product("x", "p"), product("x", "q", "b2"), *nodes], feeds, constants=constants)
    assert_same(run(model, feeds, backend=backend), run_onnxruntime(model, feeds), atol=1e-4)
    if backend == "cpu":
        assert len(planned_operations(model)) == workloads


@pytest.mark.parametrize(
    ("operand", "value", "saying"),
    [
        ("x0", noise(2, DEPTH + 1), "K is 256, so the rows of input 'x0'"),
        ("x1", integers(np.uint8, 256, COLUMNS, 9, 16), "input 'x1' .* 128 rows of 128"),
        ("x1", integers(np.int8, 100, COLUMNS, 8, 16), "input 'x1' .* must be uint8"),
        ("x2", noise(COLUMNS, 4), "input 'x2' .* scales, so it must have 128 rows of 8"),
        ("x3", integers(np.uint8, 256, COLUMNS, 8), "input 'x3' .* zero points, so it must have 128 rows of 4"),
        ("x3", integers(np.int32, 16, COLUMNS, 4), "input 'x3' .* must be uint8 or floats"),
        ("x5", noise(3), "input 'x5' .* bias"),
    ],
)
def test_an_operand_that_does_not_fit_the_weights_is_named(operand, value, saying):
    case = n_bits(zero_points="packed")
    case.operands[operand] = value
    with pytest.raises(tercel.Error, match=saying):
        case.run()


@pytest.mark.parametrize(
    ("scales", "zero_points", "index", "saying"),
    [
        (noise(7, 3), None, 0, r"input 'x2' .* must be \[7,4\]"),
        (noise(7, 4), integers(np.uint8, 256, 7, 4), 0, r"input 'x3' .* must be \[7,2\]"),
        (noise(7, 4), None, 7, "index 7 is out of range"),
    ],
)
def test_a_gather_that_does_not_fit_its_table_is_refused(scales, zero_points, index, saying):
    table = integers(np.uint8, 256, 7, 32)
    with pytest.raises(tercel.Error, match=saying):
        microsoft("GatherBlockQuantized", table, ints(index), scales, zero_points, block_size=16).run()


def test_short_blocks_take_no_more_memory_than_floats():
    nodes = [
        helper.make_node("DequantizeLinear", ["q", "scales"], ["w"], axis=0, block_size=2),
        helper.make_node("MatMul", ["x", "w"], ["y"]),
    ]
    constants = {"q": (noise(64, 64) * 20).astype(np.int8), "scales": noise(32, 64)}
    assert (
        session_of(graph_model(nodes, {"x": noise(1, 64)}, constants=constants)).plan()["weight_bytes"] <= 4 * 64 * 64
    )


def test_verify_takes_an_input_that_rounds_the_other_way_for_no_fault(cli):
    random = np.random.default_rng(0)
    constants = {"last": np.array([-1]), "epsilon": np.float32(1e-5)}
    nodes = []
    for layer in range(8):
        x, weights, scales = f"x{layer}", f"weights{layer}", f"scales{layer}"
        constants[weights] = random.integers(0, 256, (256, 8, 16), np.uint8)
        constants[scales] = random.standard_normal(256 * 8, np.float32) / 50
        form = {"K": 256, "N": 256, "block_size": 32, "accuracy_level": 4, "domain": "com.microsoft"}
        nodes += [
            helper.make_node("Mul", [x, x], [f"{x}.square"]),
            helper.make_node("ReduceMean", [f"{x}.square", "last"], [f"{x}.mean"]),
            helper.make_node("Add", [f"{x}.mean", "epsilon"], [f"{x}.sum"]),
            helper.make_node("Sqrt", [f"{x}.sum"], [f"{x}.root"]),
            helper.make_node("Div", [x, f"{x}.root"], [f"{x}.normal"]),
            helper.make_node("MatMulNBits", [f"{x}.normal", weights, scales], [f"x{layer + 1}"], **form),
        ]
    (cli.folder / "deep.onnx").write_bytes(
        graph_model(nodes, {"x0": noise(128, 256)}, ["x8"], constants).SerializeToString()
    )
    assert cli.json("verify", "deep.onnx")["agrees"]
