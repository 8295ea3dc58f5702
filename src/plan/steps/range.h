// The step for a Range whose bounds only the run knows. Others are computed once for each shape.
#pragma once

#include "plan/schedule/step.h"

namespace ingot {

/// The start and the delta, which are single elements, to a dense list. All have one type.
struct RangeDesc {
  std::string name() const { return "range"; }
};

}  // namespace ingot
