// What the rules for attention share.
#pragma once

#include <cmath>

#include "ops/nn/attention.h"
#include "rewrite/rule.h"

namespace ingot {

/// A bias at or below this hides a key: its weight is exactly 0 beside any key that is not hidden,
/// unless their scores differ by thousands. It is the mildest number that models mask with.
constexpr double hiding_bias = -1e4;

/// What to add to a score in place of replacing it by `fill`, which hides it. The lowest float
/// absorbs any score, so even a row that is hidden wholly comes out the same.
inline double absorbing_fill(double fill) {
  return std::isinf(fill) ? fill : std::numeric_limits<float>::lowest();
}

/// These work on the nodes that `attention_rules` and the importer make.
Rules attention_mask_rules();
Rules attention_operand_rules();
/// For the rotation of Q and K.
Rules rotary_rules();

}  // namespace ingot
