"""Sorts the arguments of a graph from Dynamo into weights, inputs and numbers."""

from collections.abc import Sequence
from typing import Any

import torch


def _is_weight(placeholder: Any) -> bool:
    """Dynamo marks a module's parameters and buffers as static."""
    is_static = "_dynamo_static_input_type" in placeholder.meta.get("tensor_dict", {})
    return is_static or isinstance(placeholder.meta["example_value"], torch.nn.Parameter)


def _is_boxed_float(placeholder: Any) -> bool:
    """With dynamic shapes, Dynamo passes a float such as a norm's epsilon as a tensor."""
    example = placeholder.meta["example_value"]
    is_double = isinstance(example, torch.Tensor) and example.dtype == torch.float64
    return (
        is_double and example.ndim == 0 and all(user.target == "item" for user in placeholder.users)
    )


def _is_dynamic(size: object) -> bool:
    return isinstance(size, torch.SymInt) and not size.node.expr.is_number


class Arguments:
    """Each list holds positions among the graph's arguments."""

    def __init__(self, graph: Any) -> None:
        placeholders = [node for node in graph.graph.nodes if node.op == "placeholder"]
        examples = [node.meta["example_value"] for node in placeholders]
        self.floats = [i for i, node in enumerate(placeholders) if _is_boxed_float(node)]
        tensors = [
            i
            for i, example in enumerate(examples)
            if isinstance(example, torch.Tensor) and i not in self.floats
        ]
        self.weights = [i for i in tensors if _is_weight(placeholders[i])]
        self.inputs = [i for i in tensors if i not in self.weights]
        self.dynamic_axes = {
            i: [axis for axis, size in enumerate(examples[i].shape) if _is_dynamic(size)]
            for i in self.inputs
        }
        axis_of_size = {
            examples[i].shape[axis].node.expr: (i, axis)
            for i, axes in self.dynamic_axes.items()
            for axis in axes
        }
        # A number that is an input's size: its position, and that input's position and axis.
        self.sizes = {
            i: axis_of_size[example.node.expr]
            for i, example in enumerate(examples)
            if _is_dynamic(example) and example.node.expr in axis_of_size
        }
        used = (i for i, node in enumerate(placeholders) if node.users)
        others = [i for i in used if i not in (*tensors, *self.sizes, *self.floats)]
        self.integers = [i for i in others if _is_dynamic(examples[i])]
        self.numbers = [i for i in others if i not in self.integers]

    def key_of(self, values: Sequence[Any]) -> tuple[object, ...]:
        """What an engine holds as constants. Modules of one class share their graph."""
        weights = [id(values[i]) for i in self.weights]
        floats = [values[i].item() for i in self.floats]
        return (*weights, *floats, *(values[i] for i in self.numbers))
