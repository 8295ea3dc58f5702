"""What a model's folder says about chatting: its tokenizer, chat template and stop tokens."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

import jinja2
import jinja2.sandbox
import tokenizers

from .._core import Error

_MODEL_FILES = ("model.onnx", "onnx/model.onnx", "decoder_model_merged.onnx")
_ZERO_WIDTH_SPACE = "\u200b"

Message = Mapping[str, str]


def _settings(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    try:
        settings = json.loads(path.read_bytes())
    except ValueError as error:
        raise Error(f'"{path}" is not valid JSON: {error}') from None
    if not isinstance(settings, dict):
        raise Error(f'"{path}" must hold a JSON object')
    return settings


def _refuse(message: str) -> NoReturn:
    raise Error(f"the chat template refuses the conversation: {message}")


def model_in(folder: Path) -> Path:
    for name in _MODEL_FILES:
        if (folder / name).exists():
            return folder / name
    raise Error(f'"{folder}" has none of {", ".join(_MODEL_FILES)}; name the file with --model')


class ChatFolder:
    def __init__(self, folder: Path) -> None:
        path = folder / "tokenizer.json"
        try:
            self.tokenizer = tokenizers.Tokenizer.from_str(path.read_text("utf-8-sig"))
        except Exception as error:  # The library raises nothing narrower.
            raise Error(f'"{path}" cannot be read: {error}') from error
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()
        settings = _settings(folder / "tokenizer_config.json")
        self._named_tokens = {
            name: token["content"] if isinstance(token, dict) else token
            for name, token in settings.items()
            if name.endswith("_token") and isinstance(token, str | dict)
        }
        self._template = self._read_template(folder, settings)
        self.stop_tokens = self._read_stop_tokens(folder)

    def as_plain_text(self, text: str) -> str:
        """Breaks up the names of special tokens, so that a user's words cannot end their turn."""
        for token in self.tokenizer.get_added_tokens_decoder().values():
            if token.special:
                name = token.content
                text = text.replace(name, name[0] + _ZERO_WIDTH_SPACE + name[1:])
        return text

    def tokens_of(self, messages: Sequence[Message]) -> list[int]:
        """The conversation, up to where the model's answer starts."""
        try:
            text = self._template.render(
                self._named_tokens, messages=messages, add_generation_prompt=True
            )
        except (jinja2.TemplateError, TypeError, ValueError, ArithmeticError) as error:
            raise Error(f"the chat template fails: {error}") from None
        tokens: list[int] = self.tokenizer.encode(text, add_special_tokens=False).ids
        return tokens

    @staticmethod
    def _read_template(folder: Path, settings: Mapping[str, Any]) -> jinja2.Template:
        path = folder / "chat_template.jinja"
        source = path.read_text("utf-8-sig") if path.exists() else settings.get("chat_template")
        if isinstance(source, list):
            source = {entry.get("name"): entry.get("template") for entry in source}.get("default")
        if not isinstance(source, str):
            raise Error(f'"{folder}" has no chat template; chat needs an instruction-tuned model')
        sandbox = jinja2.sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        now = datetime.now().astimezone()
        try:
            return sandbox.from_string(
                source, {"raise_exception": _refuse, "strftime_now": now.strftime}
            )
        except jinja2.TemplateError as error:
            raise Error(f"the chat template cannot be read: {error}") from None

    def _read_stop_tokens(self, folder: Path) -> set[int]:
        stops = {self.tokenizer.token_to_id(self._named_tokens.get("eos_token", ""))}
        for settings in (
            _settings(folder / "generation_config.json"),
            _settings(folder / "genai_config.json").get("model", {}),
        ):
            given = settings.get("eos_token_id")
            stops.update(given if isinstance(given, list) else [given])
        return stops - {None}
