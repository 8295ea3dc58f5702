"""Models that are written in code, or read from Darknet's files."""

import numbers
import os
from collections.abc import Iterable, Sequence
from typing import Any, overload

import numpy as np

from . import _arguments, _core
from ._arrays import ONNX_TYPES, dtype_named
from ._core import Error
from ._plugin_host import plugin_list, plugin_sources
from .plugin import Plugin


class Value:
    """A tensor of a `Network`."""

    def __init__(self, network: _core.Network, core: _core.NetworkValue) -> None:
        self._core = core
        ((_, type_name, shape),) = network.describe(core)
        self._type_name = type_name
        self._shape = tuple(shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The element type."""
        return dtype_named(self._type_name)

    @property
    def shape(self) -> tuple[int | str, ...]:
        """The size of each axis: a number, or the name or formula of a dynamic size."""
        return self._shape

    def __repr__(self) -> str:
        return f"<ingot.Value: {self._type_name} {list(self._shape)}>"


def _onnx_type(subject: str, dtype: Any) -> int:
    try:
        return ONNX_TYPES[np.dtype(dtype).name]
    except (TypeError, KeyError):
        raise Error(f"{subject} cannot have the element type {dtype}") from None


def _dense_array(subject: str, content: Any) -> np.ndarray:
    """Python's own floats become float32, and its integers int64."""
    try:
        array = np.asarray(content)
    except (TypeError, ValueError, RuntimeError) as error:
        raise Error(f"{subject} cannot be read as an array: {error}") from error
    has_own_type = hasattr(content, "dtype") or array.dtype.kind != "f"
    dtype = array.dtype.newbyteorder("=") if has_own_type else np.dtype(np.float32)
    _onnx_type(subject, dtype)
    return np.asarray(array, dtype, order="C")


def _raw(array: np.ndarray) -> tuple[int, Sequence[int], int]:
    return ONNX_TYPES[array.dtype.name], array.shape, array.ctypes.data


def _attribute(name: str, value: Any) -> object:
    """An int, a float, a string, a list of one kind of number, or a dense array."""
    subject = f'attribute "{name}"'
    wanted = "a number, a string, a list of numbers or an array"

    def number(item: Any) -> int | float:
        if isinstance(item, numbers.Integral | np.bool_):
            most = _arguments.MOST_INT64
            return _arguments.integer(subject, int(item), -most - 1, most)
        if not isinstance(item, numbers.Real):
            _arguments.reject(subject, item, wanted)
        return float(item)

    if isinstance(value, str):
        return _arguments.text(subject, value)
    if isinstance(value, np.ndarray):
        return _dense_array(subject, value)
    if not isinstance(value, list | tuple | range):
        return number(value)
    items = [number(item) for item in value]
    return [float(item) for item in items] if float in map(type, items) else items


class Network:
    """A model that is written with ONNX's operators, at opset 23, and with plugins.

    Each call checks its types and shapes, and changes nothing if it raises. Pass the network to
    `ingot.build`, which takes its plugins too.
    """

    def __init__(self, plugins: Iterable[str | os.PathLike[str] | type[Plugin]] = ()) -> None:
        self._plugins = plugin_list(plugins)
        self._core = _core.Network(plugin_sources(self._plugins))

    def add_input(self, name: str, dtype: Any, shape: Sequence[int | str]) -> Value:
        """A string in `shape` names a dynamic size. Give equal sizes one name."""
        subject = f'input "{_arguments.text("name", name)}"'
        sizes = [
            _arguments.text("a size's name", size)
            if isinstance(size, str)
            else _arguments.integer(f"each size of {subject}", size, 0, _arguments.MOST_INT64)
            for size in _arguments.items(f"the shape of {subject}", shape, "a sequence of sizes")
        ]
        return Value(self._core, self._core.add_input(name, _onnx_type(subject, dtype), sizes))

    def add_constant(self, content: Any) -> Value:
        """Copies an array. Python's own floats become float32, and its integers int64."""
        array = _dense_array("a constant", content)
        return Value(self._core, self._core.add_constant(_raw(array)))

    @overload
    def add(self, op_type: str, /, *inputs: Any, outputs: int, **more: Any) -> list[Value]: ...
    @overload
    def add(self, op_type: str, /, *inputs: Any, **more: Any) -> Value: ...
    def add(
        self,
        op_type: str,
        /,
        *inputs: Any,
        outputs: int | None = None,
        name: str = "",
        **attributes: Any,
    ) -> Value | list[Value]:
        """Adds an operator or a plugin.

        Args:
            op_type: Such as "Conv" or "EfficientNMS_TRT".
            inputs: Values, arrays that become constants, and None for an absent input.
            outputs: With this, that many outputs are returned as a list; without, the first.
            name: What errors and profiles call the node.
            attributes: The operator's attributes, or the plugin's fields.
        """
        checked = {key: _attribute(key, value) for key, value in attributes.items()}
        added = self._core.add(
            1 if outputs is None else _arguments.integer("outputs", outputs, 1),
            _arguments.text("op_type", op_type),
            [self._operand(operand) for operand in inputs],
            {key: _raw(v) if isinstance(v, np.ndarray) else v for key, v in checked.items()},
            _arguments.text("name", name),
        )
        values = [Value(self._core, value) for value in added]
        return values[0] if outputs is None else values

    def add_output(self, name: str, value: Value) -> None:
        """Makes `value` one of the engine's outputs."""
        if not isinstance(value, Value):
            _arguments.reject("an output", value, "a Value of this network")
        self._core.add_output(_arguments.text("name", name), value._core)

    def to_onnx(self) -> bytes:
        """The network as an ONNX file, with its weights."""
        return self._core.to_onnx()

    def _operand(self, operand: Any) -> _core.NetworkValue:
        if operand is None:
            return _core.NetworkValue()
        return (operand if isinstance(operand, Value) else self.add_constant(operand))._core


def read_darknet(
    cfg: str | os.PathLike[str],
    weights: str | os.PathLike[str],
    *,
    score_threshold: float = 0.25,
    iou_threshold: float = 0.45,
    max_detections: int = 100,
) -> Network:
    """Reads a YOLO detector from Darknet's .cfg and .weights files.

    Its input is "images", and its outputs are "count", "boxes", "scores" and "classes".

    Args:
        cfg, weights: The two files.
        score_threshold: A detection's score is above this.
        iou_threshold: Of two boxes of one class that overlap by more, the weaker is dropped.
        max_detections: For each image.
    """
    for name, value in [("score_threshold", score_threshold), ("iou_threshold", iou_threshold)]:
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            _arguments.reject(name, value, "a number from 0 to 1")
    network = Network()
    network._core = _core.read_darknet(
        _arguments.path("cfg", cfg),
        _arguments.path("weights", weights),
        float(score_threshold),
        float(iou_threshold),
        _arguments.integer("max_detections", max_detections, 1),
    )
    return network
