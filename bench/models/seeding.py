"""Gives any network seeded weights that keep activations near 1 and let every layer matter."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize
from torch.utils._python_dispatch import TorchDispatchMode

# Large tensors repeat this many random numbers. Being prime, it lines up with no row.
PERIOD = 1_000_003
CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)
TRANSPOSED_CONVOLUTIONS = (nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)
BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)


class SkipInitialisation(TorchDispatchMode):
    """Makes large random tensors zero. Drawing them is most of a constructor's time."""

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        aten = torch.ops.aten
        draws = op.overloadpacket in (aten.normal_, aten.uniform_, aten.erfinv_)
        if draws and args[0].ndim > 1 and args[0].numel() > 4096:
            return args[0].zero_()
        return op(*args, **(kwargs or {}))


@functools.cache
def _noise() -> Tensor:
    return torch.randn(PERIOD, generator=torch.Generator().manual_seed(0)).repeat(2)


def _fill_normal(tensor: Tensor, deviation: float) -> None:
    start = int(torch.randint(PERIOD, ()))
    period = _noise()[start : start + min(PERIOD, tensor.numel())] * deviation
    tensor.data = tensor.data.contiguous()
    for part in tensor.data.view(-1).split(PERIOD):
        part.copy_(period[: part.numel()])


def _fan_in(module: nn.Module, weight: Tensor) -> float:
    if isinstance(module, TRANSPOSED_CONVOLUTIONS):
        taps = math.prod(module.kernel_size) / math.prod(module.stride)
        return module.in_channels / module.groups * taps
    if type(module).__name__ == "Conv1D":  # The linear layer of GPT-2, whose weight is transposed.
        return weight.shape[0]
    return weight[0].numel()


def _seed_parameter(module: nn.Module, name: str, parameter: Tensor, gain: float) -> None:
    is_layer = isinstance(module, (nn.Linear, *CONVOLUTIONS, *TRANSPOSED_CONVOLUTIONS))
    is_matrix = parameter.ndim > 1 and (is_layer or parameter.shape[0] > 1)
    if isinstance(module, nn.Embedding):  # The narrow ones are mostly biases for attention.
        _fill_normal(parameter, 0.5 if module.embedding_dim <= 64 else 0.05)
    elif "weight" in name and is_matrix:
        _fill_normal(parameter, gain / math.sqrt(_fan_in(module, parameter)))
    elif "bias" in name and parameter.ndim == 1:
        _fill_normal(parameter, 0.1)
    elif parameter.abs().max() > 0.01 and parameter.min() == parameter.max():
        parameter *= torch.empty_like(parameter).uniform_(0.75, 1.25)
    elif any(word in name for word in ("weight", "gamma", "gain", "layer_scale", "lambda")):
        parameter.uniform_(0.25, 0.75)  # A scale that starts at zero would switch its branch off.
    elif parameter.abs().max() < 0.1:
        _fill_normal(parameter, 0.1)


def seed_weights(model: nn.Module, gain: float) -> None:
    """Also folds weight normalisation away, as one does before exporting."""
    for module in list(model.modules()):
        if parametrize.is_parametrized(module, "weight"):
            with torch.enable_grad():  # Or the weight would become a buffer.
                parametrize.remove_parametrizations(module, "weight")
        elif hasattr(module, "weight_g"):
            nn.utils.remove_weight_norm(module)
    for module in model.modules():
        for name, parameter in module.named_parameters(recurse=False):
            if parameter.is_floating_point() and parameter.numel():
                _seed_parameter(module, name, parameter, gain)


def _calibrate(norm: nn.Module, inputs: tuple[Tensor, ...]) -> None:
    channels = inputs[0].transpose(0, 1).flatten(1)
    # Taking off much of the mean makes a deep random network unstable on other inputs.
    norm.running_mean.copy_(0.1 * channels.mean(1))
    variance = (channels - norm.running_mean[:, None]).square().mean()
    norm.running_var.uniform_(0.75, 1.25).mul_(variance)


def calibrate_batch_norms(model: nn.Module, sample: Sequence[Tensor]) -> None:
    """Draws BatchNorm's statistics from one sample, so that activations keep their size."""
    norms = [module for module in model.modules() if isinstance(module, BATCH_NORMS)]
    hooks = [norm.register_forward_pre_hook(_calibrate) for norm in norms]
    if hooks:
        model(*sample)
    for hook in hooks:
        hook.remove()
