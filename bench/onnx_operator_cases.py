"""One-node ONNX models, at the sizes and in the layouts that real models use."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from engines import Arrays
from numpy.typing import NDArray
from onnx import TensorProto, ValueInfoProto, helper, numpy_helper
from operator_cases import Drawn, Operand, describe, fed, indices, weights

MAP = (1, 64, 56, 56)
IMAGE = (1, 3, 480, 640)
PLANE = (1, 1, 480, 640)
TOKENS = (1, 197, 768)
BOXES = (1, 25200, 4)
AUDIO = (1, 64, 4001)


@dataclass(frozen=True)
class OnnxCase:
    operator: str
    operands: tuple[Operand, ...]
    attributes: dict[str, Any]
    outputs: int
    opset: int
    domain: str = ""
    suffix: str = ".onnx"

    @property
    def name(self) -> str:
        return describe(self.operator, self.operands, self.attributes)

    def build(self, random: np.random.Generator) -> tuple[bytes, Arrays]:
        names = ["" if operand is None else f"x{index}" for index, operand in enumerate(self.operands)]
        inputs, constants = {}, []
        for name, operand in zip(names, self.operands, strict=True):
            if isinstance(operand, Drawn) and not operand.is_constant:
                inputs[name] = operand.draw(random)
            elif operand is not None:
                values = operand.draw(random) if isinstance(operand, Drawn) else operand
                constants.append(numpy_helper.from_array(values, name))
        outputs = [f"y{index}" for index in range(self.outputs)]
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in inputs.items()
        ]
        node = helper.make_node(self.operator, names, outputs, domain=self.domain, **self.attributes)
        graph = helper.make_graph([node], "case", declared, [ValueInfoProto(name=name) for name in outputs], constants)
        opsets = [helper.make_opsetid("", self.opset), *([helper.make_opsetid(self.domain, 1)] if self.domain else [])]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        return model.SerializeToString(), inputs


def case(operator: str, *operands: Operand, outputs: int = 1, opset: int = 20, **attributes: Any) -> OnnxCase:
    return OnnxCase(operator, operands, attributes, outputs, opset)


def contrib(operator: str, *operands: Operand, outputs: int = 1, **attributes: Any) -> OnnxCase:
    """One of ONNX Runtime's own."""
    return OnnxCase(operator, operands, attributes, outputs, 20, "com.microsoft")


def ints(*values: int) -> NDArray[Any]:
    return np.array(values, np.int64)


def scalar(value: float, dtype: str = "float32") -> NDArray[Any]:
    return np.array(value, dtype)


