"""Ingot's benchmarks. Run one from the repository's root, as in `python -m bench.cpu.speed`."""

import os

# These are read when ONNX Runtime and PyTorch are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
# Looking for a GPU then opens none, so that a process can still fork workers that use it.
os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
