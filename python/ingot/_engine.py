"""Engines and their contexts."""

import functools
import json
import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _arguments, _core, _refit
from ._arrays import dtype_named
from ._call import bound_inputs, results_like
from ._core import Error
from ._exchange import DeviceArray, stream_handle
from ._feed import Destinations, Feed, to_array


@dataclass(frozen=True)
class TensorInfo:
    """One of an engine's inputs or outputs. A dynamic size is given by its name or formula."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]


class Engine:
    """A compiled model, made by `ingot.build` or `ingot.load`. Many threads may share it."""

    def __init__(self, core: _core.Engine, load_options: Mapping[str, Any] | None = None) -> None:
        if not isinstance(core, _core.Engine):
            raise Error("an Engine is made by ingot.build or ingot.load")
        self._core = core
        self._load_options = dict(load_options or {})
        self._origin: _refit.Origin | None = None
        self._per_thread = threading.local()
        self._input_types = {name: element_type for name, element_type, _ in core.inputs()}
        self._output_types = {name: element_type for name, element_type, _ in core.outputs()}
        self._has_states = bool(core.states())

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

    def run(
        self,
        inputs: Mapping[str, Any],
        *,
        out: Mapping[str, Any] | None = None,
        on_device: bool | None = None,
    ) -> dict[str, Any]:
        """Runs once, waits for the result, and returns the outputs by name.

        On the main thread, Ctrl-C stops the run at the points where `Context.cancel` would.

        Args:
            inputs: Arrays of NumPy, PyTorch, CuPy, JAX, or any library that speaks DLPack.
            out: Arrays of the caller's that some outputs are written into.
            on_device: Whether the other outputs stay on the GPU, as `DeviceArray`s, or come as new
                NumPy arrays. By default they stay if an input is on the GPU.
        """
        feed = Feed(inputs, self._input_types, lambda: self._own_context()._core.stream())
        # The library refuses an engine with states, which a thread's own context must not hide.
        if self._has_states or (out is None and on_device is None and not feed.is_on_gpu):
            return _to_arrays(self._output_types, self._core.run(feed.raw))
        context = self._own_context()
        try:
            return context._run(feed, out, on_device)
        finally:
            context._feed = None

    def __call__(self, /, *by_position: Any, **by_name: Any) -> Any:
        """Runs once, as `run` does, on inputs in the model's order or by name.

        One output is returned bare, and several as a tuple in the model's order. They are PyTorch
        tensors if any input is one.
        """
        inputs = bound_inputs(list(self._input_types), by_position, by_name)
        return results_like(inputs.values(), self.run(inputs))

    def output_shapes(self, shapes: Mapping[str, Sequence[int]]) -> dict[str, tuple[int, ...]]:
        """What inputs of these shapes give, with -1 for a size that depends on their values."""
        given = {name: opt for name, (_, opt, _) in _arguments.shape_ranges(shapes).items()}
        return _in_order(self._output_types, self._core.output_shapes(given))

    def create_context(self) -> "Context":
        """Working memory of one's own, for inputs on the GPU, streams and profiles."""
        return Context(self)

    def refit(self, model: Any, weights: Mapping[str, Any] | None = None) -> "Engine":
        """A new engine with other weights, and this one's options and tactics. Nothing is timed.

        Args:
            model: An ONNX model of the same structure, as `ingot.build` takes one. Or a dict from
                initializers' names to arrays, if this engine was built in this process, from a file
                that has not changed or from at most 32 MB in memory.
            weights: Such a dict, for some of the initializers of `model`.
        """
        from ._build import model_source

        if isinstance(model, Mapping):
            origin = _refit.unchanged(self._origin).with_weights(model)
        else:
            origin = _refit.Origin.of(*model_source(model))
        if weights is not None:
            origin = origin.with_weights(weights)
        engine = Engine(_refit.refitted(self._core, origin), self._load_options)
        engine._origin = origin.if_worth_keeping()
        return engine

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the engine as one file, which replaces `path` atomically."""
        self._core.save(_arguments.path("path", path))

    def to_bytes(self) -> bytes:
        """What `save` writes."""
        return self._core.serialize()

    def inspect(self) -> dict[str, Any]:
        """What `ingot inspect --json` prints: the target, the rewrites and the steps."""
        description: dict[str, Any] = json.loads(self._core.inspect())
        return description

    def calibration_cache(self) -> str:
        """The ranges that calibration found, in the format of TensorRT's calibration caches."""
        return self._core.calibration_cache()

    def export_onnx(self, path: str | os.PathLike[str]) -> None:
        """Writes the rewritten graph as an ONNX model. Large weights go into `path` + ".data"."""
        self._core.export_onnx(_arguments.path("path", path))

    def __repr__(self) -> str:
        names = f"{list(self._input_types)} -> {list(self._output_types)}"
        return f"<ingot.Engine on {self.device}: {names}>"

    def __reduce__(self) -> tuple[Callable[[bytes], "Engine"], tuple[bytes]]:
        from ._build import load

        # The first GPU is no choice of the user's, and another machine may have none.
        device = "auto" if self.device == "cuda:0" else self.device
        return functools.partial(load, device=device, **self._load_options), (self.to_bytes(),)

    def _own_context(self) -> "Context":
        """One for each thread, so that the memory of its outputs follows that thread's streams."""
        if not hasattr(self._per_thread, "context"):
            self._per_thread.context = Context(self)
        context: Context = self._per_thread.context
        return context


