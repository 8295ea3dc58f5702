"""Finds what a graph does besides computing its results, which an engine would leave undone."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


def _storages(values: object) -> set[int]:
    tensors = (leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor))
    return {tensor.untyped_storage().data_ptr() for tensor in tensors if tensor.numel() > 0}


class _WriteRecorder(TorchDispatchMode):  # type: ignore[misc, unused-ignore]
    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()
        self.written: set[int] = set()

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        declared = operator._schema.arguments if isinstance(operator, torch._ops.OpOverload) else []
        for position, argument in enumerate(declared):
            if argument.alias_info is not None and argument.alias_info.is_write:
                given = args[position] if position < len(args) else kwargs.get(argument.name)
                self.written |= _storages(given)
        return operator(*args, **kwargs)


def _random_state(device: Any) -> Any:
    on_gpu = [torch.cuda.get_rng_state(device)] if device.type == "cuda" else []
    return torch.cat([torch.get_rng_state(), *on_gpu])


def _modes(device: Any) -> tuple[bool, bool]:
    return torch.is_grad_enabled(), torch.is_autocast_enabled(device.type)


def run_and_observe(
    graph: Callable[..., Any], values: Sequence[Any], device: Any
) -> tuple[Any, str | None]:
    """Runs the graph in PyTorch. Returns its results, and the reason to keep it there, if any."""
    random_state, modes = _random_state(device), _modes(device)
    with _WriteRecorder() as recorder:
        results = graph(*values)
    tensors = [result for result in results if isinstance(result, torch.Tensor)]
    reasons = {
        "it needs gradients; call it under torch.no_grad()": any(
            result.requires_grad for result in tensors
        ),
        "autocast is on; give Ingot the option precision instead": modes[1],
        "it changes an input or a buffer in place": recorder.written & _storages(values),
        "it returns a view of an input": _storages(tensors) & _storages(values),
        "it draws random numbers": not torch.equal(random_state, _random_state(device)),
        "it switches gradients or autocast": modes != _modes(device),
    }
    return results, next((reason for reason, holds in reasons.items() if holds), None)
