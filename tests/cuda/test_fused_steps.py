"""How fused steps are planned, listed and run. The C++ cases check each of their kernels."""

import logging

import ingot
import pytest

from support import blocks
from support.networks import relative_error
from support.targets import onnx_runtime

SEPARABLE = "conv+depthwise+conv"


def inverted_residual(g, batch=1, channels=32, side=14):
    """Between two pools, which keep the casts of its input and output out of it."""

    def pooled(x):
        return g.MaxPool(x, kernel_shape=[2, 2])

    x = pooled(blocks.conv(g, g.input(batch, 8, side, side, name="x"), 8, channels, 1))
    wide = g.Relu(blocks.conv(g, x, channels, 6 * channels, 1))
    wide = g.Relu(blocks.conv(g, wide, 6 * channels, 6 * channels, group=6 * channels))
    return g.model(y=pooled(blocks.conv(g, wide, 6 * channels, channels, 1) + x))


def planned_kinds(model, **options):
    engine = ingot.build(model, "cuda", "fp16", opt_level=0, arch="sm_90", **options)
    return [step["kind"] for step in engine.inspect()["steps"]]


@pytest.mark.no_gpu
@pytest.mark.usefixtures("nvrtc")
class TestPlans:
    def test_a_fused_step_is_listed_in_place_of_its_links(self, g):
        kinds = planned_kinds(inverted_residual(g))
        assert SEPARABLE in kinds and "depthwise" not in kinds

    def test_one_that_loses_is_not_listed(self, g):
        kinds = planned_kinds(inverted_residual(g, 64, 160, 8))
        assert SEPARABLE not in kinds and "depthwise" in kinds

    def test_both_are_listed_where_each_wins_at_some_size(self, g):
        kinds = planned_kinds(inverted_residual(g, "batch", 160, 8))
        assert SEPARABLE in kinds and "depthwise" in kinds

    def test_pinned_layers_are_not_fused(self, g):
        assert SEPARABLE not in planned_kinds(inverted_residual(g), layer_precisions={"*": "fp32"})

    def test_halves_and_pools_lie_in_their_concat(self, g):
        whole = blocks.conv(g, g.input(1, 3, 20, 20), 3, 32)
        first, second = g.Slice(whole, [0], [16], [1]), g.Slice(whole, [16], [32], [1])
        pooled = g.MaxPool(second, kernel_shape=[5, 5], pads=[2] * 4)
        joined = g.Concat(first, second, pooled, axis=1)
        assert "copy" not in planned_kinds(g.model(y=blocks.conv(g, joined, 48, 8, 1)))


@pytest.mark.gpu
@pytest.mark.parametrize("opt_level", [0, 1])
def test_an_engine_changes_between_the_two_forms(g, caplog, tmp_path, opt_level):
    model = inverted_residual(g, "batch", 160, 8)
    with caplog.at_level(logging.WARNING, "ingot"):
        engine = ingot.build(model, "cuda", "fp16", opt_level=opt_level)
    assert "dropped" not in caplog.text
    engine.save(tmp_path / "block.engine")
    loaded, refitted = ingot.load(tmp_path / "block.engine"), engine.refit(model)
    listed, context = engine.inspect()["steps"], engine.create_context()
    for batch in (1, 64, 2):
        feed = g.feed(batch=batch)
        result = context.run(feed)["y"]
        assert relative_error(result, onnx_runtime(model)(feed)["y"]) < 0.002
        assert (loaded.run(feed)["y"] == result).all() and (refitted.run(feed)["y"] == result).all()
        kinds = [step["kind"] for step in context.profile(1)]
        assert (SEPARABLE in kinds) != ("depthwise" in kinds)
        assert [listed[step["number"]]["kind"] for step in context.profile(1)] == kinds
