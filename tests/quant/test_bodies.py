"""Layers inside If and Loop are calibrated on what the samples bring there."""

import ingot
import numpy as np
import pytest

from support.bodies import branch, loop
from support.networks import relative_error
from support.targets import CPU


def build(model, data, precision="int8", device="cpu", **options):
    return ingot.build(model, device, precision, opt_level=0, calibration_data=data, **options)


def linear(g, x, name, scale=0.125):
    return g.MatMul(x, g.weights(64, 64, scale=scale), name=name)


def all_steps(steps):
    for step in steps:
        yield step
        for body in step.get("bodies", []):
            yield from all_steps(body)


def layers_of(engine):
    """Each linear step's type of input, without its sign."""
    steps = all_steps(engine.inspect()["steps"])
    return {s["name"]: s["precision"].lstrip("u") for s in steps if s["kind"] == "linear"}


def error_of(engine, model, feed):
    return relative_error(engine.run(feed)["y"], CPU.build(model).run(feed)["y"])


def two_branches(g):
    """The branches meet very different ranges."""
    x = linear(g, g.input(8, 64), "first")
    flag = g.input(dtype=bool, name="flag")
    return g.model(
        y=branch(g, flag, lambda: linear(g, x, "then"), lambda: linear(g, g.Relu(x), "else"))
    )


def feed_for(g, flag):
    return {"x": g.feed()["x"] * (1 if flag else 100), "flag": np.array(flag)}


def growing_loop(g, trips, growth):
    """A Loop with an If inside. Its values are largest in the last trip."""

    def write(trip, go, x):
        odd = g.Equal(g.Mod(trip, 2), 1)
        change = branch(g, odd, lambda: linear(g, x, "odd"), lambda: linear(g, x, "even"))
        return [go, x * growth + g.Tanh(linear(g, x, "each")) * 0.01 + change * 0.01]

    (y,) = loop(g, trips, True, [g.input(8, 64)], write, outputs=1)
    return g.model(y=y)


def test_each_branch_gets_its_own_ranges(exact_target, g):
    model = two_branches(g)
    data = [feed_for(g, flag) for flag in (True, False) * 4]
    engine = build(model, data, device=exact_target.device, layer_precisions={"first": "wide"})
    wide = "float32" if exact_target.device == "cpu" else "float16"
    assert layers_of(engine) == {"first": wide, "then": "int8", "else": "int8"}
    report = {
        layer["name"]: layer["precision"] for layer in engine.inspect()["quantization"]["layers"]
    }
    assert report == {"first": "wide", "then": "8-bit", "else": "8-bit"}
    assert all(1e-4 < error_of(engine, model, feed_for(g, flag)) < 0.03 for flag in (True, False))


def test_a_branch_that_no_sample_takes_stays_wide(g, caplog):
    model = two_branches(g)
    assert layers_of(build(model, [feed_for(g, True)]))["else"] == "float32"
    assert '"else" (MatMul) stays wide, as no calibration sample reaches it' in caplog.text
    with pytest.raises(ingot.Error, match="cannot run in 8 bits: no calibration sample"):
        build(model, [feed_for(g, True)], layer_precisions={"else": "8-bit"})


@pytest.mark.parametrize(("trips", "growth"), [(6, 1.5), (100, 1.0)])
def test_a_loop_is_calibrated_on_all_of_its_trips(exact_target, g, trips, growth):
    model = growing_loop(g, trips, growth)
    feed = g.feed()
    engine = build(model, [feed], device=exact_target.device)
    assert layers_of(engine) == dict.fromkeys(["each", "odd", "even"], "int8")
    assert 1e-6 < error_of(engine, model, feed) < 0.02


def test_a_search_or_a_cache_leaves_bodies_wide_and_says_so(g, caplog, tmp_path):
    model = two_branches(g)
    data = [feed_for(g, flag) for flag in (True, False) * 2]
    (tmp_path / "cache").write_text(build(model, data).calibration_cache())
    for precision, given in [("mixed", data), ("int8", tmp_path / "cache")]:
        caplog.clear()
        assert layers_of(build(model, given, precision))["then"] == "float32"
        assert "the layers inside If and Loop stay wide" in caplog.text


def test_a_search_needs_a_layer_outside_the_bodies(g):
    with pytest.raises(ingot.Error, match="all of its layers are inside If or Loop"):
        build(growing_loop(g, 2, 1.0), [g.feed()], "mixed")


def test_a_body_that_is_quantised_already_runs_in_8_bits(g):
    def quantised():
        x = g.DequantizeLinear(g.QuantizeLinear(rows, 0.03, np.uint8(128)), 0.03, np.uint8(128))
        weights = g.constant(g.random.integers(-127, 128, (64, 64)), np.int8)
        return g.MatMul(x, g.DequantizeLinear(weights, 0.01), name="inner")

    rows = g.input(8, 64)
    model = g.model(y=branch(g, g.given(True, bool), quantised, lambda: rows))
    engine = ingot.build(model, "cpu", "int8", opt_level=0)
    assert layers_of(engine) == {"inner": "int8"}
    feed = g.feed()
    expected = ingot.build(model, "reference").run(feed)["y"]
    assert relative_error(engine.run(feed)["y"], expected) < 1e-5


def test_samples_round_4_bit_weights_in_a_branch(g):
    mixing = g.random.standard_normal((8, 64))
    x = g.input(256, 64, make=lambda shape: g.random.standard_normal((shape[0], 8)) @ mixing)
    model = g.model(y=branch(g, g.given(True, bool), lambda: linear(g, x, "inner"), lambda: x))
    feed = g.feed()
    errors = [
        error_of(build(model, data, "fp32", weights="int4"), model, feed)
        for data in (None, [g.feed()])
    ]
    assert errors[1] < errors[0] / 2


def test_samples_find_an_overflow_in_a_loop(nvrtc, g):
    model = growing_loop(g, 8, 10.0)
    engine = build(model, [g.feed()], "fp16", "cuda", arch="sm_90")
    assert set(layers_of(engine).values()) == {"float32"}
