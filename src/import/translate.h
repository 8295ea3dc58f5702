// Turns one ONNX node, of any opset, into nodes of the graph's opset.
#pragma once

#include "import/term.h"

namespace ingot::onnx {

struct SourceNode {
  /// Throws if the input is absent.
  Term input(size_t index);
  Term optional_input(size_t index);
  void limit_inputs(size_t most) const;
  /// Moves a list from an attribute to the input that later opsets have for it.
  void list_to_input(const std::string& name, size_t index);
  /// Adds the node as it now stands, for an operator that graphs have.
  Values unchanged();

  Term term(Value* value) { return {build, value}; }
  Term constant(Tensor tensor) { return term(build.constant(std::move(tensor))); }
  /// An int64 scalar.
  Term integer(const Dim& size) { return term(build.sizes({size}, DataType::int64, {})); }
  /// 0, 1, ..., count - 1 in int64, followed by `trailing_axes` axes of size 1.
  Term positions(const Dim& count, int64_t trailing_axes = 0);

  std::string op_type;
  int64_t opset;
  Values inputs;
  AttributeReader attributes;
  size_t output_count;
  NodeBuilder build;
};

struct Translation {
  const char* op_type;
  size_t most_inputs;
  /// Returns the node's outputs. Any beyond `output_count` are dropped.
  std::function<Values(SourceNode&)> apply;
};

/// Each family lists its members in its own source file. An operator that no family lists enters
/// the graph unchanged.
using Translations = std::vector<Translation>;
Translations basic_translations();
Translations upgrade_translations();

bool can_translate(const std::string& op_type);
/// Returns the node's outputs.
Values translate(SourceNode& node);

}  // namespace ingot::onnx
