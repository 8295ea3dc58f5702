"""Streams and CUDA contexts that belong to the caller."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from support.targets import Target

pytestmark = pytest.mark.gpu


def test_each_run_may_have_a_stream_that_is_destroyed_at_once(g):
    cupy = pytest.importorskip("cupy")
    context = Target("cuda", "fp32").build(g.model(y=g.input("n") * 2.0)).create_context()
    results = [cupy.zeros(1 << 20, np.float32) for _ in range(20)]
    cupy.cuda.Device().synchronize()
    for number, result in enumerate(results):
        stream = cupy.cuda.runtime.streamCreateWithFlags(cupy.cuda.runtime.streamNonBlocking)
        context.set_inputs({"x": np.full(result.size, number, np.float32)})
        context.set_outputs({"y": result})
        context.enqueue(stream)
        cupy.cuda.runtime.streamDestroy(stream)
    context.synchronize()
    assert [(float(y.min()), float(y.max())) for y in results] == [(n, n) for n in range(0, 40, 2)]


def test_an_engine_follows_the_current_context_and_may_outlive_it(g, tmp_path):
    pytest.importorskip("cuda.bindings")
    onnx.save(g.model(y=g.input(64, name="x") * 2.0), tmp_path / "model.onnx")
    script = Path(__file__).parents[1] / "support" / "clients" / "own_context.py"
    subprocess.run([sys.executable, "-m", "ingot.tensorrt", script], cwd=tmp_path, check=True)
