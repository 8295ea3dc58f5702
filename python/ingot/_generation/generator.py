"""Generating tokens with a decoder."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from .. import _arguments, _core
from .._core import Error
from .._engine import Engine
from .._feed import Feed


def _tokens(subject: str, tokens: object) -> list[int]:
    most = _arguments.MOST_INT32
    return [
        _arguments.integer(f"each of {subject}", token, 0, most)
        for token in _arguments.items(subject, tokens, "a list of tokens")
    ]


def _options(
    max_new_tokens: int,
    temperature: float,
    top_k: int,
    top_p: float,
    seed: int,
    stop_tokens: Iterable[int],
    banned_tokens: Iterable[int],
) -> _core.GenerationOptions:
    return _core.GenerationOptions(
        _arguments.integer("max_new_tokens", max_new_tokens, 0),
        _arguments.number("temperature", temperature),
        _arguments.integer("top_k", top_k, 0),
        _arguments.number("top_p", top_p),
        _arguments.integer("seed", seed, 0, 2**64 - 1),
        _tokens("stop_tokens", stop_tokens),
        _tokens("banned_tokens", banned_tokens),
    )


class Generator:
    """Continues one text with a decoder, and keeps its KV cache. Threads that share one take turns.

    Args:
        engine: Has the inputs `input_ids` and `past_key_values.*`, and the outputs `logits` and
            `present.*`. It may also take `attention_mask`, `position_ids`, `cache_position` and
            `use_cache_branch`. Its other inputs are given to `reset`.
        max_length: The most tokens in the text, prompts included.
    """

    def __init__(self, engine: Engine, max_length: int = 4096) -> None:
        if not isinstance(engine, Engine):
            _arguments.reject("engine", engine, "what ingot.build or ingot.load returns")
        self._core = _core.Generator(engine._core, _arguments.integer("max_length", max_length, 1))
        self._input_types = engine._input_types
        self._lock = threading.Lock()
        # It counts the calls that outdate earlier iterators.
        self._turn = 0

    def generate(
        self,
        prompt_ids: Iterable[int],
        max_new_tokens: int = 64,
        temperature: float = 0.0,
        top_k: int = 0,
        top_p: float = 1.0,
        seed: int = 0,
        stop_tokens: Iterable[int] = (),
        *,
        banned_tokens: Iterable[int] = (),
    ) -> Iterator[int]:
        """Adds a prompt to the text, and returns an iterator that computes the tokens after it.

        Each token that is taken joins the text, which the next call continues. If this call raises
        `Error`, the text is as it was.

        Args:
            prompt_ids: Token numbers. They may be empty if the text is not.
            max_new_tokens: The iterator ends after this many, or when the text has `max_length`.
            temperature: 0 takes the likeliest token. Higher values sample more evenly.
            top_k: Samples among this many of the likeliest tokens. 0 means all.
            top_p: Then samples among the fewest tokens that have this share of the probability.
            seed: The same seed and text give the same tokens.
            stop_tokens: The iterator ends after it has given one of these.
            banned_tokens: These are never chosen.
        """
        prompt = _tokens("prompt_ids", prompt_ids)
        options = _options(
            max_new_tokens, temperature, top_k, top_p, seed, stop_tokens, banned_tokens
        )
        with self._lock:
            self._core.start(prompt, options)
            self._turn += 1
            return self._tokens_of(self._turn)

    def generate_batch(
        self,
        prompts: Iterable[Iterable[int]],
        max_new_tokens: int = 64,
        temperature: float = 0.0,
        top_k: int = 0,
        top_p: float = 1.0,
        seed: int = 0,
        stop_tokens: Iterable[int] = (),
        *,
        banned_tokens: Iterable[int] = (),
    ) -> list[list[int]]:
        """Continues several prompts at once, each as if it were the whole text.

        Returns the new tokens of each. The options are those of `generate`. The generator's own
        text stays as it is, but has to be run again if it is continued.
        """
        rows = [_tokens("a prompt", row) for row in _arguments.items("prompts", prompts, "a list")]
        options = _options(
            max_new_tokens, temperature, top_k, top_p, seed, stop_tokens, banned_tokens
        )
        with self._lock:
            return self._core.generate_batch(rows, options)

    def reset(self, inputs: Mapping[str, Any] | None = None) -> None:
        """Starts an empty text.

        Args:
            inputs: The engine's other inputs, such as an encoder's output, as arrays on the host.
                They are copied, and serve the whole text.
        """
        feed = Feed({} if inputs is None else inputs, self._input_types, lambda: 0)
        with self._lock:
            self._core.reset(feed.raw)
            self._turn += 1

    def _tokens_of(self, turn: int) -> Iterator[int]:
        while True:
            with self._lock:
                if turn != self._turn:
                    raise Error("this iterator is outdated by a later call of generate or reset")
                token = self._core.next()
            if token is None:
                return
            yield token
