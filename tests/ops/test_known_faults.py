"""Kinds of fault that inference engines are known for, with answers from the specification."""

import itertools

import ingot
import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from support import blocks
from support.graphs import INT64_MAX, INT64_MIN, Graph
from support.targets import assert_same_bits


def test_zeros_from_pad_take_part_in_max_pool(target, g):
    padded = g.Pad(g.given([[[[-1, -2], [-3, -4]]]]), [0, 0, 1, 1] * 2)
    pooled = g.MaxPool(padded, kernel_shape=[2, 2], strides=[2, 2])
    target.expect(g, pooled, np.zeros((1, 1, 2, 2)))


@pytest.mark.parametrize(
    "window",
    [
        {"pads": [1, 0, 2, 1]},
        {"pads": [1, 1, 1, 1], "ceil_mode": 1},
        {"ceil_mode": 1},
        {"auto_pad": "SAME_UPPER"},
        {"auto_pad": "SAME_LOWER"},
        {"auto_pad": "VALID"},
    ],
    ids=str,
)
def test_windows_at_dynamic_sizes(target, window):
    g = Graph(opset=19)
    x = g.input(2, 5, "h", "w")
    window = {"kernel_shape": [3, 2], "strides": [2, 2], **window}
    outputs = [g.AveragePool(x, count_include_pad=flag, **window) for flag in (0, 1)]
    outputs.append(g.MaxPool(x - 5.0, **window))
    window.pop("ceil_mode", None)
    outputs.append(g.Conv(x, g.weights(3, 5, 3, 2), **window))
    target.check(g, *outputs, sizes=[{"h": h, "w": w} for h, w in [(3, 2), (4, 5), (7, 8)]])


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge"])
def test_pads_on_top_of_pads(target, g, mode):
    x = g.Pad(g.input(1, 2, "n", 5), [0, 0, 1, -1, 0, 0, 2, 1], 7.0)
    x = g.Pad(x, [1, 2, 0, 2], None, [-1, 2], mode=mode)
    target.check(g, g.Conv(x, g.weights(3, 2, 3, 3), pads=[0, 1, 2, 0], dilations=[2, 1]))


def test_shared_weights_are_scaled_apart(target, g):
    x, weight = g.given([[[[1]]]]), g.constant([[[[2.0]]]])
    results = [
        g.BatchNormalization(g.Conv(x, weight), [scale], [0.0], [0.0], [1.0], epsilon=0.0)
        for scale in (3.0, 5.0)
    ]
    target.expect(g, g.Concat(*results, axis=3), [[[[6, 10]]]])


def test_one_weight_in_many_roles(target, g):
    x, weight = g.input(40, 40), g.weights(40, 40)
    rows = g.Gather(weight, g.input(5, dtype=np.int64))
    target.check(g, x @ weight * 2.0, g.Gemm(x, weight, transB=1), x + weight, rows, weight)


def test_transpose_that_does_nothing(target, g):
    x = g.Transpose(g.given([[1, 2], [3, 4]]), perm=[0, 1])
    target.expect(g, x @ np.eye(2, dtype=np.float32) + [10.0, 20.0], [[11, 22], [13, 24]])


@pytest.mark.parametrize("perm", list(itertools.permutations(range(3))), ids=str)
def test_transposes_around_square_products(target, g, perm):
    x, y = g.input(4, 4, 4), g.input(4, 4, 4)
    turned = g.Transpose(x, perm=perm)
    weights = g.weights(4, 4)
    after = g.Transpose(x @ weights, perm=perm)
    target.check(g, turned @ y, y @ (turned * 0.5), turned @ weights, weights @ turned, after)


@pytest.mark.parametrize(("flip_a", "flip_b"), list(itertools.product([0, 1], repeat=2)))
def test_gemm_flags_on_top_of_transposes(target, g, flip_a, flip_b):
    a, options = g.Transpose(g.input(4, 4)), {"transA": flip_a, "transB": flip_b}
    constant = g.Gemm(a, g.weights(4, 4), g.weights(4, 1), alpha=0.5, beta=2.0, **options)
    target.check(g, constant, g.Gemm(a, g.Transpose(g.input(4, 4)), g.weights(4), **options))


def test_nearly_layer_norm(target, g):
    y = blocks.layer_norm(g, g.given([[[1, 2], [3, 6]]]), axes=[1])
    target.expect(g, y, [[[-1, -1], [1, 1]]])


