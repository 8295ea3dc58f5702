"""`ingot chat`."""

import argparse
import importlib.metadata
import importlib.util
import logging
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from .. import _arguments, _core
from .._build import build, load
from .._core import Error
from .._engine import Engine
from .generator import Generator

if TYPE_CHECKING:
    from .chat import Chat

# A terminal would obey these. Tabs and line feeds are not among them.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("ingot chat", description="Chat with a language model.")
    add = parser.add_argument
    add("folder", type=Path, metavar="FOLDER", help="holds the ONNX model and tokenizer.json")
    add("--prompt", help="answer this and end (default: answer each line of stdin)")
    add("--system", help="a system message (default: the template's own)")
    add("--model", type=Path, help="an ONNX model or an engine (default: the folder's model)")
    add("--device", default="auto", help="auto (default), cpu or cuda")
    add("--precision", help="as for ingot build")
    add("--weights", help="int4 or int8, as for ingot build")
    add("--threads", type=int, help="(default: all usable cores)")
    add("--max-length", type=int, default=4096, help="of the whole chat (default: %(default)s)")
    add("--max-new-tokens", type=int, default=512, help="of an answer (default: %(default)s)")
    add("--temperature", type=float, default=0, help="0 (default) takes the likeliest token")
    add("--top-k", type=int, default=0, help="sample among this many tokens (default: all)")
    add("--top-p", type=float, default=1, help="or this share of the probability (default: 1)")
    add("--seed", type=int, default=0, help="(default: %(default)s)")
    return parser


def _open_engine(path: Path, options: argparse.Namespace) -> Engine:
    if not _core.is_engine_file(os.fsencode(path)):
        precision = options.precision or "fp32"
        return build(
            path, options.device, precision, threads=options.threads, weights=options.weights
        )
    if options.precision or options.weights:
        raise Error(f'--precision and --weights need an ONNX model, but "{path}" is an engine')
    return load(path, options.device, options.threads)


def _open_chat(options: argparse.Namespace) -> "Chat":
    if not all(map(importlib.util.find_spec, ("jinja2", "tokenizers"))):
        raise Error("chat needs tokenizers and Jinja: pip install 'ingot-engine[chat]'")
    if not importlib.metadata.version("tokenizers").startswith("0."):
        raise Error("chat needs tokenizers below version 1: pip install 'ingot-engine[chat]'")
    from .chat import Chat
    from .chat_folder import ChatFolder, model_in

    folder = ChatFolder(options.folder)
    engine = _open_engine(options.model or model_in(options.folder), options)
    return Chat(folder, Generator(engine, options.max_length), options.system)


def _prompts(options: argparse.Namespace) -> Iterator[str]:
    if options.prompt is not None:
        yield options.prompt
        return
    while True:
        if sys.stdin.isatty():
            print("> ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            return
        if line.strip():
            yield line.strip()


def _print_answer(chat: "Chat", prompt: str, options: argparse.Namespace) -> None:
    names = ("max_new_tokens", "temperature", "top_k", "top_p", "seed")
    sampling = {name: getattr(options, name) for name in names}
    for piece in chat.answer(_arguments.text("a prompt", prompt), **sampling):
        print(_CONTROL_CHARACTERS.sub("", piece), end="", flush=True)
    print(flush=True)
    if chat.is_cut_short:
        logging.getLogger("ingot").warning("the answer reached --max-new-tokens or --max-length")


def chat_command(words: Sequence[str]) -> int:
    options = _parser().parse_args(words)
    logging.basicConfig(format="ingot: %(message)s")
    status = 0
    try:
        chat = _open_chat(options)
        for prompt in _prompts(options):
            try:
                _print_answer(chat, prompt, options)
            except Error as error:
                print(f"ingot: error: {error}", file=sys.stderr)
                status = 1
    except KeyboardInterrupt:
        pass
    except (Error, OSError, UnicodeError) as error:
        print(f"ingot: error: {error}", file=sys.stderr)
        return 1
    return status
