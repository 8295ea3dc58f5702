"""The `ingot` command of an installed package, which is a native program beside this file."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would pass that on.
    os.execv(Path(__file__).with_name("ingot"), ["ingot", *sys.argv[1:]])
