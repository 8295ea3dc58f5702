// A run's time by kind of step, against the least that the device would need.
#pragma once

#include <string>
#include <vector>

#include "report/roofline.h"

namespace ingot::cli {

struct KindTime {
  std::string name;
  int step_count = 0;
  double milliseconds = 0;
  double floor_milliseconds = 0;
  /// Of the time of all steps.
  double share = 0;

  double times_the_floor() const {
    return floor_milliseconds > 0 ? milliseconds / floor_milliseconds : 1;
  }
  /// Whether it is both far from its floor and a large enough part of the run to matter.
  bool is_slow() const { return share > 0.1 && times_the_floor() > 3; }
};

/// Never more than the step took: one that skips some of its operands can beat the roofline.
double floor_milliseconds(const StepTime& step, const Roofline& roofline);

/// The kind with the most time above its floor comes first.
std::vector<KindTime> time_by_kind(const std::vector<StepTime>& steps, const Roofline& roofline);

}  // namespace ingot::cli
