#include "import/functions.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "core/limits.h"
#include "import/block.h"
#include "import/plugin_nodes.h"
#include "ops/node_builder.h"

namespace ingot::onnx {
namespace {

using Nodes = std::vector<NodeProto>;
using Renaming = std::map<std::string, std::string>;

void apply_renaming(const Renaming& renaming, std::string& name) {
  if (const auto found = renaming.find(name); found != renaming.end()) name = found->second;
}

/// Gives `node` the attribute of `source` that `wanted` refers to, if there is one.
bool pass_attribute(const NodeProto& source, const AttributeProto& wanted, NodeProto& node) {
  const auto plain = std::ranges::find(source.attributes, wanted.reference, &AttributeProto::name);
  if (plain != source.attributes.end()) {
    node.attributes.emplace_back(*plain).name = wanted.name;
    return true;
  }
  const auto graph = std::ranges::find(source.subgraphs, wanted.reference, &GraphProto::attribute);
  if (graph == source.subgraphs.end()) return false;
  node.subgraphs.emplace_back(*graph).attribute = wanted.name;
  return true;
}

/// Fits copies of a function's nodes into one call of it.
struct Instance {
  void adapt(NodeProto& node) const {
    node.name = text("{}/{}", name, node.shown_name());
    if (function.opsets.contains("")) node.opset = function.opsets.at("");
    for (std::string& input : node.inputs) apply_renaming(renaming, input);
    for (std::string& output : node.outputs) apply_renaming(renaming, output);
    for (GraphProto& graph : node.subgraphs) {
      for (NodeProto& inner : graph.nodes) adapt(inner);
      for (ValueProto& input : graph.inputs) apply_renaming(renaming, input.name);
      for (ValueProto& output : graph.outputs) apply_renaming(renaming, output.name);
    }
    for (AttributeProto& attribute : std::exchange(node.attributes, {})) {
      if (attribute.reference.empty()) {
        node.attributes.push_back(std::move(attribute));
      } else if (!pass_attribute(call, attribute, node)) {
        pass_attribute(function.signature, attribute, node);
      }
    }
  }

  const FunctionProto& function;
  const NodeProto& call;
  std::string name;
  Renaming renaming;
};

class Expander {
 public:
  explicit Expander(const std::vector<FunctionProto>& functions) {
    for (const FunctionProto& function : functions) {
      if (functions_.emplace(key_of(function.signature), &function).second) continue;
      fail("function {} is defined twice", in_quotes(full_op_type(function.signature)));
    }
  }

  /// Counting first refuses a model that would grow without bound before it has grown.
  int64_t count(const Nodes& nodes, int64_t depth) {
    check_limit(&Limits::nesting, depth, "the levels of functions and subgraphs");
    int64_t total = 0;
    for (const NodeProto& node : nodes) {
      for (const GraphProto& graph : node.subgraphs) total += count(graph.nodes, depth + 1);
      if (const FunctionProto* function = called_by(node)) {
        if (!sizes_.contains(function)) sizes_.emplace(function, count(function->nodes, depth + 1));
        total += sizes_.at(function);
      }
      check_limit(&Limits::nodes, ++total, "the nodes");
    }
    return total;
  }

  void expand(Nodes nodes, Nodes& into, int64_t depth) {
    check_limit(&Limits::nesting, depth, "the levels of functions and subgraphs");
    for (NodeProto& node : nodes) {
      check_limit(&Limits::nodes, ++written_, "the nodes");
      if (const FunctionProto* function = called_by(node)) {
        expand(instantiate(*function, node), into, depth + 1);
        continue;
      }
      for (GraphProto& graph : node.subgraphs) {
        expand(std::exchange(graph.nodes, {}), graph.nodes, depth + 1);
      }
      into.push_back(std::move(node));
    }
  }

 private:
  using Key = std::tuple<std::string, std::string, std::string>;

  static Key key_of(const NodeProto& node) { return {node.domain, node.op_type, node.overload}; }

  const FunctionProto* called_by(const NodeProto& node) const {
    const auto found = functions_.find(key_of(node));
    return found == functions_.end() || plugin_for(full_op_type(node)) ? nullptr : found->second;
  }

  /// Identity nodes join the caller's names to the function's, so that neither can hide the other.
  Nodes instantiate(const FunctionProto& function, const NodeProto& call) {
    const NodeProto& signature = function.signature;
    Instance instance{function, call, call.shown_name()};
    if (call.inputs.size() > signature.inputs.size() ||
        call.outputs.size() > signature.outputs.size()) {
      throw NodeError({instance.name, full_op_type(call)},
                      text("its function has only {} inputs and {} outputs",
                           signature.inputs.size(), signature.outputs.size()));
    }
    const std::string prefix = text("{}#{}/", call.op_type, ++calls_);
    Nodes nodes;
    const auto link = [&](const std::string& from, const std::string& to) {
      nodes.push_back(
          {.name = instance.name, .op_type = "Identity", .inputs = {from}, .outputs = {to}});
    };
    for (size_t i = 0; i < signature.inputs.size(); ++i) {
      const bool is_given = i < call.inputs.size() && !call.inputs[i].empty();
      instance.renaming[signature.inputs[i]] = is_given ? prefix + signature.inputs[i] : "";
      if (is_given) link(call.inputs[i], prefix + signature.inputs[i]);
    }
    for (const NodeProto& node : function.nodes) {
      for (const std::string& name : node.outputs) instance.renaming[name] = prefix + name;
    }
    instance.renaming.erase("");
    for (const NodeProto& node : function.nodes) instance.adapt(nodes.emplace_back(node));
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      if (!call.outputs[i].empty()) link(prefix + signature.outputs[i], call.outputs[i]);
    }
    return nodes;
  }

  std::map<Key, const FunctionProto*> functions_;
  std::map<const FunctionProto*, int64_t> sizes_;
  int64_t calls_ = 0;
  int64_t written_ = 0;
};

}  // namespace

ModelProto parse_and_inline_functions(std::string_view bytes) {
  ModelProto model = parse_model(bytes);
  if (model.functions.empty()) return model;
  try {
    Expander expander(model.functions);
    expander.count(model.nodes, 0);
    expander.expand(std::exchange(model.nodes, {}), model.nodes, 0);
  } catch (const Error& error) {
    fail("not a usable ONNX model: {}", error.what());
  }
  return model;
}

}  // namespace ingot::onnx
