"""Calls plugins that are written in Python, and checks what they return."""

import ctypes
import functools
import math
import traceback
import typing
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _arguments, _core
from ._arrays import ONNX_TYPES, dtype_named
from ._core import Error
from .plugin import DeviceView, Plugin, TensorType, _Rule, _running

# The name of its type, its shape and its address.
_Raw = tuple[str, list[int], int]

# As in ingot/plugin_abi.h.
_FIELD_TYPES: dict[object, int] = {int: 1, float: 2, str: 3, list[int]: 4, list[float]: 5}


def describe_failure(error: BaseException) -> str:
    """The exception, and the last place outside Ingot that it passed through."""
    message = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
    places = [
        f" ({frame.f_code.co_filename}, line {line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__package__") != __package__
    ]
    return (message + "".join(places[-1:])).encode(errors="replace").decode()


def _view(raw: _Raw) -> np.ndarray:
    type_name, shape, address = raw
    dtype = dtype_named(type_name)
    memory = (ctypes.c_byte * (math.prod(shape) * dtype.itemsize)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype).reshape(shape)


class _Node:
    """One node's plugin. Its arrays are copies, as the engine's own memory comes and goes."""

    def __init__(self, plugin_class: type[Plugin], fields: dict[str, object]) -> None:
        self._plugin: Any = plugin_class()
        for name, value in fields.items():
            setattr(self._plugin, name, value)
        # For each output, the axes whose sizes the kernel finds, and their places in the list.
        self._found_axes: list[dict[int, int]] = []

    def infer(self, host: _core.Inference, inputs: list[_Raw | None]) -> None:
        rule = _Rule(host)
        types = [
            raw and TensorType(dtype_named(raw[0]), tuple(map(rule.decode, raw[1])))
            for raw in inputs
        ]
        outer, _running.rule = _running.rule, rule
        try:
            result = self._plugin.infer(*types)
        finally:
            _running.rule = outer
        found_axes = []
        for output in result if isinstance(result, list | tuple) else [result]:
            if not isinstance(output, TensorType):
                _arguments.reject("what infer returns", output, "a TensorType or a list of them")
            dtype = np.dtype(output.dtype)
            if dtype.name not in ONNX_TYPES:
                raise Error(f"an output cannot be of type {dtype}")
            codes = [rule.encode(size) for size in output.shape]
            host.add_output(ONNX_TYPES[dtype.name], codes)
            found_axes.append(
                {axis: rule.found.index(c) for axis, c in enumerate(codes) if c in rule.found}
            )
        self._found_axes = found_axes

    def run(self, inputs: list[_Raw | None], outputs: list[_Raw]) -> None:
        result = self._plugin.run(*[raw and _view(raw).copy() for raw in inputs])
        arrays = result if isinstance(result, list | tuple) else [result]
        if result is None or len(arrays) != len(self._found_axes):
            count = 0 if result is None else len(arrays)
            raise Error(f"run returns {count} arrays, but infer gives {len(self._found_axes)}")
        found: dict[int, int] = {}
        for index, array in enumerate(map(np.asarray, arrays)):
            self._check(index, array, outputs[index], found)
            filled: Any = (*map(slice, array.shape), ...)
            _view(outputs[index])[filled] = array
        for place, size in found.items():
            _view(outputs[-1])[place] = size

    def run_cuda(
        self, inputs: list[_Raw | None], outputs: list[_Raw], gpu: int, stream: int
    ) -> None:
        sources = [raw and DeviceView(*raw, gpu) for raw in inputs]
        self._plugin.run_cuda(sources, [DeviceView(*raw, gpu) for raw in outputs], stream)

    def _check(self, index: int, array: np.ndarray, raw: _Raw, found: dict[int, int]) -> None:
        """Notes the sizes that the array shows to have been found."""
        type_name, largest, _ = raw
        if not np.can_cast(array.dtype, dtype_named(type_name), "same_kind"):
            raise Error(f"run returns {array.dtype} for output {index}, which is {type_name}")
        wanted = list(largest)
        if array.ndim == len(largest):
            for axis, place in self._found_axes[index].items():
                wanted[axis] = found.setdefault(place, min(array.shape[axis], largest[axis]))
        if list(array.shape) != wanted:
            shape = list(array.shape)
            raise Error(f"run returns the shape {shape} for output {index}, which must be {wanted}")


def _fields_of(plugin_class: type[Plugin]) -> list[tuple[str, int, bool]]:
    try:
        annotations = typing.get_type_hints(plugin_class)
    except (NameError, TypeError) as error:
        raise Error(f"the fields of {plugin_class.__name__} cannot be read: {error}") from error
    fields = []
    for name, annotation in annotations.items():
        if name.startswith("_") or typing.get_origin(annotation) is typing.ClassVar:
            continue
        if annotation not in _FIELD_TYPES:
            raise Error(
                f'field "{name}" of {plugin_class.__name__} is declared as {annotation}, '
                "but must be int, float, str, list[int] or list[float]"
            )
        fields.append((name, _FIELD_TYPES[annotation], hasattr(plugin_class, name)))
    return fields


def _source_of(plugin: object) -> _core.PluginSource:
    if not isinstance(plugin, type) or not issubclass(plugin, Plugin) or plugin is Plugin:
        wanted = "the path of a library, or a subclass of ingot.plugin.Plugin"
        return _core.plugin_library(_arguments.path("a plugin", plugin, wanted))
    has_cpu, has_cuda = hasattr(plugin, "run"), hasattr(plugin, "run_cuda")
    if not hasattr(plugin, "infer") or not (has_cpu or has_cuda):
        raise Error(f"the plugin {plugin.__name__} needs the methods infer, and run or run_cuda")
    factory = functools.partial(_Node, plugin)
    return _core.define_plugin(*plugin._identity, _fields_of(plugin), has_cpu, has_cuda, factory)


def plugin_list(plugins: object) -> list[Any]:
    """The option `plugins`, which may be any iterable, as a list."""
    wanted = "a sequence of paths and plugin classes"
    return _arguments.items("plugins", () if plugins is None else plugins, wanted)


def plugin_sources(plugins: Sequence[object]) -> list[_core.PluginSource]:
    return [_source_of(p) for index, p in enumerate(plugins) if p not in plugins[:index]]
