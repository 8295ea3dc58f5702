"""Checks of callers' arguments, so that a wrong one raises ingot.Error and is named."""

import numbers
import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from ._core import Error

MOST_INT32 = 2**31 - 1
MOST_INT64 = 2**63 - 1

Shape = Sequence[int]


def reject(subject: str, value: object, wanted: str) -> NoReturn:
    is_short = isinstance(value, int | float | str | None) and len(repr(value)) < 40
    shown = repr(value) if is_short else f"a {type(value).__name__}"
    raise Error(f"{subject} must be {wanted}, not {shown}")


def text(subject: str, value: object) -> str:
    if not isinstance(value, str):
        reject(subject, value, "a string")
    try:
        value.encode()
    except UnicodeEncodeError:
        reject(subject, value, "valid Unicode")
    return value


def flag(subject: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        reject(subject, value, "True or False")
    return bool(value)


def integer(subject: str, value: Any, least: int, most: int = MOST_INT32) -> int:
    wanted = f"an integer from {least}" + (f" to {most}" if most < MOST_INT32 else " up")
    try:
        number = operator.index(value)
    except TypeError:
        number = None
    if number is None or isinstance(value, bool) or not least <= number <= most:
        reject(subject, value, wanted)
    return number


def seconds(subject: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not float(value) >= 0:
        reject(subject, value, "a number of seconds, 0 or more")
    return float(value)


def number(subject: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        reject(subject, value, "a number")
    return float(value)


def texts(subject: str, value: object) -> list[str]:
    return [text(f"each of {subject}", name) for name in items(subject, value, "a list of names")]


def items(subject: str, value: object, wanted: str) -> list[Any]:
    is_scalar_array = isinstance(value, np.ndarray) and value.ndim == 0
    if isinstance(value, str | bytes) or not isinstance(value, Iterable) or is_scalar_array:
        reject(subject, value, wanted)
    return list(value)


def path(subject: str, value: object, wanted: str = "a path") -> bytes:
    if not isinstance(value, str | os.PathLike):
        reject(subject, value, wanted)
    try:
        encoded = os.fsencode(value)
    except (TypeError, UnicodeEncodeError) as error:
        raise Error(f"{subject} is not a usable path: {error}") from None
    if b"\0" in encoded:
        raise Error(f"{subject} is not a usable path: it holds a null character")
    return encoded


def _shape_range(name: str, value: object) -> tuple[Shape, Shape, Shape]:
    subject = f"the shape of {name!r}"
    wanted = "a sequence of sizes, or three of them for min, opt and max"

    def shape(sizes: object) -> Shape:
        return [
            integer(f"each size in {subject}", size, 0, MOST_INT64)
            for size in items(subject, sizes, wanted)
        ]

    parts = items(subject, value, wanted)
    if not any(isinstance(part, Iterable) for part in parts):
        return shape(parts), shape(parts), shape(parts)
    if len(parts) != 3:
        raise Error(f"{subject} must be {wanted}, but has {len(parts)} parts")
    return shape(parts[0]), shape(parts[1]), shape(parts[2])


def shape_ranges(shapes: object) -> dict[str, tuple[Shape, Shape, Shape]]:
    if shapes is None:
        return {}
    if not isinstance(shapes, Mapping):
        reject("shapes", shapes, "a dict from input names to shapes")
    return {
        text("an input's name", name): _shape_range(name, value) for name, value in shapes.items()
    }
