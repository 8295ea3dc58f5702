"""Receiving the bodies of requests. A slow sender holds no place in any queue."""

import asyncio

from starlette.requests import ClientDisconnect, Request

from .protocol import Refusal, overloaded, too_large
from .settings import Limits

_SECONDS_UNTIL_STALLED = 30


class Uploads:
    def __init__(self, limits: Limits) -> None:
        self._most_bytes = limits.max_bytes
        # For all unfinished bodies together.
        self._bytes_left = limits.max_bytes * limits.max_queue

    async def body_of(self, request: Request) -> bytes:
        if int(request.headers.get("content-length", 0)) > self._most_bytes:
            raise too_large("the request", self._most_bytes)
        chunks: list[bytes] = []
        size = 0
        stream = request.stream()
        try:
            while chunk := await asyncio.wait_for(anext(stream), _SECONDS_UNTIL_STALLED):
                chunks.append(chunk)
                size += len(chunk)
                self._bytes_left -= len(chunk)
                if size > self._most_bytes:
                    raise too_large("the request", self._most_bytes)
                if self._bytes_left < 0:
                    raise overloaded()
        except ClientDisconnect:
            raise Refusal("the request is cut short") from None
        except asyncio.TimeoutError:
            raise Refusal(f"no data came for {_SECONDS_UNTIL_STALLED} seconds", 408) from None
        finally:
            self._bytes_left += size
        return b"".join(chunks)
