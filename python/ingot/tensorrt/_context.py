"""TensorRT's execution context, which works on raw addresses."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from .. import _core
from ._logger import logging_errors
from ._members import Offered, is_version_8
from ._types import Dims, InvalidDims

if TYPE_CHECKING:
    from ._runtime import ICudaEngine

_ALIGNMENT = 256


class IOutputAllocator:
    def reallocate_output(self, tensor_name: str, memory: int, size: int, alignment: int) -> Any:
        raise NotImplementedError("an output allocator must define reallocate_output")

    def reallocate_output_async(
        self, tensor_name: str, memory: int, size: int, alignment: int, stream: int
    ) -> Any:
        return self.reallocate_output(tensor_name, memory, size, alignment)

    def notify_shape(self, tensor_name: str, shape: Dims) -> None:
        raise NotImplementedError("an output allocator must define notify_shape")


class IProfiler:
    def report_layer_time(self, layer_name: str, ms: float) -> None:
        raise NotImplementedError("a profiler must define report_layer_time")


class Profiler(IProfiler):
    def report_layer_time(self, layer_name: str, ms: float) -> None:
        print(f"{layer_name}: {ms:g}ms")


class IExecutionContext(Offered):
    name = ""
    debug_sync = False
    profiler: IProfiler | None = None
    enqueue_emits_profile = True
    all_shape_inputs_specified = property(lambda _: True)

    def __init__(self, engine: "ICudaEngine") -> None:
        self._owner, self._logger = engine, engine._logger
        self._core = _core.TrtContext(engine._core)
        self._allocators: dict[str, tuple[IOutputAllocator, Callable[..., int]]] = {}
        self._stream = 0

    @property
    def engine(self) -> "ICudaEngine":
        return self._owner

    @property
    def active_optimization_profile(self) -> int:
        return self._core.profile()

    @active_optimization_profile.setter
    def active_optimization_profile(self, profile_index: int) -> None:
        self._core.set_profile(profile_index)

    def set_optimization_profile_async(self, profile_index: int, stream_handle: int) -> bool:
        with logging_errors(self._logger):
            self._core.set_profile(profile_index)
            return True
        return False

    @property
    def all_binding_shapes_specified(self) -> bool:
        return not self._core.inputs_without_shape()

    def infer_shapes(self) -> list[str]:
        return [self._owner[index] for index in self._core.inputs_without_shape()]

    def set_input_shape(self, name: str | int, shape: Sequence[int]) -> bool:
        with logging_errors(self._logger):
            self._core.set_input_shape(self._owner._index(name), Dims(shape))
            return True
        return False

    def get_tensor_shape(self, name: str | int) -> Dims:
        with logging_errors(self._logger):
            return Dims(self._core.shape(self._owner._index(name)))
        return InvalidDims()

    def set_binding_shape(self, binding: int, shape: Sequence[int]) -> bool:
        return self.set_input_shape(binding, shape)

    def get_binding_shape(self, binding: int) -> Dims:
        return self.get_tensor_shape(binding)

    def get_max_output_size(self, name: str) -> int:
        return self._core.bytes_of(self._owner._index(name))

    def set_tensor_address(self, name: str, memory: Any) -> bool:
        with logging_errors(self._logger):
            self._core.set_address(self._owner._index(name), int(memory or 0))
            return True
        return False

    def get_tensor_address(self, name: str) -> int:
        with logging_errors(self._logger):
            return self._core.address(self._owner._index(name))
        return 0

    def set_output_allocator(self, name: str, output_allocator: IOutputAllocator | None) -> bool:
        allocate = None if output_allocator is None else functools.partial(self._allocate, name)
        with logging_errors(self._logger):
            self._core.set_output_allocator(self._owner._index(name), allocate)
            self._allocators.pop(name, None)
            if output_allocator is not None and allocate is not None:
                self._allocators[name] = output_allocator, allocate
            return True
        return False

    def get_output_allocator(self, name: str) -> IOutputAllocator | None:
        return self._allocators[name][0] if name in self._allocators else None

    def _allocate(self, name: str, current: int, shape: Sequence[int], size: int) -> int:
        allocator = self._allocators[name][0]
        memory = allocator.reallocate_output_async(name, current, size, _ALIGNMENT, self._stream)
        allocator.notify_shape(name, Dims(shape))
        return int(memory or 0)

    def update_device_memory_size_for_shapes(self) -> int:
        return self._core.working_bytes()

    def set_device_memory(self, memory: Any, size: int) -> None:
        self._core.set_working_memory(int(memory or 0), size)

    def _set_largest_device_memory(self, memory: Any) -> None:
        self.set_device_memory(memory, self._owner.device_memory_size)

    device_memory = property(fset=_set_largest_device_memory)

    def report_to_profiler(self) -> bool:
        with logging_errors(self._logger):
            if self.profiler is not None:
                self._core.report_times(self.profiler.report_layer_time)
                return True
        return False

    def execute_async_v3(self, stream_handle: int) -> bool:
        return self._run(None, stream_handle)

    def execute_async_v2(
        self, bindings: Sequence[Any], stream_handle: int, input_consumed: Any = None
    ) -> bool:
        return self._run(bindings, stream_handle, waits=input_consumed is not None)

    def execute_v2(self, bindings: Sequence[Any]) -> bool:
        return self._run(bindings, 0, waits=True)

    def execute(self, batch_size: int = 1, bindings: Sequence[Any] = ()) -> bool:
        """`batch_size` counts only where the batch is implicit."""
        return self._run(bindings, 0, batch_size, waits=True)

    def execute_async(
        self, batch_size: int = 1, bindings: Sequence[Any] = (), stream_handle: int = 0
    ) -> bool:
        return self._run(bindings, stream_handle, batch_size)

    def _run(
        self, bindings: Sequence[Any] | None, stream: int, batch: int = 1, waits: bool = False
    ) -> bool:
        with logging_errors(self._logger):
            if bindings is not None:
                # Only in version 8 does the list have a part for each profile.
                own = bindings if is_version_8() else bindings[: len(self._owner)]
                self._core.set_bindings([int(address or 0) for address in own])
                self._core.set_batch(batch)
            self._stream = int(stream)
            self._core.enqueue(self._stream)
            if waits or self.debug_sync:
                self._core.synchronize()
            if self.enqueue_emits_profile:
                self.report_to_profiler()
            return True
        return False
