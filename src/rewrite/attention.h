// What the rules for attention share.
#pragma once

#include "ops/nn/attention.h"
#include "rewrite/rule.h"

namespace ingot {

/// A bias at or below this hides a key: its weight is exactly 0 beside any key that is not hidden,
/// unless their scores differ by thousands. It is the mildest number that models mask with.
constexpr double hiding_bias = -1e4;

/// These work on the nodes that `attention_rules` and the importer make.
Rules attention_mask_rules();
Rules attention_operand_rules();
/// For the rotation of Q and K.
Rules rotary_rules();

}  // namespace ingot
