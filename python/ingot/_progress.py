"""One line of progress on stderr, if that is a terminal or a notebook."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SECONDS_BETWEEN_UPDATES = 0.1


def _is_watched() -> bool:
    stream = sys.stderr
    if stream is None or getattr(stream, "closed", False):
        return False
    is_notebook = any(kind.__module__.startswith("ipykernel") for kind in type(stream).__mro__)
    return is_notebook or (hasattr(stream, "isatty") and stream.isatty())


class _Line:
    """It is overwritten with spaces, as notebooks know no escape code for erasing."""

    def __init__(self) -> None:
        self._width = 0
        self._phase = ""
        self._next_update = 0.0

    def show(self, phase: str, done: int, total: int) -> None:
        if phase == self._phase and time.monotonic() < self._next_update:
            return
        self._phase, self._next_update = phase, time.monotonic() + _SECONDS_BETWEEN_UPDATES
        self.replace(f"ingot: {phase} {done}/{total}" if total else f"ingot: {phase}")

    def replace(self, text: str) -> None:
        if (text or self._width) and _is_watched():
            # The cursor goes back to the margin, so that a log message replaces the line.
            sys.stderr.write(f"\r{text:{self._width or 1}}\r")
            sys.stderr.flush()
            self._width = len(text)


@contextmanager
def progress_line() -> Iterator[Callable[[str, int, int], None]]:
    """Yields a build's callback. Being Python code, it also lets Ctrl-C stop the build."""
    line = _Line()
    try:
        yield line.show
    finally:
        line.replace("")
