"""Serving from this process, on Uvicorn, and taking up files that change."""

import asyncio
import logging
import socket
from collections.abc import Callable, Sequence

import uvicorn
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from .._core import Error
from .model_file import ModelFile
from .routes import Routes
from .settings import Limits

_SECONDS_BETWEEN_LOOKS = 0.5
_SECONDS_TO_FINISH = 30

_logger = logging.getLogger("ingot")


async def _follow(file: ModelFile, routes: Routes) -> None:
    while True:
        await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
        if not file.has_new_content():
            continue
        try:
            routes.models[file.name].switch_to(await asyncio.to_thread(file.open))
        except Error as error:
            routes.metrics.reloads.labels(file.name, "failed").inc()
            _logger.warning('the last engine of "%s" stays in use: %s', file.name, error)
        else:
            routes.metrics.reloads.labels(file.name, "loaded").inc()
            _logger.warning('"%s" now comes from its new file', file.name)


async def _run(routes: Routes, files: Sequence[ModelFile], listener: socket.socket) -> None:
    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        response = await routes.answer(Request(scope, receive))
        await response(scope, receive, send)

    config = uvicorn.Config(
        application,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
    )
    followers = [asyncio.create_task(_follow(file, routes)) for file in files]
    try:
        await uvicorn.Server(config).serve([listener])
    finally:
        for follower in followers:
            follower.cancel()


def serve_in_one_process(
    files: Sequence[ModelFile],
    limits: Limits,
    replicas: int,
    listener: socket.socket,
    on_ready: Callable[[], None],
) -> None:
    routes = Routes({file.name: file.open() for file in files}, limits, replicas)
    # Connections inherit this. Without it a response's body waits for its header's acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    on_ready()
    asyncio.run(_run(routes, files, listener))
