"""Programs that were written for TensorRT, unchanged."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.networks import classifier

pytestmark = pytest.mark.gpu

CLIENTS = Path(__file__).parents[1] / "support" / "clients"


def run_client(folder, needs, *words):
    if importlib.util.find_spec(needs) is None:
        pytest.skip(f"{needs} is not installed")
    offline = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": str(folder)}
    command = [sys.executable, "-m", "ingot.tensorrt", *words]
    subprocess.run(command, cwd=folder, env=os.environ | offline, check=True)


def test_a_script_with_pinned_buffers_and_its_own_stream(g, tmp_path):
    (tmp_path / "model.onnx").write_bytes(classifier(g, batch=2).SerializeToString())
    run_client(tmp_path, "cuda", "--api", "8", CLIENTS / "bindings.py")


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_ultralytics_exports_and_predicts(tmp_path, precision):
    run_client(tmp_path, "ultralytics", CLIENTS / "yolo.py", precision)
