"""What the survey and the race share: their options, and a parent that is ready to fork workers."""

import argparse
import contextlib
import importlib
import signal
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import ingot
import psutil
import torch

from bench.harness import common, machine, workers
from bench.models import catalogue

# Importing these takes many seconds, which the parent spends once for all workers.
PRELOADED = [
    "diffusers.models.autoencoders.autoencoder_kl",
    "diffusers.models.unets.unet_2d_condition",
    "onnxscript.function_libs.torch_lib.ops",
    "timm",
    "torch.onnx._internal.exporter._compat",
    "transformers.models.bert.modeling_bert",
]
# On a GPU the others wait while one worker has its turn, so a hang must be cut short.
GPU_TURN_SECONDS = 75
RESERVED_CORES = 2


def add_options(parser: argparse.ArgumentParser, default_models: str) -> None:
    catalogue.add_options(parser, default_models)
    parser.add_argument(
        "--device", choices=["cuda", "cpu"], default="cuda", help="FP16 on cuda, FP32 on cpu"
    )
    add_run_options(parser)


def add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--jobs", type=common.positive, default=common.cores(), help="processes")
    parser.add_argument(
        "--threads", type=common.positive, default=common.cores(), help="for runs on the CPU"
    )
    parser.add_argument(
        "--seconds", type=common.positive, default=86400, help="then report what has finished"
    )
    parser.add_argument(
        "--timeout",
        type=common.positive,
        default=600,
        metavar="SECONDS",
        help="for one phase of one model, such as its export (default: %(default)s)",
    )
    parser.add_argument(
        "--keep-cache", action="store_true", help="use Ingot's usual cache, not an empty one"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="write all measurements")
    parser.add_argument("--steps", type=Path, metavar="FILE", help="write the slowest steps")


def elapsed_seconds() -> float:
    """Since the process started, so that imports count."""
    return float(time.time() - psutil.Process().create_time())


def announce(message: str) -> None:
    common.log(f"[{elapsed_seconds():3.0f} s] {message}")


def _device_name(link: workers.Link) -> str:
    torch.zeros(1, device="cuda")
    return torch.cuda.get_device_name()


def scratch_folder() -> "tempfile.TemporaryDirectory[str]":
    """For the exports. It is the parent's, as a worker that is killed cleans nothing up."""
    return tempfile.TemporaryDirectory(prefix="ingot-bench-")


class Campaign:
    """One survey or race. The parent never touches the GPU, or its forks could not."""

    def __init__(self, args: argparse.Namespace, tunes: bool, preloaded: Sequence[str] = ()):
        self._args = args
        self._deadline = time.monotonic() + args.seconds - elapsed_seconds()
        self._start_method = "fork"
        is_gpu = args.device == "cuda"
        self._reserved_cores = RESERVED_CORES if is_gpu and tunes and common.cores() >= 8 else 0
        for module in [*PRELOADED, *preloaded]:
            with contextlib.suppress(ImportError):  # The models that need it report that.
                importlib.import_module(module)
        self.setup = {
            "device": self._find_gpu()
            if is_gpu
            else f"{machine.cpu_name()}, {args.threads} threads",
            "precision": "FP16" if is_gpu else "FP32",
            "form": args.form,
            "versions": f"Ingot {ingot.__version__}, {common.versions('torch', 'transformers')}",
        }
        announce(str(self))

    def __str__(self) -> str:
        return "{device}, {precision}, {form} models. {versions}.".format(**self.setup)

    def _find_gpu(self) -> str:
        probe = [workers.Task("probe", _device_name)]
        (outcome,) = workers.run(probe, self._limits())
        if outcome.problem and torch.cuda.is_available():
            common.log(f"warning: workers must start afresh, as a fork failed: {outcome.problem}")
            self._start_method = "spawn"
            (outcome,) = workers.run(probe, self._limits())
        if outcome.problem:
            sys.exit(f"skipped: PyTorch cannot use a GPU ({outcome.problem})")
        return str(outcome.value)

    def _limits(self) -> workers.Limits:
        args = self._args
        turn_seconds = GPU_TURN_SECONDS if args.device == "cuda" else args.timeout
        return workers.Limits(
            args.jobs,
            self._deadline,
            args.timeout,
            turn_seconds,
            self._reserved_cores,
            self._start_method,
        )

    def run(self, tasks: Sequence[workers.Task]) -> Iterator[workers.Outcome]:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with contextlib.nullcontext() if self._args.keep_cache else common.private_cache():
            yield from workers.run(tasks, self._limits())
