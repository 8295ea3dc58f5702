"""A conversation, which reuses the KV cache from turn to turn."""

from collections.abc import Iterator
from typing import Any

from tokenizers.decoders import DecodeStream

from .chat_folder import ChatFolder, Message
from .generator import Generator


class Chat:
    def __init__(self, folder: ChatFolder, generator: Generator, system: str | None) -> None:
        self._folder = folder
        self._generator = generator
        self._messages: list[Message] = [{"role": "system", "content": system}] if system else []
        # The generator's text.
        self._tokens: list[int] = []
        self.is_cut_short = False

    def answer(self, prompt: str, **sampling: Any) -> Iterator[str]:
        """Yields pieces of text. After an `Error`, the conversation goes on without this turn."""
        folder = self._folder
        messages = [*self._messages, {"role": "user", "content": folder.as_plain_text(prompt)}]
        tokens = folder.tokens_of(messages)
        # A template may rewrite earlier turns, and text may not split as it was generated.
        if tokens[: len(self._tokens)] != self._tokens:
            self._generator.reset()
            self._tokens = []
        new_tokens = self._generator.generate(
            tokens[len(self._tokens) :], stop_tokens=folder.stop_tokens, **sampling
        )
        self._tokens = tokens
        self.is_cut_short = True
        stream, pieces = DecodeStream(skip_special_tokens=True), []
        for token in new_tokens:
            self._tokens.append(token)
            if token in folder.stop_tokens:
                self.is_cut_short = False
            elif piece := stream.step(folder.tokenizer, token):
                pieces.append(piece)
                yield piece
        self._messages = [*messages, {"role": "assistant", "content": "".join(pieces)}]
