"""Makes a CUDA context of its own, as pycuda.autoinit does, and destroys it before the engine."""

import numpy as np
import tensorrt as trt
from cuda.bindings import driver


def call(function, *arguments):
    status, *results = function(*arguments)
    assert status == driver.CUresult.CUDA_SUCCESS, status
    return results[0] if results else None


call(driver.cuInit, 0)
own = call(driver.cuCtxCreate, driver.CUctxCreateParams(), 0, 0)
logger = trt.Logger(trt.Logger.WARNING)
builder = trt.Builder(logger)
network = builder.create_network()
assert trt.OnnxParser(network, logger).parse_from_file("model.onnx")
plan = builder.build_serialized_network(network, builder.create_builder_config())
context = trt.Runtime(logger).deserialize_cuda_engine(plan).create_execution_context()

x, y = np.arange(64, dtype=np.float32), np.zeros(64, np.float32)
addresses = [call(driver.cuMemAlloc, x.nbytes) for _ in "xy"]
for name, address in zip("xy", addresses, strict=True):
    context.set_tensor_address(name, int(address))
for _ in range(3):
    x += 1
    stream = call(driver.cuStreamCreate, 1)
    call(driver.cuMemcpyHtoDAsync, addresses[0], x.ctypes.data, x.nbytes, stream)
    assert context.execute_async_v3(int(stream))
    call(driver.cuMemcpyDtoHAsync, y.ctypes.data, addresses[1], y.nbytes, stream)
    call(driver.cuStreamSynchronize, stream)
    call(driver.cuStreamDestroy, stream)
    assert (y == 2 * x).all()
assert int(call(driver.cuCtxGetCurrent)) == int(own)
call(driver.cuCtxDestroy, own)
del context
