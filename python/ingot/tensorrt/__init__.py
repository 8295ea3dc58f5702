"""TensorRT's Python interface, on Ingot: `import ingot.tensorrt as trt`.

`python -m ingot.tensorrt script.py` runs a script that imports `tensorrt` itself.
"""

import builtins
from typing import Any

from . import _members, _types
from ._builder import Builder
from ._calibrators import (
    IInt8Calibrator,
    IInt8EntropyCalibrator,
    IInt8EntropyCalibrator2,
    IInt8MinMaxCalibrator,
)
from ._config import IBuilderConfig, IHostMemory, IOptimizationProfile, ITimingCache
from ._context import IExecutionContext, IOutputAllocator, IProfiler, Profiler
from ._layer_types import (
    ActivationType,
    ElementWiseOperation,
    FillOperation,
    GatherMode,
    InterpolationMode,
    MatrixOperation,
    PaddingMode,
    PoolingType,
    ReduceOperation,
    ResizeCoordinateTransformation,
    ResizeRoundMode,
    ResizeSelector,
    SampleMode,
    ScaleMode,
    ScatterMode,
    TopKOperation,
    UnaryOperation,
    Weights,
)
from ._layers import ILayer
from ._logger import ILogger, Logger
from ._network import INetworkDefinition
from ._parser import OnnxParser, ParserError
from ._runtime import EngineInspector, ICudaEngine, Runtime
from ._tensor import ITensor
from ._types import (
    BuilderFlag,
    CalibrationAlgoType,
    DataType,
    DeviceType,
    Dims,
    DimsHW,
    ErrorCode,
    ExecutionContextAllocationStrategy,
    LayerInformationFormat,
    LayerType,
    MemoryPoolType,
    NetworkDefinitionCreationFlag,
    OnnxParserFlag,
    ProfilingVerbosity,
    TensorFormat,
    TensorIOMode,
    TensorLocation,
    nptype,
    volume,
)

__all__ = [
    "ActivationType",
    "Builder",
    "BuilderFlag",
    "CalibrationAlgoType",
    "DataType",
    "DeviceType",
    "Dims",
    "Dims2",
    "Dims3",
    "Dims4",
    "DimsHW",
    "ElementWiseOperation",
    "EngineInspector",
    "ErrorCode",
    "ExecutionContextAllocationStrategy",
    "FillOperation",
    "GatherMode",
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
    "IOutputAllocator",
    "IProfiler",
    "ITensor",
    "ITimingCache",
    "InterpolationMode",
    "LayerInformationFormat",
    "LayerType",
    "Logger",
    "MatrixOperation",
    "MemoryPoolType",
    "NetworkDefinitionCreationFlag",
    "OnnxParser",
    "OnnxParserFlag",
    "PaddingMode",
    "ParserError",
    "Permutation",
    "PoolingType",
    "Profiler",
    "ProfilingVerbosity",
    "ReduceOperation",
    "ResizeCoordinateTransformation",
    "ResizeMode",
    "ResizeRoundMode",
    "ResizeSelector",
    "Runtime",
    "SampleMode",
    "ScaleMode",
    "ScatterMode",
    "SliceMode",
    "TensorFormat",
    "TensorIOMode",
    "TensorLocation",
    "TopKOperation",
    "UnaryOperation",
    "Weights",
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
Dims2 = Dims3 = Dims4 = _types.ListedDims
Permutation = Dims
ResizeMode, SliceMode = InterpolationMode, SampleMode


def init_libnvinfer_plugins(logger: ILogger | None, namespace: str) -> builtins.bool:
    """Ingot's own plugins are always there."""
    return True


def __getattr__(name: str) -> Any:
    _members.refuse("tensorrt", name)
