"""The options and callbacks of 8-bit builds."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _arguments, _core
from ._arrays import ONNX_TYPES
from ._core import Error
from ._feed import to_array, to_numpy

Arrays = dict[str, np.ndarray]
Metric = Callable[[Arrays, Arrays], float]


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """How ranges are drawn from samples. A picture's values are (pixel - mean) / std.

    Args:
        method: "mse", "minmax", "entropy" or "percentile".
        percentile: For the method of that name.
        bias_correction: Cancels the mean error that rounding a layer's weights causes.
        smoothing: Moves a part of the differences between channels into the weights.
        image_mean, image_std: One number, or one for each channel.
        image_white: A white pixel's value. By default 1, or 255 for an input of integers.
        image_crop: Keeps the proportions, and takes this share of the centre.
        image_bgr: Whether blue comes first.
        image_letterbox: Keeps the proportions and the whole picture, and adds grey bars.
    """

    method: str = "mse"
    percentile: float = 99.99
    bias_correction: bool = True
    smoothing: bool = True
    image_mean: float | Sequence[float] = 0.0
    image_std: float | Sequence[float] = 1.0
    image_white: float | None = None
    image_crop: float | None = None
    image_bgr: bool = False
    image_letterbox: bool = False


def optional_number(subject: str, value: object) -> float | None:
    return None if value is None else _arguments.number(subject, value)


def _numbers(subject: str, value: object) -> list[float]:
    listed = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return [_arguments.number(subject, number) for number in listed]


def set_calibration(options: _core.CalibrationOptions, given: Calibration) -> None:
    if not isinstance(given, Calibration):
        _arguments.reject("calibration", given, "an ingot.Calibration")
    options.method = _arguments.text("method", given.method)
    options.percentile = _arguments.number("percentile", given.percentile)
    options.bias_correction = _arguments.flag("bias_correction", given.bias_correction)
    options.smoothing = _arguments.flag("smoothing", given.smoothing)
    options.set_image(
        _numbers("image_mean", given.image_mean),
        _numbers("image_std", given.image_std),
        optional_number("image_white", given.image_white),
        optional_number("image_crop", given.image_crop),
        _arguments.flag("image_bgr", given.image_bgr),
        _arguments.flag("image_letterbox", given.image_letterbox),
    )


def _dense(name: str, value: Any) -> np.ndarray:
    subject = f'calibration input "{name}"' if name else "a calibration sample"
    try:
        array = to_numpy(value.cpu() if hasattr(value, "is_cuda") else value)
    except (TypeError, ValueError, RuntimeError, BufferError) as error:
        raise Error(f"{subject} is not an array: {error}") from error
    if array.dtype.name not in ONNX_TYPES:
        raise Error(f"{subject} is not an array of numbers")
    return np.asarray(array, array.dtype.newbyteorder("="), order="C")


class SampleReader:
    """Gives the addresses of one sample's arrays with each call, and keeps them until the next."""

    def __init__(self, data: Any) -> None:
        if isinstance(data, Mapping) or hasattr(data, "shape"):
            data = [data]
        if isinstance(data, bytes) or not (hasattr(data, "__iter__") or hasattr(data, "__len__")):
            _arguments.reject("calibration_data", data, "a path, or an iterable of samples")
        self._samples = iter(data)
        self._arrays: Arrays = {}

    def __call__(self) -> list[tuple[str, int, Sequence[int], int, bool]] | None:
        for sample in self._samples:
            named = sample if isinstance(sample, Mapping) else {"": sample}
            self._arrays = {
                _arguments.text("a name", key): _dense(key, named[key]) for key in named
            }
            return [
                (name, ONNX_TYPES[array.dtype.name], array.shape, array.ctypes.data, False)
                for name, array in self._arrays.items()
            ]
        return None


def sample_reader(options: _core.CalibrationOptions, data: object) -> SampleReader | None:
    """A path goes into the options instead."""
    if not isinstance(data, str | os.PathLike):
        return None if data is None else SampleReader(data)
    if not os.fspath(data):
        raise Error("calibration_data is an empty path")
    options.set_data(_arguments.path("calibration_data", data))
    return None


def raw_metric(metric: Metric | None) -> Callable[[Any, Any], float] | None:
    if metric is None:
        return None
    if not callable(metric):
        _arguments.reject("error_metric", metric, "a function")

    def arrays(raw: Any) -> Arrays:
        return {name: to_array(type_name, *content) for name, (type_name, content) in raw.items()}

    return lambda expected, actual: float(metric(arrays(expected), arrays(actual)))
