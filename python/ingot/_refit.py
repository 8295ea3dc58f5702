"""Giving an engine new weights, and remembering the model that weights by name belong to."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from . import _arguments, _core
from ._core import Error
from ._feed import Feed, to_numpy
from ._progress import progress_line

# A larger model would double its engine's memory for the sake of a call that is rare.
_MOST_KEPT_BYTES = 32 << 20


def _identity(path: bytes) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


@dataclass(frozen=True)
class Origin:
    """The model that an engine came from, and the weights that have been replaced in it since."""

    source: bytes
    is_path: bool
    identity: tuple[int, int] | None
    weights: Mapping[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, source: bytes, is_path: bool) -> "Origin":
        if is_path:
            return cls(os.path.abspath(source), True, _identity(source))
        return cls(source, False, None)

    def if_worth_keeping(self) -> "Origin | None":
        return self if len(self.source) <= _MOST_KEPT_BYTES else None

    def with_weights(self, weights: object) -> "Origin":
        if not isinstance(weights, Mapping):
            _arguments.reject("weights", weights, "a dict from names to arrays")
        copies = {
            _arguments.text("a key of weights", name): np.array(to_numpy(value), order="C")
            for name, value in weights.items()
        }
        return replace(self, weights={**self.weights, **copies})


def unchanged(origin: Origin | None) -> Origin:
    if origin is None or (origin.is_path and _identity(origin.source) != origin.identity):
        reason = "does not have that" if origin is None else "has it no more: its file has changed"
        raise Error(
            f"weights by name need the model's other weights, and this engine {reason}. "
            "Call refit(model, weights)"
        )
    return origin


def refitted(core: _core.Engine, origin: Origin) -> _core.Engine:
    arrays: dict[str, Any] = dict(origin.weights)
    feed = Feed(arrays, {name: array.dtype.name for name, array in arrays.items()}, lambda: 0)
    with progress_line() as progress:
        return _core.refit(core, origin.source, origin.is_path, feed.raw, progress)
