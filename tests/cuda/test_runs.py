"""What only a GPU does: graph replays, tuned tactics, device arrays and running out of memory."""

import logging

import ingot
import numpy as np
import pytest

from support import blocks
from support.graphs import Graph
from support.targets import Target, assert_same_bits, onnx_runtime

pytestmark = pytest.mark.gpu

FP16 = Target("cuda", "fp16")


@pytest.mark.parametrize("network", [blocks.encoder, blocks.classifier])
@pytest.mark.parametrize("vendor_kernels", [True, False])
def test_a_tuned_engine_replays_and_reloads_to_the_same_bits(
    network, vendor_kernels, tmp_path, caplog
):
    g = Graph()
    model = g.model(*network(g))
    with caplog.at_level(logging.WARNING, "ingot"):
        engine = FP16.build(model, opt_level=1, vendor_kernels=vendor_kernels)
    assert "dropped" not in caplog.text
    tactics = {tactic for step in engine.inspect()["steps"] for tactic in step["tactics"]}
    assert vendor_kernels or not any(name.startswith(("cublas", "cudnn")) for name in tactics)

    feed = g.feed(height=20, width=20)
    launched = engine.run(feed)
    FP16.compare(launched, onnx_runtime(model)(feed))
    for _ in range(20):
        assert_same_bits(engine.run(feed), launched)
    engine.save(tmp_path / "m.engine")
    assert_same_bits(ingot.load(tmp_path / "m.engine").run(feed), launched)


def test_overlapping_branches_give_the_same_bits_a_thousand_times(g):
    x = blocks.conv(g, g.input(1, 8, 20, 20), 8, 64)
    for _ in range(3):
        deep = blocks.conv(g, g.Relu(blocks.conv(g, x, 64, 64)), 64, 64)
        x = g.Relu(deep + blocks.conv(g, x, 64, 64, 1))
        pooled = g.MaxPool(x, kernel_shape=[3, 3], pads=[1] * 4)
        parts = [blocks.conv(g, x, 64, 16, size) for size in (7, 1, 3)]
        x = g.Concat(*parts, blocks.conv(g, pooled, 64, 16, 1), axis=1)
    model = g.model(x)
    context = FP16.build(model, opt_level=1).create_context()
    # Taking turns, so that a step that ran too early would find the other feed's values.
    feeds = [g.feed(), g.feed()]
    first = [context.run(feed) for feed in feeds]
    for feed, outputs in zip(feeds, first, strict=True):
        FP16.compare(outputs, onnx_runtime(model)(feed))
    for run in range(1000):
        assert_same_bits(context.run(feeds[run % 2]), first[run % 2])


def test_a_graph_survives_a_growing_arena(g):
    weights = g.weights(16, 16)
    model = g.model(g.Relu(g.input("n", 16) @ weights) @ weights)
    context = FP16.build(model).create_context()
    for rows in [2, 2, 2, 300, 300, 2, 2, 300]:
        feed = g.feed(n=rows)
        FP16.compare(context.run(feed), onnx_runtime(model)(feed))


def test_a_bad_index_in_a_replay_leaves_the_context_usable(g):
    rows = g.Gather(g.weights(10, 8), g.input(2, dtype=np.int64), name="lookup")
    context = FP16.build(g.model(rows)).create_context()
    good = {"x": np.array([0, -10])}
    expected = context.run(good)
    context.run(good)
    with pytest.raises(ingot.Error, match=r'"lookup".*out of range'):
        context.run({"x": np.array([0, 10])})
    assert_same_bits(context.run(good), expected)


def test_device_arrays_that_move_or_are_unaligned(g):
    torch = pytest.importorskip("torch")
    context = FP16.build(g.model(y=g.Neg(g.input(64)))).create_context()
    store = torch.arange(1024, dtype=torch.float32, device="cuda")
    for start in [0, 0, 0, 64, 1, 1, 1, 0, 64, 128]:
        outputs = context.run({"x": store[start : start + 64]})
        np.testing.assert_array_equal(outputs["y"], -np.arange(start, start + 64))


def test_many_buffers_at_new_addresses(g):
    torch = pytest.importorskip("torch")
    lengths = [*range(1, 19), 3_000_001]
    outputs = {f"y{n}": g.Neg(g.input(n, dtype=np.int8, name=f"x{n}")) for n in lengths}
    context = FP16.build(g.model(**outputs)).create_context()
    store = torch.randint(-99, 99, (3_001_000,), dtype=torch.int8, device="cuda")
    for start in [0, 16, 33, 256]:
        rooms = {n: torch.full((n + 300,), 100, dtype=torch.int8, device="cuda") for n in lengths}
        context.run(
            {f"x{n}": store[start : start + n] for n in lengths},
            out={f"y{n}": rooms[n][start : start + n] for n in lengths},
        )
        for n, room in rooms.items():
            expected = torch.full_like(room, 100)
            expected[start : start + n] = -store[start : start + n]
            assert torch.equal(room, expected), (start, n)


def test_running_out_of_memory_leaves_the_context_usable(g):
    column = g.input("n", 1)
    model = g.model(y=column + g.Transpose(column))
    context = Target("cuda", "fp32").build(model).create_context()
    before = ingot.limits()
    ingot.limits(tensor_bytes=2**50)
    try:
        with pytest.raises(ingot.Error, match="the GPU has no room"):
            context.run(g.feed(n=2**20))
    finally:
        ingot.limits(**before)
    feed = g.feed(n=3)
    np.testing.assert_array_equal(context.run(feed)["y"], feed["x"] + feed["x"].T)
