"""Layers. Their settings are kept, and listed, by the implementation that C++ programs share."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .. import _core
from .._arrays import ONNX_TYPES
from . import _layer_types as kinds
from ._layer_types import Weights
from ._members import Offered, refuse
from ._tensor import ITensor
from ._types import DataType, Dims, LayerType, at, data_type_named, type_number

if TYPE_CHECKING:
    from ._network import INetworkDefinition

_OLD_NAMES = {
    name: f"{name}_nd" for name in ("stride", "padding", "dilation", "kernel_size", "window_size")
} | {"pre_padding": "pre_padding_nd", "post_padding": "post_padding_nd"}
_TYPE_SETTINGS = {"to_type", "indices_type", "compute_precision"}
_FLAGS = {"align_corners", "average_count_excludes_padding", "keep_dims", "zero_is_placeholder"}
# By a setting's name, or by the layer's type and that name.
_ENUMS: dict[str, Callable[[int], Any]] = {
    "ELEMENTWISE op": kinds.ElementWiseOperation,
    "GATHER mode": kinds.GatherMode,
    "REDUCE op": kinds.ReduceOperation,
    "SCALE mode": kinds.ScaleMode,
    "SCATTER mode": kinds.ScatterMode,
    "SLICE mode": kinds.SampleMode,
    "TOPK op": kinds.TopKOperation,
    "UNARY op": kinds.UnaryOperation,
    "coordinate_transformation": kinds.ResizeCoordinateTransformation,
    "interpolation_mode": kinds.InterpolationMode,
    "nearest_rounding": kinds.ResizeRoundMode,
    "op0": kinds.MatrixOperation,
    "op1": kinds.MatrixOperation,
    "operation": kinds.FillOperation,
    "padding_mode": kinds.PaddingMode,
    "resize_mode": kinds.InterpolationMode,
    "sample_mode": kinds.SampleMode,
    "selector_for_single_pixel": kinds.ResizeSelector,
}


@functools.cache
def _forms(type_name: str) -> dict[str, str]:
    forms = _core.trt_setting_forms(type_name)
    return forms | ({"padding_nd": "dims"} if "padding_mode" in forms else {})


def raw_setting(network: "INetworkDefinition", type_name: str, key: str, value: Any) -> Any:
    if key in _TYPE_SETTINGS:
        return type_number(value)
    form = _forms(type_name)[key]
    if form == "weights":
        weights = Weights(value)
        network._weights[weights._raw()] = weights
        return weights._raw()
    if form == "floats":
        return [float(number) for number in value]
    return {"int": int, "float": float, "dims": Dims, "text": str}[form](value)


class ILayer(Offered):
    """A parsed layer is one ONNX node, and has no settings."""

    def __init__(self, network: "INetworkDefinition", core: _core.TrtLayer) -> None:
        self._network, self._core = network, core

    def _key(self, name: str) -> str | None:
        if name.startswith("_") or self._core.is_parsed():
            return None
        forms = _forms(self._core.type_name())
        return next((key for key in (name, _OLD_NAMES.get(name)) if key in forms), None)

    def __getattr__(self, name: str) -> Any:
        key = self._key(name) or refuse(type(self).__name__, name)
        value, type_name = self._core.get(key), self._core.type_name()
        if key in _TYPE_SETTINGS:
            return data_type_named(next(n for n, number in ONNX_TYPES.items() if number == value))
        if _forms(type_name)[key] == "weights":
            return self._network._weights.get(value, Weights()).numpy()
        if _forms(type_name)[key] == "dims":
            return Dims(value)
        convert = _ENUMS.get(f"{type_name} {key}") or _ENUMS.get(key)
        return convert(value) if convert else bool(value) if key in _FLAGS else value

    def __setattr__(self, name: str, value: Any) -> None:
        key = self._key(name)
        if key is None:
            super().__setattr__(name, value)
            return
        with self._network._setting():
            self._core.set(key, raw_setting(self._network, self._core.type_name(), key, value))

    @property
    def name(self) -> str:
        return self._core.name

    @name.setter
    def name(self, wanted: str) -> None:
        self._core.name = wanted

    @property
    def metadata(self) -> str:
        return self._core.metadata

    @metadata.setter
    def metadata(self, text: str) -> None:
        self._core.metadata = text

    @property
    def type(self) -> LayerType:
        return LayerType[self._core.type_name()]

    @property
    def num_inputs(self) -> int:
        return len(self._core.inputs())

    @property
    def num_outputs(self) -> int:
        return len(self._core.outputs())

    def get_input(self, index: int) -> Any:
        return self._network._tensor(at(self._core.inputs(), index))

    def get_output(self, index: int) -> Any:
        return self._network._tensor(at(self._core.outputs(), index))

    def set_input(self, index: int, tensor: ITensor) -> None:
        with self._network._setting():
            self._core.set_input(index, tensor._core)

    @property
    def precision(self) -> DataType:
        return data_type_named(self._core.precision() or "float32")

    @precision.setter
    def precision(self, wanted: DataType) -> None:
        self._core.set_precision(type_number(wanted))

    @property
    def precision_is_set(self) -> bool:
        return bool(self._core.precision())

    def reset_precision(self) -> None:
        self._core.set_precision(None)

    def set_output_type(self, index: int, dtype: DataType) -> None:
        with self._network._setting():
            self._core.set_output_type(index, type_number(dtype))

    def get_output_type(self, index: int) -> DataType:
        name = self._core.output_type(index)
        return data_type_named(name) if name else DataType(self.get_output(index).dtype)

    def output_type_is_set(self, index: int) -> bool:
        return bool(self._core.output_type(index))

    def reset_output_type(self, index: int) -> None:
        with self._network._setting():
            self._core.set_output_type(index, None)
