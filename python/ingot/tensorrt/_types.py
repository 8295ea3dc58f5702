"""TensorRT's enumerations and small value types."""

import builtins
import enum
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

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


def dims_of(shape: Iterable[int | str]) -> Dims:
    return Dims(size if isinstance(size, int) else -1 for size in shape)


def volume(iterable: Iterable[int]) -> int:
    return math.prod(iterable)


class NetworkDefinitionCreationFlag(Enum):
    EXPLICIT_BATCH = 0
    STRONGLY_TYPED = 1


class BuilderFlag(Enum):
    FP16 = 0
    INT8 = 1
    GPU_FALLBACK = 3
    DISABLE_TIMING_CACHE = 5
    TF32 = 6
    OBEY_PRECISION_CONSTRAINTS = 9
    PREFER_PRECISION_CONSTRAINTS = 10
    VERSION_COMPATIBLE = 13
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
    SCALE = 5
    SOFTMAX = 6
    DECONVOLUTION = 7
    CONCATENATION = 8
    ELEMENTWISE = 9
    PLUGIN = 10
    UNARY = 11
    SHUFFLE = 13
    REDUCE = 14
    TOPK = 15
    GATHER = 16
    MATRIX_MULTIPLY = 17
    CONSTANT = 19
    IDENTITY = 20
    SLICE = 22
    SHAPE = 23
    RESIZE = 25
    NORMALIZATION = 45
