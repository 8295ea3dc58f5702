"""A tensor of a network."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .. import _core
from ._members import Offered
from ._types import DataType, Dims, InvalidDims, TensorLocation, data_type_named, type_number

if TYPE_CHECKING:
    from ._network import INetworkDefinition


class ITensor(Offered):
    is_shape_tensor = property(lambda _: False)
    is_execution_tensor = property(lambda _: True)

    def __init__(self, network: "INetworkDefinition", core: _core.TrtTensor) -> None:
        self._network, self._core = network, core

    @property
    def name(self) -> str:
        return self._core.name

    @name.setter
    def name(self, wanted: str) -> None:
        self._core.name = wanted

    @property
    def dtype(self) -> DataType:
        return data_type_named(self._core.type_name())

    @dtype.setter
    def dtype(self, wanted: DataType) -> None:
        with self._network._setting():
            self._core.set_type(type_number(wanted))

    @property
    def shape(self) -> Dims:
        with self._network._reporting():
            return Dims(self._core.shape())
        return InvalidDims()

    @shape.setter
    def shape(self, sizes: Sequence[int]) -> None:
        with self._network._setting():
            self._core.set_shape(Dims(sizes))

    @property
    def location(self) -> TensorLocation:
        return TensorLocation.DEVICE

    @location.setter
    def location(self, wanted: TensorLocation) -> None:
        if wanted != TensorLocation.DEVICE:
            raise _core.Error(
                f"tensor '{self.name}' cannot be on the host; use TensorLocation.DEVICE"
            )

    @property
    def is_network_input(self) -> bool:
        return self._core.is_input()

    @property
    def is_network_output(self) -> bool:
        return self._core.is_output()

    @property
    def allowed_formats(self) -> int:
        return self._core.allowed_formats

    @allowed_formats.setter
    def allowed_formats(self, formats: int) -> None:
        self._core.allowed_formats = formats

    @property
    def dynamic_range(self) -> tuple[float, float] | None:
        return self._core.dynamic_range

    @dynamic_range.setter
    def dynamic_range(self, bounds: Sequence[float]) -> None:
        self._core.set_dynamic_range(*bounds)

    def set_dynamic_range(self, min: float, max: float) -> bool:
        with self._network._reporting():
            self._core.set_dynamic_range(min, max)
            return True
        return False

    def reset_dynamic_range(self) -> None:
        self._core.reset_dynamic_range()

    def set_dimension_name(self, index: int, name: str) -> None:
        self._core.set_dimension_name(index, name)

    def get_dimension_name(self, index: int) -> str | None:
        return self._core.dimension_names.get(index)
