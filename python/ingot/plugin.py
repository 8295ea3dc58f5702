"""Operators written in Python. docs/plugins.md has more.

class Scale(Plugin):
    factor: float

    def infer(self, x):
        return x

    def run(self, x):
        return x * self.factor

engine = ingot.build("model.onnx", plugins=[Scale])
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from . import _arguments, _core
from ._arrays import dtype_named
from ._core import Error
from ._exchange import _CUDA, _DLPACK_CODES, cuda_interface

__all__ = [
    "DeviceView",
    "Plugin",
    "Size",
    "TensorType",
    "found_size",
    "maximum",
    "minimum",
    "require_equal",
]

# As in ingot/plugin_abi.h.
_ADD, _SUBTRACT, _MULTIPLY, _FLOOR_DIVIDE, _MIN, _MAX = range(1, 7)


class Plugin:
    """The base of plugins. A subclass's annotations are its fields, and a default makes one
    optional. Their types are `int`, `float`, `str`, `list[int]` and `list[float]`.

    It has these methods, where an absent input is None:

    `infer(*inputs)` takes a `TensorType` for each input, and returns one, or one for each output.

    `run(*inputs)` takes NumPy arrays, and returns one, or one for each output.

    `run_cuda(inputs, outputs, stream)` takes two lists of `DeviceView`s, and queues its work on the
    cudaStream_t `stream`. A plugin needs this, `run` or both.

    The class's name is the operator type. Set another, or the version or the namespace, as in
    `class Scale(Plugin, name="Scale_TRT", version="2")`.
    """

    _identity: ClassVar[tuple[str, str, str]]

    def __init_subclass__(
        cls, name: str | None = None, version: str = "1", namespace: str = ""
    ) -> None:
        cls._identity = (
            _arguments.text("a plugin's name", cls.__name__ if name is None else name),
            _arguments.text("a plugin's version", version),
            _arguments.text("a plugin's namespace", namespace),
        )


@dataclass(frozen=True, eq=False)
class Size:
    """A size that is not known yet. It takes `+`, `-`, `*` and `//` within one call of `infer`."""

    _code: int
    _rule: "_Rule"

    def __add__(self, other: "int | Size") -> "int | Size":
        return _combine(_ADD, self, other)

    def __sub__(self, other: "int | Size") -> "int | Size":
        return _combine(_SUBTRACT, self, other)

    def __rsub__(self, other: int) -> "int | Size":
        return _combine(_SUBTRACT, other, self)

    def __mul__(self, other: "int | Size") -> "int | Size":
        return _combine(_MULTIPLY, self, other)

    def __floordiv__(self, other: "int | Size") -> "int | Size":
        return _combine(_FLOOR_DIVIDE, self, other)

    def __rfloordiv__(self, other: int) -> "int | Size":
        return _combine(_FLOOR_DIVIDE, other, self)

    def __repr__(self) -> str:
        return "<dynamic size>"

    __radd__ = __add__
    __rmul__ = __mul__


@dataclass(frozen=True)
class TensorType:
    """A tensor's element type, as NumPy takes it, and its shape."""

    dtype: Any
    shape: Sequence[int | Size]


@dataclass(eq=False)
class _Rule:
    """One call of a plugin's `infer`."""

    host: _core.Inference
    # The codes of the sizes that the kernel finds, in order.
    found: list[int] = field(default_factory=list)

    def encode(self, size: object) -> int:
        if not isinstance(size, Size):
            return _arguments.integer("a size", size, 0, _arguments.MOST_INT64)
        if size._rule is not self:
            raise Error("a size is used outside the call of infer that it comes from")
        return size._code

    def decode(self, code: int) -> int | Size:
        return code if code >= 0 else Size(code, self)


class _Running(threading.local):
    rule: _Rule | None = None


_running = _Running()


def _rule() -> _Rule:
    if _running.rule is None:
        raise Error("sizes can be computed with only in a plugin's infer")
    return _running.rule


def _combine(operation: int, left: int | Size, right: int | Size) -> int | Size:
    rule = _rule()
    return rule.decode(rule.host.combine(operation, rule.encode(left), rule.encode(right)))


def minimum(left: int | Size, right: int | Size) -> int | Size:
    """The smaller of two sizes."""
    return _combine(_MIN, left, right)


def maximum(left: int | Size, right: int | Size) -> int | Size:
    """The larger of two sizes."""
    return _combine(_MAX, left, right)


def require_equal(left: int | Size, right: int | Size, message: str) -> None:
    """Checked now if both are numbers, and otherwise for each new input shape."""
    rule = _rule()
    rule.host.require_equal(rule.encode(left), rule.encode(right), str(message))


def found_size(most: int | Size) -> Size:
    """A size of an output that depends on the data, and is at most `most`.

    `run` returns that output at its true size. `run_cuda` gets it at the size `most`, and one more
    output at the end: an int64 list in which it writes the true sizes, in the order of these calls.
    """
    rule = _rule()
    rule.found.append(rule.host.found_size(rule.encode(most)))
    return Size(rule.found[-1], rule)


class DeviceView:
    """One of the engine's tensors on a GPU, for `cupy.from_dlpack` or `torch.from_dlpack`.

    Neither it nor an array that shares its memory may be kept after `run_cuda` has returned.
    """

    def __init__(self, type_name: str, shape: Sequence[int], address: int, gpu: int) -> None:
        self.dtype: np.dtype[Any] = dtype_named(type_name)
        self.shape = tuple(shape)
        self.address = address
        self._gpu = gpu

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return cuda_interface(self.address, self.shape, self.dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, self._gpu

    def __dlpack__(self, *, copy: bool | None = None, **_: object) -> object:
        if copy or self.dtype.name not in _DLPACK_CODES:
            raise BufferError("a DeviceView is only shared, and only in the types that DLPack has")
        code, bits = _DLPACK_CODES[self.dtype.name], 8 * self.dtype.itemsize
        return _core.borrowed_capsule(self.address, self.shape, code, bits, self._gpu)
