// Softmax of whole rows.
#include "cpu/microkernels/entry_points.h"
#include "cpu/microkernels/fold.h"
#include "cpu/microkernels/functions.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

INGOT_INLINE Vec peak_of(const SoftmaxJob& job, int64_t row) {
  const float* input = job.input + row * job.row_stride;
  return fold(job.length, -infinity, larger,
              [&](int64_t start, int64_t count) { return load(input + start, count); });
}

/// Returns the sum of the powers.
INGOT_INLINE Vec exponentiate(const SoftmaxJob& job, int64_t row, Vec peak) {
  const float* input = job.input + row * job.row_stride;
  float* scores = job.output + row * job.row_stride;
  return fold(job.length, 0, add, [&](int64_t start, int64_t count) {
    const Vec shifted = load(input + start, count) - peak;
    const Vec power = exp(shifted);
    store(scores + start, job.is_log ? shifted : power, count);
    return power;
  });
}

/// `total` is the sum of the powers of the `shifted` scores, of which the largest is 0.
INGOT_INLINE float log_of_total(const float* shifted, int64_t length, float total) {
  if (!(total < 2)) return __builtin_logf(total);
  // There is one peak, whose own 1 has swallowed the small terms.
  const Vec others = fold(length, 0, add, [&](int64_t start, int64_t count) {
    const Vec score = load(shifted + start, count);
    return score < 0 ? exp(score) : Vec{};
  });
  return __builtin_log1pf(others[0]);
}

INGOT_INLINE void normalise(const SoftmaxJob& job, int64_t row, float total) {
  float* values = job.output + row * job.row_stride;
  const auto rewrite = [&](const auto& function) {
    for_each_vector(job.length, [&](int64_t start, int64_t count) {
      store(values + start, function(load(values + start, count)), count);
    });
  };
  if (job.is_log) {
    rewrite([logarithm = log_of_total(values, job.length, total)](Vec x) { return x - logarithm; });
  } else {
    rewrite([factor = 1 / total](Vec x) { return x * factor; });
  }
}

}  // namespace

[[gnu::flatten]] void softmax(const SoftmaxJob& shared_job) {
  const SoftmaxJob job = shared_job;  // A copy, which the stores cannot alias.
  // Each pass waits for the one before it, so short rows take turns.
  constexpr int64_t most_rows = 12;
  const int64_t batch = job.length <= 512 ? most_rows : 1;
  for (int64_t first = 0; first < job.rows; first += batch) {
    const int64_t rows = smaller(batch, job.rows - first);
    Vec folded[most_rows];
    for (int64_t i = 0; i < rows; ++i) folded[i] = peak_of(job, first + i);
    for (int64_t i = 0; i < rows; ++i) folded[i] = exponentiate(job, first + i, folded[i]);
    for (int64_t i = 0; i < rows; ++i) normalise(job, first + i, folded[i][0]);
  }
}

}  // namespace ingot::cpu::INGOT_ISA
