// Whether a layer's weights keep their digits in FP16.
#pragma once

#include <algorithm>
#include <cmath>

#include "core/tensors.h"

namespace ingot {

/// Whether they are so small that the spacing of FP16's subnormals would more than double their
/// rounding error. Zeros alone are not.
inline bool are_tiny(const Tensor& weights) {
  constexpr double least_mean_square = 0x1p-30;
  const double enough = least_mean_square * static_cast<double>(weights.element_count());
  double squares = 0;
  for (int64_t i = 0; i < weights.element_count() && squares < enough; ++i) {
    squares += std::pow(real_at(weights, i), 2);
  }
  return squares > 0 && squares < enough;
}

/// NaN counts as infinite.
inline double largest_magnitude(const Tensor& weights) {
  double peak = 0;
  for (int64_t i = 0; i < weights.element_count(); ++i) {
    const double weight = real_at(weights, i);
    peak = std::isnan(weight) ? INFINITY : std::max(peak, std::abs(weight));
  }
  return peak;
}

}  // namespace ingot
