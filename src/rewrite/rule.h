// What a rewrite rule works with.
#pragma once

#include <array>

#include "ops/math/elementwise.h"
#include "ops/node_builder.h"

namespace ingot {

/// The node that a rule is asked about. A rule adds nodes ahead of it and redirects uses; the nodes
/// that this leaves unused are removed afterwards.
class RewriteSite {
 public:
  /// `is_ahead` marks, by the id of its first output, each node that the pass has yet to leave.
  RewriteSite(Graph& whole_graph, Node& current, const std::vector<bool>& is_ahead)
      : graph(whole_graph), node(current), build(graph, &node, node.origin), is_ahead_(is_ahead) {}

  /// Both return what the rule should.
  bool replace_with(Value* value) {
    graph.replace_uses(node.output(), value);
    return true;
  }
  bool decline(const char* reason) {
    decline_reason = reason;
    return false;
  }

  /// A builder whose nodes stand for `other` in messages and profiles.
  NodeBuilder build_as(const Node& other) const { return {graph, &node, other.origin}; }
  /// Nodes that this pass has added all come earlier.
  bool comes_earlier(const Node* other) const {
    return other->output()->id >= std::ssize(is_ahead_) || !is_ahead_[other->output()->id];
  }
  /// Whether `shape` can be written into the graph, which takes the inputs' symbols only.
  bool can_express(const Shape& shape) const;
  Value* reshape(Value* value, const Shape& shape);

  Graph& graph;
  Node& node;
  NodeBuilder build;
  const char* decline_reason = nullptr;
  /// What constant folding has added to the graph, less what its weights entitle it to.
  int64_t* folded_bytes = nullptr;

 private:
  const std::vector<bool>& is_ahead_;
};

struct Rule {
  const char* name;
  bool (*apply)(RewriteSite& site);
};

using Rules = std::vector<Rule>;

Rules folding_rules();
Rules movement_rules();
Rules composite_rules();
Rules norm_rules();
Rules attention_rules();
Rules weight_rules();
Rules kernel_form_rules();
/// These would hide the patterns that the others look for, so they come last.
Rules late_rules();

/// The producer of `value`, if it is a `T` and nothing else uses the value.
template <class T>
Node* private_producer(const Value* value) {
  const bool matches =
      value->has_one_use() && value->producer != nullptr && value->producer->as<T>();
  return matches ? value->producer : nullptr;
}

inline Node* private_producer(const Value* value, ScalarOp op) {
  return value->has_one_use() && applies(value->producer, op) ? value->producer : nullptr;
}

/// Both orders of a binary node's operands.
inline std::array<std::pair<Value*, Value*>, 2> either_order(const Node& node) {
  return {{{node.inputs[0], node.inputs[1]}, {node.inputs[1], node.inputs[0]}}};
}

/// Whether `node` is not null, and multiplies its first input by a constant matrix of real numbers,
/// which may be quantised in blocks.
bool is_linear_layer(const Node* node);

/// Whether the two are equal, up to the rounding of `type`.
bool is_about(double actual, double wanted, DataType type);

/// A value seen as scale * factor * factor ..., through private Mul, Div and Pow nodes.
struct Product {
  static Product of(Value* value);
  /// Looks inside `node` even where others use its result.
  static Product of(const Node& node);

  double scale = 1;
  std::vector<Value*> factors;
};

}  // namespace ingot
