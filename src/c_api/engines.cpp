// The C interface's engines.
#include "c_api/handles.h"
#include "os/os.h"
#include "runtime/engine_state.h"

namespace ingot::c_api {
namespace {

std::span<const std::byte> bytes_from(const void* data, size_t count) {
  return list_of(static_cast<const std::byte*>(data), count, "the data");
}

void describe_at(const std::vector<TensorInfo>& tensors, size_t index, const char* things,
                 IngotTensorInfo* info) {
  check_index(index, tensors.size(), things);
  write_info(tensors[index], info);
}

}  // namespace

IngotStatus make_engine(IngotEngine** engine, IngotStatus failure,
                        const std::function<Engine()>& make) noexcept {
  return guarded(failure, [&] {
    required(engine, "engine") = nullptr;
    const Engine made = make();
    *engine = new IngotEngine{made};
  });
}

extern "C" {

INGOT_API IngotStatus ingot_build_file(const char* onnx_path, const IngotOptions* options,
                                       IngotEngine** engine) {
  return make_engine(engine, INGOT_BUILD_FAILED, [&] {
    return build(os::path_of(text_of(onnx_path, "the path")), or_defaults(options).build);
  });
}

INGOT_API IngotStatus ingot_build_memory(const void* onnx, size_t bytes,
                                         const IngotOptions* options, IngotEngine** engine) {
  return make_engine(engine, INGOT_BUILD_FAILED,
                     [&] { return build(bytes_from(onnx, bytes), or_defaults(options).build); });
}

INGOT_API IngotStatus ingot_load_file(const char* path, const IngotOptions* options,
                                      IngotEngine** engine) {
  return make_engine(engine, INGOT_LOAD_FAILED, [&] {
    return load(os::path_of(text_of(path, "the path")), or_defaults(options).load);
  });
}

INGOT_API IngotStatus ingot_load_memory(const void* data, size_t bytes, const IngotOptions* options,
                                        IngotEngine** engine) {
  return make_engine(engine, INGOT_LOAD_FAILED,
                     [&] { return load(bytes_from(data, bytes), or_defaults(options).load); });
}

INGOT_API void ingot_engine_destroy(IngotEngine* engine) { delete engine; }

INGOT_API IngotStatus ingot_engine_save_file(const IngotEngine* engine, const char* path) {
  return guarded(INGOT_SAVE_FAILED, [&] {
    required(engine, "engine").engine.save(os::path_of(text_of(path, "the path")));
  });
}

INGOT_API IngotStatus ingot_engine_save(const IngotEngine* engine, IngotWriter* write, void* user) {
  return guarded(INGOT_SAVE_FAILED, [&] {
    required(write, "write");
    Engine::State::of(required(engine, "engine").engine)
        .file.read_checked([&](std::string_view part) {
          if (write(user, part.data(), part.size()) != 0) fail("the writer has stopped the saving");
        });
  });
}

INGOT_API size_t ingot_engine_input_count(const IngotEngine* engine) {
  return engine != nullptr ? engine->engine.inputs().size() : 0;
}

INGOT_API size_t ingot_engine_output_count(const IngotEngine* engine) {
  return engine != nullptr ? engine->engine.outputs().size() : 0;
}

INGOT_API IngotStatus ingot_engine_input(const IngotEngine* engine, size_t index,
                                         IngotTensorInfo* info) {
  return guarded(INGOT_INVALID_ARGUMENT, [&] {
    describe_at(required(engine, "engine").engine.inputs(), index, "inputs", info);
  });
}

INGOT_API IngotStatus ingot_engine_output(const IngotEngine* engine, size_t index,
                                          IngotTensorInfo* info) {
  return guarded(INGOT_INVALID_ARGUMENT, [&] {
    describe_at(required(engine, "engine").engine.outputs(), index, "outputs", info);
  });
}

INGOT_API const char* ingot_engine_device(const IngotEngine* engine) {
  return engine != nullptr ? Engine::State::of(engine->engine).device.c_str() : nullptr;
}

INGOT_API const char* ingot_engine_inspect(const IngotEngine* engine) {
  return engine != nullptr ? Engine::State::of(engine->engine).description.c_str() : nullptr;
}

}  // extern "C"
}  // namespace ingot::c_api
