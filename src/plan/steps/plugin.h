// The step for a plugin's kernel, and what the back ends share in running it.
#pragma once

#include "plan/backend.h"
#include "plugin/plugin_operator.h"

namespace ingot {

/// The node's plugin. The inputs are those of the node that are present. All operands are dense,
/// and those of real numbers are in `precision`.
struct PluginDesc {
  const Node* node;
  DataType precision;
  /// Whether `Queue::join` may take it.
  bool can_be_joined;

  std::string name() const { return "plugin"; }
  std::string parameters(const Step& step) const { return step.origins.front().op_type; }
};

const PluginInstance& plugin_of(const Step& step);
/// Its tensors' types and shapes, without addresses.
PluginCall plugin_call(const Step& step, const SymbolValues& symbols);
PluginCall plugin_call(const Step& step, const Binding& binding);

}  // namespace ingot
