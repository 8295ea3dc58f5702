"""What happens when a script asks for a part of TensorRT that is not offered."""

import os
from typing import Any, NoReturn, TypeVar

from .._core import Error

_LAYERS = "export that part to ONNX, or write the network with ingot.Network"
_ADVICE = {
    "num_bindings": "run the script with `python -m ingot.tensorrt --api 8`, or use num_io_tensors",
    "DLA_core": "there is no DLA back end; leave it out",
    "default_device_type": "there is no DLA back end; leave it out",
    "get_plugin_registry": "pass plugins= to ingot.build, or list libraries in INGOT_PLUGINS",
    "Refitter": "build again; ingot.build reuses its timings and kernels",
    "UffParser": "convert the model to ONNX, and use OnnxParser",
    "CaffeParser": "convert the model to ONNX, and use OnnxParser",
}


class NotOffered(Error, AttributeError):
    """`hasattr` takes it as a plain no."""


def refuse(owner: str, name: str) -> NoReturn:
    advice = _ADVICE.get(name, "use ingot.build and ingot.load, as docs/tensorrt.md shows")
    if name.startswith("add_"):
        advice = _LAYERS
    elif name.startswith("IPlugin"):
        advice = "derive from ingot.plugin.Plugin"
    raise NotOffered(f"{owner}.{name} is not offered by Ingot: {advice}")


def is_version_8() -> bool:
    return os.environ.get("INGOT_TENSORRT_API") == "8"


def version() -> str:
    """Clients choose their calls by this. From 11 on they would not ask for FP16 or INT8."""
    return "8.6.1" if is_version_8() else "10.16.0"


Self = TypeVar("Self")


class Offered:
    """Only what a class declares can be read or set, so no setting is ignored in silence."""

    def __getattr__(self, name: str) -> Any:
        refuse(type(self).__name__, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_") and not hasattr(type(self), name):
            refuse(type(self).__name__, name)
        super().__setattr__(name, value)

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass
