// The step for element-wise work, gathers and copies. `lower_group.cpp` makes it.
#pragma once

#include "plan/schedule/program.h"
#include "plan/schedule/step.h"

namespace ingot {

/// All inputs and the output have one shape, of at least one axis, in the output's storage order.
struct PointwiseDesc {
  Program program;

  std::string name() const { return functions_of(program).empty() ? "copy" : "pointwise"; }
  std::string parameters(const Step& /*step*/) const { return functions_of(program); }
};

}  // namespace ingot
