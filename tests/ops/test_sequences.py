"""Sequences and optional values, inside a model and as its inputs and outputs."""

import ingot
import ingot.backend
import numpy as np
import pytest
from onnx import TensorProto, helper

from support.bodies import FLAG, FLOATS, TRIP, body, branch
from support.graphs import Value
from support.targets import CPU, assert_close, onnx_runtime

VECTOR = helper.make_tensor_type_proto(TensorProto.FLOAT, [None])
VECTORS = helper.make_sequence_type_proto(VECTOR)


def prepared(target, g, outputs, **input_types):
    model = g.model(*outputs)
    model.graph.input.extend(helper.make_value_info(*entry) for entry in input_types.items())
    return ingot.backend.prepare(model, target.device.upper(), opt_level=0), model


def check(target, g, outputs, feeds, **input_types):
    runner, model = prepared(target, g, outputs, **input_types)
    reference = onnx_runtime(model)
    for feed in feeds:
        for actual, expected in zip(runner.run(feed), reference(feed).values(), strict=True):
            assert isinstance(actual, list) == isinstance(expected, list)
            if not isinstance(actual, list):
                actual, expected = [actual], [expected]
            for left, right in zip(actual, expected, strict=True):
                assert_close(left, right, 1e-5)


def vectors(*lengths):
    return [np.arange(length, dtype=np.float32) + 10 * i for i, length in enumerate(lengths)]


def test_a_sequence_of_known_length_costs_no_step(g):
    x = g.input("n", 3, 4)
    rows = g.SplitToSequence(x, axis=1, keepdims=0)
    rows = g.SequenceInsert(g.SequenceErase(rows, 0), g.Relu(g.SequenceAt(rows, -3)), 1)
    engine = CPU.check(g, g.ConcatFromSequence(rows, axis=-1, new_axis=1), g.SequenceLength(rows))
    assert {step["kind"] for step in engine.inspect()["steps"]} <= {"copy", "pointwise"}


def test_positions_that_only_a_run_knows(exact_target, g):
    given, x, at = Value(g, "s"), g.input(2), g.input(dtype=np.int64, name="at")
    longer = g.SequenceInsert(given, x, at)
    outputs = [
        longer,
        g.SequenceErase(given, at),
        g.SequenceErase(longer),
        g.SequenceAt(longer, at) * 2.0,
        g.ConcatFromSequence(longer, axis=0),
        g.SequenceLength(longer),
    ]
    cases = [((3, 0, 1), 0), ((3, 0, 1), -1), ((3, 0, 1), 2), ((5,), -1)]
    feeds = [g.feed() | {"s": vectors(*sizes), "at": np.array(at)} for sizes, at in cases]
    check(exact_target, g, outputs, feeds, s=VECTORS)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_splitting_a_dynamic_axis(exact_target, g, axis):
    x, step = g.input("n", "m"), g.input(dtype=np.int64, name="step")
    parts = g.SplitToSequence(x, step, axis=axis)
    lines = g.SplitToSequence(x, axis=axis, keepdims=0)
    outputs = [
        parts,
        g.ConcatFromSequence(parts, axis=axis),
        g.ConcatFromSequence(lines, axis=1, new_axis=1),
        g.SequenceAt(lines, -1),
    ]
    feeds = [g.feed(n=5, m=4) | {"step": np.array(step)} for step in (2, 1, 9)]
    check(exact_target, g, outputs, feeds)


def test_a_loop_collects_a_sequence(exact_target, g):
    x, trips = g.input(6), g.input(dtype=np.int64, name="trips")

    def write(trip, go, found):
        return [go, g.SequenceInsert(found, g.Slice(x, [0], g.Unsqueeze(trip, [0])))]

    inside = body(g, write, TRIP, FLAG, FLOATS)
    inside.input[2].type.CopyFrom(VECTORS)
    found = g.Loop(trips, True, g.SequenceEmpty(), body=inside)
    check(exact_target, g, [found], [g.feed() | {"trips": np.array(n)} for n in (4, 0, 1)])


def test_branches_give_sequences_of_different_lengths(exact_target, g):
    x, c = g.input(3), g.input(dtype=bool, name="c")
    chosen = branch(g, c, lambda: g.SequenceConstruct(x, g.Neg(x)), lambda: g.SequenceConstruct(x))
    outputs = [g.ConcatFromSequence(chosen, axis=0, new_axis=1), g.SequenceAt(chosen, -1)]
    check(exact_target, g, outputs, [g.feed() | {"c": np.array(c)} for c in (True, False)])