def unary_cases() -> Iterator[OnnxCase]:
    anywhere = """Abs Asinh Atan Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish Identity IsInf IsNaN
        LeakyRelu Mish Neg Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Tan Tanh
        ThresholdedRelu"""
    for operator in anywhere.split():
        yield case(operator, fed(*MAP))
    for operator in ("Acos", "Asin", "Atanh", "Log", "Sqrt"):
        yield case(operator, fed(*MAP, low=0.01, high=0.99))
    yield case("Acosh", fed(*MAP, low=1, high=9))
    yield case("Not", fed(*MAP, dtype="bool"))
    yield case("BitwiseNot", fed(*MAP, dtype="int32"))
    for dtype in ("float64", "int32", "int64"):
        yield from (case(operator, fed(*MAP, dtype=dtype)) for operator in ("Abs", "Neg", "Sign"))
    for operator in ("Exp", "Sqrt", "Tanh", "Sigmoid", "Floor"):
        yield case(operator, fed(*MAP, dtype="float64", low=0))
    for dtype in ("float32", "int32", "int64", "uint8"):
        yield case("Clip", fed(*MAP, dtype=dtype), scalar(1, dtype), scalar(6, dtype))
    for dtype in ("uint8", "int8", "int32", "int64", "bool", "float16", "float64"):
        yield case("Cast", fed(*MAP, dtype=dtype), to=TensorProto.FLOAT)
        yield case("Cast", fed(*MAP, low=0, high=100), to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
    yield case("Cast", fed(*MAP, dtype="bool"), to=TensorProto.INT64)
    yield case("Cast", fed(*MAP, dtype="int64"), to=TensorProto.INT32)
    yield case("Cast", fed(*MAP, dtype="int64"), to=TensorProto.BOOL)


def binary_cases() -> Iterator[OnnxCase]:
    for operator in ("Add", "Sub", "Mul", "Div", "Max", "Min", "Equal", "Less", "GreaterOrEqual"):
        for dtype in ("float32", "float64", "int32", "int64"):
            yield case(operator, fed(*MAP, dtype=dtype), fed(*MAP, dtype=dtype))
        yield case(operator, fed(*MAP), scalar(0.5))
    for operator in ("Add", "Mul", "Greater", "LessOrEqual"):
        yield case(operator, fed(*MAP), fed(1, 64, 1, 1))
        yield case(operator, fed(1, 480, 640, 3), fed(3))
        yield case(operator, fed(*BOXES), fed(1, 25200, 1))
        yield case(operator, fed(500, 1, 2), fed(1, 500, 2))
    yield case("Add", fed(*IMAGE, dtype="uint8"), fed(*IMAGE, dtype="uint8"))
    yield case("Div", fed(*MAP, dtype="int64"), scalar(7, "int64"))
    for exponent in (2, 3, 0.5, -0.5, 2.2, -0.75):
        yield case("Pow", fed(*MAP, low=0.1), scalar(exponent))
    yield case("Pow", fed(*MAP, low=0.1), fed(*MAP))
    yield case("Pow", scalar(10), fed(*MAP))
    yield case("Mod", fed(*MAP, dtype="int64"), scalar(7, "int64"))
    yield case("Mod", fed(*MAP), scalar(0.3), fmod=1)
    yield case("PRelu", fed(*MAP), weights(64, 1, 1))
    yield from (case(operator, fed(*MAP), fed(*MAP), fed(*MAP)) for operator in ("Sum", "Mean"))
    for operator in ("And", "Or", "Xor"):
        yield case(operator, fed(*IMAGE, dtype="bool"), fed(*IMAGE, dtype="bool"))
    for operator in ("BitwiseAnd", "BitwiseOr", "BitwiseXor"):
        yield case(operator, fed(*MAP, dtype="int32"), fed(*MAP, dtype="int32"))
    yield case("BitShift", fed(*MAP, dtype="uint8"), scalar(2, "uint8"), direction="RIGHT")
    yield case("Where", fed(*MAP, dtype="bool"), fed(*MAP), fed(*MAP))
    yield case("Where", fed(1, 1, 128, 128, dtype="bool"), fed(1, 12, 128, 128), scalar(-1e4))


def reduction_cases() -> Iterator[OnnxCase]:
    layouts = [(MAP, (1,)), (MAP, (2, 3)), (TOKENS, (2,)), (TOKENS, (1,)), (BOXES, (2,)), (BOXES, (1,)), (IMAGE, (1,))]
    for shape, axes in [*layouts, ((8, 64, 28, 28), (0, 2, 3)), (MAP, (0, 1, 2, 3))]:
        yield from (case(f"Reduce{kind}", fed(*shape), ints(*axes)) for kind in ("Sum", "Mean", "Max", "L2"))
    for kind in ("Min", "Prod", "L1", "SumSquare", "LogSum", "LogSumExp"):
        yield case(f"Reduce{kind}", fed(*TOKENS, low=0.9, high=1.1), ints(2))
    for axis in (1, 3):
        for dtype in ("int32", "int64", "float64"):
            yield from (case(f"Reduce{kind}", fed(*MAP, dtype=dtype), ints(axis)) for kind in ("Sum", "Max"))
        yield from (case("ReduceMax", fed(*MAP, dtype=dtype), ints(axis)) for dtype in ("bool", "uint8"))
    for shape, axis in [((1, 21, 257, 257), 1), ((1, 8400, 80), 2), ((1, 50257), 1), ((1, 25200, 2), 2)]:
        yield from (case(kind, fed(*shape), axis=axis) for kind in ("ArgMax", "ArgMin", "Softmax", "LogSoftmax"))
    yield case("ArgMax", fed(1, 257, 257, 21, dtype="uint8"), axis=3)
    yield case("Softmax", fed(1, 12, 197, 197), axis=3)
    yield case("Softmax", fed(1, 16, 4, 8400), axis=1)
    yield case("Hardmax", fed(1, 8400, 80))
    for dtype in ("float32", "int64"):
        yield from (case("CumSum", fed(3000, 64, dtype=dtype), scalar(axis, "int64")) for axis in (0, 1))
    yield case("CumSum", fed(1, 200000, 1), scalar(1, "int64"))
    for shape, count in [((1, 50257), 50), ((1, 24000), 300), ((1024, 1024), 20), ((1, 20000), 20000), ((4096, 8), 2)]:
        yield case("TopK", fed(*shape), ints(count), outputs=2)
    yield case("TopK", fed(1, 80, 8400), ints(1), axis=1, outputs=2)
    yield case("Unique", indices(50000, below=1000), outputs=4)
    yield case("NonZero", fed(*PLANE, dtype="bool"))
    yield case("NonZero", fed(*MAP, dtype="float32"))
    yield case("Compress", fed(25200, 85), fed(25200, dtype="bool"), axis=0)
    boxes, scores = fed(1, 8400, 4, low=10, high=200), fed(1, 4, 8400, low=0, high=1)
    yield case("NonMaxSuppression", boxes, scores, ints(100), scalar(0.5), scalar(0.9), center_point_box=1)


def normalization_cases() -> Iterator[OnnxCase]:
    for shape in (MAP, AUDIO, IMAGE):
        factor = weights(shape[1], low=0.5, high=1)
        yield case("BatchNormalization", fed(*shape), factor, factor, factor, factor)
        yield case("InstanceNormalization", fed(*shape), factor, factor)
    yield case("GroupNormalization", fed(*MAP), weights(64), weights(64), num_groups=32, opset=21)
    for shape in (TOKENS, (1, 3136, 96), (1, 16384, 8)):
        yield case("LayerNormalization", fed(*shape), weights(shape[2]), weights(shape[2]))
    yield case("RMSNormalization", fed(*TOKENS), weights(768), opset=23)
    yield from (case("LpNormalization", fed(*MAP), axis=axis) for axis in (1, 3))
    yield case("MeanVarianceNormalization", fed(*MAP))
    yield case("LRN", fed(*MAP), size=5)
    yield case("SoftmaxCrossEntropyLoss", fed(128, 1000), indices(128, below=1000))


def pooling_cases() -> Iterator[OnnxCase]:
    windows = [(MAP, 2, 2), (MAP, 3, 2), (MAP, 3, 1), ((1, 256, 20, 20), 13, 1), ((1, 17, 128, 128), 3, 1)]
    for shape, size, stride in [*windows, (IMAGE, 2, 2), (PLANE, 2, 2), (PLANE, 3, 1), (PLANE, 9, 1), (PLANE, 32, 32)]:
        window: dict[str, Any] = {
            "kernel_shape": [size] * 2,
            "strides": [stride] * 2,
            "pads": [size // 2 * (size % 2)] * 4,
        }
        yield from (case(kind, fed(*shape), **window) for kind in ("MaxPool", "AveragePool"))
    for kind in ("MaxPool", "AveragePool"):
        yield case(kind, fed(*AUDIO), kernel_shape=[3], strides=[3])
        yield case(kind, fed(1, 7, 9600), kernel_shape=[25], pads=[12, 12])
        yield case(kind, fed(1, 16, 16, 56, 56), kernel_shape=[2, 2, 2], strides=[2, 2, 2])
    yield case("MaxPool", fed(*MAP), kernel_shape=[2, 2], strides=[2, 2], outputs=2)
    yield case("MaxPool", fed(*MAP, dtype="uint8"), kernel_shape=[3, 3], strides=[2, 2])
    yield case("LpPool", fed(*MAP), kernel_shape=[3, 3], strides=[2, 2])
    for kind in ("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"):
        yield from (case(kind, fed(*shape)) for shape in (MAP, (1, 2048, 7, 7)))


def movement_cases() -> Iterator[OnnxCase]:
    orders = [(MAP, [0, 2, 3, 1]), (IMAGE, [0, 2, 3, 1]), ((1, 480, 640, 3), [0, 3, 1, 2]), ((1, 84, 8400), [0, 2, 1])]
    for shape, order in [*orders, ((1, 197, 12, 64), [0, 2, 1, 3]), ((1, 3, 2, 2, 160, 160), [0, 1, 4, 2, 5, 3])]:
        yield from (case("Transpose", fed(*shape, dtype=dtype), perm=order) for dtype in ("float32", "uint8", "int64"))
    yield case("Concat", fed(*MAP), fed(*MAP), axis=1)
    yield from (case("Concat", fed(1, 25200, width), fed(1, 25200, width), axis=2) for width in (1, 2))
    yield case("Split", fed(1, 197, 2304), axis=2, num_outputs=3, outputs=3)
    yield case("Split", fed(*BOXES), axis=2, num_outputs=4, outputs=4)
    yield case("Slice", fed(*IMAGE), ints(0, 1), ints(480, 640), ints(2, 3), ints(2, 2))
    yield case("Slice", fed(*IMAGE), ints(-1), ints(-999), ints(3), ints(-1))
    yield case("Slice", fed(1, 480, 640, 3, dtype="uint8"), ints(-1), ints(-4), ints(3), ints(-1))
    yield case("Slice", fed(1, 25200, 85), ints(0), ints(4), ints(2))
    for mode in ("constant", "reflect", "edge", "wrap"):
        yield from (case("Pad", fed(*shape), ints(0, 0, 3, 3, 0, 0, 3, 3), mode=mode) for shape in (MAP, IMAGE))
    yield case("Tile", fed(1, 64, 1, 1), ints(1, 1, 56, 56))
    yield case("Tile", fed(25200, 1), ints(1, 4))
    yield case("Expand", fed(1, 1, 1, 512), ints(1, 1, 512, 512))
    yield case("Expand", fed(25200, 1), ints(25200, 4))
    yield case("Reshape", fed(*MAP), ints(1, -1))
    yield from (case("DepthToSpace", fed(1, 48, 90, 160), blocksize=4, mode=mode) for mode in ("DCR", "CRD"))
    yield case("SpaceToDepth", fed(*IMAGE), blocksize=2)
    yield case("Trilu", fed(4, 256, 256))
    yield case("OneHot", indices(512, below=256), ints(256), np.array([0, 1], np.float32))
    yield case("ReverseSequence", fed(100, 8, 256), indices(8, below=100))
    yield case("Col2Im", fed(1, 144, 3136), ints(56, 56), ints(3, 3), pads=[1] * 4)


def indexing_cases() -> Iterator[OnnxCase]:
    yield case("Gather", weights(8000, 384), indices(1, 512, below=8000))
    yield case("Gather", fed(100000), indices(100000, below=100000))
    yield case("Gather", fed(25200, 4), scalar(2, "int64"), axis=1)
    yield case("Gather", fed(*MAP), indices(56, below=56), axis=3)
    yield case("Gather", fed(1, 480, 640, 3), ints(2, 1, 0), axis=3)
    for axis in (0, 1):
        yield case("GatherElements", fed(512, 512), indices(512, 512, below=512), axis=axis)
        for reduction in ("none", "add"):
            places = indices(512, 512, below=512)
            yield case("ScatterElements", fed(512, 512), places, fed(512, 512), axis=axis, reduction=reduction)
    yield case("GatherND", fed(200, 200, 64), indices(5000, 2, below=200))
    yield case("GatherND", fed(480, 640), indices(50000, 2, below=480))
    yield case("ScatterND", fed(20000, 64), indices(5000, 1, below=20000, distinct=True), fed(5000, 64))
    yield case("ScatterND", fed(480, 640), indices(50000, 2, below=480), fed(50000), reduction="add")


def sampling_cases() -> Iterator[OnnxCase]:
    for mode in ("nearest", "linear", "cubic"):
        for shape, size in [((1, 64, 28, 28), (56, 56)), (IMAGE, (224, 224)), ((1, 1, 160, 160), (480, 640))]:
            yield case("Resize", fed(*shape), None, None, ints(*shape[:2], *size), mode=mode)
    yield case("Resize", fed(*IMAGE), None, None, ints(1, 3, 224, 224), mode="linear", antialias=1)
    for mode in ("nearest", "linear"):
        yield case("Resize", fed(1, 480, 640, 3, dtype="uint8"), None, None, ints(1, 224, 224, 3), mode=mode)
        yield case("Resize", fed(1, 9, 300), None, None, ints(1, 9, 30000), mode=mode)
        for shape, points in [(MAP, (56, 56)), (IMAGE, (224, 224)), ((8, 32, 40, 40), (300, 4))]:
            yield case("GridSample", fed(*shape), fed(shape[0], *points, 2, low=-1, high=1), mode=mode)
    corners = Drawn((100, 4), low=0, high=56, is_sorted=True)
    yield case("RoiAlign", fed(*MAP), corners, indices(100, below=1), output_height=7, output_width=7, sampling_ratio=2)
    yield case("AffineGrid", fed(1, 2, 3), ints(1, 3, 224, 224))


def product_cases() -> Iterator[OnnxCase]:
    for rows in (1, 4, 197):
        yield from (case("MatMul", fed(rows, 768), right(768, 768)) for right in (weights, fed))
        yield case("Gemm", fed(rows, 768), fed(768, 768), fed(768), transB=1)
        yield case("MatMulInteger", fed(rows, 768, dtype="uint8"), fed(768, 768, dtype="int8"))
    for left, right in [((12, 197, 64), (12, 64, 197)), ((4096, 3, 3), (4096, 3, 3)), ((50000, 4), (4, 4))]:
        yield case("MatMul", fed(*left), fed(*right))
    yield case("MatMul", fed(2048, 768), fed(768, 1))
    yield case("MatMul", weights(80, 201), fed(1, 201, 3000))
    for dtype in ("float64", "int32", "int64"):
        yield case("MatMul", fed(256, 256, dtype=dtype), fed(256, 256, dtype=dtype))
    yield case("Einsum", fed(1, 100, 256), fed(1, 256, 40, 40), equation="bqc,bchw->bqhw")
    yield case("Einsum", fed(2048, 64), fed(2048, 64), equation="nd,nd->n")
    yield case("Det", fed(4096, 3, 3))
    heads = fed(1, 12, 197, 64)
    yield case("Attention", heads, heads, heads, opset=23)
    yield case("RotaryEmbedding", heads, fed(1, 197, 32), fed(1, 197, 32), opset=23)


def convolution_cases() -> Iterator[OnnxCase]:
    layers: list[tuple[tuple[int, ...], int, int, int, int]]  # The input; outputs, size, stride and groups.
    layers = [(MAP, 64, 1, 1, 1), (MAP, 64, 3, 1, 1), (MAP, 64, 3, 2, 1), (MAP, 64, 5, 1, 1), (MAP, 1, 3, 1, 1)]
    layers += [(MAP, 3, 9, 1, 1), (MAP, 64, 3, 1, 64), (MAP, 64, 13, 1, 64), (MAP, 64, 3, 1, 8), (IMAGE, 16, 3, 2, 1)]
    layers += [(IMAGE, 3, 5, 1, 3), (IMAGE, 1, 1, 1, 1), (PLANE, 1, 3, 1, 1), (PLANE, 2, 11, 1, 1), (PLANE, 8, 3, 1, 1)]
    layers += [(AUDIO, 64, 3, 1, 1), (AUDIO, 64, 11, 1, 1), (AUDIO, 64, 31, 1, 64), (AUDIO, 1, 7, 1, 1)]
    layers += [((1, 1, 48000), 258, 255, 128, 1), ((1, 1, 48000), 1, 63, 1, 1), ((1, 16, 8, 28, 28), 32, 3, 1, 1)]
    for shape, outputs, size, stride, groups in layers:
        rank = len(shape) - 2
        filters = weights(outputs, shape[1] // groups, *[size] * rank)
        yield case("Conv", fed(*shape), filters, strides=[stride] * rank, pads=[size // 2] * 2 * rank, group=groups)
    yield case("Conv", fed(1, 256, 31, 31), fed(256, 1, 7, 7), group=256)
    transposed = [(MAP, 32, 2, 2, 1), (MAP, 3, 4, 2, 1), (MAP, 64, 4, 2, 64), ((1, 128, 400), 64, 16, 8, 1)]
    for shape, outputs, size, stride, groups in [*transposed, ((1, 514, 200), 1, 512, 128, 1)]:
        rank = len(shape) - 2
        filters = weights(shape[1], outputs // groups, *[size] * rank)
        yield case("ConvTranspose", fed(*shape), filters, strides=[stride] * rank, group=groups)
    yield case("DeformConv", fed(1, 64, 28, 28), weights(64, 64, 3, 3), fed(1, 18, 28, 28), pads=[1] * 4)


def quantized_cases() -> Iterator[OnnxCase]:
    step, middle, zero = scalar(0.02), scalar(128, "uint8"), scalar(0, "int8")
    for dtype in ("uint8", "int8", "int16"):
        yield case("QuantizeLinear", fed(*MAP), step, scalar(3, dtype), opset=21)
        yield case("DequantizeLinear", fed(*MAP, dtype=dtype), step, scalar(3, dtype), opset=21)
    steps, zeros = weights(64, low=0.01), np.zeros(64, np.int8)
    yield case("QuantizeLinear", fed(*MAP), steps, zeros)
    yield case("DequantizeLinear", fed(*MAP, dtype="int8"), steps, zeros)
    yield case("DynamicQuantizeLinear", fed(*MAP), outputs=3)
    filters = weights(64, 64, 3, 3, dtype="int8", low=-60, high=60)
    yield case("ConvInteger", fed(*MAP, dtype="uint8"), filters, middle)
    yield case("QLinearConv", fed(*MAP, dtype="uint8"), step, middle, filters, step, zero, scalar(1), middle)
    matrix = weights(768, 768, dtype="int8", low=-60, high=60)
    yield case("QLinearMatMul", fed(*TOKENS, dtype="uint8"), step, middle, matrix, step, zero, scalar(1), middle)


def sequence_cases() -> Iterator[OnnxCase]:
    for operator, gates in (("LSTM", 4), ("GRU", 3), ("RNN", 1)):
        for steps, batch, units, directions in [(100, 1, 128, 1), (100, 1, 32, 2), (50, 16, 256, 2), (1, 1, 512, 1)]:
            matrix = weights(directions, gates * units, units, low=-0.05, high=0.05)
            direction = "forward" if directions == 1 else "bidirectional"
            yield case(operator, fed(steps, batch, units), matrix, matrix, hidden_size=units, direction=direction)
    for length in (16, 400, 512, 1009):
        yield case("DFT", fed(100, length, 1), onesided=1)
    yield case("DFT", fed(1, 65536, 2), inverse=1)
    yield case("STFT", fed(1, 160000, 1), scalar(160, "int64"), weights(400))
    yield from (case(operator, fed(*MAP)) for operator in ("RandomNormalLike", "RandomUniformLike"))


def rarer_cases() -> Iterator[OnnxCase]:
    yield case("Swish", fed(*MAP), opset=24)
    yield case("Dropout", fed(*MAP))
    yield case("CastLike", fed(*MAP, dtype="uint8"), scalar(0))
    yield case("CenterCropPad", fed(*IMAGE), ints(224, 700), axes=[2, 3])
    yield case("Upsample", fed(1, 64, 28, 28), np.array([1, 1, 2, 2], np.float32), opset=9)
    yield case("CumProd", fed(3000, 64, low=0.99, high=1.01), scalar(0, "int64"), opset=26)
    yield case("EyeLike", fed(512, 512))
    yield case("NegativeLogLikelihoodLoss", fed(1, 21, 128, 128), indices(1, 128, 128, below=21))
    regions = np.array([[0, 2 + shift, 3, 30 + shift, 40] for shift in range(20)], np.float32)
    yield case("MaxRoiPool", fed(*MAP), regions, pooled_shape=[7, 7])
    places = indices(1, 64, 28, 28, below=64 * 56 * 56, distinct=True)
    yield case("MaxUnpool", fed(1, 64, 28, 28), places, kernel_shape=[2, 2], strides=[2, 2])
    yield case("TensorScatter", fed(1, 8, 512, 64), fed(1, 8, 1, 64), ints(100), opset=24)
    yield case("SimplifiedLayerNormalization", fed(*TOKENS), weights(768))


def contrib_cases() -> Iterator[OnnxCase]:
    tokens, row, matrix = fed(*TOKENS), weights(768), weights(768, 768)
    yield from (contrib(operator, tokens, row) for operator in ("BiasGelu", "FastGelu"))
    yield contrib("QuickGelu", tokens)
    yield contrib("SkipLayerNormalization", tokens, tokens, row, row)
    yield contrib("SkipSimplifiedLayerNormalization", tokens, tokens, row)
    yield contrib("FusedMatMul", tokens, matrix, alpha=0.5)
    yield contrib("FusedGemm", fed(197, 768), matrix, row, activation="Relu")
    yield contrib("FusedConv", fed(*MAP), weights(64, 64, 3, 3), activation="Relu")
    yield contrib("MultiHeadAttention", tokens, tokens, tokens, num_heads=12)
    words = indices(1, 128, below=8000, dtype="int32")
    yield contrib(
        "EmbedLayerNormalization", words, None, weights(8000, 768), weights(512, 768), None, row, row, outputs=2
    )

    step, middle, zero = scalar(0.02), scalar(128, "uint8"), scalar(0, "int8")
    bytes_matrix = weights(768, 768, dtype="int8", low=-60, high=60)
    x = (fed(*MAP, dtype="uint8"), step, middle)
    yield from (contrib(f"QLinear{kind}", *x, *x, scalar(0.05), middle) for kind in ("Add", "Mul"))
    yield from (contrib(f"QLinear{kind}", *x, step, middle) for kind in ("Sigmoid", "LeakyRelu", "GlobalAveragePool"))
    yield contrib("QLinearAveragePool", *x, step, middle, kernel_shape=[3, 3], strides=[2, 2])
    yield contrib("QLinearSoftmax", *x, scalar(1 / 256), scalar(0, "uint8"), axis=-1, opset=13)
    yield contrib("QLinearConcat", scalar(0.03), middle, *x, *x, axis=1)
    yield contrib("QLinearWhere", fed(*MAP, dtype="bool"), *x, *x, scalar(0.03), middle)
    yield contrib("NhwcMaxPool", fed(1, 56, 56, 64, dtype="uint8"), kernel_shape=[3, 3], strides=[2, 2])
    for rows in (1, 197):
        left = fed(rows, 768, dtype="uint8")
        yield contrib("QGemm", left, step, middle, bytes_matrix, step, zero, None, scalar(1), middle)
        yield contrib("MatMulIntegerToFloat", left, bytes_matrix, step, step, middle)
        yield contrib("DynamicQuantizeMatMul", fed(rows, 768), bytes_matrix, step)
        nibbles, scales = weights(768, 24, 16, dtype="uint8", low=0, high=256), weights(768 * 24, low=0.01)
        yield contrib("MatMulNBits", fed(rows, 768), nibbles, scales, K=768, N=768, bits=4, block_size=32)


def onnx_cases() -> list[OnnxCase]:
    families = [unary_cases, binary_cases, reduction_cases, normalization_cases, pooling_cases, movement_cases]
    families += [indexing_cases, sampling_cases, product_cases, convolution_cases, quantized_cases, sequence_cases]
    families += [rarer_cases, contrib_cases]
    return [each for family in families for each in family()]
