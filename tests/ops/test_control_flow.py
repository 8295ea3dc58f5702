"""If, Loop and Scan."""

import ingot
import numpy as np
import pytest
from onnx import helper

from support.bodies import FLOATS, body, branch, loop
from support.graphs import Graph
from support.targets import CPU, assert_same_bits, onnx_runtime, step_kinds


def check_feeds(target, g, outputs, changes, sizes=({},)):
    """One engine against ONNX Runtime, with each of `changes` made to the inputs in turn."""
    model = g.model(*outputs)
    engine, reference = target.build(model), onnx_runtime(model)
    for size in sizes:
        for change in changes:
            feed = g.feed(**size) | {name: np.asarray(value) for name, value in change.items()}
            target.compare(engine.run(feed), reference(feed), f"{size} {change}")
    return engine


BOTH_WAYS = [{"c": True}, {"c": False}, {"c": True}]


def test_branches_give_two_shapes(target, g):
    x, c = g.given([1, 2]), g.input(dtype=bool, name="c")
    y = branch(g, c, lambda: g.Concat(x, x, axis=0), lambda: x)
    engine = target.build(g.model(y))
    for condition, expected in [(True, [1, 2, 1, 2]), (False, [1, 2]), (True, [1, 2, 1, 2])]:
        assert engine.run(g.feed() | {"c": np.array(condition)})[y.name].tolist() == expected


def test_branches_read_outer_values_weights_and_sizes(target, g):
    x, c = g.input("n", 8, "m", 6), g.input(1, dtype=bool, name="c")
    inner = g.Relu(g.Conv(x, g.weights(8, 8, 1, 1)))
    shape = g.Concat(g.size(x, 0) * 2, [-1], axis=0)
    weights = g.weights(8, 8, 3, 3, scale=0.1)
    y = branch(
        g,
        c,
        lambda: g.Reshape(g.Conv(inner, weights, pads=[1] * 4) + x, shape),
        lambda: g.Reshape(g.Tanh(inner), shape),
    )
    changes = [{"c": [True]}, {"c": [False]}]
    engine = check_feeds(target, g, [g.Sigmoid(y), inner], changes, [{"n": 2}, {"n": 1, "m": 5}])
    (call,) = [step for step in engine.inspect()["steps"] if step["kind"] == "call"]
    assert ["conv" in [step["kind"] for step in body] for body in call["bodies"]] == [True, False]
    assert "discovery" not in str(engine.inspect())


def test_a_branch_may_give_views_constants_and_one_value_twice(exact_target, g):
    x, c = g.input(40), g.input(dtype=bool, name="c")
    tail = g.Slice(g.Neg(x), [8], [40])
    ys = branch(
        g,
        c,
        lambda: [g.Slice(tail, [8], [24]), tail, tail],
        lambda: [g.weights(3), g.Slice(x, [1], [2]), x],
        outputs=3,
    )
    check_feeds(exact_target, g, [g.Exp(y) for y in ys] + ys, BOTH_WAYS)


def test_a_condition_that_is_known_leaves_no_call(g):
    x = g.input("n", 4)
    y = branch(g, g.Equal(g.size(x, 1), [4]), lambda: g.Relu(x), lambda: x @ g.weights(4, 4))
    assert step_kinds(CPU.check(g, y)) == ["pointwise"]


def test_only_the_branch_that_is_taken_must_fit_the_sizes(exact_target, g):
    x = g.input("n")
    is_six = g.Equal(g.size(x, 0), [6])
    y = branch(g, is_six, lambda: g.Reshape(x, [2, 3]), lambda: g.Unsqueeze(x, [0]))
    check_feeds(exact_target, g, [y], [{}], [{"n": 6}, {"n": 5}, {"n": 0}, {"n": 6}])


def squeezed_if_possible(g, x):
    """As PyTorch exports `x.squeeze(-1)` for a dynamic size."""
    is_unit = g.Equal(g.size(x, -1), [1])
    return branch(g, is_unit, lambda: g.Squeeze(x, [-1]), lambda: x, name="squeeze")


