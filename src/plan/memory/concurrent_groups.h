// The order in which steps are launched at given sizes, and which of them run at once.
#pragma once

#include <span>

#include "plan/schedule/step.h"

namespace ingot {

struct WaveStep {
  /// Its position in the schedule.
  int number;
  /// Whether its kernel can run beside others.
  bool can_share = false;
  /// The result: waves are numbered from 0, in order.
  int wave = 0;
};

/// Gathers steps that do not depend on each other into waves. A step is put off until it can
/// join one, but never past a step on the host or a plugin. `steps` come in the schedule's order,
/// and are returned in that of their launches.
std::vector<WaveStep> plan_waves(const Schedule& schedule, const SymbolValues& symbols,
                                 std::span<const WaveStep> steps);

}  // namespace ingot
