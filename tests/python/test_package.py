"""The Python interface itself."""

import gc
import io
import pickle
import subprocess
import sys

import ingot
import ingot.plugin
import numpy as np
import pytest
from onnx import helper

from support.targets import CPU, assert_same_bits

X = np.float32([[1, -2], [-3, 4]])


@pytest.fixture
def model(g):
    y = g.Relu(g.input("n", 2), name="rectifier")
    return g.model(z=y, a=g.Shape(y))


@pytest.fixture
def engine(model):
    return CPU.build(model)


def test_every_form_of_a_model_and_of_an_engine(model, engine, tmp_path):
    data = model.SerializeToString()
    onnx_path, engine_path = tmp_path / "modèle.onnx", tmp_path / "m\udcff.engine"
    onnx_path.write_bytes(data)
    engine.save(engine_path)
    engines = [CPU.build(form) for form in (data, bytearray(data), onnx_path, str(onnx_path))]
    engines += map(ingot.load, (engine_path, str(engine_path), engine_path.read_bytes()))
    for other in engines:
        assert_same_bits(other.run({"x": X}), engine.run({"x": X}))


def test_an_engine_describes_itself(engine):
    assert engine.device == "cpu"
    assert engine.inputs == (ingot.TensorInfo("x", np.dtype("float32"), ("n", 2)),)
    assert [(t.name, t.dtype, t.shape) for t in engine.outputs] == [
        ("z", np.float32, ("n", 2)),
        ("a", np.int64, (2,)),
    ]
    assert engine.inspect()["steps"][0]["name"] == "rectifier"


def test_outputs_belong_to_the_caller(model):
    engine = CPU.build(model)
    first = engine.run({"x": X})
    first["a"][:] = 9
    assert engine.run({"x": -X})["a"].tolist() == [2, 2]
    del engine
    gc.collect()
    assert first["z"].tolist() == [[1, 0], [0, 4]]


def test_a_context_step_by_step(exact_target, model):
    context = exact_target.build(model).create_context()
    with pytest.raises(ingot.Error, match="call set_inputs first"):
        context.enqueue()
    x = X.copy()
    context.set_inputs({"x": x})
    x[:] = 0  # It has been copied.
    with pytest.raises(ingot.Error, match="there are no outputs"):
        context.outputs()
    context.enqueue()
    context.synchronize()
    assert context.outputs()["z"].tolist() == [[1, 0], [0, 4]]
    (step,) = context.profile(runs=2)
    assert (step["name"], step["number"], step["bytes_moved"]) == ("rectifier", 0, 2 * X.nbytes)


class DeviceArray:
    def __init__(self, **changes):
        interface = {"shape": X.shape, "typestr": "<f4", "data": (X.ctypes.data, False)}
        self.__cuda_array_interface__ = {**interface, "version": 3, **changes}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": (0, False)}, "null buffer"),
        ({"strides": (4, 8)}, "must be dense"),
        ({"typestr": "<f2"}, "is float16, but the model takes float32"),
        ({"shape": None}, "cannot be read as an array"),
        ({}, 'input "x": '),  # The address is not on a GPU.
    ],
)
def test_bad_device_arrays(exact_target, model, changes, message):
    with pytest.raises(ingot.Error, match=message):
        exact_target.build(model).create_context().run({"x": DeviceArray(**changes)})


def test_a_read_only_device_array_is_no_destination(exact_target, model):
    out = {"z": DeviceArray(data=(X.ctypes.data, True))}
    with pytest.raises(ingot.Error, match="must be a dense, writable array"):
        exact_target.build(model).run({"x": X}, out=out)


@pytest.mark.parametrize(
    ("type_name", "shape", "typestr", "address"),
    [("float32", (2,), "<f4", 256), ("float32", (2, 0), "<f4", 0), ("float8_e5m2", (), "|V1", 256)],
)
def test_exported_cuda_array_interface(type_name, shape, typestr, address):
    interface = ingot.plugin.DeviceView(type_name, shape, 256, 0).__cuda_array_interface__
    assert (interface["typestr"], interface["data"]) == (typestr, (address, False))


