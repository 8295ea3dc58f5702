"""Operators on integers, spectra and lists that depend on data: none needs the reference kernel."""

import ingot
import numpy as np
import pytest

from support import bodies
from support.graphs import INT64_MAX, Graph
from support.targets import CPU, assert_close, step_kinds


@pytest.mark.parametrize("op", ["Div", "Mod"])
def test_integer_division_by_zero_is_an_error(target, g, op):
    a, b = g.given([7, -8], np.int64), g.given([2, 4], np.int64)
    engine = target.build(g.model(getattr(g, op)(a, b)))
    assert "reference" not in step_kinds(engine)
    with pytest.raises(ingot.Error, match=rf"\({op}\): integer division by zero"):
        engine.run({**g.feed(), b.name: np.array([2, 0])})
    (result,) = engine.run(g.feed()).values()
    assert result.tolist() == {"Div": [3, -2], "Mod": [1, 0]}[op]


def test_only_sizes_are_read_back(target, g):
    ids = g.given([[3, 0, 3], [0, 9, 1]], np.int64)
    total = g.ReduceSum(ids, keepdims=0)
    steps = g.Range(g.ReduceMin(ids, keepdims=0), total, g.ReduceMax(ids, keepdims=0))
    engine = target.check(g, g.NonZero(ids), g.Unique(ids), steps, g.CumSum(ids, np.array(1)))
    assert "reference" not in step_kinds(engine)


def test_stft_of_a_dynamic_signal(target, tmp_path):
    g = Graph(opset=17)
    window = np.hanning(53).astype(np.float32)
    signal = g.input(2, "samples", 1)
    target.build(g.model(g.STFT(signal, np.array(10), window))).save(tmp_path / "stft.engine")
    engine = ingot.load(tmp_path / "stft.engine")
    assert step_kinds(engine) == ["fft"]
    for samples in (53, 300):
        feed = g.feed(samples=samples)
        frames = np.lib.stride_tricks.sliding_window_view(feed[signal.name][..., 0], 53, axis=1)
        spectra = np.fft.rfft(frames[:, ::10] * window)
        expected = np.stack([spectra.real, spectra.imag], -1).astype(np.float32)
        assert_close(*engine.run(feed).values(), expected, 1e-5)
    with pytest.raises(ingot.Error, match="shorter than a frame"):
        engine.run(g.feed(samples=52))


def test_a_large_table_is_read_afresh_in_each_run(g):
    """From the second run with the same array on, a CPU reads it where it lies."""
    table = g.input(40_000, 8)
    engine = CPU.build(g.model(g.Gather(table, g.given([39_999, 0], np.int64))))
    feed = g.feed()
    for run in range(6):
        if run == 4:
            feed[table.name] = feed[table.name].copy()
        feed[table.name][[-1, 0]] = run
        (rows,) = engine.run(feed).values()
        assert (rows == run).all()


def bag_loop(g, reduction, is_weighted=False, step=1):
    """An EmbeddingBag as PyTorch exports it."""
    table, indices = g.weights(10, 5), g.input("n", dtype=np.int64)
    weights = g.input("n") if is_weighted else None
    starts = g.Concat(g.given([0, 2, 3], np.int64), g.Shape(indices), axis=0)
    ends = g.Slice(starts, [1], [INT64_MAX])

    def write(trip, condition):
        bounds = [g.Unsqueeze(g.Gather(of, trip), [0]) for of in (starts, ends)]
        rows = g.Gather(table, g.Slice(indices, *bounds, [0], [step]))
        if is_weighted:
            rows = g.Mul(rows, g.Unsqueeze(g.Slice(weights, *bounds, [0]), [1]))
        return condition, getattr(g, reduction)(rows, [0], keepdims=0)

    return indices, bodies.loop(g, np.array(3), np.array(True), [], write, 1)[0]


@pytest.mark.parametrize(
    ("reduction", "is_weighted"), [("ReduceSum", True), ("ReduceMean", False), ("ReduceMax", False)]
)
def test_embedding_bag_is_one_step(target, reduction, is_weighted):
    g = Graph(opset=18)
    indices, bags = bag_loop(g, reduction, is_weighted)
    engine = target.check(g, bags, sizes=[{"n": 4}, {"n": 9}])
    assert "ingot.EmbeddingBag" in step_kinds(engine)
    with pytest.raises(ingot.Error, match="out of range"):
        engine.run({**g.feed(n=4), indices.name: np.array([0, 1, 10, 2])})


def test_a_loop_that_skips_indices_is_no_embedding_bag():
    g = Graph(opset=18)
    engine = CPU.check(g, bag_loop(g, "ReduceSum", step=2)[1], sizes=[{"n": 9}])
    assert "call" in step_kinds(engine)
