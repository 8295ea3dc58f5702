"""TensorRT's loggers, and the way of Ingot's messages and errors into them."""

import contextlib
import logging
import sys
import threading
import time
from collections.abc import Iterator

from .._core import Error
from ._types import Enum


class Severity(Enum):
    INTERNAL_ERROR = 0
    ERROR = 1
    WARNING = 2
    INFO = 3
    VERBOSE = 4


class ILogger:
    INTERNAL_ERROR, ERROR, WARNING, INFO, VERBOSE = tuple(Severity)
    Severity = Severity

    def __enter__(self) -> "ILogger":
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def log(self, severity: "Severity", msg: str) -> None:  # type: ignore[valid-type]
        raise NotImplementedError("a logger must define log(self, severity, msg)")


class Logger(ILogger):
    def __init__(self, min_severity: Severity = Severity.WARNING) -> None:
        self.min_severity = min_severity

    def log(self, severity: Severity, msg: str) -> None:
        if severity <= self.min_severity:
            stamp = time.strftime("%m/%d/%Y-%H:%M:%S")
            stream = sys.stderr if severity <= Severity.WARNING else sys.stdout
            print(f"[{stamp}] [Ingot] [{'EEWIV'[severity]}] {msg}", file=stream, flush=True)


class _Forwarder(logging.Handler):
    def __init__(self, logger: ILogger) -> None:
        super().__init__()
        self._logger = logger
        self._thread = threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread:
            severities = {logging.DEBUG: Severity.VERBOSE, logging.INFO: Severity.INFO}
            self._logger.log(severities.get(record.levelno, Severity.WARNING), record.getMessage())


class logging_errors:
    """An error is logged and ends the block, as scripts expect no exception."""

    def __init__(self, logger: ILogger) -> None:
        self._logger = logger

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> bool:
        if isinstance(error, Error):
            self._logger.log(Severity.ERROR, str(error))
        return isinstance(error, Error)


@contextlib.contextmanager
def reporting_to(logger: ILogger) -> Iterator[None]:
    """As `logging_errors`, and it passes all other messages on too."""
    source = logging.getLogger("ingot")
    handler, level, propagates = _Forwarder(logger), source.level, source.propagate
    source.addHandler(handler)
    source.setLevel(logging.DEBUG)
    source.propagate = False
    try:
        with logging_errors(logger):
            yield
    finally:
        source.removeHandler(handler)
        source.setLevel(level)
        source.propagate = propagates
