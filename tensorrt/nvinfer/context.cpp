// IExecutionContext.
#include "core/execution_context.h"
#include "nvinfer/facades.h"

namespace ingot::tensorrt {
namespace {

Sizes row_major_strides(const Sizes& shape) {
  Sizes strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis) {
    const bool is_known = shape[axis - 1] >= 0 && strides[axis - 1] >= 0;
    strides[axis - 2] = is_known ? strides[axis - 1] * shape[axis - 1] : -1;
  }
  return strides;
}

class ContextFacade final : public Reporting<nv::IExecutionContext> {
 public:
  ContextFacade(const nv::ICudaEngine& facade, std::shared_ptr<const CudaEngine> engine,
                const Reporter& inherited)
      : Reporting(inherited), facade_(facade), context_(std::move(engine)) {}

  const nv::ICudaEngine& getEngine() const noexcept override { return facade_; }
  void setName(const char* name) noexcept override {
    reporter.attempt([&] { name_ = from_nv(name); });
  }
  const char* getName() const noexcept override { return name_.c_str(); }
  bool setOptimizationProfile(int32_t profile) noexcept override {
    return reporter.attempt([&] { context_.set_profile(profile); });
  }
  int32_t getOptimizationProfile() const noexcept override {
    return static_cast<int32_t>(context_.profile());
  }

  bool setInputShape(const char* name, const nv::Dims& dims) noexcept override {
    return set_shape(name, dims);
  }
  nv::Dims getTensorShape(const char* name) const noexcept override { return shape_of(name); }
  nv::Dims getTensorStrides(const char* name) const noexcept override { return strides_of(name); }
  bool allInputDimensionsSpecified() const noexcept override {
    return reporter.guard(false, [&] { return context_.inputs_without_shape().empty(); });
  }
  int32_t inferShapes(int32_t room, const char** names) noexcept override {
    return reporter.guard(-1, [&] {
      const std::vector<size_t> missing = context_.inputs_without_shape();
      for (int32_t i = 0; i < room && i < std::ssize(missing) && names != nullptr; ++i) {
        names[i] = engine().tensors[missing[i]].name.c_str();
      }
      context_.shape(engine().tensors.size() - 1);  // It throws if the shapes do not fit together.
      return static_cast<int32_t>(missing.size());
    });
  }
  bool setTensorAddress(const char* name, void* data) noexcept override {
    return reporter.attempt([&] { context_.set_address(index_of(name), data); });
  }
  const void* getTensorAddress(const char* name) const noexcept override {
    return reporter.or_null([&] { return context_.address(index_of(name)); });
  }
  bool setOutputAllocator(const char* name, nv::IOutputAllocator* allocator) noexcept override {
    return reporter.attempt([&] {
      const size_t index = index_of(name);
      context_.set_output_allocator(index,
                                    allocator != nullptr ? adapted(*allocator, index) : nullptr);
      allocators_[index] = allocator;
    });
  }
  nv::IOutputAllocator* getOutputAllocator(const char* name) const noexcept override {
    return reporter.or_null([&] {
      const auto found = allocators_.find(index_of(name));
      return found != allocators_.end() ? found->second : nullptr;
    });
  }
  int64_t getMaxOutputSize(const char* name) const noexcept override {
    return reporter.guard(int64_t{-1}, [&] { return context_.bytes_of(index_of(name)); });
  }
  bool setInputConsumedEvent(cudaEvent_t event) noexcept override {
    input_consumed_ = event;
    return true;
  }
  cudaEvent_t getInputConsumedEvent() const noexcept override { return input_consumed_; }
  bool enqueueV3(cudaStream_t stream) noexcept override {
    return reporter.attempt([&] { run(stream, input_consumed_ != nullptr); });
  }

  bool setBindingDimensions(int32_t binding, const nv::Dims& dims) noexcept override {
    return set_shape(binding, dims);
  }
  nv::Dims getBindingDimensions(int32_t binding) const noexcept override {
    return shape_of(binding);
  }
  nv::Dims getStrides(int32_t binding) const noexcept override { return strides_of(binding); }
  bool executeV2(void* const* bindings) noexcept override {
    return run_bindings(1, bindings, nullptr, true);
  }
  bool enqueueV2(void* const* bindings, cudaStream_t stream,
                 cudaEvent_t* consumed) noexcept override {
    return run_bindings(1, bindings, stream, consumed != nullptr);
  }
  bool execute(int32_t batch, void* const* bindings) noexcept override {
    return run_bindings(batch, bindings, nullptr, true);
  }
  bool enqueue(int32_t batch, void* const* bindings, cudaStream_t stream,
               cudaEvent_t* consumed) noexcept override {
    return run_bindings(batch, bindings, stream, consumed != nullptr);
  }

