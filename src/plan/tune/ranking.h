// Puts the tactics that have been timed for one step in order.
#pragma once

#include "plan/backend.h"

namespace ingot {

struct Finisher {
  Tactic tactic;
  std::unique_ptr<Kernel> kernel;
  double milliseconds;
};

/// Sorts by time. The closest rivals, and the cost model's `favourite`, are timed once more. If
/// that shows noise, all take turns until their times settle. Returns false if they do not.
bool rank(std::vector<Finisher>& finishers, const std::string& favourite,
          const std::function<double(const Kernel&)>& time);

/// Each way of packing large weights holds a copy of them. So a tactic that packs them as `chosen`
/// does, which serves another size, comes first if it is hardly slower than the winner.
void prefer_packing_of(const std::string& chosen, std::vector<Finisher>& finishers);

}  // namespace ingot
