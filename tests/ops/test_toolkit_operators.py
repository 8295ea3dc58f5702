"""The operators that ONNX Runtime's tools write for speech and images, and those of OpenMMLab."""

import numpy as np
import pytest

from support import detection
from support.graphs import Graph
from support.targets import CPU, assert_close, onnx_runtime, step_kinds

MICROSOFT = {"domain": "com.microsoft"}


def check_against(target, write, write_standard):
    """For operators that ONNX Runtime has no CPU kernel for."""
    g, standard = Graph(19), Graph(19)
    engine = target.build(g.model(y=write(g)))
    reference = onnx_runtime(standard.model(y=write_standard(standard)))
    feed = g.feed()
    target.compare(engine.run(feed), reference(feed))


@pytest.mark.parametrize("scale_shape", [(2,), (2, 24)])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_dynamic_quantize_lstm(g, scale_shape, dtype):
    middle = 0 if dtype == np.int8 else 64
    weights = [(g.random.integers(-60, 60, (2, n, 24)) + middle).astype(dtype) for n in (8, 6)]
    encodings = []
    for _ in weights:
        scale = g.random.uniform(0.003, 0.008, scale_shape).astype(np.float32)
        encodings += [scale, np.full(scale_shape, middle, dtype)]
    inputs = [g.input("t", 2, 8), *weights, g.weights(2, 48), None, None, None, None, *encodings]
    options = {"hidden_size": 6, "direction": "bidirectional", **MICROSOFT}
    model, feed = g.model(*g.DynamicQuantizeLSTM(*inputs, outputs=3, **options)), g.feed(t=5)
    outputs = CPU.build(model).run(feed)
    # ONNX Runtime rounds the input and the state to 8 bits, and Ingot does not.
    for name, expected in onnx_runtime(model)(feed).items():
        assert_close(outputs[name], expected, 0.02, name)


def encoding(scale, zero):
    return np.float32(scale), np.uint8(zero)


def codes(g, *shape):
    return g.input(*shape, dtype=np.uint8, make=lambda s: g.random.integers(256, size=s))


def test_qlinear_where(exact_target, g):
    operands = [codes(g, 3, 4), *encoding(1, 3), codes(g, 4), *encoding(2, 9), *encoding(1, 5)]
    exact_target.check(g, g.QLinearWhere(g.input(3, 1, dtype=bool), *operands, **MICROSOFT))


@pytest.mark.parametrize("attributes", [{"opset": 11}, {"opset": 11, "axis": 1}, {"opset": 13}])
def test_qlinear_softmax(g, attributes):
    operands = [codes(g, 2, 3, 4), *encoding(0.02, 128), *encoding(1 / 256, 0)]
    y = g.QLinearSoftmax(*operands, **attributes, **MICROSOFT)
    model, feed = g.model(y), g.feed()
    expected = onnx_runtime(model)(feed)[y.name].astype(int)
    np.testing.assert_allclose(CPU.build(model).run(feed)[y.name], expected, atol=1)


def test_quantised_pools_with_channels_last(g):
    x = codes(g, 2, 3, 3, 5)
    operands = [x, *encoding(0.5, 10), *encoding(0.5, 7)]
    CPU.check(
        g,
        g.QLinearGlobalAveragePool(*operands, channels_last=1, **MICROSOFT),
        g.NhwcMaxPool(x, kernel_shape=[2, 2], **MICROSOFT),
    )


def test_microsoft_grid_sample(exact_target, g):
    x, grid = g.input(2, 3, 4, 5), g.input(2, 3, 3, 2)
    cubic = {"mode": "bicubic", "padding_mode": "border", "align_corners": 1}
    exact_target.check(g, *(g.GridSample(x, grid, **o, **MICROSOFT) for o in ({}, cubic)))


def test_nhwc_conv(target):
    sliding = {"pads": [1, 0, 1, 2], "strides": [2, 1], "group": 2}

    def operands(g):
        return g.input("n", 6, 5, 8), g.weights(4, 3, 2, 4), g.weights(4)

    def standard(g):
        x, w, bias = operands(g)
        first = (g.Transpose(value, perm=[0, 3, 1, 2]) for value in (x, w))
        return g.Transpose(g.Conv(*first, bias, **sliding), perm=[0, 2, 3, 1])

    check_against(target, lambda g: g.NhwcConv(*operands(g), **sliding, **MICROSOFT), standard)


def test_bias_split_gelu_and_bias_add(target):
    def write(g):
        gated = g.BiasSplitGelu(g.input("n", 5, 16), g.weights(16), **MICROSOFT)
        return g.BiasAdd(gated, g.weights(8), g.input("n", 5, 8), **MICROSOFT)

    def standard(g):
        left, right = g.Split(g.input("n", 5, 16) + g.weights(16), [8, 8], axis=2, outputs=2)
        gelu = right * 0.5 * (g.Erf(right * 0.5**0.5) + 1.0)
        return left * gelu + g.weights(8) + g.input("n", 5, 8)

    check_against(target, write, standard)


