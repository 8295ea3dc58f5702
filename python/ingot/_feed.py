"""Turns callers' arrays into what the library takes, and its results into NumPy arrays."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from . import _arguments
from ._arrays import ONNX_TYPES, dtype_named
from ._core import Error
from ._exchange import Borrowed, borrow, is_read_only

_FOREIGN_ERRORS = (TypeError, ValueError, LookupError, RuntimeError, BufferError)
_INTEGERS = {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
_REAL_CONVERSIONS = {
    ("float16", "float32"),
    ("float16", "float64"),
    ("float32", "float64"),
    ("float64", "float32"),
}


def to_numpy(value: Any) -> np.ndarray:
    if hasattr(value, "requires_grad"):
        value = value.detach()
    is_foreign = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
    return np.from_dlpack(value) if is_foreign else np.asarray(value)


def _dense_copy(value: Any) -> Borrowed:
    if hasattr(value, "requires_grad"):
        value = value.detach().contiguous()
    else:
        array = to_numpy(value)
        value = np.asarray(array, array.dtype.newbyteorder("="), order="C")
    borrowed = borrow("an input", value, lambda: 0)
    if borrowed is None:
        raise ValueError("it has no dense form")
    return borrowed


def _converted(subject: str, value: Any, given: Borrowed, type_name: str) -> Borrowed:
    """Widens reals, rounds float64 to float32, and converts integers that fit."""
    mismatch = f"{subject} is {given.type_name}, but the model takes {type_name}"
    are_integers = {given.type_name, type_name} <= _INTEGERS
    if given.is_on_gpu or not (are_integers or (given.type_name, type_name) in _REAL_CONVERSIONS):
        raise Error(mismatch)
    before = to_numpy(value)
    with np.errstate(over="ignore"):
        after = before.astype(type_name)
    lost = before != after if are_integers else np.isinf(before) != np.isinf(after)
    if np.any(lost):
        raise Error(f"{mismatch}, which cannot hold the value {before[lost][0]}")
    return _dense_copy(after)


class Feed:
    """One call's inputs. The addresses in `raw` hold for as long as this object lives."""

    def __init__(
        self, inputs: object, types: Mapping[str, str], our_stream: Callable[[], int]
    ) -> None:
        if not isinstance(inputs, (dict, Mapping)):  # The first is much quicker to tell.
            _arguments.reject("inputs", inputs, "a dict from input names to arrays")
        self.raw: list[tuple[str, int, Sequence[int], int, bool]] = []
        self.is_on_gpu = False
        # The stream to run on, if an array's library cannot make ours wait.
        self.stream: int | None = None
        self._borrowed: list[Borrowed] = []
        for name, value in inputs.items():
            _arguments.text("an input's name", name)
            subject = f'input "{name}"'
            try:
                array = borrow(subject, value, our_stream) or _dense_copy(value)
            except _FOREIGN_ERRORS as error:
                raise Error(f"{subject} cannot be read as an array: {error}") from error
            if name in types and array.type_name != types[name]:
                array = _converted(subject, value, array, types[name])
            self._add(name, array)

    def _add(self, name: str, array: Borrowed) -> None:
        element_type = ONNX_TYPES.get(array.type_name, 0)  # The library reports unknown names.
        self.raw.append((name, element_type, array.shape, array.address, array.is_on_gpu))
        self._borrowed.append(array)
        self.is_on_gpu |= array.is_on_gpu
        if array.stream is None:
            return
        if self.stream not in (None, array.stream):
            raise Error("the inputs name different streams in their __cuda_array_interface__")
        self.stream = array.stream


class Destinations:
    """The caller's arrays for some outputs. They are kept alive while this object lives."""

    def __init__(
        self, out: object, types: Mapping[str, str], our_stream: Callable[[], int]
    ) -> None:
        if not isinstance(out, Mapping):
            _arguments.reject("out", out, "a dict from output names to arrays")
        self.arrays = dict(out)
        self.raw: list[tuple[str, int, int, bool]] = []
        self._borrowed: dict[str, Borrowed] = {}
        for name, value in out.items():
            subject = f'the array for output "{name}"'
            if name not in types:
                known = ", ".join(f'"{other}"' for other in types)
                raise Error(f'there is no output called "{name}"; the outputs are {known}')
            try:
                array = borrow(subject, value, our_stream)
            except _FOREIGN_ERRORS as error:
                raise Error(f"{subject} cannot be written: {error}") from error
            if array is None or is_read_only(value, array):
                raise Error(f"{subject} must be a dense, writable array in row-major order")
            if array.type_name != types[name]:
                raise Error(f"{subject} is {array.type_name}, but the model gives {types[name]}")
            size = math.prod(array.shape) * dtype_named(array.type_name).itemsize
            self.raw.append((name, array.address, size, array.is_on_gpu))
            self._borrowed[name] = array

    def check_shapes(self, shapes: Mapping[str, Sequence[int]]) -> None:
        for name, array in self._borrowed.items():
            if -1 not in shapes[name] and list(array.shape) != list(shapes[name]):
                raise Error(
                    f'the array for output "{name}" has shape {list(array.shape)}, '
                    f"but the output has {list(shapes[name])}"
                )


def to_array(type_name: str, shape: Sequence[int], data: np.ndarray) -> np.ndarray:
    return data.view(dtype_named(type_name)).reshape(shape)
