"""`ingot.InferenceSession` beside ONNX Runtime's."""

import dataclasses

import ingot
import numpy as np
import onnx
import onnxruntime
import pytest

CPU = "CPUExecutionProvider"


@pytest.fixture
def model(g):
    x, ids = g.input("batch", None, 4), g.input(3, dtype=np.int64, name="ids")
    model = g.model(z=g.Relu(x), a=g.Greater(ids, 4))
    model.producer_name, model.doc_string, model.model_version = "maker", "Décrit", 2**40
    onnx.helper.set_model_props(model, {"character": "一\n二", "empty": ""})
    return model


@pytest.mark.parametrize("is_file", [True, False])
def test_the_everyday_calls_give_the_same(model, tmp_path, is_file):
    onnx.save(model, tmp_path / "m.onnx")
    source = tmp_path / "m.onnx" if is_file else model.SerializeToString()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    ours = ingot.InferenceSession(source, options, providers=["OtherProvider", (CPU, {})])
    theirs = onnxruntime.InferenceSession(source, options, providers=[CPU])
    assert ours.get_providers() == theirs.get_providers()
    for call in ("get_inputs", "get_outputs"):
        expected = [(arg.name, arg.type, arg.shape) for arg in getattr(theirs, call)()]
        assert [(arg.name, arg.type, arg.shape) for arg in getattr(ours, call)()] == expected
    for name, value in dataclasses.asdict(ours.get_modelmeta()).items():
        assert value == getattr(theirs.get_modelmeta(), name)
    feed = {"x": [[[1.0, -2.0, 3.0, 0.5]]], "ids": np.array([3, 4, 5])}
    for names in (None, [], ["a"], ["a", "z"]):
        for actual, expected in zip(ours.run(names, feed), theirs.run(names, feed), strict=True):
            np.testing.assert_array_equal(actual, expected, strict=True)


def test_mistakes_are_named(model):
    with pytest.raises(ingot.Error, match="no option called speed"):
        ingot.InferenceSession(model.SerializeToString(), speed=1)
    session = ingot.InferenceSession(model.SerializeToString(), providers=[CPU])
    with pytest.raises(ingot.Error, match="no output called 'y'"):
        session.run(["y"], {"x": np.zeros((1, 1, 4)), "ids": [1, 2, 3]})


@pytest.mark.no_gpu
def test_a_gpu_is_required_only_if_it_is_the_only_provider(model):
    source = model.SerializeToString()
    session = ingot.InferenceSession(source, providers=["CUDAExecutionProvider", CPU])
    assert session.get_providers() == [CPU]
    with pytest.raises(ingot.Error, match="GPU|CUDA"):
        ingot.InferenceSession(source, providers=["CUDAExecutionProvider"])
