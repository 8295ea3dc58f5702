// IRuntime, ICudaEngine and IEngineInspector.
#include <algorithm>

#include "nvinfer/facades.h"

namespace ingot::tensorrt {
namespace {

class InspectorFacade final : public nv::IEngineInspector {
 public:
  explicit InspectorFacade(const CudaEngine& engine)
      : steps_(engine.describe_steps()), whole_(engine.describe()) {}

  const char* getLayerInformation(int32_t index,
                                  nv::LayerInformationFormat /*format*/) const noexcept override {
    return index >= 0 && index < std::ssize(steps_) ? steps_[index].c_str() : nullptr;
  }
  const char* getEngineInformation(nv::LayerInformationFormat /*format*/) const noexcept override {
    return whole_.c_str();
  }

 private:
  std::vector<std::string> steps_;
  std::string whole_;
};

class EngineFacade final : public Reporting<nv::ICudaEngine> {
 public:
  EngineFacade(std::shared_ptr<const CudaEngine> engine, const Reporter& inherited)
      : Reporting(inherited), engine_(std::move(engine)) {
    // A program would size its buffers by a wrong type.
    for (const TensorInfo& tensor : engine_->tensors) {
      try {
        to_nv(tensor.type);
        to_nv(tensor.shape);
      } catch (const Error& error) {
        refuse("the engine's tensor ", quote(tensor.name), " cannot be offered: ", error.what());
      }
    }
  }

  const char* getName() const noexcept override { return engine_->notes.name.c_str(); }
  nv::IHostMemory* serialize() const noexcept override {
    return reporter.or_null([&] { return new_host_memory(engine_->serialize()); });
  }
  nv::IExecutionContext* createExecutionContext(
      nv::ExecutionContextAllocationStrategy /*strategy*/) noexcept override {
    return reporter.or_null([&] { return new_context(*this, engine_, reporter); });
  }
  nv::IEngineInspector* createEngineInspector() const noexcept override {
    return reporter.or_null([&] { return new InspectorFacade(*engine_); });
  }
  int32_t getNbLayers() const noexcept override {
    return reporter.guard(-1,
                          [&] { return static_cast<int32_t>(engine_->describe_steps().size()); });
  }
  int32_t getNbOptimizationProfiles() const noexcept override {
    return static_cast<int32_t>(engine_->notes.profiles.size());
  }
  bool hasImplicitBatchDimension() const noexcept override { return engine_->has_implicit_batch(); }
  int32_t getMaxBatchSize() const noexcept override {
    return engine_->has_implicit_batch() ? static_cast<int32_t>(engine_->notes.max_batch) : 1;
  }
  size_t getDeviceMemorySize() const noexcept override {
    return reporter.guard(size_t{0}, [&] { return engine_->working_bytes(std::nullopt); });
  }
  size_t getDeviceMemorySizeForProfile(int32_t profile) const noexcept override {
    return reporter.guard(size_t{0}, [&] { return engine_->working_bytes(profile); });
  }

  int32_t getNbIOTensors() const noexcept override {
    return static_cast<int32_t>(engine_->tensors.size());
  }
  const char* getIOTensorName(int32_t index) const noexcept override {
    return reporter.or_null([&] {
      if (index < 0 || index >= getNbIOTensors()) refuse("the engine has no tensor number ", index);
      return engine_->tensors[index].name.c_str();
    });
  }
  nv::TensorIOMode getTensorIOMode(const char* name) const noexcept override {
    return reporter.guard(nv::TensorIOMode::kNONE, [&] {
      return engine_->is_input(index_of(name)) ? nv::TensorIOMode::kINPUT
                                               : nv::TensorIOMode::kOUTPUT;
    });
  }
  nv::Dims getTensorShape(const char* name) const noexcept override { return shape_of(name); }
  nv::DataType getTensorDataType(const char* name) const noexcept override { return type_of(name); }
  nv::Dims getProfileShape(const char* name, int32_t profile,
                           nv::OptProfileSelector select) const noexcept override {
    return profile_shape_of(name, profile, select);
  }
  int32_t getTensorBytesPerComponent(const char* name,
                                     int32_t /*profile*/) const noexcept override {
    return reporter.guard(0, [&] {
      return static_cast<int32_t>(element_bytes(engine_->tensors[index_of(name)].type));
    });
  }

