// The step for cumulative sums.
#pragma once

#include "plan/schedule/step.h"

namespace ingot {

/// Dense [outer, length, inner], in and out.
struct CumSumDesc {
  bool is_exclusive;
  bool is_reversed;

  std::string name() const { return "cumsum"; }
  void check(const Step& step) const { step.expect_dense(step.inputs[0], 3); }
};

}  // namespace ingot
