"""An engine as an application of Ray Serve."""

from collections.abc import Mapping
from typing import Any

from .. import _arguments
from .._engine import Engine
from .._serving.settings import Limits, check_servable, checked_limits, require_packages

# What may reach a replica beyond its queue: health checks, and requests that it will refuse.
_SPARE_REQUESTS = 64


def deployment(
    engines: Mapping[str, Engine], limits: Limits, replicas: int, cpus: float, gpus: float | None
) -> Any:
    import ray
    from ray import serve

    from ._replica import Replica, SentEngine

    def sent(engine: Engine) -> SentEngine:
        content = engine.to_bytes()
        options = {**engine._load_options, "device": engine.device.partition(":")[0]}
        # Serve keeps arguments in its checkpoints, which are no place for weights.
        return ray.put(content) if ray.is_initialized() else content, options

    needs_gpu = any(engine.device != "cpu" for engine in engines.values())
    most_requests = limits.max_queue * len(engines) + _SPARE_REQUESTS
    replicated = serve.deployment(
        Replica,
        num_replicas=_arguments.integer("replicas", replicas, 1),
        ray_actor_options={"num_cpus": cpus, "num_gpus": int(needs_gpu) if gpus is None else gpus},
        max_ongoing_requests=most_requests,
        max_queued_requests=most_requests,
        logging_config={"enable_access_log": False},
    )
    return replicated.bind({name: sent(engine) for name, engine in engines.items()}, limits)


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
    require_packages("ray")
    check_servable(name, engine)
    limits = checked_limits(max_batch, batch_wait_ms, max_queue, max_bytes)
    return deployment({name: engine}, limits, replicas, cpus, gpus)
