"""TensorRT's runtime, engine and execution context, which work on raw addresses."""

from collections.abc import Iterator, Sequence
from typing import Any

from .._arrays import ONNX_TYPES
from .._build import load
from .._core import Error
from .._engine import Engine
from ._config import IHostMemory
from ._logger import ILogger, Severity, reporting_to
from ._members import Offered, is_version_8, refuse
from ._network import plugin_libraries
from ._types import DataType, Dims, InvalidDims, TensorIOMode, data_type_named, dims_of, volume


class Runtime(Offered):
    def __init__(self, logger: ILogger) -> None:
        self._logger = logger

    def deserialize_cuda_engine(self, serialized_engine: Any) -> "ICudaEngine | None":
        with reporting_to(self._logger):
            return ICudaEngine(
                load(bytes(serialized_engine), plugins=plugin_libraries()), self._logger
            )
        return None


class ICudaEngine(Offered):
    """Bindings are the inputs and then the outputs, by position or by name."""

    name = "Unnamed Network 0"
    max_batch_size = 1
    num_optimization_profiles = 1
    has_implicit_batch_dimension = False

    def __init__(self, engine: Engine, logger: ILogger) -> None:
        self._engine, self._logger = engine, logger
        self._tensors = {tensor.name: tensor for tensor in (*engine.inputs, *engine.outputs)}
        self._names = list(self._tensors)
        self._ranges = dict(zip(engine._input_types, engine._core.input_ranges(), strict=True))

    def serialize(self) -> IHostMemory:
        return IHostMemory(self._engine.to_bytes())

    def create_execution_context(self) -> "IExecutionContext | None":
        with reporting_to(self._logger):
            return IExecutionContext(self)
        return None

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
        return len(self._names) if is_version_8() else refuse("ICudaEngine", "num_bindings")

    def get_tensor_name(self, index: int) -> str | None:
        return self._names[index] if 0 <= index < len(self._names) else None

    def get_tensor_mode(self, name: str) -> TensorIOMode:
        if not self._has(name):
            return TensorIOMode.NONE
        return TensorIOMode.INPUT if name in self._ranges else TensorIOMode.OUTPUT

    def get_tensor_shape(self, name: str) -> Dims:
        return dims_of(self._tensors[name].shape) if self._has(name) else InvalidDims()

    def get_tensor_dtype(self, name: str) -> DataType:
        return (
            data_type_named(self._tensors[name].dtype.name) if self._has(name) else DataType.FLOAT
        )

    def get_tensor_profile_shape(self, name: str, profile_index: int) -> list[Dims]:
        if name in self._ranges:
            return [Dims(shape) for shape in self._ranges[name]]
        self._logger.log(Severity.ERROR, f"only inputs have profiles, and {name!r} is none")
        return [InvalidDims()] * 3

    get_binding_name = get_tensor_name

    def get_binding_index(self, name: str) -> int:
        return self._names.index(name) if name in self._tensors else -1

    def binding_is_input(self, index: int | str) -> bool:
        return self.get_tensor_mode(self._name_of(index)) == TensorIOMode.INPUT

    def get_binding_shape(self, index: int | str) -> Dims:
        return self.get_tensor_shape(self._name_of(index))

    def get_binding_dtype(self, index: int | str) -> DataType:
        return self.get_tensor_dtype(self._name_of(index))

    def get_profile_shape(self, profile_index: int, binding: int | str) -> list[Dims]:
        return self.get_tensor_profile_shape(self._name_of(binding), profile_index)

    def _name_of(self, binding: int | str) -> str:
        return (
            binding if isinstance(binding, str) else self.get_tensor_name(binding) or f"#{binding}"
        )

    def _has(self, name: str) -> bool:
        if name not in self._tensors:
            self._logger.log(Severity.ERROR, f"there is no tensor {name!r}, only {self._names}")
        return name in self._tensors


