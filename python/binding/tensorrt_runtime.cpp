// The builder, engines and contexts of the TensorRT stand-in.
#include <nanobind/stl/function.h>
#include <nanobind/stl/shared_ptr.h>

#include <bit>

#include "binding.h"
#include "core/builder.h"
#include "core/execution_context.h"

namespace ingot::python {
namespace {

using tensorrt::BuilderConfig;
using tensorrt::CudaEngine;
using tensorrt::ExecutionContext;
using RawRange = std::tuple<Shape, Shape, Shape>;
using RawProfile = std::map<std::string, RawRange>;
using Warn = std::function<void(const std::string&)>;

void* pointer_at(uintptr_t address) { return std::bit_cast<void*>(address); }

std::vector<void*> pointers_at(const std::vector<uintptr_t>& addresses) {
  std::vector<void*> pointers;
  for (const uintptr_t address : addresses) pointers.push_back(pointer_at(address));
  return pointers;
}

tensorrt::Profile to_profile(const RawProfile& raw) {
  tensorrt::Profile profile;
  for (const auto& [name, range] : raw) profile[name] = std::make_from_tuple<ShapeRange>(range);
  return profile;
}

LogHandler to_log_handler(const Warn& warn) {
  return [warn](LogLevel /*level*/, std::string_view message) { warn(std::string(message)); };
}

/// `source` has the methods of `_calibrators.Source`, and outlives the config.
void set_calibrator(BuilderConfig& config, nb::handle source, int64_t batch_size, bool is_minmax) {
  const auto next_batch = [source](const std::vector<std::string>& names) {
    const nb::gil_scoped_acquire held;
    return pointers_at(nb::cast<std::vector<uintptr_t>>(source.attr("next_batch")(names)));
  };
  const auto read_cache = [source] {
    const nb::gil_scoped_acquire held;
    const auto cache = nb::cast<nb::bytes>(source.attr("read_cache")());
    return std::string(cache.c_str(), cache.size());
  };
  const auto write_cache = [source](const std::string& cache) {
    const nb::gil_scoped_acquire held;
    source.attr("write_cache")(nb::bytes(cache.data(), cache.size()));
  };
  config.calibrator = {batch_size, is_minmax, next_batch, read_cache, write_cache};
}

void bind_config(nb::module_& module) {
  nb::class_<BuilderConfig>(module, "TrtConfig")
      .def(nb::init<>())
      .def_rw("allows_int8", &BuilderConfig::allows_int8)
      .def_rw("allows_fp8", &BuilderConfig::allows_fp8)
      .def_rw("allows_fp16", &BuilderConfig::allows_fp16)
      .def_rw("allows_bf16", &BuilderConfig::allows_bf16)
      .def_rw("allows_tf32", &BuilderConfig::allows_tf32)
      .def_rw("uses_cache", &BuilderConfig::uses_cache)
      .def_rw("optimization_level", &BuilderConfig::optimization_level)
      .def_rw("max_batch", &BuilderConfig::max_batch)
      .def("constrain",
           [](BuilderConfig& self, bool obeys) {
             self.constraints =
                 obeys ? tensorrt::Constraints::obeyed : tensorrt::Constraints::preferred;
           })
      .def("add_profile", [](BuilderConfig& self,
                             const RawProfile& raw) { self.profiles.push_back(to_profile(raw)); })
      .def("set_calibration_profile",
           [](BuilderConfig& self, const RawProfile& raw) {
             self.calibration_profile = to_profile(raw);
           })
      .def("set_calibrator", set_calibrator, nb::keep_alive<1, 2>());
  module.def("trt_default_device", tensorrt::default_device);
  module.def("trt_import_timings", [](const nb::bytes& content, const Warn& warn) {
    return tensorrt::import_timing_cache({content.c_str(), content.size()}, to_log_handler(warn));
  });
  module.def("trt_build",
             [](tensorrt::NetworkDefinition& network, BuilderConfig config, const Warn& warn) {
               config.progress = [check = signal_check()](std::string_view, size_t, size_t) {
                 if (check) check();
               };
               const LogHandler log = to_log_handler(warn);
               return without_gil([&] { return tensorrt::build_engine(network, config, log); });
             });
}

void bind_cuda_engine(nb::module_& module) {
  module.def("trt_load", [](const nb::bytes& data) {
    const std::string_view bytes(data.c_str(), data.size());
    return without_gil([&] { return CudaEngine::deserialize(bytes, {}); });
  });
  nb::class_<CudaEngine>(module, "TrtEngine")
      .def("serialize",
           [](const CudaEngine& self) {
             const std::string bytes = self.serialize();
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def("name", [](const CudaEngine& self) { return self.notes.name; })
      .def("max_batch", [](const CudaEngine& self) { return self.notes.max_batch; })
      .def("profile_count", [](const CudaEngine& self) { return self.notes.profiles.size(); })
      .def("tensors", [](const CudaEngine& self) { return to_python(self.tensors); })
      .def("index_of", &CudaEngine::index_of)
      .def("is_input", &CudaEngine::is_input)
      .def("shape", [](const CudaEngine& self,
                       size_t index) { return self.visible(self.tensors.at(index).shape); })
      .def("range_of",
           [](const CudaEngine& self, size_t index, int64_t profile) {
             const ShapeRange& range = self.range_of(index, profile);
             return RawRange(self.visible(range.min), self.visible(range.opt),
                             self.visible(range.max));
           })
      .def("working_bytes", &CudaEngine::working_bytes, nb::arg().none())
      .def("describe", &CudaEngine::describe)
      .def("describe_steps", &CudaEngine::describe_steps)
      .def("binding_count", &CudaEngine::binding_count)
      .def("binding_index", &CudaEngine::binding_index)
      .def("binding_name", &CudaEngine::binding_name)
      .def("tensor_of_binding", &CudaEngine::tensor_of_binding);
}

/// `allocate` is borrowed, so that the collector can see the Python objects that it refers to.
void set_output_allocator(ExecutionContext& context, size_t index, nb::handle allocate) {
  if (allocate.is_none()) return context.set_output_allocator(index, nullptr);
  context.set_output_allocator(index, [allocate](void* current, const Shape& shape, size_t bytes) {
    const nb::gil_scoped_acquire held;
    return pointer_at(
        nb::cast<uintptr_t>(allocate(std::bit_cast<uintptr_t>(current), shape, bytes)));
  });
}

void bind_tensorrt_runtime(nb::module_& module) {
  bind_config(module);
  bind_cuda_engine(module);
  nb::class_<ExecutionContext>(module, "TrtContext")
      .def(nb::init<std::shared_ptr<CudaEngine>>())
      .def("profile", &ExecutionContext::profile)
      .def("set_profile", &ExecutionContext::set_profile)
      .def("set_input_shape", &ExecutionContext::set_input_shape)
      .def("inputs_without_shape", &ExecutionContext::inputs_without_shape)
      .def("shape", &ExecutionContext::shape)
      .def("bytes_of", &ExecutionContext::bytes_of)
      .def("set_batch", &ExecutionContext::set_batch)
      .def("address", [](const ExecutionContext& self,
                         size_t index) { return std::bit_cast<uintptr_t>(self.address(index)); })
      .def("set_address", [](ExecutionContext& self, size_t index,
                             uintptr_t address) { self.set_address(index, pointer_at(address)); })
      .def("set_bindings",
           [](ExecutionContext& self, const std::vector<uintptr_t>& addresses) {
             self.set_bindings(pointers_at(addresses));
           })
      .def("set_output_allocator", set_output_allocator, nb::arg(), nb::arg().none())
      .def("working_bytes", &ExecutionContext::working_bytes)
      .def("set_working_memory",
           [](ExecutionContext& self, uintptr_t address, size_t bytes) {
             self.set_working_memory(pointer_at(address), bytes);
           })
      .def("enqueue",
           [](ExecutionContext& self, uintptr_t stream) {
             interruptibly([&] { self.enqueue(pointer_at(stream)); });
           })
      .def("synchronize", &ExecutionContext::synchronize, ReleaseGil())
      .def("report_times", &ExecutionContext::report_times);
}

const Part tensorrt_runtime_part(bind_tensorrt_runtime);

}  // namespace
}  // namespace ingot::python
