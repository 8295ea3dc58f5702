// GPTQ's rounding: each weight makes up for the errors of those before it, as far as their inputs
// move together in the samples. This is the form with one LDL factorisation, and no inverse.
#pragma once

#include "core/tensors.h"

namespace ingot::quant {

class ErrorFeedback {
 public:
  /// Rounding works on this many columns of weights at a time.
  static constexpr int64_t strip = 64;

  /// From the FP32 sum of x times x transposed, [K, K], over all rows x of a layer's input.
  /// `shared_damping`, a share of the mean channel's energy, keeps errors out of quiet channels.
  ErrorFeedback(const Tensor& moments, double shared_damping);

  /// Adds to the weights' rows from `begin` to `end` their share of the errors in the rows from
  /// `first_error` to `begin`. Both are [K, `strip`].
  void carry(const float* errors, int64_t first_error, float* weights, int64_t begin,
             int64_t end) const;

 private:
  void factorize_rows(int64_t begin, int64_t end, std::vector<float>& pivots);
  float* row(int64_t k) { return shares_.data() + k * stride_; }

  int64_t depth_;
  int64_t stride_;
  /// Row k has, for each earlier row, the share of its error that k takes.
  std::vector<float> shares_;
};

}  // namespace ingot::quant
