"""Choosing the next token from its logits."""

import math

import numpy as np

from .. import _arguments
from .._core import Error


class Sampler:
    def __init__(self, temperature: float, top_k: int, top_p: float, seed: int) -> None:
        self._temperature = _arguments.number("temperature", temperature)
        if not 0 <= self._temperature < math.inf:
            _arguments.reject("temperature", temperature, "a finite number, 0 or more")
        self._top_k = _arguments.integer("top_k", top_k, 0)
        self._top_p = _arguments.number("top_p", top_p)
        if not 0 < self._top_p <= 1:
            _arguments.reject("top_p", top_p, "above 0 and at most 1")
        self._random = np.random.default_rng(_arguments.integer("seed", seed, 0, 2**64 - 1))

    def choose(self, logits: np.ndarray) -> int:
        best = int(logits.argmax())
        if not np.isfinite(logits[best]):
            raise Error(f"the model gave the logit {logits[best]}; try a higher precision")
        if self._temperature == 0:
            return best
        tokens = np.arange(len(logits))
        if 0 < self._top_k < len(logits):
            tokens = np.argpartition(-logits, self._top_k)[: self._top_k]
        with np.errstate(over="ignore"):
            weights = np.exp((logits[tokens].astype(np.float64) - logits[best]) / self._temperature)
        if self._top_p < 1:
            order = np.argsort(-weights, kind="stable")
            sums = np.cumsum(weights[order])
            kept = order[: np.searchsorted(sums, self._top_p * sums[-1]) + 1]
            tokens, weights = tokens[kept], weights[kept]
        return int(self._random.choice(tokens, p=weights / weights.sum()))
