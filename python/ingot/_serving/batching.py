"""Running several requests as one."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from .._core import Error
from .._engine import Engine
from .._rows import Arrays, joined, row_count, row_range, sliced

# Wide enough for another tactic's rounding in 16 bits, as a share of an output's largest value.
_MOST_DISAGREEMENT = 0.05


def _agree(alone: Arrays, in_batch: Arrays) -> bool:
    for name, array in alone.items():
        expected = np.nan_to_num(array.astype(np.float64), posinf=0, neginf=0)
        actual = np.nan_to_num(in_batch[name].astype(np.float64), posinf=0, neginf=0)
        tolerance = _MOST_DISAGREEMENT * np.abs(expected).max(initial=0)
        if not np.allclose(actual, expected, rtol=0, atol=tolerance):
            return False
    return True


class Batcher:
    """Joins requests whose shapes differ only in their rows. It serves one thread at a time."""

    def __init__(self, engine: Engine, most_rows: int, on_execution: Callable[[], None]) -> None:
        self._engine = engine
        rows = row_range(engine)
        self._most_rows = min(most_rows, rows[1]) if rows else 0
        self._checks_left = 3
        self._on_execution = on_execution

    @property
    def most_requests(self) -> int:
        """How many are worth giving to one call of `run`."""
        return max(self._most_rows, 1)

    def run(self, requests: Sequence[Arrays]) -> list[Arrays | Error]:
        """Each request's outputs, or its own error. Their shapes must be ones the engine takes."""
        results: dict[int, Arrays | Error] = {}
        for group in self._groups(requests):
            members = [requests[i] for i in group]
            outputs = self._run_together(members) or map(self._run_alone, members)
            results.update(zip(group, outputs, strict=True))
        return [results[i] for i in range(len(requests))]

    def _groups(self, requests: Sequence[Arrays]) -> Iterator[list[int]]:
        alike = defaultdict(list)
        for i, request in enumerate(requests):
            alike[frozenset((name, array.shape[1:]) for name, array in request.items())].append(i)
        for positions in alike.values():
            group: list[int] = []
            rows = 0
            for i in positions:
                count = row_count(requests[i]) if self._most_rows else 1
                if group and rows + count > self._most_rows:
                    yield group
                    group, rows = [], 0
                group.append(i)
                rows += count
            yield group

    def _run_alone(self, request: Arrays) -> Arrays | Error:
        self._on_execution()
        try:
            return self._engine.run(request)
        except Error as error:
            return error

    def _run_together(self, members: list[Arrays]) -> Sequence[Arrays] | None:
        if len(members) == 1 or not self._most_rows:
            return None
        whole = self._run_alone(joined(members))
        if isinstance(whole, Error):
            return None  # Running each alone shows whose fault it is.
        counts = [row_count(member) for member in members]
        parts = [sliced(whole, sum(counts[:i]), count) for i, count in enumerate(counts)]
        return parts if self._are_rows_independent(members[-1], parts[-1]) else None

    def _are_rows_independent(self, request: Arrays, in_batch: Arrays) -> bool:
        """Shapes cannot show a model that mixes its rows, so the first batches are checked."""
        if self._checks_left == 0:
            return True
        self._checks_left -= 1
        alone = self._run_alone(request)
        if not isinstance(alone, Error) and _agree(alone, in_batch):
            return True
        logging.getLogger("ingot").warning("a row depends on its batch, so batching is now off")
        self._most_rows = 0
        return False
