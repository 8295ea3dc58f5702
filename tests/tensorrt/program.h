// What a program that uses TensorRT sets up first, as a fixture.
#pragma once

#include <gtest/gtest.h>

#include <utility>

#include "NvInfer.h"
#include "NvOnnxParser.h"
#include "ingot/ingot.h"

namespace nvinfer1::test {

using Floats = std::vector<float>;
using Shape = std::vector<int64_t>;
template <class T>
using Owned = std::unique_ptr<T>;

constexpr uint32_t explicit_batch = 1;

inline Shape shape_of(const Dims& dims) { return {dims.d, dims.d + std::max(dims.nbDims, 0)}; }
inline Weights weights_of(const Floats& values) {
  return {DataType::kFLOAT, values.data(), std::ssize(values)};
}

/// As programs for TensorRT 7 have it, without `noexcept`.
class RecordingLogger final : public ILogger {
 public:
  void log(Severity severity, const char* message) override {
    if (severity <= Severity::kERROR) errors += std::string(message) + '\n';
  }

  std::string errors;
};

/// An array in the memory of the default device.
template <class T = float>
class DeviceArray {
 public:
  explicit DeviceArray(const std::vector<T>& values) {
    static const ingot::Engine copier = [] {
      ingot::Network network;
      network.add_output("y", network.add_input("x", ingot::DataType::uint8, {"n"}));
      // It outlives the cache's folder, and Windows cannot remove a file that is mapped.
      return ingot::build(network, {.opt_level = 0, .cache = false});
    }();
    ingot::Context context = copier.create_context();
    context.set_inputs(
        {{"x",
          {ingot::DataType::uint8, {std::ssize(values) * int64_t{sizeof(T)}}, values.data()}}});
    tensor_ = context.run_on_device().at("y");
  }

  void* address() const { return const_cast<void*>(tensor_.view().data); }
  std::vector<T> read() const {
    const ingot::Tensor bytes = tensor_.to_host();
    const std::span<const T> values(bytes.data<T>(), bytes.byte_count() / sizeof(T));
    return {values.begin(), values.end()};
  }

 private:
  ingot::DeviceTensor tensor_;
};

class Program : public testing::Test {
 protected:
  Program() {
    config->setBuilderOptimizationLevel(0);
    config->clearFlag(BuilderFlag::kTF32);
  }
  ~Program() override { EXPECT_EQ(logger.errors, ""); }

  void mark(ILayer* layer, const char* name = "y") {
    layer->getOutput(0)->setName(name);
    network->markOutput(*layer->getOutput(0));
  }

  void add_profile(const Dims& min, const Dims& max) {
    IOptimizationProfile* profile = builder->createOptimizationProfile();
    profile->setDimensions("x", OptProfileSelector::kMIN, min);
    profile->setDimensions("x", OptProfileSelector::kOPT, max);
    profile->setDimensions("x", OptProfileSelector::kMAX, max);
    config->addOptimizationProfile(profile);
  }

  bool parse(const ingot::Network& model) {
    const std::vector<std::byte> onnx = model.to_onnx();
    return Owned<nvonnxparser::IParser>(nvonnxparser::createParser(*network, logger))
        ->parse(onnx.data(), onnx.size());
  }

  /// Through its bytes, which are freed at once.
  bool build() {
    plan.reset(builder->buildSerializedNetwork(*network, *config));
    if (!plan) return false;
    std::string bytes(static_cast<const char*>(plan->data()), plan->size());
    engine.reset(runtime->deserializeCudaEngine(bytes.data(), bytes.size()));
    context.reset(engine ? engine->createExecutionContext() : nullptr);
    return context != nullptr;
  }

  /// For the input "x" and the output "y", by name.
  Floats run(const Floats& x) {
    const DeviceArray given(x);
    const DeviceArray result(Floats(context->getMaxOutputSize("y") / sizeof(float)));
    context->setInputTensorAddress("x", given.address());
    context->setTensorAddress("y", result.address());
    context->setDebugSync(true);
    return context->enqueueV3(nullptr) ? result.read() : Floats();
  }

  /// Whether the errors since the last call hold this text.
  testing::AssertionResult has_logged(const std::string& text) {
    const std::string errors = std::exchange(logger.errors, "");
    if (errors.find(text) != std::string::npos) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "the errors are: " << errors;
  }

  RecordingLogger logger;
  Owned<IBuilder> builder{createInferBuilder(logger)};
  Owned<INetworkDefinition> network{builder->createNetworkV2(explicit_batch)};
  Owned<IBuilderConfig> config{builder->createBuilderConfig()};
  Owned<IRuntime> runtime{createInferRuntime(logger)};
  Owned<IHostMemory> plan;
  Owned<ICudaEngine> engine;
  Owned<IExecutionContext> context;
};

}  // namespace nvinfer1::test
