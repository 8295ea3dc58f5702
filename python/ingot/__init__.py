"""Compiles ONNX models into engines, and runs them on the GPU or the CPU.

engine = ingot.build("model.onnx")
outputs = engine.run({"input": x})
engine.save("model.engine")
engine = ingot.load("model.engine")

Messages go to the logger called "ingot".
"""

from . import _cxx_runtime  # noqa: F401  It must come before the extension module.

# isort: split
from . import _core, backend, plugin
from ._build import add_plan, build, load
from ._calibration import Calibration
from ._core import Error
from ._engine import Context, Engine, TensorInfo
from ._exchange import DeviceArray
from ._generation.generator import Generator
from ._limits import limits
from ._network import Network, Value, read_darknet
from ._session import InferenceSession

__all__ = [
    "Calibration",
    "Context",
    "DeviceArray",
    "Engine",
    "Error",
    "Generator",
    "InferenceSession",
    "Network",
    "TensorInfo",
    "Value",
    "add_plan",
    "backend",
    "build",
    "limits",
    "load",
    "plugin",
    "read_darknet",
]
__version__: str = _core.version()
