#include "core/network.h"

#include <algorithm>
#include <cmath>

#include "core/layer_kind.h"
#include "core/parsed_layers.h"

namespace ingot::tensorrt {
namespace {

constexpr size_t most_axes = 8;

void check_input_shape(const NetworkDefinition& network, const std::string& name,
                       const Sizes& shape) {
  const int64_t least = network.options.has_implicit_batch ? 0 : -1;
  const bool is_valid = std::ranges::all_of(shape, [&](int64_t size) { return size >= least; });
  if (!is_valid || shape.size() > most_axes) {
    refuse("input ", quote(name), " cannot have the shape ", shape,
           least == 0 ? " in a network with an implicit batch" : "");
  }
}

}  // namespace

Sizes NetworkTensor::shape() {
  if (is_input()) return input_shape;
  Sizes sizes = network.describe(*this).shape;
  if (network.options.has_implicit_batch) sizes.erase(sizes.begin());
  return sizes;
}

DataType NetworkTensor::type() {
  return wanted_type ? *wanted_type : network.visible_type(network.describe(*this).type);
}

bool NetworkTensor::is_output() const { return std::ranges::count(network.outputs, this) > 0; }

void NetworkTensor::set_shape(const Sizes& sizes) {
  try {
    if (!is_input()) refuse("only an input's shape can be set, and ", quote(name), " is none");
    check_input_shape(network, name, sizes);
  } catch (const Error& error) {
    network.refuse_setting(error.what());
  }
  if (sizes.size() != input_shape.size()) dimension_names.clear();
  input_shape = sizes;
  network.note_change();
}

void NetworkTensor::set_dimension_name(int64_t axis, const std::string& dimension_name) {
  if (!is_input() || axis < 0 || axis >= std::ssize(input_shape)) {
    refuse(quote(name), " is not an input that has an axis ", axis);
  }
  dimension_names[axis] = dimension_name;
  network.note_change();
}

void NetworkTensor::set_dynamic_range(float low, float high) {
  if (!std::isfinite(low) || !std::isfinite(high) || low > high) {
    refuse(quote(name), " cannot have the dynamic range from ", low, " to ", high);
  }
  dynamic_range = {low, high};
}

void NetworkTensor::set_type(DataType wanted) {
  if (network.options.is_strongly_typed && !is_input() && wanted != type()) {
    network.refuse_setting("a strongly typed network decides the type of " + quote(name));
  }
  wanted_type = wanted;
  if (is_input()) network.note_change();
}

std::string Layer::type_name() const {
  return kind != nullptr ? kind->type_name : layer_type_of_operator(op_type);
}

Setting Layer::get(const std::string& key) const {
  if (kind == nullptr) refuse("layer ", quote(name), " is parsed, so its ", key, " is not known");
  if (key == "padding_nd" && kind->defaults.contains("pre_padding")) return get("pre_padding");
  if (!kind->defaults.contains(key)) refuse("layer ", quote(name), " has no setting ", key);
  if (settings.contains(key)) return settings.at(key);
  for (const char* window : {"kernel_size_nd", "window_size_nd"}) {
    if (!settings.contains(window) || !std::holds_alternative<Sizes>(kind->defaults.at(key)))
      continue;
    return Sizes(std::get<Sizes>(settings.at(window)).size(), key.ends_with("_padding") ? 0 : 1);
  }
  return kind->defaults.at(key);
}

void Layer::set(const std::string& key, const Setting& value) {
  if (kind == nullptr) {
    network.refuse_setting(message_of("layer ", quote(name), " is parsed, so its ", key,
                                      " cannot be set; change the ONNX model"));
  }
  if (key == "padding_nd") {
    set("pre_padding", value);
    return set("post_padding", value);
  }
  if (!kind->defaults.contains(key) || kind->defaults.at(key).index() != value.index()) {
    network.refuse_setting(message_of("layer ", quote(name), " has no such setting as ", key));
  }
  if (!kind->replaces.empty() && key == kind->replaces[0]) settings.erase(kind->replaces[1]);
  if (!kind->replaces.empty() && key == kind->replaces[1]) settings.erase(kind->replaces[0]);
  settings[key] = value;
  network.note_change(this);
}

void Layer::set_input(int64_t index, NetworkTensor& tensor) {
  network.check_owns(tensor);
  if (kind == nullptr) {
    network.refuse_setting(message_of("layer ", quote(name), " is parsed, so its inputs ",
                                      "cannot be set; change the ONNX model"));
  }
  if (index < 0 || index >= std::max(kind->most_inputs, std::ssize(inputs))) {
    network.refuse_setting(message_of("layer ", quote(name), " takes no input ", index));
  }
  inputs.resize(std::max(std::ssize(inputs), index + 1));
  inputs[index] = &tensor;
  network.note_change(this);
}

void Layer::set_output_type(int64_t index, std::optional<DataType> type) {
  if (index < 0 || index >= std::ssize(outputs)) {
    network.refuse_setting(message_of("layer ", quote(name), " has no output ", index));
  }
  output_types.erase(index);
  if (type) output_types[index] = *type;
  if (kind != nullptr) network.note_change(this);
}

NetworkDefinition::NetworkDefinition(Options chosen) : options(chosen) {}
NetworkDefinition::~NetworkDefinition() = default;

NetworkTensor& NetworkDefinition::add_input(const std::string& input_name, DataType type,
                                            const Sizes& shape) {
  if (input_name.empty()) refuse("an input needs a name");
  if (std::ranges::count(inputs, input_name, &NetworkTensor::name) > 0) {
    refuse("the network already has an input called ", quote(input_name));
  }
  check_input_shape(*this, input_name, shape);
  NetworkTensor& tensor = tensors.emplace_back(*this, input_name);
  tensor.input_shape = shape;
  tensor.wanted_type = type;
  inputs.push_back(&tensor);
  return tensor;
}

Layer& NetworkDefinition::add_layer(const std::string& type_name,
                                    const std::vector<NetworkTensor*>& layer_inputs,
                                    const Settings& settings,
                                    std::shared_ptr<const LayerPlugin> plugin) {
  const LayerKind& kind = layer_kind(type_name);
  if (kind.needs_explicit_batch && options.has_implicit_batch) {
    refuse("a layer of the type ", type_name, " needs a network with an explicit batch");
  }
  for (const NetworkTensor* input : layer_inputs) {
    if (input == nullptr) refuse("an input of a new ", type_name, " layer is null");
    check_owns(*input);
  }
  const size_t output_count = plugin ? plugin->output_count() : kind.output_count;
  Layer& layer = layers.emplace_back(*this, &kind);
  layer.name = message_of("(Unnamed Layer* ", layers.size() - 1, ") [", kind.title, "]");
  layer.inputs = layer_inputs;
  for (size_t i = 0; i < output_count; ++i) {
    const std::string number =
        output_count > 1 || plugin ? message_of('_', i + (plugin ? 0 : 1)) : "";
    NetworkTensor& output = tensors.emplace_back(*this, layer.name + "_output" + number);
    output.producer = &layer;
    output.output_index = i;
    layer.outputs.push_back(&output);
  }
  if (plugin) note_change();  // The translation so far may lack the plugins' adapter.
  layer.plugin = std::move(plugin);
  for (const auto& [key, value] : settings) layer.set(key, value);
  return layer;
}

void NetworkDefinition::mark_output(NetworkTensor& tensor) {
  check_owns(tensor);
  if (!tensor.is_output()) outputs.push_back(&tensor);
}

void NetworkDefinition::unmark_output(NetworkTensor& tensor) { std::erase(outputs, &tensor); }

TensorInfo NetworkDefinition::describe(const NetworkTensor& tensor) {
  if (!shapes_) shapes_ = std::make_unique<Translation>(*this);
  return shapes_->network.describe(shapes_->value_of(tensor));
}

DataType NetworkDefinition::visible_type(DataType computed) const {
  if (options.has_int64) return computed;
  if (computed == DataType::float64) return DataType::float32;
  return computed == DataType::int64 ? DataType::int32 : computed;
}

void NetworkDefinition::note_change(const Layer* layer) {
  if (shapes_ && (layer == nullptr || !shapes_->try_to_forget(*layer))) shapes_.reset();
}

void NetworkDefinition::refuse_setting(const std::string& reason) {
  if (!refused_setting) refused_setting = reason;
  refuse(reason);
}

void NetworkDefinition::check_owns(const NetworkTensor& tensor) {
  if (&tensor.network != this) refuse_setting(quote(tensor.name) + " is of another network");
}

}  // namespace ingot::tensorrt
