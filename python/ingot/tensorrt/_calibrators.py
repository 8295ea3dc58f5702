"""TensorRT's calibrators, as a source of samples or of ranges."""

import traceback
from collections.abc import Sequence
from typing import Any

from ._logger import ILogger, Severity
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


class Source:
    """A calibrator as the build calls it."""

    def __init__(self, calibrator: IInt8Calibrator, logger: ILogger) -> None:
        self._calibrator, self._logger = calibrator, logger

    def next_batch(self, names: list[str]) -> list[int]:
        return [
            int(address or 0) for address in self._call(self._calibrator.get_batch, names) or ()
        ]

    def read_cache(self) -> bytes:
        cache = self._call(self._calibrator.read_calibration_cache) or b""
        return cache.encode() if isinstance(cache, str) else bytes(cache)

    def write_cache(self, cache: bytes) -> None:
        self._call(self._calibrator.write_calibration_cache, memoryview(cache))

    def _call(self, method: Any, *arguments: Any) -> Any:
        """As in TensorRT, a calibrator's exception is shown and then counts as None."""
        try:
            return method(*arguments)
        except Exception:  # noqa: BLE001
            self._logger.log(Severity.ERROR, f"{method.__name__} failed:\n{traceback.format_exc()}")
            return None
