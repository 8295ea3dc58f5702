"""One replica of a server on Ray."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import ray
from starlette.requests import Request
from starlette.responses import Response

from .._serving.routes import Routes
from .._serving.settings import Limits
from ._workers import open_engine

# An engine's bytes, and the options that load them.
SentEngine: TypeAlias = "tuple[ray.ObjectRef[bytes] | bytes, dict[str, Any]]"


class Replica:
    def __init__(self, sent: Mapping[str, SentEngine], limits: Limits) -> None:
        engines = {
            name: open_engine(content if isinstance(content, bytes) else ray.get(content), options)
            for name, (content, options) in sent.items()
        }
        self._routes = Routes(engines, limits)

    def check_health(self) -> None:
        """Ray replaces a replica for which this raises."""
        for model in self._routes.models.values():
            model.check_health()

    async def __call__(self, request: Request) -> Response:
        return await self._routes.answer(request)
