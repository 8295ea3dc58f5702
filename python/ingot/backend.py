"""The `onnx.backend` interface, over ordinary engines. Keyword options go to `ingot.build`."""

import functools
import inspect
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _arguments, _containers
from ._build import build
from ._core import Error
from ._engine import Engine

if TYPE_CHECKING:
    import onnx

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]

_Inputs = Mapping[str, Any] | Sequence[Any] | np.ndarray


def _onnx() -> Any:
    try:
        import onnx.backend.base
    except ImportError:
        raise Error("ingot.backend needs the package onnx") from None
    return onnx


def _by_name(inputs: _Inputs, names: Sequence[str]) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    if isinstance(inputs, np.ndarray | np.generic):
        inputs = [inputs]
    arrays = _arguments.items("inputs", inputs, "an array, a list of arrays or a dict")
    if len(arrays) != len(names):
        raise Error(f"{len(arrays)} inputs are given, but the model takes {list(names)}")
    return dict(zip(names, arrays, strict=True))


class _PreparedModel:
    """An `onnx.backend.base.BackendRep`."""

    def __init__(self, engine: Engine, model: Any) -> None:
        self._engine = engine
        self._tensors = {tensor.name: tensor for tensor in engine.inputs}
        self._kinds = dict.fromkeys(self._tensors, "tensor_type")
        self._output_names = [tensor.name for tensor in engine.outputs]
        if isinstance(model, _onnx().ModelProto):
            weights = {tensor.name for tensor in model.graph.initializer}
            inputs = [value for value in model.graph.input if value.name not in weights]
            self._kinds = {value.name: value.type.WhichOneof("value") for value in inputs}
            self._output_names = list(dict.fromkeys(value.name for value in model.graph.output))
        self._result_type = _onnx().backend.base.namedtupledict("Outputs", self._output_names)

    def run(self, inputs: _Inputs, **_: Any) -> tuple[Any, ...]:
        """The outputs in the model's order. They can also be indexed by name.

        A sequence is a list of arrays, and an absent optional value is None.
        """
        feed: dict[str, Any] = {}
        for name, value in _by_name(inputs, list(self._kinds)).items():
            feed |= _containers.pack(name, value, self._kinds.get(name, ""), self._tensors)
        outputs = self._engine.run(feed)
        names = self._output_names
        result: tuple[Any, ...] = self._result_type(
            *(_containers.unpack(name, outputs, names) for name in names)
        )
        return result


def prepare(model: "onnx.ModelProto", device: str = "CPU", **options: Any) -> _PreparedModel:
    """Builds an engine for "CPU", "CUDA" or "CUDA:N"."""
    for tolerance in ("rtol", "atol"):  # ONNX's test runner passes its own settings along.
        options.pop(tolerance, None)
    if unknown := options.keys() - inspect.signature(build).parameters.keys():
        raise Error(f"there is no option called {', '.join(sorted(unknown))}")
    return _PreparedModel(build(model, _arguments.text("device", device).lower(), **options), model)


def run_model(
    model: "onnx.ModelProto", inputs: _Inputs, device: str = "CPU", **options: Any
) -> tuple[np.ndarray, ...]:
    """Builds an engine and runs it once."""
    return prepare(model, device, **options).run(inputs)


def _model_of(node: "onnx.NodeProto", arrays: Mapping[str, np.ndarray], opset: int) -> Any:
    helper = _onnx().helper
    inputs = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
        )
        for name, array in arrays.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    graph = helper.make_graph([node], "node", inputs, outputs)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])


def run_node(
    node: "onnx.NodeProto",
    inputs: _Inputs,
    device: str = "CPU",
    outputs_info: object = None,
    **options: Any,
) -> tuple[np.ndarray, ...]:
    """Runs one node, at `opset_version` or else the newest. `outputs_info` is not needed."""
    if not isinstance(node, _onnx().NodeProto):
        _arguments.reject("node", node, "an onnx.NodeProto")
    opset = options.pop("opset_version", _onnx().defs.onnx_opset_version())
    given = _by_name(inputs, [name for name in node.input if name])
    try:
        arrays = {name: np.asarray(value) for name, value in given.items()}
        model = _model_of(node, arrays, opset)
    except (TypeError, ValueError, KeyError) as error:
        raise Error(f"the inputs do not make a model: {error}") from error
    return run_model(model, arrays, device, **options)


def is_compatible(model: "onnx.ModelProto", device: str = "CPU", **options: Any) -> bool:
    """Whether the model builds for the device."""
    try:
        prepare(model, device, **{**options, "opt_level": 0})
    except Error:
        return False
    return True


@functools.cache
def supports_device(device: str) -> bool:
    """Whether engines can be built and run on "CPU", "CUDA" or "CUDA:N" here."""
    node = _onnx().helper.make_node("Relu", ["x"], ["y"])
    return is_compatible(_model_of(node, {"x": np.zeros(1, np.float32)}, opset=17), device)
