// The steps that the host runs, on any back end.
#pragma once

#include "plan/schedule/step.h"

namespace ingot {

/// The node's reference kernel, on the host. The inputs are those of the node that are present.
/// All operands are dense and of the graph's types.
struct ReferenceDesc {
  const Node* node;

  static constexpr bool is_on_host = true;
  std::string name() const { return "reference"; }
  std::string parameters(const Step& /*step*/) const { return node->op_type; }
};

/// Reads the node's size-deciding inputs, which gives values to the symbols in its outputs' shapes.
struct ShapeReadbackDesc {
  const Node* node;
  /// Whether its one input is instead one size of the node's result, as a kernel counted it.
  bool reads_count = false;
  size_t counted_axis = 0;

  static constexpr bool is_on_host = true;
  std::string name() const { return "discovery"; }
};

/// Runs the bodies of an If or a Loop, which gives `results` their addresses, and values to the
/// symbols in their shapes. The inputs are the node's. All are dense and of the graph's types.
struct CallDesc {
  const Node* node;
  std::vector<Operand> results;

  static constexpr bool is_on_host = true;
  std::string name() const { return "call"; }
  std::string summary(const Step& /*step*/) const {
    return text("{} {}: {}", results[0].type, results[0].shape, node->origin.op_type);
  }
};

}  // namespace ingot
