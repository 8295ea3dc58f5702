"""The zoo as someone who wants speed from PyTorch would run it."""

import contextlib
import copy
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval
from torchvision.models import ResNet

from bench.models import zoo


def fold_batch_norm(model: nn.Module) -> None:
    """Folds each BatchNorm into the convolution declared just before it, which feeds it."""
    for parent in list(model.modules()):
        children = list(parent.named_children())
        for (conv_name, conv), (norm_name, norm) in itertools.pairwise(children):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                # Some of timm's norms hold the activation too.
                setattr(parent, norm_name, getattr(norm, "act", nn.Identity()))


def channels_last(tensor: Tensor) -> Tensor:
    """Other tensors than batches of pictures or volumes, and their filters, stay as they are."""
    formats = {4: torch.channels_last, 5: torch.channels_last_3d}
    return tensor.contiguous(memory_format=formats.get(tensor.ndim, torch.contiguous_format))


def make_filters_channels_last(model: nn.Module) -> None:
    for module in model.modules():
        if isinstance(module, nn.modules.conv._ConvNd):
            module.weight.data = channels_last(module.weight.data)


class MergedLayer(nn.Module):
    """A BERT layer with one product for Q, K and V, and fused attention."""

    def __init__(self, stock: Any, heads: int) -> None:
        super().__init__()
        attention = stock.attention.self
        parts = [attention.query, attention.key, attention.value]
        self.heads = heads
        self.qkv_weight = nn.Parameter(torch.cat([part.weight for part in parts]))
        self.qkv_bias = nn.Parameter(torch.cat([part.bias for part in parts]))
        self.project = stock.attention.output.dense
        self.attention_norm = stock.attention.output.LayerNorm
        self.expand = stock.intermediate.dense
        self.contract = stock.output.dense
        self.output_norm = stock.output.LayerNorm

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        qkv = functional.linear(x, self.qkv_weight, self.qkv_bias)
        q, k, v = qkv.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4).unbind()
        mixed = functional.scaled_dot_product_attention(q, k, v, attn_mask=mask)
        x = self.attention_norm(x + self.project(mixed.transpose(1, 2).flatten(2)))
        return self.output_norm(x + self.contract(functional.gelu(self.expand(x))))


class MergedEncoder(nn.Module):
    """Computes what zoo.TextModel does, padded rows included."""

    def __init__(self, stock: Any) -> None:
        super().__init__()
        heads = stock.config.num_attention_heads
        self.embeddings = stock.embeddings
        self.layers = nn.ModuleList(MergedLayer(layer, heads) for layer in stock.encoder.layer)
        self.pooler = stock.pooler

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        x = self.embeddings(input_ids=input_ids, token_type_ids=token_type_ids)
        # Additive, since a Boolean mask would be converted again in every layer.
        mask = (1 - attention_mask[:, None, None, :]).to(x.dtype) * torch.finfo(x.dtype).min
        for layer in self.layers:
            x = layer(x, mask)
        return x, self.pooler(x)


def _geometry(conv: Any) -> tuple[Any, ...]:
    return conv.stride, conv.padding, conv.dilation, conv.groups


def _conv_relu(conv: Any, x: Tensor) -> Tensor:
    return torch.cudnn_convolution_relu(x, conv.weight, conv.bias, *_geometry(conv))


class FusedBlock(nn.Module):
    """A residual block with its biases, sum and ReLUs inside cuDNN's convolutions."""

    def __init__(self, folded: Any) -> None:
        super().__init__()
        convs: list[Any] = [m for m in folded.children() if isinstance(m, nn.Conv2d)]
        *inner, self.last = convs
        self.inner = nn.ModuleList(inner)
        self.shortcut = folded.downsample[0] if folded.downsample else None
        # The shortcut's bias would cost a kernel of its own.
        self.bias = nn.Parameter(self.last.bias + (self.shortcut.bias if self.shortcut else 0))

    def forward(self, x: Tensor) -> Tensor:
        residual = x
        if self.shortcut:
            residual = functional.conv2d(x, self.shortcut.weight, None, *_geometry(self.shortcut))
        for conv in self.inner:
            x = _conv_relu(conv, x)
        return torch.cudnn_convolution_add_relu(
            x, self.last.weight, residual, 1.0, self.bias, *_geometry(self.last)
        )


class FusedResNet(nn.Module):
    def __init__(self, folded: ResNet) -> None:
        super().__init__()
        blocks = [*folded.layer1, *folded.layer2, *folded.layer3, *folded.layer4]
        self.stem = folded.conv1
        self.rest = nn.Sequential(
            folded.maxpool, *map(FusedBlock, blocks), folded.avgpool, nn.Flatten(), folded.fc
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.rest(_conv_relu(self.stem, x))


def eager(stock: nn.Module) -> nn.Module:
    """A copy with BatchNorm folded or Q, K and V merged, still in FP32."""
    model = copy.deepcopy(stock)
    if isinstance(model, zoo.TextModel):
        return MergedEncoder(model.encoder).eval()
    fold_batch_norm(model)
    return model


def cudnn_fused(folded: nn.Module) -> nn.Module | None:
    """None where these calls do not apply: they know no activation but a plain ReLU."""
    return FusedResNet(folded).eval() if isinstance(folded, ResNet) else None


class _CompiledError(Exception):
    """Stops the call that triggered compilation before it runs anything."""


def compiled(model: nn.Module, arguments: Sequence[Tensor]) -> Callable[..., Any]:
    """torch.compile in its default mode, compiled now but not yet run.

    The first run is when cuDNN and Triton time their kernels. On a busy GPU they would choose
    badly and keep that choice, so the caller makes that run once the GPU is quiet.
    """
    compiling = True

    def inductor(graph: torch.fx.GraphModule, examples: list[Tensor]) -> Callable[..., Any]:
        run = torch._dynamo.lookup_backend("inductor")(graph, examples)

        def run_unless_compiling(*inputs: Tensor) -> Any:
            if compiling:
                raise _CompiledError
            return run(*inputs)

        return run_unless_compiling

    function = torch.compile(model, backend=inductor, dynamic=False)
    with contextlib.suppress(_CompiledError):
        function(*arguments)
    compiling = False
    return function
