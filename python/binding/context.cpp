#include <bit>

#include "binding.h"

namespace ingot::python {
namespace {

/// Name, address, size in bytes, and whether the address is on a GPU.
using RawBuffers = std::vector<std::tuple<std::string, uintptr_t, size_t, bool>>;

std::optional<void*> to_stream(std::optional<uintptr_t> stream) {
  return stream ? std::optional(std::bit_cast<void*>(*stream)) : std::nullopt;
}

void set_outputs(Context& context, const RawBuffers& raw) {
  OutputBuffers buffers;
  for (const auto& [name, address, bytes, is_on_device] : raw) {
    buffers[name] = {std::bit_cast<void*>(address), bytes,
                     is_on_device ? Location::device : Location::host};
  }
  context.set_outputs(buffers);
}

nb::dict run_on_device(Context& context, std::optional<uintptr_t> stream) {
  const DeviceOutputs outputs =
      interruptibly([&] { return context.run_on_device(to_stream(stream)); });
  nb::dict result;
  for (const auto& [name, tensor] : outputs) result[to_str(name)] = DeviceTensor(tensor);
  return result;
}

nb::list profile(Context& context, int runs) {
  nb::list result;
  for (const StepTime& step : interruptibly([&] { return context.profile(runs); })) {
    nb::dict entry;
    entry["name"] = to_str(step.name);
    entry["kind"] = to_str(step.kind);
    entry["tactic"] = to_str(step.tactic);
    entry["summary"] = to_str(step.summary);
    entry["ms"] = step.milliseconds;
    entry["number"] = step.number;
    entry["operations"] = step.operations;
    entry["bytes_moved"] = step.bytes_moved;
    entry["bytes_in_use"] = step.bytes_in_use;
    result.append(entry);
  }
  return result;
}

void bind_context(nb::module_& module) {
  nb::class_<Context>(module, "Context")
      .def(
          "set_inputs",
          [](Context& context, const RawInputs& inputs) { context.set_inputs(to_inputs(inputs)); },
          ReleaseGil())
      .def("set_outputs", set_outputs, ReleaseGil())
      .def(
          "enqueue",
          [](Context& context, std::optional<uintptr_t> stream) {
            interruptibly([&] { context.enqueue(to_stream(stream)); });
          },
          nb::arg("stream").none())
      .def("run_on_device", run_on_device, nb::arg("stream").none())
      .def("reset_states", &Context::reset_states, ReleaseGil())
      .def("cancel", &Context::cancel)
      .def("synchronize", &Context::synchronize, ReleaseGil())
      .def("wait_for_checks", &Context::wait_for_checks, ReleaseGil())
      .def("outputs",
           [](Context& context) {
             return to_python(without_gil([&] { return context.outputs(); }));
           })
      .def("output_shapes", &Context::output_shapes)
      .def("stream", [](Context& context) { return std::bit_cast<uintptr_t>(context.stream()); })
      .def("profile", profile);
}

const Part context_part(bind_context);

}  // namespace
}  // namespace ingot::python
