"""TensorRT's Python interface, on Ingot: `import ingot.tensorrt as trt`.

`python -m ingot.tensorrt script.py` runs a script that imports `tensorrt` itself.
"""

import builtins
from typing import Any

from . import _members
from ._builder import Builder
from ._calibrators import (
    IInt8Calibrator,
    IInt8EntropyCalibrator,
    IInt8EntropyCalibrator2,
    IInt8MinMaxCalibrator,
)
from ._config import IBuilderConfig, IHostMemory, IOptimizationProfile, ITimingCache
from ._logger import ILogger, Logger
from ._network import ILayer, INetworkDefinition, ITensor, OnnxParser, ParserError
from ._runtime import ICudaEngine, IExecutionContext, Runtime
from ._types import (
    BuilderFlag,
    CalibrationAlgoType,
    DataType,
    Dims,
    ErrorCode,
    LayerType,
    MemoryPoolType,
    NetworkDefinitionCreationFlag,
    ProfilingVerbosity,
    TensorIOMode,
    nptype,
    volume,
)

__all__ = [
    "Builder",
    "BuilderFlag",
    "CalibrationAlgoType",
    "DataType",
    "Dims",
    "ErrorCode",
    "IBuilderConfig",
    "ICudaEngine",
    "IExecutionContext",
    "IHostMemory",
    "IInt8Calibrator",
    "IInt8EntropyCalibrator",
    "IInt8EntropyCalibrator2",
    "IInt8MinMaxCalibrator",
    "ILayer",
    "ILogger",
    "INetworkDefinition",
    "IOptimizationProfile",
    "ITensor",
    "ITimingCache",
    "LayerType",
    "Logger",
    "MemoryPoolType",
    "NetworkDefinitionCreationFlag",
    "OnnxParser",
    "ParserError",
    "ProfilingVerbosity",
    "Runtime",
    "TensorIOMode",
    "bfloat16",
    "bool",
    "float16",
    "float32",
    "fp8",
    "init_libnvinfer_plugins",
    "int8",
    "int32",
    "int64",
    "nptype",
    "uint8",
    "volume",
]

__version__ = _members.version()

float32, float16, int8, int32, bool, uint8, fp8, bfloat16, int64 = list(DataType)


def init_libnvinfer_plugins(logger: ILogger | None, namespace: str) -> builtins.bool:
    """Ingot's own plugins are always there."""
    return True


def __getattr__(name: str) -> Any:
    _members.refuse("tensorrt", name)
