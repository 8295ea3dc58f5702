"""The `ingot` command of an installed package: a native program beside this file, and `serve`."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    if sys.argv[1:2] == ["serve"]:
        from .ray._command import serve_command

        sys.exit(serve_command(sys.argv[2:]))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would pass that on.
    os.execv(Path(__file__).with_name("ingot"), ["ingot", *sys.argv[1:]])


def trtexec() -> None:
    sys.argv.insert(1, "trtexec")
    main()
