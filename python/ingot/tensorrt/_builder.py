"""Turns a network and a config into the arguments of `ingot.build`."""

import functools
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .._build import build
from .._calibration import Calibration
from .._core import Error
from .._engine import Engine
from .._network import Network
from ._calibrators import batches, call_guarded
from ._config import IBuilderConfig, IHostMemory, IOptimizationProfile
from ._logger import ILogger, Severity, reporting_to
from ._members import Offered
from ._network import INetworkDefinition, plugin_libraries
from ._runtime import ICudaEngine
from ._types import (
    BuilderFlag,
    CalibrationAlgoType,
    DataType,
    LayerType,
    NetworkDefinitionCreationFlag,
    type_name,
)

_WEIGHTED = (LayerType.CONVOLUTION, LayerType.DECONVOLUTION, LayerType.MATRIX_MULTIPLY)


@functools.cache
def _default_device() -> str:
    network = Network()
    network.add_output("y", network.add_input("x", "float32", [1]))
    return build(network, opt_level=0, cache=False).device


def _ranges(network: INetworkDefinition, config: IBuilderConfig) -> dict[str, list[Sequence[int]]]:
    """One range covers all profiles, and is tuned at the first one's opt."""
    names = {tensor.name for tensor in network._inputs}
    for profile in config._profiles:
        if unknown := profile._shapes.keys() - names:
            raise Error(f"a profile names {sorted(unknown)}, but the inputs are {sorted(names)}")
    ranges: dict[str, list[Sequence[int]]] = {}
    for tensor in network._inputs:
        given = [shapes for p in config._profiles if (shapes := p.get_shape(tensor.name))]
        if not given and -1 in tensor.shape:
            raise Error(f'input "{tensor.name}" is dynamic, but no optimization profile has it')
        if any(len(shapes[0]) != len(tensor.shape) for shapes in given):
            raise Error(f'a profile does not fit input "{tensor.name}", of shape {tensor.shape}')
        lows, typical, highs = zip(*(given or [[tensor.shape] * 3]), strict=True)
        least = [min(sizes) for sizes in zip(*lows, strict=True)]
        ranges[tensor.name] = [least, typical[0], [max(s) for s in zip(*highs, strict=True)]]
    return ranges


def _precision(network: INetworkDefinition, config: IBuilderConfig, device: str) -> str:
    names = {BuilderFlag.INT8: "int8", BuilderFlag.FP16: "fp16", BuilderFlag.BF16: "bf16"}
    allowed = [name for flag, name in names.items() if config.get_flag(flag)]
    if allowed and network._is_strongly_typed:
        raise Error("a strongly typed network takes no precision flags")
    if config.get_flag(BuilderFlag.TF32):
        allowed.append("tf32")
    # A flag allows a type, and a CPU gains only from INT8.
    return next((name for name in allowed if name == "int8" or device != "cpu"), "fp32")


def _pins(
    network: INetworkDefinition, config: IBuilderConfig, precision: str, device: str
) -> dict[str, str]:
    """Layers without weights always compute in FP32, so only the others can be pinned."""
    obeys = config.get_flag(BuilderFlag.OBEY_PRECISION_CONSTRAINTS)
    prefers = (BuilderFlag.PREFER_PRECISION_CONSTRAINTS, BuilderFlag.STRICT_TYPES)
    if not obeys and not any(map(config.get_flag, prefers)):
        return {}
    narrow_types = {"int8": DataType.HALF, "fp16": DataType.HALF, "bf16": DataType.BF16}
    wide = DataType.FLOAT if device == "cpu" else narrow_types.get(precision, DataType.FLOAT)
    can_pin = precision == "int8" and not network._is_quantized
    pins = {}
    for layer in network._layers:
        if not layer.precision_is_set or layer.type not in _WEIGHTED:
            continue
        if can_pin:
            pins[layer.name] = "8-bit" if layer.precision == DataType.INT8 else "wide"
        if (
            can_pin
            if layer.precision == DataType.INT8
            else wide in (layer.precision, DataType.FLOAT)
        ):
            continue
        reason = f'layer "{layer.name}" cannot run in {type_name(layer.precision)}'
        reason += f": this engine's wide layers are all {type_name(wide)}"
        if obeys:
            raise Error(reason)
        config._logger.log(Severity.WARNING, reason)
    return pins


class Builder(Offered):
    """Engines run on the GPU if there is one, and otherwise on the CPU, with host addresses."""

    max_batch_size = 1
    max_threads = 1
    num_DLA_cores = 0
    platform_has_fast_int8 = True

    def __init__(self, logger: ILogger) -> None:
        self._logger = logger

    @property
    def platform_has_fast_fp16(self) -> bool:
        return _default_device() != "cpu"

    platform_has_tf32 = platform_has_fast_fp16

    def create_network(self, flags: int = 0) -> INetworkDefinition:
        return INetworkDefinition(bool(flags >> NetworkDefinitionCreationFlag.STRONGLY_TYPED & 1))

    def create_builder_config(self) -> IBuilderConfig:
        return IBuilderConfig(self._logger)

    def create_optimization_profile(self) -> IOptimizationProfile:
        return IOptimizationProfile()

    def build_engine(
        self, network: INetworkDefinition, config: IBuilderConfig
    ) -> ICudaEngine | None:
        with reporting_to(self._logger):
            return ICudaEngine(self._build(network, config), self._logger)
        return None

    def build_serialized_network(
        self, network: INetworkDefinition, config: IBuilderConfig
    ) -> IHostMemory | None:
        engine = self.build_engine(network, config)
        return None if engine is None else engine.serialize()

    def _build(self, network: INetworkDefinition, config: IBuilderConfig) -> Engine:
        if network._model is None:
            raise Error("the network is empty: no model has been parsed into it")
        device = _default_device()
        if device == "cpu":
            self._logger.log(Severity.WARNING, "there is no GPU, so the engine is for the CPU")
        precision = _precision(network, config, device)
        level = config.builder_optimization_level
        ranges = _ranges(network, config)
        build_with = functools.partial(
            build,
            network._model,
            device,
            precision,
            ranges,
            opt_level=0 if level < 1 else 1 if level < 4 else 2,
            cache=not config.get_flag(BuilderFlag.DISABLE_TIMING_CACHE),
            plugins=plugin_libraries(),
            layer_precisions=_pins(network, config, precision, device),
            extra_outputs=network._marked,
        )
        if precision != "int8" or network._is_quantized or config.int8_calibrator is None:
            return build_with()
        shapes = {name: opt for name, (_, opt, _) in ranges.items()}
        if profile := config._calibration_profile:
            shapes |= {name: opt for name, (_, opt, _) in profile._shapes.items()}
        data = batches(config.int8_calibrator, network._inputs, shapes, device, self._logger)
        return self._calibrated(build_with, config.int8_calibrator, data)

    def _calibrated(
        self, build_with: "functools.partial[Engine]", calibrator: Any, data: Any
    ) -> Engine:
        if cache := call_guarded(self._logger, calibrator.read_calibration_cache):
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder) / "calibration.cache"
                path.write_bytes(cache.encode() if isinstance(cache, str) else cache)
                return build_with(calibration_data=path)
        is_minmax = calibrator.get_algorithm() == CalibrationAlgoType.MINMAX_CALIBRATION
        method = Calibration(method="minmax" if is_minmax else "entropy")
        engine = build_with(calibration_data=data, calibration=method)
        ranges = memoryview(engine.calibration_cache().encode())
        call_guarded(self._logger, calibrator.write_calibration_cache, ranges)
        return engine
