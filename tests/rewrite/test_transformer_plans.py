"""What the rewrites for attention and rotary embedding leave of a plan."""

import ingot
import numpy as np
import pytest

from support import attention_cases, rotary_cases
from support.attention_cases import HIDDEN, LOWEST, Decoder
from support.targets import CPU, assert_close, onnx_runtime, step_kinds

WINDOW_CASES = attention_cases.CASES["recognize-attention-window"]


@pytest.mark.parametrize(
    "case",
    [
        "causal and padded",
        "sliding",
        "sliced buffer",
        "triangle times positions",
        "square after zeros",
    ],
)
def test_no_mask_of_queries_by_keys_is_left(g, tmp_path, case):
    engine = CPU.build(g.model(WINDOW_CASES[case][1](g)))
    steps = engine.inspect()["steps"]
    assert step_kinds(engine).count("attention") == 1
    # Only the attention itself has an axis for the queries beside one for the keys.
    assert [
        step for step in steps if "n, n+m" in step["summary"] or "n, m+n" in step["summary"]
    ] == []


@pytest.mark.parametrize("fill", [LOWEST, HIDDEN])
def test_left_padding_leaves_the_tokens_rows_exact(exact_target, g, fill):
    d = Decoder(g, past=0)
    is_token = g.GreaterOrEqual(d.keys, g.given([[[[0]]], [[[2]]]], np.int64))
    model = g.model(d.seeing(g.And(d.is_causal(), is_token), fill))
    engine = exact_target.build(model)
    assert "recognize-attention-window" in engine.inspect()["rewrites"]
    feed = g.feed(n=5)
    (actual,), (expected,) = engine.run(feed).values(), onnx_runtime(model)(feed).values()
    assert_close(actual[0], expected[0], exact_target.tolerance)
    assert_close(actual[1, :, 2:], expected[1, :, 2:], exact_target.tolerance)
    assert (np.isfinite(actual[1, :, :2]) == np.isfinite(fill)).all()


def test_a_text_longer_than_the_mask_buffer_is_refused(g):
    engine = CPU.build(g.model(attention_cases.sliced_buffer(g)))
    with pytest.raises(ingot.Error, match="attention mask's size"):
        engine.run(g.feed(n=3, m=14))


def test_casts_around_softmax_need_no_steps(target, g):
    model = g.model(attention_cases.softmax_in_fp32(g))
    engine = target.build(model)
    assert "softmax" not in step_kinds(engine)
    feed = g.feed(n=3, m=5)
    (actual,), (expected,) = engine.run(feed).values(), onnx_runtime(model)(feed).values()
    assert_close(actual, expected, 1e-2)


@pytest.mark.parametrize("turn", [rotary_cases.rotate_half, rotary_cases.rotate_unbound])
@pytest.mark.parametrize("is_partial", [False, True])
def test_a_rotation_is_one_step(target, g, turn, is_partial):
    y = rotary_cases.partial(g, turn) if is_partial else rotary_cases.rotated(g, turn)
    engine = target.check(g, g.Transpose(y, perm=[0, 2, 1, 3]))
    assert len(step_kinds(engine)) == 1


def test_an_expand_to_a_shortened_length_needs_no_readback(g):
    x = g.input(2, "n")
    sizes = g.Concat([-1], g.size(x, 1) - 1, axis=0)
    y = g.Expand(g.input(2, 1), g.Where(g.Equal(sizes, [-1, -1]), [1, 1], sizes))
    engine = CPU.check(g, y, sizes=[{"n": 4}, {"n": 1}])
    assert not any("found" in step["summary"] for step in engine.inspect()["steps"])


def test_heads_that_were_merged_with_the_batch_are_read_in_place(g):
    engine = CPU.check(g, attention_cases.length_first(g))
    assert step_kinds(engine)[:2] == ["linear", "attention"]
