"""PyTorch's side of the race on a GPU: eager and torch.compile, in FP16, as CUDA graphs."""

import argparse
import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch._inductor import config as inductor_config

from bench.harness import checks, common, contest, torch_peers
from bench.harness.common import Arrays
from bench.harness.cuda_graphs import GraphTimer, Replay
from bench.harness.trial import Trial
from bench.harness.workers import Access, Link
from bench.models import catalogue, zoo

PEERS = ["eager", "compile"]
PRELOADED = ["torch._inductor.compile_fx"]
# Folding BatchNorm changes the rounding, and a wrong fold changes far more.
FOLDING_LIMIT = 1e-3
LARGE_MODEL_COMPILERS = 4


def fastest_form(trial: Trial, expected: Arrays) -> tuple[nn.Module, list[Tensor], str]:
    """The model and its arguments in FP16, and a remark if it is not folded and channels-last."""

    def prepare(folds: bool, dtype: torch.dtype) -> tuple[nn.Module, list[Tensor]]:
        model = copy.deepcopy(trial.model)
        if folds:
            torch_peers.fold_batch_norm(model)
        torch_peers.make_filters_channels_last(model.to(dtype))
        arguments = zoo.to_tensors(trial.inputs, trial.device, dtype)
        return model, [torch_peers.channels_last(argument) for argument in arguments]

    if not any(isinstance(module, nn.BatchNorm2d) for module in trial.model.modules()):
        return *prepare(False, torch.float16), ""
    try:
        outputs = trial.run_untimed(*prepare(True, torch.float32))
        can_fold = checks.Reference(expected).judge(outputs).error < FOLDING_LIMIT
    except RuntimeError:  # A norm that follows a convolution of another width is not its norm.
        can_fold = False
    return *prepare(can_fold, torch.float16), "" if can_fold else "BatchNorm is not folded"


def _capture(
    timer: GraphTimer, function: Callable[..., Any], arguments: Sequence[Tensor], outputs: Any
) -> tuple[Replay, Any, str]:
    """A model that waits for the GPU mid-run cannot be a graph. It then runs as it is."""
    stream = torch.cuda.current_stream()
    try:
        return *timer.capture(function, arguments), ""
    except RuntimeError as error:
        torch.cuda.set_stream(stream)
        remark = f"runs without a CUDA graph ({common.describe(error)[:100]})"
        return functools.partial(function, *arguments), outputs, remark


def measure(
    name: str, args: argparse.Namespace, rounds: int, link: Link
) -> tuple[contest.Result, list[str]]:
    """Also returns remarks on how the peers ran."""
    trial = Trial(link, catalogue.BY_NAME[name], args)
    result = trial.result
    trial.move_to_device()
    with link.turn(Access.SHARED):
        expected = trial.expected_outputs()
        model, arguments, remark = fastest_form(trial, expected)
        torch.cuda.synchronize()
    remarks = [remark] if remark else []

    link.phase("torch.compile")
    torch.backends.cudnn.benchmark = True
    # The workers already fill the cores, so only those that would finish last get more.
    compilers = LARGE_MODEL_COMPILERS if trial.entry.is_large else 1
    inductor_config.compile_threads = compilers
    functions = {}
    if "compile" in args.peers:
        with result.attempt("compile"):
            functions["compile"] = torch_peers.compiled(model, arguments)
    functions["eager"] = model

    link.phase("tuning PyTorch")
    timer = GraphTimer()
    replays, outputs = {}, {}
    with link.turn(Access.EXCLUSIVE):
        for peer, function in functions.items():
            with result.attempt(peer):
                outputs[peer] = timer.warm_up(function, arguments)
        for peer in list(outputs):
            with result.attempt(peer):
                replay, tensors, remark = _capture(timer, functions[peer], arguments, outputs[peer])
                replays[peer], outputs[peer] = replay, trial.to_arrays(tensors)
                remarks += [f"{peer} {remark}"] if remark else []

    # Eager is PyTorch's own FP16, so it sets the limit where FP16 is rough.
    fp16_peer = (lambda: outputs["eager"]) if "eager" in replays else None
    reference = checks.Reference(expected, "fp16", fp16_peer)
    for peer in replays:
        with result.attempt(peer):
            result.errors[peer] = reference.require(outputs[peer]).error
    link.phase("timing")
    with link.turn(Access.ALONE):
        timer.alternate(result, replays, rounds)
    return result, remarks