def test_branches_may_differ_in_rank_where_later_nodes_even_that_out(exact_target, g):
    x = g.input(2, 3, "n")
    y = squeezed_if_possible(g, g.Relu(x))
    outputs = [g.Flatten(g.Softmax(y, axis=-1)), g.Shape(y), g.Neg(x)]
    check_feeds(exact_target, g, outputs, [{}], [{"n": 1}, {"n": 4}, {"n": 1}])


def test_ranks_may_differ_inside_a_branch(exact_target, g):
    x, c = g.input(2, "n"), g.input(dtype=bool, name="c")
    y = branch(g, c, lambda: squeezed_if_possible(g, x), lambda: g.Neg(x))
    check_feeds(exact_target, g, [g.Shape(y)], BOTH_WAYS, [{"n": 1}, {"n": 4}])


def test_a_branch_that_cannot_run_fails_only_when_it_is_taken(exact_target, g):
    x = g.input(2, 3, "n")
    y = g.Gemm(squeezed_if_possible(g, x), g.weights(3, 5), name="dense")
    engine = check_feeds(exact_target, g, [y], [{}], [{"n": 1}])
    with pytest.raises(ingot.Error, match=r'"squeeze" \(If\): its else_branch is .*"dense"'):
        engine.run(g.feed(n=2))
    assert engine.run(g.feed(n=1))[y.name].shape == (2, 5)


def test_an_output_of_two_ranks_is_refused(g):
    y = squeezed_if_possible(g, g.input(2, "n"))
    with pytest.raises(ingot.Error, match=r'"squeeze" \(If\): .* must have one rank'):
        CPU.build(g.model(y))


TRIP_COUNTS = [{"trips": count} for count in (3, 0, 1, 40, -2, 3)]


def test_loop_carries_and_stacks(target, g):
    h, trips = g.input("n", 16), g.input(dtype=np.int64, name="trips")
    matrix = 0.1 * g.random.standard_normal((16, 16), np.float32)
    weights, bias = g.constant(matrix), g.Tanh(g.input(16))

    def write(trip, go, state):
        state = g.Tanh(state @ weights + bias)
        return [go, state, state * g.cast(trip, np.float32)]

    last, stack = loop(g, trips, True, [h], write, outputs=2)
    engine = target.build(g.model(last, stack))
    for change in TRIP_COUNTS:
        feed = g.feed(n=2) | {"trips": np.array(change["trips"])}
        state, slices = feed["x"], np.zeros((0, 2, 16), np.float32)
        for trip in range(change["trips"]):
            state = np.tanh(state @ matrix + np.tanh(feed["x2"]))
            slices = np.concatenate([slices, [state * np.float32(trip)]])
        target.compare(engine.run(feed), {last.name: state, stack.name: slices})


def test_loop_exits_early(exact_target, g):
    x, limit = g.given([1, 2]), g.input(name="limit")
    start = g.input(dtype=bool, name="c")

    def write(_trip, _go, value):
        doubled = value * 2.0
        return [g.Less(g.ReduceSum(doubled, keepdims=0), limit), doubled, value]

    outputs = loop(g, None, start, [x], write, outputs=2)
    limits = [{"limit": np.float32(limit), "c": True} for limit in (100, 0, 1e6)]
    engine = check_feeds(exact_target, g, outputs, limits)
    last, stack = engine.run(g.feed() | {"c": np.array(False)}).values()
    assert (last.tolist(), stack.shape) == ([1, 2], (0, 2))


def test_carried_values_may_grow_and_swap(exact_target, g):
    a, b = g.input("n", 2), g.input("n", 2)
    trips = g.input(dtype=np.int64, name="trips")

    def write(_trip, go, left, right, same):
        return [go, right, g.Concat(left, g.Slice(right, [0], [1]) + 1.0, axis=0), same]

    outputs = loop(g, trips, True, [a, b, g.Neg(a)], write, outputs=3)
    check_feeds(exact_target, g, outputs, TRIP_COUNTS, [{"n": 1}, {"n": 3}])


