"""Captures PyTorch's work as CUDA graphs, and times replays of those and of Ingot's engines."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from bench.harness import contest

WARM_UP_RUNS = 3
BLOCK_MS = 40.0

Replay = Callable[[], object]


class GraphTimer:
    """Everything runs on its one stream, and is timed with events."""

    def __init__(self) -> None:
        self._stream = torch.cuda.Stream()
        # Even a rejected graph is kept: destroying it can free a cuBLAS workspace others use.
        self._captures: list[tuple[torch.cuda.CUDAGraph, Any]] = []

    def replay_of(self, context: Any) -> Replay:
        """For a context of Ingot's, which makes its own graph."""
        return functools.partial(context.enqueue, stream=self._stream.cuda_stream)

    def warm_up(self, function: Callable[..., Any], arguments: Sequence[Any] = ()) -> Any:
        """Returns the last result."""
        torch.cuda.synchronize()  # The arguments may have been made on another stream.
        with torch.cuda.stream(self._stream):
            for _ in range(WARM_UP_RUNS):
                result = function(*arguments)
        torch.cuda.synchronize()
        return result

    def capture(self, function: Callable[..., Any], arguments: Sequence[Any]) -> tuple[Replay, Any]:
        """Also returns the result of one replay. The function must have been warmed up."""
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=self._stream):
            outputs = function(*arguments)
        self._captures.append((graph, outputs))
        graph.replay()
        torch.cuda.synchronize()
        return graph.replay, outputs

    def alternate(self, result: contest.Result, replays: Mapping[str, Replay], rounds: int) -> None:
        blocks = {name: functools.partial(self._time_block, run) for name, run in replays.items()}
        contest.alternate(result, blocks, rounds)

    def time_replays(self, replay: Replay, count: int) -> float:
        """The mean in milliseconds."""
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        with torch.cuda.stream(self._stream):
            replay()  # Keeps the GPU busy while the first timed replay is launched.
            start.record()
            for _ in range(count):
                replay()
            end.record()
        end.synchronize()
        return start.elapsed_time(end) / count

    def _time_block(self, replay: Replay) -> list[float]:
        estimate = self.time_replays(replay, 1)
        return [self.time_replays(replay, max(2, round(BLOCK_MS / estimate)))]
