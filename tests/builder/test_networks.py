"""Small networks from end to end, with their tactics timed."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from support import blocks
from support.targets import onnx_runtime

DEMO = Path(__file__).parents[2] / "examples" / "demo"


def kinds_of_steps(engine):
    steps = engine.inspect()["steps"]
    assert not [step["name"] for step in steps if step["on_host"]]
    return [step["kind"] for step in steps]


@pytest.mark.parametrize("opt_level", [0, 1, 2])
def test_transformer(target, g, opt_level):
    sizes = [{"batch": b, "length": n} for b, n in [(1, 128), (3, 37), (2, 1), (2, 160)]]
    engine = target.check(g, *blocks.encoder(g), sizes=sizes, opt_level=opt_level)
    rewrites = engine.inspect()["rewrites"]
    assert rewrites["recognize-attention"] == rewrites["recognize-gelu"] == 2
    assert rewrites["merge-parallel-matmuls"] == 2
    assert rewrites["recognize-layer-norm"] == 5
    # Seven steps a layer, and six around them.
    assert len(kinds_of_steps(engine)) <= 2 * 7 + 6


@pytest.mark.parametrize("block", blocks.IMAGE_BLOCKS)
def test_image_block(target, g, block):
    sizes = [{"batch": b, "height": h, "width": w} for b, h, w in [(1, 64, 64), (3, 37, 50)]]
    shapes = {"image": [(1, 3, 8, 8), (1, 3, 64, 64), (4, 3, 64, 64)]}
    outputs = blocks.classifier(g, blocks.IMAGE_BLOCKS[block])
    engine = target.check(g, *outputs, sizes=sizes, shapes=shapes, opt_level=1)
    assert "reference" not in kinds_of_steps(engine)


def test_norm_activation_and_residual_join_the_convolution(target, g):
    x = g.input(1, 16, 8, 8)
    y = g.Relu(blocks.conv(g, x, 16, 16))
    engine = target.check(g, g.GlobalMaxPool(blocks.IMAGE_BLOCKS["residual"](g, y, 16)))
    assert [kind for kind in kinds_of_steps(engine) if kind != "copy"] == ["conv"] * 3 + ["reduce"]


def test_demo_model(target):
    model = onnx.load(DEMO / "fashion.onnx")
    feed = {"image": np.random.default_rng(0).random((5, 1, 28, 28), np.float32)}
    target.compare(target.build(model, opt_level=1).run(feed), onnx_runtime(model)(feed))


def test_demo_script(tmp_path):
    if not Path("/usr/share/datasets/fashion-mnist").exists():
        pytest.skip("Debian's dataset-fashion-mnist is not installed")
    command = [sys.executable, DEMO / "demo.py", "--out", tmp_path]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert float(text.partition("Accuracy:")[2].partition("%")[0]) > 90
