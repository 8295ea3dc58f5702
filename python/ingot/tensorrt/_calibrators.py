"""TensorRT's calibrators, as a source of samples or of ranges."""

import traceback
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._arrays import ONNX_TYPES
from .._build import build
from .._core import Error
from .._network import Network
from ._logger import ILogger, Severity
from ._network import ITensor
from ._types import CalibrationAlgoType


class IInt8Calibrator:
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.ENTROPY_CALIBRATION_2

    def get_batch_size(self) -> int:
        return 1

    def get_batch(self, names: Sequence[str]) -> Sequence[Any] | None:
        raise NotImplementedError("a calibrator must define get_batch")

    def read_calibration_cache(self) -> Any:
        return None

    def write_calibration_cache(self, cache: memoryview) -> None:
        pass


class IInt8EntropyCalibrator(IInt8Calibrator):
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.ENTROPY_CALIBRATION


class IInt8EntropyCalibrator2(IInt8Calibrator):
    pass


class IInt8MinMaxCalibrator(IInt8Calibrator):
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.MINMAX_CALIBRATION


def call_guarded(logger: ILogger, method: Any, *arguments: Any) -> Any:
    """As in TensorRT, a calibrator's exception is shown and then counts as None."""
    try:
        return method(*arguments)
    except Exception:  # noqa: BLE001
        logger.log(Severity.ERROR, f"{method.__name__} failed:\n{traceback.format_exc()}")
        return None


def batches(
    calibrator: IInt8Calibrator,
    inputs: Sequence[ITensor],
    shapes: Mapping[str, Sequence[int]],
    device: str,
    logger: ILogger,
) -> Iterator[dict[str, np.ndarray]]:
    """An engine that changes nothing brings each batch from its addresses to the host."""
    network = Network()
    for i, tensor in enumerate(inputs):
        network.add_output(
            f"y{i}", network.add_input(f"x{i}", tensor._type_name, shapes[tensor.name])
        )
    context = build(network, device, opt_level=0, cache=False).create_context()
    names = [tensor.name for tensor in inputs]
    while addresses := call_guarded(logger, calibrator.get_batch, names):
        if len(addresses) != len(inputs):
            raise Error(f"get_batch gave {len(addresses)} addresses for the inputs {names}")
        context._core.set_inputs(
            [
                (
                    f"x{i}",
                    ONNX_TYPES[tensor._type_name],
                    shapes[tensor.name],
                    int(address or 0),
                    device != "cpu",
                )
                for i, (tensor, address) in enumerate(zip(inputs, addresses, strict=True))
            ]
        )
        context._core.enqueue(None if device == "cpu" else 0)
        yield dict(zip(names, context.outputs().values(), strict=True))
