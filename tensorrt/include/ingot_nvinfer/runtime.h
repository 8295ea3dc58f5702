// Loading engines and running them. Addresses are the GPU's memory, or the host's without a GPU.
#pragma once

#include "plugin_registry.h"

extern "C" TENSORRTAPI void* createInferRuntime_INTERNAL(void* logger, int32_t version) noexcept;

namespace nvinfer1 {

class ICudaEngine;

/// A context is made with memory of its own, until `setDeviceMemory` gives it the caller's.
enum class ExecutionContextAllocationStrategy : int32_t {
  kSTATIC,
  kON_PROFILE_CHANGE,
  kUSER_MANAGED
};
enum class LayerInformationFormat : int32_t { kONELINE, kJSON };

class IExecutionContext : public IReporting {
 public:
  void destroy() noexcept { delete this; }
  virtual ICudaEngine const& getEngine() const noexcept = 0;
  virtual void setName(char const* name) noexcept = 0;
  virtual char const* getName() const noexcept = 0;

  virtual bool setOptimizationProfile(int32_t profileIndex) noexcept = 0;
  bool setOptimizationProfileAsync(int32_t profileIndex, cudaStream_t /*stream*/) noexcept {
    return setOptimizationProfile(profileIndex);
  }
  virtual int32_t getOptimizationProfile() const noexcept = 0;

  // By name.

  virtual bool setInputShape(char const* name, Dims const& dims) noexcept = 0;
  virtual Dims getTensorShape(char const* name) const noexcept = 0;
  virtual Dims getTensorStrides(char const* name) const noexcept = 0;
  virtual bool allInputDimensionsSpecified() const noexcept = 0;
  bool allInputShapesSpecified() const noexcept { return true; }
  /// Lists the inputs that still lack a shape, and returns their number, or -1.
  virtual int32_t inferShapes(int32_t nbMaxNames, char const** names) noexcept = 0;
  virtual bool setTensorAddress(char const* name, void* data) noexcept = 0;
  bool setInputTensorAddress(char const* name, void const* data) noexcept {
    return setTensorAddress(name, const_cast<void*>(data));
  }
  bool setOutputTensorAddress(char const* name, void* data) noexcept {
    return setTensorAddress(name, data);
  }
  virtual void const* getTensorAddress(char const* name) const noexcept = 0;
  void* getOutputTensorAddress(char const* name) const noexcept {
    return const_cast<void*>(getTensorAddress(name));
  }
  virtual bool setOutputAllocator(char const* name, IOutputAllocator* allocator) noexcept = 0;
  virtual IOutputAllocator* getOutputAllocator(char const* name) const noexcept = 0;
  /// -1 if it depends on data.
  virtual int64_t getMaxOutputSize(char const* name) const noexcept = 0;
  /// With an event, `enqueueV3` waits for its run, so that the inputs are consumed when it returns.
  virtual bool setInputConsumedEvent(cudaEvent_t event) noexcept = 0;
  virtual cudaEvent_t getInputConsumedEvent() const noexcept = 0;
  virtual bool enqueueV3(cudaStream_t stream) noexcept = 0;

  // By index.

  virtual bool setBindingDimensions(int32_t bindingIndex, Dims const& dims) noexcept = 0;
  virtual Dims getBindingDimensions(int32_t bindingIndex) const noexcept = 0;
  virtual Dims getStrides(int32_t bindingIndex) const noexcept = 0;
  /// It waits for the run.
  virtual bool executeV2(void* const* bindings) noexcept = 0;
  virtual bool enqueueV2(void* const* bindings, cudaStream_t stream,
                         cudaEvent_t* inputConsumed) noexcept = 0;
  /// The batch counts only where it is implicit.
  virtual bool execute(int32_t batchSize, void* const* bindings) noexcept = 0;
  virtual bool enqueue(int32_t batchSize, void* const* bindings, cudaStream_t stream,
                       cudaEvent_t* inputConsumed) noexcept = 0;

  // Working memory, aligned to 256 bytes.

