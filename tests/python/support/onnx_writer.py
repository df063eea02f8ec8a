"""Builds small ONNX models for the tests, and runs them every way that Tercel can."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import tercel

IR_VERSION = 10

# Session options: each backend, with mutators on and off.
CONFIGURATIONS = [
    pytest.param({"backend": backend, "disabled_mutators": disabled}, id=backend + suffix)
    for backend in ("reference", "cpu", "opencl")
    for disabled, suffix in (([], ""), (["all"], "-unoptimised"))
]
every_configuration = pytest.mark.parametrize("options", CONFIGURATIONS)


def noise(*shape):
    """Float32 values that depend on the shape alone."""
    return np.random.default_rng([len(shape), *shape]).standard_normal(shape).astype(np.float32)


def floats(*values):
    return np.array(values, np.float32)


def ints(*values):
    return np.array(values, np.int64)


def declare(name, array):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


def graph_model(nodes, inputs, outputs=("y",), constants=None, opset=21):
    """A model whose inputs have the types and shapes of these arrays. The outputs' types are left to the engine."""
    graph = helper.make_graph(
        nodes,
        "graph",
        [declare(name, array) for name, array in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(array, name) for name, array in (constants or {}).items()],
    )
    opsets = [helper.make_opsetid("", opset)]
    opsets += [helper.make_opsetid(domain, 1) for domain in sorted({node.domain for node in nodes} - {""})]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)


class OneNode:
    """One operator and its operands, of which `None` is an absent one."""

    def __init__(self, op_type, opset, *operands, outputs=1, **attributes):
        self.opset = opset
        names = ["" if operand is None else f"x{index}" for index, operand in enumerate(operands)]
        self.operands = {name: np.asarray(operand) for name, operand in zip(names, operands, strict=True) if name}
        self.node = helper.make_node(op_type, names, [f"y{index}" for index in range(outputs)], **attributes)

    def __str__(self):
        return f"{self.node.op_type}-{self.opset}"

    def model_and_feeds(self, fed=1):
        """The first `fed` operands are inputs, and the others initializers."""
        operands = list(self.operands.items())
        feeds = dict(operands[:fed])
        return graph_model([self.node], feeds, self.node.output, dict(operands[fed:]), self.opset), feeds

    def run(self, **options):
        return run(*self.model_and_feeds(), **options)[0]


def parse(text, opset=21):
    """A model in ONNX's text syntax. Its own functions are in the domain `local`."""
    return onnx.parser.parse_model(f'<ir_version: {IR_VERSION}, opset_import: ["" : {opset}, "local" : 1]>\n{text}')


def session_of(model, **options):
    return tercel.Session(model.SerializeToString(), **options)


def run(model, feeds, **options):
    outputs = session_of(model, **options).run(feeds)
    return [outputs[output.name] for output in model.graph.output]


def run_onnxruntime(model, feeds, level=onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = level
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def run_onnxruntime_unsaturated(model, feeds):
    """Without VNNI its uint8 by int8 products saturate, unless its optimiser has made the stored weights uint8."""
    return run_onnxruntime(model, feeds, onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED)


def planned_operations(model, **options):
    """Without regions, which would hide what the importer and the other mutators have made."""
    options["disabled_mutators"] = [*options.get("disabled_mutators", []), "RegionMutator"]
    return [workload["op"] for workload in session_of(model, **options).plan()["workloads"]]


def assert_same(actual, expected, rtol=1e-4, atol=1e-5):
    """Types and shapes must be equal, and so must values, except floats, which must be close."""
    if any(not isinstance(value, np.ndarray) for value in expected):
        for found, wanted in zip(actual, expected, strict=True):
            assert_same_value(found, wanted, rtol, atol)
        return
    assert [(array.dtype, array.shape) for array in actual] == [(array.dtype, array.shape) for array in expected]
    for found, wanted in zip(actual, expected, strict=True):
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(found, wanted, rtol=rtol, atol=atol)
        else:
            np.testing.assert_array_equal(found, wanted)


def assert_same_value(found, wanted, rtol, atol):
    """An array, a sequence, a map, or an empty optional."""
    assert type(found) is type(wanted)
    if isinstance(wanted, dict):
        assert found == pytest.approx(wanted, rel=rtol, abs=atol)
    elif isinstance(wanted, list):
        assert_same(found, wanted, rtol, atol)
    elif wanted is not None:
        assert_same([found], [wanted], rtol, atol)


def assert_follows_onnxruntime(model, runs, options):
    """Gives one session each of the feeds in turn."""
    session = session_of(model, **options)
    for feeds in runs:
        assert_same(list(session.run(feeds).values()), run_onnxruntime(model, feeds))
