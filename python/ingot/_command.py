"""An installed package's `ingot`: the native program beside this file, `serve` and `chat`."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    if sys.argv[1:2] == ["serve"]:
        from ._serving.command import serve_command

        sys.exit(serve_command(sys.argv[2:]))
    if sys.argv[1:2] == ["chat"]:
        from ._generation.command import chat_command

        sys.exit(chat_command(sys.argv[2:]))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would pass that on.
    os.execv(Path(__file__).with_name("ingot"), ["ingot", *sys.argv[1:]])


def trtexec() -> None:
    sys.argv.insert(1, "trtexec")
    main()
