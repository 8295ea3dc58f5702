"""Subgraphs for `Graph`: `body(g, lambda i, go, x: [go, x + y], TRIP, FLAG, None)`."""

import numpy as np
from onnx import helper

from .graphs import Value, onnx_type

TRIP = (np.int64, [])
FLAG = (bool, [])
FLOATS = (np.float32, None)


def body(g, write, *inputs):
    """The nodes that `write` adds to `g`, as a subgraph. Each input is a type and a shape."""
    first = len(g.nodes)
    stem = f"body{g.random.integers(1 << 40)}"
    declared = [
        helper.make_tensor_value_info(f"{stem}_in{i}", onnx_type(dtype), shape)
        for i, (dtype, shape) in enumerate(inputs)
    ]
    results = write(*(Value(g, value.name) for value in declared))
    results = [g.Identity(result) for result in results]
    nodes = g.nodes[first:]
    del g.nodes[first:]
    # `Graph` numbers its names by its nodes, so they would come again outside.
    local = {name: f"{stem}_{name}" for node in nodes for name in node.output}
    _rename(nodes, local)
    outputs = [helper.make_empty_tensor_value_info(local[result.name]) for result in results]
    return helper.make_graph(nodes, stem, declared, outputs)


def _rename(nodes, names):
    for node in nodes:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
        for attribute in node.attribute:
            _rename(attribute.g.node, names)


def branch(g, condition, when_true, when_false, **options):
    """An If with one output, unless `outputs` is given. The branches are functions."""

    def listed(write):
        return body(g, write if "outputs" in options else lambda: [write()])

    return g.If(condition, then_branch=listed(when_true), else_branch=listed(when_false), **options)


def loop(g, trips, condition, carried, write, outputs, **options):
    """A Loop. `write(trip, condition, *carried)` gives the condition, carried values and slices."""
    inside = body(g, write, TRIP, FLAG, *[FLOATS] * len(carried))
    return g.Loop(trips, condition, *carried, body=inside, outputs=outputs, **options)
