// Steps that call bodies, and the schedules of those.
#pragma once

#include "plan/lower/schedule_builder.h"

namespace ingot {

/// Adds the step for an If or a Loop, and lowers its bodies.
void lower_call(const Node& node, ScheduleBuilder& builder);

/// The graphs that `schedule.bodies` were lowered from.
std::vector<Graph*> called_graphs(const Schedule& schedule);

/// A step, and the values to choose tactics for in the symbols of the graph that it belongs to.
struct SizedStep {
  const Step* step;
  std::shared_ptr<const std::vector<SymbolValues>> points;
  /// False in a body that accepts none of the sizes that it would be called with.
  bool can_be_timed;
};

/// The schedule's steps, then in the same way those of each body. Plans number steps in this order.
std::vector<SizedStep> sized_steps(const Schedule& schedule, std::vector<SymbolValues> points);
std::vector<const Step*> all_steps(const Schedule& schedule);

}  // namespace ingot
