#include "engine_kernel.h"

#include <algorithm>

#include "model_writer.h"

namespace ingot::provider {
namespace {

size_t place_of(const IngotTensorInfo& tensor, const Values& values) {
  const auto found = std::ranges::find(values, tensor.name, &Ort::ConstValueInfo::GetName);
  if (found == values.end() || !is_numeric_tensor(*found) ||
      found->TypeInfo().GetTensorTypeAndShapeInfo().GetElementType() != tensor.type) {
    throw std::runtime_error(std::string("the engine's tensor \"") + tensor.name +
                             "\" does not fit its node");
  }
  return found - values.begin();
}

std::vector<size_t> places_of(const IngotEngine* engine, size_t count,
                              decltype(ingot_engine_input) describe, const Values& values) {
  std::vector<size_t> places;
  for (size_t i = 0; i < count; ++i) {
    IngotTensorInfo tensor{sizeof tensor};
    check(describe(engine, i, &tensor));
    places.push_back(place_of(tensor, values));
  }
  return places;
}

struct OutputRequest {
  Ort::KernelContext call;
  const std::vector<size_t>& places;
};

void* provide_output(void* user, size_t index, size_t rank, const int64_t* shape,
                     size_t /*bytes*/) {
  const auto& [call, places] = *static_cast<const OutputRequest*>(user);
  try {
    return call.GetOutput(places[index], shape, rank).GetTensorMutableRawData();
  } catch (const std::exception&) {
    return nullptr;
  }
}

}  // namespace

EngineKernel::EngineKernel(Handle<IngotEngine> engine, const Ort::ConstNode& fused)
    : OrtNodeComputeInfo{.ort_version_supported = ORT_API_VERSION},
      engine_(std::move(engine)),
      input_places_(places_of(engine_.get(), ingot_engine_input_count(engine_.get()),
                              ingot_engine_input, fused.GetInputs())),
      output_places_(places_of(engine_.get(), ingot_engine_output_count(engine_.get()),
                               ingot_engine_output, fused.GetOutputs())) {
  if (output_places_.size() != fused.GetOutputs().size()) {
    throw std::runtime_error("the engine lacks some of its node's outputs");
  }
  CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = nullptr;
    return nullptr;
  };
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* call) {
    return as_status([&] { static_cast<EngineKernel*>(self)->run(Ort::KernelContext(call)); });
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
}

Handle<IngotContext> EngineKernel::take_context() {
  const std::lock_guard lock(mutex_);
  if (idle_contexts_.empty()) return created<IngotContext>(ingot_context_create, engine_.get());
  Handle<IngotContext> context = std::move(idle_contexts_.back());
  idle_contexts_.pop_back();
  return context;
}

void EngineKernel::run(Ort::KernelContext call) {
  Handle<IngotContext> context = take_context();
  for (size_t i = 0; i < input_places_.size(); ++i) {
    const Ort::ConstValue value = call.GetInput(input_places_[i]);
    const auto type = value.GetTensorTypeAndShapeInfo();
    const std::vector<int64_t> shape = type.GetShape();
    const IngotArray array{sizeof array, type.GetElementType(), INGOT_HOST,
                           shape.size(), shape.data(),          value.GetTensorRawData()};
    check(ingot_context_set_input(context.get(), i, &array));
  }
  OutputRequest request{call, output_places_};
  for (size_t i = 0; i < output_places_.size(); ++i) {
    check(
        ingot_context_set_output_provider(context.get(), i, provide_output, &request, INGOT_HOST));
  }
  check(ingot_context_run(context.get()));
  const std::lock_guard lock(mutex_);
  idle_contexts_.push_back(std::move(context));
}

}  // namespace ingot::provider
