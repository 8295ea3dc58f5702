"""What counts as a right answer: the reference, the error measure and its limits."""

import argparse
import copy
import functools
import importlib
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import onnx
import torch
from torch import nn

from bench.harness.common import Arrays
from bench.models import zoo

LIMITS = {"fp32": 1e-4, "fp16": 1e-2}
PYTORCH_FP16_FACTOR = 1.5


def add_engine_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="cpu", help="cpu (default), cuda, cuda:N or auto")
    parser.add_argument("--precision", choices=list(LIMITS), default="fp32")


def onnx_runtime(
    path: Path, threads: int, sizes: dict[str, int] | None = None
) -> Callable[[Arrays], Arrays]:
    """ONNX Runtime on the CPU, fully optimised. `sizes` fixes named dimensions."""
    import onnxruntime  # Here, so that a benchmark can skip it where it is missing.

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    for dimension, size in (sizes or {}).items():
        options.add_free_dimension_override_by_name(dimension, size)
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))


def import_openvino() -> ModuleType:
    # OpenVINO and NNCF send usage statistics unless this module is missing.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    return importlib.import_module("openvino")


def openvino(
    path: Path, inputs: Arrays, threads: int, precision: str = "f32"
) -> Callable[[Arrays], Arrays]:
    """OpenVINO on the CPU, for the shapes of these inputs."""
    core = import_openvino().Core()
    model = core.read_model(path)
    model.reshape({name: list(array.shape) for name, array in inputs.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": precision,
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,  # Or it may take fewer threads than the others get.
    }
    compiled = core.compile_model(model, "CPU", settings)
    request = compiled.create_infer_request()
    # OpenVINO also gives an output the names of the values that it has merged with it.
    names = [output.name for output in onnx.load(path, load_external_data=False).graph.output]

    def run(feed: Arrays) -> Arrays:
        outputs = request.infer(feed, share_inputs=True, share_outputs=True)
        return dict(zip(names, outputs.to_tuple(), strict=True))

    return run


def pytorch_outputs(
    name: str, model: nn.Module, inputs: Arrays, device: str, dtype: torch.dtype
) -> Arrays:
    """Runs a copy of the module, which itself stays where and what it is."""
    with torch.no_grad():
        model = copy.deepcopy(model).to(device, dtype)
        return zoo.to_arrays(name, model(*zoo.to_tensors(inputs, device, dtype)))


def pytorch_fp16(name: str, model: nn.Module, inputs: Arrays) -> Arrays:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    return pytorch_outputs(name, model, inputs, device, torch.float16)


def relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    """Relative L2 error; infinite for values that are not finite."""
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        raise ValueError(
            f"got {actual.dtype} {actual.shape}, expected {expected.dtype} {expected.shape}"
        )
    exact = expected.astype(np.float64)
    # Not numpy.linalg.norm, which would wake a BLAS thread pool beside the contenders.
    error = math.sqrt(np.sum((actual - exact) ** 2) / np.sum(exact**2))
    return error if math.isfinite(error) else math.inf


@dataclass(frozen=True)
class Verdict:
    output: str
    error: float
    limit: float

    @property
    def passed(self) -> bool:
        return self.error <= self.limit

    def __str__(self) -> str:
        return f"{self.error:.1e} {'<=' if self.passed else '>'} {self.limit:.1e}"


class Reference:
    """The expected outputs for one input, and how far from them a result may be.

    `fp16_peer` gives PyTorch's own FP16 outputs. It is called at most once, and only when a
    result misses the fixed FP16 limit.
    """

    def __init__(
        self,
        expected: Arrays,
        precision: str = "fp32",
        fp16_peer: Callable[[], Arrays] | None = None,
    ) -> None:
        self.expected = expected
        self._limit = LIMITS[precision]
        self._fp16_peer = functools.cache(fp16_peer) if fp16_peer and precision == "fp16" else None

    def judge(self, outputs: Arrays) -> Verdict:
        """The verdict on the output that is nearest to its limit, or furthest past it."""
        if outputs.keys() != self.expected.keys():
            raise ValueError(f"got outputs {list(outputs)}, expected {list(self.expected)}")
        verdicts = [self._judge_output(name, values) for name, values in outputs.items()]
        return max(verdicts, key=lambda verdict: verdict.error / verdict.limit)

    def require(self, outputs: Arrays) -> Verdict:
        verdict = self.judge(outputs)
        if not verdict.passed:
            raise ValueError(f"{verdict.output} is off: error {verdict}")
        return verdict

    def _judge_output(self, name: str, values: np.ndarray) -> Verdict:
        error = relative_error(values, self.expected[name])
        limit = self._limit
        if error > limit and self._fp16_peer:
            peer_error = relative_error(self._fp16_peer()[name], self.expected[name])
            if math.isfinite(peer_error):  # An overflow in PyTorch excuses nothing.
                limit = max(limit, PYTORCH_FP16_FACTOR * peer_error)
        return Verdict(name, error, limit)


def require_on_device(engine: Any) -> None:
    """Raises if a GPU engine leaves the GPU mid-run."""
    if engine.device != "cpu":
        steps = [step["name"] for step in engine.inspect()["steps"] if step["on_host"]]
        if steps:
            raise ValueError(f"steps on the host ({len(steps)}): {', '.join(steps)}")
