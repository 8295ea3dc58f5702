"""TensorRT's enumerations and small value types."""

import builtins
import enum
import math
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from .._arrays import ONNX_TYPES
from .._core import Error
from ._members import refuse


class _Members(enum.EnumMeta):
    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return cls.__members__[name] if name in cls.__members__ else refuse(cls.__name__, name)


class Enum(enum.IntEnum, metaclass=_Members):
    def __str__(self) -> str:
        return f"{type(self).__name__}.{self.name}"

    def __bool__(self) -> builtins.bool:
        """Scripts write `dtype or default`, and TensorRT's members are all true."""
        return True


class DataType(Enum):
    FLOAT = 0
    HALF = 1
    INT8 = 2
    INT32 = 3
    BOOL = 4
    UINT8 = 5
    FP8 = 6
    BF16 = 7
    INT64 = 8

    @property
    def itemsize(self) -> int:
        return (4, 2, 1, 4, 1, 1, 1, 2, 8)[self]


# In the order of DataType.
_TYPE_NAMES = (
    "float32",
    "float16",
    "int8",
    "int32",
    "bool",
    "uint8",
    "float8_e4m3fn",
    "bfloat16",
    "int64",
)


def type_name(data_type: DataType) -> str:
    return _TYPE_NAMES[data_type]


def type_number(data_type: DataType) -> int:
    return ONNX_TYPES[type_name(DataType(data_type))]


def data_type_named(name: str) -> DataType:
    if name not in _TYPE_NAMES:
        raise Error(f"TensorRT has no type for {name}; use ingot.Engine.run")
    return DataType(_TYPE_NAMES.index(name))


def nptype(trt_type: DataType) -> type[np.generic]:
    if trt_type in (DataType.FP8, DataType.BF16):
        raise TypeError(f"NumPy has no type for {trt_type}")
    return np.dtype(type_name(trt_type)).type


class Dims(tuple[int, ...]):
    def __new__(cls, shape: Iterable[int] = ()) -> "Dims":
        return super().__new__(cls, map(int, shape))

    def __eq__(self, other: object) -> builtins.bool:
        return isinstance(other, tuple | list) and tuple(self) == tuple(other)

    def __ne__(self, other: object) -> builtins.bool:
        return not self == other

    __hash__ = tuple.__hash__

    @property
    def nbDims(self) -> int:
        return len(self)


class InvalidDims(Dims):
    """What an unknown tensor's shape is."""

    @property
    def nbDims(self) -> int:
        return -1

    def __len__(self) -> int:
        raise ValueError("the shape is invalid: there is no such tensor")


class ListedDims(Dims):
    """Dims2, Dims3 and Dims4 take their sizes one by one, or as a list."""

    def __new__(cls, *sizes: Any) -> Any:
        return super().__new__(cls, sizes[0] if len(sizes) == 1 else sizes)


class DimsHW(ListedDims):
    h = property(lambda self: self[0])
    w = property(lambda self: self[1])


Item = TypeVar("Item")


def at(items: Sequence[Item], index: int) -> Item | None:
    return items[index] if 0 <= index < len(items) else None


def volume(iterable: Iterable[int]) -> int:
    return math.prod(iterable)


class NetworkDefinitionCreationFlag(Enum):
    EXPLICIT_BATCH = 0
    STRONGLY_TYPED = 1


class BuilderFlag(Enum):
    FP16 = 0
    INT8 = 1
    DEBUG = 2
    GPU_FALLBACK = 3
    DISABLE_TIMING_CACHE = 5
    TF32 = 6
    SPARSE_WEIGHTS = 7
    OBEY_PRECISION_CONSTRAINTS = 9
    PREFER_PRECISION_CONSTRAINTS = 10
    DIRECT_IO = 11
    VERSION_COMPATIBLE = 13
    FP8 = 15
    BF16 = 17
    STRICT_TYPES = 30


class MemoryPoolType(Enum):
    WORKSPACE = 0


class ProfilingVerbosity(Enum):
    LAYER_NAMES_ONLY = 0
    NONE = 1
    DETAILED = 2


class TensorIOMode(Enum):
    NONE = 0
    INPUT = 1
    OUTPUT = 2


class DeviceType(Enum):
    GPU = 0
    DLA = 1


class TensorLocation(Enum):
    DEVICE = 0
    HOST = 1


class TensorFormat(Enum):
    """Ingot's inputs and outputs are all LINEAR."""

    LINEAR = 0
    CHW2 = 1
    HWC8 = 2
    CHW4 = 3
    CHW16 = 4
    CHW32 = 5
    DHWC8 = 6
    CDHW32 = 7
    HWC = 8
    DLA_LINEAR = 9
    DLA_HWC4 = 10
    HWC16 = 11
    DHWC = 12


class LayerInformationFormat(Enum):
    ONELINE = 0
    JSON = 1


class ExecutionContextAllocationStrategy(Enum):
    STATIC = 0
    ON_PROFILE_CHANGE = 1
    USER_MANAGED = 2


class OnnxParserFlag(Enum):
    NATIVE_INSTANCENORM = 0


class CalibrationAlgoType(Enum):
    LEGACY_CALIBRATION = 0
    ENTROPY_CALIBRATION = 1
    ENTROPY_CALIBRATION_2 = 2
    MINMAX_CALIBRATION = 3


class ErrorCode(Enum):
    SUCCESS = 0
    MODEL_DESERIALIZE_FAILED = 3
    INVALID_GRAPH = 5
    INVALID_NODE = 6
    UNSUPPORTED_NODE = 8


class LayerType(Enum):
    CONVOLUTION = 0
    CAST = 1
    ACTIVATION = 2
    POOLING = 3
    LRN = 4
    SCALE = 5
    SOFTMAX = 6
    DECONVOLUTION = 7
    CONCATENATION = 8
    ELEMENTWISE = 9
    PLUGIN = 10
    UNARY = 11
    PADDING = 12
    SHUFFLE = 13
    REDUCE = 14
    TOPK = 15
    GATHER = 16
    MATRIX_MULTIPLY = 17
    CONSTANT = 19
    IDENTITY = 20
    SLICE = 22
    SHAPE = 23
    PARAMETRIC_RELU = 24
    RESIZE = 25
    SELECT = 30
    FILL = 31
    QUANTIZE = 32
    DEQUANTIZE = 33
    SCATTER = 37
    EINSUM = 38
    ONE_HOT = 40
    NON_ZERO = 41
    GRID_SAMPLE = 42
    NORMALIZATION = 45
    SQUEEZE = 47
    UNSQUEEZE = 48
    FULLY_CONNECTED = 100
