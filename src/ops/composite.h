// Operators that stay whole for the sake of their kernels, and that simpler ones can spell.
#pragma once

#include "ops/expr.h"

namespace ingot {

/// Lowering decomposes it where a back end has no kernel. The decomposition is also its reference.
class CompositeOperator : public Operator {
 public:
  /// Adds nodes that compute all the outputs, in the types and shapes that `infer` gives. An absent
  /// input is an empty expression, or lies beyond the list.
  virtual Values decompose(NodeBuilder& build, const std::vector<Expr>& inputs) const = 0;

  void reference(InputTensors inputs, OutputTensors outputs) const override;
};

/// Replaces a node of a `CompositeOperator` by its decomposition.
void decompose(Graph& graph, Node& node);

}  // namespace ingot
