"""Layers whose last wave of tiles is incomplete, which are too large for the reference kernels."""

import logging

import ingot
import numpy as np
import pytest

from support.networks import relative_error, samples
from support.targets import onnx_runtime

pytestmark = pytest.mark.gpu


def linear(g):
    """Its slow FP32 stores also show whether a stage is refilled before it has been read."""
    return g.Relu(g.input(4500, 1536) @ g.weights(1536, 1000, scale=0.03))


def wide_linear(g):
    """Its weights are taken in two panels, which differ in width."""
    return g.input(300, 2048) @ g.weights(2048, 6400, scale=0.02)


def convolution(g):
    weights = g.weights(256, 320, 3, 3, scale=0.02)
    return g.Conv(g.input(3, 320, 13, 13), weights, pads=[1] * 4)


@pytest.mark.parametrize(
    ("layer", "precision"),
    [(linear, "fp16"), (wide_linear, "fp16"), (convolution, "fp16"), (convolution, "int8")],
)
def test_each_tactic_agrees_with_the_baseline(g, caplog, layer, precision):
    """Tuning at -O2 runs them all, and warns of any whose result differs."""
    model, feed = g.model(y=layer(g)), g.feed()
    options = {"calibration_data": samples(g, 2)} if precision == "int8" else {}
    with caplog.at_level(logging.DEBUG, "ingot"):
        engine = ingot.build(model, "cuda", precision, opt_level=2, vendor_kernels=False, **options)
    if engine.inspect()["target"] != "sm_90":
        pytest.skip("only the kernels on wgmma have Stream-K")
    assert "_streamk" in caplog.text
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]
    results = [engine.run(feed)["y"] for _ in range(3)]
    assert all(np.array_equal(result, results[0]) for result in results)
    limit = 0.03 if precision == "int8" else 0.002
    assert relative_error(results[0], onnx_runtime(model)(feed)["y"]) < limit
