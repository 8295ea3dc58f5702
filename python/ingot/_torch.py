"""Exporting a PyTorch module or ExportedProgram, so that `ingot.build` can take one."""

import inspect
import re
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ._arguments import Shape
from ._core import Error

_Ranges = Mapping[str, tuple[Shape, Shape, Shape]]


def is_from_pytorch(model: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(model, torch.nn.Module | torch.export.ExportedProgram)


def in_modules_layout(ranges: _Ranges, io_formats: Mapping[str, str]) -> _Ranges:
    def moved(name: str, shape: Shape) -> Shape:
        is_moved = "channels_last" in io_formats.get(name, "").split() and len(shape) > 2
        return [shape[0], shape[-1], *shape[1:-1]] if is_moved else shape

    return {
        name: (moved(name, least), moved(name, typical), moved(name, most))
        for name, (least, typical, most) in ranges.items()
    }


def _named_inputs(module: Any, examples: Any) -> dict[str, Any]:
    """By the names of `forward`'s parameters, and in their order."""
    import torch

    if examples is None:
        raise Error("a torch.nn.Module needs example_inputs: a tensor, or a tuple or dict of them")
    signature = inspect.signature(module.forward)
    try:
        if isinstance(examples, Mapping):
            bound = signature.bind(**examples)
        else:
            bound = signature.bind(
                *(examples if isinstance(examples, tuple | list) else [examples])
            )
    except TypeError as error:
        raise Error(f"example_inputs do not fit the module's forward: {error}") from None
    named = {}
    for name, value in bound.arguments.items():
        is_keywords = signature.parameters[name].kind == inspect.Parameter.VAR_KEYWORD
        if isinstance(value, tuple) and name not in bound.kwargs:
            named.update({f"{name}_{i}": part for i, part in enumerate(value)})
        else:
            named.update(value if is_keywords else {name: value})
    for name, value in named.items():
        if not isinstance(value, torch.Tensor):
            raise Error(f'example input "{name}" must be a tensor, not a {type(value).__name__}')
    return named


def _resized(name: str, example: Any, shapes: tuple[Shape, Shape, Shape]) -> Any:
    """The example, repeated or cut to the tuned shape. The exporter fixes any size under 2."""
    import torch

    if any(len(shape) != example.ndim for shape in shapes):
        raise Error(f'the shape given for input "{name}" must have {example.ndim} axes')
    for axis, (least, typical, most) in enumerate(zip(*shapes, strict=True)):
        size = typical if least == most else max(typical, 2)
        positions = torch.arange(size, device=example.device) % max(example.shape[axis], 1)
        example = example.index_select(axis, positions)
    return example


def _flattened(result: Any, name: str | None = None) -> dict[str, Any]:
    if result is None:
        return {}
    if hasattr(result, "_asdict"):
        result = result._asdict()
    if isinstance(result, Mapping):
        parts = {f"{name}_{key}" if name else str(key): part for key, part in result.items()}
    elif isinstance(result, tuple | list):
        parts = {f"{name or 'output'}_{i}": part for i, part in enumerate(result)}
    else:
        return {name or "output": result}
    return {
        key: leaf for stem, part in parts.items() for key, leaf in _flattened(part, stem).items()
    }


def _export_module(module: Any, examples: Any, ranges: _Ranges, path: Path) -> None:
    import torch

    inputs = _named_inputs(module, examples)
    dynamic_axes: dict[str, dict[int, Any]] = {name: {} for name in inputs}
    for name, shapes in ranges.items():
        if name not in inputs:
            raise Error(f'a shape is given for "{name}", but the inputs are {list(inputs)}')
        inputs[name] = _resized(name, inputs[name], shapes)
        for axis, (least, _, most) in enumerate(zip(*shapes, strict=True)):
            if least != most:
                dynamic_axes[name][axis] = re.sub(r"\W", "_", f"{name}_axis{axis}", flags=re.ASCII)

    def call(tensors: Any) -> dict[str, Any]:
        if isinstance(examples, Mapping):
            return _flattened(module(**dict(zip(inputs, tensors, strict=True))))
        return _flattened(module(*tensors))

    class Flat(torch.nn.Module):  # type: ignore[misc, unused-ignore]
        def __init__(self) -> None:
            super().__init__()
            self.model = module

        def forward(self, tensors: tuple[Any, ...]) -> tuple[Any, ...]:
            return tuple(call(tensors).values())

    with torch.no_grad():
        output_names = list(call(inputs.values()))
    # An example that is passed twice would be exported as one input.
    arguments = (tuple(example.clone() for example in inputs.values()),)
    torch.onnx.export(
        Flat().eval(),
        arguments,
        path,
        input_names=list(inputs),
        output_names=output_names,
        dynamic_shapes=(tuple(dynamic_axes.values()),),
        dynamo=True,
        external_data=True,
        verbose=False,
    )


def _export(model: Any, examples: Any, ranges: _Ranges, path: Path) -> None:
    import torch

    if isinstance(model, torch.export.ExportedProgram):
        if examples is not None:
            raise Error("an ExportedProgram takes no example_inputs, because it has its own")
        # Ingot's rewrites give the same plan as the exporter's, which take a third of its time.
        torch.onnx.export(
            model, f=path, dynamo=True, external_data=True, optimize=False, verbose=False
        )
        return
    modes = [(part, part.training) for part in model.modules()]
    try:
        with warnings.catch_warnings():
            # The names are ours, and axes that must be equal may well share one.
            warnings.filterwarnings("ignore", "# The axis name")
            _export_module(model.eval(), examples, ranges, path)
    finally:
        for part, was_training in modes:
            part.training = was_training


@contextmanager
def exported(model: Any, examples: Any, ranges: _Ranges) -> Iterator[Path]:
    """Yields its ONNX file. A module is exported in evaluation mode, and left as it was."""
    with tempfile.TemporaryDirectory(prefix="ingot-") as folder:
        path = Path(folder) / "module.onnx"
        try:
            _export(model, examples, ranges, path)
        except Error:
            raise
        except ImportError as error:
            raise Error(f"exporting a module needs onnx and onnxscript: {error}") from error
        except Exception as error:
            raise Error(f"PyTorch cannot export the module: {error}") from error
        yield path
