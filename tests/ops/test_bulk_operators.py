"""Operators that move or compute bulk data, against the specification and ONNX Runtime."""

import itertools

import ingot
import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from support.graphs import Graph
from support.targets import CPU, assert_close, step_kinds


def check_on_device(target, g, *outputs, **options):
    engine = target.check(g, *outputs, **options)
    assert "reference" not in step_kinds(engine)
    return engine


def test_resize_takes_pixel_centres(target, g):
    resized = g.Resize(g.given([[[[0, 4]]]]), None, None, [1, 1, 1, 4], mode="linear")
    target.expect(g, resized, [[[[0, 1, 3, 4]]]])


@pytest.mark.parametrize(
    "coordinates",
    ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"],
)
def test_resize_modes(target, coordinates):
    if coordinates in ("pytorch_half_pixel", "align_corners"):
        pytest.importorskip("onnx", "1.24", "its older evaluators depart from the specification")
    g = Graph(opset=19)
    # ONNX's evaluator takes the wrong neighbours where rounding falls just off a pixel.
    width = 8 if coordinates == "half_pixel_symmetric" else 7
    x = g.Conv(g.input(2, 3, "h", width), g.weights(8, 3, 1, 1))
    modes = [{"mode": mode, "antialias": flag} for mode in ("linear", "cubic") for flag in (0, 1)]
    modes += [{"nearest_mode": m} for m in ("round_prefer_ceil", "floor", "ceil")] + [{}]
    outputs = [
        g.Resize(x, None, *request, coordinate_transformation_mode=coordinates, **mode)
        for mode in modes
        for request in ([[1.0, 1.0, 2.0, 0.5]], [None, [2, 8, 1, 14]])
    ]
    model = g.model(*outputs)
    engine = target.build(model)
    assert "reference" not in step_kinds(engine)
    for height in (4, 1):
        feed = g.feed(h=height)
        expected = ReferenceEvaluator(model).run(None, feed)
        target.compare(
            engine.run(feed), dict(zip([o.name for o in outputs], expected, strict=True))
        )


def test_symmetric_resize_is_centred_where_the_size_is_rounded_down(target):
    g = Graph(opset=19)
    rule = {"coordinate_transformation_mode": "half_pixel_symmetric", "mode": "linear"}
    target.expect(g, g.Resize(g.given([np.arange(7)]), None, [1.0, 0.5], **rule), [[1, 3, 5]])


def test_scale_stands_for_the_fraction_that_it_was_rounded_from(g):
    x = g.given(np.arange(10).reshape(1, 1, 10))
    rule = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    CPU.expect(g, g.Resize(x, None, [1.0, 1.0, 0.7], **rule), [[[0, 1, 2, 4, 5, 7, 8]]])
    CPU.expect(g, g.Resize(x, None, [1.0, 1.0, 0.6], **rule), [[[0, 1, 3, 5, 6, 8]]])


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(
    ("opset", "op_type", "scales"),
    [(7, "Upsample", [2.0, 1.5]), (9, "Upsample", [3.0, 2.0]), (10, "Resize", [0.6, 2.5])],
)
def test_resize_in_old_opsets(target, opset, op_type, scales, mode):
    g = Graph(opset=opset)
    x = g.input(1, 2, "h", 6)
    scales = [1.0, 1.0, *scales]
    if opset < 9:
        y = g.node(op_type, x, scales=scales, mode=mode)
    else:
        y = g.node(op_type, x, scales, mode=mode)
    check_on_device(target, g, y, sizes=[{"h": 4}, {"h": 7}])


def test_computed_sizes_leave_the_channels_known(target):
    g = Graph(opset=13)
    x = g.input("n", 8, "h", "w")
    shape = g.Shape(x)
    doubled = g.cast(g.Floor(g.cast(g.Slice(shape, [2], [4]), np.float32) * 1.5), np.int64)
    sizes = g.Concat(g.Slice(shape, [0], [2]), doubled, axis=0)
    y = g.Conv(g.Resize(x, None, None, sizes, mode="linear"), g.weights(4, 8, 3, 3))
    engine = check_on_device(target, g, y, sizes=[{"h": 4, "w": 5}, {"h": 9, "w": 2}])
    assert step_kinds(engine).count("resize") == 1


