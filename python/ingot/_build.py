"""Making engines, from models and from engine files."""

import inspect
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias

from . import _arguments, _core, _refit, _torch
from ._calibration import (
    Calibration,
    Metric,
    optional_number,
    raw_metric,
    sample_reader,
    set_calibration,
)
from ._core import Error
from ._engine import Engine
from ._network import Network
from ._plugin_host import plugin_list, plugin_sources
from ._progress import progress_line
from .plugin import Plugin

if TYPE_CHECKING:
    import onnx
    import torch

    TorchModel: TypeAlias = torch.nn.Module | torch.export.ExportedProgram

Plugins = Iterable[str | os.PathLike[str] | type[Plugin]]


def _source(subject: str, value: object, wanted: str) -> tuple[bytes, bool]:
    """A file's contents or its path, and whether it is the path."""
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value), False
    return _arguments.path(subject, value, wanted), True


def model_source(model: Any) -> tuple[bytes, bool]:
    if isinstance(model, Network):
        return model.to_onnx(), False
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


def _named(option: str, given: object, values: str) -> list[tuple[str, str]]:
    if given is None:
        return []
    if not isinstance(given, Mapping):
        _arguments.reject(option, given, f"a dict from names to {values}")
    return [
        (_arguments.text(f"a key of {option}", key), _arguments.text(f"a value of {option}", value))
        for key, value in given.items()
    ]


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
    model: "str | os.PathLike[str] | bytes | onnx.ModelProto | Network | TorchModel",
    device: str = "auto",
    precision: str = "fp32",
    shapes: Mapping[str, Sequence[int] | Sequence[Sequence[int]]] | None = None,
    opt_level: int = 1,
    threads: int | None = None,
    cache: bool = True,
    calibration_data: Any = None,
    latency_factor: float | None = None,
    max_error: float | None = None,
    plugins: Plugins = (),
    *,
    calibration: Calibration | None = None,
    layer_precisions: Mapping[str, str] | None = None,
    error_metric: Metric | None = None,
    extra_outputs: Iterable[str] = (),
    example_inputs: Any = None,
    arch: str | None = None,
    vendor_kernels: bool = True,
    disabled_rewrites: Iterable[str] = (),
    time_budget_seconds: float | None = None,
    winograd: bool = True,
    weights: str | None = None,
    states: Mapping[str, str] | None = None,
    io_formats: Mapping[str, str] | None = None,
) -> Engine:
    """Compiles an ONNX model.

    Args:
        model: A path, the bytes of a file, a model in memory, a `Network`, a `torch.nn.Module`
            or a `torch.export.ExportedProgram`.
        device: "cpu", "cuda" or "cuda:N". "auto" takes a usable GPU, or else the CPU. "reference"
            runs the model as it is written, on the plain kernels that check all the others.
        precision: "fp32", "tf32", "fp16", "bf16", "int8", "fp8" or "mixed". Inputs and outputs keep
            the model's types, unless `io_formats` changes them.
        shapes: For some inputs, a fixed shape or `[min, opt, max]`. Other sizes stay dynamic.
        opt_level: 0 times no tactics, 1 a shortlist, 2 all of them.
        threads: The most threads that the build and each run work on; by default, the cores that
            this process may use. Engines with the same number share their worker threads.
        cache: Whether engines, timings and compiled kernels are kept on disk between builds.
        calibration_data: Typical inputs, for "fp16" and 8 bits: an iterable of dicts of arrays,
            an .npy or .npz file, a folder of those or of pictures, or a calibration cache.
        latency_factor: For "mixed": the least error within this multiple of INT8's latency.
        max_error: For "mixed": the least latency within this error.
        plugins: Paths of plugin libraries, and classes derived from `ingot.plugin.Plugin`.
        calibration: How ranges are drawn from the samples, and how pictures are read.
        layer_precisions: "fp32", "wide" or "8-bit" by node name, with * and ? as wildcards.
            The last wins.
        error_metric: For "mixed": takes one sample's FP32 outputs and an engine's, and returns a
            number, 0 or more.
        extra_outputs: Inner tensors that become outputs too. "*" stands for all.
        example_inputs: For a module, a tensor or a tuple or dict of them. Inputs are named after
            the parameters of `forward`, and keep the examples' shapes unless `shapes` gives others.
        arch: A GPU architecture such as "sm_90". With `opt_level=0` the build needs no GPU.
        vendor_kernels: Whether cuBLASLt and cuDNN, where installed, compete with Ingot's kernels.
        disabled_rewrites: Names of rewrites to switch off.
        time_budget_seconds: No tactics are timed after this long; the cost model chooses the rest.
        winograd: Whether convolutions and linear layers may use Winograd's methods, which save
            multiplications. Their rounding error follows the largest input nearby, so a pixel of
            1e9 among ordinary ones spoils neighbouring outputs, and an infinite one makes them NaN.
            The engine keeps this choice.
        weights: "int4" or "int8" rounds the weights of linear layers to that, and embedding tables
            to INT8. Activations keep their `precision`, so no calibration is needed.
        states: Tensors that stay in a context from run to run: from an input to the output that
            replaces it. The engine lists neither. A state starts as zeros, or empty if it grows,
            and an input with its name sets it.
        io_formats: For some inputs and outputs, how the engine differs from the model, as in
            "uint8 channels_last mean:124,116,104 std:58,57,57". The model has (value - mean) / std.
            The other types are "float32", "float16" and "bfloat16".
    """
    options = _plan_options(
        device, opt_level, threads, cache, arch, vendor_kernels, time_budget_seconds
    )
    options.precision = _arguments.text("precision", precision)
    options.disabled_rewrites = _arguments.texts("disabled_rewrites", disabled_rewrites)
    options.winograd = _arguments.flag("winograd", winograd)
    options.weights = "" if weights is None else _arguments.text("weights", weights)
    options.extra_outputs = _arguments.texts("extra_outputs", extra_outputs)
    options.latency_factor = optional_number("latency_factor", latency_factor)
    options.max_error = optional_number("max_error", max_error)
    options.layer_precisions = _named("layer_precisions", layer_precisions, "precisions")
    options.states = dict(_named("states", states, "the names of outputs"))
    options.io_formats = dict(_named("io_formats", io_formats, "formats"))
    set_calibration(options.calibration, Calibration() if calibration is None else calibration)
    callbacks = sample_reader(options.calibration, calibration_data), raw_metric(error_metric)
    needed = plugin_list(plugins) + (model._plugins if isinstance(model, Network) else [])
    options.plugins = plugin_sources(needed)
    ranges = _arguments.shape_ranges(shapes)
    with ExitStack() as stack:
        progress = stack.enter_context(progress_line())
        if _torch.is_from_pytorch(model):
            progress("exporting", 0, 0)
            own_ranges = _torch.in_modules_layout(ranges, options.io_formats)
            model = stack.enter_context(_torch.exported(model, example_inputs, own_ranges))
        elif example_inputs is not None:
            raise Error("example_inputs are only for a torch.nn.Module")
        source, is_path = model_source(model)
        origin = _refit.Origin.of(source, is_path)
        core = _core.build(source, is_path, options, ranges, progress, *callbacks)
    engine = Engine(core, {"plugins": needed})
    engine._origin = origin.if_worth_keeping()
    return engine


