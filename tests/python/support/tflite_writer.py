"""Writes small TFLite models, and checks Tercel's answers on them against LiteRT's."""

import os
import re

import flatbuffers
import numpy as np
from ai_edge_litert import interpreter as litert
from ai_edge_litert import schema_py_generated as schema

import tercel

BACKENDS = ["reference", "cpu", "opencl"]
DELEGATE = os.environ.get("TERCEL_DELEGATE", str(tercel.native_folder() / "libtercel_delegate.so"))
SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
Activation = schema.ActivationFunctionType


def floats(*shape, low=-2.0, high=2.0, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(low, high, shape).astype(np.float32)


def integers(*shape, low=-9, high=10, seed=0, dtype=np.int32):
    return np.asarray(np.random.default_rng([seed, *shape]).integers(low, high, shape), dtype)


def i32(values):
    return np.array(values, np.int32)


def f32(values):
    return np.array(values, np.float32)


def table(kind, /, **fields):
    """A table of the schema, such as table("Conv2DOptions", stride_w=1)."""
    result = getattr(schema, f"{kind}T")()
    for field, value in fields.items():
        first, *rest = field.split("_")
        attribute = first + "".join(word.capitalize() for word in rest)
        assert hasattr(result, attribute), f"{kind} has no {field}"
        setattr(result, attribute, value)
    return result


class Graph:
    """A subgraph. Tensors are their indices, and an array given as an operand becomes a constant."""

    def __init__(self, model=None):
        self.model = model or table(
            "Model", version=3, operator_codes=[], subgraphs=[], buffers=[table("Buffer")], metadata=[]
        )
        self.index = len(self.model.subgraphs)
        self.table = table("SubGraph", tensors=[], inputs=[], outputs=[], operators=[])
        self.model.subgraphs.append(self.table)
        self.feeds = {}

    def buffer(self, data):
        self.model.buffers.append(table("Buffer", data=np.frombuffer(data, np.uint8)))
        return len(self.model.buffers) - 1

    def tensor(self, dtype=np.float32, shape=(), **fields):
        type_name = dtype if isinstance(dtype, str) else np.dtype(dtype).name.upper()
        fields.setdefault("name", f"t{len(self.table.tensors)}")
        self.table.tensors.append(
            table("Tensor", type=getattr(schema.TensorType, type_name), shape=list(shape), **fields)
        )
        return len(self.table.tensors) - 1

    def constant(self, values, shape=None, **fields):
        return self.tensor(values.dtype, shape or values.shape, buffer=self.buffer(values.tobytes()), **fields)

    def input(self, values, **fields):
        """An input, which `check` feeds with these values."""
        index = self.tensor(values.dtype, values.shape, **fields)
        self.table.inputs.append(index)
        self.feeds[self.table.tensors[index].name] = values
        return index

    def add(self, name, operands, options=None, out=np.float32):
        """Adds an operator. `out` is a type, a tensor, or a list of them. Custom options are bytes."""
        builtin = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        code = table("OperatorCode", builtin_code=builtin, deprecated_builtin_code=min(builtin, 127))
        code.version = 2 if name == "BROADCAST_TO" else 1  # The first that LiteRT has.
        if builtin == schema.BuiltinOperator.CUSTOM:
            code.customCode = name
        self.model.operatorCodes.append(code)
        inputs = [self.constant(x) if isinstance(x, np.ndarray) else x for x in operands]
        outputs = [y if isinstance(y, int) else self.tensor(y) for y in (out if isinstance(out, list) else [out])]
        operator = table("Operator", opcode_index=len(self.model.operatorCodes) - 1, inputs=inputs, outputs=outputs)
        kind = type(options).__name__.removesuffix("T")
        if isinstance(options, bytes):
            operator.customOptions = list(options)
        elif hasattr(schema.BuiltinOptions2, kind):
            operator.builtinOptions2Type, operator.builtinOptions2 = getattr(schema.BuiltinOptions2, kind), options
        elif options is not None:
            operator.builtinOptionsType, operator.builtinOptions = getattr(schema.BuiltinOptions, kind), options
        self.table.operators.append(operator)
        return list(outputs) if isinstance(out, list) else outputs[0]

    def returns(self, *outputs):
        self.table.outputs = list(outputs)
        return self

    def to_bytes(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())


def signature(key, graph, inputs, outputs):
    inputs, outputs = (
        [table("TensorMap", name=name, tensor_index=index) for name, index in side.items()]
        for side in (inputs, outputs)
    )
    return table("SignatureDef", signature_key=key, subgraph_index=graph.index, inputs=inputs, outputs=outputs)


def run_litert(model, feeds, kernels=litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES):
    return stream_litert(model, [feeds], kernels)[0]


def stream_litert(model, runs, kernels=litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES):
    """The outputs of one interpreter for each of a series of feeds, which all have the same shapes."""
    return stream(litert.Interpreter(model_content=model, experimental_op_resolver_type=kernels), runs)


def stream(interpreter, runs):
    for detail in interpreter.get_input_details():
        interpreter.resize_tensor_input(detail["index"], runs[0][detail["name"]].shape)
    interpreter.allocate_tensors()
    return [invoke(interpreter, feeds) for feeds in runs]


def delegated(model, **options):
    """LiteRT's own interpreter, with Tercel's delegate. The options have underscores for hyphens."""
    options = {name.replace("_", "-"): value for name, value in options.items()}
    delegate = litert.load_delegate(DELEGATE, options)
    return litert.Interpreter(
        model_content=model,
        experimental_delegates=[delegate],
        experimental_op_resolver_type=litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )


def check_delegate(model, runs, expected):
    """The delegate gives these outputs, and leaves to LiteRT only what it is meant to."""
    try:
        interpreter = delegated(model, disable_tflite_runtime_fallback=True)
    except RuntimeError as refusal:
        left = re.findall(r"\d+ x ([^;]*)", str(refusal))
        meant = r"LiteRT keeps|LiteRT calls|no tensor of (COMPLEX|STRING)|^(STABLEHLO_|REDUCE_WINDOW).*its options"
        assert left, refusal
        assert [reason for reason in left if not re.search(meant, reason)] == []
        interpreter = delegated(model, logging_severity="error")
    for outputs, wanted in zip(stream(interpreter, runs), expected, strict=True):
        assert_outputs(dict(enumerate(outputs)), wanted)


def invoke(interpreter, feeds):
    for detail in interpreter.get_input_details():
        interpreter.set_tensor(detail["index"], feeds[detail["name"]])
    interpreter.invoke()
    # LiteRT does not return an empty tensor.
    return [
        np.empty(detail["shape"], detail["dtype"]) if 0 in detail["shape"] else interpreter.get_tensor(detail["index"])
        for detail in interpreter.get_output_details()
    ]


def sessions(model):
    """One for each backend, with the mutators on and off."""
    return [
        tercel.Session(model, backend=backend, disabled_mutators=disabled)
        for backend in BACKENDS
        for disabled in ([], ["all"])
    ]


def assert_outputs(outputs, expected):
    for (name, actual), wanted in zip(outputs.items(), expected, strict=True):
        assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape), name
        if wanted.dtype == np.float32:
            np.testing.assert_allclose(actual, wanted, rtol=2e-5, atol=2e-5, err_msg=str(name))
        else:
            np.testing.assert_array_equal(actual, wanted, err_msg=str(name))


