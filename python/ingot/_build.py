"""Making engines, from models and from engine files."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO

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


def _engine_source(engine: Any) -> tuple[bytes, bool]:
    if not hasattr(engine, "read"):
        return _source("engine", engine, "a path, bytes or a binary stream")
    try:
        content = engine.read()
    except UnicodeDecodeError:
        content = None
    except (OSError, ValueError) as error:
        raise Error(f"the stream cannot be read: {error}") from error
    if not isinstance(content, bytes):
        raise Error("the stream gives no bytes; open it in binary mode")
    return content, False


def _thread_count(threads: object) -> int:
    return 0 if threads is None else _arguments.integer("threads", threads, 1)


def _refuse_if_set(**options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise Error(f"{name} is not supported by this version of Ingot")


def _plugin_list(plugins: object) -> list[Any] | None:
    return _arguments.items("plugins", plugins or (), "a sequence of paths") or None


def _plan_options(
    device: str,
    opt_level: int,
    threads: int | None,
    cache: bool,
    arch: str | None,
    vendor_kernels: bool,
    time_budget_seconds: float | None,
) -> _core.BuildOptions:
    options = _core.BuildOptions()
    options.device = _arguments.text("device", device)
    options.opt_level = _arguments.integer("opt_level", opt_level, 0, 2)
    options.threads = _thread_count(threads)
    options.cache = _arguments.flag("cache", cache)
    options.arch = "" if arch is None else _arguments.text("arch", arch)
    options.vendor_kernels = _arguments.flag("vendor_kernels", vendor_kernels)
    if time_budget_seconds is not None:
        options.time_budget_seconds = _arguments.seconds("time_budget_seconds", time_budget_seconds)
    return options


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
    time_budget_seconds: float | None = None,
) -> Engine:
    """Compiles an ONNX model.

    Args:
        model: A path, the bytes of a file, or a model in memory.
        device: "cpu", "cuda" or "cuda:N". "auto" takes a usable GPU, or else the CPU.
        precision: "fp32", "tf32", "fp16" or "bf16". Inputs and outputs keep the model's types.
        shapes: For some inputs, a fixed shape or `[min, opt, max]`. Other sizes stay dynamic.
        opt_level: 0 times no tactics, 1 a shortlist, 2 all of them.
        threads: CPU threads; by default, the cores that this process may use.
        cache: Whether engines, timings and compiled kernels are kept on disk between builds.
        calibration_data, latency_factor, max_error, plugins: Not supported; setting one raises.
        arch: A GPU architecture such as "sm_90". With `opt_level=0` the build needs no GPU.
        vendor_kernels: Whether cuBLASLt and cuDNN, where installed, compete with Ingot's kernels.
        disabled_rewrites: Names of rewrites to switch off.
        time_budget_seconds: No tactics are timed after this long; the cost model chooses the rest.
    """
    _refuse_if_set(
        calibration_data=calibration_data,
        latency_factor=latency_factor,
        max_error=max_error,
        plugins=_plugin_list(plugins),
    )
    options = _plan_options(
        device, opt_level, threads, cache, arch, vendor_kernels, time_budget_seconds
    )
    options.precision = _arguments.text("precision", precision)
    options.disabled_rewrites = [
        _arguments.text("a rewrite's name", name)
        for name in _arguments.items("disabled_rewrites", disabled_rewrites, "a sequence of names")
    ]
    ranges = _arguments.shape_ranges(shapes)
    source, is_path = _model_source(model)
    with progress_line() as progress:
        return Engine(_core.build(source, is_path, options, ranges, progress))


def add_plan(
    engine: str | os.PathLike[str],
    device: str = "auto",
    *,
    opt_level: int = 1,
    threads: int | None = None,
    cache: bool = True,
    arch: str | None = None,
    vendor_kernels: bool = True,
    time_budget_seconds: float | None = None,
) -> Engine:
    """The engine at a path, with a plan for one more target. The options are those of `build`.

    The plan replaces any for the same target. The file is left as it is; save the result.
    """
    options = _plan_options(
        device, opt_level, threads, cache, arch, vendor_kernels, time_budget_seconds
    )
    with progress_line() as progress:
        return Engine(_core.add_plan(_arguments.path("engine", engine), options, progress))


def load(
    engine: str | os.PathLike[str] | bytes | BinaryIO,
    device: str = "auto",
    threads: int | None = None,
    plugins: Iterable[str | os.PathLike[str]] = (),
    *,
    strict: bool = False,
    ignore_stored_code: bool = False,
) -> Engine:
    """Opens what `Engine.save` wrote.

    Args:
        engine: A path, the bytes of a file, or a binary stream, which is read to its end.
        device: "cpu", "cuda" or "cuda:N". "auto" takes the kind that the engine was built for,
            if there is one. On another kind the engine is planned again, with a warning.
        threads: CPU threads; by default, the cores that this process may use.
        plugins: Not supported; setting it raises.
        strict: Refuses an engine that would have to be planned again.
        ignore_stored_code: Compiles GPU kernels afresh, and does not trust those in the file.
    """
    _refuse_if_set(plugins=_plugin_list(plugins))
    source, is_path = _engine_source(engine)
    device = _arguments.text("device", device)
    strict = _arguments.flag("strict", strict)
    ignores_code = _arguments.flag("ignore_stored_code", ignore_stored_code)
    return Engine(_core.load(source, is_path, device, _thread_count(threads), strict, ignores_code))
