"""The switch for Winograd's methods."""

import json

import ingot
import numpy as np
import onnx
import pytest

from support import blocks
from support.command import run_ingot
from support.targets import CPU, onnx_runtime


@pytest.fixture
def model(g):
    return g.model(y=blocks.conv(g, g.input(1, 32, 24, 24), 32, 32))


def uses_winograd(description):
    tactics = [tactic for step in description["steps"] for tactic in step["tactics"]]
    return any("winograd" in tactic or "paired" in tactic for tactic in tactics)


@pytest.mark.parametrize("outlier", [1e9, np.inf])
def test_without_it_an_outlier_reaches_only_its_own_windows(g, model, outlier):
    assert uses_winograd(CPU.build(model).inspect())
    engine = CPU.build(model, winograd=False)
    feed = g.feed()
    feed["x"][0, 3, 9, 10] = outlier
    expected = onnx_runtime(model)(feed)["y"]
    np.testing.assert_allclose(engine.run(feed)["y"], expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("winograd", [True, False])
def test_an_engine_keeps_the_choice_when_it_is_planned_again(model, tmp_path, winograd):
    path = tmp_path / "m.engine"
    ingot.build(model, "reference", winograd=winograd).save(path)
    assert uses_winograd(ingot.load(path, "cpu").inspect()) == winograd
    assert uses_winograd(ingot.add_plan(path, "cpu", opt_level=0).inspect()) == winograd


def test_the_command_has_the_switch(model, tmp_path):
    onnx.save(model, tmp_path / "m.onnx")
    run_ingot("build", "m.onnx", "-o", "e", "--device=cpu", "-O0", "--no-winograd", cwd=tmp_path)
    description = json.loads(run_ingot("inspect", tmp_path / "e", "--json").stdout)
    assert not uses_winograd(description)
    assert description["winograd"] is False
