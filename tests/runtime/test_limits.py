"""The limits on what a model may ask for, and cancelling a run."""

import os
import signal
import threading

import ingot
import numpy as np
import onnx.parser
import pytest

from support.command import run_ingot
from support.targets import CPU

COUNTING = """
<ir_version: 10, opset_import: ["" : 18]>
main (int64 trips, float[1] x) => (float[1] y) {
    y = Loop(trips, , x)<body = body (int64 i, bool go, float[1] a) => (bool on, float[1] b) {
        on = Identity(go)
        b = Add(a, x)
    }>
}
"""


def count(context, trips):
    return context.run({"trips": np.array(trips), "x": np.float32([1])})["y"].item()


@pytest.fixture(autouse=True)
def restored_limits():
    before = ingot.limits()
    yield
    ingot.limits(**before)


def doubling(g):
    constant = g.weights(2000)
    for _ in range(20):
        constant = g.Concat(constant, constant, axis=0)
    return g.input(1) + constant


@pytest.mark.parametrize(
    ("limit", "make"),
    [
        ("rank", lambda g: g.Reshape(g.input(1), [1] * 33)),
        ("tensor_bytes", lambda g: g.Expand(g.input(1), [1 << 20, 1 << 20])),
        ("folding_bytes", doubling),
    ],
)
def test_a_model_past_a_default_limit_is_refused(g, limit, make):
    with pytest.raises(ingot.Error, match=f"past the limit {limit}="):
        CPU.build(g.model(make(g)))


def test_a_run_past_the_limit_leaves_the_engine_usable(g):
    engine = CPU.build(g.model(y=g.Expand(g.given([1]), g.input(2, dtype=np.int64))))
    for size, message in [(1 << 20, "tensor_bytes"), (1 << 40, "overflow|too large")]:
        with pytest.raises(ingot.Error, match=message):
            engine.run({"x": np.float32([1]), "x1": np.array([size, size])})
    assert engine.run({"x": np.float32([1]), "x1": np.array([1, 2])})["y"].tolist() == [[1, 1]]


def test_limits_can_be_changed(g, tmp_path):
    model = g.save(tmp_path / "m.onnx", g.Neg(g.Abs(g.input(1))))
    refused = run_ingot(
        "run", model, status=1, env={**os.environ, "INGOT_LIMITS": "rank=9,nodes=1"}
    )
    assert "past the limit nodes=1" in refused.stderr
    assert (
        "NAME=NUMBER"
        in run_ingot("run", model, status=1, env={**os.environ, "INGOT_LIMITS": "size"}).stderr
    )
    context = CPU.build(onnx.parser.parse_model(COUNTING)).create_context()
    assert ingot.limits(loop_trips=5)["loop_trips"] == 5
    with pytest.raises(ingot.Error, match="past the limit loop_trips=5"):
        count(context, 6)
    assert count(context, 5) == 6


@pytest.mark.parametrize(("setting", "status"), [("rank=9,", 0), ("rank=9,,nodes=9", 1), (",", 1)])
def test_only_a_last_comma_may_be_spare(g, tmp_path, setting, status):
    model = g.save(tmp_path / "m.onnx", g.Neg(g.input(1)))
    result = run_ingot("run", model, status=status, env={**os.environ, "INGOT_LIMITS": setting})
    assert ("NAME=NUMBER" in result.stderr) == (status == 1)


@pytest.mark.parametrize("has_context", [False, True])
def test_ctrl_c_stops_an_endless_run(exact_target, has_context):
    engine = exact_target.build(onnx.parser.parse_model(COUNTING))
    runner = engine.create_context() if has_context else engine
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
            count(runner, 1 << 62)
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert count(runner, 3) == 4


def test_an_endless_run_can_be_cancelled(exact_target):
    context = exact_target.build(onnx.parser.parse_model(COUNTING)).create_context()
    threading.Timer(0.1, context.cancel).start()
    with pytest.raises(ingot.Error, match="cancelled"):
        count(context, 1 << 62)
    assert count(context, 3) == 4