  int32_t getNbBindings() const noexcept override {
    return static_cast<int32_t>(engine_->binding_count());
  }
  int32_t getBindingIndex(const char* name) const noexcept override {
    return reporter.guard(
        -1, [&] { return static_cast<int32_t>(engine_->binding_index(from_nv(name))); });
  }
  const char* getBindingName(int32_t binding) const noexcept override {
    return reporter.or_null([&] { return engine_->binding_name(binding).c_str(); });
  }
  bool bindingIsInput(int32_t binding) const noexcept override {
    return reporter.guard(false, [&] { return engine_->is_input(index_of(binding)); });
  }
  nv::Dims getBindingDimensions(int32_t binding) const noexcept override {
    return shape_of(binding);
  }
  nv::DataType getBindingDataType(int32_t binding) const noexcept override {
    return type_of(binding);
  }
  nv::Dims getProfileDimensions(int32_t binding, int32_t profile,
                                nv::OptProfileSelector select) const noexcept override {
    return profile_shape_of(binding, profile, select);
  }

 private:
  // A key is a tensor's name or a binding's number.
  size_t index_of(const char* name) const { return engine_->index_of(from_nv(name)); }
  size_t index_of(int32_t binding) const { return engine_->tensor_of_binding(binding); }

  nv::Dims shape_of(auto key) const {
    return reporter.guard(invalid_dims, [&] {
      return to_nv(engine_->visible(engine_->tensors[index_of(key)].shape));
    });
  }
  nv::DataType type_of(auto key) const {
    return reporter.guard(nv::DataType::kFLOAT,
                          [&] { return to_nv(engine_->tensors[index_of(key)].type); });
  }
  nv::Dims profile_shape_of(auto key, int32_t profile, nv::OptProfileSelector select) const {
    return reporter.guard(invalid_dims, [&] {
      ShapeRange range = engine_->range_of(index_of(key), profile);
      return to_nv(engine_->visible(selected(range, select)));
    });
  }

  std::shared_ptr<const CudaEngine> engine_;
};

class RuntimeFacade final : public Reporting<nv::IRuntime> {
 public:
  explicit RuntimeFacade(nv::ILogger* logger) : Reporting(Reporter(logger)), global_(logger) {}

  nv::ICudaEngine* deserializeCudaEngine(const void* data, size_t size) noexcept override {
    return reporter.or_null([&] {
      if (data == nullptr) refuse("the engine's bytes are null");
      // The program's addresses are the GPU's if there is one, whatever the engine was built on.
      const LoadOptions options{.device = default_device(), .allocator = allocator_of(allocator_)};
      return new_engine(CudaEngine::deserialize({static_cast<const char*>(data), size}, options),
                        reporter);
    });
  }
  nv::ICudaEngine* deserializeCudaEngine(nv::IStreamReader& reader) noexcept override {
    return reporter.or_null([&] {
      constexpr int64_t chunk_bytes = 1 << 20;
      std::string bytes;
      for (int64_t count = 1; count > 0;) {
        const size_t start = bytes.size();
        bytes.resize(start + chunk_bytes);
        count = reader.read(bytes.data() + start, chunk_bytes);
        bytes.resize(start + std::clamp<int64_t>(count, 0, chunk_bytes));
      }
      return deserializeCudaEngine(bytes.data(), bytes.size());
    });
  }
  void setGpuAllocator(nv::IGpuAllocator* allocator) noexcept override { allocator_ = allocator; }
  nv::ILogger* getLogger() const noexcept override { return reporter.logger; }
  void setDLACore(int32_t core) noexcept override {
    if (core >= 0)
      reporter.report_error("Ingot has no back end for the DLA, so no layer runs there");
  }

 private:
  GlobalLogger global_;
  nv::IGpuAllocator* allocator_ = nullptr;
};

}  // namespace

nv::ICudaEngine* new_engine(std::shared_ptr<const CudaEngine> engine, const Reporter& reporter) {
  return new EngineFacade(std::move(engine), reporter);
}

}  // namespace ingot::tensorrt

void* createInferRuntime_INTERNAL(void* logger, int32_t version) noexcept {
  auto* destination = static_cast<nvinfer1::ILogger*>(logger);
  return ingot::tensorrt::Reporter(destination).or_null([&]() -> nvinfer1::IRuntime* {
    ingot::tensorrt::check_start(destination, version);
    return new ingot::tensorrt::RuntimeFacade(destination);
  });
}
