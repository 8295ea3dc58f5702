"""What a model or an engine may ask of the process."""

from . import _arguments, _core
from ._core import Error

_NAMES = ("nodes", "rank", "nesting", "tensor_bytes", "folding_bytes", "loop_trips")


def limits(**changes: int) -> dict[str, int]:
    """Sets the limits that are named, for the whole process, and returns all of them.

    They are `nodes`, `rank`, `nesting`, `tensor_bytes`, `folding_bytes` and `loop_trips`.
    """
    values = dict(zip(_NAMES, _core.limits(), strict=True))
    for name, value in changes.items():
        if name not in values:
            raise Error(f"there is no limit called {name}; there are {', '.join(_NAMES)}")
        values[name] = _arguments.integer(name, value, 0, _arguments.MOST_INT64)
    _core.set_limits(list(values.values()))
    return values
