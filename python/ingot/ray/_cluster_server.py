"""`ingot serve` on Ray."""

import argparse
import logging
import os
import signal
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import quote

from .._serving.model_file import ModelFile
from .._serving.settings import Limits
from ._application import deployment
from ._private_cluster import private_environment


def _serve(
    files: Sequence[ModelFile],
    limits: Limits,
    options: argparse.Namespace,
    on_ready: Callable[[], None],
) -> None:
    import ray
    from ray import serve

    engines = {file.name: file.open() for file in files}
    replicas = options.replicas
    threads, gpus = options.threads or 1, None
    if options.ray_address:
        ray.init(options.ray_address, logging_level=logging.WARNING)
    else:
        cores = len(os.sched_getaffinity(0))
        threads = options.threads or max(cores // replicas, 1)
        cpus = max(cores, threads * replicas)
        ray.init("local", num_cpus=cpus, include_dashboard=False, logging_level=logging.WARNING)
        if any(engine.device != "cpu" for engine in engines.values()):
            sharers = -(-replicas // max(int(ray.cluster_resources().get("GPU", 1)), 1))
            gpus = 1000 // sharers / 1000
    app = deployment(engines, limits, replicas, threads, gpus)
    engines.clear()  # Their memory is better spent on replicas.
    app_name = f"ingot-{quote(files[0].name)}"
    serve.start(http_options={"host": options.host, "port": options.port})
    try:
        serve.run(app, name=app_name)
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # Ray has set its own.
        on_ready()
        while True:
            time.sleep(3600)
    finally:
        serve.delete(app_name)
        ray.shutdown()


def serve_on_ray(
    files: Sequence[ModelFile],
    limits: Limits,
    options: argparse.Namespace,
    on_ready: Callable[[], None],
) -> None:
    with tempfile.TemporaryDirectory(prefix="ingot-") as home:
        if not options.ray_address:
            os.environ.update(private_environment(Path(home)))
        _serve(files, limits, options, on_ready)
