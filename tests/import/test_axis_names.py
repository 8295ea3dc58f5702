"""Axes with one name may differ, as in ONNX Runtime, and lose nothing where they agree."""

import ingot
import numpy as np
import pytest

from support.bodies import branch
from support.targets import CPU, onnx_runtime, step_kinds


def check(target, g, outputs, *all_shapes, **options):
    """Runs a saved and loaded engine on float inputs of each list of shapes."""
    model = g.model(*outputs)
    engine, reference = target.build(model, **options), onnx_runtime(model)
    for shapes in all_shapes:
        feed = feed_of(g, *shapes)
        target.compare(engine.run(feed), reference(feed), str(shapes))
    return engine


def feed_of(g, *shapes):
    names = [name for name, array in g.feed().items() if array.dtype == np.float32]
    reals = [g.random.standard_normal(shape).astype(np.float32) for shape in shapes]
    return g.feed() | dict(zip(names, reals, strict=True))


def attend(g, q, k, v, mask=None):
    scores = q @ g.Transpose(k, perm=[0, 2, 1])
    return g.Softmax(scores if mask is None else scores + mask) @ v


def test_every_axis_of_an_image_has_one_name(target, g):
    x = g.input("dynamic", 3, "dynamic", "dynamic")
    fine = g.Conv(x, g.weights(4, 3, 3, 3), pads=[1, 1, 1, 1])
    coarse = g.MaxPool(fine, kernel_shape=[2, 2], strides=[2, 2])
    y = fine + g.Resize(coarse, None, [1.0, 1.0, 2.0, 2.0])
    engine = check(target, g, [y], [(1, 3, 8, 12)], [(2, 3, 6, 4)])
    assert engine.inputs[0].shape == ("dynamic", 3, "dynamic", "dynamic")


def test_queries_and_keys_have_one_name(target, g):
    q, k, v = (g.input("batch", "length", 16) for _ in range(3))
    engine = check(target, g, [attend(g, q, k, v)], [(2, 3, 16), (2, 7, 16), (2, 7, 16)])
    assert "attention" in step_kinds(engine)
    with pytest.raises(ingot.Error, match="is 7 elsewhere in the inputs"):
        engine.run(feed_of(g, (2, 3, 16), (2, 7, 16), (2, 6, 16)))


def test_tokens_cache_and_mask_have_one_name(g):
    x, past, mask = g.input("b", "n", 8), g.input("b", "n", 8), g.input("b", 1, "n")
    keys = g.Concat(past, x, axis=1)
    check(CPU, g, [attend(g, x, keys, keys, mask)], [(2, 3, 8), (2, 4, 8), (2, 1, 7)])


def test_each_branch_ties_the_axes_that_it_reads(exact_target, g):
    """A merged decoder is given a placeholder for its cache on the first token."""
    x, memory, cached = (g.input("b", name, 16) for name in ("t", "s", "s"))
    flag = g.input(dtype=bool, name="has_cache")
    y = branch(g, flag, lambda: attend(g, x, cached, cached), lambda: attend(g, x, memory, memory))
    model = g.model(y)
    engine, reference = exact_target.build(model), onnx_runtime(model)
    for has_cache, shapes in [(False, [(2, 9, 16), (1, 0, 16)]), (True, [(0, 0, 16), (2, 9, 16)])]:
        feed = feed_of(g, (2, 3, 16), *shapes) | {"has_cache": np.array(has_cache)}
        exact_target.compare(engine.run(feed), reference(feed))
    assert engine.outputs[0].shape == ("b", "t", 16)
    (call,) = (step for step in engine.inspect()["steps"] if "bodies" in step)
    assert all("attention" in [step["kind"] for step in steps] for steps in call["bodies"])


def denoiser(g, expands):
    sample, timestep = g.input("batch", 4, "height", "width"), g.input("batch")
    if expands:
        timestep = g.Expand(timestep, g.size(sample, 0))
    angles = g.Unsqueeze(timestep, [1]) * g.weights(1, 4)
    embedding = g.Concat(g.Sin(angles), g.Cos(angles), axis=1) @ g.weights(8, 8)
    return g.Conv(sample, g.weights(8, 4, 1, 1)) + g.Unsqueeze(embedding, [2, 3])


@pytest.mark.parametrize("expands", [True, False])
def test_one_timestep_serves_a_batch(target, g, expands, tmp_path):
    shapes = [[(n, 4, 3, 5), (m,)] for n, m in [(2, 1), (3, 3), (1, 1), (5, 1)]]
    engine = check(target, g, [denoiser(g, expands)], *shapes)
    engine.save(tmp_path / "m.engine")
    feed = feed_of(g, *shapes[0])
    target.compare(ingot.load(tmp_path / "m.engine").run(feed), engine.run(feed))
    with pytest.raises(ingot.Error, match="batch is 3 elsewhere"):
        engine.run(feed_of(g, (3, 4, 3, 5), (2,)))


