#include "binding.h"

namespace ingot::python {
namespace {

void start(Generator& generator, const Shape& prompt, const GenerationOptions& options) {
  interruptibly([&] { generator.start(prompt, options); });
}

std::vector<Shape> generate_batch(Generator& generator, const std::vector<Shape>& prompts,
                                  const GenerationOptions& options) {
  return interruptibly([&] { return generator.generate_batch(prompts, options); });
}

void bind_generator(nb::module_& module) {
  nb::class_<GenerationOptions>(module, "GenerationOptions")
      .def(nb::init<int64_t, double, int64_t, double, uint64_t, Shape, Shape>());
  nb::class_<Generator>(module, "Generator")
      .def(nb::init<const Engine&, int64_t>())
      .def("start", start)
      .def("generate_batch", generate_batch)
      .def("next",
           [](Generator& generator) { return interruptibly([&] { return generator.next(); }); })
      .def("reset", [](Generator& generator, const RawInputs& inputs) {
        generator.reset(to_inputs(inputs));
      });
}

const Part generator_part(bind_generator);

}  // namespace
}  // namespace ingot::python
