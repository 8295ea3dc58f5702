"""Random graphs against ONNX Runtime and the plain kernels. INGOT_RANDOM_GRAPHS asks for more."""

import os

import ingot
import numpy as np
import onnx
import pytest

from support.random_graphs import SIZES, RandomGraph
from support.targets import assert_close, onnx_runtime

COUNT = int(os.environ.get("INGOT_RANDOM_GRAPHS", "150"))
CRASH_THE_PEER_WHEN_EMPTY = {"ConvTranspose", "Einsum", "InstanceNormalization", "TopK"}


def reference_or_none(run, feed):
    """The outputs, if the graph is valid at these sizes."""
    try:
        outputs = run(feed)
    except Exception:  # noqa: BLE001 (ONNX Runtime's errors share no base.)
        return None
    return outputs if all(np.all(np.abs(array) < 1e4) for array in outputs.values()) else None


@pytest.mark.parametrize("seed", range(COUNT))
def test_random_graph(exact_target, seed):
    graph = RandomGraph(seed)
    model = graph.g.model(*graph.outputs)
    print(onnx.printer.to_text(model.graph).partition("{\n")[2])
    reference = onnx_runtime(model)
    engine = exact_target.build(model)
    plain = ingot.build(model, "reference")
    operators = {node.op_type for node in graph.g.nodes}
    for sizes in SIZES:
        feed = graph.g.feed(**sizes)
        is_empty = 0 in sizes.values()
        # Half of a size of 1 is empty too.
        could_crash = min(sizes.values()) < 2 and operators & CRASH_THE_PEER_WHEN_EMPTY
        expected = reference_or_none(plain.run if could_crash else reference, feed)
        try:
            outputs = engine.run(feed)
        except ingot.Error as error:
            # Where a window does not fit, ONNX Runtime's pools give a result all the same.
            if expected is None or "too small for a window" in str(error):
                continue
            raise
        # The plain kernels also run the nodes that nothing reads, and those may not fit.
        for name, values in (reference_or_none(plain.run, feed) or {}).items():
            assert_close(outputs[name], values, 1e-4, f"{name} at {sizes}, plain", least_scale=1)
        # ONNX does not say what a Reshape's -1 is beside a 0, or what the mean of nothing is.
        if is_empty and operators & {"Reshape", "ReduceMean"}:
            continue
        for name, values in (expected or {}).items():
            assert_close(outputs[name], values, 1e-4, f"{name} at {sizes}", least_scale=1)


@pytest.mark.parametrize("seed", range(COUNT, COUNT * 3 // 2))
def test_random_graph_at_fixed_sizes(exact_target, seed):
    """Fixed sizes let other rewrites and layouts in."""
    graph = RandomGraph(seed)
    model = graph.g.model(*graph.outputs)
    print(onnx.printer.to_text(model.graph).partition("{\n")[2])
    feed = graph.g.feed(**SIZES[0])
    shapes = {name: array.shape for name, array in feed.items()}
    outputs = exact_target.build(model, shapes=shapes).run(feed)
    for name, values in onnx_runtime(model)(feed).items():
        assert_close(outputs[name], values, 1e-4, name, least_scale=1)
