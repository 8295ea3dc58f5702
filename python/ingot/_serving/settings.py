"""A server's limits, and the checks that come before it starts."""

import importlib.util
from dataclasses import dataclass

from .. import _arguments
from .._core import Error
from .._engine import Engine
from .protocol import describe


@dataclass(frozen=True)
class Limits:
    max_batch: int
    batch_wait_ms: float
    max_queue: int
    max_bytes: int


def checked_limits(max_batch: int, batch_wait_ms: float, max_queue: int, max_bytes: int) -> Limits:
    return Limits(
        _arguments.integer("max_batch", max_batch, 1),
        _arguments.seconds("batch_wait_ms", batch_wait_ms),
        _arguments.integer("max_queue", max_queue, 1),
        _arguments.integer("max_bytes", max_bytes, 1, _arguments.MOST_INT64 - 1),
    )


def check_servable(name: str, engine: Engine) -> None:
    if not isinstance(engine, Engine):
        _arguments.reject("engine", engine, "what ingot.build or ingot.load returns")
    if not _arguments.text("name", name) or "/" in name:
        _arguments.reject("name", name, "one part of a path")
    for tensor in (*engine.inputs, *engine.outputs):
        describe(tensor)


def require_packages(extra: str) -> None:
    """`extra` is "serve" or "ray"."""
    packages = ["starlette", "prometheus_client", "ray" if extra == "ray" else "uvicorn"]
    if missing := [package for package in packages if not importlib.util.find_spec(package)]:
        raise Error(f"serving needs {', '.join(missing)}: pip install 'ingot-engine[{extra}]'")
