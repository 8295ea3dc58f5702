"""Making engines, from models and from engine files."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import _arguments, _core
from ._core import Error
from ._engine import Engine
from ._progress import progress_line

if TYPE_CHECKING:
    import onnx


def _source(subject: str, value: object, wanted: str) -> tuple[bytes, bool]:
    """A file's contents or its path, and whether it is the path."""
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value), False
    return _arguments.path(subject, value, wanted), True


def _model_source(model: Any) -> tuple[bytes, bool]:
    if type(model).__name__ != "ModelProto":
        return _source("model", model, "a path, bytes or an onnx.ModelProto")
    try:
        return model.SerializeToString(), False
    except Exception as error:  # Which kind depends on the version of protobuf.
        advice = "Save it with external data, and pass its path"
        raise Error(f"the model cannot be serialised: {error}. {advice}") from error


def _thread_count(threads: object) -> int:
    return 0 if threads is None else _arguments.integer("threads", threads, 1)


def _refuse_if_set(**options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise Error(f"{name} is not supported by this version of Ingot")


def _plugin_list(plugins: object) -> list[Any] | None:
    return _arguments.items("plugins", plugins or (), "a sequence of paths") or None


def build(
    model: "str | os.PathLike[str] | bytes | onnx.ModelProto",
    device: str = "auto",
    precision: str = "fp32",
    shapes: Mapping[str, Sequence[int] | Sequence[Sequence[int]]] | None = None,
    opt_level: int = 1,
    threads: int | None = None,
    cache: bool = True,
    calibration_data: Any = None,
    latency_factor: float | None = None,
    max_error: float | None = None,
    plugins: Iterable[str | os.PathLike[str]] = (),
    *,
    arch: str | None = None,
    vendor_kernels: bool = True,
    disabled_rewrites: Iterable[str] = (),
) -> Engine:
    """Compiles an ONNX model.

    Args:
        model: A path, the bytes of a file, or a model in memory.
        device: "cpu", "cuda" or "cuda:N". "auto" takes a usable GPU, or else the CPU.
        precision: "fp32" or "fp16". Inputs and outputs keep the model's types.
        shapes: For some inputs, a fixed shape or `[min, opt, max]`. Other sizes stay dynamic.
        opt_level: 0 times no tactics, 1 a shortlist, 2 all of them.
        threads: CPU threads; by default, the cores that this process may use.
        cache: Whether timings and compiled kernels are kept on disk between builds.
        calibration_data, latency_factor, max_error, plugins: Not supported; setting one raises.
        arch: A GPU architecture such as "sm_90". With `opt_level=0` the build needs no GPU.
        vendor_kernels: Whether cuBLASLt and cuDNN, where installed, compete with Ingot's kernels.
        disabled_rewrites: Names of rewrites to switch off.
    """
    _refuse_if_set(
        calibration_data=calibration_data,
        latency_factor=latency_factor,
        max_error=max_error,
        plugins=_plugin_list(plugins),
    )
    options = _core.BuildOptions()
    options.device = _arguments.text("device", device)
    options.precision = _arguments.text("precision", precision)
    options.opt_level = _arguments.integer("opt_level", opt_level, 0, 2)
    options.threads = _thread_count(threads)
    options.cache = _arguments.flag("cache", cache)
    options.arch = "" if arch is None else _arguments.text("arch", arch)
    options.vendor_kernels = _arguments.flag("vendor_kernels", vendor_kernels)
    options.disabled_rewrites = [
        _arguments.text("a rewrite's name", name)
        for name in _arguments.items("disabled_rewrites", disabled_rewrites, "a sequence of names")
    ]
    ranges = _arguments.shape_ranges(shapes)
    source, is_path = _model_source(model)
    with progress_line() as progress:
        return Engine(_core.build(source, is_path, options, ranges, progress))


def load(
    engine: str | os.PathLike[str] | bytes,
    device: str = "auto",
    threads: int | None = None,
    plugins: Iterable[str | os.PathLike[str]] = (),
) -> Engine:
    """Opens what `Engine.save` wrote.

    Args:
        engine: A path, or the bytes of a file.
        device: "cpu", "cuda" or "cuda:N". "auto" takes the kind that the engine was built for,
            if there is one. On another kind the engine is planned again, with a warning.
        threads: CPU threads; by default, the cores that this process may use.
        plugins: Not supported; setting it raises.
    """
    _refuse_if_set(plugins=_plugin_list(plugins))
    source, is_path = _source("engine", engine, "a path or bytes")
    device = _arguments.text("device", device)
    return Engine(_core.load(source, is_path, device, _thread_count(threads)))
