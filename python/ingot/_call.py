"""Calling an engine like a function: binding its arguments, and giving tensors for tensors."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ._core import Error


def bound_inputs(
    names: Sequence[str], by_position: Sequence[Any], by_name: Mapping[str, Any]
) -> dict[str, Any]:
    if len(by_position) > len(names):
        raise Error(f"{len(by_position)} inputs are given, but the engine takes {list(names)}")
    inputs = dict(zip(names, by_position, strict=False))
    for name in by_name:
        if name in inputs:
            raise Error(f'input "{name}" is given both by position and by name')
    return inputs | dict(by_name)


def _to_tensor(torch: Any, name: str, array: Any) -> Any:
    if not isinstance(array, np.ndarray):
        return torch.from_dlpack(array)
    if array.dtype.isbuiltin == 1:
        return torch.from_numpy(array)
    # NumPy does not export the types of ml_dtypes, so their bits cross as integers.
    dtype = getattr(torch, array.dtype.name, None)
    if dtype is None or not dtype.is_floating_point:
        raise Error(f'output "{name}" is {array.dtype.name}, which PyTorch lacks; use Engine.run')
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(dtype)


def results_like(inputs: Iterable[Any], outputs: Mapping[str, Any]) -> Any:
    """One output bare, or else a tuple. They are PyTorch's tensors if any of the inputs is."""
    torch = sys.modules.get("torch")
    if torch is not None and any(isinstance(value, torch.Tensor) for value in inputs):
        results = tuple(_to_tensor(torch, name, array) for name, array in outputs.items())
    else:
        results = tuple(outputs.values())
    return results[0] if len(results) == 1 else results
