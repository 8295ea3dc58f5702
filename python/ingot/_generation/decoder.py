"""Finds a decoder's tokens, mask, positions and KV cache by their usual names, and feeds them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._core import Error
from .._engine import Engine, TensorInfo

_PAST, _PRESENT = "past_key_values.", "present."
_LENGTH_AXIS = 2

Cache = Mapping[str, Any]


def _empty_cache(past: TensorInfo, present: TensorInfo) -> np.ndarray:
    """An exporter may leave a size open in the input, which the output then tells."""
    if len(past.shape) != 4 or len(present.shape) != 4 or isinstance(past.shape[_LENGTH_AXIS], int):
        raise Error(f'"{past.name}" must be [batch, heads, past, size], with a dynamic past')

    def size(axis: int) -> int:
        for given in (past.shape[axis], present.shape[axis]):
            if isinstance(given, int):
                return given
        raise Error(f'axis {axis} of "{past.name}" has no fixed size; give it one with shapes')

    return np.zeros((1, size(1), 0, size(3)), past.dtype)


class Decoder:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._inputs = {tensor.name: tensor for tensor in engine.inputs}
        outputs = {tensor.name: tensor for tensor in engine.outputs}
        if "input_ids" not in self._inputs or "logits" not in outputs:
            raise Error('a decoder needs the input "input_ids" and the output "logits"')
        self._present_of = {
            name: _PRESENT + name.removeprefix(_PAST)
            for name in self._inputs
            if name.startswith(_PAST)
        }
        if not self._present_of:
            raise Error(f"the model has no inputs {_PAST}*; export it with its KV cache")
        known = {*self._present_of, *self._token_inputs([0], 0)}
        if unknown := [name for name in self._inputs if name not in known]:
            raise Error(f"a Generator does not know what to give the inputs {unknown}")
        if missing := [name for name in self._present_of.values() if name not in outputs]:
            raise Error(f'the model has no output "{missing[0]}" for its KV cache')
        self.empty_cache: Cache = {
            past: _empty_cache(self._inputs[past], outputs[present])
            for past, present in self._present_of.items()
        }
        words = outputs["logits"].shape[-1]
        self.vocabulary_size = words if isinstance(words, int) else None

    def run(self, tokens: Sequence[int], cached: int, cache: Cache) -> tuple[np.ndarray, Cache]:
        """The logits after the last token, and a longer cache, which stays on the device."""
        given = self._token_inputs(tokens, cached)
        feed = {name: array for name, array in given.items() if name in self._inputs}
        outputs = self._engine.run({**feed, **cache}, on_device=self._engine.device != "cpu")
        logits = np.asarray(outputs["logits"])
        last = logits.reshape(-1, logits.shape[-1])[-1].astype(np.float32)
        return last, {past: outputs[present] for past, present in self._present_of.items()}

    @staticmethod
    def _token_inputs(tokens: Sequence[int], cached: int) -> dict[str, np.ndarray]:
        total = cached + len(tokens)
        return {
            "input_ids": np.array([tokens], np.int64),
            "attention_mask": np.ones((1, total), np.int64),
            "position_ids": np.arange(cached, total, dtype=np.int64)[None],
            "use_cache_branch": np.array([cached > 0]),
        }
