#include "binding.h"

namespace ingot::python {
namespace {

using RawShapes = std::map<std::string, std::tuple<Shape, Shape, Shape>>;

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

const Part part(bind_building);

}  // namespace
}  // namespace ingot::python