def test_trips_are_counted_beyond_a_thousand(exact_target, g):
    (stack,) = loop(g, 2500, True, [], lambda trip, go: [go, trip], outputs=1)
    exact_target.expect(g, stack, np.arange(2500), np.int64)


def test_nested_loops_and_branches_with_sizes_that_depend_on_data(exact_target, g):
    x, trips = g.input(5, "n"), g.input(dtype=np.int64, name="trips")

    def outer(i, go, total):
        row = g.Gather(x, g.Mod(i, 5))

        def inner(j, go, part):
            positive = g.Gather(row, g.Squeeze(g.NonZero(g.Greater(row, 0.0)), [0]))
            is_even = g.Equal(g.Mod(i + j, 2), 0)
            return [go, branch(g, is_even, lambda: g.Concat(part, positive, axis=0), lambda: part)]

        return [go, *loop(g, g.Mod(i, 3), True, [total], inner, outputs=1)]

    outputs = loop(g, trips, True, [g.constant([0.5])], outer, outputs=1)
    check_feeds(exact_target, g, outputs, TRIP_COUNTS, [{"n": 6}, {"n": 1}])


def test_slices_of_changing_shape_are_an_error(exact_target, g):
    x = g.input(1)
    outputs = loop(
        g, 3, True, [x], lambda _, go, v: [go, g.Concat(v, v, axis=0), v], outputs=2, name="grow"
    )
    with pytest.raises(ingot.Error, match=r'"grow" \(Loop\): one trip gives shape \[1\]'):
        exact_target.build(g.model(*outputs)).run(g.feed())


def test_a_bad_index_in_a_body_names_its_node(exact_target, g):
    x, trips = g.input(3, 2), g.input(dtype=np.int64, name="trips")
    first = loop(g, 2, True, [], lambda i, go: [go, g.Gather(g.Neg(x), i)], outputs=1)
    second = loop(g, trips, True, [], lambda i, go: [go, g.Gather(x, i, name="pick")], outputs=1)
    engine = exact_target.build(g.model(*first, *second))
    with pytest.raises(ingot.Error, match=r'"pick" \(Gather\): an index is out of range'):
        engine.run(g.feed() | {"trips": np.array(4)})
    feed = g.feed() | {"trips": np.array(3)}
    np.testing.assert_array_equal(engine.run(feed)[second[0].name], feed["x"])


@pytest.mark.parametrize("input_axis", [0, 1, -1])
@pytest.mark.parametrize(("backwards", "output_axis"), [(0, 0), (1, 1), (1, -1)])
def test_scan_axes_and_directions(exact_target, g, input_axis, backwards, output_axis):
    x = g.input("n", "n", "n")
    state = g.ReduceMax(x, [0], keepdims=0)

    def write(total, a, b):
        return [total * 0.5 + a, total - b, a * b]

    outputs = g.Scan(
        state,
        x,
        g.Tanh(x),
        body=body(g, write, FLOATS, FLOATS, FLOATS),
        num_scan_inputs=2,
        scan_input_axes=[input_axis, 0],
        scan_input_directions=[backwards, 0],
        scan_output_axes=[output_axis, 0],
        scan_output_directions=[0, backwards],
        outputs=3,
    )
    engine = check_feeds(exact_target, g, outputs, [{}], [{"n": 4}, {"n": 1}])
    assert engine.outputs[1].shape == ("n", "n", "n")


def test_scan_of_opset_8_with_lengths(exact_target):
    g = Graph(opset=8)
    x = g.given([[[1], [2], [3]], [[10], [20], [30]]])
    inside = body(g, lambda total, a: [total + a, total + a], FLOATS, FLOATS)
    lengths, start = g.given([3, 2], np.int64), g.given([[0], [0]])
    _, sums = g.Scan(lengths, start, x, body=inside, num_scan_inputs=1, directions=[1], outputs=2)
    exact_target.expect(g, sums, [[[3], [5], [6]], [[20], [30], [0]]])


