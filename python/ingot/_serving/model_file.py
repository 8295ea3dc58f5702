"""The file that a served model comes from, and whether it has changed since it was opened."""

import os
from collections.abc import Sequence
from pathlib import Path

from .. import _core
from .._build import build, load
from .._engine import Engine
from .settings import check_servable

_Stamp = tuple[int, int, int]


class ModelFile:
    def __init__(
        self, name: str, path: Path, device: str, threads: int | None, plugins: Sequence[str]
    ) -> None:
        self.name = name
        self.path = path
        self._device = device
        self._threads = threads
        self._plugins = plugins
        self._opened: _Stamp | None = None
        self._last_seen: _Stamp | None = None

    def open(self) -> Engine:
        self._opened = self._stamp()
        open_file = load if _core.is_engine_file(os.fsencode(self.path)) else build
        engine = open_file(self.path, self._device, threads=self._threads, plugins=self._plugins)
        check_servable(self.name, engine)
        return engine

    def has_new_content(self) -> bool:
        """A file that has changed since the last call may still be being written, and must wait."""
        earlier, self._last_seen = self._last_seen, self._stamp()
        return self._last_seen == earlier and self._last_seen not in (None, self._opened)

    def _stamp(self) -> _Stamp | None:
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_ctime_ns
