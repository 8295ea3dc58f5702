// Imports the subgraphs of control flow.
#pragma once

#include "import/scope.h"

namespace ingot::onnx {

/// A graph that a node will call, while it is being imported. What it reads from outside becomes
/// its inputs, except for constants, which it takes over.
class BodyDraft {
 public:
  /// Starts an attempt of `ties`. Throws if bodies are nested too deeply.
  BodyDraft(Scope& outer, const Origin& origin, AxisTies& ties);

  /// An input for `argument`. A size that `varies` gets a symbol of its own.
  Value* add_input(Value* argument, const std::vector<bool>& varies = {});
  /// What stands for an outer item inside. All inputs must be made before any node is imported.
  OnnxValue capture(const OnnxValue& item);
  /// Defines, inside, those of the names that are defined outside.
  void capture(const Names& names);

  void add_output(Value* value);

  const Subgraph graph = std::make_shared<Graph>();
  Scope scope;
  NodeBuilder build;
  /// The outer values that its inputs take.
  Values arguments;

 private:
  Value* capture(Value* value);
  std::optional<Dim> known_inside(const Dim& size) const;

  Scope& outer_;
  NodeBuilder outer_build_;
  std::unordered_map<const Value*, Value*> captured_;
  /// Sizes outside, and their symbols inside.
  std::vector<std::pair<Dim, Dim>> sizes_;
};

/// A tensor of one element as a scalar.
Value* as_scalar(Value* value, NodeBuilder& build);

}  // namespace ingot::onnx
