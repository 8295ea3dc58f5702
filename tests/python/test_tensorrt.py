"""TensorRT's Python interface. Without a GPU its addresses are the host's."""

import subprocess
import sys

import ingot
import ingot.tensorrt as trt
import numpy as np
import onnx
import pytest

from support.networks import classifier, relative_error, samples
from support.targets import CPU, assert_close
from support.tensorrt import Buffer, Recorder, build, run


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
        builder.create_network().add_loop()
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


def test_a_parser_reads_its_bytes_and_all_files_at_once(g, logger, tmp_path):
    x = g.input(1, 64)
    weights = np.arange(64, dtype=np.float32)
    onnx.save(
        g.model(y=x * weights), tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0
    )
    edited = onnx.load(tmp_path / "m.onnx", load_external_data=False)
    edited.graph.node[-2 if edited.graph.node[-1].op_type == "Identity" else -1].op_type = "Add"
    builder = trt.Builder(logger)
    from_file, from_bytes = builder.create_network(), builder.create_network()
    assert trt.OnnxParser(from_file, logger).parse_from_file(str(tmp_path / "m.onnx"))
    assert trt.OnnxParser(from_bytes, logger).parse(
        edited.SerializeToString(), str(tmp_path / "m.onnx")
    )
    for path in tmp_path.iterdir():
        path.write_bytes(b"")
    twos = np.full((1, 64), 2, np.float32)
    assert_close(run(build(builder, from_file), twos)["y"], twos * weights, 0)
    assert_close(run(build(builder, from_bytes), twos)["y"], twos + weights, 0)


def test_parsed_layers_know_their_outputs(g, logger):
    x = g.input("n", 5)
    _, network, _ = parsed(logger, g.model(y=g.Cast(g.ArgMax(g.Relu(x), axis=1), to=1)), None)
    relu, argmax = network[0], network[1]
    assert (relu.get_output(0).shape, relu.get_output(0).dtype) == ((-1, 5), trt.float32)
    assert (argmax.get_output(0).shape, argmax.get_output(0).dtype) == ((-1, 1), trt.int64)
    assert argmax.get_input(0) is relu.get_output(0)
    with trt.Logger():
        assert trt.float32


def test_an_old_opset_keeps_its_meaning_beside_new_layers(logger):
    """Before opset 13, Softmax flattens its input. The names also clash."""
    node = onnx.helper.make_node("Softmax", ["x"], ["y"], axis=1)
    x, y = (onnx.helper.make_tensor_value_info(name, 1, [1, 2, 2]) for name in "xy")
    graph = onnx.helper.make_graph([node], "old", [x], [y])
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 9)])
    builder, network, _ = parsed(logger, model, None)
    network.get_input(0).name, network.get_output(0).name = "y", "flat"
    network.get_input(0).shape = (3, 2, 2)
    again = network.add_softmax(network.get_output(0))
    again.axes, again.get_output(0).name = 1 << 1, "x"
    network.mark_output(again.get_output(0))
    results = run(build(builder, network), np.ones((3, 2, 2), np.float32))
    assert_close(results["flat"], np.full((3, 2, 2), 0.25, np.float32), 1e-6)
    assert_close(results["x"], np.full((3, 2, 2), 0.5, np.float32), 1e-6)


def test_each_profile_keeps_its_range(g, logger):
    builder, network, config = parsed(logger, classifier(g))
    large = builder.create_optimization_profile()
    large.set_shape("x", *[(8, 3, 16, 16)] * 3)
    assert config.add_optimization_profile(large) == 1
    engine = trt.Runtime(logger).deserialize_cuda_engine(
        builder.build_serialized_network(network, config)
    )
    assert engine.num_optimization_profiles == 2
    assert [engine.get_tensor_profile_shape("x", i)[0][0] for i in (0, 1)] == [1, 8]
    context = engine.create_execution_context()
    assert not context.set_input_shape("x", (8, 3, 16, 16))
    assert context.set_optimization_profile_async(1, 0)
    assert context.set_input_shape("x", (8, 3, 16, 16))


def test_an_output_allocator_and_a_profiler(g, logger):
    class Allocator(trt.IOutputAllocator):
        def reallocate_output(self, tensor_name, memory, size, alignment):
            self.buffer = Buffer(np.zeros(size // 8, np.int64))
            return self.buffer.address

        def notify_shape(self, tensor_name, shape):
            self.shape = shape

    class Profiler(trt.IProfiler):
        def report_layer_time(self, layer_name, ms):
            self.last = ms

    builder, network, _ = parsed(logger, g.model(y=g.NonZero(g.input(4))), None)
    context = build(builder, network).create_execution_context()
    allocator, context.profiler = Allocator(), Profiler()
    assert context.set_output_allocator("y", allocator)
    x = Buffer(np.float32([0, 7, 0, 7]))
    assert context.execute_v2([x.address, 0])
    assert (allocator.shape, allocator.buffer.read().tolist()) == ((1, 2), [1, 3])
    assert context.profiler.last >= 0


@pytest.mark.gpu
def test_pins_are_obeyed_or_fail_the_build(g, logger, tmp_path):
    builder, network, config = parsed(logger, classifier(g))
    config.set_flag(trt.BuilderFlag.FP16)
    config.set_flag(trt.BuilderFlag.OBEY_PRECISION_CONSTRAINTS)
    for layer in network:
        layer.precision = trt.float32
    (tmp_path / "engine").write_bytes(builder.build_serialized_network(network, config))
    assert {s["precision"] for s in ingot.load(tmp_path / "engine").inspect()["steps"]} == {
        "float32"
    }
    next(x for x in network if x.type == trt.LayerType.ACTIVATION).precision = trt.bfloat16
    assert builder.build_engine(network, config) is None
    assert "cannot run in bfloat16" in logger.errors[0]