def test_resized_bytes_are_rounded_and_saturated(target):
    g = Graph()
    x = g.given([[[0, 0, 255, 255]]], np.uint8)
    y = g.Resize(x, None, [1.0, 1.0, 2.0], mode="cubic")
    target.expect(g, y, [[[0, 0, 0, 58, 197, 255, 255, 255]]], np.uint8)


@pytest.mark.parametrize(
    ("kernel", "window"),
    [
        ([2, 2], {"strides": [2, 2]}),
        ([4, 4], {"strides": [2, 2], "pads": [1, 1, 1, 1]}),
        ([3, 3], {"strides": [2, 2], "pads": [1, 1, 1, 1], "output_padding": [1, 1]}),
        ([3, 1], {"strides": [1, 3], "dilations": [2, 1], "group": 2}),
        ([3, 2], {"strides": [2, 3], "dilations": [2, 2], "pads": [4, 0, 0, 2], "group": 4}),
        ([3, 4], {"strides": [2, 3], "auto_pad": "SAME_UPPER"}),
        ([3, 4], {"strides": [2, 1], "auto_pad": "SAME_LOWER"}),
        ([16], {"strides": [8], "pads": [4, 4]}),
        ([2, 3, 2], {"strides": [2, 2, 1], "pads": [0, 1, 0, 0, 1, 1]}),
    ],
    ids=str,
)
def test_conv_transpose(target, g, kernel, window):
    x = g.input("n", 4, "h", *[5] * (len(kernel) - 1))
    filters = 3 * window.get("group", 1)
    y = g.ConvTranspose(x, g.weights(4, 3, *kernel), g.weights(filters), **window)
    statistics = [g.weights(filters), g.weights(filters), g.weights(filters), g.positive(filters)]
    y = g.Relu(g.BatchNormalization(y, *statistics))
    sizes = [{"n": 1, "h": 4}, {"n": 2, "h": 7}]
    assert "pointwise" not in step_kinds(check_on_device(target, g, y, sizes=sizes))
    if target == CPU:
        target.check(g, y, sizes=sizes, disabled_rewrites=["conv-transpose-to-conv"])


@pytest.mark.parametrize(
    "window",
    [
        {"pads": [1] * 6},
        {"strides": [2, 1, 2], "dilations": [2, 2, 1], "pads": [2, 1, 0, 1, 0, 1], "group": 2},
        {"strides": [2, 2, 2], "auto_pad": "SAME_LOWER"},
    ],
    ids=str,
)
def test_conv_in_three_dimensions(target, g, window):
    weights = g.weights(6, 4 // window.get("group", 1), 3, 2, 3)
    y = g.Relu(g.Conv(g.input("n", 4, "d", 5, 6), weights, g.weights(6), **window))
    check_on_device(target, g, y, sizes=[{"n": 1, "d": 4}, {"n": 2, "d": 7}])


def test_conv_with_computed_weights(target, g):
    x = g.input("n", 4, "h", 6)
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 2, 1], "group": 2}
    y = g.Conv(x, g.input(6, 2, 3, 2), g.input(6), **window)
    z = g.ConvTranspose(x, g.input(4, 3, 3, 2), g.input(6), **window)
    check_on_device(target, g, y, z, sizes=[{"n": 1, "h": 4}, {"n": 2, "h": 7}])


def test_conv_with_channels_left_open(target, g):
    y = g.Conv(g.input(1, "c", 5, 5), g.weights(4, 3, 3, 3))
    engine = check_on_device(target, g, y)
    with pytest.raises(ingot.Error, match="conv0"):
        engine.run(g.feed(c=4))


@pytest.mark.parametrize("align", [0, 1])
def test_grid_sample(exact_target, align):
    g = Graph(opset=16)
    x, grid = g.input(2, 5, 6, 7), g.input(2, 9, 8, 2)
    outputs = [
        g.GridSample(x, grid, mode=mode, padding_mode=padding, align_corners=align)
        for mode in ("bilinear", "nearest")
        for padding in ("zeros", "border", "reflection")
    ]
    check_on_device(exact_target, g, *outputs, g.GridSample(x, grid, mode="bicubic"))