class Context:
    """The working memory for runs of one engine. Threads that share one take turns."""

    def __init__(self, engine: Engine) -> None:
        if not isinstance(engine, Engine):
            raise Error("a Context is made by Engine.create_context")
        self._core = engine._core.create_context()
        self._device = engine.device
        self._input_types = engine._input_types
        self._output_types = engine._output_types
        self._lock = threading.RLock()
        # These keep the caller's arrays alive.
        self._feed: Feed | None = None
        self._destinations: Destinations | None = None
        self._are_shapes_checked = False

    def set_inputs(self, inputs: Mapping[str, Any]) -> None:
        """Sets the inputs of later runs.

        Host arrays are copied now. Arrays on the GPU are read by each run, and are kept alive until
        other inputs are set. The next run waits for the work that their library has queued so far.
        """
        with self._lock:
            self._set_feed(Feed(inputs, self._input_types, self._core.stream))

    def set_outputs(self, out: Mapping[str, Any]) -> None:
        """Makes later runs write these outputs into the caller's arrays, which are kept alive.

        An array must have its output's type and shape, and may also be an input. An output whose
        size depends on data fills the start of any array that is large enough.
        """
        with self._lock:
            self._set_destinations(Destinations(out, self._output_types, self._core.stream))

    def enqueue(self, stream: Any = None) -> None:
        """Starts a run on `stream`, or else on the context's own stream.

        That is a stream of PyTorch or CuPy, or a cudaStream_t as an integer. On the CPU the run has
        finished when this returns.
        """
        handle = stream_handle(stream)
        with self._lock:
            self._check_shapes()
            self._core.enqueue(handle)

    def reset_states(self) -> None:
        """Returns the `states` of `ingot.build` to their start. Inputs must then be set again."""
        with self._lock:
            self._core.reset_states()

    def cancel(self) -> None:
        """Makes the current run, or else the next, raise `Error`. Any thread may call it."""
        self._core.cancel()

    def synchronize(self) -> None:
        """Waits for the last run, and raises any fault that it met."""
        with self._lock:
            self._core.synchronize()

    def outputs(self) -> dict[str, Any]:
        """Waits for the last run, and returns new NumPy arrays, or those given to `set_outputs`."""
        with self._lock:
            return self._with_destinations(_to_arrays(self._output_types, self._core.outputs()))

    def output_shapes(self) -> dict[str, tuple[int, ...]]:
        """For the current inputs. A size that depends on data is -1 until a run has started."""
        with self._lock:
            return _in_order(self._output_types, self._core.output_shapes())

    def run(
        self,
        inputs: Mapping[str, Any],
        *,
        out: Mapping[str, Any] | None = None,
        on_device: bool | None = None,
    ) -> dict[str, Any]:
        """`Engine.run`, on this context."""
        with self._lock:
            return self._run(Feed(inputs, self._input_types, self._core.stream), out, on_device)

    def profile(self, runs: int = 20) -> list[dict[str, Any]]:
        """Each step's "name", "kind", "tactic", "summary" and median "ms" on the current inputs.

        Its "number" is its place in `Engine.inspect()["steps"]`. "operations", "bytes_moved" and
        "bytes_in_use" say what it must compute, read and write, and what is alive meanwhile.
        """
        with self._lock:
            return self._core.profile(_arguments.integer("runs", runs, 1))

    def _set_feed(self, feed: Feed) -> None:
        self._core.set_inputs(feed.raw)
        self._feed = feed if feed.is_on_gpu else None
        self._are_shapes_checked = False

    def _set_destinations(self, destinations: Destinations | None) -> None:
        self._destinations = None
        self._core.set_outputs(destinations.raw if destinations else [])
        self._destinations = destinations
        self._are_shapes_checked = False

    def _check_shapes(self) -> None:
        if self._destinations and not self._are_shapes_checked:
            self._destinations.check_shapes(self._core.output_shapes())
            self._are_shapes_checked = True

    def _with_destinations(self, made: Mapping[str, Any]) -> dict[str, Any]:
        given = self._destinations.arrays if self._destinations else {}
        return {name: given[name] if name in given else made[name] for name in self._output_types}

    def _run(self, feed: Feed, out: object, on_device: bool | None) -> dict[str, Any]:
        stays = feed.is_on_gpu if on_device is None else on_device
        stays = _arguments.flag("on_device", stays) and self._device != "cpu"
        self._set_feed(feed)
        if out is None:
            return self._run_set(feed, stays)
        earlier = self._destinations
        try:
            self._set_destinations(Destinations(out, self._output_types, self._core.stream))
            return self._run_set(feed, stays)
        finally:
            self._set_destinations(earlier)

    def _run_set(self, feed: Feed, stays_on_device: bool) -> dict[str, Any]:
        if not stays_on_device:
            self.enqueue(feed.stream)
            return self.outputs()
        self._check_shapes()
        made = {
            name: DeviceArray(tensor, self._output_types[name], self._device)
            for name, tensor in self._core.run_on_device(feed.stream).items()
        }
        return self._with_destinations(made)


def _to_arrays(types: Mapping[str, str], raw: Mapping[str, Any]) -> dict[str, np.ndarray]:
    return {name: to_array(types[name], *raw[name]) for name in types if name in raw}


def _in_order(names: Iterable[str], shapes: Mapping[str, list[int]]) -> dict[str, tuple[int, ...]]:
    return {name: tuple(shapes[name]) for name in names}


def _described(tensors: list[tuple[str, str, list[int | str]]]) -> tuple[TensorInfo, ...]:
    return tuple(
        TensorInfo(name, dtype_named(element_type), tuple(shape))
        for name, element_type, shape in tensors
    )
