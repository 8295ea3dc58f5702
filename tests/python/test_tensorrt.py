"""TensorRT's Python interface. Without a GPU its addresses are the host's."""

import subprocess
import sys

import ingot
import ingot.tensorrt as trt
import numpy as np
import pytest

from support.networks import classifier, relative_error, samples
from support.targets import CPU


class Recorder(trt.ILogger):
    def __init__(self):
        trt.ILogger.__init__(self)
        self.errors = []

    def log(self, severity, msg):
        if severity <= trt.Logger.ERROR:
            self.errors.append(msg)


class Buffer:
    """An array where the default device can reach it."""

    def __init__(self, array):
        self._array = np.ascontiguousarray(array)
        self.address = self._array.ctypes.data
        if trt.Builder(trt.Logger()).platform_has_fast_fp16:
            self._array = pytest.importorskip("torch").from_numpy(self._array).cuda()
            self.address = self._array.data_ptr()

    def read(self):
        return self._array if isinstance(self._array, np.ndarray) else self._array.cpu().numpy()


@pytest.fixture
def logger():
    return Recorder()


def parsed(logger, model, profile=((1, 3, 16, 16), (2, 3, 16, 16), (4, 3, 16, 16))):
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH))
    assert trt.OnnxParser(network, logger).parse(model.SerializeToString())
    config = builder.create_builder_config()
    config.builder_optimization_level = 0
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, 1 << 30)
    if profile:
        shapes = builder.create_optimization_profile()
        shapes.set_shape("x", min=profile[0], opt=profile[1], max=profile[2])
        assert config.add_optimization_profile(shapes) == 0
    return builder, network, config


def error_of(engine, model, x):
    context = engine.create_execution_context()
    assert context.set_input_shape("x", x.shape)
    given, result = Buffer(x), Buffer(np.zeros(context.get_tensor_shape("y"), np.float32))
    assert context.execute_v2([given.address, result.address])
    return relative_error(result.read(), CPU.build(model).run({"x": x})["y"])


def test_build_save_load_and_run(g, logger, tmp_path):
    model = classifier(g)
    builder, network, config = parsed(logger, model)
    assert (network.get_input(0).shape, network.get_output(0).dtype) == (
        (-1, 3, 16, 16),
        trt.float32,
    )
    assert network.get_layer(0).type == trt.LayerType.CONVOLUTION
    config.set_flag(trt.BuilderFlag.FP16)
    with builder.build_serialized_network(network, config) as plan:
        (tmp_path / "e").write_bytes(plan)
    with trt.Runtime(logger) as runtime:
        engine = runtime.deserialize_cuda_engine((tmp_path / "e").read_bytes())
    assert (list(engine), engine.num_io_tensors, engine[1]) == (["x", "y"], 2, "y")
    assert engine.get_tensor_mode("y") == trt.TensorIOMode.OUTPUT
    assert engine.get_tensor_profile_shape("x", 0)[2] == (4, 3, 16, 16)
    assert trt.nptype(engine.get_binding_dtype(0)) is np.float32
    assert error_of(engine, model, g.feed(n=3)["x"]) < 1e-2
    assert logger.errors == []


def test_failures_are_logged_and_returned(g, logger):
    builder, network, config = parsed(logger, classifier(g), profile=None)
    parser = trt.OnnxParser(builder.create_network(), logger)
    assert not parser.parse(g.model(g.Unheard(g.input(1))).SerializeToString())
    assert (parser.num_errors, parser.get_error(0).code()) == (1, trt.ErrorCode.UNSUPPORTED_NODE)
    assert builder.build_serialized_network(network, config) is None
    assert trt.Runtime(logger).deserialize_cuda_engine(b"junk") is None
    assert config.add_optimization_profile(None) == -1
    for error, cause in zip(
        logger.errors,
        ["Unheard", "no optimization profile", "not a usable engine", "profile"],
        strict=True,
    ):
        assert cause in error
    with pytest.raises(RuntimeError):
        builder.create_optimization_profile().set_shape("x", (2,), (1,), (3,))


def test_a_missing_shape_or_address_never_runs(g, logger):
    builder, network, config = parsed(logger, classifier(g))
    engine = builder.build_engine(network, config)
    context = engine.create_execution_context()
    x, y = Buffer(g.feed(n=1)["x"]), Buffer(np.zeros((1, 10), np.float32))
    assert not context.execute_v2([x.address, y.address])
    assert not context.set_input_shape("x", (5, 3, 16, 16))
    assert context.set_binding_shape(0, (1, 3, 16, 16))
    assert not context.execute_v2([x.address])
    assert not context.execute_async_v2(bindings=[0, y.address], stream_handle=0)
    assert not y.read().any()
    assert context.set_tensor_address("x", x.address) and context.set_tensor_address("y", y.address)
    assert context.execute_async_v3(stream_handle=0)
    assert y.read().any()
    assert (engine.get_binding_index("z"), engine.get_tensor_mode("z")) == (
        -1,
        trt.TensorIOMode.NONE,
    )
    with pytest.raises(IndexError):
        engine[2]


def test_a_calibrator_gives_batches_and_then_its_cache(g, logger):
    class Calibrator(trt.IInt8EntropyCalibrator2):
        def __init__(self, feeds, cache=None):
            trt.IInt8EntropyCalibrator2.__init__(self)
            self.feeds, self.cache = iter(feeds), cache

        def get_batch(self, names):
            feed = next(self.feeds, None)
            self.buffer = feed and Buffer(feed[names[0]])
            return feed and [self.buffer.address]

        def read_calibration_cache(self):
            return self.cache

        def write_calibration_cache(self, cache):
            self.cache = bytes(cache)

    model = classifier(g)
    builder, network, config = parsed(logger, model)
    config.set_flag(trt.BuilderFlag.INT8)
    config.int8_calibrator = Calibrator(samples(g, 16, n=2))
    for _ in range(2):
        assert 1e-3 < error_of(builder.build_engine(network, config), model, g.feed()["x"]) < 0.05
        assert config.int8_calibrator.cache.startswith(b"TRT-")
        config.int8_calibrator = Calibrator([], config.int8_calibrator.cache)
    config.int8_calibrator = Calibrator([])
    assert builder.build_engine(network, config) is None
    assert "no samples" in logger.errors[0]


def test_what_is_not_offered_names_ingots_way(logger):
    builder = trt.Builder(logger)
    with pytest.raises(ingot.Error, match="ingot.Network"):
        builder.create_network().add_convolution_nd()
    with pytest.raises(ingot.Error, match="no DLA back end"):
        builder.create_builder_config().DLA_core = 0
    assert not hasattr(trt, "Refitter")


def test_an_unchanged_script_for_version_8(g, tmp_path):
    CPU.build(g.model(y=g.Neg(g.input(2, 3)))).save(tmp_path / "e")
    (tmp_path / "old.py").write_text(
        "import sys, tensorrt as trt\n"
        "data = open(sys.argv[1], 'rb').read()\n"
        "engine = trt.Runtime(trt.Logger()).deserialize_cuda_engine(data)\n"
        "print(trt.__version__[0], engine.num_bindings, trt.volume(engine.get_binding_shape(0)))\n"
    )
    launcher = [sys.executable, "-m", "ingot.tensorrt"]
    assert (
        subprocess.check_output([*launcher, "--api", "8", "old.py", "e"], cwd=tmp_path)
        == b"8 2 6\n"
    )
    newer = subprocess.run(
        [*launcher, "old.py", "e"], cwd=tmp_path, capture_output=True, check=False
    )
    assert b"--api 8" in newer.stderr
