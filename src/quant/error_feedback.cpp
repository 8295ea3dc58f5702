#include "quant/error_feedback.h"

#include <algorithm>

namespace ingot::quant {
namespace {

/// Its fixed length lets the compiler use vectors.
void add_multiple(float* __restrict to, const float* __restrict from, float factor) {
  for (int64_t i = 0; i < ErrorFeedback::strip; ++i) to[i] += factor * from[i];
}

}  // namespace

ErrorFeedback::ErrorFeedback(const Tensor& moments, double shared_damping)
    : depth_(moments.shape()[0]), stride_(round_up(depth_, strip)), shares_(depth_ * stride_) {
  double trace = 0;
  for (int64_t k = 0; k < depth_; ++k) {
    std::copy_n(moments.data<float>() + k * depth_, k + 1, row(k));
    trace += row(k)[k];
  }
  // Damping keeps few samples from being trusted too far. Without any signal, nothing is carried.
  constexpr float own_damping = 0.05F;
  const auto floor =
      static_cast<float>(std::max(shared_damping * trace / static_cast<double>(depth_), 1e-30));
  for (int64_t k = 0; k < depth_; ++k) row(k)[k] += own_damping * row(k)[k] + floor;

  constexpr int64_t rows_at_once = 32;
  std::vector<float> pivots(depth_);
  for (int64_t end = depth_; end > 0; end -= rows_at_once) {
    factorize_rows(std::max<int64_t>(end - rows_at_once, 0), end, pivots);
  }
}

/// The rows from `end` on are finished. What lies right of the diagonal is never read.
void ErrorFeedback::factorize_rows(int64_t begin, int64_t end, std::vector<float>& pivots) {
  const auto eliminate = [&](int64_t finished, int64_t rows_end, int64_t column) {
    for (int64_t k = begin; k < rows_end; ++k) {
      add_multiple(row(k) + column, row(finished) + column, -pivots[finished] * row(finished)[k]);
    }
  };
  for (int64_t column = 0; column < end; column += strip) {
    for (int64_t finished = end; finished < depth_; ++finished) eliminate(finished, end, column);
  }
  for (int64_t k = end; k-- > begin;) {
    pivots[k] = row(k)[k];
    for (int64_t column = 0; column < k; ++column) row(k)[column] /= pivots[k];
    std::fill(row(k) + k, row(k) + stride_, 0.0F);
    for (int64_t column = 0; column < k; column += strip) eliminate(k, k, column);
  }
}

void ErrorFeedback::carry(const float* errors, int64_t first_error, float* weights, int64_t begin,
                          int64_t end) const {
  for (int64_t earlier = first_error; earlier < begin; ++earlier) {
    for (int64_t k = begin; k < end; ++k) {
      add_multiple(weights + k * strip, errors + earlier * strip, shares_[k * stride_ + earlier]);
    }
  }
}

}  // namespace ingot::quant
