"""Engines and their contexts."""

import json
import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _arguments, _core
from ._arrays import Feed, dtype_named
from ._core import Error


@dataclass(frozen=True)
class TensorInfo:
    """One of an engine's inputs or outputs. A dynamic size is given by its name or formula."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]


class Engine:
    """A compiled model, made by `ingot.build` or `ingot.load`. Many threads may share it."""

    def __init__(self, core: _core.Engine) -> None:
        if not isinstance(core, _core.Engine):
            raise Error("an Engine is made by ingot.build or ingot.load")
        self._core = core
        self._input_types = {name: element_type for name, element_type, _ in core.inputs()}
        self._output_types = {name: element_type for name, element_type, _ in core.outputs()}

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        """The inputs, in the model's order."""
        return _described(self._core.inputs())

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        """The outputs, in the model's order."""
        return _described(self._core.outputs())

    @property
    def device(self) -> str:
        """Either "cpu" or "cuda:N"."""
        return self._core.device()

    def run(self, inputs: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """Runs on arrays in host memory, and returns new arrays by output name."""
        feed = Feed(inputs, self._input_types)
        if feed.device_arrays:
            raise Error("Engine.run takes host arrays; for arrays on a GPU use create_context()")
        return self._to_arrays(self._core.run(feed.raw))

    def create_context(self) -> "Context":
        """Working memory of one's own, for inputs on the GPU, streams and profiles."""
        return Context(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the engine as one file, which replaces `path` atomically."""
        self._core.save(_arguments.path("path", path))

    def inspect(self) -> dict[str, Any]:
        """What `ingot inspect --json` prints: the target, the rewrites and the steps."""
        description: dict[str, Any] = json.loads(self._core.inspect())
        return description

    def __repr__(self) -> str:
        names = f"{list(self._input_types)} -> {list(self._output_types)}"
        return f"<ingot.Engine on {self.device}: {names}>"

    def _to_arrays(self, raw: Mapping[str, tuple[list[int], np.ndarray]]) -> dict[str, np.ndarray]:
        arrays = {}
        for name, element_type in self._output_types.items():
            shape, data = raw[name]
            try:
                arrays[name] = data.view(dtype_named(element_type)).reshape(shape)
            except ValueError as error:
                raise Error(f'NumPy cannot hold output "{name}": {error}') from None
        return arrays


class Context:
    """The working memory for runs of one engine. Threads that share one take turns."""

    def __init__(self, engine: Engine) -> None:
        if not isinstance(engine, Engine):
            raise Error("a Context is made by Engine.create_context")
        self._engine = engine
        self._core = engine._core.create_context()
        self._lock = threading.RLock()
        self._device_arrays: list[object] = []

    def set_inputs(self, inputs: Mapping[str, Any]) -> None:
        """Sets the inputs of later runs.

        Host arrays are copied now. Objects with `__cuda_array_interface__` are read by each run,
        in the order of its stream, and are kept alive until other inputs are set.
        """
        self._set(Feed(inputs, self._engine._input_types))

    def enqueue(self, stream: int | None = None) -> None:
        """Starts a run on `stream`, a cudaStream_t, or else on the context's own stream.

        On the CPU the run has finished when this returns.
        """
        if stream is not None:
            stream = _arguments.integer("stream", stream, 0, 2**64 - 1)
        with self._lock:
            self._core.enqueue(stream)

    def synchronize(self) -> None:
        """Waits for the last run, and raises any fault that it met."""
        with self._lock:
            self._core.synchronize()

    def outputs(self) -> dict[str, np.ndarray]:
        """Waits for the last run, and returns its outputs as new arrays in host memory."""
        with self._lock:
            return self._engine._to_arrays(self._core.outputs())

    def run(self, inputs: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """`set_inputs`, `enqueue` and `outputs` in one call.

        With inputs on the GPU it uses the stream that they name, or else the default stream.
        """
        feed = Feed(inputs, self._engine._input_types)
        with self._lock:
            self._set(feed)
            self.enqueue(feed.stream)
            return self.outputs()

    def profile(self, runs: int = 20) -> list[dict[str, Any]]:
        """Each step's "name", "kind", "tactic", "summary" and median "ms" on the current inputs."""
        with self._lock:
            return self._core.profile(_arguments.integer("runs", runs, 1))

    def _set(self, feed: Feed) -> None:
        with self._lock:
            self._core.set_inputs(feed.raw)
            self._device_arrays = feed.device_arrays


def _described(tensors: list[tuple[str, str, list[int | str]]]) -> tuple[TensorInfo, ...]:
    return tuple(
        TensorInfo(name, dtype_named(element_type), tuple(shape))
        for name, element_type, shape in tensors
    )
