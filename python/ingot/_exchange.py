"""Sharing memory with other libraries, through DLPack and the CUDA array interface."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _arguments, _core
from ._arrays import dtype_named
from ._core import Error

# DLDataTypeCode in dlpack.h, by how the types' names start.
_NUMBER_CODES = {"int": 0, "uint": 1, "float": 2, "bfloat": 4}
_BYTE_CODES = {
    "bool": 6,
    "float8_e4m3fn": 10,
    "float8_e4m3fnuz": 11,
    "float8_e5m2": 12,
    "float8_e5m2fnuz": 13,
    "float8_e8m0fnu": 14,
}
_DLPACK_TYPES = {
    **{
        (code, bits): f"{stem}{bits}"
        for stem, code in _NUMBER_CODES.items()
        for bits in (8, 16, 32, 64)
    },
    **{(code, 8): name for name, code in _BYTE_CODES.items()},
}
_DLPACK_CODES = {name: code for (code, _), name in _DLPACK_TYPES.items()}
_CPU, _CUDA, _CUDA_HOST, _CUDA_MANAGED = 1, 2, 3, 13  # DLDeviceType in dlpack.h.
_GPU_DEVICES = {_CUDA, _CUDA_MANAGED}
_HOST_DEVICES = {_CPU, _CUDA_HOST}
_DLPACK_DEFAULT_STREAM = 1


def cuda_interface(address: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> dict[str, Any]:
    """The interface wants no address for an empty array, and has no names for ml_dtypes' types."""
    typestr = dtype.str if dtype.isbuiltin == 1 else f"|V{dtype.itemsize}"
    data = (0 if 0 in shape else address, False)
    return {"version": 3, "shape": shape, "typestr": typestr, "data": data}