class IExecutionContext(Offered):
    active_optimization_profile = 0

    def __init__(self, engine: ICudaEngine) -> None:
        self._owner = engine
        self._core = engine._engine._core.create_context()
        self._is_on_gpu = engine._engine.device != "cpu"
        self._addresses: dict[str, int] = {}
        self._shapes = {name: engine.get_tensor_shape(name) for name in engine._ranges}
        self._output_shapes: dict[str, Dims] | None = None

    @property
    def engine(self) -> ICudaEngine:
        return self._owner

    @property
    def all_binding_shapes_specified(self) -> bool:
        return all(-1 not in shape for shape in self._shapes.values())

    def set_optimization_profile_async(self, profile_index: int, stream_handle: int) -> bool:
        """The engine's one range covers all profiles."""
        return True

    def set_input_shape(self, name: str, shape: Sequence[int]) -> bool:
        if name not in self._shapes:
            return self._fail(f"there is no input {name!r}, only {list(self._shapes)}")
        least, _, most = self._owner._ranges[name]
        if len(shape) != len(least) or not all(
            low <= size and (size <= high or high < 0)
            for low, size, high in zip(least, shape, most, strict=True)
        ):
            return self._fail(f"input {name!r} takes shapes from {least} to {most}, not {shape}")
        self._shapes[name] = Dims(shape)
        self._output_shapes = None
        return True

    def get_tensor_shape(self, name: str) -> Dims:
        if name in self._shapes:
            return self._shapes[name]
        if name not in self._owner._tensors or not self.all_binding_shapes_specified:
            return self._owner.get_tensor_shape(name)
        try:
            return self._resolved_outputs()[name]
        except Error as error:
            self._fail(str(error))
            return InvalidDims()

    def set_tensor_address(self, name: str, memory: Any) -> bool:
        if self._owner._has(name):
            self._addresses[name] = int(memory or 0)
        return name in self._addresses

    def get_tensor_address(self, name: str) -> int:
        return self._addresses.get(name, 0)

    def set_binding_shape(self, binding: int, shape: Sequence[int]) -> bool:
        return self.set_input_shape(self._owner._name_of(binding), shape)

    def get_binding_shape(self, binding: int) -> Dims:
        return self.get_tensor_shape(self._owner._name_of(binding))

    def execute_async_v3(self, stream_handle: int) -> bool:
        return self._run(self._addresses, stream_handle, waits=False)

    def execute_async_v2(self, bindings: Sequence[Any], stream_handle: int) -> bool:
        return self._run(self._named(bindings), stream_handle, waits=False)

    def execute_v2(self, bindings: Sequence[Any]) -> bool:
        return self._run(self._named(bindings), 0, waits=True)

    def execute(self, batch_size: int = 1, bindings: Sequence[Any] = ()) -> bool:
        """An ONNX model's batch is a part of its shapes, so `batch_size` plays no part."""
        return self.execute_v2(bindings)

    def execute_async(
        self, batch_size: int = 1, bindings: Sequence[Any] = (), stream_handle: int = 0
    ) -> bool:
        return self.execute_async_v2(bindings, stream_handle)

    def _named(self, bindings: Sequence[Any]) -> dict[str, int]:
        return {name: int(at or 0) for name, at in zip(self._owner, bindings, strict=False)}

    def _fail(self, reason: str) -> bool:
        self._owner._logger.log(Severity.ERROR, reason)
        return False

    def _resolved_outputs(self) -> dict[str, Dims]:
        if self._output_shapes is None:
            shapes = self._owner._engine.output_shapes(self._shapes)
            self._output_shapes = {name: Dims(shape) for name, shape in shapes.items()}
        return self._output_shapes

    def _run(self, addresses: dict[str, int], stream: int, waits: bool) -> bool:
        tensors = self._owner._tensors
        if missing := [name for name in tensors if not addresses.get(name)]:
            return self._fail(f"nothing is run, as {missing} have no address")
        if not self.all_binding_shapes_specified:
            return self._fail(
                "nothing is run, as a dynamic input has no shape; call set_input_shape"
            )
        try:
            buffers = []
            for name, shape in self._resolved_outputs().items():
                if -1 in shape:
                    return self._fail(f"the size of {name!r} depends on data; use ingot.Engine.run")
                size = volume(shape) * tensors[name].dtype.itemsize
                buffers.append((name, addresses[name], size, self._is_on_gpu))
            self._core.set_outputs(buffers)
            self._core.set_inputs(
                [
                    (
                        name,
                        ONNX_TYPES[tensors[name].dtype.name],
                        shape,
                        addresses[name],
                        self._is_on_gpu,
                    )
                    for name, shape in self._shapes.items()
                ]
            )
            self._core.enqueue(int(stream) if self._is_on_gpu else None)
            if waits:
                self._core.synchronize()
        except Error as error:
            return self._fail(str(error))
        return True
