// The step for pooling over one or two axes. Three axes take two steps, and other pools are a
// `SampleDesc`.
#pragma once

#include "ops/nn/window.h"
#include "plan/schedule/step.h"

namespace ingot {

/// Dense [batch, height, width, channels], in and out.
struct PoolDesc {
  std::array<WindowAxis, 2> axes;
  PoolKind kind;

  std::string name() const { return "pool"; }
  std::string parameters(const Step& /*step*/) const { return window_text(axes); }
  void check(const Step& step) const { step.expect_dense(step.inputs[0], 4); }
};

}  // namespace ingot
