"""Turns callers' arrays into what the library takes, and its results into NumPy arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from . import _arguments
from ._core import Error

_ONNX_TYPES = {
    "float32": 1,
    "uint8": 2,
    "int8": 3,
    "uint16": 4,
    "int16": 5,
    "int32": 6,
    "int64": 7,
    "bool": 9,
    "float16": 10,
    "float64": 11,
    "uint32": 12,
    "uint64": 13,
}
_ML_DTYPES = {
    "bfloat16": 16,
    "float8_e4m3fn": 17,
    "float8_e4m3fnuz": 18,
    "float8_e5m2": 19,
    "float8_e5m2fnuz": 20,
    "uint4": 21,
    "int4": 22,
    "float4_e2m1fn": 23,
    "float8_e8m0fnu": 24,
    "uint2": 25,
    "int2": 26,
    "float6_e2m3fn": 27,
    "float6_e3m2fn": 28,
}
_ONNX_TYPES |= _ML_DTYPES
_DEFAULT_STREAM = 0


def dtype_named(name: str) -> np.dtype[Any]:
    if name not in _ML_DTYPES:
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        raise Error(f"{name} inputs and outputs need the package ml_dtypes") from None
    if not hasattr(ml_dtypes, name):
        raise Error(f"{name} inputs and outputs need a newer version of the package ml_dtypes")
    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype


def _is_dense(shape: Sequence[int], strides: Sequence[int] | None, item_bytes: int) -> bool:
    if strides is None or 0 in shape:
        return True
    expected = item_bytes
    for size, stride in zip(reversed(shape), reversed(strides), strict=True):
        if size > 1 and stride != expected:
            return False
        expected *= size
    return True


class Feed:
    """One call's inputs. The addresses in `raw` hold for as long as this object lives."""

    def __init__(self, inputs: object, expected_types: Mapping[str, str]) -> None:
        if not isinstance(inputs, Mapping):
            _arguments.reject("inputs", inputs, "a dict from input names to arrays")
        self.raw: list[tuple[str, int, Sequence[int], int, bool]] = []
        self.device_arrays: list[object] = []
        # The stream on which the device arrays are ready, if there are any.
        self.stream: int | None = None
        self._host_arrays: list[np.ndarray] = []
        self._expected_types = expected_types
        for name, value in inputs.items():
            _arguments.text("an input's name", name)
            try:
                self._add(name, value)
            except (TypeError, ValueError, LookupError, RuntimeError) as error:
                raise Error(f'input "{name}" cannot be read as an array: {error}') from error

    def _add(self, name: str, value: Any) -> None:
        interface = getattr(value, "__cuda_array_interface__", None)
        if interface is not None:
            self._add_device_array(name, interface)
            self.device_arrays.append(value)
            return
        array = np.asarray(value, order="C")
        if not array.dtype.isnative:
            array = array.astype(array.dtype.newbyteorder("="))
        self._host_arrays.append(array)
        element_type = self._onnx_type(name, array.dtype)
        self.raw.append((name, element_type, array.shape, array.ctypes.data, False))

    def _add_device_array(self, name: str, interface: Mapping[str, Any]) -> None:
        dtype = np.dtype(interface["typestr"])
        subject = f'input "{name}"'
        shape = [
            _arguments.integer(f"each size of {subject}", size, 0, _arguments.MOST_INT64)
            for size in interface["shape"]
        ]
        is_plain = dtype.isnative and interface.get("mask") is None
        if not is_plain or not _is_dense(shape, interface.get("strides"), dtype.itemsize):
            raise Error(f"{subject} is on a GPU, so it must be dense and in row-major order")
        address = _arguments.integer(
            f"the address of {subject}", interface["data"][0], 0, 2**64 - 1
        )
        self.raw.append((name, self._onnx_type(name, dtype), shape, address, True))
        stream = interface.get("stream")
        self.stream = stream or self.stream or _DEFAULT_STREAM

    def _onnx_type(self, name: str, dtype: np.dtype[Any]) -> int:
        type_name = dtype.name
        if type_name not in _ONNX_TYPES and name in self._expected_types:
            wanted = self._expected_types[name]
            raise Error(f'input "{name}" is {dtype}, but the model takes {wanted}')
        return _ONNX_TYPES.get(type_name, 0)  # The library reports a name that it does not know.
