// The C interface's networks.
#include "c_api/handles.h"
#include "core/tensors.h"

struct IngotNetwork {
  IngotValue remember(ingot::Network::Value value) {
    values.push_back(value);
    return values.size() - 1;
  }

  ingot::Network::Value find(IngotValue number) const {
    if (number < values.size()) return values[number];
    throw ingot::c_api::InvalidArgument(ingot::text("the network has no value {}", number));
  }

  ingot::Network network;
  /// The first is the absent one.
  std::vector<ingot::Network::Value> values{{}};
  ingot::TensorInfo last_described;
};

namespace ingot::c_api {
namespace {

template <class Element>
std::vector<Element> elements_of(const IngotAttribute& attribute) {
  const std::span list =
      list_of(static_cast<const Element*>(attribute.data), attribute.count, "an attribute's data");
  return {list.begin(), list.end()};
}

template <class T>
const T& content_of(const IngotAttribute& attribute) {
  return required(static_cast<const T*>(attribute.data), "an attribute's data");
}

Network::Attribute attribute_from(const IngotAttribute& attribute) {
  switch (attribute.kind) {
    case INGOT_ATTRIBUTE_INT: return content_of<int64_t>(attribute);
    case INGOT_ATTRIBUTE_FLOAT: return content_of<float>(attribute);
    case INGOT_ATTRIBUTE_INTS: return elements_of<int64_t>(attribute);
    case INGOT_ATTRIBUTE_FLOATS: return elements_of<float>(attribute);
    case INGOT_ATTRIBUTE_STRING: {
      const std::vector<char> characters = elements_of<char>(attribute);
      return std::string(characters.begin(), characters.end());
    }
    case INGOT_ATTRIBUTE_TENSOR: {
      const TensorView view = view_of(&content_of<IngotArray>(attribute));
      Tensor tensor = borrowed_tensor(view.type, view.shape, const_cast<void*>(view.data));
      if (tensor.byte_count() > 0 && (view.data == nullptr || view.location != Location::host)) {
        throw InvalidArgument("an attribute's tensor must be in host memory");
      }
      return tensor;
    }
    default: throw InvalidArgument(text("{} is not a kind of attribute", attribute.kind));
  }
}

template <class Action>
IngotStatus with_network(IngotNetwork* network, const Action& action) {
  return guarded(INGOT_BUILD_FAILED, [&] { action(required(network, "network")); });
}

}  // namespace

extern "C" {

INGOT_API IngotStatus ingot_network_create(const IngotOptions* options, IngotNetwork** network) {
  return guarded(INGOT_BUILD_FAILED, [&] {
    required(network, "network") = nullptr;
    *network = new IngotNetwork{Network(or_defaults(options).build.plugins)};
  });
}

INGOT_API void ingot_network_destroy(IngotNetwork* network) { delete network; }

INGOT_API IngotStatus ingot_network_add_input(IngotNetwork* network, const char* name, int32_t type,
                                              size_t rank, const int64_t* shape,
                                              IngotValue* value) {
  return with_network(network, [&](IngotNetwork& self) {
    required(value, "value");
    const std::string input = text_of(name, "name");
    std::vector<Network::Size> sizes;
    for (const int64_t size : shape_from(shape, rank)) {
      sizes.push_back(size == -1 ? Network::Size(text("{}[{}]", input, sizes.size())) : size);
    }
    *value = self.remember(self.network.add_input(input, type_from(type), sizes));
  });
}

INGOT_API IngotStatus ingot_network_add_constant(IngotNetwork* network, const IngotArray* content,
                                                 IngotValue* value) {
  return with_network(network, [&](IngotNetwork& self) {
    required(value, "value");
    *value = self.remember(self.network.add_constant(view_of(content)));
  });
}

INGOT_API IngotStatus ingot_network_add_node(IngotNetwork* network, const IngotNode* node,
                                             size_t output_count, IngotValue* outputs) {
  return with_network(network, [&](IngotNetwork& self) {
    sized(node, "the node");
    required(outputs, "outputs");
    std::vector<Network::Value> inputs;
    for (const IngotValue input : list_of(node->inputs, node->input_count, "inputs")) {
      inputs.push_back(self.find(input));
    }
    Network::Attributes attributes;
    for (const auto& attribute : list_of(node->attributes, node->attribute_count, "attributes")) {
      attributes[text_of(attribute.name, "an attribute's name")] = attribute_from(attribute);
    }
    const std::vector<Network::Value> results =
        self.network.add_with_outputs(output_count, text_of(node->op_type, "op_type"), inputs,
                                      attributes, node->name != nullptr ? node->name : "");
    for (size_t i = 0; i < output_count; ++i) outputs[i] = self.remember(results[i]);
  });
}

INGOT_API IngotStatus ingot_network_add_output(IngotNetwork* network, const char* name,
                                               IngotValue value) {
  return with_network(network, [&](IngotNetwork& self) {
    self.network.add_output(text_of(name, "name"), self.find(value));
  });
}

INGOT_API IngotStatus ingot_network_describe(IngotNetwork* network, IngotValue value,
                                             IngotTensorInfo* info) {
  return with_network(network, [&](IngotNetwork& self) {
    self.last_described = self.network.describe(self.find(value));
    write_info(self.last_described, info);
  });
}

INGOT_API IngotStatus ingot_build_network(const IngotNetwork* network, const IngotOptions* options,
                                          IngotEngine** engine) {
  return make_engine(engine, INGOT_BUILD_FAILED, [&] {
    return build(required(network, "network").network, or_defaults(options).build);
  });
}

}  // extern "C"
}  // namespace ingot::c_api
