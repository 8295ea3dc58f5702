#include <sstream>

#include "binding.h"

namespace ingot::python {
namespace {

nb::bytes serialize(const Engine& engine) {
  std::ostringstream stream;
  without_gil([&] { engine.save(stream); });
  return nb::bytes(stream.view().data(), stream.view().size());
}

std::vector<std::tuple<Shape, Shape, Shape>> input_ranges(const Engine& engine) {
  std::vector<std::tuple<Shape, Shape, Shape>> ranges;
  for (const TensorInfo& input : engine.inputs()) {
    ranges.emplace_back(input.min_shape, input.typical_shape, input.max_shape);
  }
  return ranges;
}

void bind_engine(nb::module_& module) {
  nb::class_<Engine>(module, "Engine")
      .def("inputs", [](const Engine& engine) { return to_python(engine.inputs()); })
      .def("outputs", [](const Engine& engine) { return to_python(engine.outputs()); })
      .def("input_ranges", input_ranges)
      .def("output_shapes", &Engine::output_shapes)
      .def("states", &Engine::states)
      .def("serialize", serialize)
      .def("device", &Engine::device)
      .def("inspect", [](const Engine& engine) { return to_str(engine.inspect()); })
      .def("calibration_cache", &Engine::calibration_cache)
      .def("export_onnx",
           [](const Engine& engine, const nb::bytes& name) {
             without_gil([&, path = to_path(name)] { engine.export_onnx(path); });
           })
      .def("create_context", &Engine::create_context, ReleaseGil())
      .def("run",
           [](const Engine& engine, const RawInputs& inputs) {
             return to_python(interruptibly([&] { return engine.run(to_inputs(inputs)); }));
           })
      .def("save", [](const Engine& engine, const nb::bytes& name) {
        without_gil([&, path = to_path(name)] { engine.save(path); });
      });
}

const Part engine_part(bind_engine);

}  // namespace
}  // namespace ingot::python
