#include "engine_kernel.h"

#include <algorithm>
#include <list>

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

/// Where one run's engine finds the tensors of ONNX Runtime's call.
class Exchange {
 public:
  Exchange(Ort::KernelContext call, const std::vector<size_t>& output_places, Gpu* other_gpu)
      : call_(call), output_places_(output_places), other_gpu_(other_gpu) {}

  /// What comes from one of ONNX Runtime's own nodes may be on the host in any session.
  std::pair<const void*, IngotLocation> readable(const Ort::ConstValue& input) {
    const bool is_on_gpu =
        Gpu::with_memory(Ort::GetEpApi().Value_GetMemoryDevice(input)) != nullptr;
    if (!is_on_gpu || other_gpu_ == nullptr) {
      return {input.GetTensorRawData(), is_on_gpu ? INGOT_DEVICE : INGOT_HOST};
    }
    Bytes& copy = input_copies_.emplace_back(input.GetTensorSizeInBytes());
    check(ingot_device_copy(other_gpu_->device(), copy.data(), INGOT_HOST, input.GetTensorRawData(),
                            INGOT_DEVICE, copy.size()));
    return {copy.data(), INGOT_HOST};
  }

  static void* provide_output(void* user, size_t index, size_t rank, const int64_t* shape,
                              size_t bytes) try {
    auto& self = *static_cast<Exchange*>(user);
    void* room =
        self.call_.GetOutput(self.output_places_[index], shape, rank).GetTensorMutableRawData();
    if (self.other_gpu_ == nullptr) return room;
    return self.output_copies_.emplace_back(room, Bytes(bytes)).second.data();
  } catch (const std::exception&) {
    return nullptr;
  }

  void finish() const {
    for (const auto& [room, copy] : output_copies_) {
      check(ingot_device_copy(other_gpu_->device(), room, INGOT_DEVICE, copy.data(), INGOT_HOST,
                              copy.size()));
    }
  }

 private:
  using Bytes = std::vector<char>;

  Ort::KernelContext call_;
  const std::vector<size_t>& output_places_;
  Gpu* other_gpu_;
  std::list<Bytes> input_copies_;
  std::list<std::pair<void*, Bytes>> output_copies_;
};

}  // namespace

EngineKernel::EngineKernel(Handle<IngotEngine> engine, const Ort::ConstNode& fused, Gpu* gpu)
    : OrtNodeComputeInfo{.ort_version_supported = ORT_API_VERSION},
      engine_(std::move(engine)),
      location_(gpu != nullptr && gpu->name() == ingot_engine_device(engine_.get()) ? INGOT_DEVICE
                                                                                    : INGOT_HOST),
      other_gpu_(location_ == INGOT_HOST ? gpu : nullptr),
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
  Exchange exchange(call, output_places_, other_gpu_);
  for (size_t i = 0; i < input_places_.size(); ++i) {
    const Ort::ConstValue value = call.GetInput(input_places_[i]);
    const auto type = value.GetTensorTypeAndShapeInfo();
    const std::vector<int64_t> shape = type.GetShape();
    const auto [data, location] = exchange.readable(value);
    const IngotArray array{sizeof array, type.GetElementType(), location,
                           shape.size(), shape.data(),          data};
    check(ingot_context_set_input(context.get(), i, &array));
  }
  for (size_t i = 0; i < output_places_.size(); ++i) {
    check(ingot_context_set_output_provider(context.get(), i, Exchange::provide_output, &exchange,
                                            location_));
  }
  check(ingot_context_run(context.get()));
  exchange.finish();
  const std::lock_guard lock(mutex_);
  idle_contexts_.push_back(std::move(context));
}

}  // namespace ingot::provider