@pytest.mark.parametrize(
    ("domain", "is_modulated", "padding"),
    [("mmdeploy", True, [1, 0]), ("mmdeploy", False, [1, 1, 0, 0]), ("mmcv", False, [1, 0])],
)
def test_deformable_convolution(exact_target, domain, is_modulated, padding):
    def operands(g):
        return (
            g.input(1, 4, 6, 7),
            g.input(1, 36, 3, 3),
            g.input(1, 18, 3, 3),
            g.weights(6, 2, 3, 3),
        )

    def write(g):
        x, offsets, mask, w = operands(g)
        options = {"stride": [2, 1], "dilation": [1, 2], "groups": 2, "deform_groups": 2}
        options |= {"padding": padding, "domain": domain}
        if is_modulated:
            return g.MMCVModulatedDeformConv2d(x, offsets, mask, w, g.weights(6), **options)
        return g.MMCVDeformConv2d(x, offsets, w, **options)

    def standard(g):
        x, offsets, mask, w = operands(g)
        options = {"strides": [2, 1], "dilations": [1, 2], "group": 2, "offset_group": 2}
        extras = [g.weights(6), mask] if is_modulated else []
        return g.DeformConv(x, w, offsets, *extras, pads=[1, 0, 1, 0], **options)

    check_against(exact_target, write, standard)


def test_grid_sampler(exact_target):
    def write(g):
        modes = {"interpolation_mode": 1, "padding_mode": 2, "align_corners": 1}
        return g.node("grid_sampler", *operands(g), domain="mmdeploy", **modes)

    def operands(g):
        return g.input(1, 2, 4, 5), g.input(1, 3, 3, 2)

    modes = {"mode": "nearest", "padding_mode": "reflection", "align_corners": 1}
    check_against(exact_target, write, lambda g: g.GridSample(*operands(g), **modes))


def random_boxes(g, *shape):
    corners = g.random.uniform(0, 10, (*shape, 2))
    return np.concatenate([corners, corners + g.random.uniform(2, 8, corners.shape)], -1)


def test_mmdeploy_batched_nms(exact_target, g):
    boxes, scores = np.float32(random_boxes(g, 2, 30, 1)), g.random.random((2, 30, 3), np.float32)
    options = {"num_classes": 3, "topk": 30, "keep_topk": 30, "background_label_id": -1}
    options |= {"iou_threshold": 0.3, "score_threshold": 0.7, "is_normalized": 0, "clip_boxes": 0}
    results = g.TRTBatchedNMS(
        g.given(boxes), g.given(scores), return_index=1, outputs=3, domain="mmdeploy", **options
    )
    rows, classes, positions = exact_target.build(g.model(*results)).run(g.feed()).values()
    counts, *expected = detection.detections(
        boxes,
        scores,
        lambda image: detection.by_class(detection.best_first(image, np.argwhere(image > 0.7))),
        lambda box, others: detection.iou(box, others) > 0.3,
        most=30,
        padding_class=-1,
    )
    assert 5 < counts.min() <= counts.max() < 30
    np.testing.assert_array_equal(rows, np.dstack(expected[:2]))
    assert_close(classes, expected[2].astype(np.int32), 0)
    picked = np.take_along_axis(boxes[:, :, 0], positions[..., np.newaxis], 1)
    np.testing.assert_array_equal(np.where(positions[..., None] < 0, 0, picked), rows[..., :4])


@pytest.mark.parametrize(("offset", "kept"), [(0, [2, 0, 1]), (1, [2, 0])])
def test_mmcv_nms(g, offset, kept):
    boxes, scores = g.given([[0, 0, 2, 2], [1, 0, 3, 2], [5, 5, 6, 6]]), g.given([0.8, 0.7, 0.9])
    y = g.NonMaxSuppression(boxes, scores, iou_threshold=0.4, offset=offset, domain="mmcv")
    CPU.expect(g, y, kept, np.int64)


@pytest.mark.parametrize("op", ["ConvInteger", "MatMulInteger"])
def test_an_integer_product_with_an_integer_bias_is_a_layer(exact_target, g, op):
    """Kokoro's quantised file adds the bias before the Cast."""
    is_conv = op == "ConvInteger"
    x = g.input(*([1, 16, "n"] if is_conv else ["n", 16]))
    codes, scale, zero_point = g.DynamicQuantizeLinear(x, outputs=3)
    weights = g.random.integers(0, 256, (24, 16, 3) if is_conv else (16, 24), np.uint8)
    product = g.node(op, codes, weights, zero_point, np.uint8(128))
    bias = g.cast(g.Floor(g.weights(*([24, 1] if is_conv else [24]), scale=200) / scale), np.int32)
    result = g.cast(product + bias, np.float32) * (scale * 0.01)
    engine = exact_target.check(g, result, sizes=[{"n": 9}])
    assert "reference" not in step_kinds(engine)
