"""What ONNX Runtime accepts, although ONNX's text does not."""

import ingot
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from support.bodies import branch, loop
from support.targets import CPU, onnx_runtime

BATCHES = [{"n": 1}, {"n": 3}]


def test_squeeze_without_axes_where_the_rank_comes_back(exact_target, g):
    x = g.input("n", "t", 4)
    squeezed = g.Relu(g.Squeeze(g.Unsqueeze(x, [1])))
    sizes = [{"n": 1, "t": 5}, {"n": 1, "t": 1}, {"n": 2, "t": 5}]
    engine = exact_target.check(g, x + g.Softmax(squeezed @ g.weights(4, 4)), sizes=sizes)
    with pytest.raises(ingot.Error, match="would drop an inner dynamic size"):
        engine.run(g.feed(n=2, t=1))


def test_squeeze_without_axes_before_what_ignores_ranks(g):
    squeezed = g.Squeeze(g.input("n", "t", 1, 4)) * 2.0
    outputs = g.Reshape(squeezed, [-1, 2]), g.ReduceSum(squeezed, keepdims=0)
    CPU.check(g, *outputs, sizes=[{"n": 2, "t": 1}, {"n": 1, "t": 1}, {}])


def test_a_model_may_need_squeeze_to_drop_its_batch(g):
    CPU.check(g, g.Transpose(g.Squeeze(g.input("n", 2, 3)), perm=[1, 0]), sizes=[{"n": 1}])


def test_squeeze_with_an_empty_list_of_axes(g):
    CPU.check(g, g.Squeeze(g.input(1, 3, 1), []))
    g.nodes.clear()
    g.opset = 11
    y = g.Squeeze(g.input(1, 3, 1))
    g.nodes[0].attribute.append(
        helper.make_attribute("axes", [], attr_type=onnx.AttributeProto.INTS)
    )
    CPU.check(g, y)


@pytest.mark.parametrize("trips", [20, None])
def test_a_loop_without_a_condition_stops_when_its_body_says(exact_target, g, trips):
    def halve(_trip, _go, value):
        half = value * 0.5
        return [g.Greater(g.ReduceMax(half, keepdims=0), 1.0), half]

    (y,) = loop(g, trips, None, [g.given([6, 2])], halve, outputs=1)
    exact_target.expect(g, y, [0.75, 0.25])


@pytest.mark.parametrize("start", [0.0, [0.0]])
def test_a_carried_value_broadcasts_on_the_first_trip(exact_target, g, start):
    x = g.input(3, "n", 4)
    (y,) = loop(g, 3, True, [start], lambda i, go, total: [go, total * 0.5 + g.Gather(x, i)], 1)
    exact_target.check(g, y, sizes=BATCHES)


def test_a_carried_value_whose_first_rank_matters_is_refused(g):
    x = g.input(4)

    def write(_trip, go, total):
        return [go, total + x + g.cast(g.Size(g.Shape(total)), np.float32)]

    with pytest.raises(ingot.Error, match="its rank must stay"):
        CPU.build(g.model(*loop(g, 3, True, [0.0], write, 1)))


@pytest.mark.parametrize("is_computed", [False, True])
@pytest.mark.parametrize("order", [1, -1])
def test_an_empty_part_of_a_concat_need_not_fit(exact_target, g, order, is_computed):
    cache, x = g.input("a", "b", "c"), g.input("n", "t", 4)
    y = g.Concat(*[cache, g.Relu(x) if is_computed else x][::order], axis=1)
    sizes = [{"a": 0, "b": 0, "c": 0}, {"a": 1, "b": 0, "c": 7}, {"c": 4}]
    engine = exact_target.check(g, y, sizes=sizes)
    with pytest.raises(ingot.Error, match="cannot be joined"):
        engine.run(g.feed(a=2, c=4))


def test_an_empty_constant_of_another_rank_in_a_concat(g):
    x = g.input("n", 4)
    y = g.Concat(np.zeros(0, np.float32), x, np.zeros((0, 9), np.float32), x, axis=0)
    feed = g.feed()
    np.testing.assert_array_equal(
        CPU.build(g.model(y)).run(feed)[y.name], np.tile(feed["x"], (2, 1))
    )


def test_a_scalar_fed_as_a_list_of_one(exact_target, g):
    model = g.model(g.input(2, 3) * g.input(name="gain"))
    engine, feed = exact_target.build(model), g.feed() | {"gain": np.float32([2])}
    exact_target.compare(engine.run(feed), onnx_runtime(model)(feed))
    with pytest.raises(ingot.Error, match=r"has shape \[2\], but the engine takes \[\]"):
        engine.run(feed | {"gain": np.float32([2, 3])})