@pytest.mark.parametrize("penalty", [-10000.0, float(np.finfo(np.float32).min)])
def test_fully_masked_row(target, g, penalty):
    q, k = g.given(np.zeros((1, 1, 2, 4))), g.given(np.zeros((1, 1, 2, 4)))
    scores = q @ g.Transpose(k, perm=[0, 1, 3, 2]) / 2.0
    weights = g.Softmax(scores + g.given([[0, penalty], [penalty, penalty]]))
    target.expect(g, weights @ g.given([[[[1] * 4, [3] * 4]]]), [[[[1] * 4, [2] * 4]]])


@pytest.mark.parametrize("is_guarded", [False, True])
def test_wholly_masked_tiles_and_rows(target, g, is_guarded):
    def mask(shape):
        penalties = np.zeros(shape)
        penalties[::2, : shape[1] - 2] = -np.inf
        penalties[1] = -np.inf
        return penalties

    scores = g.input(2, "n", 16) @ g.input(2, 16, "m") * 0.25 + g.input("n", "m", make=mask)
    weights = g.Softmax(scores)
    if is_guarded:
        weights = g.Where(g.IsNaN(weights), 0.0, weights)
    target.check(g, weights @ g.input(2, "m", 16), sizes=[{"n": 5, "m": 150}, {"n": 70, "m": 3}])


def test_inner_value_that_is_an_output(target, g):
    x = g.given([0, 1])
    s = g.Sigmoid(1.702 * x)
    outputs = target.build(g.model(s=s, y=x * s)).run(g.feed())
    target.compare(outputs, {"s": np.float32([0.5, 0.8458]), "y": np.float32([0, 0.8458])})


def test_every_output_arrives_under_its_exact_name(target, g):
    x = g.given([1, -2], name="in:0")
    y = g.Relu(x)
    named = {"a/b c": y, "naïve\n\x1b": y, "{}%s": g.constant([4.0]), "copy": x}
    outputs = target.build(g.model(x, **named)).run(g.feed())
    assert {name: array.tolist() for name, array in outputs.items()} == {
        "in:0": [1, -2],
        "a/b c": [1, 0],
        "naïve\n\x1b": [1, 0],
        "{}%s": [4],
        "copy": [1, -2],
    }
    assert not np.shares_memory(outputs["a/b c"], outputs["naïve\n\x1b"])


def test_live_buffer_is_not_overwritten(target, g):
    a = g.Neg(g.given([[1, -2], [3, -4]]))
    target.expect(g, g.Reshape(g.Relu(g.Reshape(a, [4])), [2, 2]) + a, [[-1, 4], [-3, 8]])


def test_views_with_other_readers_leave_nothing_behind(target, g):
    x = g.input(4, 6)
    left, right = g.Split(g.Tanh(x), axis=1, num_outputs=2, outputs=2)
    joined = g.Concat(g.Relu(right), left, g.Slice(x, [1], [4], [1]), left, axis=1)
    engine = target.check(g, g.Exp(joined), joined, right, sizes=[{}] * 3)
    feed = g.feed()
    untouched = {"x": feed["x"].copy()}
    first = engine.run(feed)
    engine.run(g.feed())
    assert_same_bits(engine.run(feed), first)
    assert_same_bits(feed, untouched)


@pytest.mark.parametrize(
    ("through", "expected"),
    [
        (np.int32, [2, -2, 0, 2049]),
        (bool, [1, 1, 0, 1]),
        (np.float16, [2.75, -2.75, 0, 2048]),
        (np.float64, [2.75, -2.75, 0, 2049]),
    ],
)
def test_casts_that_only_seem_to_cancel(target, g, through, expected):
    y = g.cast(g.cast(g.given([2.75, -2.75, 0, 2049]), through), np.float32)
    assert target.build(g.model(y=y)).run(g.feed())["y"].tolist() == expected


def test_slicing_backwards(target, g):
    target.expect(g, g.Slice(g.given(range(10)), [8], [1], [0], [-3]), [8, 5, 2])


@pytest.mark.parametrize("step", [1, 3, -1, -2, INT64_MAX, INT64_MIN])
def test_slice_bounds_on_a_dynamic_axis(exact_target, g, step):
    x = g.input(2, "n", dtype=np.int32)
    bounds = list(itertools.product([0, 2, -1, -4, 7, INT64_MAX, INT64_MIN], repeat=2))
    parts = [g.Slice(x, [start], [end], [-1], [step]) for start, end in bounds]
    engine = exact_target.build(g.model(*parts))
    for size in (0, 1, 3, 9):
        feed = g.feed(n=size)
        for (start, end), actual in zip(bounds, engine.run(feed).values(), strict=True):
            # Unlike Python, ONNX clamps a start before the beginning to the first element.
            first = max(start, -size) if size else start
            np.testing.assert_array_equal(actual, feed["x"][:, first:end:step], strict=True)


