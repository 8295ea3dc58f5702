"""Kernels compiled in further processes. No GPU is needed."""

import os
import shutil
import subprocess
from pathlib import Path

import onnx
import pytest

from support.command import run_ingot

OPTIONS = ["-O0", "--arch", "sm_86", "--no-cache"]


@pytest.fixture
def model(g, tmp_path):
    """It has eight different kernels, each quick to compile."""
    if "built without CUDA" in run_ingot("doctor").stdout:
        pytest.skip("it needs the CUDA back end")
    inputs = [g.input(8, 16 * (1 + i)) for i in range(8)]
    functions = [g.Relu, g.Tanh, g.Sigmoid, g.Abs, g.Neg, g.Exp, g.Sin, g.Cos]
    outputs = [g.Softmax(function(x)) for function, x in zip(functions, inputs, strict=True)]
    onnx.save(g.model(*outputs), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def build_beside(helper, model, folder):
    """With a copy of the library, which has `helper` in place of its own."""
    built = Path(shutil.which("ingot")).parent
    shutil.copy(built / "libingot.so.1", folder)
    if helper is not None:
        (folder / "ingot-nvrtc").write_text(helper.format(real=built / "ingot-nvrtc"))
        (folder / "ingot-nvrtc").chmod(0o755)
    environment = {**os.environ, "LD_PRELOAD": str(folder / "libingot.so.1")}
    command = ["ingot", "build", model, *OPTIONS, "--threads", "3", "-o", folder / "engine"]
    result = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    assert result.returncode == 0, result.stderr
    return result.stderr


def test_helpers_give_the_same_engine(model, tmp_path):
    counting = '#!/bin/sh\necho >>"$0.starts"\nexec "{real}" "$@"\n'
    assert "warning" not in build_beside(counting, model, tmp_path)
    assert 1 <= (tmp_path / "ingot-nvrtc.starts").read_text().count("\n") <= 3
    run_ingot("build", model, *OPTIONS, "--threads", "1", "-o", tmp_path / "alone")
    assert (tmp_path / "engine").read_bytes() == (tmp_path / "alone").read_bytes()


@pytest.mark.parametrize(
    ("helper", "reason"), [(None, "No such file"), ("#!/bin/sh\nexit 1\n", "it ended early")]
)
def test_a_build_without_working_helpers_warns(model, tmp_path, helper, reason):
    messages = build_beside(helper, model, tmp_path)
    assert messages.count("kernels were compiled in this process") == 1
    assert f"ingot-nvrtc: {reason}" in messages
