"""TensorRT's builder."""

import functools

from .. import _core
from ._calibrators import Source
from ._config import IBuilderConfig, IHostMemory, IOptimizationProfile
from ._logger import ILogger, Severity, reporting_to
from ._members import Offered
from ._network import INetworkDefinition
from ._runtime import ICudaEngine
from ._types import BuilderFlag, CalibrationAlgoType


class Builder(Offered):
    """Engines run on the GPU if there is one, and otherwise on the CPU, with host addresses."""

    max_batch_size = 1
    max_threads = 1
    num_DLA_cores = 0
    platform_has_fast_int8 = True

    def __init__(self, logger: ILogger) -> None:
        self._logger = logger

    @property
    def logger(self) -> ILogger:
        return self._logger

    @property
    def platform_has_fast_fp16(self) -> bool:
        return _core.trt_default_device() != "cpu"

    platform_has_tf32 = platform_has_fast_fp16

    def create_network(self, flags: int = 0) -> INetworkDefinition:
        return INetworkDefinition(flags, self._logger)

    def create_builder_config(self) -> IBuilderConfig:
        return IBuilderConfig(self._logger)

    def create_optimization_profile(self) -> IOptimizationProfile:
        return IOptimizationProfile()

    def build_engine(
        self, network: INetworkDefinition, config: IBuilderConfig
    ) -> ICudaEngine | None:
        warn = functools.partial(self._logger.log, Severity.WARNING)
        with reporting_to(self._logger):
            settings = self._settings(network, config)
            return ICudaEngine(_core.trt_build(network._core, settings, warn), self._logger)
        return None

    build_engine_with_config = build_engine

    def build_serialized_network(
        self, network: INetworkDefinition, config: IBuilderConfig
    ) -> IHostMemory | None:
        engine = self.build_engine(network, config)
        return None if engine is None else engine.serialize()

    def _settings(self, network: INetworkDefinition, config: IBuilderConfig) -> _core.TrtConfig:
        settings = _core.TrtConfig()
        settings.allows_int8 = config.get_flag(BuilderFlag.INT8)
        settings.allows_fp8 = config.get_flag(BuilderFlag.FP8)
        settings.allows_fp16 = config.get_flag(BuilderFlag.FP16)
        settings.allows_bf16 = config.get_flag(BuilderFlag.BF16)
        settings.allows_tf32 = config.get_flag(BuilderFlag.TF32)
        settings.uses_cache = not config.get_flag(BuilderFlag.DISABLE_TIMING_CACHE)
        settings.optimization_level = config.builder_optimization_level
        obeys = config.get_flag(BuilderFlag.OBEY_PRECISION_CONSTRAINTS)
        prefers = (BuilderFlag.PREFER_PRECISION_CONSTRAINTS, BuilderFlag.STRICT_TYPES)
        if obeys or any(map(config.get_flag, prefers)):
            settings.constrain(obeys)
        for profile in config._profiles:
            settings.add_profile(profile._ranges())
        if config._calibration_profile is not None:
            settings.set_calibration_profile(config._calibration_profile._ranges())
        is_implicit = network.has_implicit_batch_dimension
        settings.max_batch = self.max_batch_size if is_implicit else 1
        if settings.allows_int8 and (calibrator := config.int8_calibrator) is not None:
            settings.set_calibrator(
                Source(calibrator, self._logger),
                calibrator.get_batch_size() if is_implicit else 1,
                calibrator.get_algorithm() == CalibrationAlgoType.MINMAX_CALIBRATION,
            )
        return settings
