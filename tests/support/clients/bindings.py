"""In the style of TensorRT 8: pinned host buffers, raw device addresses, and a stream."""

import ctypes

import numpy as np
import onnxruntime
import tensorrt as trt
from cuda.bindings import driver


def call(function, *arguments):
    status, *results = function(*arguments)
    assert status == driver.CUresult.CUDA_SUCCESS, status
    return results[0] if results else None


call(driver.cuInit, 0)
call(driver.cuCtxSetCurrent, call(driver.cuDevicePrimaryCtxRetain, 0))
logger = trt.Logger(trt.Logger.WARNING)
with trt.Builder(logger) as builder, builder.create_network(1) as network:
    assert trt.OnnxParser(network, logger).parse_from_file("model.onnx")
    config = builder.create_builder_config()
    config.max_workspace_size = 1 << 28
    config.builder_optimization_level = 0
    config.set_flag(trt.BuilderFlag.FP16)
    engine = builder.build_engine(network, config)

hosts, devices = [], []
for index in range(engine.num_bindings):
    dtype = np.dtype(trt.nptype(engine.get_binding_dtype(index)))
    size = trt.volume(engine.get_binding_shape(index)) * dtype.itemsize
    pinned = (ctypes.c_char * size).from_address(call(driver.cuMemAllocHost, size))
    hosts.append(np.frombuffer(pinned, dtype).reshape(engine.get_binding_shape(index)))
    devices.append(call(driver.cuMemAlloc, size))

stream, context = call(driver.cuStreamCreate, 1), engine.create_execution_context()
peer = onnxruntime.InferenceSession("model.onnx")
for seed in range(4):
    hosts[0][:] = np.random.default_rng(seed).standard_normal(hosts[0].shape)
    call(driver.cuMemcpyHtoDAsync, devices[0], hosts[0].ctypes.data, hosts[0].nbytes, stream)
    assert context.execute_async_v2(bindings=list(map(int, devices)), stream_handle=int(stream))
    call(driver.cuMemcpyDtoHAsync, hosts[1].ctypes.data, devices[1], hosts[1].nbytes, stream)
    call(driver.cuStreamSynchronize, stream)
    (expected,) = peer.run(None, {"x": hosts[0]})
    assert np.linalg.norm(hosts[1] - expected) < 1e-2 * np.linalg.norm(expected)
