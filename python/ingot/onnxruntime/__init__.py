"""Ingot inside ONNX Runtime, or in its place.

`register` adds Ingot's execution provider to ONNX Runtime. `python -m ingot.onnxruntime script.py`
runs a script's sessions on Ingot alone.
"""

from pathlib import Path

from .. import _core

__all__ = ["register"]

_PROVIDER = "IngotExecutionProvider"


def register() -> None:
    """Lets ONNX Runtime's sessions ask for "IngotExecutionProvider". It may be called again."""
    import onnxruntime

    if any(device.ep_name == _PROVIDER for device in onnxruntime.get_ep_devices()):
        return
    library = Path(_core.__file__).with_name("libingot-onnxruntime.so")
    if not library.exists():
        raise _core.Error(
            "this Ingot was built without ONNX Runtime's headers, and so has no execution provider"
        )
    onnxruntime.register_execution_provider_library(_PROVIDER, str(library))
