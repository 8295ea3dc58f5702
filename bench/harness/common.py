"""Helpers that the benchmark and accuracy scripts share."""

import argparse
import importlib.metadata
import multiprocessing
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

Arrays = dict[str, np.ndarray]
T = TypeVar("T")


def add_zoo_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--zoo",
        type=Path,
        default=Path("build/zoo"),
        metavar="DIR",
        help="folder of exported models; missing ones are made (default: %(default)s)",
    )


def positive(text: str) -> int:
    """An argparse type for counts."""
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def cores() -> int:
    """The number of cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def threads_each(processes: int) -> int:
    return max(1, cores() // max(1, processes))


def log(message: str) -> None:
    """Progress and failures go to stderr, which leaves stdout to the results."""
    print(message, file=sys.stderr, flush=True)


def versions(*distributions: str) -> str:
    def version(name: str) -> str:
        try:
            return importlib.metadata.version(name)
        except importlib.metadata.PackageNotFoundError:
            return "(not installed)"

    return ", ".join(f"{name} {version(name)}" for name in distributions)


def describe(error: BaseException) -> str:
    """An exception as one line."""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"


def run_isolated(
    function: Callable[..., T], tasks: Iterable[Sequence[Any]], jobs: int
) -> Iterator[Future[T]]:
    """Calls function(*task) for each task, `jobs` at a time, and yields the futures in order.

    Each call has a process of its own, so a crash fails that task alone.
    """

    def run(task: Sequence[Any]) -> T:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(function, *task).result()

    with ThreadPoolExecutor(jobs) as pool:
        yield from [pool.submit(run, task) for task in tasks]


@contextmanager
def private_cache() -> Iterator[None]:
    """Gives this process and its children an empty Ingot cache, so no old timing is reused."""
    with tempfile.TemporaryDirectory(prefix="ingot-cache-") as folder:
        outer = os.environ.get("INGOT_CACHE_DIR", "")
        os.environ["INGOT_CACHE_DIR"] = folder
        try:
            yield
        finally:
            os.environ["INGOT_CACHE_DIR"] = outer


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table padded to read well on a terminal too. Short rows end in empty cells."""
    body = [[*row, *[""] * (len(header) - len(row))] for row in rows]
    widths = [max(map(len, column)) for column in zip(header, *body, strict=True)]
    lines = [header, ["-" * width for width in widths], *body]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)
