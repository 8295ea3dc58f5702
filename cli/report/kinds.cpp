#include "report/kinds.h"

#include <algorithm>

namespace ingot::cli {

double floor_milliseconds(const StepTime& step, const Roofline& roofline) {
  return std::min(step.milliseconds, roofline.least_milliseconds(step));
}

std::vector<KindTime> time_by_kind(const std::vector<StepTime>& steps, const Roofline& roofline) {
  std::vector<KindTime> kinds;
  double total = 0;
  for (const StepTime& step : steps) {
    auto kind = std::ranges::find(kinds, step.kind, &KindTime::name);
    if (kind == kinds.end()) kind = kinds.insert(kind, {.name = step.kind});
    ++kind->step_count;
    kind->milliseconds += step.milliseconds;
    kind->floor_milliseconds += floor_milliseconds(step, roofline);
    total += step.milliseconds;
  }
  for (KindTime& kind : kinds) kind.share = total > 0 ? kind.milliseconds / total : 0;
  std::ranges::stable_sort(kinds, std::greater(), [](const KindTime& kind) {
    return kind.milliseconds - kind.floor_milliseconds;
  });
  return kinds;
}

}  // namespace ingot::cli
