"""New weights for an engine."""

import ingot
import numpy as np
import onnx
import pytest

from support.command import ingot_error, run_ingot
from support.graphs import Graph
from support.targets import CPU, assert_same_bits, onnx_runtime


def classifier(seed, classes=10):
    """Its norm is folded into its convolution."""
    g = Graph(seed=seed)
    x = g.Conv(g.input("n", 16, 8, 8, name="x"), g.weights(32, 16, 3, 3, scale=0.1), pads=[1] * 4)
    x = g.BatchNormalization(x, g.weights(32), g.weights(32), g.weights(32), g.positive(32))
    features = g.Flatten(g.GlobalAveragePool(g.Relu(x)))
    return g.model(y=features @ g.weights(32, classes))


def weights_of(model):
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


def tactics(engine):
    return [(step["kind"], step["tactics"]) for step in engine.inspect()["steps"]]


FEED = {"x": np.random.default_rng(0).standard_normal((2, 16, 8, 8), np.float32)}


@pytest.mark.parametrize("options", [{}, {"weights": "int8"}, {"extra_outputs": ["*"]}], ids=str)
def test_results_are_those_of_a_fresh_build(target, options):
    options = {"shapes": {"x": [(1, 16, 8, 8), (2, 16, 8, 8), (4, 16, 8, 8)]}, **options}
    first = target.build(classifier(1), **options)
    before = first.run(FEED)
    second = first.refit(classifier(2))
    assert_same_bits(second.run(FEED), target.build(classifier(2), **options).run(FEED))
    assert_same_bits(first.run(FEED), before)
    with pytest.raises(ingot.Error, match="from 1 to 4"):
        second.run({"x": np.zeros((5, 16, 8, 8), np.float32)})


def test_the_command_keeps_tuned_tactics(target, tmp_path, caplog):
    engine, model = tmp_path / "m.engine", tmp_path / "new.onnx"
    first = target.build(classifier(1), opt_level=2, shapes={"x": (2, 16, 8, 8)})
    first.save(engine)
    onnx.save(classifier(2), model)
    assert "is the file being read" in ingot_error("refit", engine, model, "-o", model)
    assert run_ingot("refit", engine, model, "-o", engine, "--device", target.device).stderr == ""
    second = ingot.load(engine, target.device, strict=True)
    assert tactics(second) == tactics(first)
    target.compare(second.run(FEED), onnx_runtime(classifier(2))(FEED))


def test_weights_by_name_add_up(tmp_path):
    onnx.save(classifier(1), tmp_path / "m.onnx")
    engine = CPU.build(tmp_path / "m.onnx")
    for name, array in weights_of(classifier(2)).items():
        engine = engine.refit({name: array})
    assert_same_bits(engine.run(FEED), CPU.build(classifier(2)).run(FEED))
    onnx.save(classifier(3, classes=4), tmp_path / "m.onnx")
    with pytest.raises(ingot.Error, match="its file has changed"):
        engine.refit({name: array})


def test_a_loaded_engine_needs_its_model_beside_weights_by_name():
    engine, weights = ingot.load(CPU.build(classifier(1)).to_bytes()), weights_of(classifier(2))
    with pytest.raises(ingot.Error, match=r"Call refit\(model, weights\)"):
        engine.refit(weights)
    CPU.compare(engine.refit(classifier(1), weights).run(FEED), onnx_runtime(classifier(2))(FEED))


def test_weights_that_undo_a_rewrite_give_the_right_results():
    def scaled(factor):
        g = Graph()
        return g.model(y=g.Softmax(g.input(4, name="x")) * np.float32([factor]))

    feed = {"x": np.zeros(4, np.float32)}
    assert CPU.build(scaled(1)).refit(scaled(8)).run(feed)["y"].tolist() == [2] * 4


def test_what_does_not_fit_is_refused_by_name():
    engine = CPU.build(classifier(1))
    name, array = weights_of(classifier(1)).popitem()
    for given, message in [
        ({"other": array}, 'no initializer called "other"'),
        ({name: array.T}, rf'"{name}" is float32 \[32, 10\], but is given as float32 \[10, 32\]'),
        ({name: np.int64(array)}, "given as int64"),
        (classifier(1, classes=4), r'output "y" is float32 \[-1, 4\], but in the engine'),
    ]:
        with pytest.raises(ingot.Error, match=message):
            engine.refit(given)
    calibrated = ingot.build(classifier(1), "cpu", "int8", calibration_data=[FEED], opt_level=0)
    with pytest.raises(ingot.Error, match="calibrated for its old weights"):
        calibrated.refit(classifier(2))
