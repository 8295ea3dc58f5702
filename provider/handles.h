// Ownership and errors across the two C interfaces, Ingot's and ONNX Runtime's.
#pragma once

#include <onnxruntime_cxx_api.h>

#include <memory>
#include <stdexcept>

#include "ingot/ingot_c.h"

namespace ingot::provider {

constexpr const char* provider_name = "IngotExecutionProvider";

struct Destroy {
  void operator()(IngotOptions* options) const { ingot_options_destroy(options); }
  void operator()(IngotEngine* engine) const { ingot_engine_destroy(engine); }
  void operator()(IngotContext* context) const { ingot_context_destroy(context); }
  void operator()(IngotDevice* device) const { ingot_device_destroy(device); }
};

template <class Object>
using Handle = std::unique_ptr<Object, Destroy>;

inline void check(IngotStatus status) {
  if (status != INGOT_OK) throw std::runtime_error(ingot_last_error());
}

/// Calls a function whose last argument receives a new object.
template <class Object, class Create, class... Arguments>
Handle<Object> created(Create create, Arguments... arguments) {
  Object* object = nullptr;
  check(create(arguments..., &object));
  return Handle<Object>(object);
}

/// No exception may reach ONNX Runtime.
template <class Action>
OrtStatus* as_status(const Action& action) noexcept {
  try {
    action();
    return nullptr;
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_EP_FAIL, error.what());
  }
}

}  // namespace ingot::provider
