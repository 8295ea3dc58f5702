#include "plugin/instance.h"

#include <cstring>

#include "core/text.h"
#include "core/thread_pool.h"
#include "plugin/fields.h"

namespace ingot {
namespace {

/// A call in the plugin's terms. It points into itself.
class WireCall {
 public:
  explicit WireCall(PluginCall call) : call_(std::move(call)) {
    for (const auto* arrays : {&call_.inputs, &call_.outputs}) {
      for (const auto& [type, shape, data] : *arrays) {
        tensors_.push_back(
            {static_cast<int32_t>(type), static_cast<int32_t>(shape.size()), shape.data(), data});
      }
    }
    wire = {.host = this,
            .input_count = static_cast<int32_t>(call_.inputs.size()),
            .output_count = static_cast<int32_t>(call_.outputs.size()),
            .inputs = tensors_.data(),
            .outputs = tensors_.data() + call_.inputs.size(),
            .workspace = call_.workspace,
            .gpu = call_.gpu,
            .parallel_for = parallel_for,
            .launch = launch};
  }
  WireCall(const WireCall&) = delete;

  IngotCall wire{};
  DeferredFailure failure;

 private:
  static void parallel_for(const IngotCall* call, int64_t count, void (*body)(void*, int64_t),
                           void* data) {
    WireCall& self = *static_cast<WireCall*>(call->host);
    if (self.call_.pool != nullptr && count > 1 && !self.is_in_loop_) {
      self.is_in_loop_ = true;
      self.failure.guard(
          [&] { self.call_.pool->for_each(count, [&](int64_t task, int) { body(data, task); }); });
      self.is_in_loop_ = false;
      return;
    }
    for (int64_t task = 0; task < count; ++task) body(data, task);
  }

  static void launch(const IngotCall* call, const IngotLaunch* request) {
    WireCall& self = *static_cast<WireCall*>(call->host);
    self.failure.guard([&] {
      if (!self.call_.launch) fail("it launches a CUDA kernel outside run_cuda");
      self.call_.launch(*request);
    });
  }

  PluginCall call_;
  std::vector<IngotTensor> tensors_;
  /// A loop inside a loop stays on its thread.
  bool is_in_loop_ = false;
};

}  // namespace

void PluginInstance::refuse(std::string_view reason) const {
  fail("plugin {} ({}): {}", plugin_.id, plugin_.provenance, reason);
}

template <class Function>
void PluginInstance::invoke(const Function& function, const DeferredFailure& failure) const {
  IngotPluginError error;
  error.message[0] = '\0';
  const int32_t status = function(&error);
  try {
    failure.rethrow();
  } catch (const Error& cause) {
    refuse(cause.what());
  }
  if (status == 0) return;
  const std::string_view message(error.message, strnlen(error.message, sizeof error.message));
  refuse(message.empty() ? "it failed, and gave no reason" : message);
}

PluginInstance::PluginInstance(LoadedPlugin plugin, Attributes fields)
    : plugin_(std::move(plugin)) {
  try {
    fields = checked_fields(definition(), std::move(fields));
  } catch (const Error& error) {
    refuse(error.what());
  }
  const std::vector<IngotField> list = fields_for_plugin(fields);
  const auto count = static_cast<int32_t>(list.size());
  invoke([&](IngotPluginError* error) {
    return definition().create(&definition(), count, list.data(), &instance_, error);
  });
}

PluginInstance::~PluginInstance() { definition().destroy(instance_); }

bool PluginInstance::has_kernel(bool on_gpu) const {
  return (on_gpu ? definition().run_cuda : definition().run_cpu) != nullptr;
}

bool PluginInstance::takes(DataType precision, bool on_gpu) const {
  const uint32_t flags = definition().flags;
  const bool has_fp32 = (flags & (on_gpu ? INGOT_PLUGIN_CUDA_FP32 : INGOT_PLUGIN_CPU_FP32)) != 0;
  const bool has_fp16 = (flags & (on_gpu ? INGOT_PLUGIN_CUDA_FP16 : INGOT_PLUGIN_CPU_FP16)) != 0;
  return precision == DataType::float16 ? has_fp16 : has_fp32 || !has_fp16;
}

void PluginInstance::infer(IngotInference& inference, const DeferredFailure& failure) const {
  invoke([&](IngotPluginError* error) { return definition().infer(instance_, &inference, error); },
         failure);
}

size_t PluginInstance::workspace_bytes(PluginCall call) const {
  if (definition().workspace_bytes == nullptr) return 0;
  const WireCall sizes(std::move(call));
  uint64_t bytes = 0;
  invoke(
      [&](IngotPluginError* error) {
        return definition().workspace_bytes(instance_, &sizes.wire, &bytes, error);
      },
      sizes.failure);
  constexpr uint64_t most_bytes = uint64_t{1} << 48;
  if (bytes > most_bytes) refuse(text("it asks for a workspace of {} bytes", bytes));
  return bytes;
}

PluginInstance::Run PluginInstance::prepare(PluginCall call) const {
  const auto kernel = call.gpu >= 0 ? definition().run_cuda : definition().run_cpu;
  return [this, kernel, ready = std::make_shared<WireCall>(std::move(call))](void* stream) {
    ready->wire.stream = stream;
    ready->failure = {};
    invoke([&](IngotPluginError* error) { return kernel(instance_, &ready->wire, error); },
           ready->failure);
  };
}

}  // namespace ingot
