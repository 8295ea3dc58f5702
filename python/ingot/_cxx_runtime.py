"""Loads a conda environment's C++ runtime before the extension module can load the system's.

A process has room for one libstdc++. If that is the system's, packages which need the newer one of
their environment can no longer be imported.
"""

import ctypes
import os
import sys
from collections.abc import Iterable
from pathlib import Path

_PREFIX = "libstdc++.so.6.0."


def _releases(folders: Iterable[Path]) -> dict[int, Path]:
    paths = (path for folder in folders for path in folder.glob(f"{_PREFIX}*"))
    return {int(path.suffix[1:]): path for path in paths if path.suffix[1:].isdigit()}


def newer_runtime(environment: Iterable[Path], system: Iterable[Path]) -> Path | None:
    """The environment's, unless it is older than the system's, which Ingot may need."""
    own = _releases(environment)
    return own[max(own)] if own and max(own) >= max(_releases(system), default=0) else None


def _load() -> None:
    environment = {Path(prefix, "lib") for prefix in (sys.prefix, sys.base_prefix)}
    system = [Path("/usr/lib64"), Path("/usr/lib"), *Path("/usr/lib").glob("*-linux-gnu")]
    if runtime := newer_runtime(environment, system):
        # It may be loaded already, under its short name, and a second copy must not be.
        try:
            ctypes.CDLL("libstdc++.so.6", os.RTLD_NOLOAD)
        except OSError:
            ctypes.CDLL(str(runtime))


if sys.platform == "linux":
    _load()
