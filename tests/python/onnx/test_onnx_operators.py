"""Old opsets and unusual attributes, which the standard's own tests leave out, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx_writer import OneNode, assert_same, every_configuration, floats, ints, noise, run, run_onnxruntime

import tercel

IMAGE = noise(2, 4, 7, 6)
CUBE = noise(3, 4, 5)
POSITIVE = np.abs(CUBE) + 0.5
COUNTS = (CUBE * 10).astype(np.int32)
NOTHING = floats()
FARTHEST = np.iinfo(np.int64).max

ELEMENTWISE = [
    OneNode("Clip", 7, CUBE, min=-0.5),
    OneNode("Clip", 10, CUBE, min=-0.5, max=0.25),
    OneNode("Clip", 11, CUBE, None, np.float32(0.25)),
    OneNode("Clip", 13, ints(2**40, 2**40 + 2, 2**40 + 9), np.int64(2**40 + 1), np.int64(2**40 + 3)),
    OneNode("Pow", 12, COUNTS, np.float32(2)),
    OneNode("Pow", 15, POSITIVE, ints(-2)),
    OneNode("PRelu", 7, IMAGE, noise(4, 1, 1)),
    OneNode("Celu", 12, CUBE, alpha=0.3),
    OneNode("Mean", 8, CUBE, noise(5), noise(4, 1)),
    OneNode("Mod", 10, COUNTS, np.int32(-3)),
    OneNode("Relu", 14, COUNTS),
    OneNode("Shrink", 9, COUNTS, lambd=2.5, bias=1.0),
    OneNode("IsInf", 10, floats(np.inf, -np.inf, 1), detect_negative=0, detect_positive=0),
    OneNode("Cast", 9, CUBE * 3, to=TensorProto.INT8),
    OneNode("Det", 11, noise(2, 3, 6, 6)),
    OneNode("Det", 11, np.float32([[[0, 1, 2], [0, 3, 4], [0, 5, 7]], [[0, 0, 2], [0, 3, 0], [5, 0, 0]]])),
    OneNode("Dropout", 7, CUBE, ratio=0.3),
]

MOVEMENT = [
    OneNode("Unique", 11, COUNTS.astype(np.int64), sorted=0, outputs=4),
    OneNode("Unique", 11, np.float32(noise(2, 9, 1) > 0), axis=-2, outputs=4),
    OneNode("Slice", 9, CUBE, starts=[1, -3], ends=[1000, -1], axes=[2, 1]),
    OneNode("Slice", 10, CUBE, ints(-1, 1), ints(-FARTHEST, FARTHEST), ints(-1, 0), ints(-2, FARTHEST)),
    OneNode("Slice", 13, CUBE, ints(3), ints(1), ints(1)),
    OneNode("Slice", 13, CUBE, np.int32([-100]), np.int32([-100]), np.int32([1]), np.int32([-1])),
    OneNode("Pad", 7, IMAGE, pads=[0, 0, 1, 2, 0, 1, 0, 3], value=1.5),
    OneNode("Pad", 10, IMAGE, pads=[0, 0, 2, 1, 0, 0, 1, 3], mode="reflect"),
    OneNode("Pad", 11, IMAGE, ints(0, 0, -2, 1, 0, 0, 1, -3)),
    OneNode("Pad", 18, IMAGE, ints(1, 2, 3, 0), None, ints(-1, 1), mode="edge"),
    OneNode("Split", 7, CUBE, axis=2, split=[1, 0, 4], outputs=3),
    OneNode("Split", 11, CUBE, axis=-2, outputs=2),
    OneNode("Squeeze", 7, noise(1, 3, 1, 2)),
    OneNode("Squeeze", 11, noise(1, 3, 1, 2), axes=[-2]),
    OneNode("Unsqueeze", 11, CUBE, axes=[-1, 0]),
    OneNode("Flatten", 9, CUBE, axis=3),
    OneNode("Reshape", 7, CUBE, ints(0, -1, 2)),
    OneNode("Expand", 8, noise(3, 1), ints(2, 1, 4)),
    OneNode("Tile", 7, CUBE, ints(2, 1, 3)),
    OneNode("Tile", 13, noise(2, 2, 1, 2, 3), ints(2, 2, 3, 2, 2)),
    OneNode("DepthToSpace", 7, noise(2, 18, 2, 3), blocksize=3),
    OneNode("DepthToSpace", 11, noise(2, 18, 2, 3), blocksize=3, mode="CRD"),
    OneNode("SpaceToDepth", 7, noise(2, 2, 6, 9), blocksize=3),
    OneNode("Scatter", 9, noise(2, 5), ints([1, 3], [0, 4]), noise(2, 2), axis=1),
    OneNode("Gather", 7, CUBE, np.int32([[2, -1]]), axis=1),
    OneNode("OneHot", 9, ints([0, 5], [-1, 2]), np.int64(4), floats(-1, 1), axis=0),
    OneNode("Range", 11, np.int64(10), np.int64(-3), np.int64(-4)),
    OneNode("Range", 11, np.int16(-30000), np.int16(30000), np.int16(7000)),
    OneNode("Range", 11, np.float32(1), np.float32(0), np.float32(0.5)),
    OneNode("ReverseSequence", 10, CUBE, ints(4, 1, 2), batch_axis=0, time_axis=1),
]

REDUCTIONS = [
    OneNode("Hardmax", 13, CUBE[:, :, :0]),
    OneNode("ReduceSum", 11, CUBE, axes=[0, -1], keepdims=0),
    OneNode("ReduceMean", 7, IMAGE, axes=[2, 3]),
    OneNode("ReduceL2", 11, COUNTS, axes=[1]),
    OneNode("ReduceLogSumExp", 11, CUBE * 100, axes=[1], keepdims=0),
    OneNode("ReduceProd", 13, ints(2, 3, 7), keepdims=0),
    OneNode("ArgMin", 7, CUBE, axis=1, keepdims=0),
    OneNode("TopK", 9, CUBE, k=2, axis=1, outputs=2),
    OneNode("TopK", 10, CUBE, ints(3), outputs=2),
    OneNode("Softmax", 7, CUBE),
    OneNode("Softmax", 11, CUBE, axis=0),
    OneNode("LogSoftmax", 11, CUBE, axis=-2),
    OneNode("Hardmax", 11, CUBE),
]

NORMALIZATIONS = [
    OneNode("BatchNormalization", 7, CUBE, noise(4, 5), CUBE[0], CUBE[1], POSITIVE[2], spatial=0),
    OneNode("BatchNormalization", 9, CUBE[0], noise(5), CUBE[1, 0], CUBE[1, 1], POSITIVE[0, 0], epsilon=0.1),
    OneNode("InstanceNormalization", 7, CUBE, noise(4), noise(1, 4)[0]),
    OneNode("GroupNormalization", 21, IMAGE, noise(4), noise(1, 4)[0], num_groups=2),
    OneNode("LayerNormalization", 17, CUBE, noise(4, 5), axis=1, outputs=3),
    OneNode("LpNormalization", 7, CUBE * floats(1, 0, 1, 1)[:, None], p=1, axis=2),
    OneNode("LRN", 7, IMAGE, size=3, alpha=0.5, beta=0.6, bias=2.0),
]

PRODUCTS = [
    OneNode("Gemm", 7, noise(4, 3), noise(5, 4), noise(3, 1), transA=1, transB=1, alpha=0.5, beta=2.0),
    OneNode("Gemm", 11, noise(3, 4), noise(4, 5)),
    OneNode("MatMul", 9, COUNTS, COUNTS[0].T.copy()),
    OneNode("MatMul", 7, noise(4), CUBE),
    OneNode("Einsum", 12, noise(2, 3, 4), noise(2, 4, 5, 6), equation="bqc,bchw->bqhw"),
    OneNode("Einsum", 12, noise(2, 3), noise(3, 4), noise(4, 5), equation="ij,jk,kl->li"),
    OneNode("Einsum", 12, noise(2, 1, 3, 4), noise(2, 5, 4, 2), equation="...ij,...jk"),
    OneNode("Einsum", 12, noise(3, 2, 3), noise(2), equation="iji,j->i"),
    OneNode("Einsum", 12, noise(3, 2), noise(4), equation="ba,c"),
    OneNode("Einsum", 12, noise(1, 3, 1), noise(1, 3, 1), equation="bij,bij->bj"),
]

CONVOLUTIONS = [
    OneNode("Conv", 7, IMAGE, noise(6, 2, 3, 2), noise(6), group=2, pads=[2, 0, 1, 1], dilations=[2, 1]),
    OneNode("Conv", 11, IMAGE, noise(3, 4, 2, 4), auto_pad="SAME_LOWER", strides=[2, 1]),
    OneNode("Conv", 11, IMAGE, noise(3, 4, 3, 3), auto_pad="VALID", strides=[3, 2]),
    OneNode("Conv", 11, CUBE, noise(2, 4, 3), pads=[1, 2]),
    OneNode("Conv", 11, noise(1, 2, 4, 5, 3), noise(3, 2, 2, 3, 1), strides=[1, 2, 2]),
    OneNode("ConvTranspose", 7, IMAGE, noise(4, 3, 3, 2), noise(6), group=2, strides=[2, 3], pads=[1, 0, 2, 1]),
    OneNode("ConvTranspose", 11, IMAGE, noise(4, 2, 3, 3), strides=[2, 2], auto_pad="SAME_UPPER"),
    OneNode("ConvTranspose", 11, IMAGE, noise(4, 2, 3, 3), strides=[2, 2], auto_pad="SAME_LOWER"),
    OneNode("ConvTranspose", 11, IMAGE, noise(4, 2, 4, 4), strides=[2, 2], output_shape=[13, 12]),
    OneNode("ConvTranspose", 11, CUBE, noise(4, 1, 3), group=4, strides=[3], dilations=[2], output_padding=[2]),
    OneNode("Col2Im", 18, noise(2, 12, 9), ints(6, 7), ints(2, 3), strides=[2, 2], pads=[1, 0, 0, 1]),
]

POOLS = [
    OneNode("MaxPool", 7, IMAGE, kernel_shape=[3, 2], auto_pad="SAME_LOWER", strides=[2, 1]),
    OneNode("MaxPool", 8, IMAGE, kernel_shape=[3, 2], pads=[1, 0, 1, 1], outputs=2),
    OneNode("MaxPool", 10, IMAGE, kernel_shape=[2, 2], dilations=[2, 1], storage_order=1, outputs=2),
    OneNode("MaxPool", 12, noise(2, 2, 3, 4, 5), kernel_shape=[2, 2, 2], storage_order=1, outputs=2),
    OneNode("MaxPool", 12, COUNTS.astype(np.int8), kernel_shape=[2], strides=[2], ceil_mode=1),
    OneNode("AveragePool", 7, IMAGE, kernel_shape=[3, 3], pads=[1, 2, 0, 1]),
    OneNode("AveragePool", 10, IMAGE, kernel_shape=[2, 3], strides=[2, 2], ceil_mode=1),
    OneNode("LpPool", 11, IMAGE, kernel_shape=[2, 3], p=3, pads=[1, 1, 0, 1]),
    OneNode("LpPool", 18, IMAGE, kernel_shape=[2, 3], strides=[2, 2], ceil_mode=1),
    OneNode("GlobalLpPool", 7, IMAGE, p=1),
    OneNode("GlobalMaxPool", 7, CUBE),
]

BOXES = floats([0.5, 1, 4, 5.5], [-1, 2, 9, 3])
SAMPLING = [
    OneNode("Upsample", 7, IMAGE, scales=[1.0, 1.0, 2.0, 1.5]),
    OneNode("Upsample", 9, IMAGE, floats(1, 1, 2, 3), mode="linear"),
    OneNode("Resize", 10, IMAGE, floats(1, 1, 0.6, 2.5)),
    OneNode("Resize", 10, IMAGE, floats(1, 1, 0.6, 2.5), mode="linear"),
    OneNode("Resize", 11, IMAGE, NOTHING, floats(1, 1, 2, 2), coordinate_transformation_mode="tf_half_pixel_for_nn"),
    OneNode("Resize", 13, noise(1, 1, 10, 10), None, floats(1, 1, 0.7, 0.9), mode="linear"),
    *(
        OneNode(
            "Resize",
            opset,
            noise(1, 2, 5, 7),
            None,
            floats(1, 1, scale, 1.5),
            mode="linear",
            coordinate_transformation_mode="align_corners",
        )
        for opset, scale in [(13, 0.7), (18, 0.5), (19, 2.3)]
    ),
    OneNode("Resize", 13, COUNTS, None, None, ints(3, 8, 2)),
    *(
        OneNode("Resize", 13, IMAGE, None, None, ints(2, 4, 11, 1), mode=mode, coordinate_transformation_mode=placing)
        for mode in ("nearest", "linear", "cubic")
        for placing in ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
    ),
    OneNode("GridSample", 16, IMAGE, noise(2, 3, 5, 2), mode="bicubic", padding_mode="reflection"),
    OneNode("AffineGrid", 20, noise(2, 2, 3), ints(2, 1, 3, 4)),
    OneNode("RoiAlign", 10, IMAGE, BOXES, ints(1, 0), output_height=2, output_width=3, spatial_scale=0.8),
    OneNode("RoiAlign", 16, IMAGE, BOXES, ints(1, 0), output_height=2, sampling_ratio=2),
]

CASES = ELEMENTWISE + MOVEMENT + REDUCTIONS + NORMALIZATIONS + PRODUCTS + CONVOLUTIONS + POOLS + SAMPLING


@every_configuration
@pytest.mark.parametrize("fed", [1, 8], ids=["constants", "inputs"])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_an_operator_agrees_with_onnxruntime(case, fed, options):
    model, feeds = case.model_and_feeds(fed)
    assert_same(run(model, feeds, **options), run_onnxruntime(model, feeds))


def test_col2im_takes_integers():
    columns, shapes = COUNTS[:, :, :4], [ints(3, 3), ints(2, 2)]
    [expected] = run_onnxruntime(*OneNode("Col2Im", 18, columns.astype(np.float32), *shapes).model_and_feeds())
    assert_same([OneNode("Col2Im", 18, columns, *shapes).run()], [expected.astype(np.int32)])


def test_group_normalization_at_opset_18_scales_each_group():
    scale, bias = floats(2, 3), floats(-1, 1)
    old = OneNode("GroupNormalization", 18, IMAGE, scale, bias, num_groups=2)
    new = OneNode("GroupNormalization", 21, IMAGE, scale.repeat(2), bias.repeat(2), num_groups=2)
    assert_same([old.run()], run_onnxruntime(*new.model_and_feeds()))


def test_a_deformable_convolution_with_whole_offsets_is_a_shifted_convolution():
    weights, bias = noise(6, 2, 3, 2), noise(6)
    window = {"group": 2, "strides": [2, 1], "dilations": [1, 2]}
    shifted = OneNode("Conv", 19, IMAGE, weights, bias, pads=[0, 3, 2, 0], **window)
    (expected,) = run_onnxruntime(*shifted.model_and_feeds())
    offsets = np.tile(floats(1, -2)[:, None, None], (2, 2 * 6, *expected.shape[2:]))
    deformed = OneNode("DeformConv", 19, IMAGE, weights, offsets, bias, pads=[1, 1, 1, 2], offset_group=2, **window)
    assert_same([deformed.run()], [expected])


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (OneNode("Conv", 11, IMAGE, noise(2, 3, 1, 1)), r"'y0' \(Conv\).*expect 3 input .*'x0' \[2,4,7,6\] has 4"),
        (OneNode("Conv", 11, IMAGE, noise(2, 4, 9, 1)), r"'x0' \[2,4,7,6\] is too small"),
        (OneNode("Conv", 11, IMAGE, noise(2, 4, 1, 1), group=0), "0 groups"),
        (OneNode("Conv", 11, IMAGE, noise(2, 4, 1, 1), strides=[1]), "'strides' has 1 values, but needs 2"),
        (OneNode("Conv", 11, IMAGE), "input 1 is missing"),
        (OneNode("MaxPool", 11, IMAGE, kernel_shape=[2, 2], strides=[0, 1]), "stride 0"),
        (OneNode("Concat", 11, CUBE, CUBE), "'axis' is missing"),
        (OneNode("Slice", 13, CUBE, ints(0), ints(1), ints(0), ints(0)), "step along axis 0 is 0"),
        (OneNode("Slice", 13, CUBE, ints(0, 0), ints(1, 1), ints(2, -1)), "axis 2 is listed twice"),
        (OneNode("Split", 13, CUBE, outputs=2), "2 equal parts"),
        (OneNode("Resize", 13, IMAGE), "either scales or sizes"),
        (OneNode("Range", 11, np.int64(0), np.int64(3), np.int64(0)), "step is 0"),
        (OneNode("Einsum", 12, CUBE, equation="ij->i"), "do not fit"),
        (OneNode("Einsum", 12, CUBE[0], CUBE[0], equation="ij,jk"), "'j' have the extents 5 and 4"),
    ],
    ids=lambda value: str(value) if isinstance(value, OneNode) else "",
)
def test_a_broken_rule_is_explained(case, message):
    with pytest.raises(tercel.Error, match=message) as refusal:
        case.run()
    assert refusal.value.kind == "invalid_model"
