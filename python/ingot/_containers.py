"""Sequences and optional values as the tensors that an engine takes and gives for them."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _arguments
from ._core import Error
from ._engine import TensorInfo

_ROW_LENGTH = 16


def _pack_sequence(name: str, value: Any, dtype: np.dtype[Any]) -> dict[str, np.ndarray]:
    arrays = [np.asarray(item) for item in _arguments.items(name, value, "a list of arrays")]
    shapes = np.zeros((len(arrays), _ROW_LENGTH), np.int64)
    for row, array in zip(shapes, arrays, strict=True):
        if array.dtype != dtype:
            raise Error(f'input "{name}" holds an array of {array.dtype}, but takes {dtype}')
        if array.ndim >= _ROW_LENGTH:
            raise Error(f'input "{name}" holds an array with more than {_ROW_LENGTH - 1} axes')
        row[: array.ndim + 1] = [array.ndim, *array.shape]
    elements = np.concatenate([np.zeros(0, dtype), *(array.ravel() for array in arrays)])
    return {f"{name}.elements": elements, f"{name}.shapes": shapes}


def pack(name: str, value: Any, kind: str, inputs: Mapping[str, TensorInfo]) -> dict[str, Any]:
    """The engine's inputs for one of the model's. `kind` is the field that its type sets."""
    tensors: dict[str, Any] = {}
    if kind == "optional_type":
        tensors[f"{name}.present"] = np.array(value is not None)
        if name not in inputs:
            kind, value = "sequence_type", [] if value is None else value
        elif value is None:
            shape = [size if isinstance(size, int) else 0 for size in inputs[name].shape]
            value = np.zeros(shape, inputs[name].dtype)
    if kind == "sequence_type":
        return tensors | _pack_sequence(name, value, inputs[f"{name}.elements"].dtype)
    return tensors | {name: value}


def unpack(name: str, outputs: Mapping[str, np.ndarray], model_outputs: list[str]) -> Any:
    """One of the model's outputs: an array, a list of arrays, or None."""
    flag = f"{name}.present"
    if flag in outputs and flag not in model_outputs and not outputs[flag]:
        return None
    if name in outputs:
        return outputs[name]
    arrays = []
    rest = outputs[f"{name}.elements"]
    for rank, *sizes in outputs[f"{name}.shapes"].tolist():
        count = math.prod(sizes[:rank])
        arrays.append(rest[:count].reshape(sizes[:rank]))
        rest = rest[count:]
    return arrays