def test_any_operands_of_a_sum_may_be_broadcast(exact_target, g):
    y = g.input("n", "m") + g.input("n", "m") * g.input("n", "m")
    shapes = [(1, 4), (3, 4), (3, 1)], [(3, 4), (1, 1), (1, 4)], [(1, 1), (1, 1), (3, 4)]
    check(exact_target, g, [y], *shapes, [(0, 4), (1, 4), (1, 4)])


@pytest.mark.parametrize(
    "mix",
    [
        lambda g, b: g.ReduceSum(b, [0]),
        lambda g, b: g.Softmax(b, axis=0),
        lambda g, b: g.CumSum(b, 0),
        lambda g, b: g.Trilu(b),
        lambda g, b: g.EyeLike(b),
        lambda g, b: b * g.cast(g.size(b, 0), np.float32),
        lambda g, b: g.Transpose(g.Reshape(b, [2, -1])),
    ],
)
def test_an_input_is_not_repeated_where_that_would_show(g, mix):
    a, b = g.input("n", 2), g.input("n", 2)
    engine = check(CPU, g, [a + b, a * mix(g, b)], [(3, 2), (3, 2)])
    with pytest.raises(ingot.Error, match="n is 3 elsewhere .* different range of shapes"):
        engine.run(feed_of(g, (3, 2), (1, 2)))


def test_inputs_are_not_repeated_together_where_that_would_show(g):
    a, b, c = (g.input("n", 2) for _ in range(3))
    engine = check(CPU, g, [g.ReduceSum(a + b, [0]), a + c], [(3, 2), (1, 2), (3, 2)])
    with pytest.raises(ingot.Error, match="n is 3 elsewhere"):
        engine.run(feed_of(g, (1, 2), (1, 2), (3, 2)))


def test_shapes_may_disagree_about_a_name(g):
    a, b = g.input("n", 2), g.input("n", 2)
    shapes = {"x": [(1, 2), (3, 2), (8, 2)], "x1": (1, 2)}
    engine = check(CPU, g, [a + b, g.ReduceSum(b, [0])], [(3, 2), (1, 2)], shapes=shapes)
    with pytest.raises(ingot.Error, match="n from 1 to 8"):
        engine.run(feed_of(g, (9, 2), (1, 2)))


def test_a_range_reaches_the_other_axes_of_its_name(g):
    outputs = [g.Relu(g.input("n")), g.Relu(g.input("n"))]
    engine = check(CPU, g, outputs, [(2,), (8,)], shapes={"x": [(2,), (3,), (8,)]})
    with pytest.raises(ingot.Error, match="from 2 to 8"):
        engine.run(feed_of(g, (2,), (9,)))


def test_many_layers_with_caches_share_their_work(g):
    x, mask = g.input("b", "t", 16), g.input("b", 1, "total")
    for _ in range(40):
        keys = g.Concat(g.input("b", "past", 16), x, axis=1)
        x = x * 0.5 + attend(g, x, keys, keys, g.Slice(mask, [0], g.size(keys, 1), [2])) * 0.5
    engine = CPU.check(g, x, sizes=[{"b": 2, "t": 1, "past": 3, "total": 4}])
    assert engine.inspect()["rewrites"]["merge-repeated-nodes"] >= 39


def test_a_mask_that_is_read_by_position_has_the_batch_of_its_tokens(g):
    """As transformers exports it."""
    x, past, mask = g.input("b", "t", 16), g.input("b", "past", 16), g.input("b", "total")
    keys = g.Concat(past, x, axis=1)
    batch, length = (g.Squeeze(g.size(keys, axis), [0]) for axis in (0, 1))
    places = g.Unsqueeze(g.Range(0, batch, 1), [1, 2]) * length + g.Range(0, length, 1)
    y = attend(g, x, keys, keys, g.Gather(g.Reshape(mask, [-1]), places))
    engine = check(CPU, g, [y], [(2, 3, 16), (2, 4, 16), (2, 7)])
    with pytest.raises(ingot.Error, match="b is 2 elsewhere"):
        engine.run(feed_of(g, (2, 3, 16), (2, 4, 16), (3, 7)))


def test_images_at_two_scales_have_the_same_names(g):
    fine, coarse = g.input("n", 2, "h", "w"), g.input("n", 2, "h", "w")
    y = fine + g.Resize(coarse, None, [1.0, 1.0, 2.0, 2.0])
    check(CPU, g, [y], [(2, 2, 6, 4), (2, 2, 3, 2)])
