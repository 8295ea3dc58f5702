// The step for a sorted Unique of single elements.
#pragma once

#include "plan/schedule/step.h"

namespace ingot {

/// A dense list to Unique's four outputs, each with room for the list's length, and then the number
/// of distinct elements.
struct UniqueDesc {
  enum Output : size_t { values, firsts, inverse, counts, total };

  std::string name() const { return "unique"; }
  void check(const Step& step) const { step.expect_dense(step.inputs[0], 1); }
};

}  // namespace ingot
