"""`ingot serve`."""

import argparse
import logging
import os
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from .. import _core
from .._build import build, load
from .._core import Error
from .._engine import Engine
from ._application import application, require_ray
from ._private_cluster import private_environment


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be an integer from 1 up, not {text!r}")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "ingot serve", description="Serve over HTTP, in the Open Inference (KServe v2) protocol."
    )
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="an engine, or an ONNX model to build as it is")
    add("--name", help="the model's name in paths (default: the file's)")
    add("--host", default="127.0.0.1", help="where to listen (default: %(default)s)")
    add("--port", type=_count, default=8000, help="(default: %(default)s)")
    add("--device", default="auto", help="auto (default), cpu or cuda")
    add("--plugin", action="append", default=[], help="a plugin library; may be repeated")
    add("--replicas", type=_count, default=1, help="(default: %(default)s)")
    add("--threads", type=_count, help="of each replica (default: its share of the cores)")
    add("--max-batch", type=_count, default=32, help="most rows joined (default: %(default)s)")
    add("--batch-wait-ms", type=float, default=1, help="wait for others (default: %(default)s)")
    add("--max-queue", type=_count, default=256, help="of each replica (default: %(default)s)")
    add("--max-bytes", type=_count, default=64 << 20, help="of a request (default: %(default)s)")
    add("--ray-address", help="a running cluster to join (default: start a private one)")
    return parser


def _open(options: argparse.Namespace) -> Engine:
    open_file = load if _core.is_engine_file(os.fsencode(options.file)) else build
    return open_file(options.file, device=options.device, plugins=options.plugin)


def _check_port(host: str, port: int) -> None:
    """Ray would only say so in its logs, after a long wait."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except (OSError, OverflowError) as error:
        raise Error(f"cannot listen on port {port} of {host}: {error}") from None


def _serve(engine: Engine, options: argparse.Namespace) -> None:
    import ray
    from ray import serve

    replicas = options.replicas
    threads, gpus = options.threads or 1, None
    if options.ray_address:
        ray.init(options.ray_address, logging_level=logging.WARNING)
    else:
        cores = len(os.sched_getaffinity(0))
        threads = options.threads or max(cores // replicas, 1)
        cpus = max(cores, threads * replicas)
        ray.init("local", num_cpus=cpus, include_dashboard=False, logging_level=logging.WARNING)
        if engine.device != "cpu":
            sharers = -(-replicas // max(int(ray.cluster_resources().get("GPU", 1)), 1))
            gpus = 1000 // sharers / 1000
    name = options.name or options.file.stem
    limits = ("max_batch", "batch_wait_ms", "max_queue", "max_bytes")
    settings = {limit: getattr(options, limit) for limit in limits}
    app = application(engine, name, replicas=replicas, cpus=threads, gpus=gpus, **settings)
    del engine  # Its memory is better spent on replicas.
    serve.start(http_options={"host": options.host, "port": options.port})
    try:
        serve.run(app, name=f"ingot-{quote(name)}")
        host = f"[{options.host}]" if ":" in options.host else options.host
        print(f"http://{host}:{options.port}/v2/models/{quote(name)}", flush=True)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        while True:
            time.sleep(3600)
    finally:
        serve.delete(f"ingot-{quote(name)}")
        ray.shutdown()


def serve_command(words: Sequence[str]) -> int:
    options = _parser().parse_args(words)
    logging.basicConfig(format="ingot: %(message)s")
    try:
        require_ray()
        if not options.ray_address:
            _check_port(options.host, options.port)
        with tempfile.TemporaryDirectory(prefix="ingot-") as home:
            if not options.ray_address:
                os.environ.update(private_environment(Path(home)))
            _serve(_open(options), options)
    except KeyboardInterrupt:
        pass
    except (Error, OSError, RuntimeError, ValueError) as error:
        print(f"ingot: error: {error}", file=sys.stderr)
        return 1
    return 0
