// The step for layer normalisation.
#pragma once

#include "plan/schedule/step.h"
#include "plan/steps/output_quantization.h"

namespace ingot {

/// Dense [rows, length], then the scale and optionally the bias, each dense FP32 [length].
/// With a quantisation, it may give the quantised values alone, or behind the result.
struct LayerNormDesc {
  float epsilon;
  std::optional<OutputQuantization> quantization;

  std::string name() const { return "layer_norm"; }
  void check(const Step& step) const { step.expect_dense(step.inputs[0], 2); }
};

}  // namespace ingot