def check(graph, expected=None):
    """Every session gives the expected outputs, or by default LiteRT's, which the delegate must then give too."""
    model = graph.to_bytes()
    if expected is None:
        expected = run_litert(model, graph.feeds)
        check_delegate(model, [graph.feeds], [expected])
    for session in sessions(model):
        assert_outputs(session.run(graph.feeds), expected)


def shuffled_runs(graph, count=3):
    """Feeds for several runs, each with the elements of the graph's own in another order."""
    rng = np.random.default_rng(0)
    return [{name: rng.permuted(x) for name, x in graph.feeds.items()} for _ in range(count)]


def check_stream(graph, runs=None, expected=None):
    """As `check`, over a series of runs, and again after a reset."""
    model = graph.to_bytes()
    runs = runs or shuffled_runs(graph)
    if not expected:
        expected = stream_litert(model, runs)
        check_delegate(model, runs, expected)
    for session in sessions(model):
        for _ in range(2):
            for feeds, wanted in zip(runs, expected, strict=True):
                assert_outputs(session.run(feeds), wanted)
            session.reset_state()


def convolution_options(kind="Conv2DOptions", padding=SAME, stride=(1, 1), dilation=None, **fields):
    fields.update(stride_h=stride[0], stride_w=stride[1])
    if dilation:
        fields.update(dilation_h_factor=dilation[0], dilation_w_factor=dilation[1])
    return table(kind, padding=padding, **fields)


def pool_options(kernel, **fields):
    return convolution_options("Pool2DOptions", filter_height=kernel[0], filter_width=kernel[1], **fields)