class DeviceArray:
    """An output that stays on the GPU. It is complete, and belongs to the caller.

    `torch.from_dlpack`, `cupy.from_dlpack` and `jax.dlpack.from_dlpack` take it without a copy, and
    so does a later run. `numpy.asarray` copies it to the host.
    """

    def __init__(self, core: _core.DeviceTensor, type_name: str, device: str) -> None:
        self._core = core
        self._type_name = type_name
        self._device = device

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""
        return tuple(self._core.shape())

    @property
    def dtype(self) -> np.dtype[Any]:
        """The element type."""
        return dtype_named(self._type_name)

    @property
    def device(self) -> str:
        """The GPU that holds it, as "cuda:N"."""
        return self._device

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return cuda_interface(self._core.address(), self.shape, self.dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, int(self._device.partition(":")[2])

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: object = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        # The run has finished, so there is nothing for the consumer's stream to wait for.
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a DeviceArray is only shared; numpy.asarray copies it to the host")
        if self._type_name not in _DLPACK_CODES:
            raise BufferError(f"DLPack has no type for {self._type_name}, one to a byte")
        exporter = self._core.to_exporter(
            _DLPACK_CODES[self._type_name], self.__dlpack_device__()[1]
        )
        return exporter.__dlpack__(max_version=max_version)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("a DeviceArray cannot reach the host without a copy")
        shape, data = self._core.to_host()
        return np.asarray(data.view(self.dtype).reshape(shape), dtype)

    def __repr__(self) -> str:
        return f"<ingot.DeviceArray on {self._device}: {self._type_name} {list(self.shape)}>"


@dataclass
class Borrowed:
    """A caller's dense array. The address holds for as long as this object lives."""

    owner: object
    type_name: str
    shape: Sequence[int]
    address: int
    is_on_gpu: bool
    # The stream that it is ready on, if its library could not make ours wait.
    stream: int | None = None


def _is_dense(shape: Sequence[int], strides: Sequence[int] | None, item_size: int) -> bool:
    if strides is None or 0 in shape:
        return True
    expected = item_size
    for size, stride in zip(reversed(shape), reversed(strides), strict=True):
        if size > 1 and stride != expected:
            return False
        expected *= size
    return True


def _refuse_strides(subject: str) -> Error:
    return Error(f"{subject} is on a GPU, so it must be dense and in row-major order")


def _capsule_of(value: Any, options: dict[str, int]) -> object:
    """Only DLPack's versioned form can share a read-only array."""
    try:
        return value.__dlpack__(max_version=(1, 0), **options)
    except TypeError:  # The standard's way to tell a producer from before version 1.
        return value.__dlpack__(**options)


def _through_dlpack(subject: str, value: Any, our_stream: Callable[[], int]) -> Borrowed | None:
    device = value.__dlpack_device__()[0]
    is_on_gpu = device in _GPU_DEVICES
    if not is_on_gpu and device not in _HOST_DEVICES:
        raise Error(f"{subject} is on a device that is neither the CPU nor an NVIDIA GPU")
    if getattr(value, "requires_grad", False):
        value = value.detach()
    options = {"stream": our_stream() or _DLPACK_DEFAULT_STREAM} if is_on_gpu else {}
    try:
        capsule = _capsule_of(value, options)
    except BufferError:
        if is_on_gpu:
            raise
        return None
    array = _core.ForeignArray(capsule)
    address, code, bits, shape, strides = array.layout()
    if _is_dense(shape, strides, 1):
        type_name = _DLPACK_TYPES.get((code, bits), f"DLPack's type {code} of {bits} bits")
        return Borrowed(array, type_name, shape, address, is_on_gpu)
    if is_on_gpu:
        raise _refuse_strides(subject)
    return None


def _through_cuda_interface(subject: str, value: Any) -> Borrowed:
    interface = value.__cuda_array_interface__
    dtype = np.dtype(interface["typestr"])
    shape = [
        _arguments.integer(f"each size of {subject}", size, 0, _arguments.MOST_INT64)
        for size in interface["shape"]
    ]
    is_plain = dtype.isnative and interface.get("mask") is None
    if not is_plain or not _is_dense(shape, interface.get("strides"), dtype.itemsize):
        raise _refuse_strides(subject)
    address = _arguments.integer(f"the address of {subject}", interface["data"][0], 0, 2**64 - 1)
    return Borrowed(value, dtype.name, shape, address, True, interface.get("stream") or 0)


@functools.cache
def _name_of(dtype: np.dtype[Any]) -> str:
    """NumPy works the name out anew each time, which takes longer than a small run."""
    return dtype.name


def borrow(subject: str, value: Any, our_stream: Callable[[], int]) -> Borrowed | None:
    """The memory of `value` itself, or None if that is not a dense array in native byte order.

    The library of an array on a GPU is asked to make `our_stream()` wait for it.
    """
    if isinstance(value, np.ndarray):
        if not (value.flags.c_contiguous and value.dtype.isnative):
            return None
        return Borrowed(value, _name_of(value.dtype), value.shape, _core.address_of(value), False)
    if isinstance(value, DeviceArray):
        return Borrowed(value, value._type_name, value.shape, value._core.address(), True)
    if hasattr(value, "__dlpack_device__"):
        return _through_dlpack(subject, value, our_stream)
    if hasattr(value, "__cuda_array_interface__"):
        return _through_cuda_interface(subject, value)
    return None


def is_read_only(value: Any, borrowed: Borrowed) -> bool:
    if isinstance(borrowed.owner, _core.ForeignArray) and borrowed.owner.is_read_only:
        return True
    if isinstance(value, np.ndarray):
        return not value.flags.writeable
    if not hasattr(value, "__dlpack_device__"):
        return bool(value.__cuda_array_interface__["data"][1])
    # DLPack's unversioned form has no flag for this, and JAX exports its arrays all the same.
    return type(value).__module__.startswith("jax")


def stream_handle(stream: Any) -> int | None:
    """The cudaStream_t of an integer, or of a stream of PyTorch, CuPy or cuda.core."""
    if stream is None:
        return None
    if hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    stream = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    return _arguments.integer("stream", stream, 0, 2**64 - 1)
