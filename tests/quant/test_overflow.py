"""A run in which a finite value overflows FP16 says so, once."""

import numpy as np
import pytest

from support.targets import Target

pytestmark = pytest.mark.gpu

FP16 = Target("cuda", "fp16")


def layer(g, x, name, scale=0.125):
    return g.MatMul(x, g.weights(64, 64, scale=scale), name=name)


def in_a_layer(g, x):
    return layer(g, g.Relu(x), "culprit", scale=4.0)


def in_a_product(g, x):
    return g.MatMul(g.Transpose(x, perm=[1, 0]), x, name="culprit")


def in_element_wise_work(g, x):
    return g.Mul(x, g.Gather(x, [0]), name="culprit")


def warnings_of(caplog):
    return [record.message for record in caplog.records if "overflowed FP16" in record.message]


@pytest.mark.parametrize("overflow", [in_a_layer, in_a_product, in_element_wise_work])
def test_the_node_and_the_cure_are_named_once(g, caplog, overflow):
    first = layer(g, g.input(64, 64), "first")
    model = g.model(y=layer(g, overflow(g, first), "last", scale=1e-3))
    engine, feed = FP16.build(model), g.feed()
    engine.run(feed)
    assert warnings_of(caplog) == []
    large = {"x": feed["x"] * 3000}
    for _ in range(3):
        assert not np.isfinite(engine.run(large)["y"]).all()
    (warning,) = warnings_of(caplog)
    assert '"culprit"' in warning and "layer_precisions" in warning


def test_masks_and_nan_are_no_overflow(g, caplog):
    x = layer(g, g.input(8, 64), "first")
    masked = g.Where(g.Greater(x, 0.0), x, -np.inf)
    engine, feed = FP16.build(g.model(y=layer(g, g.Softmax(masked), "last"))), g.feed()
    feed["x"][0, 0] = np.nan
    assert np.isfinite(engine.run(feed)["y"][1:]).all()
    assert warnings_of(caplog) == []