@pytest.mark.gpu
def test_tensors_on_the_gpu_are_read_by_each_run(model):
    torch = pytest.importorskip("torch")
    context = ingot.build(model, device="cuda").create_context()
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        x = torch.from_numpy(X).cuda()
        context.set_inputs({"x": x})
        for step in range(1, 6):
            x += 1
            context.enqueue(stream=stream.cuda_stream)
            np.testing.assert_array_equal(context.outputs()["z"], np.maximum(X + step, 0))
    np.testing.assert_array_equal(context.run({"x": -x}, on_device=False)["z"], np.zeros_like(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": 5}, "model must be a path, bytes or an onnx.ModelProto, not 5"),
        ({"model": "a\0b"}, "null character"),
        ({"device": 0}, "device must be a string"),
        ({"precision": "int8"}, "int8 needs calibration data"),
        ({"opt_level": 3}, "opt_level must be an integer from 0 to 2, not 3"),
        ({"threads": 0}, "threads must be an integer from 1 up"),
        ({"threads": 1.5}, "threads must be an integer"),
        ({"threads": 10**6}, "must be from 1 to"),
        ({"cache": "no"}, "cache must be True or False"),
        ({"shapes": [2, 2]}, "shapes must be a dict"),
        ({"shapes": {"x": "2x2"}}, "must be a sequence of sizes"),
        ({"shapes": {"x": (-1, 2)}}, "each size in the shape of 'x'"),
        ({"shapes": {"x": [(1, 2), (2, 2)]}}, "has 2 parts"),
        ({"shapes": {"x": [(3, 2), (2, 2), (4, 2)]}}, "needs 0 <= min <= opt <= max"),
        ({"shapes": {"x": (2, 3)}}, "which the model fixes at 2"),
        ({"shapes": {"x": (2,)}}, "the input has 2 axes"),
        ({"shapes": {"y": (2, 2)}}, 'a shape is given for "y"'),
        ({"disabled_rewrites": "fold-bias"}, "must be a list of names"),
        ({"calibration_data": []}, "are for int8, fp8 and mixed"),
        ({"latency_factor": 1.1}, "are for the precision mixed"),
        ({"max_error": 0.0}, "are for the precision mixed"),
        ({"plugins": ["p.so"]}, 'cannot open "p.so"'),
    ],
)
def test_bad_options(model, options, message):
    with pytest.raises(ingot.Error, match=message):
        ingot.build(**{"model": model, "device": "cpu", **options})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda engine: engine.run(X), "inputs must be a dict"),
        (lambda engine: engine.run({0: X}), "name must be a string"),
        (lambda engine: engine.save(None), "path must be a path"),
        (lambda engine: engine.save("/absent/m.engine"), "cannot write"),
        (lambda engine: engine.create_context().enqueue("main"), "stream must be an integer"),
        (lambda engine: engine.create_context().profile(0), "runs must be an integer from 1"),
        (lambda engine: ingot.load(engine), "engine must be a path, bytes or a binary stream"),
        (lambda engine: ingot.Engine("m.engine"), "made by ingot.build or ingot.load"),
    ],
)
def test_bad_arguments(engine, call, message):
    with pytest.raises(ingot.Error, match=message):
        call(engine)


def test_errors_can_cross_processes():
    error = pickle.loads(pickle.dumps(ingot.Error("cause")))
    assert (type(error), str(error)) == (ingot.Error, "cause")


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("stream_type", [Terminal, io.StringIO])
def test_progress_is_for_terminals(cache, model, monkeypatch, stream_type):
    monkeypatch.setattr(sys, "stderr", stream_type())
    CPU.build(model)
    assert ("rewriting" in sys.stderr.getvalue()) == (stream_type is Terminal)


def test_an_interrupt_stops_a_build(cache, model, monkeypatch):
    class Interrupted(Terminal):
        def write(self, text):
            if "rewriting" in text:
                raise KeyboardInterrupt

    monkeypatch.setattr(sys, "stderr", Interrupted())
    with pytest.raises(KeyboardInterrupt):
        CPU.build(model)


def test_numpy_is_the_only_dependency_and_the_exit_is_quiet(engine, tmp_path):
    engine.save(tmp_path / "m.engine")
    script = """
import sys
sys.modules.update(onnx=None, ml_dtypes=None)
import ingot, numpy
context = ingot.load(sys.argv[1]).create_context()
outputs = context.run({"x": numpy.ones((1, 2), "f")})
print(outputs["z"], ingot.__version__)
"""
    command = [sys.executable, "-c", script, tmp_path / "m.engine"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert (result.stdout, result.stderr) == (f"[[1. 1.]] {ingot.__version__}\n", "")


def test_onnx_backend(model):
    backend = ingot.backend
    for inputs in (X, [X], {"x": X}):
        outputs = backend.prepare(model).run(inputs)
        assert outputs[0].tolist() == outputs["z"].tolist() == [[1, 0], [0, 4]]
    (y,) = backend.run_node(helper.make_node("Clip", ["x", "", "top"], ["y"]), [X, np.float32(0)])
    assert y.tolist() == [[0, -2], [-3, 0]]
    assert (backend.supports_device("CPU"), backend.supports_device("TPU")) == (True, False)
    with pytest.raises(ingot.Error, match="2 inputs are given"):
        backend.run_model(model, [X, X])
    with pytest.raises(ingot.Error, match="no option called speed"):
        backend.prepare(model, speed=1)
    model.graph.node[0].op_type = "Unheard"
    assert not backend.is_compatible(model)


@pytest.mark.parametrize(("own", "is_taken"), [("34", True), ("30", True), ("9", False)])
def test_an_environments_cxx_runtime_is_taken_unless_it_is_older(tmp_path, own, is_taken):
    for folder, release in [("conda", own), ("system", "30"), ("system", "99-gdb.py")]:
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / f"libstdc++.so.6.0.{release}").touch()
    chosen = ingot._cxx_runtime.newer_runtime([tmp_path / "conda"], [tmp_path / "system"])
    assert chosen == (tmp_path / "conda" / f"libstdc++.so.6.0.{own}" if is_taken else None)
