"""One line of progress on stderr, if that is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_ERASE_LINE = "\r\033[K"


def _write(text: str) -> None:
    stream = sys.stderr
    if hasattr(stream, "isatty") and not stream.closed and stream.isatty():
        stream.write(text)
        stream.flush()


def _show(phase: str, done: int, total: int) -> None:
    count = f" {done}/{total}" if total else ""
    # The cursor goes back to the margin, so that a log message replaces the line.
    _write(f"{_ERASE_LINE}ingot: {phase}{count}\r")


@contextmanager
def progress_line() -> Iterator[Callable[[str, int, int], None]]:
    """Yields a build's callback. Being Python code, it also lets Ctrl-C stop the build."""
    try:
        yield _show
    finally:
        _write(_ERASE_LINE)
