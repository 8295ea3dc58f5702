"""Weights keep their digits in FP16, however small they are or a rewrite would make them."""

import ingot
import numpy as np
import pytest

from support.networks import relative_error
from support.targets import onnx_runtime


def fp16_error(g, y):
    model, feed = g.model(y=y), g.feed()
    engine = ingot.build(model, "cpu", "fp16", opt_level=0)
    actual, expected = (np.float64(run(feed)["y"]) for run in (engine.run, onnx_runtime(model)))
    return relative_error(actual, expected)


@pytest.mark.parametrize(("size", "factor"), [(0.002, 2.0**-14), (100, 4000.0)])
def test_a_scale_is_not_folded_out_of_range(g, size, factor):
    y = g.Conv(g.input(1, 8, 6, 6), g.weights(8, 8, 1, 1, scale=size)) * factor
    assert fp16_error(g, y) < 1e-3


def test_an_fp16_model_keeps_its_scale_apart(g):
    x = g.given(1e4 * g.random.uniform(-1, 1, (4, 8)), np.float16)
    y = (x @ np.float16(0.002 * g.random.standard_normal((8, 8)))) * np.float16(2.0**-14)
    assert fp16_error(g, y) < 3e-3


@pytest.mark.parametrize("is_conv", [False, True])
def test_tiny_weights_are_not_rounded_away(g, is_conv):
    if is_conv:
        y = g.Conv(g.input(1, 8, 6), g.weights(5, 8, 3, scale=1e-8), g.weights(5, scale=1e-8))
    else:
        y = g.input(3, 8) @ g.weights(8, 5, scale=1e-8)
    assert fp16_error(g, y) < 1e-3
