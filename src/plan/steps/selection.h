// The steps for TopK, ArgMax and ArgMin.
#pragma once

#include "ops/tensor/selection.h"
#include "plan/schedule/step.h"

namespace ingot {

/// Dense [rows, length] to dense values, of the same type, and indices, each [rows, k].
struct TopKDesc {
  const TopK* op;

  std::string name() const { return "top_k"; }
  void check(const Step& step) const { step.expect_dense(step.inputs[0], 2); }
};

/// Dense [outer, length, inner] to dense [outer, inner].
struct ArgExtremeDesc {
  const ArgExtreme* op;

  std::string name() const { return "arg_extreme"; }
  void check(const Step& step) const { step.expect_dense(step.inputs[0], 3); }
};

}  // namespace ingot
