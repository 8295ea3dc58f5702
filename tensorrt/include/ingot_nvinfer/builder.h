// Building engines. The builder owns profiles; the caller owns all else, and frees it in any order.
#pragma once

#include "network.h"
#include "runtime.h"

extern "C" TENSORRTAPI void* createInferBuilder_INTERNAL(void* logger, int32_t version) noexcept;

namespace nvinfer1 {

#if NV_TENSORRT_MAJOR == 8
enum class BuilderFlag : int32_t {
  kFP16,
  kINT8,
  kDEBUG,
  kGPU_FALLBACK,
  kSTRICT_TYPES,
  kREFIT,
  kDISABLE_TIMING_CACHE,
  kTF32,
  kSPARSE_WEIGHTS,
  kSAFETY_SCOPE,
  kOBEY_PRECISION_CONSTRAINTS,
  kPREFER_PRECISION_CONSTRAINTS,
  kDIRECT_IO,
  kREJECT_EMPTY_ALGORITHMS,
  kENABLE_TACTIC_HEURISTIC,
  kVERSION_COMPATIBLE,
  kEXCLUDE_LEAN_RUNTIME,
  kFP8,
  kBF16
};
#else
enum class BuilderFlag : int32_t {
  kFP16,
  kINT8,
  kDEBUG,
  kGPU_FALLBACK,
  kREFIT,
  kDISABLE_TIMING_CACHE,
  kTF32,
  kSPARSE_WEIGHTS,
  kSAFETY_SCOPE,
  kOBEY_PRECISION_CONSTRAINTS,
  kPREFER_PRECISION_CONSTRAINTS,
  kDIRECT_IO,
  kREJECT_EMPTY_ALGORITHMS,
  kVERSION_COMPATIBLE,
  kEXCLUDE_LEAN_RUNTIME,
  kFP8,
  kERROR_ON_TIMING_CACHE_MISS,
  kBF16,
  kDISABLE_COMPILATION_CACHE,
  kSTRICT_TYPES = 30
};
#endif
using BuilderFlags = uint32_t;

enum class MemoryPoolType : int32_t {
  kWORKSPACE,
  kDLA_MANAGED_SRAM,
  kDLA_LOCAL_DRAM,
  kDLA_GLOBAL_DRAM,
  kTACTIC_DRAM,
  kTACTIC_SHARED_MEMORY
};

enum class RuntimePlatform : int32_t { kSAME_AS_BUILD, kWINDOWS_AMD64 };
enum class TilingOptimizationLevel : int32_t { kNONE, kFAST, kMODERATE, kFULL };
enum class QuantizationFlag : int32_t { kCALIBRATE_BEFORE_FUSION };

#if NV_TENSORRT_MAJOR == 8
enum class PreviewFeature : int32_t {
  kFASTER_DYNAMIC_SHAPES_0805,
  kDISABLE_EXTERNAL_TACTIC_SOURCES_FOR_CORE_0805,
  kPROFILE_SHARING_0806
};
#else
enum class PreviewFeature : int32_t { kPROFILE_SHARING_0806 };
#endif

class IOptimizationProfile : public INoCopy {
 public:
  virtual bool setDimensions(char const* inputName, OptProfileSelector select,
                             Dims const& dims) noexcept = 0;
  virtual Dims getDimensions(char const* inputName, OptProfileSelector select) const noexcept = 0;
  virtual bool isValid() const noexcept = 0;
};

/// Ingot keeps its timings on disk by itself. This carries them to another machine.
class ITimingCache : public INoCopy {
 public:
  virtual IHostMemory* serialize() const noexcept = 0;
  virtual bool combine(ITimingCache const& other, bool ignoreMismatch) noexcept = 0;
  virtual bool reset() noexcept = 0;
};

class IBuilderConfig : public INoCopy {
 public:
  void destroy() noexcept { delete this; }
  virtual void reset() noexcept = 0;

  virtual void setFlags(BuilderFlags flags) noexcept = 0;
  virtual BuilderFlags getFlags() const noexcept = 0;
  void setFlag(BuilderFlag flag) noexcept { setFlags(getFlags() | detail::bit(flag)); }
  void clearFlag(BuilderFlag flag) noexcept { setFlags(getFlags() & ~detail::bit(flag)); }
  bool getFlag(BuilderFlag flag) const noexcept { return (getFlags() & detail::bit(flag)) != 0; }
  /// 0 times nothing, 1 to 3 time a shortlist of tactics, and 4 and 5 time them all.
  virtual void setBuilderOptimizationLevel(int32_t level) noexcept = 0;
  virtual int32_t getBuilderOptimizationLevel() const noexcept = 0;
  virtual void setProgressMonitor(IProgressMonitor* monitor) noexcept = 0;
  virtual IProgressMonitor* getProgressMonitor() const noexcept = 0;

