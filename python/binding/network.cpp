#include "ingot/network.h"

#include <nanobind/stl/variant.h>

#include <bit>

#include "binding.h"

namespace ingot::python {
namespace {

/// Element type, shape and address.
using RawArray = std::tuple<int, Shape, uintptr_t>;

Tensor borrowed(const RawArray& array) {
  const auto& [type, shape, address] = array;
  return {static_cast<DataType>(type), shape,
          std::shared_ptr<void>(std::shared_ptr<void>(), std::bit_cast<void*>(address))};
}

Network::Attribute to_attribute(nb::handle value) {
  if (nb::isinstance<nb::int_>(value)) return nb::cast<int64_t>(value);
  if (nb::isinstance<nb::float_>(value)) return static_cast<float>(nb::cast<double>(value));
  if (nb::isinstance<nb::str>(value)) return nb::cast<std::string>(value);
  if (nb::isinstance<nb::tuple>(value)) return borrowed(nb::cast<RawArray>(value));
  if (nb::len(value) == 0 || nb::isinstance<nb::int_>(value[0])) return nb::cast<Shape>(value);
  const auto reals = nb::cast<std::vector<double>>(value);
  return std::vector<float>(reals.begin(), reals.end());
}

std::vector<Network::Value> add(Network& network, size_t output_count, const std::string& op_type,
                                const std::vector<Network::Value>& inputs, const nb::dict& given,
                                const std::string& name) {
  Network::Attributes attributes;
  for (const auto [key, value] : given)
    attributes[nb::cast<std::string>(key)] = to_attribute(value);
  return network.add_with_outputs(output_count, op_type, inputs, attributes, name);
}

void bind_network(nb::module_& module) {
  nb::class_<Network::Value>(module, "NetworkValue").def(nb::init());
  nb::class_<Network>(module, "Network")
      .def(nb::init<Plugins>())
      .def("add_input",
           [](Network& network, const std::string& name, int type,
              const std::vector<Network::Size>& shape) {
             return network.add_input(name, static_cast<DataType>(type), shape);
           })
      .def("add_constant",
           [](Network& network, const RawArray& array) {
             return network.add_constant(borrowed(array).view());
           })
      .def("add", add)
      .def("add_output", &Network::add_output)
      .def("describe",
           [](const Network& network, Network::Value value) {
             return to_python(std::vector{network.describe(value)});
           })
      .def("to_onnx", [](const Network& network) {
        const std::vector<std::byte> model = network.to_onnx();
        return nb::bytes(model.data(), model.size());
      });
  module.def("read_darknet", [](const nb::bytes& cfg, const nb::bytes& weights, float score,
                                float overlap, int most) {
    return read_darknet(to_path(cfg), to_path(weights), {score, overlap, most});
  });
}

const Part network_part(bind_network);

}  // namespace
}  // namespace ingot::python
