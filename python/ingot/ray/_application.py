"""An engine as an application of Ray Serve."""

import importlib.util
from typing import Any

from .. import _arguments
from .._core import Error
from .._engine import Engine
from ._protocol import describe

# What may reach a replica beyond its queue: health checks, and requests that it will refuse.
_SPARE_REQUESTS = 64


def require_ray() -> None:
    if not all(importlib.util.find_spec(package) for package in ("ray", "starlette")):
        raise Error("serving needs Ray Serve: pip install 'ingot-engine[ray]'")


def application(
    engine: Engine,
    name: str = "model",
    *,
    replicas: int = 1,
    cpus: float = 1,
    gpus: float | None = None,
    max_batch: int = 32,
    batch_wait_ms: float = 1,
    max_queue: int = 256,
    max_bytes: int = 64 << 20,
) -> Any:
    """What `ray.serve.run` takes. It speaks the Open Inference protocol over HTTP.

    Args:
        engine: Each replica loads a copy.
        name: The model's name in /v2/models/NAME.
        replicas: How many there are.
        cpus: The cores, and so the threads, of each replica.
        gpus: Each replica's share of a GPU. By default 1 for an engine on a GPU.
        max_batch: Requests are joined up to this many rows. 1 runs each alone.
        batch_wait_ms: How long a request waits for others.
        max_queue: A replica that holds this many requests answers further ones with 503.
        max_bytes: A request, or its result, that is larger gets 413.
    """
    require_ray()
    import ray
    from ray import serve

    from ._replica import Replica, Settings

    if not isinstance(engine, Engine):
        _arguments.reject("engine", engine, "what ingot.build or ingot.load returns")
    if not _arguments.text("name", name) or "/" in name:
        _arguments.reject("name", name, "one part of a path")
    for tensor in (*engine.inputs, *engine.outputs):
        describe(tensor)
    settings = Settings(
        name,
        _arguments.integer("max_batch", max_batch, 1),
        _arguments.seconds("batch_wait_ms", batch_wait_ms),
        _arguments.integer("max_queue", max_queue, 1),
        _arguments.integer("max_bytes", max_bytes, 1, _arguments.MOST_INT64 - 1),
        {**engine._load_options, "device": engine.device.partition(":")[0]},
    )
    deployment = serve.deployment(
        Replica,
        num_replicas=_arguments.integer("replicas", replicas, 1),
        ray_actor_options={
            "num_cpus": cpus,
            "num_gpus": int(engine.device != "cpu") if gpus is None else gpus,
        },
        max_ongoing_requests=max_queue + _SPARE_REQUESTS,
        max_queued_requests=max_queue + _SPARE_REQUESTS,
        logging_config={"enable_access_log": False},
    )
    # Serve keeps arguments in its checkpoints, which are no place for weights.
    content = engine.to_bytes()
    return deployment.bind(ray.put(content) if ray.is_initialized() else content, settings)
