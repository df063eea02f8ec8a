"""Each builtin operator, alone in a model, against LiteRT."""

import itertools
from dataclasses import dataclass

import numpy as np
import pytest
from tflite_writer import (
    SAME,
    VALID,
    Activation,
    Graph,
    check,
    convolution_options,
    f32,
    floats,
    i32,
    integers,
    pool_options,
    schema,
    sessions,
    table,
)

import tercel


@dataclass
class Fed:
    """An operand that is an input of the model. A case's first operand is one unless another is marked."""

    values: np.ndarray


def case(name, *operands, options=None, out=None):
    if not any(isinstance(operand, Fed) for operand in operands):
        operands = (Fed(operands[0]), *operands[1:])
    first_input = next(operand.values for operand in operands if isinstance(operand, Fed))
    return pytest.param(name, operands, options, out or first_input.dtype, id=name)


def single_operator(name, operands, options, out):
    graph = Graph()
    tensors = [graph.input(x.values) if isinstance(x, Fed) else x for x in operands]
    return graph.returns(*graph.add(name, tensors, options, out if isinstance(out, list) else [out]))


def fused(kind, activation):
    return table(kind, fused_activation_function=activation)


def bools(*shape, seed=0):
    return floats(*shape, seed=seed) > 0


IMAGE = floats(2, 7, 9, 4)
BLOCK = floats(3, 4, 5)
CLAMPS = [Activation.NONE, Activation.RELU, Activation.RELU_N1_TO_1, Activation.RELU6]


def convolution_cases():
    for (padding, stride, dilation), activation in zip(
        itertools.product([SAME, VALID], [(1, 1), (2, 3)], [(1, 1), (2, 1)]), itertools.cycle(CLAMPS)
    ):
        window = {"padding": padding, "stride": stride, "dilation": dilation, "fused_activation_function": activation}
        yield case("CONV_2D", IMAGE, floats(5, 3, 2, 4), floats(5), options=convolution_options(**window))
        for multiplier in (1, 3):
            options = convolution_options("DepthwiseConv2DOptions", depth_multiplier=multiplier, **window)
            yield case(
                "DEPTHWISE_CONV_2D", IMAGE, floats(1, 3, 2, 4 * multiplier), floats(4 * multiplier), options=options
            )
        options = convolution_options("Conv3DOptions", stride_d=2, dilation_d_factor=dilation[0], **window)
        yield case("CONV_3D", floats(1, 5, 7, 6, 2), floats(2, 3, 2, 2, 3), floats(3), options=options)
    wide = {"padding": VALID, "stride": (2, 2)}
    yield case("CONV_2D", IMAGE, floats(3, 8, 2, 4), floats(3), options=convolution_options(**wide))
    yield case("CONV_2D", IMAGE, floats(6, 3, 3, 2), floats(6), options=convolution_options())

    for padding, kernel, stride, size in [
        (SAME, (3, 3), (2, 2), (8, 10)),
        (SAME, (3, 4), (2, 2), (7, 9)),
        (SAME, (1, 2), (3, 3), (12, 14)),
        (SAME, (3, 2), (1, 1), (4, 5)),
        (VALID, (3, 2), (2, 1), (9, 6)),
        (VALID, (3, 2), (2, 3), (10, 16)),
    ]:
        window = {"padding": padding, "stride": stride, "fused_activation_function": Activation.RELU6}
        options = convolution_options("TransposeConvOptions", **window)
        operands = i32([2, *size, 5]), floats(5, *kernel, 3), Fed(floats(2, 4, 5, 3))
        yield case("TRANSPOSE_CONV", *operands, options=options)
        yield case("TRANSPOSE_CONV", *operands, floats(5), options=options)
        options = convolution_options("Conv3DOptions", stride_d=2, **window)
        operands = i32([1, 6, *size, 2]), floats(2, *kernel, 2, 3), Fed(floats(1, 3, 4, 5, 3)), floats(2)
        yield case("CONV_3D_TRANSPOSE", *operands, options=options)
    options = convolution_options("Conv3DOptions", stride=(2, 1), stride_d=1, dilation=(2, 3), dilation_d_factor=2)
    operands = i32([1, 3, 8, 5, 2]), floats(2, 3, 2, 2, 3), Fed(floats(1, 3, 4, 5, 3))
    yield case("CONV_3D_TRANSPOSE", *operands, options=options)

    for name, padding in itertools.product(["AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"], [SAME, VALID]):
        yield case(name, IMAGE, options=pool_options((3, 2), padding=padding, stride=(2, 1)))
        yield case(name, IMAGE, options=pool_options((12, 3), padding=padding, stride=(2, 2)))
        yield case(name, IMAGE, options=pool_options((2, 4), stride=(3, 2), fused_activation_function=CLAMPS[2]))