  void setDeviceMemory(void* memory) noexcept override {
    reporter.attempt([&] {
      if (!most_working_bytes_) most_working_bytes_ = engine().working_bytes(std::nullopt);
      // In TensorRT 10 it may have only the size that updateDeviceMemorySizeForShapes gave.
      context_.set_working_memory(memory, last_working_bytes_.value_or(*most_working_bytes_));
    });
  }
  void setDeviceMemoryV2(void* memory, int64_t size) noexcept override {
    reporter.attempt([&] { context_.set_working_memory(memory, size > 0 ? size : 0); });
  }
  size_t updateDeviceMemorySizeForShapes() noexcept override {
    return reporter.guard(size_t{0},
                          [&] { return last_working_bytes_.emplace(context_.working_bytes()); });
  }

  void setProfiler(nv::IProfiler* profiler) noexcept override { profiler_ = profiler; }
  nv::IProfiler* getProfiler() const noexcept override { return profiler_; }
  void setEnqueueEmitsProfile(bool emits) noexcept override { emits_profile_ = emits; }
  bool getEnqueueEmitsProfile() const noexcept override { return emits_profile_; }
  bool reportToProfiler() const noexcept override {
    return reporter.attempt([&] {
      if (profiler_ == nullptr) refuse("the context has no profiler");
      context_.report_times([&](const std::string& layer, double milliseconds) {
        profiler_->reportLayerTime(layer.c_str(), static_cast<float>(milliseconds));
      });
    });
  }
  void setDebugSync(bool waits) noexcept override { always_waits_ = waits; }
  bool getDebugSync() const noexcept override { return always_waits_; }

 private:
  const CudaEngine& engine() const { return *context_.engine; }
  // A key is a tensor's name or a binding's number.
  size_t index_of(const char* name) const { return engine().index_of(from_nv(name)); }
  size_t index_of(int32_t binding) const { return engine().tensor_of_binding(binding); }

  bool set_shape(auto key, const nv::Dims& dims) {
    return reporter.attempt([&] { context_.set_input_shape(index_of(key), from_nv(dims)); });
  }
  nv::Dims shape_of(auto key) const {
    return reporter.guard(invalid_dims, [&] { return to_nv(context_.shape(index_of(key))); });
  }
  nv::Dims strides_of(auto key) const {
    return reporter.guard(invalid_dims,
                          [&] { return to_nv(row_major_strides(context_.shape(index_of(key)))); });
  }

  ExecutionContext::OutputAllocator adapted(nv::IOutputAllocator& allocator, size_t index) {
    return [this, &allocator, index](void* current, const Sizes& shape, size_t bytes) {
      constexpr uint64_t alignment = 256;
      const char* name = engine().tensors[index].name.c_str();
      void* memory = allocator.reallocateOutputAsync(name, current, bytes, alignment, stream_);
      allocator.notifyShape(name, to_nv(shape));
      return memory;
    };
  }

  void run(cudaStream_t stream, bool waits) {
    stream_ = stream;
    context_.enqueue(stream);
    if (waits || always_waits_) context_.synchronize();
    if (profiler_ != nullptr && emits_profile_) reportToProfiler();
  }

  bool run_bindings(int32_t batch, void* const* bindings, cudaStream_t stream, bool waits) {
    return reporter.attempt([&] {
      if (bindings == nullptr) refuse("nothing is run, as the bindings are null");
      // Only in version 8 does the array have a part for each profile.
      const int64_t parts = NV_TENSORRT_MAJOR == 8 ? context_.profile() + 1 : 1;
      context_.set_bindings({bindings, parts * engine().tensors.size()});
      context_.set_batch(batch);
      run(stream, waits);
    });
  }

  const nv::ICudaEngine& facade_;
  mutable ExecutionContext context_;
  std::string name_;
  std::map<size_t, nv::IOutputAllocator*> allocators_;
  std::optional<size_t> most_working_bytes_;
  std::optional<size_t> last_working_bytes_;
  cudaStream_t stream_ = nullptr;
  cudaEvent_t input_consumed_ = nullptr;
  nv::IProfiler* profiler_ = nullptr;
  bool emits_profile_ = true;
  bool always_waits_ = false;
};

}  // namespace

nv::IExecutionContext* new_context(const nv::ICudaEngine& facade,
                                   std::shared_ptr<const CudaEngine> engine,
                                   const Reporter& reporter) {
  return new ContextFacade(facade, std::move(engine), reporter);
}

}  // namespace ingot::tensorrt
