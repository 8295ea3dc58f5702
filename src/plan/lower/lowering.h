// The table of ways to turn one node into steps. Each file in `plan/steps/` adds its own.
#pragma once

#include "core/registry.h"
#include "plan/lower/concat_planner.h"
#include "plan/lower/operands.h"

namespace ingot {

struct Lowering {
  using Guard = bool (*)(const Node& node, const Backend& backend);

  /// Whether the node is of the right operator, and of types that the back end has kernels for.
  std::function<bool(const Node&, const Backend&)> accepts;
  /// Adds the steps. Returns false, having added none, if no step can describe the node's form.
  /// That must not happen to a `CompositeOperator`, which is decomposed only if not accepted.
  std::function<bool(const Node&, ScheduleBuilder&)> lower;
  /// Whether the steps find the node's sizes themselves, so that the host need not read its inputs.
  bool counts_own_results = false;
};

/// Guards, from the usual one to the widest.
bool is_handled(const Node& node, const Backend& backend);
bool takes_floats(const Node& node, const Backend& backend);
bool takes_any_type(const Node& node, const Backend& backend);

/// No two lowerings may take the same node, as the table has no order.
template <class Op>
Lowering lowering_of(bool (*lower)(const Node&, const Op&, ScheduleBuilder&),
                     Lowering::Guard guard = is_handled) {
  return {[guard](const Node& node, const Backend& backend) {
            return node.as<Op>() != nullptr && guard(node, backend);
          },
          [lower](const Node& node, ScheduleBuilder& builder) {
            return lower(node, *node.as<Op>(), builder);
          }};
}

inline Lowering counting_own_results(Lowering lowering) {
  lowering.counts_own_results = true;
  return lowering;
}

}  // namespace ingot
