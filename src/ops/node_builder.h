// Adds checked nodes to a graph.
#pragma once

#include "graph/graph.h"
#include "ops/operator.h"

namespace ingot {

/// An error whose message already says which node it is about.
class NodeError : public Error {
 public:
  NodeError(const Origin& origin, std::string_view reason)
      : Error(text("{}: {}", origin, reason)) {}
};

/// Calls `action`, and puts the node's name in front of any error.
template <class Action>
decltype(auto) at_node(const Origin& origin, const Action& action) {
  try {
    return action();
  } catch (const NodeError&) {
    throw;
  } catch (const Error& error) {
    throw NodeError(origin, error.what());
  }
}

/// Adds nodes at one place in a graph, checks them, and infers what can be known of their outputs.
class NodeBuilder {
 public:
  /// Nodes go ahead of `before`, or at the end if that is null.
  NodeBuilder(Graph& graph, Node* before, Origin origin)
      : graph_(graph), before_(before), origin_(std::move(origin)) {}

  Node& add_node(const std::string& op_type, std::vector<Value*> inputs, Attributes attributes,
                 size_t output_count);
  Value* add(const std::string& op_type, std::vector<Value*> inputs, Attributes attributes = {});

  Value* constant(Tensor tensor) { return graph_.add_constant(std::move(tensor)); }
  Value* scalar(DataType type, double value) { return constant(scalar_tensor(type, value)); }
  /// A tensor of the given content, which may depend on any of the graph's symbols.
  Value* sizes(const Shape& content, DataType type, const Ints& shape);
  Value* integers(const Shape& content) {
    return sizes(content, DataType::int64, {std::ssize(content)});
  }

 private:
  Graph& graph_;
  Node* before_;
  Origin origin_;
};

/// Runs the node's reference kernel.
std::vector<Tensor> evaluate_node(const Node& node, InputTensors inputs,
                                  const SymbolValues& symbols = {});
/// The node's inputs in their declared types, if all are constant and they decide its result.
std::optional<std::vector<Tensor>> constant_inputs(const Node& node);
/// The content of a value that has `sizes`.
Tensor evaluate_sizes(const ValueInfo& value, const SymbolValues& symbols);

}  // namespace ingot
