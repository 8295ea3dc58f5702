// The thin layer under the Python package, which checks arguments before they come here.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <bit>

#include "ingot/ingot.h"

namespace ingot {
namespace {

namespace nb = nanobind;

using Shape = std::vector<int64_t>;
/// Name, element type, shape, address, and whether the address is on a GPU.
using RawInputs = std::vector<std::tuple<std::string, int, Shape, uintptr_t, bool>>;
using RawShapes = std::map<std::string, std::tuple<Shape, Shape, Shape>>;
using ReleaseGil = nb::call_guard<nb::gil_scoped_release>;

/// Names come from files, so they may not be UTF-8.
nb::object to_str(std::string_view text) {
  return nb::steal(
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

std::filesystem::path to_path(const nb::bytes& name) {
  return std::string(name.c_str(), name.size());
}

template <class Action>
auto without_gil(const Action& action) {
  const nb::gil_scoped_release released;
  return action();
}

/// Calls `open` with a path or with the contents of a file.
template <class Open>
Engine open_source(const nb::bytes& source, bool is_path, const Open& open) {
  if (is_path) return without_gil([&, path = to_path(source)] { return open(path); });
  const std::span contents(reinterpret_cast<const std::byte*>(source.c_str()), source.size());
  return without_gil([&] { return open(contents); });
}

Inputs to_inputs(const RawInputs& raw) {
  Inputs inputs;
  for (const auto& [name, type, shape, address, is_on_device] : raw) {
    inputs[name] = {static_cast<DataType>(type), shape, std::bit_cast<const void*>(address),
                    is_on_device ? Location::device : Location::host};
  }
  return inputs;
}

/// Each output as its shape and an array of bytes that owns the elements.
nb::dict to_python(const Outputs& outputs) {
  nb::dict result;
  for (const auto& [name, tensor] : outputs) {
    auto* kept = new Tensor(tensor);
    const nb::capsule owner(kept, [](void* held) noexcept { delete static_cast<Tensor*>(held); });
    const nb::ndarray<nb::numpy, uint8_t> bytes(kept->data(), {kept->byte_count()}, owner);
    result[to_str(name)] = nb::make_tuple(tensor.shape(), bytes);
  }
  return result;
}

nb::list to_python(const std::vector<TensorInfo>& tensors) {
  nb::list result;
  for (const TensorInfo& tensor : tensors) {
    nb::list shape;
    for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
      const int64_t size = tensor.shape[axis];
      shape.append(size >= 0 ? nb::cast(size) : to_str(tensor.dimension_names[axis]));
    }
    result.append(nb::make_tuple(to_str(tensor.name), to_string(tensor.type), shape));
  }
  return result;
}

nb::list to_python(const std::vector<StepTime>& steps) {
  nb::list result;
  for (const StepTime& step : steps) {
    nb::dict entry;
    entry["name"] = to_str(step.name);
    entry["kind"] = to_str(step.kind);
    entry["tactic"] = to_str(step.tactic);
    entry["summary"] = to_str(step.summary);
    entry["ms"] = step.milliseconds;
    result.append(entry);
  }
  return result;
}

void raise_as_ingot_error(const std::exception_ptr& thrown, void* error_type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const std::bad_alloc&) {
    PyErr_SetString(static_cast<PyObject*>(error_type), "out of memory");
  } catch (const std::exception& error) {
    PyErr_SetObject(static_cast<PyObject*>(error_type), to_str(error.what()).ptr());
  }
}

void log_through_python(LogLevel level, std::string_view message) {
  const nb::gil_scoped_acquire held;
  const char* method = level == LogLevel::debug ? "debug" : "info";
  if (level == LogLevel::warning) method = "warning";
  try {
    const nb::object logger = nb::module_::import_("logging").attr("getLogger")("ingot");
    logger.attr(method)("%s", to_str(message));
  } catch (nb::python_error& error) {
    // Destructors log too, and cannot throw. Ctrl-C is raised again by the next Python code.
    if (error.matches(PyExc_KeyboardInterrupt)) return PyErr_SetInterrupt();
    error.discard_as_unraisable("ingot's logging");
  }
}

void bind_context(nb::module_& module) {
  nb::class_<Context>(module, "Context")
      .def(
          "set_inputs",
          [](Context& context, const RawInputs& inputs) { context.set_inputs(to_inputs(inputs)); },
          ReleaseGil())
      .def(
          "enqueue",
          [](Context& context, std::optional<uintptr_t> stream) {
            context.enqueue(stream ? std::optional(std::bit_cast<void*>(*stream)) : std::nullopt);
          },
          nb::arg("stream").none(), ReleaseGil())
      .def("synchronize", &Context::synchronize, ReleaseGil())
      .def("outputs",
           [](Context& context) {
             return to_python(without_gil([&] { return context.outputs(); }));
           })
      .def("profile", [](Context& context, int runs) {
        return to_python(without_gil([&] { return context.profile(runs); }));
      });
}

void bind_engine(nb::module_& module) {
  nb::class_<Engine>(module, "Engine")
      .def("inputs", [](const Engine& engine) { return to_python(engine.inputs()); })
      .def("outputs", [](const Engine& engine) { return to_python(engine.outputs()); })
      .def("device", &Engine::device)
      .def("inspect", [](const Engine& engine) { return to_str(engine.inspect()); })
      .def("create_context", &Engine::create_context, ReleaseGil())
      .def("run",
           [](const Engine& engine, const RawInputs& inputs) {
             return to_python(without_gil([&] { return engine.run(to_inputs(inputs)); }));
           })
      .def("save", [](const Engine& engine, const nb::bytes& name) {
        without_gil([&, path = to_path(name)] { engine.save(path); });
      });
}

ProgressHandler to_handler(nb::handle progress) {
  return [progress](std::string_view phase, size_t done, size_t total) {
    const nb::gil_scoped_acquire held;
    progress(to_str(phase), done, total);
  };
}

Engine build_engine(const nb::bytes& model, bool is_path, BuildOptions options,
                    const RawShapes& shapes, nb::handle progress) {
  for (const auto& [name, range] : shapes) {
    options.shapes[name] = std::make_from_tuple<ShapeRange>(range);
  }
  options.progress = to_handler(progress);
  return open_source(model, is_path, [&](const auto& source) { return build(source, options); });
}

Engine add_plan_to(const nb::bytes& engine, const BuildOptions& given, nb::handle progress) {
  const PlanOptions options{
      given.device,         given.opt_level,           given.threads,       given.cache, given.arch,
      given.vendor_kernels, given.time_budget_seconds, to_handler(progress)};
  return without_gil([&, path = to_path(engine)] { return add_plan(path, options); });
}

Engine load_engine(const nb::bytes& engine, bool is_path, const std::string& device, int threads,
                   bool strict, bool ignore_stored_code) {
  const LoadOptions options{device, threads, strict, ignore_stored_code};
  return open_source(engine, is_path, [&](const auto& source) { return load(source, options); });
}

void bind_building(nb::module_& module) {
  nb::class_<BuildOptions>(module, "BuildOptions")
      .def(nb::init())
      .def_rw("device", &BuildOptions::device)
      .def_rw("precision", &BuildOptions::precision)
      .def_rw("opt_level", &BuildOptions::opt_level)
      .def_rw("threads", &BuildOptions::threads)
      .def_rw("cache", &BuildOptions::cache)
      .def_rw("arch", &BuildOptions::arch)
      .def_rw("vendor_kernels", &BuildOptions::vendor_kernels)
      .def_rw("time_budget_seconds", &BuildOptions::time_budget_seconds)
      .def_rw("disabled_rewrites", &BuildOptions::disabled_rewrites);
  module.def("build", build_engine);
  module.def("add_plan", add_plan_to);
  module.def("load", load_engine);
}

void bind(nb::module_& module) {
  // Engines that a program keeps in globals until it exits are no leak.
  nb::set_leak_warnings(false);
  PyObject* error_type = PyErr_NewExceptionWithDoc(
      "ingot.Error", "The base of everything that Ingot raises.", nullptr, nullptr);
  module.attr("Error") = nb::handle(error_type);
  nb::register_exception_translator(raise_as_ingot_error, error_type);

  set_log_handler(log_through_python);
  nb::module_::import_("atexit").attr("register")(nb::cpp_function([] { set_log_handler({}); }));

  module.def("version", version);
  bind_context(module);
  bind_engine(module);
  bind_building(module);
}

}  // namespace
}  // namespace ingot

NB_MODULE(_core, module) { ingot::bind(module); }
