"""Opening an engine inside one of Ray's workers."""

import os
import sys
from typing import Any, TypeAlias

from .._build import load
from .._engine import Engine

EngineSource: TypeAlias = Engine | bytes | str | os.PathLike[str]


def _assigned_cores() -> int | None:
    ray = sys.modules.get("ray")
    if ray is None or not ray.is_initialized():
        return None
    context = ray.get_runtime_context()
    if context.get_actor_id() is None and context.get_task_id() is None:
        return None
    return max(int(context.get_assigned_resources().get("CPU", 1)), 1)


def open_engine(source: EngineSource, load_options: dict[str, Any]) -> Engine:
    """Workers share their node, so each takes only as many threads as Ray gave it cores."""
    options = {"threads": _assigned_cores(), **load_options}
    if not isinstance(source, Engine):
        return load(source, **options)
    if not load_options and (source.device != "cpu" or options["threads"] is None):
        return source
    return load(source.to_bytes(), **{**source._load_options, **options})
