#include "ingot/network.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "builder/description.h"
#include "builder/embedded_model.h"
#include "import/ops/translate.h"
#include "import/plugin_nodes.h"
#include "plugin/registry.h"

namespace ingot {

/// Each call goes into two graphs. One is kept as it was written, and is what gets built. The other
/// is imported at once, which checks the call and gives its outputs' shapes.
class Network::State {
 public:
  struct Entry {
    ingot::Value* written = nullptr;
    ingot::Value* checked = nullptr;
  };

  Value remember(const Entry& entry) {
    entries_.push_back(entry);
    Value value;
    value.network_ = serial_;
    value.number_ = entries_.size() - 1;
    return value;
  }

  Entry find_optional(Value value) const {
    if (value.network_ == 0) return {};
    if (value.network_ != serial_) fail("a value belongs to another network");
    return entries_.at(value.number_);
  }

  Entry find(Value value) const {
    if (value.network_ == 0) fail("a value is needed, but none is given");
    return find_optional(value);
  }

  Dim dim_of(const Size& size) {
    if (const auto* number = std::get_if<int64_t>(&size)) return *number;
    const auto& name = std::get<std::string>(size);
    if (!symbols_.contains(name)) symbols_.emplace(name, checked.add_symbol(name));
    return symbols_.at(name);
  }

  void check_new_name(const std::string& name) const {
    if (name.empty()) fail("an input or output needs a name");
    if (std::ranges::count(written.inputs(), name, &ingot::Value::name) > 0 ||
        std::ranges::count(written.outputs(), name, &Graph::Output::name) > 0) {
      fail("the network already has an input or output called {}", in_quotes(name));
    }
  }

  /// Only a small constant can decide a later shape. The rest need not be held twice.
  ingot::Value* add_stand_in(const ValueInfo& info) {
    constexpr int64_t most_elements = 64;
    if (info.constant && info.constant->element_count() <= most_elements) {
      return checked.add_constant(info.constant->clone());
    }
    Shape sizes;
    for (const Dim& size : info.shape) {
      sizes.push_back(size.is_static() ? size : dim_of(to_string(size)));
    }
    return checked.add_input("", info.type, sizes);
  }

  std::string serialize() {
    if (written.outputs().empty()) fail("the network has no outputs; call add_output");
    return write_with_models(written, names, models);
  }

  Plugins plugins;
  Graph written;
  Graph checked;
  std::vector<EmbeddedModel> models;
  WantedNames names;

 private:
  static inline std::atomic<uint64_t> networks_made = 0;

