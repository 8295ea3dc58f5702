// The step for rotary embedding.
#pragma once

#include "ops/nn/rotary.h"
#include "plan/schedule/step.h"

namespace ingot {

/// X, the cosines and the sines have four axes, of which the first three are the output's. All are
/// contiguous along the last axis, and the output is dense. The width is spelt out.
struct RotaryDesc : RotarySettings {
  std::string name() const { return "rotary"; }
  std::string parameters(const Step& /*step*/) const {
    return text("{} {}", is_interleaved ? "interleaved" : "halves", width);
  }
  void check(const Step& step) const { step.expect_dense(step.outputs[0], 4); }

  /// Whether the two features of a pair share an entry of the tables.
  bool has_entry_per_pair(const Step& step) const { return step.inputs[1].shape[3] != width; }
};

}  // namespace ingot
