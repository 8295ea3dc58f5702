"""Compiles ONNX models into engines, and runs them on the GPU or the CPU.

engine = ingot.build("model.onnx")
outputs = engine.run({"input": x})
engine.save("model.engine")
engine = ingot.load("model.engine")

Messages go to the logger called "ingot".
"""

from . import _core, backend
from ._build import add_plan, build, load
from ._core import Error
from ._engine import Context, Engine, TensorInfo
from ._exchange import DeviceArray

__all__ = [
    "Context",
    "DeviceArray",
    "Engine",
    "Error",
    "TensorInfo",
    "add_plan",
    "backend",
    "build",
    "load",
]
__version__: str = _core.version()
