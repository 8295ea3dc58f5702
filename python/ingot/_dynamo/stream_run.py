"""Runs an engine on PyTorch's current CUDA stream, with as little work on the host as can be."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._arrays import ONNX_TYPES
from .._engine import Engine


class StreamRun:
    """Dynamo has checked the tensors' types and devices, so their addresses are enough."""

    def __init__(self, engine: Engine, device: Any) -> None:
        self._context = engine._core.create_context()
        self._device = device
        self._inputs = [(name, ONNX_TYPES[kind]) for name, kind in engine._input_types.items()]
        self._outputs = {name: getattr(torch, kind) for name, kind in engine._output_types.items()}
        self._side_stream = torch.cuda.Stream(device)
        self._lock = threading.Lock()

    def __call__(
        self, tensors: Sequence[Any], is_stale: Callable[[], bool]
    ) -> tuple[Any, ...] | None:
        """`is_stale` is asked while the GPU works. If it holds, there are no results."""
        stream = torch.cuda.current_stream(self._device)
        with self._lock:
            results = self._bind(tensors)
            self._side_stream.wait_stream(stream)
            self._context.enqueue(stream.cuda_stream)
            try:
                with torch.cuda.stream(self._side_stream):
                    return None if is_stale() else results
            finally:
                self._context.wait_for_checks()

    def _bind(self, tensors: Sequence[Any]) -> tuple[Any, ...]:
        self._context.set_inputs(
            [
                (name, kind, tensor.shape, tensor.data_ptr(), tensor.is_cuda)
                for (name, kind), tensor in zip(self._inputs, tensors, strict=True)
            ]
        )
        shapes = self._context.output_shapes()
        results = {
            name: torch.empty(shapes[name], dtype=dtype, device=self._device)
            for name, dtype in self._outputs.items()
        }
        self._context.set_outputs(
            [(name, each.data_ptr(), each.nbytes, True) for name, each in results.items()]
        )
        return tuple(results.values())
