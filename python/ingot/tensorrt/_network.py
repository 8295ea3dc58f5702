"""A network, which is parsed or is written layer by layer."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from .. import _core
from ._layer_calls import LayerCalls
from ._layer_types import Weights
from ._layers import ILayer, raw_setting
from ._logger import ILogger, logging_errors
from ._members import is_version_8
from ._tensor import ITensor
from ._types import DataType, Dims, NetworkDefinitionCreationFlag, at, type_number


class INetworkDefinition(LayerCalls):
    def __init__(self, flags: int, logger: ILogger) -> None:
        self._flags, self._logger = flags, logger
        is_explicit = self.get_flag(NetworkDefinitionCreationFlag.EXPLICIT_BATCH)
        self._start(has_implicit_batch=is_version_8() and not is_explicit)

    def _start(self, has_implicit_batch: bool) -> None:
        is_typed = self.get_flag(NetworkDefinitionCreationFlag.STRONGLY_TYPED)
        self._core = _core.TrtNetwork(has_implicit_batch, is_typed)
        self._tensors: dict[_core.TrtTensor, ITensor] = {}
        self._layers: dict[_core.TrtLayer, ILayer] = {}
        # The implementation only borrows them.
        self._weights: dict[tuple[int, int, int], Weights] = {}

    def _reporting(self) -> contextlib.AbstractContextManager[None, bool]:
        return logging_errors(self._logger)

    @contextlib.contextmanager
    def _setting(self) -> Iterator[None]:
        """A refused setting raises here, and so need not fail the build as it does in C++."""
        try:
            yield
        finally:
            self._core.forget_refusal()

    def _tensor(self, core: _core.TrtTensor | None) -> Any:
        return None if core is None else self._tensors.setdefault(core, ITensor(self, core))

    def _layer(self, core: _core.TrtLayer) -> ILayer:
        return self._layers.setdefault(core, ILayer(self, core))

    def _add(self, type_name: str, inputs: Sequence[ITensor], **settings: Any) -> Any:
        if not all(isinstance(tensor, ITensor) for tensor in inputs):
            raise TypeError(f"a layer's inputs must be ITensor, not {[type(x) for x in inputs]}")
        raw = {key: raw_setting(self, type_name, key, value) for key, value in settings.items()}
        with self._reporting():
            return self._layer(self._core.add_layer(type_name, [x._core for x in inputs], raw))
        return None

    @property
    def name(self) -> str:
        return self._core.name

    @name.setter
    def name(self, wanted: str) -> None:
        self._core.name = wanted

    @property
    def flags(self) -> int:
        return self._flags

    def get_flag(self, flag: NetworkDefinitionCreationFlag) -> bool:
        return bool(self._flags >> flag & 1)

    @property
    def has_implicit_batch_dimension(self) -> bool:
        return self._core.has_implicit_batch()

    @property
    def num_inputs(self) -> int:
        return len(self._core.inputs())

    @property
    def num_outputs(self) -> int:
        return len(self._core.outputs())

    @property
    def num_layers(self) -> int:
        return self._core.layer_count()

    def get_input(self, index: int) -> Any:
        return self._tensor(at(self._core.inputs(), index))

    def get_output(self, index: int) -> Any:
        return self._tensor(at(self._core.outputs(), index))

    def get_layer(self, index: int) -> Any:
        return self[index] if 0 <= index < len(self) else None

    def add_input(self, name: str, dtype: DataType, shape: Sequence[int]) -> Any:
        with self._reporting():
            return self._tensor(self._core.add_input(name, type_number(dtype), Dims(shape)))
        return None

    def mark_output(self, tensor: ITensor) -> None:
        with self._setting():
            self._core.mark_output(tensor._core)

    def unmark_output(self, tensor: ITensor) -> None:
        self._core.unmark_output(tensor._core)

    def __len__(self) -> int:
        return self._core.layer_count()

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: int) -> ILayer:
        return self._layer(self._core.layer(range(len(self))[index]))
