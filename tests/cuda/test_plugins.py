"""Plugins and detectors on a GPU."""

import subprocess
from pathlib import Path

import ingot
import numpy as np
import pytest
from ingot.plugin import Plugin, TensorType, found_size

from support import darknet
from support.targets import CPU, Target, assert_same_bits

pytestmark = pytest.mark.gpu

ROOT = Path(__file__).parents[2]
FP32, FP16 = Target("cuda", "fp32"), Target("cuda", "fp16")


@pytest.mark.parametrize(
    ("precision", "least_share", "least_overlap", "score_tolerance"),
    [("fp32", 1, 0.999, 1e-4), ("fp16", 0.95, 0.98, 0.005)],
)
def test_v4_tiny_stays_on_the_gpu_and_finds_what_the_cpu_does(
    tmp_path, precision, least_share, least_overlap, score_tolerance
):
    net = darknet.v4_tiny()
    network, feed = ingot.read_darknet(*net.save(tmp_path)), {"images": net.images(2)}
    engine = Target("cuda", precision).build(network)
    assert not any(step["on_host"] for step in engine.inspect()["steps"])
    found, expected = engine.run(feed), CPU.build(network).run(feed)
    assert darknet.share_found(found, expected, least_overlap, score_tolerance) >= least_share
    loaded = ingot.load(engine.to_bytes())
    for _ in range(3):
        assert_same_bits(loaded.run(feed), found)


def test_the_example_takes_the_engines_precision(g, tmp_path):
    library = tmp_path / "soft_clip.so"
    command = ["c++", "-std=c++20", "-shared", "-fPIC", "-I", ROOT / "include", "-o", library]
    subprocess.run([*command, ROOT / "examples" / "plugin" / "soft_clip.cpp"], check=True)
    model = g.model(y=g.SoftClip(g.input("n", 16) @ g.weights(16, 40), limit=2.0))
    feed = g.feed(n=33)
    expected = CPU.build(model, plugins=[library]).run(feed)
    for target, stored in [(FP32, "float32"), (FP16, "float16")]:
        engine = target.build(model, plugins=[library])
        (step,) = [step for step in engine.inspect()["steps"] if step["kind"] == "plugin"]
        assert step["summary"].startswith(stored)
        for _ in range(3):
            target.compare(engine.run(feed), expected)


def test_a_python_plugin_shares_device_memory_in_every_run(g):
    torch = pytest.importorskip("torch")

    class Positive(Plugin):
        def infer(self, x):
            return TensorType(x.dtype, [found_size(x.shape[0])])

        def run_cuda(self, inputs, outputs, stream):
            with torch.cuda.stream(torch.cuda.ExternalStream(stream)):
                x, y, sizes = map(torch.from_dlpack, inputs + outputs)
                kept = x[x > 0]
                y[: len(kept)], sizes[0] = kept, len(kept)

    engine = FP32.build(g.model(y=g.Positive(g.Neg(g.input(50))) * 2.0), plugins=[Positive])
    for _ in range(4):
        x = g.feed()["x"]
        np.testing.assert_array_equal(engine.run({"x": x})["y"], -2 * x[x < 0])
