"""Tensors that stay in a context from run to run."""

import importlib.util
from pathlib import Path

import ingot
import numpy as np
import onnx
import pytest

from support.targets import CPU, assert_close, onnx_runtime


def running_sum(g):
    total = g.input("batch", 3, name="x") + g.input("batch", 3, name="sum")
    return g.model(y=total * 2.0, new_sum=total)


def growing_cache(g, rank=4):
    """Of rank 4 it is updated in place, and otherwise copied."""
    lead = ["batch", 2][: rank - 2]
    past, x = g.input(*lead, "past", 8, name="past"), g.input(*lead, "new", 8, name="x")
    present = g.Concat(past, g.Tanh(x), axis=-2)
    return g.model(y=g.ReduceSum(present * present, [-2]), present=present)


def test_a_state_starts_as_zeros_and_belongs_to_one_context(target, g, tmp_path):
    target.build(running_sum(g), states={"sum": "new_sum"}).save(tmp_path / "sum.engine")
    engine = ingot.load(tmp_path / "sum.engine", target.device)
    assert [tensor.name for tensor in (*engine.inputs, *engine.outputs)] == ["x", "y"]
    ones = {"x": np.ones((2, 3), np.float32)}
    context, other = engine.create_context(), engine.create_context()
    assert [context.run(ones)["y"][1, 2] for _ in range(3)] == [2, 4, 6]
    assert other.run(ones)["y"][0, 0] == 2
    assert context.run(ones | {"sum": 10 * ones["x"]})["y"][0, 0] == 22
    assert context.run(ones)["y"][0, 0] == 24
    context.reset_states()
    assert context.run({"x": np.ones((5, 3), np.float32)})["y"].tolist() == [[2] * 3] * 5


@pytest.mark.parametrize("rank", [3, 4])
def test_a_cache_grows_as_if_it_were_passed_in_and_out(target, g, rank):
    model = growing_cache(g, rank)
    context = target.build(model, states={"past": "present"}).create_context()
    plain, reference = target.build(model), onnx_runtime(model)
    for batch in (2, 2, 1):
        past = g.feed(batch=batch, past=0)["past"]
        for new in (5, 1, 1, 70, *[1] * 40, 0, 3):
            x = g.feed(batch=batch, new=new)["x"]
            expected = reference({"x": x, "past": past})
            target.compare(plain.run({"x": x, "past": past}), expected)
            assert_close(context.run({"x": x})["y"], expected["y"], target.tolerance)
            past = expected["present"]
        context.reset_states()


def test_a_refused_run_leaves_the_state_as_it_was(g):
    context = CPU.build(running_sum(g), states={"sum": "new_sum"}).create_context()
    context.run({"x": np.ones((2, 3), np.float32)})
    with pytest.raises(ingot.Error, match="batch"):
        context.run({"x": np.ones((4, 3), np.float32)})
    with pytest.raises(ingot.Error, match="sum"):
        context.run({"x": np.ones((2, 3), np.float32), "sum": np.ones((2, 9), np.float32)})
    assert context.run({"x": np.ones((2, 3), np.float32)})["y"][0, 0] == 4


@pytest.mark.parametrize(
    ("states", "message"),
    [
        ({"total": "new_sum"}, '"total" is not an input'),
        ({"sum": "z"}, '"z", which is not an output'),
        ({"sum": "y", "x": "y"}, 'two states come from "y"'),
    ],
)
def test_wrong_names_are_refused(g, states, message):
    with pytest.raises(ingot.Error, match=message):
        CPU.build(running_sum(g), states=states)


def test_an_engine_with_states_runs_only_in_a_context(g):
    engine = CPU.build(running_sum(g), states={"sum": "new_sum"})
    with pytest.raises(ingot.Error, match="context"):
        engine.run({"x": np.ones((2, 3), np.float32)})


def test_silero_vad_streams(exact_target, g):
    package = importlib.util.find_spec("silero_vad") or pytest.skip("silero-vad is not installed")
    model = onnx.load(Path(package.origin).with_name("data") / "silero_vad.onnx")
    context = exact_target.build(model, states={"state": "stateN"}).create_context()
    reference, state = onnx_runtime(model), np.zeros((2, 1, 128), np.float32)
    for _ in range(5):
        feed = {"input": np.float32(g.random.normal(0, 0.3, (1, 576))), "sr": np.array(16000)}
        expected = reference(feed | {"state": state})
        assert_close(context.run(feed)["output"], expected["output"], 1e-3)
        state = expected["stateN"]