  /// Of the engine's `getDeviceMemorySize`.
  virtual void setDeviceMemory(void* memory) noexcept = 0;
  virtual void setDeviceMemoryV2(void* memory, int64_t size) noexcept = 0;
  virtual size_t updateDeviceMemorySizeForShapes() noexcept = 0;

  // A profile runs the engine twice more, so it is slow.

  virtual void setProfiler(IProfiler* profiler) noexcept = 0;
  virtual IProfiler* getProfiler() const noexcept = 0;
  virtual void setEnqueueEmitsProfile(bool emits) noexcept = 0;
  virtual bool getEnqueueEmitsProfile() const noexcept = 0;
  virtual bool reportToProfiler() const noexcept = 0;
  virtual void setDebugSync(bool waits) noexcept = 0;
  virtual bool getDebugSync() const noexcept = 0;

  // These tune TensorRT, and change no result.

  void setAuxStreams(cudaStream_t* /*streams*/, int32_t /*count*/) noexcept {}
  void setPersistentCacheLimit(size_t /*size*/) noexcept {}
  bool setNvtxVerbosity(ProfilingVerbosity /*verbosity*/) noexcept { return true; }
};

/// Both formats give JSON, with one entry for each of Ingot's steps.
class IEngineInspector : public INoCopy {
 public:
  bool setExecutionContext(IExecutionContext const* /*context*/) noexcept { return true; }
  virtual char const* getLayerInformation(int32_t layerIndex,
                                          LayerInformationFormat format) const noexcept = 0;
  virtual char const* getEngineInformation(LayerInformationFormat format) const noexcept = 0;
};

/// Inputs are numbered first.
class ICudaEngine : public IReporting {
 public:
  void destroy() noexcept { delete this; }
  virtual char const* getName() const noexcept = 0;
  virtual IHostMemory* serialize() const noexcept = 0;
  virtual IExecutionContext* createExecutionContext(
      ExecutionContextAllocationStrategy strategy =
          ExecutionContextAllocationStrategy::kSTATIC) noexcept = 0;
  IExecutionContext* createExecutionContextWithoutDeviceMemory() noexcept {
    return createExecutionContext(ExecutionContextAllocationStrategy::kUSER_MANAGED);
  }
  virtual IEngineInspector* createEngineInspector() const noexcept = 0;
  virtual int32_t getNbLayers() const noexcept = 0;
  virtual int32_t getNbOptimizationProfiles() const noexcept = 0;
  virtual bool hasImplicitBatchDimension() const noexcept = 0;
  virtual int32_t getMaxBatchSize() const noexcept = 0;
  virtual size_t getDeviceMemorySize() const noexcept = 0;
  virtual size_t getDeviceMemorySizeForProfile(int32_t profileIndex) const noexcept = 0;
  int64_t getDeviceMemorySizeV2() const noexcept {
    return static_cast<int64_t>(getDeviceMemorySize());
  }
  int64_t getDeviceMemorySizeForProfileV2(int32_t profileIndex) const noexcept {
    return static_cast<int64_t>(getDeviceMemorySizeForProfile(profileIndex));
  }
  bool isRefittable() const noexcept { return false; }
  int32_t getNbAuxStreams() const noexcept { return 0; }
  EngineCapability getEngineCapability() const noexcept { return EngineCapability::kSTANDARD; }
  ProfilingVerbosity getProfilingVerbosity() const noexcept {
    return ProfilingVerbosity::kDETAILED;
  }

  // By name.

  virtual int32_t getNbIOTensors() const noexcept = 0;
  virtual char const* getIOTensorName(int32_t index) const noexcept = 0;
  virtual TensorIOMode getTensorIOMode(char const* name) const noexcept = 0;
  virtual Dims getTensorShape(char const* name) const noexcept = 0;
  virtual DataType getTensorDataType(char const* name) const noexcept = 0;
  virtual Dims getProfileShape(char const* name, int32_t profileIndex,
                               OptProfileSelector select) const noexcept = 0;

  // By index. Each profile has its own bindings, after those of the one before it.

