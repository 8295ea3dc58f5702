"""The queue in front of one engine, from which batches of requests go to its replicas."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from .._core import Error
from .._engine import Engine
from .._rows import Arrays
from .batching import Batcher
from .settings import Limits

_SECONDS_UNTIL_STUCK = 600


@dataclass(frozen=True)
class _Waiting:
    inputs: Arrays
    arrival: float
    result: "asyncio.Future[Arrays | Exception]"


class Scheduler:
    """Runs up to `replicas` batches at once. It belongs to one event loop."""

    def __init__(
        self, engine: Engine, limits: Limits, replicas: int, on_execution: Callable[[], None]
    ) -> None:
        self.engine = engine
        self._wait_seconds = limits.batch_wait_ms / 1000
        self._idle = [Batcher(engine, limits.max_batch, on_execution) for _ in range(replicas)]
        self._busy_since: dict[Batcher, float] = {}
        self._threads = ThreadPoolExecutor(replicas)
        self._probe = engine.create_context()
        self._waiting: deque[_Waiting] = deque()
        self._has_arrival = asyncio.Event()
        # The loop itself holds its tasks only weakly.
        self._tasks: set[asyncio.Task[None]] = set()

    async def run(self, inputs: Arrays) -> Arrays:
        request = _Waiting(inputs, time.monotonic(), asyncio.get_running_loop().create_future())
        self._waiting.append(request)
        self._has_arrival.set()
        if self._idle:
            task = asyncio.create_task(self._empty_queue(self._idle.pop()))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        result = await request.result
        if isinstance(result, Exception):
            raise result
        return result

    def check_health(self) -> None:
        """A GPU's fault shows in any later call."""
        self._probe.synchronize()
        now = time.monotonic()
        if any(now - start > _SECONDS_UNTIL_STUCK for start in list(self._busy_since.values())):
            raise Error(f"a run has taken over {_SECONDS_UNTIL_STUCK} seconds")

    async def _empty_queue(self, batcher: Batcher) -> None:
        try:
            while batch := await self._next_batch(batcher.most_requests):
                results = await self._run_batch(batcher, [request.inputs for request in batch])
                for request, result in zip(batch, results, strict=True):
                    if not request.result.cancelled():
                        request.result.set_result(result)
        finally:
            self._idle.append(batcher)

    async def _next_batch(self, most: int) -> list[_Waiting]:
        while 0 < len(self._waiting) < most:
            seconds_left = self._waiting[0].arrival + self._wait_seconds - time.monotonic()
            if seconds_left <= 0:
                break
            self._has_arrival.clear()
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._has_arrival.wait(), seconds_left)
        return [self._waiting.popleft() for _ in range(min(len(self._waiting), most))]

    async def _run_batch(
        self, batcher: Batcher, batch: list[Arrays]
    ) -> Sequence[Arrays | Exception]:
        self._busy_since[batcher] = time.monotonic()
        try:
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(self._threads, batcher.run, batch)
        except Exception as error:  # noqa: BLE001  Each request raises it, or it would wait for ever.
            return [error] * len(batch)
        finally:
            del self._busy_since[batcher]
