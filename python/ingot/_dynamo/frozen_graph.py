"""An engine for one graph from Dynamo, with one set of weights."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from .. import _torch
from .._build import build
from .._core import Error
from .._engine import Engine
from .arguments import Arguments
from .stream_run import StreamRun
from .weight_watch import WeightWatch


def _fed(arguments: Arguments) -> list[int]:
    return arguments.inputs + arguments.integers


class _WithWeights(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """The graph as a function of its inputs alone."""

    def __init__(self, graph: Any, arguments: Arguments, values: Sequence[Any]) -> None:
        super().__init__()
        self.graph = graph
        self.arguments = arguments
        self.numbers = [None if isinstance(value, torch.Tensor) else value for value in values]
        for position in arguments.floats:
            self.numbers[position] = np.float64(values[position].item())  # It has `item` too.
        for position in arguments.weights:
            self.register_buffer(f"weight_{position}", values[position].detach())

    def forward(self, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        values: list[Any] = list(self.numbers)
        for position in self.arguments.weights:
            values[position] = getattr(self, f"weight_{position}")
        for position, given in zip(_fed(self.arguments), inputs, strict=True):
            values[position] = given
        for position, (source, axis) in self.arguments.sizes.items():
            values[position] = values[source].shape[axis]
        results = self.graph(*values)
        return tuple(
            result
            if isinstance(result, torch.Tensor)
            else torch.scalar_tensor(result, dtype=torch.int64)
            for result in results
        )


class FrozenGraph:
    def __init__(
        self,
        graph: Any,
        arguments: Arguments,
        values: Sequence[Any],
        expected: Sequence[Any],
        device: Any,
        options: Mapping[str, Any],
    ) -> None:
        """Raises `Error` if no engine can give results like `expected`."""
        if any(type(result) not in (torch.Tensor, int) for result in expected):
            raise Error("some result is neither a tensor nor an integer")
        self._arguments = arguments
        self._is_integer = [isinstance(result, int) for result in expected]
        self.watch = WeightWatch([values[i] for i in arguments.weights])
        self._engine = _build_engine(graph, arguments, values, device, options)
        shapes = {described.name: described.shape for described in self._engine.inputs}
        # The exporter names the inputs after the parameter of `forward`.
        names = {position: f"inputs_{n}" for n, position in enumerate(_fed(arguments))}
        self._fed_integers = {i: shapes[names[i]] for i in arguments.integers if names[i] in shapes}
        self._fixed_integers = {i: values[i] for i in arguments.integers if names[i] not in shapes}
        self._fixed_sizes = [
            (position, axis, shapes[names[position]][axis])
            for position, axes in arguments.dynamic_axes.items()
            for axis in axes
            if isinstance(shapes[names[position]][axis], int)
        ]
        given = zip(self._engine.inputs, self._inputs(values), strict=True)
        sizes = self._engine.output_shapes({each.name: tensor.shape for each, tensor in given})
        knows_sizes = all(-1 not in shape for shape in sizes.values())
        is_on_gpu = device.type == "cuda" and knows_sizes
        self._stream_run = StreamRun(self._engine, device) if is_on_gpu else None
        for actual, wanted in zip(self(values) or (), expected, strict=True):
            if _kind(actual) != _kind(wanted):
                raise Error(f"the exported graph gives {_kind(actual)}, not {_kind(wanted)}")

    def takes(self, values: Sequence[Any]) -> bool:
        """The exporter may have fixed a size or an integer that Dynamo left dynamic."""
        sizes_fit = all(values[i].shape[axis] == size for i, axis, size in self._fixed_sizes)
        return sizes_fit and all(values[i] == fixed for i, fixed in self._fixed_integers.items())

    def __call__(self, values: Sequence[Any]) -> tuple[Any, ...] | None:
        """None if the weights have changed."""

        def is_stale() -> bool:
            return self.watch.has_changed([values[i] for i in self._arguments.weights])

        inputs = self._inputs(values)
        if self._stream_run:
            results = self._stream_run(inputs, is_stale)
        else:
            results = None if is_stale() else self._engine(*inputs)
        if results is None:
            return None
        return tuple(
            int(result) if is_integer else result
            for result, is_integer in zip(
                results if isinstance(results, tuple) else [results], self._is_integer, strict=True
            )
        )

    def _inputs(self, values: Sequence[Any]) -> list[Any]:
        tensors = [values[i].contiguous() for i in self._arguments.inputs]
        return tensors + [
            torch.full([1] * len(shape), values[i], dtype=torch.int64, device="cpu")
            for i, shape in self._fed_integers.items()
        ]


def _kind(result: Any) -> str:
    if isinstance(result, int):
        return str(result)
    return f"{result.dtype} {list(result.shape)} on {result.device}"


def _build_engine(
    graph: Any, arguments: Arguments, values: Sequence[Any], device: Any, options: Mapping[str, Any]
) -> Engine:
    # An example that is passed twice would be exported as one input.
    examples = [values[i].detach().clone() for i in arguments.inputs]
    examples += [values[i] for i in arguments.integers]
    automatic = torch.export.Dim.AUTO
    dynamic = [dict.fromkeys(arguments.dynamic_axes[i], automatic) for i in arguments.inputs]
    dynamic += [automatic] * len(arguments.integers)
    try:
        module = _WithWeights(graph, arguments, values)
        program = torch.export.export(module, (tuple(examples),), dynamic_shapes=(tuple(dynamic),))
    except Exception as error:
        raise Error(f"PyTorch cannot export it: {error}") from error
    with _torch.exported(program, None, {}) as path:
        return build(path, str(device), **options)
