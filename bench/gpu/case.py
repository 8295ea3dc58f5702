"""One model at one batch size on the GPU: its contenders, checked and then timed."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import ingot
import torch

from bench.harness import checks, contest, torch_peers
from bench.harness.common import Arrays
from bench.harness.cuda_graphs import GraphTimer, Replay
from bench.models import zoo

INGOT = "Ingot"
INGOT_OWN = "Ingot, no vendor kernels"
PEERS = ["eager", "cudnn", "compile"]

ROUNDS = 7


class Case:
    """Making a case is slow and times nothing. `measure` needs the GPU to itself."""

    def __init__(self, name: str, batch: int, peers: Sequence[str], folder: Path) -> None:
        self.result = contest.Result(name, batch)
        self.steps = ""
        self._timer = GraphTimer()
        torch.set_grad_enabled(False)
        torch.backends.cuda.matmul.allow_tf32 = False
        torch.backends.cudnn.allow_tf32 = False

        stock = zoo.build_model(name)
        self._path = zoo.export(folder, name, model=stock)
        inputs = zoo.sample_inputs(name, batch)
        expected = checks.pytorch_outputs(name, stock, inputs, "cuda", torch.float32)
        fp16 = checks.pytorch_fp16(name, stock, inputs)
        self._reference = checks.Reference(expected, "fp16", lambda: fp16)

        # Ingot takes the model's own types; the peers get images in FP16 and channels-last.
        self._inputs = dict(zip(inputs, zoo.to_tensors(inputs, "cuda"), strict=True))
        self._arguments = [
            tensor.contiguous(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor
            for tensor in zoo.to_tensors(inputs, "cuda", torch.float16)
        ]
        torch.backends.cudnn.benchmark = True
        self._peers = self._prepare_peers(stock, peers)
        torch.cuda.synchronize()
        torch.cuda.empty_cache()

    def measure(self, with_steps: bool) -> None:
        replays: dict[str, Replay] = {}
        contexts = {}
        for peer, function in self._peers.items():
            with self.result.attempt(peer):
                replays[peer] = self._capture_peer(peer, function)
        for label in (INGOT, INGOT_OWN):
            with self.result.attempt(label):
                contexts[label] = self._build_ingot(label)
                replays[label] = self._timer.replay_of(contexts[label])

        self._timer.alternate(self.result, replays, ROUNDS)
        if with_steps:
            for label, context in contexts.items():
                with self.result.attempt(f"profile of {label}"):
                    self.steps += self._format_steps(label, context.profile())

    def _prepare_peers(self, stock: torch.nn.Module, peers: Sequence[str]) -> dict[str, Any]:
        functions = {}
        for peer in peers:
            with self.result.attempt(peer):
                folded = torch_peers.eager(stock)
                model: Any = torch_peers.cudnn_fused(folded) if peer == "cudnn" else folded
                if model is not None:
                    model.to("cuda", torch.float16, memory_format=torch.channels_last)
                    if peer == "compile":
                        model = torch_peers.compiled(model, self._arguments)
                    functions[peer] = model
        return functions

    def _check(self, label: str, outputs: Arrays) -> None:
        self.result.errors[label] = self._reference.require(outputs).error

    def _capture_peer(self, label: str, function: Callable[..., Any]) -> Replay:
        self._timer.warm_up(function, self._arguments)
        replay, outputs = self._timer.capture(function, self._arguments)
        self._check(label, zoo.to_arrays(self.result.model, outputs))
        return replay

    def _build_ingot(self, label: str) -> Any:
        engine = ingot.build(
            str(self._path),
            device="cuda",
            precision="fp16",
            shapes={name: tuple(tensor.shape) for name, tensor in self._inputs.items()},
            vendor_kernels=label == INGOT,
        )
        checks.require_on_device(engine)
        context = engine.create_context()
        context.set_inputs(self._inputs)
        self._timer.warm_up(self._timer.replay_of(context))  # The outputs checked are a replay's.
        self._check(label, context.outputs())
        return context

    def _format_steps(self, label: str, steps: list[dict[str, Any]]) -> str:
        total = sum(step["ms"] for step in steps)
        title = f"{self.result.model}, batch {self.result.batch}, {label}"
        lines = [f"# {title}: {len(steps)} steps, {total:.3f} ms in all"]
        lines += [
            f"{step['ms']:9.4f}  {step['kind']:<16} {step['tactic']:<40} {step['name']}"
            for step in steps
        ]
        return "\n".join(lines) + "\n\n"
