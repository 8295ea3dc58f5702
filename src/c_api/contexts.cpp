// The C interface's contexts, which bind by index.
#include "c_api/handles.h"
#include "runtime/context_state.h"
#include "runtime/engine_state.h"

struct IngotContext {
  explicit IngotContext(const ingot::Engine& source)
      : engine(source), state(ingot::Engine::State::of(source).runnable(), true) {}

  const std::string& output_name(size_t index) const {
    ingot::c_api::check_index(index, engine.outputs().size(), "outputs");
    return engine.outputs()[index].name;
  }

  void set_output(size_t index, ingot::OutputBuffer buffer) {
    outputs[output_name(index)] = std::move(buffer);
    are_outputs_bound = false;
  }

  ingot::NamedShapes input_shapes() const {
    ingot::NamedShapes shapes;
    for (const auto& [name, view] : inputs) shapes[name] = view.shape;
    return shapes;
  }

  void enqueue(std::optional<void*> stream) {
    has_run = false;
    if (!are_outputs_bound) {
      for (const ingot::TensorInfo& output : engine.outputs()) {
        if (outputs.contains(output.name)) continue;
        ingot::fail("output {} has no buffer and no provider", ingot::in_quotes(output.name));
      }
      state.set_outputs(outputs);
      are_outputs_bound = true;
    }
    // Host arrays may be copied here, and the caller may have changed them since the last run.
    state.set_inputs(inputs);
    state.enqueue(stream);
    has_run = true;
  }

  ingot::Engine engine;
  ingot::Context::State state;
  ingot::Inputs inputs;
  ingot::OutputBuffers outputs;
  bool are_outputs_bound = false;
  /// Whether `state` knows the outputs' shapes for `inputs`.
  bool has_run = false;
  ingot::TensorInfo last_described;
};

namespace ingot::c_api {
namespace {

template <class Action>
IngotStatus with_context(IngotContext* context, const Action& action) {
  return guarded(INGOT_RUN_FAILED, [&] { action(required(context, "context")); });
}

}  // namespace

extern "C" {

INGOT_API IngotStatus ingot_context_create(const IngotEngine* engine, IngotContext** context) {
  return guarded(INGOT_RUN_FAILED, [&] {
    required(context, "context") = nullptr;
    *context = new IngotContext(required(engine, "engine").engine);
  });
}

INGOT_API void ingot_context_destroy(IngotContext* context) { delete context; }

INGOT_API IngotStatus ingot_context_set_input(IngotContext* context, size_t index,
                                              const IngotArray* array) {
  return with_context(context, [&](IngotContext& self) {
    check_index(index, self.engine.inputs().size(), "inputs");
    self.inputs[self.engine.inputs()[index].name] = view_of(array);
    self.has_run = false;
  });
}

INGOT_API IngotStatus ingot_context_set_output(IngotContext* context, size_t index, void* data,
                                               size_t bytes, int32_t location) {
  return with_context(context, [&](IngotContext& self) {
    self.set_output(index, {data, bytes, location_from(location)});
  });
}

INGOT_API IngotStatus ingot_context_set_output_provider(IngotContext* context, size_t index,
                                                        IngotOutputProvider* provide, void* user,
                                                        int32_t location) {
  return with_context(context, [&](IngotContext& self) {
    required(provide, "provide");
    const auto ask = [=](const std::vector<int64_t>& shape, size_t bytes) {
      return provide(user, index, shape.size(), shape.data(), bytes);
    };
    self.set_output(index, {.location = location_from(location), .provide = ask});
  });
}

INGOT_API IngotStatus ingot_context_output(IngotContext* context, size_t index,
                                           IngotTensorInfo* info) {
  return with_context(context, [&](IngotContext& self) {
    const std::string& name = self.output_name(index);
    const NamedShapes shapes =
        self.has_run ? self.state.output_shapes() : self.engine.output_shapes(self.input_shapes());
    self.last_described = {name, self.engine.outputs()[index].type, shapes.at(name)};
    write_info(self.last_described, info);
  });
}

INGOT_API IngotStatus ingot_context_working_bytes(IngotContext* context, size_t* bytes) {
  return with_context(context, [&](IngotContext& self) {
    required(bytes, "bytes") = self.engine.working_bytes(self.input_shapes());
  });
}

INGOT_API IngotStatus ingot_context_set_working_memory(IngotContext* context, void* memory,
                                                       size_t bytes) {
  return with_context(context, [&](IngotContext& self) {
    self.has_run = false;
    self.state.set_working_memory(memory, bytes);
  });
}

INGOT_API IngotStatus ingot_context_run(IngotContext* context) {
  return with_context(context, [](IngotContext& self) {
    self.enqueue(std::nullopt);
    self.state.synchronize();
  });
}

INGOT_API IngotStatus ingot_context_enqueue(IngotContext* context, void* stream) {
  return with_context(context, [&](IngotContext& self) {
    const bool has_streams = Engine::State::of(self.engine).device != "cpu";
    self.enqueue(has_streams || stream != nullptr ? std::optional(stream) : std::nullopt);
  });
}

INGOT_API IngotStatus ingot_context_synchronize(IngotContext* context) {
  return with_context(context, [](IngotContext& self) { self.state.synchronize(); });
}

INGOT_API IngotStatus ingot_context_cancel(IngotContext* context) {
  return with_context(context, [](IngotContext& self) { self.state.cancel(); });
}

}  // extern "C"
}  // namespace ingot::c_api
