"""What Dynamo calls in place of one of its graphs."""

import logging
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from .._core import Error
from .arguments import Arguments
from .frozen_graph import FrozenGraph
from .side_effects import run_and_observe

_log = logging.getLogger("ingot")

# For one module. Past that, its weights or its numbers change too often for builds to pay.
_MOST_BUILDS = 8


class CompiledGraph:
    def __init__(self, graph: Any, options: Mapping[str, Any]) -> None:
        self._graph = graph
        self._options = options
        self._arguments = Arguments(graph)
        self._engines: dict[tuple[object, ...], list[FrozenGraph]] = {}
        self._builds: dict[tuple[int, ...], int] = {}
        self._stays_in_pytorch = False
        self._lock = threading.Lock()

    def __call__(self, *values: Any) -> Any:
        if self._stays_in_pytorch:
            return self._graph(*values)
        with self._lock:
            engines = self._engines.get(self._arguments.key_of(values), [])
            engine = next((engine for engine in engines if engine.takes(values)), None)
            if engine is None:
                return self._run_and_build(values)
        if (results := engine(values)) is not None:
            return results
        _log.warning("torch.compile: weights have changed, so their engine is built again")
        with self._lock:
            engines.clear()
            return self._run_and_build(values)

    def _run_and_build(self, values: Sequence[Any]) -> Any:
        devices = [value.device for value in values if isinstance(value, torch.Tensor)]
        device = next((each for each in devices if each.type != "cpu"), torch.device("cpu"))
        results, reason = run_and_observe(self._graph, values, device)
        try:
            self._check_that_an_engine_serves(values, reason)
            engine = FrozenGraph(
                self._graph, self._arguments, values, results, device, self._options
            )
        except Error as error:
            _log.warning("torch.compile: a graph stays in PyTorch: %s", error)
            self._stays_in_pytorch = True
            self._engines.clear()
            return results
        for engines in self._engines.values():
            engines[:] = [each for each in engines if not each.watch.is_abandoned()]
        self._engines.setdefault(self._arguments.key_of(values), []).append(engine)
        return engine(values)

    def _check_that_an_engine_serves(self, values: Sequence[Any], reason: str | None) -> None:
        if reason is not None:
            raise Error(reason)
        if not self._arguments.inputs:
            raise Error("it has no tensor as an input")
        module = tuple(id(values[i]) for i in self._arguments.weights)
        self._builds[module] = self._builds.get(module, 0) + 1
        if self._builds[module] > _MOST_BUILDS:
            raise Error(f"its weights, sizes or numbers have called for {_MOST_BUILDS} builds")