@pytest.mark.parametrize("opset", [10, 16])
def test_regions(exact_target, opset):
    g = Graph(opset=opset)
    x = g.input(2, 5, 12, 14)
    boxes = [[1, 2, 9, 20], [-30, -9, 70, 50], [3, 3, 3.2, 3.4], [40, 40, 50, 50]]
    images = g.given([1, 0, 1, 0], np.int64)
    bins = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}
    outputs = [g.RoiAlign(x, g.given(boxes), images, sampling_ratio=n, **bins) for n in (0, 2)]
    regions = g.given([[1, *box] for box in boxes])
    outputs.append(g.MaxRoiPool(x, regions, pooled_shape=[2, 3], spatial_scale=0.5))
    check_on_device(exact_target, g, *outputs)


def test_huge_regions_end_in_good_time(target, g):
    boxes = g.given([[-1e30, -1e30, 1e30, 1e30], [0, 0, 1e9, 1e9]])
    y = g.RoiAlign(g.input(1, 1, 4, 4), boxes, g.given([0, 0], np.int64))
    (result,) = target.build(g.model(y)).run(g.feed()).values()
    np.testing.assert_allclose(result, 0, atol=1e-6)


def test_top_k_with_k_from_the_run(target, g):
    values, indices = g.TopK(g.given([[1, 3, 3, 2, 3]]), g.input(1, dtype=np.int64), outputs=2)
    engine = target.build(g.model(values, indices))
    for k in (4, 0, 5):
        result = engine.run({**g.feed(), "x1": np.array([k])})
        assert result[indices.name].tolist() == [[1, 2, 4, 3, 0][:k]]
        assert result[values.name].tolist() == [[3, 3, 3, 2, 1][:k]]
    with pytest.raises(ingot.Error, match=r"topk0.*K is \[6\], which is more than axis 1"):
        engine.run({**g.feed(), "x1": np.array([6])})


def test_kept_boxes_flow_through_later_operators(exact_target, g):
    boxes = g.input(2, "n", 4)
    kept = g.NonMaxSuppression(boxes, g.input(2, 3, "n"), [50], [0.3], [0.5])
    chosen = g.GatherND(boxes, g.Gather(kept, [0, 2], axis=1)) @ g.weights(4, 2)
    sizes = [{"n": 300}, {"n": 1}, {"n": 700}]
    engine = exact_target.check(g, kept, chosen, sizes=sizes)
    nothing = engine.run({name: np.zeros_like(array) for name, array in g.feed().items()})
    assert [array.shape for array in nothing.values()] == [(0, 3), (0, 2)]


def test_scatter_leaves_its_data_to_other_readers(target, g):
    data = g.Neg(g.given([1, 2, 3]))
    target.expect(g, g.ScatterND(data, [[1]], [7.0]) + data, [-2, 5, -6])


def test_two_way_lstm_is_two_passes(target, g):
    x = g.input(5, 2, 3)
    weights = [g.random.standard_normal((2, 16, n)).astype(np.float32) for n in (3, 4)]
    both = g.LSTM(x, *weights, hidden_size=4, direction="bidirectional")
    reverse = ([-1], [-6], [0], [-1])
    second = g.LSTM(g.Slice(x, *reverse), *[w[1:] for w in weights], hidden_size=4)
    results = target.build(g.model(both=both, second=g.Slice(second, *reverse))).run(g.feed())
    assert_close(results["both"][:, 1], results["second"][:, 0], target.tolerance)


@pytest.mark.parametrize(
    ("op_type", "gates", "attributes"),
    [
        ("LSTM", 4, {}),
        ("LSTM", 4, {"input_forget": 1}),
        ("GRU", 3, {}),
        ("GRU", 3, {"linear_before_reset": 1, "clip": 0.7}),
        ("RNN", 1, {}),
    ],
    ids=str,
)
def test_recurrent_options(target, g, op_type, gates, attributes):
    x = g.input("t", 3, 5)
    lengths = g.given([4, 1, 3], np.int32)
    outputs = []
    for direction, is_full in itertools.product(["forward", "reverse", "bidirectional"], [0, 1]):
        ways = 2 if direction == "bidirectional" else 1
        inputs = [x, g.weights(ways, gates * 6, 5), g.weights(ways, gates * 6, 6)]
        if is_full:
            inputs += [g.weights(ways, gates * 12), lengths, g.input(ways, 3, 6)]
            inputs += [g.input(ways, 3, 6), g.weights(ways, 18)] * (gates == 4)
        count = 3 if gates == 4 else 2
        options = {"hidden_size": 6, "direction": direction, **attributes}
        outputs += g.node(op_type, *inputs, outputs=count, **options)
    check_on_device(target, g, *outputs, sizes=[{"t": 4}, {"t": 6}])


