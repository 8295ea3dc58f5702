"""Generating tokens with a decoder."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from .. import _arguments
from .._core import Error
from .._engine import Engine
from .decoder import Cache, Decoder
from .sampling import Sampler

# A prompt runs in chunks, because the model gives logits for every position of a run.
_CHUNK_TOKENS = 256


@dataclass(frozen=True)
class _Text:
    """Replaced as a whole, so that a failed run changes nothing."""

    cache: Cache
    cached: int = 0
    # What follows the cached tokens. The last token that was generated waits here.
    waiting: tuple[int, ...] = ()
    # For the token after the cached ones.
    logits: np.ndarray | None = None

    @property
    def length(self) -> int:
        return self.cached + len(self.waiting)


class Generator:
    """Continues one text with a decoder, and keeps its KV cache. It serves one thread at a time.

    Args:
        engine: Has the inputs `input_ids` and `past_key_values.*`, and the outputs `logits` and
            `present.*`. It may also take `attention_mask`, `position_ids` and `use_cache_branch`.
        max_length: The most tokens in the text, prompts included.
    """

    def __init__(self, engine: Engine, max_length: int = 4096) -> None:
        if not isinstance(engine, Engine):
            _arguments.reject("engine", engine, "what ingot.build or ingot.load returns")
        self._max_length = _arguments.integer("max_length", max_length, 1)
        self._decoder = Decoder(engine)
        self._text = _Text(self._decoder.empty_cache)

    def generate(
        self,
        prompt_ids: Iterable[int],
        max_new_tokens: int = 64,
        temperature: float = 0.0,
        top_k: int = 0,
        top_p: float = 1.0,
        seed: int = 0,
        stop_tokens: Iterable[int] = (),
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
        """
        prompt = self._checked_tokens("prompt_ids", prompt_ids)
        stops = set(self._checked_tokens("stop_tokens", stop_tokens))
        count = _arguments.integer("max_new_tokens", max_new_tokens, 0)
        sampler = Sampler(temperature, top_k, top_p, seed)
        text = replace(self._text, waiting=self._text.waiting + prompt)
        if text.length == 0:
            raise Error("the first prompt needs at least one token")
        if text.length > self._max_length:
            raise Error(
                f"a prompt of {len(prompt)} tokens after {self._text.length} earlier ones is past "
                f"max_length, which is {self._max_length}"
            )
        self._text = self._with_all_cached(text)
        count = min(count, self._max_length - text.length)
        return self._tokens_after(self._text, count, sampler, stops)

    def reset(self) -> None:
        """Starts an empty text."""
        self._text = _Text(self._decoder.empty_cache)

    def _checked_tokens(self, subject: str, tokens: object) -> tuple[int, ...]:
        last = (self._decoder.vocabulary_size or _arguments.MOST_INT32) - 1
        return tuple(
            _arguments.integer(f"each of {subject}", token, 0, last)
            for token in _arguments.items(subject, tokens, "a list of tokens")
        )

    def _with_all_cached(self, text: _Text) -> _Text:
        text = replace(text)  # Earlier iterators tell by its identity that the text has moved on.
        while text.waiting:
            chunk, rest = text.waiting[:_CHUNK_TOKENS], text.waiting[_CHUNK_TOKENS:]
            logits, cache = self._decoder.run(chunk, text.cached, text.cache)
            text = _Text(cache, text.cached + len(chunk), rest, logits)
        return text

    def _tokens_after(
        self, text: _Text, count: int, sampler: Sampler, stops: set[int]
    ) -> Iterator[int]:
        for _ in range(count):
            if text is not self._text:
                raise Error("this iterator is outdated by a later call of generate or reset")
            text = self._with_all_cached(text)
            assert text.logits is not None
            token = sampler.choose(text.logits)
            self._text = text = replace(text, waiting=(token,))
            yield token
            if token in stops:
                return
