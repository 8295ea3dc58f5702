"""The settings of a TensorRT build."""

import functools
from collections.abc import Sequence
from typing import Any

from .. import _core
from ._logger import ILogger, Severity
from ._members import Offered, refuse
from ._types import BuilderFlag, DeviceType, Dims, MemoryPoolType, ProfilingVerbosity


class IHostMemory(bytes):
    @property
    def nbytes(self) -> int:
        return len(self)

    def __enter__(self) -> "IHostMemory":
        return self

    def __exit__(self, *_: object) -> None:
        pass


class IOptimizationProfile(Offered):
    def __init__(self) -> None:
        self._shapes: dict[str, list[Dims]] = {}

    def set_shape(
        self, input: str, min: Sequence[int], opt: Sequence[int], max: Sequence[int]
    ) -> None:
        same_rank = len(min) == len(opt) == len(max)
        if not same_rank or not all(
            0 <= a <= b <= c for a, b, c in zip(min, opt, max, strict=True)
        ):
            raise RuntimeError(
                f'the shapes of "{input}" must rise from min {min} over opt {opt} to max {max}'
            )
        self._shapes[input] = [Dims(min), Dims(opt), Dims(max)]

    def get_shape(self, input: str) -> list[Dims]:
        return self._shapes.get(input, [])

    def _ranges(self) -> dict[str, tuple[Dims, Dims, Dims]]:
        return {name: (low, opt, high) for name, (low, opt, high) in self._shapes.items()}


class ITimingCache(Offered):
    """Ingot keeps its timings on disk by itself. This carries them to another machine."""

    def __init__(self, content: bytes) -> None:
        self._content = content

    def serialize(self) -> IHostMemory:
        return IHostMemory(_core.export_timings().encode())


class IBuilderConfig(Offered):
    """Kernels take the workspace that they need, so its limit is only remembered."""

    flags = 1 << BuilderFlag.TF32
    builder_optimization_level = 3
    max_workspace_size = 0
    avg_timing_iterations = 1
    profiling_verbosity = ProfilingVerbosity.LAYER_NAMES_ONLY
    int8_calibrator: Any = None

    def __init__(self, logger: ILogger) -> None:
        self._logger = logger
        self._profiles: list[IOptimizationProfile] = []
        self._calibration_profile: IOptimizationProfile | None = None
        self._timing_cache: ITimingCache | None = None

    @property
    def DLA_core(self) -> int:
        return -1

    @DLA_core.setter
    def DLA_core(self, core: int) -> None:
        if core >= 0:
            refuse("IBuilderConfig", "DLA_core")

    @property
    def default_device_type(self) -> DeviceType:
        return DeviceType.GPU

    @default_device_type.setter
    def default_device_type(self, wanted: DeviceType) -> None:
        if wanted != DeviceType.GPU:
            refuse("IBuilderConfig", "default_device_type")

    def set_flag(self, flag: BuilderFlag) -> None:
        self.flags |= 1 << flag

    def clear_flag(self, flag: BuilderFlag) -> None:
        self.flags &= ~(1 << flag)

    def get_flag(self, flag: BuilderFlag) -> bool:
        return bool(self.flags >> flag & 1)

    def set_memory_pool_limit(self, pool: MemoryPoolType, pool_size: int) -> None:
        self.max_workspace_size = pool_size

    def get_memory_pool_limit(self, pool: MemoryPoolType) -> int:
        return self.max_workspace_size

    @property
    def num_optimization_profiles(self) -> int:
        return len(self._profiles)

    def add_optimization_profile(self, profile: IOptimizationProfile) -> int:
        if not isinstance(profile, IOptimizationProfile):
            self._logger.log(Severity.ERROR, "a profile comes from create_optimization_profile")
            return -1
        self._profiles.append(profile)
        return len(self._profiles) - 1

    def set_calibration_profile(self, profile: IOptimizationProfile) -> bool:
        if isinstance(profile, IOptimizationProfile):
            self._calibration_profile = profile
        return self._calibration_profile is profile

    def create_timing_cache(self, serialized_timing_cache: Any) -> ITimingCache:
        return ITimingCache(bytes(serialized_timing_cache))

    def set_timing_cache(self, cache: ITimingCache, ignore_mismatch: bool = False) -> bool:
        self._timing_cache = cache
        warn = functools.partial(self._logger.log, Severity.WARNING)
        return _core.trt_import_timings(cache._content, warn)

    def get_timing_cache(self) -> ITimingCache | None:
        return self._timing_cache