def test_activations_take_their_parameters_in_turn(target, g):
    options = {
        "activations": ["HardSigmoid", "ScaledTanh", "Elu"],
        "activation_alpha": [0.3, 0.8, 0.6],
        "activation_beta": [0.4, 1.5],
    }
    y = g.LSTM(g.input(3, 2, 4), g.weights(1, 20, 4), g.weights(1, 20, 5), hidden_size=5, **options)
    check_on_device(target, g, y)


@pytest.mark.parametrize(
    ("write", "name"),
    [
        (lambda g, i: g.ScatterElements(g.input(3), i, g.input(1)), "scatterelements"),
        (lambda g, i: g.ScatterND(g.input(3, 2), i, g.input(2)), "scatternd"),
        (lambda g, i: g.RoiAlign(g.input(2, 1, 4, 4), g.input(1, 4), i), "roialign"),
        (
            lambda g, i: g.RNN(
                g.input(2, 1, 3), g.weights(1, 2, 3), g.weights(1, 2, 2), None, g.cast(i, np.int32)
            ),
            "rnn",
        ),
    ],
)
def test_index_out_of_range_names_the_node(target, g, write, name):
    engine = target.build(g.model(write(g, g.given([1], np.int64, name="index"))))
    with pytest.raises(ingot.Error, match=rf"{name}.*(it is 3, .* size [23]$|of 3 .* 2 steps)"):
        engine.run({**g.feed(), "index": np.array([3])})
    engine.run(g.feed())


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda g: g.Resize(g.input(1, 4)), "needs scales or sizes"),
        (lambda g: g.Resize(g.input(1, 4), None, [1.0, 2.0], [1, 8]), "both given"),
        (lambda g: g.Resize(g.input(1, 4), None, [2.0]), "scales must have 2 entries"),
        (lambda g: g.Resize(g.input(1, 4), None, [1.0, -2.0]), "a scale is -2"),
        (lambda g: g.Resize(g.input(1, 0), None, None, [1, 3]), "empty input"),
        (lambda g: g.GridSample(g.input(1, 1, 4, 4), g.input(1, 2, 2, 3)), "grid .* does not fit"),
        (lambda g: g.Col2Im(g.input(1, 4, 5), [4, 4], [2, 2]), "does not hold an image"),
        (lambda g: g.ScatterND(g.input(3, 2), [[0]], g.input(1, 3)), "do not fit each other"),
        (lambda g: g.NonMaxSuppression(g.input(1, 3, 4), g.input(1, 1, 2)), "must be .batch"),
        (
            lambda g: g.GRU(g.input(2, 1, 3), g.weights(1, 6, 4), g.weights(1, 6, 2)),
            r"W must be \[1, 6, 3\], but is \[1, 6, 4\]",
        ),
    ],
)
def test_misfits_are_refused(g, write, message):
    with pytest.raises(ingot.Error, match=message):
        CPU.build(g.model(write(g)))


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int64])
def test_grid_sample_casts_samples_of_integers_back(exact_target, dtype):
    g = Graph(opset=20)
    grid = g.given([[[[-1, 0], [0, 0], [1, 0]]]])
    sampled = g.GridSample(g.given([[[[2, 9]]]], dtype), grid, align_corners=1)
    exact_target.expect(g, sampled, [[[[2, 5, 9]]]], dtype)


def test_a_crop_has_the_size_that_onnx_infers(exact_target, g):
    x = g.given([[[[0, 1, 2, 3, 4]]]])
    crop = {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize"}
    resized = g.Resize(x, [0.0, 0.5], [1.0], axes=[3], **crop)
    inferred = onnx.shape_inference.infer_shapes(g.model(resized)).graph.output[0]
    assert inferred.type.tensor_type.shape.dim[3].dim_value == 5
    exact_target.expect(g, resized, [[[[0, 0.5, 1, 1.5, 2]]]])