def matrix_cases():
    relu = fused("FullyConnectedOptions", Activation.RELU)
    yield case("FULLY_CONNECTED", BLOCK, floats(6, 10), floats(6), options=relu)
    yield case("FULLY_CONNECTED", BLOCK, floats(6, 5), -1, options=relu)
    yield case("FULLY_CONNECTED", Fed(BLOCK), Fed(floats(6, 5)), Fed(floats(6)), options=relu)
    for x in (BLOCK, floats(5)):
        yield case("FULLY_CONNECTED", x, floats(6, 5), options=table("FullyConnectedOptions", keep_num_dims=True))
    for adj_x, adj_y in itertools.product([False, True], repeat=2):
        options = table("BatchMatMulOptions", adj_x=adj_x, adj_y=adj_y)
        left, right = (5, 4) if adj_x else (4, 5), (6, 5) if adj_y else (5, 6)
        yield case("BATCH_MATMUL", Fed(floats(2, 1, *left)), Fed(floats(3, *right)), options=options)
        yield case("BATCH_MATMUL", floats(3, *left), floats(*right), options=options)
        yield case("BATCH_MATMUL", floats(*left), floats(3, *right), options=options)


def elementwise_cases():
    wide, positive = floats(3, 4, 5, low=-8, high=8), floats(3, 4, 5, low=0.1, high=4)
    whole, divisors = integers(3, 4, 5), i32([-4, -1, 2, 3, 7])
    for name in ["ABS", "NEG", "SIGN", "CEIL", "FLOOR", "EXP", "SIN", "COS", "SQUARE", "TANH", "LOGISTIC", "ELU"]:
        yield case(name, wide)
    for name in ["RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "HARD_SWISH"]:
        yield case(name, wide)
    for name in ["SQRT", "RSQRT", "LOG"]:
        yield case(name, positive)
    for name in ["ABS", "NEG", "SIGN"]:
        yield case(name, whole)
    yield case("ROUND", f32([-2.5, -1.5, -0.4, 0.5, 1.5, 2.5, 2.6]))
    yield case("LEAKY_RELU", wide, options=table("LeakyReluOptions", alpha=0.3))
    yield case("PRELU", IMAGE, floats(1, 1, 4))
    for approximate in (False, True):
        yield case("GELU", wide, options=table("GeluOptions", approximate=approximate))

    for name, activation in itertools.product(["ADD", "SUB", "MUL", "DIV"], CLAMPS):
        options = fused(f"{name.capitalize()}Options", activation)
        yield case(name, Fed(wide), Fed(floats(2, 1, 4, 1)), options=options)
        yield case(name, whole, divisors, options=options)
    for name in ["FLOOR_DIV", "FLOOR_MOD", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE"]:
        yield case(name, wide, floats(4, 1))
        yield case(name, whole, divisors)
    for name in ["ATAN2", "STABLEHLO_ADD", "STABLEHLO_MULTIPLY", "STABLEHLO_MAXIMUM", "STABLEHLO_MINIMUM"]:
        yield case(name, wide, BLOCK)
    yield case("POW", positive, floats(5))
    yield case("POW", whole, i32(3))
    yield case("ADD_N", Fed(wide), positive, Fed(BLOCK))

    for name in ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]:
        yield case(name, whole, divisors, out=np.bool_)
        yield case(name, f32(whole), f32(2), out=np.bool_)
    yield case("LOGICAL_NOT", bools(3, 4))
    yield case("LOGICAL_AND", bools(3, 4), bools(4))
    yield case("LOGICAL_OR", bools(3, 4), bools(4))
    yield case("BITWISE_XOR", whole, divisors)
    yield case("RIGHT_SHIFT", whole, i32([0, 1, 2, 3, 31]))
    for name in ["STABLEHLO_AND", "STABLEHLO_SHIFT_LEFT"]:
        yield case(name, whole, integers(3, 4, 5, low=0))
    for condition in (bools(3, 4, 5), i32([1, 0, 1]) > 0, np.array(False)):
        yield case("SELECT", Fed(condition), Fed(wide), BLOCK, out=np.float32)
    yield case("SELECT_V2", Fed(bools(5)), Fed(floats(3, 1, 1)), floats(4, 1), out=np.float32)

    for source, target in [(wide, np.int32), (wide, np.float16), (whole, np.bool_), (whole, np.uint8)]:
        yield case("CAST", source, out=target)
    for source, target in [(BLOCK, np.int32), (BLOCK, np.uint8), (integers(3, 4, dtype=np.int16), np.int64)]:
        yield case("BITCAST", source, out=target)
    yield case("CAST", bools(7), out=np.float32)
    for low, bits in [(-1.3, 8), (0.4, 4)]:
        yield case("FAKE_QUANT", BLOCK, options=table("FakeQuantOptions", min=low, max=1.7, num_bits=bits))
    yield case("BUCKETIZE", f32(whole), options=table("BucketizeOptions", boundaries=[-3, 0, 4.5]), out=np.int32)
    yield case("BUCKETIZE", f32([np.nan, 1]), options=table("BucketizeOptions", boundaries=[0, 2]), out=np.int32)


def shape_cases():
    yield case("SHAPE", BLOCK, options=table("ShapeOptions", out_type=schema.TensorType.INT64), out=np.int64)
    yield case("RANK", BLOCK, out=np.int32)
    yield case("RESHAPE", BLOCK, i32([6, -1]))
    yield case("RESHAPE", Fed(BLOCK), Fed(i32([-1, 2, 3])))
    yield case("RESHAPE", BLOCK, options=table("ReshapeOptions", new_shape=[-1, 15]))
    yield case("RESHAPE", floats(1, 1), options=table("ReshapeOptions", new_shape=[0]))
    yield case("RESHAPE", floats(1, 1), i32([]))
    for axes in ([], [-2], [0, 0]):
        yield case("SQUEEZE", floats(1, 3, 1, 2), options=table("SqueezeOptions", squeeze_dims=axes))
    for axis in (0, -1, -3):
        yield case("EXPAND_DIMS", BLOCK, i32(axis))
    yield case("BROADCAST_ARGS", i32([3, 1, 5]), i32([4, 1]))
    yield case("BROADCAST_TO", floats(4, 1), i32([2, 4, 3]))
    yield case("FILL", i32([2, 3]), Fed(f32(1.5)))
    yield case("FILL", Fed(i32([3, 2])), i32(7))
    yield case("ZEROS_LIKE", BLOCK)
    for operands in (i32([2, 11, 3]), i32([5, -3, -3]), i32([4, 4, 1]), f32([0, 1, 0.1]), f32([2, -1, -0.7])):
        yield case("RANGE", *(np.asarray(operand) for operand in operands))


def strided_slice(begin, end, strides, **masks):
    options = table("StridedSliceOptions", **masks)
    return case("STRIDED_SLICE", BLOCK, i32(begin), i32(end), i32(strides), options=options)


def movement_cases():
    yield case("TRANSPOSE", IMAGE, i32([2, 0, -1, 1]))
    yield case("TILE", BLOCK, i32([2, 1, 3]))
    yield case("CONCATENATION", Fed(BLOCK), floats(3, 2, 5), Fed(BLOCK), options=table("ConcatenationOptions", axis=-2))
    for axis in (0, 2, -1):
        yield case("PACK", BLOCK, -BLOCK, options=table("PackOptions", values_count=2, axis=axis))
        count = BLOCK.shape[axis]
        yield case("UNPACK", BLOCK, options=table("UnpackOptions", num=count, axis=axis), out=[np.float32] * count)
    yield case("PACK", i32(3), i32(4), options=table("PackOptions", values_count=2))
    yield case("SPLIT", i32(-2), Fed(IMAGE), options=table("SplitOptions", num_splits=3), out=[np.float32] * 3)
    for sizes in ([2, -1, 3], [4, 0, 5]):
        options = table("SplitVOptions", num_splits=3)
        yield case("SPLIT_V", IMAGE, i32(sizes), i32(2), options=options, out=[np.float32] * 3)

    yield case("SLICE", BLOCK, i32([1, 0, 2]), i32([2, -1, -1]))
    yield case("SLICE", Fed(BLOCK), Fed(i32([1, 0, 2])), i32([2, 3, 1]))
    yield case("SLICE", Fed(BLOCK), Fed(i32([1, 0, 2])), i32([2, 3, -1]))
    yield strided_slice([0, -3, 1], [9, -1, 5], [2, 1, 3])
    yield strided_slice([-1, 9, 3], [-9, 0, 0], [-1, -2, -1], end_mask=0b100)
    yield strided_slice([1, 1, 1], [2, 3, 2], [1, -1, 1], begin_mask=0b011, end_mask=0b110)
    yield strided_slice([-1, 2], [0, 3], [1, 1], shrink_axis_mask=0b11)
    yield strided_slice([0, 1], [0, 4], [1, 2], ellipsis_mask=0b01)
    yield strided_slice([0, 1, 0, 0], [0, 3, 0, 0], [1, 1, 1, 1], new_axis_mask=0b1001, ellipsis_mask=0b0100)
    yield strided_slice(
        [0, 0, 2], [0, 0, 3], [1, 1, 1], ellipsis_mask=0b001, new_axis_mask=0b010, shrink_axis_mask=0b100
    )
    yield strided_slice([1, 1, 2], [2, 2, 2], [1, 1, 1], offset=True)
    yield strided_slice([2, 0, 0], [1, 4, 5], [1, 1, 1])
    yield case("REVERSE_V2", BLOCK, i32([-1]))
    yield case("REVERSE_V2", BLOCK, i32([0, 1]))

    widths = i32([[0, 1], [2, 0], [1, 3]])
    yield case("PAD", BLOCK, widths)
    yield case("PADV2", Fed(BLOCK), widths.astype(np.int64), Fed(f32([-7])))
    for mode in (schema.MirrorPadMode.REFLECT, schema.MirrorPadMode.SYMMETRIC):
        yield case("MIRROR_PAD", BLOCK, widths, options=table("MirrorPadOptions", mode=mode))
    yield case("DILATE", BLOCK, i32([2, 1, 3]), f32(-1))
    yield case("SPACE_TO_DEPTH", floats(2, 6, 9, 2), options=table("SpaceToDepthOptions", block_size=3))
    yield case("DEPTH_TO_SPACE", floats(2, 3, 4, 12), options=table("DepthToSpaceOptions", block_size=2))
    yield case("SPACE_TO_BATCH_ND", IMAGE, i32([2, 3]), i32([[1, 0], [2, 1]]))
    yield case("SPACE_TO_BATCH_ND", BLOCK, i32([3]), i32([[0, 2]]))
    yield case("BATCH_TO_SPACE_ND", floats(12, 3, 4, 2), i32([2, 3]), i32([[1, 0], [2, 1]]))
    yield case("BATCH_TO_SPACE_ND", floats(6, 3, 2), i32([3]), i32([[0, 2]]))


def reduction_cases():
    for axes, keep in [([1, 2], True), ([-1, 0, 3], False), ([], False)]:
        options = table("ReducerOptions", keep_dims=keep)
        for name in ["SUM", "MEAN", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN"]:
            yield case(name, floats(2, 3, 2, 4), i32(axes), options=options)
        for name in ["REDUCE_ANY", "REDUCE_ALL"]:
            yield case(name, bools(1, 2, 2, 3), i32(axes), options=options)
    yield case("MEAN", integers(4, 5), i32(1), options=table("ReducerOptions"))
    yield case("SUM", f32(3), i32([]), options=table("ReducerOptions"))

    ties = f32(integers(3, 4, 6, low=0, high=3))
    for name, kind in [("ARG_MAX", "ArgMaxOptions"), ("ARG_MIN", "ArgMinOptions")]:
        yield case(name, ties, i32(-1), options=table(kind, output_type=schema.TensorType.INT64), out=np.int64)
        yield case(name, ties > 0, i32([1]), options=table(kind, output_type=schema.TensorType.INT32), out=np.int32)
    for exclusive, reverse in itertools.product([False, True], repeat=2):
        yield case("CUMSUM", BLOCK, i32(-2), options=table("CumsumOptions", exclusive=exclusive, reverse=reverse))
    yield case("TOPK_V2", ties, i32(4), out=[np.float32, np.int32])
    for beta in (1.0, 0.3):
        yield case("SOFTMAX", BLOCK, options=table("SoftmaxOptions", beta=beta))
    yield case("LOG_SOFTMAX", BLOCK)
    for x in (IMAGE, f32([[0, 0], [3e-7, 4e-7]])):
        yield case("L2_NORMALIZATION", x, options=table("L2NormOptions"))
    for radius in (0, 2, 20):
        options = table("LocalResponseNormalizationOptions", radius=radius, bias=1.5, alpha=0.3, beta=0.75)
        yield case("LOCAL_RESPONSE_NORMALIZATION", floats(1, 2, 3, 7), options=options)


def indexing_cases():
    picks = integers(3, 2, low=0, high=3)
    for axis, batch_dims in [(0, 0), (-1, 0), (1, 1), (2, -1)]:
        yield case("GATHER", Fed(BLOCK), Fed(picks), options=table("GatherOptions", axis=axis, batch_dims=batch_dims))
    yield case("GATHER", BLOCK, i32(2), options=table("GatherOptions", axis=1))
    yield case("GATHER_ND", Fed(BLOCK), Fed(picks))
    yield case("EMBEDDING_LOOKUP", i32([2, 0, 2]), BLOCK, out=np.float32)
    for count in (1, 2, 7, 8, 9):
        wanted, keys = np.arange(-5, 25, dtype=np.int32), np.arange(count, dtype=np.int32) * 3 - 3
        yield case("HASHTABLE_LOOKUP", wanted, keys, floats(count, 2, 3), out=[np.float32, np.uint8])
    yield case("HASHTABLE_LOOKUP", i32([4, 5]), Fed(i32([1, 5])), i32([7, 8]), out=[np.int32, np.uint8])
    positions = i32([[0, 0, 0], [0, 0, 2], [0, 1, 1], [2, 1, 0], [2, 1, 1]])
    for combiner, first_axis in [(0, 0), (1, 0), (2, 0), (1, 2)]:
        sparse = [Fed(i32([2, 0, 1, 1, 2])), Fed(positions[:, first_axis:].copy()), i32([3, 2, 3][first_axis:])]
        options = table("EmbeddingLookupSparseOptions", combiner=combiner)
        yield case("EMBEDDING_LOOKUP_SPARSE", *sparse, Fed(floats(5, low=0.5)), BLOCK, options=options, out=np.float32)
    for dtype, index in [(np.float32, "INT32"), (np.int8, "INT64"), (np.int64, "INT32")]:
        options = table("UniqueOptions", idx_out_type=getattr(schema.TensorType, index))
        yield case("UNIQUE", integers(30, dtype=dtype), options=options, out=[dtype, index])
    repeated = i32([[0, 1], [2, 3], [0, 1]])
    yield case("SCATTER_ND", repeated, Fed(floats(3, 5)), i32([3, 4, 5]))
    yield case("SCATTER_ND", repeated, Fed(i32([1, 1, 0]) > 0), i32([3, 4]))
    options = table("SparseToDenseOptions")
    yield case("SPARSE_TO_DENSE", repeated[:2], i32([3, 4]), Fed(f32([5, 6])), f32(-1), options=options)
    yield case("SPARSE_TO_DENSE", i32([1, 4]), i32([6]), Fed(f32(5)), f32(-1), options=options)
    yield case("SEGMENT_SUM", Fed(BLOCK), Fed(i32([0, 0, 1])))
    for operation in ["SUM", "PROD", "MAX", "MIN"]:
        yield case(f"UNSORTED_SEGMENT_{operation}", Fed(floats(5, 3)), Fed(i32([2, -3, 0, 2, 0])), i32(4))
        yield case(f"UNSORTED_SEGMENT_{operation}", integers(3, 2), picks, i32(4))
    yield case("DYNAMIC_UPDATE_SLICE", Fed(BLOCK), floats(2, 2, 3), Fed(i32([-1, 1, 4])))
    yield case("DYNAMIC_UPDATE_SLICE", Fed(BLOCK), Fed(floats(3, 1, 5)), Fed(i32([0, 2, 1])))
    for start in (-3, 1, 9):
        yield case("DYNAMIC_UPDATE_SLICE", Fed(BLOCK), Fed(-BLOCK[:, :2]), Fed(i32([1, start, 1])))
        yield case("DYNAMIC_UPDATE_SLICE", Fed(BLOCK), Fed(-BLOCK[..., :1]), Fed(i32([0, 0, start])))
    yield case("DYNAMIC_UPDATE_SLICE", BLOCK, -BLOCK, i32([0, 0, 0]))
    options = table("ReverseSequenceOptions", seq_dim=2, batch_dim=0)
    yield case("REVERSE_SEQUENCE", Fed(BLOCK), Fed(i32([5, 1, 3])), options=options)
    yield case("WHERE", bools(3, 4), out=np.int64)
    yield case("WHERE", f32([0, 0]), out=np.int64)
    for axis in (-1, 0, 1):
        options = table("OneHotOptions", axis=axis)
        yield case("ONE_HOT", i32([[0, -1, 3], [4, 2, 1]]), i32(4), f32(5), f32(-2), options=options, out=np.float32)
    yield case("MATRIX_DIAG", floats(2, 3))
    yield case("MATRIX_SET_DIAG", BLOCK, floats(3, 4))
    yield case("MATRIX_SET_DIAG", floats(5, 2), floats(2))


def resize_cases():
    for align_corners, half_pixel_centers in [(False, False), (True, False), (False, True)]:
        fields = {"align_corners": align_corners, "half_pixel_centers": half_pixel_centers}
        for size in ([14, 18], [3, 20], [1, 9], [7, 9]):
            yield case("RESIZE_BILINEAR", IMAGE, i32(size), options=table("ResizeBilinearOptions", **fields))
            options = table("ResizeNearestNeighborOptions", **fields)
            yield case("RESIZE_NEAREST_NEIGHBOR", IMAGE, i32(size), options=options)


def empty_cases():
    none, rows = floats(0, 4, 4, 2), floats(3, 0)
    yield case("CONV_2D", none, floats(3, 1, 1, 2), floats(3), options=convolution_options())
    yield case("MAX_POOL_2D", none, options=pool_options((2, 2)))
    yield case("FULLY_CONNECTED", floats(0, 5), floats(6, 5), floats(6), options=table("FullyConnectedOptions"))
    yield case("ADD", rows, floats(3, 1))
    yield case("LOGISTIC", rows)
    yield case("CAST", rows, out=np.int32)
    yield case("TRANSPOSE", rows, i32([1, 0]))
    yield case("RESHAPE", rows, i32([0, 7]))
    yield case("TILE", rows, i32([2, 2]))
    yield case("CONCATENATION", Fed(rows), Fed(floats(3, 2)), options=table("ConcatenationOptions", axis=1))
    yield case("GATHER", Fed(BLOCK), Fed(i32([])))
    yield case("GATHER_ND", Fed(BLOCK), Fed(integers(0, 2)))
    yield case("WHERE", rows > 0, out=np.int64)
    for name in ["SUM", "REDUCE_PROD"]:
        yield case(name, rows, i32([1]), options=table("ReducerOptions"))


CASES = [
    *convolution_cases(),
    *matrix_cases(),
    *elementwise_cases(),
    *shape_cases(),
    *movement_cases(),
    *reduction_cases(),
    *indexing_cases(),
    *resize_cases(),
    *empty_cases(),
]


@pytest.mark.parametrize(("name", "operands", "options", "out"), CASES)
def test_operator_agrees_with_litert(name, operands, options, out):
    check(single_operator(name, operands, options, out))


@pytest.mark.parametrize("index", [-1, -3, 3, 2**31 - 1, -(2**31)])
@pytest.mark.parametrize("name", ["GATHER", "GATHER_ND", "EMBEDDING_LOOKUP", "SCATTER_ND", "SPARSE_TO_DENSE", "SLICE"])
def test_index_out_of_range_is_an_error(name, index):
    indices, x = Fed(i32([index])), floats(3)
    operands = {
        "EMBEDDING_LOOKUP": [indices, floats(3, 2)],
        "SCATTER_ND": [indices, f32(1), i32([3])],
        "SPARSE_TO_DENSE": [indices, i32([3]), f32(1), f32(0)],
        "SLICE": [x, indices, i32([1])],
    }.get(name, [x, indices])
    graph = single_operator(name, operands, None, np.float32)
    for session in sessions(graph.to_bytes()):
        with pytest.raises(tercel.Error, match=rf"\({name}\): .* {index} .*whose extent is 3"):
            session.run(graph.feeds)


def test_segment_id_beyond_the_count_is_an_error():
    graph = single_operator("UNSORTED_SEGMENT_SUM", [Fed(floats(2)), Fed(i32([0, 2])), i32(2)], None, np.float32)
    with pytest.raises(tercel.Error, match="out of range"):
        tercel.Session(graph.to_bytes()).run(graph.feeds)


@pytest.mark.parametrize(("align_corners", "half_pixel_centers"), list(itertools.product([False, True], repeat=2)))
def test_nearest_resize_picks_the_pixels_that_litert_does(align_corners, half_pixel_centers):
    options = table("ResizeNearestNeighborOptions", align_corners=align_corners, half_pixel_centers=half_pixel_centers)
    graph = Graph()
    outputs = []
    for extent in (1, 2, 6, 13, 14, 26, 49):
        x = graph.input(np.arange(extent * 3, dtype=np.float32).reshape(1, extent, 3, 1))
        outputs += [graph.add("RESIZE_NEAREST_NEIGHBOR", [x, i32([size, 5])], options) for size in range(1, 100)]
    check(graph.returns(*outputs))


def test_strided_slice_is_numpy_indexing():
    rng = np.random.default_rng(1)
    graph = Graph()
    x = graph.input(BLOCK)
    outputs, expected = [], []
    for _ in range(200):
        kinds = [*rng.choice(["range", "range", "index"], rng.integers(1, 4)), *["new_axis"] * rng.integers(3)]
        kinds = rng.permutation(kinds + ["ellipsis"] * rng.integers(2))
        begin, end = rng.integers(-7, 8, (2, len(kinds)))
        begin = np.where(kinds == "index", begin % 6 - 3, begin)
        steps = np.where(kinds == "range", rng.choice([-9, -2, -1, 1, 2, 9], len(kinds)), 1)
        open_begin, open_end = (rng.random((2, len(kinds))) < 0.3) & (kinds == "range")
        flags = {
            "begin_mask": open_begin,
            "end_mask": open_end,
            "ellipsis_mask": kinds == "ellipsis",
            "new_axis_mask": kinds == "new_axis",
            "shrink_axis_mask": kinds == "index",
        }
        masks = {name: sum(1 << int(bit) for bit in np.flatnonzero(bits)) for name, bits in flags.items()}
        operands = [x, i32(begin), i32(end), i32(steps)]
        outputs.append(graph.add("STRIDED_SLICE", operands, table("StridedSliceOptions", **masks)))
        ranges = map(slice, np.where(open_begin, None, begin), np.where(open_end, None, end), steps)
        index = (
            {"range": span, "index": start, "new_axis": None, "ellipsis": ...}[kind]
            for kind, start, span in zip(kinds, begin, ranges, strict=True)
        )
        expected.append(np.asarray(BLOCK[tuple(index)]))
    check(graph.returns(*outputs), expected)


# LiteRT's own kernels refuse or ignore what follows, so their expected values are the definitions.


def test_fused_tanh_is_applied():
    graph = single_operator("ADD", [Fed(BLOCK), f32(1)], fused("AddOptions", Activation.TANH), np.float32)
    check(graph, [np.tanh(BLOCK + 1)])


def test_concatenation_applies_its_activation():
    graph = single_operator("CONCATENATION", [Fed(BLOCK), -BLOCK], fused("ConcatenationOptions", CLAMPS[1]), np.float32)
    check(graph, [np.maximum(np.concatenate([BLOCK, -BLOCK]), 0)])


def test_narrow_fake_quantization_has_one_level_fewer():
    options = table("FakeQuantOptions", min=-1, max=1, num_bits=2, narrow_range=True)
    check(single_operator("FAKE_QUANT", [Fed(f32([-3, -0.6, 0.4, 0.7]))], options, np.float32), [f32([-1, -1, 0, 1])])


def test_depthwise_convolution_needs_no_bias():
    operands = [Fed(IMAGE), floats(1, 1, 1, 4)]
    graph = single_operator("DEPTHWISE_CONV_2D", operands, convolution_options("DepthwiseConv2DOptions"), np.float32)
    check(graph, [IMAGE * operands[1]])