def test_negative_indices_and_axes(target, g):
    x, indices = g.input(3, "n", 4), g.given([[-1, 0], [2, -3]], np.int64)
    elements = g.GatherElements(x, g.given([[[-1, 0]]], np.int32), axis=-1)
    target.check(
        g,
        g.Gather(x, indices, axis=-2),
        g.Gather(x, -2, axis=1),
        g.GatherND(x, indices),
        elements,
        sizes=[{"n": 3}, {"n": 7}],
    )


def test_wide_integers_are_clipped_whole(target, g):
    clipped = g.Clip(g.given([2**32 + 5, -(2**40)], np.int64), -10, 10)
    target.expect(g, clipped, [10, -10], np.int64)


def test_integer_arithmetic_is_exact(target, g):
    big = 2**60 + 1
    a, b = g.given([big, -7, 7, -7], np.int64), g.given([3, 2, -2, -2], np.int64)
    model = g.model(
        sum=a + b,
        quotient=a / b,
        mod=g.Mod(a, b),
        fmod=g.Mod(a, b, fmod=1),
        total=g.ReduceSum(a),
        running=g.CumSum(a, 0),
        dot=a @ b,
        equal=g.Equal(a, big - 1),
    )
    outputs = target.build(model).run(g.feed())
    assert {name: array.tolist() for name, array in outputs.items()} == {
        "sum": [big + 3, -5, 5, -9],
        "quotient": [big // 3, -3, -3, 3],
        "mod": [big % 3, 1, -1, -1],
        "fmod": [big % 3, -1, 1, -1],
        "total": [big - 7],
        "running": [big, big - 7, big, big - 7],
        "dot": 3 * big - 14,
        "equal": [False] * 4,
    }


def test_nothing_found(target, g):
    y = g.input(1, "n", 6) @ g.weights(6, 3) + g.weights(3)
    engine = target.check(g, y, sizes=[{"n": 4}, {"n": 0}])
    feed = g.feed(n=4)
    before = engine.run(feed)
    assert engine.run(g.feed(n=0))[y.name].shape == (1, 0, 3)
    assert_same_bits(engine.run(feed), before)


def test_work_over_an_empty_axis(target, g):
    x = g.input(2, "n")
    model = g.model(
        sum=g.ReduceSum(x, [1]),
        product=g.ReduceProd(x, [1]),
        peak=g.ReduceMax(x, [1]),
        gram=x @ g.Transpose(x),
        joined=g.Concat(x, g.weights(2, 1), x, axis=1),
        padded=g.Pad(x, [0, 1, 0, 1], 3.0),
        weights=g.Softmax(x, axis=0),
    )
    engine = target.build(model)
    engine.run(g.feed(n=5))  # Leaves numbers in the buffers.
    feed = g.feed(n=0)
    reference = ReferenceEvaluator(model)
    expected = dict(zip(reference.output_names, reference.run(None, feed), strict=True))
    target.compare(engine.run(feed), expected)


def test_sizes_that_depend_on_data(target, g):
    kept = g.input("n", dtype=np.int32, make=lambda shape: np.arange(shape[0]) % 3 == 2)
    rows = g.GatherND(g.input("n", 6), g.Transpose(g.NonZero(kept)))
    scores = g.Softmax(blocks.linear(g, rows, 6, 4))
    again = g.NonZero(g.Greater(scores, -1.0))
    sizes = [{"n": n} for n in (7, 2, 0, 5000, 7)]
    target.check(g, scores, g.Shape(scores), again, g.ReduceSum(rows, [0]), sizes=sizes)


def test_ties_go_to_the_index_that_is_asked_for(target, g):
    x = g.given([[1, 5, 5, 1]])
    found = [
        op(x, axis=1, select_last_index=last) for op in (g.ArgMax, g.ArgMin) for last in (0, 1)
    ]
    target.expect(g, g.Concat(*found, axis=1), [[1, 2, 0, 3]], np.int64)


@pytest.mark.parametrize("index", [4, -5, 2**40])
def test_index_out_of_range_fails_that_run_alone(target, g, index):
    table = np.arange(8, dtype=np.float32).reshape(4, 2)
    rows = g.Gather(table, g.input(2, dtype=np.int64), name="lookup")
    context = target.build(g.model(y=rows)).create_context()
    message = rf'node "lookup" \(Gather\).* out of range: it is {index}, but the axis has size 4$'
    with pytest.raises(ingot.Error, match=message):
        context.run({"x": np.array([0, index])})
    assert context.run({"x": np.array([3, -4])})["y"].tolist() == [[6, 7], [0, 1]]
