// The step for pooling over one or two axes. Three axes take two steps, and other pools are a
// `SampleDesc`.
#pragma once

#include "ops/nn/window.h"
#include "plan/schedule/step.h"

namespace ingot {

/// [batch, height, width, channels], in and out: dense, or as `as_spaced_image` allows.
struct PoolDesc {
  std::array<WindowAxis, 2> axes;
  PoolKind kind;

  std::string name() const { return "pool"; }
  std::string parameters(const Step& /*step*/) const { return window_text(axes); }
};

}  // namespace ingot