def test_a_computed_minus_one_in_reshape(exact_target, g):
    x, other = g.input("n", 6), g.input("m")
    y = g.Relu(g.Reshape(x, g.Concat(g.size(other, 0) - 2, [3], axis=0)))
    engine = exact_target.check(g, y, sizes=[{"n": 2, "m": 1}, {"n": 2, "m": 6}])
    with pytest.raises(ingot.Error, match="cannot reshape"):
        engine.run(g.feed(m=0))


def test_external_data_of_length_zero(g, tmp_path):
    model = g.model(g.input(4) * g.weights(4))
    feed = g.feed()
    expected = onnx_runtime(model)(feed)
    path = tmp_path / "m.onnx"
    onnx.save(model, path, save_as_external_data=True, location="w.bin", size_threshold=0)
    model = onnx.load(path, load_external_data=False)
    (length,) = (e for e in model.graph.initializer[0].external_data if e.key == "length")
    length.value = "0"
    path.write_bytes(model.SerializeToString())
    CPU.compare(CPU.build(path).run(feed), expected)


def test_padding_attributes_that_say_nothing(g):
    x = g.input(1, 2, 5)
    CPU.check(
        g,
        g.Conv(x, g.weights(2, 2, 3), auto_pad="", pads=[1, 0]),
        g.ConvTranspose(x, g.weights(2, 2, 3), auto_pad=""),
        g.MaxPool(x, kernel_shape=[2], auto_pad=""),
        g.MaxPool(x, kernel_shape=[3], auto_pad="VALID", pads=[1, 1]),
    )


def test_the_last_of_two_initializers_with_one_name_counts(g):
    y = g.input(2) + g.constant([1.0, 2.0])
    g.constants.append(numpy_helper.from_array(np.float32([10, 20]), "c0"))
    CPU.check(g, y)


@pytest.mark.parametrize("opset", [17, 19])
@pytest.mark.parametrize(("window", "stride"), [(4, 1), (4, 2), (5, 2), (7, 7)])
def test_a_pool_larger_than_its_input(exact_target, g, opset, window, stride):
    g.opset = opset
    x = g.input(2, 3, 3, 3)
    sliding = {"kernel_shape": [window, 2], "strides": [stride, 1]}
    pools = [pool(x, **sliding) for pool in (g.MaxPool, g.AveragePool, g.LpPool)]
    exact_target.check(g, *pools, g.AveragePool(x, count_include_pad=1, **sliding))


def test_pools_may_shrink_a_dynamic_image_to_one_pixel(exact_target, g):
    x = g.input(1, 3, "n", "m")
    for pool in (g.MaxPool, g.AveragePool, g.MaxPool):
        x = pool(x, kernel_shape=[2, 2], strides=[2, 2])
    exact_target.check(g, x, sizes=[{"n": 1, "m": 5}, {"n": 16, "m": 3}])


def test_lists_whose_length_only_a_run_proves(exact_target, g):
    rows, bounds = g.input("n", 2), g.input("m", dtype=np.int64, make=lambda _: [0, 2, 5, 6])
    place = g.given([1], np.int64)
    start, end = g.Slice(bounds, place, place + 1), g.Slice(bounds, place + 1, place + 2)
    outputs = [
        g.Slice(rows, start, end),
        branch(g, g.given(True, bool), lambda: g.Slice(rows, start, end), lambda: rows),
        g.Slice(rows, start - 1, end, [1]),
        g.Gather(rows, g.Squeeze(end)),
        g.Range(g.Squeeze(start), g.Squeeze(end), 1),
        g.TopK(rows, start, axis=0, outputs=2)[0],
        g.Reshape(rows, g.Concat(start, [-1], axis=0)),
    ]
    engine = exact_target.check(g, *outputs, sizes=[{"n": 6}])
    with pytest.raises(ingot.Error, match=r"input \d must be \[1\], but is \[0\]"):
        engine.run(g.feed(n=6) | {place.name: np.int64([3])})


def test_the_build_warns_of_a_branch_that_cannot_run(g, caplog):
    x = g.input(3)
    y = branch(g, g.given(True, bool), lambda: g.Relu(x), lambda: x + g.weights(4))
    CPU.expect(g, g.Shape(y), [3], np.int64)
    CPU.build(g.model(y))
    assert "a run that takes its else_branch will fail" in caplog.text
    assert "cannot broadcast" in caplog.text


def test_the_phase_of_a_real_bin_is_that_of_pytorch(exact_target, g):
    signal = np.float32([[-1, -2, -1, -2], [0, 0, 0, 0], [1, 3, 2, -1]])
    spectrum = g.STFT(g.given(signal.reshape(1, 12, 1)), 4, None, 4)
    x, y = (g.Gather(spectrum, part, axis=3) for part in (0, 1))
    angle = g.Atan(y / x)
    turned = g.Where(g.Greater(y, 0.0), angle + np.pi, angle - np.pi)
    expected = [[np.pi, 0, 0], [0, 0, 0], [0, np.arctan2(-4, -1), 0]]
    exact_target.expect(g, g.Where(g.Less(x, 0.0), turned, angle), [expected])