def test_scan_inputs_must_be_equally_long(g):
    inside = body(g, lambda a, b: [a + b], FLOATS, FLOATS)
    y = g.Scan(g.input("n"), g.input("m"), body=inside, num_scan_inputs=2, name="zip")
    engine = CPU.build(g.model(y))
    with pytest.raises(ingot.Error, match=r'"zip" \(Scan\): .* lengths are \[2, 3\]'):
        engine.run(g.feed(n=2, m=3))


def nested(g, depth):
    x, c = g.input(2), g.input(dtype=bool, name="c")

    def level(left):
        return g.Neg(x) if left == 0 else branch(g, c, lambda: level(left - 1) + 1.0, lambda: x)

    return level(depth)


def test_deep_nesting(g):
    check_feeds(CPU, g, [nested(g, 20)], BOTH_WAYS)


def length_prefixed(number, content):
    size, prefix = len(content), bytes([number << 3 | 2])
    while size >= 128:
        prefix, size = prefix + bytes([size & 127 | 128]), size >> 7
    return prefix + bytes([size]) + content


def test_nesting_has_a_limit():
    graph = b""
    for _ in range(2000):  # Protocol buffer libraries refuse to write this.
        graph = length_prefixed(1, length_prefixed(5, length_prefixed(6, graph)))
    with pytest.raises(ingot.Error, match="past the limit nesting=32"):
        CPU.build(length_prefixed(7, graph))


def test_sibling_bodies_may_use_the_same_names(g):
    def side(op_type):
        nodes = [helper.make_node(op_type, ["x"], ["t"]), helper.make_node("Exp", ["t"], ["u"])]
        return helper.make_graph(nodes[::-1], "", [], [helper.make_empty_tensor_value_info("u")])

    g.given([-1, 2])
    first = g.If(True, then_branch=side("Relu"), else_branch=side("Neg"))
    second = g.If(False, then_branch=side("Relu"), else_branch=side("Neg"))
    CPU.expect(g, first * second, np.exp([1.0, 0.0]))


def test_faults_in_bodies_are_named_when_the_engine_is_built(g):
    x, c = g.input(2), g.input(dtype=bool)
    unknown = g.model(branch(g, c, lambda: g.Frobnicate(x), lambda: x))
    with pytest.raises(ingot.Error, match='not supported:\n  "Frobnicate"'):
        CPU.build(unknown)
    g.nodes.clear()
    missing = g.model(branch(g, c, lambda: g.Relu(x, name="inner"), lambda: x))
    then_branch = next(a.g for a in missing.graph.node[0].attribute if a.name == "then_branch")
    then_branch.node[0].input[0] = "lost"
    with pytest.raises(ingot.Error, match=r'"inner" \(Relu\): nothing defines its input "lost"'):
        CPU.build(missing)


def test_bodies_are_tuned_saved_and_loaded(target, g, tmp_path):
    x, trips = g.input("n", 16, 6, 6), g.input(dtype=np.int64, name="trips")
    weights = g.weights(16, 16, 3, 3, scale=0.05)

    def write(trip, go, state):
        step = branch(
            g, g.Less(trip, 2), lambda: g.Conv(state, weights, pads=[1] * 4), lambda: g.Tanh(state)
        )
        return [go, state + step]

    model = g.model(*loop(g, trips, True, [x], write, outputs=1))
    engine = target.build(model, opt_level=1)
    engine.save(tmp_path / "loop.engine")
    loaded = ingot.load(tmp_path / "loop.engine", device=target.device, strict=True)
    feed = g.feed() | {"trips": np.array(4)}
    target.compare(engine.run(feed), onnx_runtime(model)(feed))
    assert_same_bits(loaded.run(feed), engine.run(feed))
    context = loaded.create_context()
    context.set_inputs(feed)
    assert "call" in [step["kind"] for step in context.profile(runs=2)]


def test_bodies_compile_for_a_gpu_that_is_not_here(nvrtc, g):
    x, c = g.input(4, 16), g.input(dtype=bool)
    y = branch(g, c, lambda: x @ g.weights(16, 16), lambda: g.Tanh(x))
    engine = ingot.build(g.model(y), device="cuda", arch="sm_90", opt_level=0)
    assert engine.inspect()["plans"][0]["code_bytes"] > 0
