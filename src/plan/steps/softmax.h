// The step for Softmax and LogSoftmax.
#pragma once

#include "plan/schedule/step.h"

namespace ingot {

/// Dense [rows, length].
struct SoftmaxDesc {
  bool is_log;

  std::string name() const { return "softmax"; }
  void check(const Step& step) const { step.expect_dense(step.inputs[0], 2); }
};

}  // namespace ingot
