"""The back end behind `torch.compile(module, backend="ingot")`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._build import build, check_option_names
from .._core import Error
from .._network import Network
from .compiled_graph import CompiledGraph


def _check_options(options: Mapping[str, Any]) -> None:
    """Tries them on one layer, or a wrong one would pass for a graph that Ingot cannot take."""
    check_option_names(options)
    fixed = {"model", "device", "shapes", "example_inputs", "states", "io_formats"}
    if decided := options.keys() & fixed:
        raise Error(f"with torch.compile, the tensors decide {', '.join(sorted(decided))}")
    layer = Network()
    x = layer.add_input("x", np.float32, [1, 64])
    layer.add_output("y", layer.add("MatMul", x, np.ones((64, 64), np.float32)))
    build(layer, "cpu", **{**options, "opt_level": 0, "cache": False})


def compile_graph(
    graph: Any,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> CompiledGraph:
    """`options` are those of `ingot.build`. The engine is built in the first call."""
    options = dict(options or {})
    _check_options(options)
    if mode is not None:
        raise Error(f'the mode "{mode}" is for Inductor; Ingot takes options, such as opt_level')
    return CompiledGraph(graph, options)
