"""The HTTP routes of a server, in one process or in one of Ray's replicas."""

import json
import re
import time
from collections.abc import Mapping

import prometheus_client
from starlette.requests import Request
from starlette.responses import Response

from .. import _core
from .._engine import Engine
from .metrics import Metrics
from .model import ServedModel
from .protocol import Refusal
from .settings import Limits
from .uploads import Uploads

_MODEL_PATH = re.compile(
    r"/v2/models/([^/]+)(?:/versions/([^/]+))?(?:/(ready|infer|stats|config))?"
)


def _json(content: object, status: int = 200) -> Response:
    return Response(json.dumps(content), status, media_type="application/json")


class Routes:
    def __init__(self, engines: Mapping[str, Engine], limits: Limits, replicas: int = 1) -> None:
        self.metrics = Metrics()
        self.models = {
            name: ServedModel(name, engine, limits, replicas, self.metrics)
            for name, engine in engines.items()
        }
        self._uploads = Uploads(limits)

    async def answer(self, request: Request) -> Response:
        try:
            return await self._route(request)
        except Refusal as refusal:
            return _json({"error": str(refusal)}, refusal.status)

    async def _route(self, request: Request) -> Response:
        path = request.scope["path"].removeprefix(request.scope.get("root_path", "")).rstrip("/")
        method = "POST" if path.endswith("/infer") and path != "/v2/models/infer" else "GET"
        if request.method != method:
            raise Refusal(f"this path takes {method}", 405)
        if path == "/metrics":
            content = prometheus_client.generate_latest(self.metrics.registry)
            return Response(content, media_type=prometheus_client.CONTENT_TYPE_LATEST)
        if path == "/v2":
            extensions = ["binary_tensor_data", "model_configuration"]
            return _json({"name": "ingot", "version": _core.version(), "extensions": extensions})
        if path == "/v2/health/live":
            return _json({"live": True})
        if path == "/v2/health/ready":
            for model in self.models.values():
                model.require_health()
            return _json({"ready": True})
        match = _MODEL_PATH.fullmatch(path)
        if match is None or match[1] not in self.models or match[2] not in (None, "1"):
            known = ", ".join(f"/v2/models/{name}" for name in self.models)
            raise Refusal(f"nothing is at this path; try {known}", 404)
        return await self._route_model(self.models[match[1]], match[3], request)

    async def _route_model(
        self, model: ServedModel, part: str | None, request: Request
    ) -> Response:
        if part == "infer":
            return await self._infer(model, request)
        if part == "ready":
            model.require_health()
            return _json({"name": model.name, "ready": True})
        if part == "config":
            return _json(model.configuration())
        return _json(model.statistics() if part == "stats" else model.metadata())

    async def _infer(self, model: ServedModel, request: Request) -> Response:
        start = time.perf_counter()
        status = 500
        try:
            model.require_room()  # This spares the upload.
            response = await model.infer(await self._uploads.body_of(request), request.headers)
            status = response.status_code
            self.metrics.seconds.labels(model.name).observe(time.perf_counter() - start)
            return response
        except Refusal as refusal:
            status = refusal.status
            raise
        finally:
            self.metrics.requests.labels(model.name, status).inc()
