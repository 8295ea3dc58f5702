// Turns one ONNX node, of any opset, into nodes of the graph's opset.
#pragma once

#include "ops/expr.h"

namespace ingot::onnx {

struct SourceNode {
  /// Throws if the input is absent.
  Expr input(size_t index);
  Expr optional_input(size_t index);
  void limit_inputs(size_t most) const;
  /// Moves a list from an attribute to the input that later opsets have for it.
  void list_to_input(const std::string& name, size_t index);
  /// Adds the node as it now stands, for an operator that graphs have.
  Values unchanged();

  /// Translates another operator in this node's name, and returns its one output.
  Expr spell(const std::string& other_type, Values operands, Attributes given = {},
             int64_t other_opset = graph_opset);
  /// An attribute that names an element type.
  DataType take_type(const std::string& name, DataType fallback);

  /// The content of a short list, none of whose entries may be negative. What only a run can tell
  /// becomes new symbols. Errors call the list `name`.
  Shape sizes_in(Expr list, std::string_view name);
  Dim size_in(Expr scalar, std::string_view name);
  /// Checks that nothing remains.
  Dim divided(const Dim& size, int64_t divisor, std::string_view name);
  /// As those of `Inference`.
  void require_equal(const Dim& a, const Dim& b, std::string message, std::vector<Shape> shapes);
  void require_at_least(const Dim& a, const Dim& b, std::string message, std::vector<Shape> shapes);

  Expr expr(Value* value) { return {build, value}; }
  Expr constant(Tensor tensor) { return expr(build.constant(std::move(tensor))); }
  /// An int64 scalar.
  Expr integer(const Dim& size) { return expr(build.sizes({size}, DataType::int64, {})); }
  /// 0, 1, ..., count - 1 in int64, followed by `trailing_axes` axes of size 1.
  Expr positions(const Dim& count, int64_t trailing_axes = 0);

  std::string op_type;
  int64_t opset;
  Values inputs;
  AttributeReader attributes;
  size_t output_count;
  NodeBuilder build;
};

/// The sizes behind the batch and the channels. Throws if there are none.
Shape spatial_sizes(Expr x);

/// Each source file lists its operators in a `Registered<Translation>`. An operator that none lists
/// enters the graph unchanged.
struct Translation {
  const char* op_type;
  size_t most_inputs;
  /// Returns the node's outputs. Any beyond `output_count` are dropped.
  std::function<Values(SourceNode&)> apply;
};

/// The operators that a model may use. Those of other domains start with the domain and a dot.
std::vector<std::string> translated_operators();
bool can_translate(const std::string& op_type);
/// Returns the node's outputs.
Values translate(SourceNode& node);

}  // namespace ingot::onnx