def test_sequence_map(exact_target, g):
    scale, offset = g.input(), g.input(1)
    inside = body(g, lambda v, s: [v * s + offset, g.Shape(v)], FLOATS, FLOATS)
    outputs = g.SequenceMap(Value(g, "s"), scale, body=inside, outputs=2)
    runner, _ = prepared(exact_target, g, outputs, s=VECTORS)
    for lengths in [(3, 1, 0, 4), ()]:
        feed = g.feed() | {"s": vectors(*lengths)}
        scaled, shapes = runner.run(feed)
        assert [shape.tolist() for shape in shapes] == [[length] for length in lengths]
        for actual, vector in zip(scaled, feed["s"], strict=True):
            assert_close(actual, vector * feed["x"] + feed["x1"], 1e-5)


def test_sequence_map_over_tensors_of_different_ranks(g):
    given = g.SequenceConstruct(g.given([1, -2]), g.given([[3], [-4]]))
    mapped = g.SequenceMap(given, body=body(g, lambda v: [g.Relu(v)], FLOATS))
    CPU.expect(g, g.SequenceAt(mapped, 1), [[3], [0]])


def test_optional_inputs_and_outputs(exact_target, g):
    x, maybe = g.given([1, 2]), Value(g, "maybe")
    has = g.OptionalHasElement(maybe)
    y = branch(g, has, lambda: x + g.OptionalGetElement(maybe), lambda: x)
    passed_on = branch(g, has, lambda: g.Optional(type=VECTOR), lambda: g.Optional(x))
    optional = helper.make_optional_type_proto(VECTOR)
    runner, _ = prepared(exact_target, g, [y, passed_on], maybe=optional)
    y, passed_on = runner.run(g.feed() | {"maybe": np.float32([10, 20])})
    assert (y.tolist(), passed_on) == ([11, 22], None)
    y, passed_on = runner.run(g.feed() | {"maybe": None})
    assert (y.tolist(), passed_on.tolist()) == ([1, 2], [1, 2])


def test_reading_an_absent_value_names_the_node(g):
    y = g.OptionalGetElement(Value(g, "maybe"), name="get")
    runner, _ = prepared(CPU, g, [y], maybe=helper.make_optional_type_proto(VECTORS))
    assert [v.tolist() for v in runner.run([vectors(2)])[0]] == [[0, 1]]
    with pytest.raises(ingot.Error, match=r'"get" \(OptionalGetElement\): .* is absent'):
        runner.run([None])


def test_bad_sequences_are_errors(g):
    y = g.SequenceAt(Value(g, "s"), 2, name="third")
    runner, model = prepared(CPU, g, [y], s=VECTORS)
    with pytest.raises(ingot.Error, match=r'"third" .* position 2 is out of range .* of 2 tensors'):
        runner.run([vectors(1, 1)])
    with pytest.raises(ingot.Error, match=r"shape \[1, 1\], but the sequence's type implies"):
        runner.run([[np.ones((1, 1), np.float32)] * 3])
    with pytest.raises(ingot.Error, match="an array of float64, but takes float32"):
        runner.run([[np.ones(1)]])
    shapes = np.zeros((3, 16), np.int64)
    shapes[:, :2] = 1, 100
    with pytest.raises(ingot.Error, match="has 5 elements, which its shapes do not fit"):
        CPU.build(model).run({"s.elements": np.ones(5, np.float32), "s.shapes": shapes})


def test_a_sequence_is_not_a_tensor(g):
    y = g.Relu(g.SequenceConstruct(g.input(2)), name="act")
    with pytest.raises(
        ingot.Error, match=r'"act" .* a sequence of float32 is given where a tensor'
    ):
        CPU.build(g.model(y))


@pytest.mark.parametrize("trips", [0, 1, 7])
def test_a_loop_that_only_appends_does_not_carry_the_sequence(exact_target, g, trips):
    x = g.input(7, 2)

    def write(trip, go, rows):
        head = g.Slice(x, [0], g.Unsqueeze(trip, [0]))
        rows = g.SequenceInsert(rows, head)
        is_odd = g.cast(g.Mod(trip, 2), bool)
        return [go, branch(g, is_odd, lambda: g.SequenceInsert(rows, -1.0 * head), lambda: rows)]

    inside = body(g, write, TRIP, FLAG, FLOATS)
    inside.input[2].CopyFrom(helper.make_tensor_sequence_value_info(inside.input[2].name, 1, None))
    rows = g.Loop(g.given(trips, np.int64), True, g.SequenceConstruct(x), body=inside)
    engine = exact_target.check(g, g.ConcatFromSequence(rows, axis=0), g.SequenceLength(rows))
    (call,) = (step for step in engine.inspect()["steps"] if "bodies" in step)
    assert not any("carried" in str(step["inputs"]) for step in call["bodies"][0])
