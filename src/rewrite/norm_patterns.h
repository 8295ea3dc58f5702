// The ways in which exporters, and earlier releases' engines, spell a norm with reductions.
#pragma once

#include "rewrite/rule.h"

namespace ingot {

/// Which elements share their statistics.
struct NormAxes {
  /// In ascending order.
  Ints axes;
  /// If not 0, the channels on axis 1 also share them, in this many groups.
  int64_t groups = 0;

  bool operator==(const NormAxes&) const = default;
};

/// (x - mean(x)) / sqrt(weight * variance(x) + epsilon), or if it is not centred,
/// x / sqrt(weight * mean(x * x) + epsilon).
struct SpeltNorm {
  Value* x;
  NormAxes over;
  bool is_centred;
  /// Not 1 where the variance is unbiased, or is a sum.
  double weight;
  double epsilon;
};

/// The norm that ends in `node`, if one does.
std::optional<SpeltNorm> find_spelt_norm(const Node& node);

}  // namespace ingot
