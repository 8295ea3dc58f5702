// The networks of the TensorRT stand-in. Element types pass as ONNX's numbers.
#include <nanobind/stl/pair.h>

#include <bit>

#include "binding.h"
#include "core/layer_kind.h"

namespace ingot::python {
namespace {

using tensorrt::Layer;
using tensorrt::NetworkDefinition;
using tensorrt::NetworkTensor;
using tensorrt::Setting;
using RawWeights = std::tuple<int, uintptr_t, int64_t>;

constexpr auto owned_by_network = nb::rv_policy::reference;

std::optional<DataType> type_of_number(std::optional<int> number) {
  return number ? std::optional(static_cast<DataType>(*number)) : std::nullopt;
}

/// In the form of the setting's default.
Setting to_setting(const std::string& type_name, const std::string& key, nb::handle value) {
  const tensorrt::Settings& defaults = tensorrt::layer_kind(type_name).defaults;
  const auto convert = [&]<class T>(const T& /*fallback*/) -> Setting {
    if constexpr (std::is_same_v<T, tensorrt::Weights>) {
      const auto [type, address, count] = nb::cast<RawWeights>(value);
      return T{static_cast<DataType>(type), std::bit_cast<const void*>(address), count};
    } else {
      return nb::cast<T>(value);
    }
  };
  return std::visit(convert, defaults.at(key == "padding_nd" ? "pre_padding" : key));
}

nb::object from_setting(const Setting& setting) {
  const auto convert = []<class T>(const T& value) {
    if constexpr (std::is_same_v<T, tensorrt::Weights>) {
      return nb::cast(
          RawWeights(int(value.type), std::bit_cast<uintptr_t>(value.values), value.count));
    } else {
      return nb::cast(value);
    }
  };
  return std::visit(convert, setting);
}

nb::dict setting_forms(const std::string& type_name) {
  nb::dict forms;
  for (const auto& [key, value] : tensorrt::layer_kind(type_name).defaults) {
    constexpr const char* names[] = {"int", "float", "dims", "floats", "weights", "text"};
    forms[key.c_str()] = names[value.index()];
  }
  return forms;
}

Layer& add_layer(NetworkDefinition& network, const std::string& type_name,
                 const std::vector<NetworkTensor*>& inputs, const nb::dict& given) {
  tensorrt::Settings settings;
  for (const auto& [key, value] : given) {
    const auto name = nb::cast<std::string>(key);
    settings[name] = to_setting(type_name, name, value);
  }
  return network.add_layer(type_name, inputs, settings);
}

void bind_tensor(nb::module_& module) {
  nb::class_<NetworkTensor>(module, "TrtTensor")
      .def_prop_rw(
          "name", [](const NetworkTensor& self) { return to_str(self.name); },
          [](NetworkTensor& self, const std::string& name) { self.name = name; })
      .def_rw("allowed_formats", &NetworkTensor::allowed_formats)
      .def_ro("dynamic_range", &NetworkTensor::dynamic_range)
      .def_ro("dimension_names", &NetworkTensor::dimension_names)
      .def("shape", &NetworkTensor::shape)
      .def("set_shape", &NetworkTensor::set_shape)
      .def("type_name", [](NetworkTensor& self) { return to_string(self.type()); })
      .def("set_type", [](NetworkTensor& self, int type) { self.set_type(DataType(type)); })
      .def("is_input", &NetworkTensor::is_input)
      .def("is_output", &NetworkTensor::is_output)
      .def("set_dimension_name", &NetworkTensor::set_dimension_name)
      .def("set_dynamic_range", &NetworkTensor::set_dynamic_range)
      .def("reset_dynamic_range", [](NetworkTensor& self) { self.dynamic_range.reset(); });
}

void bind_layer(nb::module_& module) {
  nb::class_<Layer>(module, "TrtLayer")
      .def_prop_rw(
          "name", [](const Layer& self) { return to_str(self.name); },
          [](Layer& self, const std::string& name) { self.name = name; })
      .def_rw("metadata", &Layer::metadata)
      .def("type_name", &Layer::type_name)
      .def("is_parsed", [](const Layer& self) { return self.kind == nullptr; })
      .def(
          "inputs", [](const Layer& self) { return self.inputs; }, owned_by_network)
      .def(
          "outputs", [](const Layer& self) { return self.outputs; }, owned_by_network)
      .def("set_input", &Layer::set_input)
      .def("get",
           [](const Layer& self, const std::string& key) { return from_setting(self.get(key)); })
      .def("set", [](Layer& self, const std::string& key,
                     nb::handle value) { self.set(key, to_setting(self.type_name(), key, value)); })
      .def("precision",
           [](const Layer& self) { return self.precision ? to_string(*self.precision) : ""; })
      .def(
          "set_precision",
          [](Layer& self, std::optional<int> type) { self.precision = type_of_number(type); },
          nb::arg().none())
      .def("output_type",
           [](const Layer& self, int64_t index) {
             return self.output_types.contains(index) ? to_string(self.output_types.at(index)) : "";
           })
      .def(
          "set_output_type",
          [](Layer& self, int64_t index, std::optional<int> type) {
            self.set_output_type(index, type_of_number(type));
          },
          nb::arg(), nb::arg().none());
}

void bind_tensorrt_network(nb::module_& module) {
  bind_tensor(module);
  bind_layer(module);
  module.def("trt_setting_forms", setting_forms);
  nb::class_<NetworkDefinition>(module, "TrtNetwork")
      .def("__init__",
           [](NetworkDefinition* self, bool has_implicit_batch, bool is_strongly_typed) {
             new (self) NetworkDefinition({has_implicit_batch, is_strongly_typed});
           })
      .def_rw("name", &NetworkDefinition::name)
      .def("has_implicit_batch",
           [](const NetworkDefinition& self) { return self.options.has_implicit_batch; })
      .def("forget_refusal", [](NetworkDefinition& self) { self.refused_setting.reset(); })
      .def(
          "add_input",
          [](NetworkDefinition& self, const std::string& name, int type, const Shape& shape) {
            return &self.add_input(name, DataType(type), shape);
          },
          owned_by_network)
      .def("add_layer", add_layer, owned_by_network)
      .def(
          "parse",
          [](NetworkDefinition& self, const nb::bytes& model,
             const std::optional<nb::bytes>& folder) {
            self.parse({model.c_str(), model.size()},
                       folder ? std::optional(to_path(*folder)) : std::nullopt);
          },
          nb::arg(), nb::arg().none())
      .def("parse_file",
           [](NetworkDefinition& self, const nb::bytes& path) { self.parse_file(to_path(path)); })
      .def("mark_output", &NetworkDefinition::mark_output)
      .def("unmark_output", &NetworkDefinition::unmark_output)
      .def(
          "inputs", [](const NetworkDefinition& self) { return self.inputs; }, owned_by_network)
      .def(
          "outputs", [](const NetworkDefinition& self) { return self.outputs; }, owned_by_network)
      .def("layer_count", [](const NetworkDefinition& self) { return self.layers.size(); })
      .def(
          "layer", [](NetworkDefinition& self, size_t index) { return &self.layers.at(index); },
          owned_by_network);
}

const Part tensorrt_network_part(bind_tensorrt_network);

}  // namespace
}  // namespace ingot::python
