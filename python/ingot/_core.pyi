from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

_Shape: TypeAlias = Sequence[int]
_Input: TypeAlias = tuple[str, int, _Shape, int, bool]
_Outputs: TypeAlias = dict[str, tuple[list[int], np.ndarray]]
_Tensor: TypeAlias = tuple[str, str, list[int | str]]

class Error(Exception): ...

class Context:
    def set_inputs(self, inputs: Sequence[_Input], /) -> None: ...
    def enqueue(self, stream: int | None) -> None: ...
    def synchronize(self) -> None: ...
    def outputs(self) -> _Outputs: ...
    def profile(self, runs: int, /) -> list[dict[str, Any]]: ...

class Engine:
    def inputs(self) -> list[_Tensor]: ...
    def outputs(self) -> list[_Tensor]: ...
    def device(self) -> str: ...
    def inspect(self) -> str: ...
    def create_context(self) -> Context: ...
    def run(self, inputs: Sequence[_Input], /) -> _Outputs: ...
    def save(self, path: bytes, /) -> None: ...

class BuildOptions:
    device: str
    precision: str
    opt_level: int
    threads: int
    cache: bool
    arch: str
    vendor_kernels: bool
    time_budget_seconds: float | None
    disabled_rewrites: list[str]

def build(
    model: bytes,
    is_path: bool,
    options: BuildOptions,
    shapes: dict[str, tuple[_Shape, _Shape, _Shape]],
    progress: Callable[[str, int, int], None],
    /,
) -> Engine: ...
def add_plan(
    engine: bytes, options: BuildOptions, progress: Callable[[str, int, int], None], /
) -> Engine: ...
def load(
    engine: bytes,
    is_path: bool,
    device: str,
    threads: int,
    strict: bool,
    ignore_stored_code: bool,
    /,
) -> Engine: ...
def version() -> str: ...
