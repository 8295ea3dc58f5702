// The step for fused attention.
#pragma once

#include "plan/schedule/step.h"
#include "plan/steps/output_quantization.h"

namespace ingot {

/// Q, K and V are [batch, heads, length, head size], each contiguous along the last axis, as the
/// output is. A fourth input is the mask, [batch, heads, queries, keys], with any strides.
struct AttentionDesc {
  float scale;
  bool zeroes_nan_rows;
  std::optional<OutputQuantization> quantization;

  std::string name() const { return "attention"; }
  double operations(const Step& step, const SymbolValues& symbols) const;
};

}  // namespace ingot