def check_option_names(options: Mapping[str, object]) -> None:
    if unknown := options.keys() - inspect.signature(build).parameters.keys():
        raise Error(f"there is no option called {', '.join(sorted(unknown))}")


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
    plugins: Plugins = (),
) -> Engine:
    """The engine at a path, with a plan for one more target. The options are those of `build`.

    The plan replaces any for the same target. The file is left as it is; save the result.
    """
    options = _plan_options(
        device, opt_level, threads, cache, arch, vendor_kernels, time_budget_seconds
    )
    needed = plugin_list(plugins)
    options.plugins = plugin_sources(needed)
    with progress_line() as progress:
        core = _core.add_plan(_arguments.path("engine", engine), options, progress)
    return Engine(core, {"plugins": needed})


def load(
    engine: str | os.PathLike[str] | bytes | BinaryIO,
    device: str = "auto",
    threads: int | None = None,
    plugins: Plugins = (),
    *,
    strict: bool = False,
    ignore_stored_code: bool = False,
) -> Engine:
    """Opens what `Engine.save` wrote.

    If the file is overwritten while it is being read, this raises `Error`. Once it is loaded, the
    engine runs whatever becomes of the file.

    Args:
        engine: A path, the bytes of a file, or a binary stream, which is read to its end.
        device: "cpu", "cuda" or "cuda:N". "auto" takes the kind that the engine was built for,
            if there is one. On another kind the engine is planned again, with a warning.
        threads: The most threads that loading and each run work on, as in `build`.
        plugins: Those that the engine was built with.
        strict: Refuses an engine that would have to be planned again.
        ignore_stored_code: Compiles GPU kernels afresh, and does not trust those in the file.
    """
    needed = plugin_list(plugins)
    source, is_path = _engine_source(engine)
    device = _arguments.text("device", device)
    strict = _arguments.flag("strict", strict)
    ignores_code = _arguments.flag("ignore_stored_code", ignore_stored_code)
    count = _thread_count(threads)
    core = _core.load(source, is_path, device, count, strict, ignores_code, plugin_sources(needed))
    return Engine(core, {"plugins": needed})
