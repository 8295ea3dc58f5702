"""Treating an engine's first axis as rows, which can be split up and joined."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from ._engine import Engine

Arrays: TypeAlias = dict[str, np.ndarray]


def row_range(engine: Engine) -> tuple[int, int] | None:
    """The least and most rows of a run, if each input and output has one first axis of rows."""
    shapes = [tensor.shape for tensor in (*engine.inputs, *engine.outputs)]
    if not engine.inputs or not all(shapes):
        return None
    rows = shapes[0][0]
    if any(shape[0] != rows or (isinstance(rows, str) and rows in shape[1:]) for shape in shapes):
        return None
    least, _, most = engine._core.input_ranges()[0]
    return least[0], most[0] if most[0] >= 0 else np.iinfo(np.int64).max


def row_count(arrays: Mapping[str, np.ndarray]) -> int:
    return len(next(iter(arrays.values())))


def sliced(arrays: Mapping[str, np.ndarray], start: int, count: int) -> Arrays:
    return {name: array[start : start + count] for name, array in arrays.items()}


def joined(parts: Sequence[Arrays]) -> Arrays:
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
