"""`ingot serve`."""

import argparse
import logging
import signal
import socket
import sys
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from .._core import Error
from .model_file import ModelFile
from .settings import checked_limits, require_packages


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be an integer from 1 up, not {text!r}")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "ingot serve", description="Serve over HTTP, in the Open Inference (KServe v2) protocol."
    )
    add = parser.add_argument
    add("files", type=Path, nargs="+", metavar="FILE", help="engines, or ONNX models to build")
    add("--name", help="the model's name in paths (default: the file's)")
    add("--host", default="127.0.0.1", help="where to listen (default: %(default)s)")
    add("--port", type=_count, default=8000, help="(default: %(default)s)")
    add("--device", default="auto", help="auto (default), cpu or cuda")
    add("--plugin", action="append", default=[], help="a plugin library; may be repeated")
    add("--replicas", type=_count, default=1, help="batches at once (default: %(default)s)")
    add("--threads", type=_count, help="of a run (default: all cores; on Ray, a share)")
    add("--max-batch", type=_count, default=32, help="most rows joined (default: %(default)s)")
    add("--batch-wait-ms", type=float, default=0, help="wait for others (default: %(default)s)")
    add("--max-queue", type=_count, default=256, help="of each replica (default: %(default)s)")
    add("--max-bytes", type=_count, default=64 << 20, help="of a request (default: %(default)s)")
    add("--ray", action="store_true", help="run the replicas on a private Ray cluster")
    add("--ray-address", help="run them on this Ray cluster")
    return parser


def _model_files(options: argparse.Namespace, threads: int | None) -> list[ModelFile]:
    if options.name and len(options.files) > 1:
        raise Error("--name is for one file; several take the names of their files")
    files: dict[str, ModelFile] = {}
    for path in options.files:
        name = options.name or path.stem
        if name in files:
            raise Error(f'"{files[name].path}" and "{path}" would both be called "{name}"')
        files[name] = ModelFile(name, path, options.device, threads, options.plugin)
    return list(files.values())


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise Error(f"cannot listen on port {port} of {host}: {error}") from None


def _serve(options: argparse.Namespace) -> None:
    is_on_ray = options.ray or options.ray_address
    require_packages("ray" if is_on_ray else "serve")
    files = _model_files(options, None if is_on_ray else options.threads)
    limits = checked_limits(
        options.max_batch, options.batch_wait_ms, options.max_queue, options.max_bytes
    )

    def print_addresses() -> None:
        host = f"[{options.host}]" if ":" in options.host else options.host
        for file in files:
            print(f"http://{host}:{options.port}/v2/models/{quote(file.name)}", flush=True)

    if is_on_ray:
        from ..ray._cluster_server import serve_on_ray

        if not options.ray_address:
            # Ray would report a busy port only in its logs, after a long wait.
            _listen(options.host, options.port).close()
        serve_on_ray(files, limits, options, print_addresses)
    else:
        from .one_process import serve_in_one_process

        with _listen(options.host, options.port) as listener:
            serve_in_one_process(files, limits, options.replicas, listener, print_addresses)


def serve_command(words: Sequence[str]) -> int:
    options = _parser().parse_args(words)
    logging.basicConfig(format="ingot: %(message)s")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _serve(options)
    except KeyboardInterrupt:
        pass
    except (Error, OSError, RuntimeError, ValueError) as error:
        print(f"ingot: error: {error}", file=sys.stderr)
        return 1
    return 0
