#include "core/layer_kind.h"

#include <algorithm>

namespace ingot::tensorrt {
namespace {

Values plugin_layer(LayerCall& call) { return call.layer.plugin->translate(call); }

std::vector<LayerKind> all_kinds() {
  std::vector<LayerKind> kinds{{"PLUGIN_V2", "PluginV2IOExt", plugin_layer},
                               {"PLUGIN_V3", "PluginV3", plugin_layer, {}, 1, true}};
  for (const auto family :
       {arithmetic_layers, indexing_layers, reduction_layers, shaping_layers, spatial_layers}) {
    std::ranges::move(family(), std::back_inserter(kinds));
  }
  return kinds;
}

}  // namespace

const LayerKind& layer_kind(const std::string& type_name) {
  static const std::vector<LayerKind> kinds = all_kinds();
  const auto found = std::ranges::find(kinds, type_name, &LayerKind::type_name);
  if (found == kinds.end()) refuse("there is no layer of the type ", type_name);
  return *found;
}

Value LayerCall::input(size_t index) {
  if (!has_input(index)) refuse("its input ", index, " is missing");
  const Value value = *inputs_[index];
  const bool widens = !translation.definition.options.is_strongly_typed && is_real(type(value));
  return widens ? cast(value, DataType::float32) : value;
}

Value LayerCall::list_input(size_t index, const std::string& key) {
  if (!has_input(index)) return integers(sizes(key));
  if (batch_axes > 0) refuse("only a network with an explicit batch takes ", key, " from a tensor");
  return cast(input(index), DataType::int64);
}

Sizes LayerCall::sizes(const std::string& key, size_t count, int64_t fill) const {
  Sizes given = sizes(key);
  if (given.empty()) given.assign(count, fill);
  if (given.size() != count) refuse("its ", key, " is ", given, ", but needs ", count, " sizes");
  return given;
}

std::string LayerCall::choice(const std::string& key, const std::vector<const char*>& names) const {
  const int64_t value = number(key);
  if (value < 0 || value >= std::ssize(names) || names[value] == nullptr) {
    refuse("its ", key, " is number ", value, ", which is not supported");
  }
  return names[value];
}

int64_t LayerCall::axis(int64_t given, int64_t rank) const {
  const int64_t result = given < 0 ? given + rank : given + batch_axes;
  if (result < batch_axes || result >= rank) {
    refuse("it names axis ", given, " of a tensor that has ", rank - batch_axes);
  }
  return result;
}

Sizes LayerCall::axes(const std::string& key, int64_t rank) const {
  constexpr int mask_bits = 32;
  Sizes found;
  for (int bit = 0; bit < mask_bits; ++bit) {
    if ((number(key) >> bit & 1) != 0) found.push_back(axis(bit, rank));
  }
  return found;
}

bool LayerCall::has_weights(const std::string& key) const {
  return std::get<Weights>(layer.get(key)).count != 0;
}

Value LayerCall::weights(const std::string& key, const Sizes& shape) {
  const auto given = std::get<Weights>(layer.get(key));
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) {
    refuse("its ", key, " cannot have the shape ", shape);
  }
  // Only short lists of integers decide shapes.
  constexpr int64_t most_for_shapes = 64;
  if (!translation.is_for_build() && (is_real(given.type) || given.count > most_for_shapes)) {
    return translation.stand_in(given.type, shape);
  }
  if (given.count != volume(shape)) {
    refuse("its ", key, " has ", given.count, " values, but needs ", volume(shape),
           " for the shape ", shape);
  }
  if (given.count > 0 && given.values == nullptr) refuse("the values of its ", key, " are null");
  if (given.type == DataType::int4) refuse("its ", key, " is INT4; use an ONNX model for that");
  return translation.network.add_constant({given.type, shape, given.values});
}

std::optional<Value> LayerCall::parameter(const std::string& key, size_t input_index,
                                          const Sizes& shape) {
  if (has_input(input_index)) {
    const Value given = input(input_index);
    return this->shape(given) == shape ? given : reshape(given, shape);
  }
  if (!has_weights(key)) return std::nullopt;
  return cast(weights(key, shape), type(input()));
}

Value LayerCall::add(const std::string& op_type, const Values& inputs,
                     const Network::Attributes& attributes) {
  translation.node_names.insert(layer.name);
  return translation.network.add(op_type, inputs, attributes, layer.name);
}

Value LayerCall::integers(const Sizes& numbers) {
  return translation.network.add_constant({DataType::int64, {std::ssize(numbers)}, numbers.data()});
}

Value LayerCall::scalar(double number, DataType type) {
  Tensor content(type, {});
  content.set(0, number);
  return translation.network.add_constant(content.view());
}

Value LayerCall::reshape(Value value, const Sizes& shape) {
  return add("Reshape", {value, integers(shape)});
}

Value LayerCall::sizes_of(Value value, int64_t start, int64_t end) {
  return add("Shape", {value}, {{"start", start}, {"end", end}});
}

int64_t LayerCall::fixed_size(Value value, int64_t axis) const {
  const int64_t size = shape(value).at(axis);
  if (size < 0) refuse("axis ", axis - batch_axes, " of its input must have a fixed size");
  return size;
}

DataType LayerCall::output_type(int64_t index, DataType otherwise) const {
  return layer.output_types.contains(index) ? layer.output_types.at(index) : otherwise;
}

}  // namespace ingot::tensorrt
