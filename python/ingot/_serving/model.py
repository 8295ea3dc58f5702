"""One served model: its descriptions, and the way of a request from its body to its response."""

import asyncio
import functools
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from starlette.responses import Response

from .._core import Error
from .._engine import Engine, TensorInfo
from . import protocol
from .metrics import Metrics
from .protocol import JSON_LENGTH_HEADER, Refusal
from .scheduler import Scheduler
from .settings import Limits

T = TypeVar("T")

# Converting more would hold up the other requests.
_MOST_BYTES_CONVERTED_IN_LOOP = 1 << 16


def _configured(tensor: TensorInfo) -> dict[str, Any]:
    entry = protocol.describe(tensor)
    return {"name": tensor.name, "data_type": f"TYPE_{entry['datatype']}", "dims": entry["shape"]}


class ServedModel:
    def __init__(
        self, name: str, engine: Engine, limits: Limits, replicas: int, metrics: Metrics
    ) -> None:
        self.name = name
        self._limits = limits
        self._replicas = replicas
        self._metrics = metrics
        self._held = 0
        metrics.held.labels(name).set_function(lambda: self._held)
        # Parsed JSON takes many times its text's memory, so large bodies take turns.
        self._converter = ThreadPoolExecutor(1)
        self.switch_to(engine)

    def switch_to(self, engine: Engine) -> None:
        """Requests that were accepted for the last engine still run on that."""
        on_execution = self._metrics.executions.labels(self.name).inc
        self._scheduler = Scheduler(engine, self._limits, self._replicas, on_execution)

    def check_health(self) -> None:
        self._scheduler.check_health()

    def require_health(self) -> None:
        try:
            self.check_health()
        except Error as error:
            raise Refusal(str(error), 503) from None

    def require_room(self) -> None:
        if self._held >= self._limits.max_queue * self._replicas:
            raise protocol.overloaded()

    def metadata(self) -> dict[str, Any]:
        engine = self._scheduler.engine
        return {
            "name": self.name,
            "versions": ["1"],
            "platform": "ingot",
            "inputs": [protocol.describe(tensor) for tensor in engine.inputs],
            "outputs": [protocol.describe(tensor) for tensor in engine.outputs],
        }

    def configuration(self) -> dict[str, Any]:
        """In Triton's form, where a batch size of 0 says that `dims` has all the axes."""
        engine = self._scheduler.engine
        return {
            "name": self.name,
            "platform": "ingot",
            "backend": "ingot",
            "max_batch_size": 0,
            "input": [_configured(tensor) for tensor in engine.inputs],
            "output": [_configured(tensor) for tensor in engine.outputs],
        }

    def statistics(self) -> dict[str, Any]:
        counts = {
            "inference_count": self._metrics.count("requests", model=self.name, status="200"),
            "execution_count": self._metrics.count("executions", model=self.name),
        }
        return {"model_stats": [{"name": self.name, "version": "1", **counts}]}

    async def infer(self, body: bytes, headers: Mapping[str, str]) -> Response:
        self.require_room()
        self._held += 1
        try:
            scheduler = self._scheduler
            request = await self._parsed(body, headers, scheduler.engine)
            try:
                outputs = await scheduler.run(request.inputs)
            except Error as error:
                self.require_health()
                raise Refusal(str(error)) from None
            return await self._response(request, outputs)
        finally:
            self._held -= 1

    async def _converted(self, convert: Callable[[], T], is_quick: bool) -> T:
        if is_quick:
            return convert()
        return await asyncio.get_running_loop().run_in_executor(self._converter, convert)

    async def _parsed(
        self, body: bytes, headers: Mapping[str, str], engine: Engine
    ) -> protocol.Request:
        encoding = headers.get("content-encoding", "identity")

        def parse() -> protocol.Request:
            most_bytes = self._limits.max_bytes
            content = protocol.decompressed(body, encoding, most_bytes)
            json_length = headers.get(JSON_LENGTH_HEADER)
            return protocol.parse_request(content, json_length, engine, most_bytes)

        is_quick = len(body) <= _MOST_BYTES_CONVERTED_IN_LOOP and encoding == "identity"
        return await self._converted(parse, is_quick)

    async def _response(self, request: protocol.Request, outputs: Mapping[str, Any]) -> Response:
        encode = functools.partial(protocol.encode_response, self.name, request, outputs)
        size = sum(outputs[name].nbytes for name in request.outputs)
        content, json_length = await self._converted(encode, size <= _MOST_BYTES_CONVERTED_IN_LOOP)
        if json_length is None:
            return Response(content, media_type="application/json")
        headers = {JSON_LENGTH_HEADER: str(json_length)}
        return Response(content, headers=headers, media_type="application/octet-stream")
