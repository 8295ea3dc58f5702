"""What scripts that use TensorRT set up. Without a GPU their addresses are the host's."""

import ingot.tensorrt as trt
import numpy as np
import pytest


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


def build(builder, network, profile=None):
    config = builder.create_builder_config()
    config.builder_optimization_level = 0
    config.clear_flag(trt.BuilderFlag.TF32)
    if profile:
        shapes = builder.create_optimization_profile()
        shapes.set_shape("x", *profile)
        config.add_optimization_profile(shapes)
    return builder.build_engine(network, config)


def run(engine, x):
    """All outputs for the one input."""
    context = engine.create_execution_context()
    batch = x.shape[:1] if engine.has_implicit_batch_dimension else ()
    assert context.set_binding_shape(0, x.shape[len(batch) :])
    given = Buffer(x)
    results = {
        name: Buffer(
            np.zeros(
                batch + context.get_tensor_shape(name), trt.nptype(engine.get_tensor_dtype(name))
            )
        )
        for name in list(engine)[1:]
    }
    assert context.execute(len(x), [given.address, *(r.address for r in results.values())])
    return {name: result.read() for name, result in results.items()}
