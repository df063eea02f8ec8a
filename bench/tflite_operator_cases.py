"""One-operator TFLite models, in float32 and quantized."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from engines import Arrays
from numpy.typing import NDArray
from operator_cases import Drawn, Operand, describe, fed, indices, weights

MAP = (1, 56, 56, 64)
IMAGE = (1, 480, 640, 3)
PLANE = (1, 480, 640, 1)
CLASSES = (1, 257, 257, 21)
TYPES = ("float32", "int8", "int16")


@dataclass(frozen=True)
class TfliteCase:
    operator: str
    operands: tuple[Operand, ...]
    outputs: tuple[Drawn, ...]
    table: str
    """The name of its options in the schema, if it has any."""
    options: dict[str, Any]
    suffix: str = ".tflite"

    @property
    def name(self) -> str:
        return describe(self.operator, self.operands, self.options)

    def build(self, random: np.random.Generator) -> tuple[bytes, Arrays]:
        graph, buffers, inputs = schema.SubGraphT(tensors=[], inputs=[]), [schema.BufferT()], {}

        def add(operand: Drawn | NDArray[Any], is_output: bool = False) -> int:
            index = len(graph.tensors)
            kind = getattr(schema.TensorType, str(operand.dtype).upper())
            tensor = schema.TensorT(name=f"t{index}", type=kind, shape=list(operand.shape))
            graph.tensors.append(tensor)
            if isinstance(operand, Drawn) and operand.scale:
                is_probability = is_output and operand.dtype == "int8" and operand.low == 0
                zero_point = -128 if is_probability else 0
                tensor.quantization = schema.QuantizationParametersT(scale=[operand.scale], zeroPoint=[zero_point])
            if is_output:
                return index
            values = operand.draw(random) if isinstance(operand, Drawn) else operand
            if isinstance(operand, Drawn) and not operand.is_constant:
                graph.inputs.append(index)
                inputs[tensor.name] = values
            else:
                tensor.buffer = len(buffers)
                buffers.append(schema.BufferT(data=values.ravel().view(np.uint8)))
            return index

        operands = [-1 if operand is None else add(operand) for operand in self.operands]
        graph.outputs = [add(output, is_output=True) for output in self.outputs]
        operator = schema.OperatorT(inputs=operands, outputs=graph.outputs)
        if self.table:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{self.table}Options")
            operator.builtinOptions = getattr(schema, f"{self.table}OptionsT")(**self.options)
        graph.operators = [operator]
        number = getattr(schema.BuiltinOperator, self.operator)
        version = 2 if self.operator == "BROADCAST_TO" else 1  # LiteRT has no first version of it.
        code = schema.OperatorCodeT(builtinCode=number, deprecatedBuiltinCode=min(number, 127), version=version)
        model = schema.ModelT(version=3, operatorCodes=[code], subgraphs=[graph], buffers=buffers)
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output()), inputs


def case(
    operator: str, operands: list[Operand], output: Drawn | list[Drawn], table: str = "", **options: Any
) -> TfliteCase:
    return TfliteCase(
        operator, tuple(operands), tuple(output) if isinstance(output, list) else (output,), table, options
    )


def ints(*values: Any) -> NDArray[Any]:
    return np.array(values, np.int32)


def reals(dtype: str, *shape: int, size: float = 2) -> Drawn:
    """Numbers up to `size`, which are quantized if the type is an integer."""
    if dtype == "float32":
        return fed(*shape, low=-size, high=size)
    steps = 2 ** (8 * np.dtype(dtype).itemsize - 1)
    return Drawn(shape, dtype, 1 - steps, steps, scale=size / steps)


def probabilities(dtype: str, *shape: int) -> Drawn:
    return replace(reals(dtype, *shape, size=0.5 if dtype == "int8" else 1), low=0)


def elementwise_cases() -> Iterator[TfliteCase]:
    x, positive = fed(*MAP), fed(*MAP, low=0.1)
    for operator in ("CEIL", "COS", "ELU", "EXP", "FLOOR", "NEG", "ROUND", "SIGN", "SIN", "SQUARE"):
        yield case(operator, [x], x)
    yield from (case(operator, [positive], x) for operator in ("LOG", "RSQRT", "SQRT"))
    yield from (case(operator, [positive, positive], x) for operator in ("ATAN2", "FLOOR_DIV", "FLOOR_MOD", "POW"))
    yield case("DIV", [x, positive], x, "Div")
    yield case("SELECT_V2", [fed(*MAP, dtype="bool"), x, x], x)
    yield case("PRELU", [x, weights(1, 1, 64)], x)
    yield case("CAST", [fed(*IMAGE, dtype="uint8")], fed(*IMAGE))
    for dtype in TYPES:
        x, wide = reals(dtype, *MAP), reals(dtype, *MAP, size=4)
        yield from (case(operator, [x], x) for operator in ("ABS", "RELU", "RELU6"))
        yield case("LOGISTIC", [x], probabilities(dtype, *MAP))
        yield case("TANH", [x], reals(dtype, *MAP, size=1))
        yield case("LEAKY_RELU", [x], x, "LeakyRelu", alpha=0.25)
        others = (x, reals(dtype, 1, 1, 1, 64))
        for operator, options in (("ADD", {"potScaleInt16": False}), ("SUB", {"potScaleInt16": False}), ("MUL", {})):
            yield from (case(operator, [x, y], wide, operator.title(), **options) for y in others)
        yield from (case(operator, [x, x], x) for operator in ("MAXIMUM", "MINIMUM"))
        if dtype != "int16":
            yield case("HARD_SWISH", [x], x)
            yield case("GELU", [x], x, "Gelu")
            yield case("GREATER", [x, x], fed(*MAP, dtype="bool"))
            yield case("SQUARED_DIFFERENCE", [x, x], reals(dtype, *MAP, size=16))
        if dtype != "float32":
            yield from (case("QUANTIZE", [source], wide) for source in (fed(*MAP), x))
            yield case("DEQUANTIZE", [x], fed(*MAP))


def reduction_cases() -> Iterator[TfliteCase]:
    for dtype in TYPES:
        x = reals(dtype, *MAP)
        for operator, size in (("MEAN", 2), ("SUM", 256), ("REDUCE_MAX", 2)):
            yield case(operator, [x, ints(1, 2)], reals(dtype, 1, 64, size=size), "Reducer")
            yield case(operator, [x, ints(3)], reals(dtype, 1, 56, 56, size=size), "Reducer")
        for shape in (CLASSES, (1, 128, 1000), (1, 25200, 2)):
            yield case("SOFTMAX", [reals(dtype, *shape)], probabilities(dtype, *shape), "Softmax", beta=1.0)
        for shape, size, stride in [(MAP, 3, 2), (MAP, 2, 2), (IMAGE, 2, 2), (PLANE, 5, 1), ((1, 96, 96, 17), 3, 1)]:
            output = reals(dtype, 1, shape[1] // stride, shape[2] // stride, shape[3])
            window = {"filterWidth": size, "filterHeight": size, "strideW": stride, "strideH": stride}
            for operator in ("MAX_POOL_2D", "AVERAGE_POOL_2D"):
                yield case(operator, [reals(dtype, *shape)], output, "Pool2D", **window)
    for dtype in TYPES[:2]:
        best = fed(*CLASSES[:3], dtype="int32")
        yield case("ARG_MAX", [reals(dtype, *CLASSES), ints(3)], best, "ArgMax", outputType=schema.TensorType.INT32)
        yield case("L2_NORMALIZATION", [reals(dtype, *MAP)], reals(dtype, *MAP, size=1), "L2Norm")
    for operator in ("REDUCE_ANY", "REDUCE_ALL"):
        yield case(operator, [fed(*MAP, dtype="bool"), ints(3)], fed(1, 56, 56, dtype="bool"), "Reducer")
    yield case("CUMSUM", [fed(*MAP), np.array(1, np.int32)], fed(*MAP), "Cumsum")


def movement_cases() -> Iterator[TfliteCase]:
    for dtype in TYPES[:2]:
        x, image = reals(dtype, *MAP), reals(dtype, *IMAGE)
        border = ints([0, 0], [2, 2], [2, 2], [0, 0])
        for source in (x, image):
            _, height, width, channels = source.shape
            padded = reals(dtype, 1, height + 4, width + 4, channels)
            yield case("PAD", [source, border], padded)
            yield case("MIRROR_PAD", [source, border], padded, "MirrorPad")
            yield case("TRANSPOSE", [source, ints(0, 3, 1, 2)], reals(dtype, 1, channels, height, width))
            joined = reals(dtype, 1, height, width, 2 * channels)
            yield case("CONCATENATION", [source, source], joined, "Concatenation", axis=3)
            folded = reals(dtype, 1, height // 2, width // 2, 4 * channels)
            yield case("SPACE_TO_DEPTH", [source], folded, "SpaceToDepth", blockSize=2)
            yield case("DEPTH_TO_SPACE", [folded], source, "DepthToSpace", blockSize=2)
            halved = reals(dtype, 1, height // 2, width // 2, channels)
            steps = [ints(0, 0, 0, 0), ints(*source.shape), ints(1, 2, 2, 1)]
            yield case("STRIDED_SLICE", [source, *steps], halved, "StridedSlice")
            for operator, table in (("BILINEAR", "Bilinear"), ("NEAREST_NEIGHBOR", "NearestNeighbor")):
                yield case(f"RESIZE_{operator}", [halved, ints(height, width)], source, f"Resize{table}")
        yield case("REVERSE_V2", [image, ints(3)], image)
        yield case("TILE", [reals(dtype, *PLANE), ints(1, 1, 1, 3)], image)
        yield case("SPACE_TO_BATCH_ND", [x, ints(2, 2), ints([0, 0], [0, 0])], reals(dtype, 4, 28, 28, 64))
        places = indices(5000, below=25200, dtype="int32")
        yield case("GATHER", [reals(dtype, 25200, 4), places], reals(dtype, 5000, 4), "Gather")


def layer_cases() -> Iterator[TfliteCase]:
    for dtype in TYPES:

        def operands(x: Drawn, outputs: int, *shape: int) -> list[Operand]:
            filters = replace(reals("int8" if x.scale else "float32", *shape, size=0.125), is_constant=True)
            bias_type = {"int8": "int32", "int16": "int64"}.get(x.dtype, x.dtype)
            return [
                x,
                filters,
                replace(weights(outputs, dtype=bias_type, low=0, high=1), scale=x.scale * filters.scale),
            ]

        layers = [(MAP, 64, 1, 1), (MAP, 64, 3, 1), (IMAGE, 16, 3, 2), (PLANE, 1, 3, 1), ((1, 25, 5, 64), 64, 1, 1)]
        for shape, outputs, size, stride in layers:
            x = reals(dtype, *shape)
            y = reals(dtype, 1, shape[1] // stride, shape[2] // stride, outputs, size=16)
            strides = {"strideW": stride, "strideH": stride}
            yield case("CONV_2D", operands(x, outputs, outputs, size, size, shape[3]), y, "Conv2D", **strides)
        for shape, size in [(MAP, 3), (MAP, 5), (IMAGE, 3), ((1, 25, 5, 64), 3)]:
            x, y = reals(dtype, *shape), reals(dtype, *shape, size=4)
            options = {"strideW": 1, "strideH": 1, "depthMultiplier": 1}
            layer = operands(x, shape[3], 1, size, size, shape[3])
            yield case("DEPTHWISE_CONV_2D", layer, y, "DepthwiseConv2D", **options)
        for rows in (1, 128):
            layer = operands(reals(dtype, rows, 1024), 1024, 1024, 1024)
            yield case("FULLY_CONNECTED", layer, reals(dtype, rows, 1024, size=16), "FullyConnected")
        for rows, depth, columns in [(197, 64, 197), (1, 64, 1024)]:
            factors: list[Operand] = [reals(dtype, 12, rows, depth), reals(dtype, 12, depth, columns)]
            yield case("BATCH_MATMUL", factors, reals(dtype, 12, rows, columns, size=64), "BatchMatMul")
        source, filters, _ = operands(reals(dtype, *MAP), 32, 32, 2, 2, 64)
        y = reals(dtype, 1, 112, 112, 32, size=8)
        yield case("TRANSPOSE_CONV", [ints(*y.shape), filters, source], y, "TransposeConv", strideW=2, strideH=2)


def rarer_cases() -> Iterator[TfliteCase]:
    x, mask, words = fed(*MAP), fed(*MAP, dtype="bool"), fed(*MAP, dtype="int32")
    yield from (case(operator, [x], x) for operator in ("RELU_0_TO_1", "RELU_N1_TO_1", "ZEROS_LIKE", "LOG_SOFTMAX"))
    yield from (case(kind, [x, x], mask) for kind in ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER_EQUAL"))
    yield from (case(operator, [mask, mask], mask) for operator in ("LOGICAL_AND", "LOGICAL_OR"))
    yield case("LOGICAL_NOT", [mask], mask)
    yield case("BITWISE_XOR", [words, words], words)
    yield case("RIGHT_SHIFT", [words, ints(3)], words)
    yield case("ADD_N", [x, x, x], x)
    yield case("SELECT", [mask, x, x], x)
    yield case("FAKE_QUANT", [x], x, "FakeQuant", min=-1.0, max=1.0, numBits=8)
    yield case("BUCKETIZE", [x], words, "Bucketize", boundaries=[-1.0, -0.5, 0.0, 0.5, 1.0])
    yield case(
        "LOCAL_RESPONSE_NORMALIZATION", [x], x, "LocalResponseNormalization", radius=2, bias=1, alpha=1, beta=0.75
    )
    window = {"filterWidth": 2, "filterHeight": 2, "strideW": 2, "strideH": 2}
    yield case("L2_POOL_2D", [x], fed(1, 28, 28, 64), "Pool2D", **window)
    for operator in ("REDUCE_MIN", "REDUCE_PROD"):
        yield case(operator, [fed(*MAP, low=0.9, high=1.1), ints(3)], fed(1, 56, 56), "Reducer")
    positions = fed(*CLASSES[:3], dtype="int32")
    yield case("ARG_MIN", [fed(*CLASSES), ints(3)], positions, "ArgMin", outputType=schema.TensorType.INT32)
    yield case("TOPK_V2", [fed(1, 24000), np.array(100, np.int32)], [fed(1, 100), fed(1, 100, dtype="int32")])

    column, boxes = fed(25200), fed(25200, 4)
    yield case("PACK", [column] * 4, boxes, "Pack", valuesCount=4, axis=1)
    yield case("UNPACK", [boxes], [column] * 4, "Unpack", num=4, axis=1)
    yield case("SPLIT", [np.array(3, np.int32), x], [fed(1, 56, 56, 32)] * 2, "Split", numSplits=2)
    yield case("SLICE", [fed(25200, 85), ints(0, 0), ints(25200, 4)], boxes)
    yield case("BROADCAST_TO", [fed(1, 1, 1, 64), ints(*MAP)], x)
    yield case("BATCH_TO_SPACE_ND", [fed(4, 28, 28, 64), ints(2, 2), ints([0, 0], [0, 0])], x)
    yield case("PADV2", [x, ints([0, 0], [1, 1], [1, 1], [0, 0]), np.ones(1, np.float32)], fed(1, 58, 58, 64))
    yield case("DYNAMIC_UPDATE_SLICE", [x, fed(1, 1, 56, 64), ints(0, 7, 0, 0)], x)
    yield case("MATRIX_DIAG", [fed(64, 64)], fed(64, 64, 64))
    yield case("MATRIX_SET_DIAG", [fed(64, 64, 64), fed(64, 64)], fed(64, 64, 64))
    lengths, steps = indices(8, below=100, dtype="int32"), fed(8, 100, 256)
    yield case("REVERSE_SEQUENCE", [steps, lengths], steps, "ReverseSequence", seqDim=1, batchDim=0)

    rows = indices(512, below=256, dtype="int32")
    hot: list[Operand] = [rows, np.array(256, np.int32), np.array(1, np.float32), np.array(0, np.float32)]
    yield case("ONE_HOT", hot, fed(512, 256), "OneHot", axis=-1)
    yield case("EMBEDDING_LOOKUP", [rows, weights(256, 384)], fed(512, 384))
    pairs = indices(5000, 2, below=56, dtype="int32")
    yield case("GATHER_ND", [fed(56, 56, 64), pairs], fed(5000, 64))
    yield case("SCATTER_ND", [pairs, fed(5000, 64), ints(56, 56, 64)], fed(56, 56, 64))
    yield case("SEGMENT_SUM", [fed(5000, 64), np.arange(5000, dtype=np.int32) // 10], fed(500, 64))
    for kind in ("SUM", "MAX", "MIN", "PROD"):
        segments = indices(5000, below=500, dtype="int32")
        yield case(f"UNSORTED_SEGMENT_{kind}", [fed(5000, 64), segments, ints(500)], fed(500, 64))

    volume, filters = fed(1, 8, 28, 28, 16), weights(3, 3, 3, 16, 16)
    unit = {f"{kind}{axis}{end}": 1 for kind, end in (("stride", ""), ("dilation", "Factor")) for axis in "DHW"}
    yield case("CONV_3D", [volume, filters, weights(16)], volume, "Conv3D", **unit)
    yield case("CONV_3D_TRANSPOSE", [ints(*volume.shape), filters, volume, weights(16)], volume, "Conv3D", **unit)


def tflite_cases() -> list[TfliteCase]:
    families = (elementwise_cases, reduction_cases, movement_cases, layer_cases, rarer_cases)
    return [each for family in families for each in family()]
