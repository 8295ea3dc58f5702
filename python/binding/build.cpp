#include <nanobind/stl/pair.h>

#include "binding.h"

namespace ingot::python {
namespace {

using RawShapes = std::map<std::string, std::tuple<Shape, Shape, Shape>>;

/// The arrays that `next_sample` describes live until its next call.
std::optional<CalibrationOptions::Sample> take_sample(nb::handle next_sample) {
  const nb::gil_scoped_acquire held;
  const auto raw = nb::cast<std::optional<RawInputs>>(next_sample());
  if (!raw) return std::nullopt;
  CalibrationOptions::Sample sample;
  for (const auto& [name, view] : to_inputs(*raw)) {
    sample[name] = {view.type, view.shape, {std::shared_ptr<void>(), const_cast<void*>(view.data)}};
  }
  return sample;
}

/// Copies, so that the caller cannot change what later errors are measured against.
nb::dict with_types(const Outputs& outputs) {
  nb::dict result;
  for (const auto& [name, tensor] : outputs)
    result[to_str(name)] = nb::make_tuple(to_string(tensor.type()), to_python(tensor.clone()));
  return result;
}

/// The fields of Python's `ModelMetadata`, and the names of the axes.
nb::tuple model_metadata(const nb::bytes& model, bool is_path) {
  const ModelMetadata metadata =
      open_source(model, is_path, [](const auto& source) { return read_model_metadata(source); });
  nb::dict properties;
  for (const auto& [key, value] : metadata.properties) properties[to_str(key)] = to_str(value);
  nb::dict axis_names;
  for (const auto& [tensor, axes] : metadata.axis_names) {
    nb::list names;
    for (const std::string& name : axes) names.append(to_str(name));
    axis_names[to_str(tensor)] = names;
  }
  const nb::tuple fields =
      nb::make_tuple(to_str(metadata.producer_name), to_str(metadata.graph_name),
                     to_str(metadata.domain), to_str(metadata.description),
                     to_str(metadata.graph_description), metadata.version, properties);
  return nb::make_tuple(fields, axis_names);
}

Engine build_engine(const nb::bytes& model, bool is_path, BuildOptions options,
                    const RawShapes& shapes, nb::handle progress, nb::handle next_sample,
                    nb::handle metric) {
  for (const auto& [name, range] : shapes) {
    options.shapes[name] = std::make_from_tuple<ShapeRange>(range);
  }
  options.progress = to_handler(progress);
  if (!next_sample.is_none())
    options.calibration.next_sample = [next_sample] { return take_sample(next_sample); };
  if (!metric.is_none()) {
    options.error_metric = [metric](const Outputs& expected, const Outputs& actual) {
      const nb::gil_scoped_acquire held;
      return nb::cast<double>(metric(with_types(expected), with_types(actual)));
    };
  }
  return open_source(model, is_path, [&](const auto& source) { return build(source, options); });
}

Engine add_plan_to(const nb::bytes& engine, const BuildOptions& given, nb::handle progress) {
  const PlanOptions options{given.device,
                            given.opt_level,
                            given.threads,
                            given.cache,
                            given.arch,
                            given.vendor_kernels,
                            given.time_budget_seconds,
                            to_handler(progress),
                            given.plugins};
  return without_gil([&, path = to_path(engine)] { return add_plan(path, options); });
}

Engine refit_engine(const Engine& engine, const nb::bytes& model, bool is_path,
                    const RawInputs& weights, nb::handle progress) {
  const RefitOptions options{to_inputs(weights), to_handler(progress)};
  return open_source(model, is_path,
                     [&](const auto& source) { return refit(engine, source, options); });
}

Engine load_engine(const nb::bytes& engine, bool is_path, const std::string& device, int threads,
                   bool strict, bool ignore_stored_code, const Plugins& plugins) {
  const LoadOptions options{device, threads, strict, ignore_stored_code, plugins};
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
      .def_rw("plugins", &BuildOptions::plugins)
      .def_rw("extra_outputs", &BuildOptions::extra_outputs)
      .def_rw("layer_precisions", &BuildOptions::layer_precisions)
      .def_rw("latency_factor", &BuildOptions::latency_factor)
      .def_rw("max_error", &BuildOptions::max_error)
      .def_rw("calibration", &BuildOptions::calibration)
      .def_rw("arch", &BuildOptions::arch)
      .def_rw("vendor_kernels", &BuildOptions::vendor_kernels)
      .def_rw("winograd", &BuildOptions::winograd)
      .def_rw("weights", &BuildOptions::weights)
      .def_rw("states", &BuildOptions::states)
      .def_rw("io_formats", &BuildOptions::io_formats)
      .def_rw("time_budget_seconds", &BuildOptions::time_budget_seconds)
      .def_rw("disabled_rewrites", &BuildOptions::disabled_rewrites);
  nb::class_<CalibrationOptions>(module, "CalibrationOptions")
      .def("set_data",
           [](CalibrationOptions& self, const nb::bytes& path) { self.data = to_path(path); })
      .def(
          "set_image",
          [](CalibrationOptions& self, const std::vector<double>& mean,
             const std::vector<double>& deviation, std::optional<double> white,
             std::optional<double> crop, bool is_bgr,
             bool letterbox) { self.image = {mean, deviation, white, crop, is_bgr, letterbox}; },
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg())
      .def_rw("method", &CalibrationOptions::method)
      .def_rw("percentile", &CalibrationOptions::percentile)
      .def_rw("bias_correction", &CalibrationOptions::bias_correction)
      .def_rw("smoothing", &CalibrationOptions::smoothing);
  module.def("build", build_engine, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none(), nb::arg().none());
  module.def("model_metadata", model_metadata);
  module.def("export_timings", export_timings);
  module.def("import_timings", [](const std::string& timings) { return import_timings(timings); });
  module.def("limits", [] {
    const auto [nodes, rank, nesting, tensor_bytes, folding_bytes, loop_trips] = limits();
    return Shape{nodes, rank, nesting, tensor_bytes, folding_bytes, loop_trips};
  });
  module.def("set_limits", [](const Shape& v) {
    set_limits({v.at(0), v.at(1), v.at(2), v.at(3), v.at(4), v.at(5)});
  });
  module.def("add_plan", add_plan_to);
  module.def("refit", refit_engine);
  module.def("load", load_engine);
  module.def("supported_operators", &supported_operators);
  module.def("is_engine_file", [](const nb::bytes& path) { return is_engine_file(to_path(path)); });
}

const Part building_part(bind_building);

}  // namespace
}  // namespace ingot::python
