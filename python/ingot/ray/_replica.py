"""One replica of a server: the HTTP routes, in front of one engine."""

import asyncio
import json
import re
import time
from dataclasses import dataclass
from typing import Any

import ray
from ray import serve
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from .. import _core
from .._core import Error
from . import _protocol
from ._batching import Batcher
from ._protocol import JSON_LENGTH_HEADER, Refusal
from ._rows import Arrays
from ._workers import open_engine

_MODEL_PATH = re.compile(r"/v2/models/([^/]+)(?:/versions/([^/]+))?(/ready|/infer|/stats)?")
# Reading a larger body would hold up the other requests.
_MOST_BYTES_PARSED_IN_LOOP = 1 << 16
_SECONDS_UNTIL_STUCK = 600


@dataclass(frozen=True)
class Settings:
    name: str
    max_batch: int
    batch_wait_ms: float
    max_queue: int
    max_bytes: int
    load_options: dict[str, Any]


def _json(content: object, status: int = 200) -> Response:
    return Response(json.dumps(content), status, media_type="application/json")


class Replica:
    def __init__(self, engine: "ray.ObjectRef[bytes] | bytes", settings: Settings) -> None:
        content = engine if isinstance(engine, bytes) else ray.get(engine)
        self._engine = open_engine(content, settings.load_options)
        self._settings = settings
        self._batcher = Batcher(self._engine, settings.max_batch)
        self._probe = self._engine.create_context()
        self._in_flight = 0
        self._answered = 0
        self._busy_since: float | None = None
        batching = serve.batch(
            max_batch_size=settings.max_batch, batch_wait_timeout_s=settings.batch_wait_ms / 1000
        )

        async def run_batch(requests: list[Arrays]) -> list[Arrays | Error]:
            self._busy_since = time.monotonic()
            try:
                return await asyncio.to_thread(self._batcher.run, requests)
            finally:
                self._busy_since = None

        self._run = batching(run_batch)

    def check_health(self) -> None:
        """Ray replaces a replica for which this raises. A GPU's fault shows in any later call."""
        self._probe.synchronize()
        if self._busy_since and time.monotonic() - self._busy_since > _SECONDS_UNTIL_STUCK:
            raise Error(f"a run has taken over {_SECONDS_UNTIL_STUCK} seconds")

    async def __call__(self, request: Request) -> Response:
        try:
            return await self._route(request)
        except Refusal as refusal:
            return _json({"error": str(refusal)}, refusal.status)

    async def _route(self, request: Request) -> Response:
        path = request.scope["path"].removeprefix(request.scope.get("root_path", "")).rstrip("/")
        method = "POST" if path.endswith("/infer") and path != "/v2/models/infer" else "GET"
        if request.method != method:
            raise Refusal(f"this path takes {method}", 405)
        if path == "/v2":
            extensions = ["binary_tensor_data"]
            return _json({"name": "ingot", "version": _core.version(), "extensions": extensions})
        if path == "/v2/health/live":
            return _json({"live": True})
        if path == "/v2/health/ready":
            self._require_health()
            return _json({"ready": True})
        match = _MODEL_PATH.fullmatch(path)
        name = self._settings.name
        if match is None or match[1] != name or match[2] not in (None, "1"):
            raise Refusal(f"nothing is at this path; the model is at /v2/models/{name}", 404)
        if match[3] == "/infer":
            return await self._admit(request)
        if match[3] == "/ready":
            self._require_health()
            return _json({"name": name, "ready": True})
        return _json(self._statistics() if match[3] == "/stats" else self._metadata())

    def _require_health(self) -> None:
        try:
            self.check_health()
        except Error as error:
            raise Refusal(str(error), 503) from None

    def _metadata(self) -> dict[str, Any]:
        return {
            "name": self._settings.name,
            "versions": ["1"],
            "platform": "ingot",
            "inputs": [_protocol.describe(tensor) for tensor in self._engine.inputs],
            "outputs": [_protocol.describe(tensor) for tensor in self._engine.outputs],
        }

    def _statistics(self) -> dict[str, Any]:
        counts = {"inference_count": self._answered, "execution_count": self._batcher.executions}
        return {"model_stats": [{"name": self._settings.name, "version": "1", **counts}]}

    async def _admit(self, request: Request) -> Response:
        # Ray's own limit would turn health checks away too.
        if self._in_flight >= self._settings.max_queue:
            raise Refusal("the server is overloaded; try again", 503)
        self._in_flight += 1
        try:
            return await self._infer(request)
        finally:
            self._in_flight -= 1

    async def _body(self, request: Request) -> bytes:
        most_bytes = self._settings.max_bytes
        if int(request.headers.get("content-length", 0)) > most_bytes:
            raise _protocol.too_large("the request", most_bytes)
        body = bytearray()
        try:
            async for chunk in request.stream():
                body += chunk
                if len(body) > most_bytes:
                    raise _protocol.too_large("the request", most_bytes)
        except ClientDisconnect:
            raise Refusal("the request is cut short") from None
        return bytes(body)

    async def _infer(self, request: Request) -> Response:
        body = await self._body(request)
        encoding = request.headers.get("content-encoding", "identity")

        def parse() -> _protocol.Request:
            most_bytes = self._settings.max_bytes
            content = _protocol.decompressed(body, encoding, most_bytes)
            json_length = request.headers.get(JSON_LENGTH_HEADER)
            return _protocol.parse_request(content, json_length, self._engine, most_bytes)

        is_quick = len(body) <= _MOST_BYTES_PARSED_IN_LOOP and encoding == "identity"
        parsed = parse() if is_quick else await asyncio.to_thread(parse)
        outputs: Any = await self._run(parsed.inputs)
        if isinstance(outputs, Error):
            self._require_health()
            raise Refusal(str(outputs))
        self._answered += 1
        content, json_length = _protocol.encode_response(self._settings.name, parsed, outputs)
        if json_length is None:
            return Response(content, media_type="application/json")
        headers = {JSON_LENGTH_HEADER: str(json_length)}
        return Response(content, headers=headers, media_type="application/octet-stream")