  virtual int32_t addOptimizationProfile(IOptimizationProfile const* profile) noexcept = 0;
  virtual int32_t getNbOptimizationProfiles() const noexcept = 0;
  virtual void setInt8Calibrator(IInt8Calibrator* calibrator) noexcept = 0;
  virtual IInt8Calibrator* getInt8Calibrator() const noexcept = 0;
  virtual bool setCalibrationProfile(IOptimizationProfile const* profile) noexcept = 0;
  virtual IOptimizationProfile const* getCalibrationProfile() noexcept = 0;

  virtual ITimingCache* createTimingCache(void const* data, std::size_t size) const noexcept = 0;
  virtual bool setTimingCache(ITimingCache const& cache, bool ignoreMismatch) noexcept = 0;
  virtual ITimingCache const* getTimingCache() const noexcept = 0;

  /// There is no DLA. The build fails if it is asked for, unless kGPU_FALLBACK is set.
  virtual void setDefaultDeviceType(DeviceType type) noexcept = 0;
  virtual DeviceType getDefaultDeviceType() const noexcept = 0;
  void setDLACore(int32_t /*core*/) noexcept {}
  int32_t getDLACore() const noexcept { return -1; }
  bool canRunOnDLA(ILayer const* /*layer*/) const noexcept { return false; }

  /// Kernels take the workspace that they need, so a limit is only remembered.
  virtual void setMemoryPoolLimit(MemoryPoolType pool, std::size_t size) noexcept = 0;
  virtual std::size_t getMemoryPoolLimit(MemoryPoolType pool) const noexcept = 0;
  void setMaxWorkspaceSize(std::size_t size) noexcept {
    setMemoryPoolLimit(MemoryPoolType::kWORKSPACE, size);
  }
  std::size_t getMaxWorkspaceSize() const noexcept {
    return getMemoryPoolLimit(MemoryPoolType::kWORKSPACE);
  }

  // These tune TensorRT's builder, and change no result.

  void setProfileStream(cudaStream_t /*stream*/) noexcept {}
  void setAvgTimingIterations(int32_t /*count*/) noexcept {}
  void setMinTimingIterations(int32_t /*count*/) noexcept {}
  void setMaxAuxStreams(int32_t /*count*/) noexcept {}
  void setProfilingVerbosity(ProfilingVerbosity /*verbosity*/) noexcept {}
  void setPreviewFeature(PreviewFeature /*feature*/, bool /*isOn*/) noexcept {}
  void setQuantizationFlag(QuantizationFlag /*flag*/) noexcept {}
  /// Every engine loads on other GPUs and platforms too.
  void setHardwareCompatibilityLevel(HardwareCompatibilityLevel /*level*/) noexcept {}
  void setRuntimePlatform(RuntimePlatform /*platform*/) noexcept {}
  bool setTilingOptimizationLevel(TilingOptimizationLevel /*level*/) noexcept { return true; }
  bool setTacticSources(TacticSources /*sources*/) noexcept { return true; }
  TacticSources getTacticSources() const noexcept { return 0; }
};

/// Engines run on the GPU if there is one, and otherwise on the CPU.
class IBuilder : public IReporting {
 public:
  void destroy() noexcept { delete this; }
  virtual INetworkDefinition* createNetworkV2(NetworkDefinitionCreationFlags flags) noexcept = 0;
  virtual IBuilderConfig* createBuilderConfig() noexcept = 0;
  virtual IOptimizationProfile* createOptimizationProfile() noexcept = 0;
  virtual IHostMemory* buildSerializedNetwork(INetworkDefinition& network,
                                              IBuilderConfig& config) noexcept = 0;
  virtual ICudaEngine* buildEngineWithConfig(INetworkDefinition& network,
                                             IBuilderConfig& config) noexcept = 0;

  /// For networks with an implicit batch.
  virtual void setMaxBatchSize(int32_t batchSize) noexcept = 0;
  virtual int32_t getMaxBatchSize() const noexcept = 0;
  virtual bool setMaxThreads(int32_t count) noexcept = 0;
  virtual int32_t getMaxThreads() const noexcept = 0;
  virtual void setGpuAllocator(IGpuAllocator* allocator) noexcept = 0;
  virtual ILogger* getLogger() const noexcept = 0;
  IPluginRegistry& getPluginRegistry() noexcept { return *::getPluginRegistry(); }

  virtual bool platformHasFastFp16() const noexcept = 0;
  bool platformHasTf32() const noexcept { return platformHasFastFp16(); }
  bool platformHasFastInt8() const noexcept { return true; }
  int32_t getNbDLACores() const noexcept { return 0; }
  int32_t getMaxDLABatchSize() const noexcept { return 0; }
};

inline IBuilder* createInferBuilder(ILogger& logger) noexcept {
  return static_cast<IBuilder*>(createInferBuilder_INTERNAL(&logger, NV_TENSORRT_VERSION));
}

}  // namespace nvinfer1
