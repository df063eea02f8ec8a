"""Writes one quantized operator in both of ONNX's forms: between QDQ nodes, and as a QLinear operator."""

from dataclasses import dataclass

import numpy as np
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnx_writer import graph_model, run

MICROSOFT = "com.microsoft"


@dataclass
class Quantized:
    integers: np.ndarray
    scale: np.ndarray
    zero_point: np.ndarray
    axis: int = 1

    def arrays(self, name):
        scale, zero_point = np.asarray(self.scale, np.float32), np.asarray(self.zero_point, self.integers.dtype)
        return {name: self.integers, f"{name}_scale": scale, f"{name}_zero": zero_point}


def extreme_integers(rng, dtype, shape):
    """Random integers, half of them at the ends of their type."""
    limits = np.iinfo(dtype)
    anywhere = rng.integers(limits.min, limits.max, shape, endpoint=True)
    return np.where(rng.random(shape) < 0.5, anywhere, rng.choice([limits.min, limits.max], shape)).astype(dtype)


def random_operand(rng, dtype, shape, axis=None):
    """Its reals span a few units. With an axis, each position along that has its own scale."""
    count = () if axis is None else (shape[axis],)
    scale = rng.uniform(1, 8, count) / 2 ** np.iinfo(dtype).bits
    return Quantized(extreme_integers(rng, dtype, shape), scale, extreme_integers(rng, dtype, count), axis or 0)


def evaluate(model, feeds):
    return ReferenceEvaluator(model).run(None, feeds)


class QuantizedNode:
    """A float operator on quantized operands. The first `fed` of them are inputs; a plain array is a constant."""

    def __init__(self, op_type, *operands, fed=1, opset=21, **attributes):
        self.op_type, self.opset, self.attributes = op_type, opset, attributes
        self.operands = {f"x{index}": operand for index, operand in enumerate(operands)}
        self.quantized = {name: x for name, x in self.operands.items() if isinstance(x, Quantized)}
        self.constants = {name: x for name, x in self.operands.items() if name not in self.quantized}
        for name, operand in self.quantized.items():
            self.constants |= operand.arrays(name)
        self.feeds = {name: self.constants.pop(name) for name in list(self.quantized)[:fed]}

    def into(self, scale, zero_point):
        self.constants |= {"y_scale": np.array(scale, np.float32), "y_zero": np.array(zero_point)}
        return self

    def calibrated(self, dtype):
        """Picks an output quantization that covers most of the results, and saturates the rest."""
        [reals] = evaluate(graph_model(self.float_nodes(), self.feeds, ["real"], self.constants), self.feeds)
        low, high = 0.95 * min(reals.min(), 0), 0.95 * max(reals.max(), 0)
        scale = (high - low or 1) / (2 ** np.iinfo(dtype).bits - 1)
        return self.into(scale, dtype(np.iinfo(dtype).min + round(-low / scale)))

    def float_nodes(self):
        nodes = [
            helper.make_node("DequantizeLinear", list(x.arrays(name)), [f"{name}_real"], axis=x.axis)
            for name, x in self.quantized.items()
        ]
        inputs = [f"{name}_real" if name in self.quantized else name for name in self.operands]
        return [*nodes, helper.make_node(self.op_type, inputs, ["real"], **self.attributes)]

    def qdq(self):
        return self.model(*self.float_nodes(), helper.make_node("QuantizeLinear", ["real", "y_scale", "y_zero"], ["y"]))

    def qoperator(self):
        triples = [list(x.arrays(name)) for name, x in self.quantized.items()]
        operands, output = [name for triple in triples for name in triple], ["y_scale", "y_zero"]
        op_type, attributes = f"QLinear{self.op_type}", dict(self.attributes)
        inputs = operands + output
        match self.op_type:
            case "Conv" | "ConvTranspose":
                inputs = operands[:6] + output + operands[6:7]
            case "Gemm":
                op_type, inputs = "QGemm", [*operands, ""][:7] + output
            case "Concat":
                inputs = output + operands
            case "Where":
                inputs = ["x0", *inputs]
            case "Softmax":
                attributes["opset"] = self.opset
            case "ReduceMean":
                attributes["axes"] = self.constants["x1"].tolist()
        domain = "" if self.op_type in ("Conv", "MatMul") else MICROSOFT
        return self.model(helper.make_node(op_type, inputs, ["y"], domain=domain, **attributes))

    def model(self, *nodes):
        model = graph_model(nodes, self.feeds, ["y"], self.constants, self.opset)
        model.graph.output[0].type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(
            self.constants["y_zero"].dtype
        )
        return model


def run_on_both_backends(model, feeds):
    """The one output, whose bytes must be the same on both."""
    [on_reference], [on_cpu] = (run(model, feeds, backend=backend) for backend in ("reference", "cpu"))
    np.testing.assert_array_equal(on_cpu, on_reference, strict=True)
    return on_cpu


def assert_within_one_step(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(actual.astype(np.int64), expected.astype(np.int64), rtol=0, atol=1)
