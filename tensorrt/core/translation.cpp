#include "core/translation.h"

#include <algorithm>

#include "core/layer_kind.h"

namespace ingot::tensorrt {
namespace {

Plugins plugins_for(const NetworkDefinition& source) {
  const auto has_plugin = [](const Layer& layer) { return layer.plugin != nullptr; };
  return available_plugins(std::ranges::any_of(source.layers, has_plugin));
}

}  // namespace

Translation::Translation(const NetworkDefinition& source, NamedShapes input_shapes)
    : definition(source), network(plugins_for(source)), input_shapes_(std::move(input_shapes)) {}

Translation::Translation(const NetworkDefinition& source, const InputRanges& ranges)
    : Translation(source) {
  ranges_ = &ranges;
  for (const auto& [name, range] : ranges) {
    Sizes& shape = input_shapes_[name] = range.min;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (range.max[axis] != shape[axis]) shape[axis] = -1;
    }
  }
  // An engine takes all inputs, in the order in which they were added.
  for (const NetworkTensor* input : source.inputs) value_of(*input);
}

Value Translation::add_input(const NetworkTensor& input) {
  const bool has_batch = definition.options.has_implicit_batch;
  Sizes shape = input.input_shape;
  if (has_batch) shape.insert(shape.begin(), 1);
  if (input_shapes_.contains(input.name)) shape = input_shapes_.at(input.name);
  std::vector<Network::Size> sizes(shape.begin(), shape.end());
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] >= 0) continue;
    const auto named = input.dimension_names.find(axis);
    const bool has_name = named != input.dimension_names.end() && !named->second.empty();
    sizes[axis] = has_name ? named->second : message_of(input.name, '[', axis, ']');
    if (has_batch) sizes[axis] = "batch";
  }
  // Inputs may be renamed, and share a name for a while.
  const std::string name = is_for_build() ? input.name : message_of("input ", stand_ins_++);
  return network.add_input(name, input.wanted_type.value(), sizes);
}

Value Translation::stand_in(DataType type, const Sizes& shape) {
  return network.add_input(message_of("input ", stand_ins_++), type, {shape.begin(), shape.end()});
}

Value Translation::cast(Value value, DataType type, const std::string& node_name) {
  const DataType present = network.describe(value).type;
  if (present == type) return value;
  node_names.insert(node_name);
  return network.add("Cast", {value}, {{"to", static_cast<int64_t>(type)}}, node_name);
}

const std::map<std::string, Value>& Translation::tensors_of(const ParsedModel& model) {
  if (const auto found = models_.find(&model); found != models_.end()) return found->second;
  std::map<std::string, Value> fed;
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    const TensorInfo& declared = model.info.inputs[i];
    fed[declared.name] = cast(value_of(*model.inputs[i]), declared.type, declared.name);
  }
  for (const ModelInfo::Node& node : model.info.nodes) node_names.insert(node.name);
  return models_[&model] = network.add_model(model.bytes, fed);
}

const Values& Translation::outputs_of(const Layer& layer) {
  if (const auto found = layers_.find(&layer); found != layers_.end()) return found->second;
  if (!in_progress_.insert(&layer).second) refuse("layer ", quote(layer.name), " feeds itself");
  const std::shared_ptr<void> leaving(nullptr, [&](void*) { in_progress_.erase(&layer); });
  std::vector<std::optional<Value>> inputs;
  for (const NetworkTensor* input : layer.inputs) {
    inputs.push_back(input != nullptr ? std::optional(value_of(*input)) : std::nullopt);
    if (input != nullptr) consumed_.insert(input->producer);
  }
  try {
    LayerCall call(*this, layer, std::move(inputs));
    const Values outputs = layer.kind->translate(call);
    for (size_t i = 0; i < layer.outputs.size(); ++i) {
      network.set_name(outputs.at(i), layer.outputs[i]->name);
    }
    return layers_[&layer] = outputs;
  } catch (const Error& error) {
    refuse("layer ", quote(layer.name), ": ", error.what());
  }
}

Value Translation::value_of(const NetworkTensor& tensor) {
  if (tensor.producer != nullptr) return outputs_of(*tensor.producer)[tensor.output_index];
  if (tensor.model == nullptr) {
    if (!inputs_.contains(&tensor)) inputs_.emplace(&tensor, add_input(tensor));
    return inputs_.at(&tensor);
  }
  const std::map<std::string, Value>& tensors = tensors_of(*tensor.model);
  const auto found = tensors.find(tensor.name_in_model);
  if (found == tensors.end()) refuse(quote(tensor.name), " is not a plain tensor");
  return found->second;
}

ShapeRange Translation::range_of(const NetworkTensor& tensor) {
  const Sizes shape = network.describe(value_of(tensor)).shape;
  if (!is_dynamic(shape) || !is_for_build()) return ShapeRange::fixed(shape);
  ShapeRange range;
  size_t next = 0;
  for (const auto member : {&ShapeRange::min, &ShapeRange::opt, &ShapeRange::max}) {
    if (extremes_.size() == next) {
      NamedShapes shapes;
      for (const auto& [name, given] : *ranges_) shapes[name] = given.*member;
      extremes_.push_back(std::make_unique<Translation>(definition, shapes));
    }
    Translation& extreme = *extremes_[next++];
    range.*member = extreme.network.describe(extreme.value_of(tensor)).shape;
  }
  return range;
}

bool Translation::try_to_forget(const Layer& layer) {
  layers_.erase(&layer);
  return !consumed_.contains(&layer);
}

}  // namespace ingot::tensorrt
