// IBuilder.
#include "nvinfer/config.h"
#include "nvinfer/facades.h"

namespace ingot::tensorrt {
namespace {

class BuilderFacade final : public Reporting<nv::IBuilder> {
 public:
  explicit BuilderFacade(nv::ILogger* logger) : Reporting(Reporter(logger)), global_(logger) {}

  nv::INetworkDefinition* createNetworkV2(
      nv::NetworkDefinitionCreationFlags flags) noexcept override {
    return reporter.or_null([&] { return new_network(flags, reporter); });
  }
  nv::IBuilderConfig* createBuilderConfig() noexcept override {
    return reporter.or_null([&] { return new_config(reporter); });
  }
  nv::IOptimizationProfile* createOptimizationProfile() noexcept override {
    return reporter.or_null([&] { return profiles_.emplace_back(make_profile(reporter)).get(); });
  }
  nv::IHostMemory* buildSerializedNetwork(nv::INetworkDefinition& network,
                                          nv::IBuilderConfig& config) noexcept override {
    return reporter.or_null(
        [&] { return new_host_memory(build_from(network, config)->serialize()); });
  }
  nv::ICudaEngine* buildEngineWithConfig(nv::INetworkDefinition& network,
                                         nv::IBuilderConfig& config) noexcept override {
    return reporter.or_null([&] { return new_engine(build_from(network, config), reporter); });
  }

  void setMaxBatchSize(int32_t batch) noexcept override { max_batch_ = batch; }
  int32_t getMaxBatchSize() const noexcept override { return max_batch_; }
  // An engine's threads are also those of its runs on a CPU, so this is only remembered.
  bool setMaxThreads(int32_t count) noexcept override {
    if (count > 0) max_threads_ = count;
    return count > 0;
  }
  int32_t getMaxThreads() const noexcept override { return max_threads_; }
  void setGpuAllocator(nv::IGpuAllocator* allocator) noexcept override { allocator_ = allocator; }
  nv::ILogger* getLogger() const noexcept override { return reporter.logger; }
  bool platformHasFastFp16() const noexcept override {
    return reporter.guard(false, [] { return default_device() != "cpu"; });
  }

 private:
  std::shared_ptr<CudaEngine> build_from(nv::INetworkDefinition& network,
                                         nv::IBuilderConfig& config) const {
    BuilderConfig settings = settings_of(config);
    settings.max_batch = max_batch_;
    settings.allocator = allocator_of(allocator_);
    return build_engine(unwrap(network), settings, reporter.handler());
  }

  GlobalLogger global_;
  std::vector<std::shared_ptr<nv::IOptimizationProfile>> profiles_;
  int32_t max_batch_ = 1;
  int32_t max_threads_ = 1;
  nv::IGpuAllocator* allocator_ = nullptr;
};

}  // namespace
}  // namespace ingot::tensorrt

void* createInferBuilder_INTERNAL(void* logger, int32_t version) noexcept {
  auto* destination = static_cast<nvinfer1::ILogger*>(logger);
  return ingot::tensorrt::Reporter(destination).or_null([&]() -> nvinfer1::IBuilder* {
    ingot::tensorrt::check_start(destination, version);
    return new ingot::tensorrt::BuilderFacade(destination);
  });
}
