"""Notices when weights that an engine has copied are changed."""

import weakref
from collections.abc import Sequence
from typing import Any

import torch

_SAMPLES_OF_EACH = 4


class WeightWatch:
    """PyTorch counts a tensor's changes, but not those made through `.data` or in inference mode.

    Merging a LoRA often goes that way, so a few elements of each weight are compared as well.
    """

    def __init__(self, weights: Sequence[Any]) -> None:
        self._weights = [weakref.ref(weight) for weight in weights]
        self._marks = self._marks_of(weights)
        self._samples: dict[tuple[Any, Any], list[Any]] = {}
        for weight in weights:
            if weight.numel() > 0:
                self._samples.setdefault((weight.dtype, weight.device), []).append(_sample(weight))
        self._seen = self._read_samples()

    def is_abandoned(self) -> bool:
        return any(weight() is None for weight in self._weights)

    def has_changed(self, weights: Sequence[Any]) -> bool:
        if self.is_abandoned() or self._marks != self._marks_of(weights):
            return True
        return not all(map(torch.equal, self._seen, self._read_samples()))

    @staticmethod
    def _marks_of(weights: Sequence[Any]) -> list[tuple[int, int]]:
        return [(each.data_ptr(), 0 if each.is_inference() else each._version) for each in weights]

    def _read_samples(self) -> list[Any]:
        # As bytes, so that NaN equals itself.
        return [torch.cat(views).view(torch.uint8) for views in self._samples.values()]


def _sample(weight: Any) -> Any:
    """A view of some elements along the diagonal, which lie in different rows and columns."""
    steps = [(size - 1) // (_SAMPLES_OF_EACH - 1) for size in weight.shape]
    stride = sum(step * along for step, along in zip(steps, weight.stride(), strict=True))
    return weight.detach().as_strided([_SAMPLES_OF_EACH], [stride])
