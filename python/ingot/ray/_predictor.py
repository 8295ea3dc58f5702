"""An engine as a stage of Ray Data."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._core import Error
from .._rows import Arrays, joined, row_count, row_range, sliced
from ._workers import EngineSource, open_engine


class Predictor:
    """For `Dataset.map_batches`. It replaces the input columns with the engine's outputs.

    Batches of any size will do: they are split or padded to what the engine takes.

    Args:
        engine: An engine, its bytes, or a path that each node can read.
        columns: The column of each input that is not in a column of its own name.
        load_options: Those of `ingot.load`.
    """

    def __init__(
        self, engine: EngineSource, columns: Mapping[str, str] | None = None, **load_options: Any
    ) -> None:
        self._engine = open_engine(engine, load_options)
        self._columns = {tensor.name: tensor.name for tensor in self._engine.inputs}
        if unknown := (columns or {}).keys() - self._columns.keys():
            raise Error(
                f"columns names {sorted(unknown)}, but the inputs are {list(self._columns)}"
            )
        self._columns.update(columns or {})
        rows = row_range(self._engine)
        if rows is None or rows[1] == 0:
            raise Error("the engine's inputs and outputs must share a first axis, for the rows")
        self._least_rows, self._most_rows = rows

    def __call__(self, batch: Mapping[str, np.ndarray]) -> Arrays:
        """The batch's other columns, and one for each output."""
        if not batch:
            return {}
        inputs = {name: _column(batch, column) for name, column in self._columns.items()}
        kept = {name: batch[name] for name in batch if name not in self._columns.values()}
        starts = range(0, max(row_count(inputs), 1), self._most_rows)
        outputs = joined([self._run(sliced(inputs, start, self._most_rows)) for start in starts])
        if clashes := kept.keys() & outputs.keys():
            raise Error(f"the outputs {sorted(clashes)} would replace columns; rename those first")
        return {**kept, **outputs}

    def _run(self, inputs: Arrays) -> Arrays:
        count = row_count(inputs)
        if count < self._least_rows:
            # Rows are repeated, as zeros might be no valid input.
            inputs = {
                name: np.resize(array, (self._least_rows, *array.shape[1:]))
                for name, array in inputs.items()
            }
        return sliced(self._engine.run(inputs), 0, count)


def _column(batch: Mapping[str, np.ndarray], name: str) -> np.ndarray:
    if name not in batch:
        raise Error(f'there is no column "{name}" among {list(batch)}; name one with `columns`')
    column = np.asarray(batch[name])
    if column.dtype != object:
        return column
    try:
        return np.array([np.asarray(row).tolist() for row in column])
    except ValueError:
        raise Error(f'the rows of column "{name}" differ in shape; resize or pad them') from None
