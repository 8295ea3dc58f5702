"""Engines pass between this build and one for another platform, which INGOT_OTHER_COMMAND runs."""

import os
import shlex
import subprocess

import numpy as np
import pytest

from support import darknet
from support.networks import classifier
from support.targets import assert_close

OTHER = shlex.split(os.environ.get("INGOT_OTHER_COMMAND", ""))
pytestmark = pytest.mark.skipif(not OTHER, reason="`make test-windows` and `make test-arm` run it")


def detector(g, folder):
    net = darknet.v3_tiny()
    cfg, weights = net.save(folder)
    np.save(folder / "входы.npy", net.images(1))
    return [cfg.name, "--weights", weights.name], 1e-4


def mixed(g, folder):
    (folder / "模型.onnx").write_bytes(classifier(g).SerializeToString())
    np.save(folder / "входы.npy", g.feed(n=4)["x"])
    flags = "--precision mixed --calibration-data входы.npy --layer-precision conv*=8-bit"
    # A sum near a boundary may round to either code.
    return ["模型.onnx", *flags.split(), "--layer-precision", "head=wide", "--max-error", "1"], 1e-2


@pytest.mark.parametrize("make", [detector, mixed])
@pytest.mark.parametrize("builder", [["ingot"], OTHER], ids=["built_here", "built_there"])
def test_both_give_the_same(make, builder, g, tmp_path):
    def run(*words):
        subprocess.run(words, cwd=tmp_path, check=True)

    source, tolerance = make(g, tmp_path)
    run(*builder, "build", *source, "--device", "cpu", "-O0", "-o", "é.engine")
    run("ingot", "run", "é.engine", "--input", "входы.npy", "-o", "here.npz")
    run(*OTHER, "run", "é.engine", "--input", "входы.npy", "-o", "there.npz")
    here, there = np.load(tmp_path / "here.npz"), np.load(tmp_path / "there.npz")
    assert list(here) == list(there)
    for name, values in here.items():
        assert values.any()
        assert_close(there[name], values, tolerance, name)
