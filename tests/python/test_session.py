"""`ingot.InferenceSession` beside ONNX Runtime's."""

import dataclasses
import subprocess
import sys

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
    ours.set_providers([CPU])
    assert ours.get_provider_options() == theirs.get_provider_options()
    assert (ours._providers, ours._provider_options) == (
        theirs._providers,
        theirs._provider_options,
    )
    assert ours._model_path == theirs._model_path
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


@pytest.mark.parametrize("package", [ingot, onnxruntime])
def test_a_binding_reads_and_writes_the_callers_memory(model, package):
    session = package.InferenceSession(model.SerializeToString(), providers=[CPU])
    x, z = np.zeros((2, 1, 1, 4), np.float32)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_cpu_input("ids", np.array([3, 4, 5]))
    binding.bind_output("a")
    binding.bind_output("z", "cpu", 0, onnx.TensorProto.FLOAT, z.shape, z.ctypes.data)
    for values in ([1, -2, 3, 0], [-1, 2, 0, 4]):
        x[:] = values
        session.run_with_iobinding(binding)
        assert z.ravel().tolist() == np.maximum(values, 0).tolist()
    assert [y.tolist() for y in binding.copy_outputs_to_cpu()] == [[False, False, True], z.tolist()]


@pytest.mark.gpu
def test_a_binding_takes_addresses_on_the_gpu(g):
    torch = pytest.importorskip("torch")
    model = g.model(y=g.Neg(g.input(4))).SerializeToString()
    session = ingot.InferenceSession(model, providers=["CUDAExecutionProvider"])
    x, y = torch.arange(8.0, device="cuda").reshape(2, 4)
    binding = session.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, x.shape, x.data_ptr())
    binding.bind_output("y", "cuda", 0, np.float32, y.shape, y.data_ptr())
    session.run_with_iobinding(binding)
    assert y.tolist() == [0, -1, -2, -3]


def test_wrong_bindings_are_named(model):
    session = ingot.InferenceSession(model.SerializeToString(), providers=[CPU])
    binding = session.io_binding()
    with pytest.raises(ingot.Error, match='the address of "x"'):
        binding.bind_input("x", "cpu", 0, np.float32, [1, 1, 4], 0)
    with pytest.raises(ingot.Error, match='the element type of "x"'):
        binding.bind_input("x", "cpu", 0, object, [0, 1, 4], 0)
    binding.bind_output("typo")
    with pytest.raises(ingot.Error, match="no output called 'typo'"):
        session.run_with_iobinding(binding)


def test_an_unchanged_script_runs_on_ingot(model, tmp_path):
    onnx.save(model, tmp_path / "m.onnx")
    (tmp_path / "beside.py").write_text("from onnxruntime import InferenceSession, IOBinding")
    (tmp_path / "script.py").write_text(
        "import sys, beside\n"
        "session = beside.InferenceSession(sys.argv[1], providers=['CPUExecutionProvider'])\n"
        "beside.IOBinding(session)\n"
        "print(__name__, session.engine.device, sys.argv[2:])\n"
        "sys.exit(7)\n"
    )
    command = [sys.executable, "-m", "ingot.onnxruntime", tmp_path / "script.py"]
    command += [tmp_path / "m.onnx", "--", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.stdout, result.returncode) == ("__main__ cpu ['--', '--help']\n", 7)
