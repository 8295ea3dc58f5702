"""TensorRT's runtime and engine."""

from collections.abc import Iterator
from typing import Any

from .. import _core
from ._config import IHostMemory
from ._context import IExecutionContext
from ._logger import ILogger, logging_errors, reporting_to
from ._members import Offered, is_version_8, refuse
from ._types import (
    DataType,
    Dims,
    InvalidDims,
    ProfilingVerbosity,
    TensorFormat,
    TensorIOMode,
    TensorLocation,
    at,
    data_type_named,
)


class Runtime(Offered):
    """An engine never holds host code, so allowing that changes nothing."""

    engine_host_code_allowed = False

    def __init__(self, logger: ILogger) -> None:
        self._logger = logger

    def deserialize_cuda_engine(self, serialized_engine: Any) -> "ICudaEngine | None":
        with reporting_to(self._logger):
            return ICudaEngine(_core.trt_load(bytes(serialized_engine)), self._logger)
        return None


class EngineInspector(Offered):
    """Each format gives JSON, with one entry for each of Ingot's steps."""

    execution_context: Any = None

    def __init__(self, engine: _core.TrtEngine) -> None:
        self._whole, self._steps = engine.describe(), engine.describe_steps()

    def get_layer_information(self, layer_index: int, format: int) -> str:
        return self._steps[layer_index]

    def get_engine_information(self, format: int) -> str:
        return self._whole


class ICudaEngine(Offered):
    """Bindings are the inputs and then the outputs, once for each profile."""

    name = property(lambda self: self._core.name())
    max_batch_size = property(lambda self: self._core.max_batch() or 1)
    has_implicit_batch_dimension = property(lambda self: self._core.max_batch() > 0)
    num_optimization_profiles = property(lambda self: self._core.profile_count())
    num_layers = property(lambda self: len(self._core.describe_steps()))
    device_memory_size = property(lambda self: self._core.working_bytes(None))
    device_memory_size_v2 = device_memory_size
    profiling_verbosity = property(lambda _: ProfilingVerbosity.DETAILED)
    refittable = property(lambda _: False)

    def __init__(self, core: _core.TrtEngine, logger: ILogger) -> None:
        self._core, self._logger = core, logger
        self._names = [name for name, _, _ in core.tensors()]
        self._type_names = [type_name for _, type_name, _ in core.tensors()]

    def serialize(self) -> IHostMemory:
        return IHostMemory(self._core.serialize())

    def create_execution_context(self, strategy: int = 0) -> IExecutionContext | None:
        """It has working memory of its own until it is given the caller's."""
        with reporting_to(self._logger):
            return IExecutionContext(self)
        return None

    create_execution_context_without_device_memory = create_execution_context

    def create_engine_inspector(self) -> EngineInspector:
        return EngineInspector(self._core)

    def __len__(self) -> int:
        return len(self._names)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __getitem__(self, key: int | str) -> Any:
        return self.get_binding_index(key) if isinstance(key, str) else self._names[key]

    @property
    def num_io_tensors(self) -> int:
        return len(self._names)

    @property
    def num_bindings(self) -> int:
        """Scripts tell TensorRT 8 by this, and then size their buffers for opt and not for max."""
        if not is_version_8():
            refuse("ICudaEngine", "num_bindings")
        return self._core.binding_count()

    def _index(self, key: int | str) -> int:
        """A key is a tensor's name or a binding's number."""
        return (
            self._core.index_of(key) if isinstance(key, str) else self._core.tensor_of_binding(key)
        )

    def get_tensor_name(self, index: int) -> str | None:
        return at(self._names, index)

    def get_tensor_mode(self, name: str | int) -> TensorIOMode:
        with logging_errors(self._logger):
            is_input = self._core.is_input(self._index(name))
            return TensorIOMode.INPUT if is_input else TensorIOMode.OUTPUT
        return TensorIOMode.NONE

    def get_tensor_shape(self, name: str | int) -> Dims:
        with logging_errors(self._logger):
            return Dims(self._core.shape(self._index(name)))
        return InvalidDims()

    def get_tensor_dtype(self, name: str | int) -> DataType:
        type_name = "float32"
        with logging_errors(self._logger):
            type_name = self._type_names[self._index(name)]
        return data_type_named(type_name)

    def get_tensor_profile_shape(self, name: str | int, profile_index: int) -> list[Dims]:
        with logging_errors(self._logger):
            return [Dims(shape) for shape in self._core.range_of(self._index(name), profile_index)]
        return [InvalidDims()] * 3

    def get_binding_name(self, index: int) -> str | None:
        return self._core.binding_name(index) if 0 <= index < self._core.binding_count() else None

    def get_binding_index(self, name: str) -> int:
        return self._core.binding_index(name)

    def binding_is_input(self, index: int | str) -> bool:
        return self.get_tensor_mode(index) == TensorIOMode.INPUT

    def get_binding_shape(self, index: int | str) -> Dims:
        return self.get_tensor_shape(index)

    def get_binding_dtype(self, index: int | str) -> DataType:
        return self.get_tensor_dtype(index)

    def get_profile_shape(self, profile_index: int, binding: int | str) -> list[Dims]:
        return self.get_tensor_profile_shape(binding, profile_index)

    # All tensors are row-major and on the device, even those that hold shapes.

    def get_tensor_location(self, name: str | int) -> TensorLocation:
        return TensorLocation.DEVICE

    def get_tensor_format(self, name: str | int, profile_index: int = 0) -> TensorFormat:
        return TensorFormat.LINEAR

    def get_tensor_vectorized_dim(self, name: str | int, profile_index: int = 0) -> int:
        return -1

    def is_shape_inference_io(self, name: str | int) -> bool:
        return False

    def get_aliased_input_tensor(self, name: str) -> None:
        """No output shares an input's memory."""

    get_location = get_tensor_location
    get_binding_format = get_tensor_format
    is_shape_binding = is_shape_inference_io
