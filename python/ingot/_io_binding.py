"""ONNX Runtime's I/O binding, with which a session reads and writes the caller's memory."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _arguments
from ._arrays import ONNX_TYPES, dtype_named
from ._core import Error
from ._engine import Engine
from ._exchange import cuda_interface

_TYPE_NAMES = {code: name for name, code in ONNX_TYPES.items()}


class _GpuMemory:
    def __init__(self, address: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self.__cuda_array_interface__ = cuda_interface(address, shape, dtype)


def _array_at(
    name: str, device_type: str, element_type: Any, shape: object, address: object
) -> Any:
    """`element_type` is NumPy's, or ONNX's number for one."""
    subject = f'"{name}"'
    try:
        is_number = isinstance(element_type, int)
        dtype = dtype_named(_TYPE_NAMES[element_type]) if is_number else np.dtype(element_type)
    except (KeyError, TypeError):
        dtype = None
    if dtype is None or element_type is None or dtype.name not in ONNX_TYPES or dtype.hasobject:
        _arguments.reject(f"the element type of {subject}", element_type, "a numeric type")
    sizes = tuple(
        _arguments.integer(f"each size of {subject}", size, 0, _arguments.MOST_INT64)
        for size in _arguments.items(f"the shape of {subject}", shape, "a list of sizes")
    )
    if device_type not in ("cpu", "cuda"):
        _arguments.reject(f"the device type of {subject}", device_type, '"cpu" or "cuda"')
    if 0 in sizes:
        return np.empty(sizes, dtype)
    start = _arguments.integer(f"the address of {subject}", address, 1, 2**64 - 1)
    if device_type == "cuda":
        return _GpuMemory(start, sizes, dtype)
    memory = (ctypes.c_byte * (math.prod(sizes) * dtype.itemsize)).from_address(start)
    return np.frombuffer(memoryview(memory), dtype).reshape(sizes)


class IOBinding:
    """Stands in for `onnxruntime.IOBinding`. The caller keeps bound memory alive."""

    def __init__(self, session: object) -> None:
        self._inputs: dict[str, Any] = {}
        # None for an output whose memory the run provides.
        self._outputs: dict[str, Any] = {}
        self._results: list[Any] | None = None

    def bind_cpu_input(self, name: str, arr_on_cpu: np.ndarray) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        self._inputs[name] = _array_at(name, device_type, element_type, shape, buffer_ptr)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        self._outputs[name] = (
            None
            if buffer_ptr is None
            else _array_at(name, device_type, element_type, shape, buffer_ptr)
        )

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results = None

    def synchronize_inputs(self) -> None:
        """A run itself waits for the work on the GPU's default stream."""

    def synchronize_outputs(self) -> None:
        """A run returns only when its outputs are complete."""

    def copy_outputs_to_cpu(self) -> list[np.ndarray]:
        if self._results is None:
            raise Error("there are no outputs before run_with_iobinding")
        if any(isinstance(result, _GpuMemory) for result in self._results):
            raise Error("an output that is bound to your GPU memory must be read from there")
        return [result.copy() for result in self._results]

    def _run(self, engine: Engine) -> None:
        known = [tensor.name for tensor in engine.outputs]
        if unknown := [name for name in self._outputs if name not in known]:
            raise Error(f"there is no output called {unknown[0]!r}; the outputs are {known}")
        given = {name: array for name, array in self._outputs.items() if array is not None}
        outputs = engine.run(self._inputs, out=given, on_device=False)
        self._results = [outputs[name] for name in self._outputs]
