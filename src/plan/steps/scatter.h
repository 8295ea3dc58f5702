// The step for ScatterElements and ScatterND.
#pragma once

#include "ops/formulas/scattering.h"
#include "ops/math/scalar.h"
#include "plan/backend.h"
#include "plan/schedule/step.h"

namespace ingot {

/// The updates, the indices and the output have one shape, and any strides. An update goes to its
/// place in the output, which holds the data already, moved along `sizes.size()` axes by an index
/// each. Those indices lie `index_stride` apart.
struct ScatterDesc {
  std::optional<ScalarOp> reduction;
  Shape sizes;
  Shape strides;
  Dim index_stride;

  std::string name() const { return "scatter"; }
  bool may_fault() const { return true; }
};

formulas::ScatterArgs scatter_args(const Step& step, const Binding& binding);

class ScheduleBuilder;

/// Adds the step that writes the node's updates into `result`, which holds its data already.
void add_scatter_step(const Node& node, const Operand& result, ScheduleBuilder& builder);

}  // namespace ingot
