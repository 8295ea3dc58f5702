// The order in which steps are launched at given sizes, and which of them run at once.
#pragma once

#include <span>

#include "plan/schedule/step.h"

namespace ingot {

struct GroupedStep {
  /// Its position in the schedule.
  int number;
  /// Whether its kernel can run beside others.
  bool can_share = false;
  /// The result: concurrent groups are numbered from 0, in order.
  int group = 0;
};

/// Gathers steps that do not depend on each other into concurrent groups. A step is put off until
/// it can join one, but never past a step on the host or a plugin. `steps` come in the schedule's
/// order, and are returned in that of their launches. With `sizes_may_change`, the groups hold at
/// any sizes.
std::vector<GroupedStep> plan_concurrent_groups(const Schedule& schedule,
                                                const SymbolValues& symbols,
                                                std::span<const GroupedStep> steps,
                                                bool sizes_may_change = false);

}  // namespace ingot
