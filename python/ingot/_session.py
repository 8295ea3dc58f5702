"""ONNX Runtime's everyday calls, answered by an engine."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from . import _arguments, _core
from ._build import build, check_option_names
from ._core import Error
from ._engine import Engine, TensorInfo
from ._io_binding import IOBinding

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_GPU_PROVIDERS = (_CUDA, "TensorrtExecutionProvider")
_ONNX_NAMES = {"float32": "float", "float64": "double", "object": "string"}


@dataclass(frozen=True)
class NodeArg:
    """An input or output. A dynamic size is the model's name for it, or else None."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass
class ModelMetadata:
    """Its fields are named as in ONNX Runtime."""

    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = 0
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


def _device_for(providers: object, provider_options: Sequence[Mapping[str, Any]] | None) -> str:
    """As in ONNX Runtime, providers are wishes in order. Those of other devices are skipped."""
    if providers is None:
        return "auto"
    names, gpu = [], 0
    for i, provider in enumerate(_arguments.items("providers", providers, "a list of names")):
        options = provider_options[i] if provider_options and i < len(provider_options) else {}
        name, options = provider if isinstance(provider, tuple) else (provider, options)
        if name in _GPU_PROVIDERS:
            gpu = gpu or options.get("device_id", 0)
        if name == _CPU or name in _GPU_PROVIDERS:
            names.append(name)
    if not names:
        return "auto"
    if names[0] == _CPU:
        return "cpu"
    return "auto" if _CPU in names and str(gpu) == "0" else f"cuda:{gpu}"


class InferenceSession:
    """Stands in for `onnxruntime.InferenceSession`.

    Args:
        path_or_bytes: An ONNX model.
        sess_options: ONNX Runtime's own. Only `intra_op_num_threads` is heeded.
        providers: Their order chooses between the CPU and a GPU.
        provider_options: Only `device_id` is heeded.
        build_options: Those of `ingot.build`, such as `precision`. They overrule the above.
    """

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: Any = None,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **build_options: Any,
    ) -> None:
        check_option_names(build_options)
        if not isinstance(path_or_bytes, bytes):
            _arguments.path("path_or_bytes", path_or_bytes, "a path or bytes")
        build_options.setdefault("device", _device_for(providers, provider_options))
        build_options.setdefault(
            "threads", getattr(sess_options, "intra_op_num_threads", 0) or None
        )
        self.engine: Engine = build(path_or_bytes, **build_options)
        self._source, self._build_options = path_or_bytes, build_options
        is_path = not isinstance(path_or_bytes, bytes)
        # optimum reads this, though ONNX Runtime calls it private.
        self._model_path = os.fsdecode(path_or_bytes) if is_path else None
        fields, self._axis_names = _core.model_metadata(os.fsencode(path_or_bytes), is_path)
        self._metadata = ModelMetadata(*fields)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: object = None,
    ) -> list[Any]:
        """The named outputs, or all of them in the model's order, as NumPy arrays."""
        wanted = _arguments.items("output_names", output_names or (), "a list of names or None")
        outputs = self.engine.run(input_feed, on_device=False)
        for name in wanted:
            if name not in outputs:
                raise Error(f"there is no output called {name!r}; the outputs are {list(outputs)}")
        return [outputs[name] for name in wanted or outputs]

    def get_inputs(self) -> list[NodeArg]:
        """The inputs, in the model's order."""
        return [self._described(tensor) for tensor in self.engine.inputs]

    def get_outputs(self) -> list[NodeArg]:
        """The outputs, in the model's order."""
        return [self._described(tensor) for tensor in self.engine.outputs]

    def get_modelmeta(self) -> ModelMetadata:
        """The model's producer, version, descriptions and `custom_metadata_map`."""
        return self._metadata

    def get_providers(self) -> list[str]:
        """ONNX Runtime's names for the device in use."""
        return [_CPU] if self.engine.device == "cpu" else [_CUDA, _CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """By provider. A GPU's has its `device_id`."""
        gpu = self.engine.device.partition(":")[2]
        return {name: {"device_id": gpu} if name == _CUDA else {} for name in self.get_providers()}

    def set_providers(
        self,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Builds the model again, unless it is on the device that these name."""
        device = _device_for(providers, provider_options)
        if device != self.engine.device:
            self.engine = build(self._source, **{**self._build_options, "device": device})

    def io_binding(self) -> IOBinding:
        """Has ONNX Runtime's methods for arrays and addresses, but none for an `OrtValue`."""
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: object = None) -> None:
        """Runs on the bound inputs, and returns when the bound outputs are written."""
        if not isinstance(iobinding, IOBinding):
            _arguments.reject("iobinding", iobinding, "what io_binding returns")
        iobinding._run(self.engine)

    # insightface reads these two.
    @property
    def _providers(self) -> list[str]:
        return self.get_providers()

    @property
    def _provider_options(self) -> dict[str, dict[str, str]]:
        return self.get_provider_options()

    def _described(self, tensor: TensorInfo) -> NodeArg:
        names = dict(enumerate(self._axis_names.get(tensor.name, ())))
        known = {name: name for declared in self._axis_names.values() for name in declared}
        shape = [
            size if isinstance(size, int) else names.get(axis) or known.get(size)
            for axis, size in enumerate(tensor.shape)
        ]
        type_name = _ONNX_NAMES.get(tensor.dtype.name, tensor.dtype.name.replace("_", ""))
        return NodeArg(tensor.name, f"tensor({type_name})", shape)