  uint64_t serial_ = ++networks_made;
  std::vector<Entry> entries_;
  std::map<std::string, Dim> symbols_;
};

namespace {

Attributes graph_attributes(const Network::Attributes& given) {
  Attributes attributes;
  for (const auto& [name, attribute] : given) {
    Attribute& copy = attributes[name];
    std::visit([&](const auto& content) { copy = content; }, attribute);
    auto* tensor = std::get_if<Tensor>(&copy);
    if (tensor == nullptr) continue;
    if (!is_present(*tensor)) fail("attribute {} is a tensor without a type", in_quotes(name));
    *tensor = tensor->clone();
  }
  return attributes;
}

void check_type(DataType type, const std::string& subject) {
  if (!data_type_from_onnx(static_cast<int64_t>(type))) fail("{} has no element type", subject);
}

}  // namespace

Network::Network(Plugins plugins) : state_(std::make_unique<State>()) {
  const PluginScope reports_unusable_plugins(plugins);
  state_->plugins = std::move(plugins);
}

Network::Network(Network&& other) noexcept = default;
Network& Network::operator=(Network&& other) noexcept = default;
Network::~Network() = default;

Network::State& Network::state() const {
  if (!state_) fail("the network has been moved from");
  return *state_;
}

Network::Value Network::add_input(const std::string& name, DataType type,
                                  const std::vector<Size>& shape) {
  State& self = state();
  self.check_new_name(name);
  check_type(type, "input " + in_quotes(name));
  Shape sizes;
  for (const Size& size : shape) {
    const auto* number = std::get_if<int64_t>(&size);
    if (number != nullptr ? *number < 0 : std::get<std::string>(size).empty()) {
      fail("each size of input {} must be 0 or more, or the name of a dynamic size",
           in_quotes(name));
    }
    sizes.push_back(self.dim_of(size));
  }
  return self.remember(
      {self.written.add_input(name, type, sizes), self.checked.add_input(name, type, sizes)});
}

Network::Value Network::add_constant(const TensorView& content) {
  State& self = state();
  check_type(content.type, "a constant");
  Tensor copy(content.type, content.shape);
  if (copy.byte_count() > 0) {
    if (content.location != Location::host || content.data == nullptr) {
      fail("a constant's elements must be in host memory");
    }
    std::memcpy(copy.data(), content.data, copy.byte_count());
  }
  return self.remember({self.written.add_constant(copy), self.checked.add_constant(copy)});
}

Network::Value Network::add(const std::string& op_type, const std::vector<Value>& inputs,
                            const Attributes& attributes, const std::string& name) {
  return add_with_outputs(1, op_type, inputs, attributes, name).front();
}

std::vector<Network::Value> Network::add_with_outputs(size_t output_count,
                                                      const std::string& op_type,
                                                      const std::vector<Value>& inputs,
                                                      const Attributes& attributes,
                                                      const std::string& name) {
  constexpr size_t most_outputs = 1 << 16;
  State& self = state();
  const PluginScope scope(self.plugins);
  Node node;
  node.op_type = op_type;
  node.origin = {name.empty() ? text("{}_{}", op_type, self.written.nodes().size()) : name,
                 op_type};
  const std::vector<ingot::Value*> checked = at_node(node.origin, [&] {
    if (output_count < 1 || output_count > most_outputs) fail("it has {} outputs", output_count);
    if (op_type.starts_with("ingot.") ||
        !(onnx::can_translate(op_type) || onnx::plugin_for(op_type))) {
      fail("there is no such operator or plugin. {}", scope.advice());
    }
    node.attributes = graph_attributes(attributes);
    std::vector<ingot::Value*> checked_inputs;
    for (const Value input : inputs) {
      node.inputs.push_back(self.find_optional(input).written);
      checked_inputs.push_back(self.find_optional(input).checked);
    }
    onnx::SourceNode source{op_type,        graph_opset,
                            checked_inputs, AttributeReader(node.attributes),
                            output_count,   NodeBuilder(self.checked, nullptr, node.origin)};
    return onnx::translate_with_plugins(source);
  });
  std::vector<ValueInfo> infos;
  for (size_t i = 0; i < output_count; ++i) infos.push_back({checked[i]->type, checked[i]->shape});
  const Node& written = self.written.insert(std::move(node), std::move(infos), nullptr);
  std::vector<Value> outputs;
  for (size_t i = 0; i < output_count; ++i) {
    outputs.push_back(self.remember({written.outputs[i], checked[i]}));
  }
  return outputs;
}

std::map<std::string, Network::Value> Network::add_model(
    std::shared_ptr<const std::string> model, const std::map<std::string, Value>& inputs) {
  State& self = state();
  if (!model) fail("a model is needed, but none is given");
  const PluginScope scope(self.plugins);
  EmbeddedModel embedded{std::move(model)};
  for (const auto& [name, value] : inputs) embedded.inputs[name] = self.find(value).written;
  const std::map<std::string, ValueInfo> tensors = embedded.describe();

  std::vector<ingot::Value*> checked;
  std::vector<ValueInfo> infos;
  for (const auto& [name, info] : tensors) {
    checked.push_back(inputs.contains(name) ? self.find(inputs.at(name)).checked
                                            : self.add_stand_in(info));
    infos.push_back({checked.back()->type, checked.back()->shape});
  }
  Node place;
  for (const auto& [name, value] : embedded.inputs) place.inputs.push_back(value);
  const Node& written = self.written.insert(std::move(place), std::move(infos), nullptr);
  std::map<std::string, Value> values;
  for (const auto& [name, info] : tensors) {
    const size_t i = values.size();
    embedded.tensors[name] = written.outputs[i];
    values[name] = self.remember({written.outputs[i], checked[i]});
  }
  self.models.push_back(std::move(embedded));
  return values;
}

void Network::set_name(Value value, const std::string& name) {
  state().names[state().find(value).written->id] = name;
}

void Network::add_output(const std::string& name, Value value) {
  state().check_new_name(name);
  state().written.add_output(name, state().find(value).written);
}

TensorInfo Network::describe(Value value) const {
  const ingot::Value& written = *state().find(value).written;
  return describe_tensor(written.name, written);
}

const Plugins& Network::plugins() const { return state().plugins; }

std::vector<std::byte> Network::to_onnx() const {
  if (!state().models.empty()) fail("a network that holds a model can be built, but not written");
  const std::string model = state().serialize();
  const std::span bytes = std::as_bytes(std::span(model));
  return {bytes.begin(), bytes.end()};
}

Engine build(const Network& network, const BuildOptions& options) {
  BuildOptions all = options;
  all.plugins.insert(all.plugins.end(), network.plugins().begin(), network.plugins().end());
  const std::string model = network.state().serialize();
  return build(std::as_bytes(std::span(model)), all);
}

}  // namespace ingot
