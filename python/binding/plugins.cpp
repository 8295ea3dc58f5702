// Gives a plugin that is written in Python the C interface. ingot/_plugin_host.py is the other
// half.
#include <nanobind/ndarray.h>

#include <bit>
#include <cstdio>
#include <deque>

#include "binding.h"
#include "ingot/plugin_abi.h"

namespace ingot::python {
namespace {

/// Name, type, and whether it is optional.
using RawFields = std::vector<std::tuple<std::string, int32_t, bool>>;

struct PythonPlugin {
  const char* keep(const std::string& text) { return texts.emplace_back(text).c_str(); }

  IngotPlugin definition{};
  /// Makes a node's object from its fields.
  nb::object factory;
  std::deque<std::string> texts;
  std::vector<IngotFieldDeclaration> fields;
};

std::string description_of(const nb::python_error& error) {
  try {
    const nb::object describe = nb::module_::import_("ingot._plugin_host").attr("describe_failure");
    return nb::cast<std::string>(describe(error.value()));
  } catch (const std::exception&) {
    return "it raised an exception that cannot be shown";
  }
}

template <class Action>
int32_t in_python(IngotPluginError* error, const Action& action) noexcept {
  const nb::gil_scoped_acquire held;
  std::string message;
  try {
    action();
    return 0;
  } catch (const nb::python_error& failure) {
    message = description_of(failure);
    // Ctrl-C is raised again by the next Python code.
    if (failure.matches(PyExc_KeyboardInterrupt)) PyErr_SetInterrupt();
  } catch (const std::exception& failure) {
    message = failure.what();
  }
  std::snprintf(error->message, sizeof error->message, "%s", message.c_str());
  return 1;
}

nb::handle node_of(const void* instance) {
  return static_cast<PyObject*>(const_cast<void*>(instance));
}

nb::object value_of(const IngotField& field) {
  const auto* integers = static_cast<const int64_t*>(field.data);
  const auto* reals = static_cast<const float*>(field.data);
  switch (field.type) {
    case INGOT_FIELD_INT: return nb::cast(*integers);
    case INGOT_FIELD_FLOAT: return nb::cast(*reals);
    case INGOT_FIELD_INTS: return nb::cast(Shape(integers, integers + field.count));
    case INGOT_FIELD_FLOATS: return nb::cast(std::vector<float>(reals, reals + field.count));
    default:
      return to_str({static_cast<const char*>(field.data), static_cast<size_t>(field.count)});
  }
}

/// For each: None, or its type's name, its shape and its address.
nb::list to_list(const IngotTensor* tensors, int32_t count) {
  nb::list list;
  for (const auto& [type, rank, shape, data] : std::span(tensors, count)) {
    if (type == 0) {
      list.append(nb::none());
    } else {
      list.append(nb::make_tuple(to_string(static_cast<DataType>(type)), Shape(shape, shape + rank),
                                 std::bit_cast<uintptr_t>(data)));
    }
  }
  return list;
}

int32_t create(const IngotPlugin* self, int32_t count, const IngotField* fields, void** instance,
               IngotPluginError* error) {
  return in_python(error, [&] {
    nb::dict values;
    for (const IngotField& field : std::span(fields, count)) values[field.name] = value_of(field);
    *instance = static_cast<PythonPlugin*>(self->data)->factory(values).release().ptr();
  });
}

void destroy(void* instance) {
  const nb::gil_scoped_acquire held;
  node_of(instance).dec_ref();
}

int32_t infer(const void* instance, IngotInference* inference, IngotPluginError* error) {
  return in_python(error, [&] {
    node_of(instance).attr("infer")(nb::cast(inference, nb::rv_policy::reference),
                                    to_list(inference->inputs, inference->input_count));
  });
}

int32_t run(const void* instance, const IngotCall* call, IngotPluginError* error) {
  return in_python(error, [&] {
    const nb::list inputs = to_list(call->inputs, call->input_count);
    const nb::list outputs = to_list(call->outputs, call->output_count);
    if (call->gpu < 0) {
      node_of(instance).attr("run")(inputs, outputs);
    } else {
      node_of(instance).attr("run_cuda")(inputs, outputs, call->gpu,
                                         std::bit_cast<uintptr_t>(call->stream));
    }
  });
}

PluginSource define_plugin(const std::string& name, const std::string& version,
                           const std::string& name_space, const RawFields& fields, bool has_cpu,
                           bool has_cuda, nb::object factory) {
  const std::shared_ptr<PythonPlugin> plugin(new PythonPlugin, [](PythonPlugin* unused) {
    const nb::gil_scoped_acquire held;
    delete unused;
  });
  plugin->factory = std::move(factory);
  for (const auto& [field, type, is_optional] : fields) {
    plugin->fields.push_back({plugin->keep(field), type, is_optional ? 1 : 0});
  }
  plugin->definition = {.abi_version = INGOT_PLUGIN_ABI_VERSION,
                        .flags = INGOT_PLUGIN_NO_CUDA_GRAPH,
                        .name = plugin->keep(name),
                        .version = plugin->keep(version),
                        .name_space = plugin->keep(name_space),
                        .field_count = static_cast<int32_t>(fields.size()),
                        .fields = plugin->fields.data(),
                        .data = plugin.get(),
                        .create = create,
                        .destroy = destroy,
                        .infer = infer,
                        .run_cpu = has_cpu ? run : nullptr,
                        .run_cuda = has_cuda ? run : nullptr};
  return std::shared_ptr<const IngotPlugin>(plugin, &plugin->definition);
}

nb::ndarray<> borrowed_capsule(uintptr_t address, const std::vector<size_t>& shape,
                               uint8_t type_code, uint8_t bits, int gpu) {
  const nb::capsule owner(&shape, [](void*) noexcept {});  // Without one, nanobind would copy.
  const nb::dlpack::dtype type{type_code, bits, 1};
  return {std::bit_cast<void*>(address), shape.size(), shape.data(), owner, nullptr, type,
          nb::device::cuda::value,       gpu};
}

void bind_plugins(nb::module_& module) {
  const nb::class_<PluginSource> opaque(module, "PluginSource");
  module.def("plugin_library", [](const nb::bytes& path) { return PluginSource(to_path(path)); });
  module.def("define_plugin", define_plugin);
  module.def("borrowed_capsule", borrowed_capsule);
  nb::class_<IngotInference>(module, "Inference")
      .def("combine", [](IngotInference& self, int32_t operation, int64_t left,
                         int64_t right) { return self.combine(&self, operation, left, right); })
      .def("require_equal",
           [](IngotInference& self, int64_t left, int64_t right, const std::string& message) {
             self.require_equal(&self, left, right, message.c_str());
           })
      .def("found_size",
           [](IngotInference& self, int64_t most) { return self.found_size(&self, most); })
      .def("add_output", [](IngotInference& self, int32_t type, const Shape& shape) {
        self.add_output(&self, type, static_cast<int32_t>(shape.size()), shape.data());
      });
}

const Part plugins_part(bind_plugins);

}  // namespace
}  // namespace ingot::python
