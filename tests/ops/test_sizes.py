"""Dynamic sizes, and arithmetic on them."""

import ingot
import numpy as np
import pytest

from support.graphs import INT64_MAX, INT64_MIN
from support.targets import CPU, step_kinds

SIZES = [{"n": n} for n in (1, 2, 7, 12)]


def test_sizes_that_broadcast_only_at_run_time(target, g):
    a, b = g.input("n", 4), g.input("m", 4)
    sizes = [{"n": n, "m": m} for n, m in [(3, 3), (1, 5), (5, 1), (0, 1), (1, 1)]]
    target.check(g, a - b, g.Relu(a @ g.weights(4, 4) + b), sizes=sizes)


def test_arithmetic_on_sizes_keeps_the_signs_of_onnx(g):
    n = g.size(g.input("n"), 0)
    below = n - 5
    CPU.check(
        g,
        below / 2,
        n / -3,
        g.Mod(below, 3),
        g.Mod(n, -3),
        g.Abs(below),
        g.Where(g.Less(below, 0), n * n, g.Max(n, 9)),
        g.cast(below, bool),
        g.cast(n * 100, np.uint8),
        g.Sqrt(g.cast(n, np.float32)),
        g.Range(g.Squeeze(below, [0]), -9, -2),
        sizes=SIZES,
    )


def test_sizes_beside_the_widest_integers(g):
    n = g.size(g.input("n"), 0)
    results = [
        op(n, limit)
        for op in (g.Equal, g.Less, g.Greater, g.LessOrEqual, g.Min, g.Max)
        for limit in (INT64_MAX, INT64_MIN)
    ]
    CPU.check(g, *results, sizes=SIZES)


@pytest.mark.parametrize(("start", "end"), [(1, INT64_MAX), (0, -1), (1, -1), (1, 150)])
def test_long_chains_of_slices(g, start, end):
    x = g.input("n")
    for _ in range(40):
        x = g.Tanh(g.Slice(x, [start], [end]))
    CPU.check(g, x, sizes=[{"n": n} for n in (0, 30, 100, 300)])


def test_a_formula_that_keeps_doubling_is_refused(g):
    x = g.input("n")
    for _ in range(40):
        x = g.Slice(x, [-200], [-1])
    with pytest.raises(ingot.Error, match=r"\(Slice\): .* grows too long.* shapes option"):
        CPU.build(g.model(x))
    CPU.check(g, x, sizes=[{"n": 220}], shapes={"x": [220]})


def test_long_chains_of_windows(g):
    x = g.input(1, 2, "n")
    for _ in range(12):
        x = g.Conv(x, g.weights(2, 2, 3), auto_pad="SAME_UPPER", strides=[2])
        x = g.MaxPool(x, kernel_shape=[2], strides=[2], pads=[1, 1], ceil_mode=1)
        x = g.Concat(x, x, x, x, axis=2)
    CPU.check(g, x, sizes=SIZES)


def test_shapes_given_as_inputs(target, g):
    x = g.input("n", 6)
    target.check(
        g,
        g.Relu(g.Reshape(x, g.given([0, -1, 2], np.int64))),
        g.Expand(x, g.given([2, 1, 1], np.int64)) * 2.0,
        g.Slice(x, g.given([-1], np.int64), g.given([0], np.int64), [1], [-2]),
        g.ReduceSum(x, g.given([1], np.int64), keepdims=0),
        g.Tile(x, g.given([2, 1], np.int64)),
        sizes=SIZES,
    )


def test_more_shapes_than_a_context_remembers(target, g):
    y = g.Softmax(g.input("n", 8) @ g.weights(8, 8))
    target.check(g, y, sizes=[{"n": n} for n in [*range(40, 0, -1), 40, 1, 90, 1]])


def test_a_range_is_served_and_enforced(target, g):
    y = g.Relu(g.input("n", 4))
    shapes = {"x": [(2, 4), (3, 4), (8, 4)]}
    engine = target.check(g, y, sizes=[{"n": 2}, {"n": 8}], shapes=shapes)
    for size in (1, 9):
        with pytest.raises(ingot.Error, match="n from 2 to 8"):
            engine.run(g.feed(n=size))


def test_a_fixed_shape_fixes_the_sizes_that_share_its_names(g):
    engine = CPU.build(g.model(g.input("n", "m") + g.input("n", 1)), shapes={"x": (2, 5)})
    assert [tensor.shape for tensor in engine.inputs] == [(2, 5), (2, 1)]


@pytest.mark.parametrize(
    ("make_output", "size", "message"),
    [
        (lambda g, x: x + g.weights(4), 3, r"\(Add\): shapes \[3\] and \[4\] cannot broadcast"),
        (lambda g, x: x @ g.weights(4, 2), 3, r"\(MatMul\): inner sizes differ: A is \[3\]"),
        (lambda g, x: g.Reshape(x, [-1, 2]), 3, r"cannot reshape \[3\]"),
        (lambda g, x: g.Flatten(g.Reshape(x, [-1, 2]), axis=0), 3, r"cannot reshape \[3\]"),
        (lambda g, x: g.Squeeze(x, [0]), 3, "is not of size 1"),
        (lambda g, x: g.Gather(x, 5), 5, "index 5 is out of range"),
        (lambda g, x: g.Expand(x, [4]) + g.weights(4), 3, "cannot broadcast"),
        (lambda g, x: g.Split(x, [2, 2], outputs=2)[0], 3, "cannot be split"),
        (lambda g, x: g.MaxPool(g.Unsqueeze(x, [0, 1]), kernel_shape=[4]), 2, "too small"),
    ],
)
def test_sizes_that_do_not_fit_are_an_error(exact_target, g, make_output, size, message):
    engine = exact_target.build(g.model(make_output(g, g.input("n"))))
    with pytest.raises(ingot.Error, match=message):
        engine.run(g.feed(n=size))


def test_squeeze_without_axes_refuses_only_a_dynamic_size_of_one(g):
    engine = CPU.check(g, g.Squeeze(g.input("n", 1, 2)), sizes=[{"n": 3}, {"n": 0}])
    with pytest.raises(ingot.Error, match="rank of the result would change"):
        engine.run(g.feed(n=1))


def test_a_concat_of_many_dynamic_inputs_is_one_step(target, g):
    """With a copy for each, planning would take quadratic time."""
    parts = [g.input(2, f"n{i}") for i in range(300)]
    engine = target.check(g, g.Concat(*parts, axis=1), sizes=[{f"n{i}": i % 4 for i in range(300)}])
    assert step_kinds(engine) == ["concat"]
