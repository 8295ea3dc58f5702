// From the values that a tensor was seen to take, to the range that its quantised values should
// cover.
#pragma once

#include <array>
#include <string>

#include "plan/lower/quantized/encoding.h"

namespace ingot::quant {

enum class RangeMethod { mse, minmax, entropy, percentile };

RangeMethod parse_range_method(const std::string& name);

/// Of the magnitudes that are not 0, from 0 to the larger of -`low` and `high`.
struct Histogram {
  static constexpr int64_t bins = 2048;

  double top() const { return std::max(-low, high); }

  /// The lowest and highest value, or 0 if that lies further out.
  double low = 0;
  double high = 0;
  /// How much more `mse` minds an error from clipping than one from rounding.
  double clipping_cost = 1;
  std::array<int64_t, bins> counts{};
};

/// The magnitude beyond which values are clipped.
double clipping_threshold(const Histogram& histogram, RangeMethod method, double percentile,
                          bool is_symmetric);

/// Quantised values for the values from `low` to `high`. Unless `is_symmetric`, negative ones shift
/// the zero.
Encoding encoding_for(double low, double high, bool is_fp8, bool is_symmetric);

}  // namespace ingot::quant
