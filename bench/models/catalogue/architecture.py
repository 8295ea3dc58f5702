"""One entry of the catalogue: how to make a network, and the inputs that it is measured on."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from bench.harness.common import Arrays
from bench.models import seeding

# "shallow" has the real widths and inputs, but few layers. "reduced" has small inputs too.
Form = Literal["full", "shallow", "reduced"]
FORMS: list[Form] = ["full", "shallow", "reduced"]


@dataclass(frozen=True)
class Input:
    """A string in the shape names one of the architecture's sizes."""

    shape: tuple[int | str, ...]
    # Reals are normal. Indices are below `bound`. A mask is 1 up to each row's own length.
    kind: Literal["real", "index", "mask"] = "real"
    bound: int = 0

    def shape_at(self, sizes: Mapping[str, int]) -> tuple[int, ...]:
        return tuple(sizes[size] if isinstance(size, str) else size for size in self.shape)

    def sample(self, sizes: Mapping[str, int], random: np.random.Generator) -> np.ndarray:
        shape = self.shape_at(sizes)
        if self.kind == "index":
            return random.integers(0, self.bound, shape, dtype=np.int64)
        if self.kind == "mask":
            rows, length = shape
            lengths = random.integers(length // 2, length, (rows, 1))
            lengths[-1] = length
            return (np.arange(length) < lengths).astype(np.int64)
        return random.standard_normal(shape, dtype=np.float32)


class Call(nn.Module):
    """A network with positional arguments and a tuple result, as the exporters want."""

    def __init__(self, network: nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.network = network
        self.call = call

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        result = self.call(self.network, *inputs)
        return (result,) if isinstance(result, Tensor) else tuple(result)


@dataclass(frozen=True)
class Architecture:
    name: str
    # Takes `settings` as keywords.
    make: Callable[..., nn.Module]
    inputs: Mapping[str, Input]
    sizes: Mapping[str, int]
    settings: Mapping[str, Any] = field(default_factory=dict)
    # The settings that differ in the shallow form, and the sizes that differ in the reduced one.
    shallow: Mapping[str, Any] = field(default_factory=dict)
    small: Mapping[str, int] = field(default_factory=dict)
    # The sizes that users leave open when they export it.
    dynamic: Sequence[str] = ("batch",)
    exporter: Literal["torchscript", "dynamo"] = "torchscript"
    call: Callable[..., Any] = lambda network, *inputs: network(*inputs)
    output_count: int = 1
    # The RMS of a layer's output over that of its input.
    gain: float = 1.0
    # Slow to export or to compile, so it is started first.
    is_large: bool = False

    def sizes_of(self, form: Form) -> dict[str, int]:
        return {**self.sizes, **({"batch": 1, **self.small} if form == "reduced" else {})}

    def sample_inputs(self, sizes: Mapping[str, int], seed: int = 0) -> Arrays:
        random = np.random.default_rng(seed)
        return {name: given.sample(sizes, random) for name, given in self.inputs.items()}

    def output_names(self) -> list[str]:
        return [f"output_{i}" for i in range(self.output_count)]

    def dynamic_axes(self) -> dict[str, dict[int, str]]:
        return {
            name: {axis: str(size) for axis, size in enumerate(given.shape) if size in self.dynamic}
            for name, given in self.inputs.items()
        }

    def build(self, form: Form) -> nn.Module:
        """The network in FP32, for inference. Every process gets the same weights."""
        settings = {**self.settings, **({} if form == "full" else self.shallow)}
        sample = self.sample_inputs({**self.sizes_of(form), "batch": 1}, seed=1)
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            torch.default_generator.manual_seed(0)
            with seeding.SkipInitialisation():
                model = Call(self.make(**settings), self.call).eval()
            seeding.seed_weights(model, self.gain)
            seeding.calibrate_batch_norms(model, [torch.from_numpy(x) for x in sample.values()])
        return model.requires_grad_(False)

    def but(self, **changes: Any) -> "Architecture":
        return dataclasses.replace(self, **changes)