  virtual int32_t getNbBindings() const noexcept = 0;
  virtual int32_t getBindingIndex(char const* name) const noexcept = 0;
  virtual char const* getBindingName(int32_t bindingIndex) const noexcept = 0;
  virtual bool bindingIsInput(int32_t bindingIndex) const noexcept = 0;
  virtual Dims getBindingDimensions(int32_t bindingIndex) const noexcept = 0;
  virtual DataType getBindingDataType(int32_t bindingIndex) const noexcept = 0;
  virtual Dims getProfileDimensions(int32_t bindingIndex, int32_t profileIndex,
                                    OptProfileSelector select) const noexcept = 0;

  // All tensors are row-major and on the device, even those that hold shapes.

  TensorLocation getTensorLocation(char const*) const noexcept { return TensorLocation::kDEVICE; }
  TensorLocation getLocation(int32_t) const noexcept { return TensorLocation::kDEVICE; }
  bool isShapeInferenceIO(char const*) const noexcept { return false; }
  bool isShapeBinding(int32_t) const noexcept { return false; }
  bool isExecutionBinding(int32_t) const noexcept { return true; }
  TensorFormat getTensorFormat(char const*, int32_t = 0) const noexcept {
    return TensorFormat::kLINEAR;
  }
  TensorFormat getBindingFormat(int32_t) const noexcept { return TensorFormat::kLINEAR; }
  char const* getTensorFormatDesc(char const*, int32_t = 0) const noexcept { return "Row-major"; }
  char const* getBindingFormatDesc(int32_t) const noexcept { return "Row-major"; }
  int32_t getTensorVectorizedDim(char const*, int32_t = 0) const noexcept { return -1; }
  int32_t getBindingVectorizedDim(int32_t) const noexcept { return -1; }
  int32_t getTensorComponentsPerElement(char const*, int32_t = 0) const noexcept { return 1; }
  int32_t getBindingComponentsPerElement(int32_t) const noexcept { return 1; }
  virtual int32_t getTensorBytesPerComponent(char const* name,
                                             int32_t profileIndex = 0) const noexcept = 0;
};

class IPluginFactory;

class IRuntime : public IReporting {
 public:
  void destroy() noexcept { delete this; }
  /// The bytes may be freed afterwards. Engines from `ingot build` load too.
  virtual ICudaEngine* deserializeCudaEngine(void const* data, std::size_t size) noexcept = 0;
  ICudaEngine* deserializeCudaEngine(void const* data, std::size_t size,
                                     IPluginFactory* /*unused*/) noexcept {
    return deserializeCudaEngine(data, size);
  }
  virtual ICudaEngine* deserializeCudaEngine(IStreamReader& reader) noexcept = 0;
  virtual void setGpuAllocator(IGpuAllocator* allocator) noexcept = 0;
  virtual ILogger* getLogger() const noexcept = 0;
  IPluginRegistry& getPluginRegistry() noexcept { return *::getPluginRegistry(); }

  /// There is no DLA, so this is logged as an error.
  virtual void setDLACore(int32_t core) noexcept = 0;
  int32_t getDLACore() const noexcept { return -1; }
  int32_t getNbDLACores() const noexcept { return 0; }

  // These change no result.

  bool setMaxThreads(int32_t count) noexcept { return count > 0; }
  void setEngineHostCodeAllowed(bool /*isAllowed*/) noexcept {}
  void setTempfileControlFlags(TempfileControlFlags /*flags*/) noexcept {}
  void setTemporaryDirectory(char const* /*path*/) noexcept {}
};

inline IRuntime* createInferRuntime(ILogger& logger) noexcept {
  return static_cast<IRuntime*>(createInferRuntime_INTERNAL(&logger, NV_TENSORRT_VERSION));
}

/// Refitting is not offered.
class IRefitter : public INoCopy {};

inline IRefitter* createInferRefitter(ICudaEngine& /*engine*/, ILogger& logger) noexcept {
  logger.log(ILogger::Severity::kERROR, "Ingot does not offer IRefitter; build the engine again");
  return nullptr;
}

}  // namespace nvinfer1
