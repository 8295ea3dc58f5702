"""One architecture in one worker: PyTorch's answer, and Ingot's engine, checked and timed."""

import argparse
import contextlib
import copy
import functools
import shutil
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

import ingot
import numpy as np
import torch
from torch import Tensor, nn

from bench.harness import checks, common, contest
from bench.harness.common import Arrays
from bench.harness.cuda_graphs import GraphTimer
from bench.harness.workers import Access, Link
from bench.models import catalogue, export, zoo
from bench.models.catalogue.architecture import Architecture

INGOT = "Ingot"
COMPILER_THREADS = 4
# An output outside this range would overflow FP16, or would prove little.
TELLING_RMS = (1e-3, 1e4)


@dataclass
class Measurement:
    ms: float
    # Ingot's error against PyTorch in FP32, with its limit.
    verdict: checks.Verdict
    # What Context.profile gives, and "on_host".
    steps: list[dict[str, Any]] = field(repr=False)


class Trial:
    def __init__(
        self, link: Link, entry: Architecture, args: argparse.Namespace, vendor_kernels: bool = True
    ) -> None:
        link.phase("making the model")
        torch.set_num_threads(common.threads_each(args.jobs))
        torch.set_grad_enabled(False)
        self.link = link
        self.device: str = args.device
        self.precision = "fp16" if args.device == "cuda" else "fp32"
        self.threads: int = args.threads
        self.entry = entry
        self._vendor_kernels = vendor_kernels
        self._is_exporter_forced = bool(args.exporter)
        if args.exporter:
            self.entry = self.entry.but(exporter=args.exporter)
        self.sizes = self.entry.sizes_of(args.form)
        self.inputs = self.entry.sample_inputs(self.sizes)
        self.model = self.entry.build(args.form)
        self.result = contest.Result(entry.name, self.sizes.get("batch", 1))

    @contextlib.contextmanager
    def exported(self, scratch: Path, is_dynamic: bool) -> Iterator[Path]:
        self.link.phase("exporting")
        path = scratch / self.entry.name / "model.onnx"
        path.parent.mkdir()
        try:
            self._export(path, is_dynamic)
            yield path
        finally:
            shutil.rmtree(path.parent)

    def _export(self, path: Path, is_dynamic: bool) -> None:
        try:
            export.export(self.entry, self.model, self.sizes, path, is_dynamic)
        except torch.onnx.errors.OnnxExporterError:
            if self._is_exporter_forced or self.entry.exporter == "dynamo":
                raise
            self.link.phase("exporting with dynamo, as TorchScript failed")
            entry = self.entry.but(exporter="dynamo")
            export.export(entry, self.model, self.sizes, path, is_dynamic)

    def to_arrays(self, outputs: Sequence[Tensor]) -> Arrays:
        arrays = (tensor.float().cpu().numpy() for tensor in outputs)
        return dict(zip(self.entry.output_names(), arrays, strict=True))

    def run_untimed(self, model: nn.Module, arguments: Sequence[Tensor]) -> Arrays:
        """It waits after each layer, so that a stopped worker leaves little queued on the GPU."""
        with contextlib.ExitStack() as stack:
            if self.device == "cuda":
                add_hook = nn.modules.module.register_module_forward_hook
                stack.enter_context(add_hook(lambda *_: torch.cuda.synchronize()))
                stack.callback(torch.cuda.empty_cache)
            return self.to_arrays(model(*arguments))

    def pytorch_outputs(self, dtype: torch.dtype) -> Arrays:
        """Runs a copy, since some modules cache tensors of the type that they first ran in."""
        arguments = zoo.to_tensors(self.inputs, self.device, dtype)
        return self.run_untimed(copy.deepcopy(self.model).to(dtype), arguments)

    def move_to_device(self) -> None:
        """This is slow, but launches no kernel, so it needs no turn."""
        self.link.phase("running PyTorch")
        if self.device == "cuda":
            torch.backends.cuda.matmul.allow_tf32 = False
            torch.backends.cudnn.allow_tf32 = False
            self.model.to("cuda")
            torch.backends.cudnn.version()
            torch.cuda.current_blas_handle()

    def expected_outputs(self) -> Arrays:
        """PyTorch's, in FP32."""
        expected = self.pytorch_outputs(torch.float32)
        for name, values in expected.items():
            size = np.sqrt(np.mean(np.square(values)))
            if not TELLING_RMS[0] < size < TELLING_RMS[1]:
                raise ValueError(f"the seeded weights give {name} an RMS of {size:.2g}")
        return expected

    def _pytorch_fp16(self) -> Arrays:
        with self.link.turn(Access.SHARED):
            return self.pytorch_outputs(torch.float16)

    def _shape_ranges(self) -> dict[str, list[tuple[int, ...]]]:
        least, most = dict(self.sizes), dict(self.sizes)
        for size in set(self.entry.dynamic) & set(self.sizes):
            least[size] = 1 if size == "batch" else self.sizes[size] // 2
            most[size] *= 2 if size == "batch" else 1
        return {
            name: [given.shape_at(sizes) for sizes in (least, self.sizes, most)]
            for name, given in self.entry.inputs.items()
        }

    @contextlib.contextmanager
    def _turns_for_tuning(self) -> Iterator[Callable[[str, int, int], None]]:
        """A build's progress handler. It holds a turn while the build times anything."""
        current = ""

        def on_progress(phase: str, done: int, total: int) -> None:
            nonlocal current
            if done == total > 0:
                phase = "building"
            if phase != current:
                current = phase
                turn.close()
                self.link.phase(phase)
                if phase.startswith("timing"):
                    access = Access.EXCLUSIVE if self.device == "cuda" else Access.ALONE
                    turn.enter_context(self.link.turn(access))

        with contextlib.ExitStack() as turn:
            yield on_progress

    def _build(self, path: Path, opt_level: int, is_dynamic: bool) -> Any:
        self.link.phase("building")
        shapes = self._shape_ranges() if is_dynamic else None
        with contextlib.ExitStack() as stack:
            stack.enter_context(mock.patch("ingot._build.progress_line", self._turns_for_tuning))
            if self.device == "cuda":
                stack.enter_context(self.link.few_cores(COMPILER_THREADS))
            threads = self.threads if self.device == "cpu" else None
            return ingot.build(
                path,
                self.device,
                self.precision,
                shapes,
                opt_level,
                threads,
                vendor_kernels=self._vendor_kernels,
            )

    def measure_ingot(
        self, scratch: Path, opt_level: int, is_dynamic: bool, rounds: int
    ) -> Measurement:
        with self.exported(scratch, is_dynamic) as path:
            self.move_to_device()
            with self.link.turn(Access.SHARED):
                expected = self.expected_outputs()
            engine = self._build(path, opt_level, is_dynamic)
        self.link.phase("checking")
        context = engine.create_context()
        timer = GraphTimer() if self.device == "cuda" else None
        with self.link.turn(Access.SHARED):
            if timer:
                tensors = zoo.to_tensors(self.inputs, "cuda")
                context.set_inputs(dict(zip(self.inputs, tensors, strict=True)))
                timer.warm_up(timer.replay_of(context))  # The outputs checked are a replay's.
            else:
                context.set_inputs(self.inputs)
                context.enqueue()
            outputs = context.outputs()
        verdict = checks.Reference(expected, self.precision, self._pytorch_fp16).judge(outputs)

        self.link.phase("timing")
        with self.link.turn(Access.ALONE):
            if timer:
                timer.alternate(self.result, {INGOT: timer.replay_of(context)}, rounds)
            else:
                self.result.ms[INGOT] = statistics.median(contest.time_block(context.enqueue))
            if self.result.problems:
                raise RuntimeError(self.result.problems[INGOT])
            steps = context.profile(5 if self.result.ms[INGOT] < 20 else 3)
        described = engine.inspect()["steps"]
        for step in steps:
            step["on_host"] = self.device == "cuda" and described[step["number"]]["on_host"]
        return Measurement(self.result.ms[INGOT], verdict, steps)


def ingot_task(
    name: str, args: argparse.Namespace, scratch: Path, **options: Any
) -> Callable[[Link], Measurement]:
    """`options` are those of `Trial.measure_ingot`."""
    return functools.partial(_measure_ingot, name, args, scratch, options)


def _measure_ingot(
    name: str, args: argparse.Namespace, scratch: Path, options: dict[str, Any], link: Link
) -> Measurement:
    return Trial(link, catalogue.BY_NAME[name], args).measure_ingot(scratch, **options)
