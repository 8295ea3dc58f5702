// Attention's softmax, whose division is left until the values have been summed.
#include "cpu/microkernels/entry_points.h"
#include "cpu/microkernels/fold.h"
#include "cpu/microkernels/functions.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

/// Scales a row's scores and adds its biases. Returns the largest.
template <int Biases>
INGOT_INLINE Vec finish_scores(const AttentionWeightsJob& job, int64_t row) {
  const int64_t begin = job.begins[row];
  float* scores = job.scores + row * job.row_stride + begin;
  return fold(job.ends[row] - begin, -infinity, larger, [&](int64_t start, int64_t count) {
    Vec score = load(scores + start) * job.scale;
    INGOT_UNROLL
    for (int i = 0; i < Biases; ++i) {
      score += load(job.biases[i].data + row * job.biases[i].row_stride + begin + start, count);
    }
    store(scores + start, score);
    return score;
  });
}

/// Returns the sum of the powers.
INGOT_INLINE Vec exponentiate(const AttentionWeightsJob& job, int64_t row, Vec peak) {
  float* scores = job.scores + row * job.row_stride + job.begins[row];
  return fold(job.ends[row] - job.begins[row], 0, add, [&](int64_t start, int64_t /*count*/) {
    const Vec power = exp(load(scores + start) - peak);
    store(scores + start, power);
    return power;
  });
}

INGOT_INLINE void finish_row(const AttentionWeightsJob& job, int64_t row, Vec total) {
  float* weights = job.scores + row * job.row_stride;
  const bool is_zeroed = job.zeroes_nan_rows && __builtin_isnan(total[0]);
  const int64_t first_kept = is_zeroed ? job.length : job.begins[row];
  for_each_vector(first_kept,
                  [&](int64_t start, int64_t count) { store(weights + start, Vec{}, count); });
  for (int64_t key = job.ends[row]; key < job.length; key += lanes) store(weights + key, Vec{});
  store(job.factors + row * most_lanes, is_zeroed ? Vec{} : 1 / total);
}

template <int Biases>
[[gnu::flatten]] void weigh(const AttentionWeightsJob job) {
  // Each pass waits for the one before it, so short rows take turns.
  constexpr int64_t most_rows = 12;
  const int64_t batch = job.length <= 512 ? most_rows : 1;
  for (int64_t first = 0; first < job.rows; first += batch) {
    const int64_t rows = smaller(batch, job.rows - first);
    Vec folded[most_rows];
    for (int64_t i = 0; i < rows; ++i) folded[i] = finish_scores<Biases>(job, first + i);
    for (int64_t i = 0; i < rows; ++i) folded[i] = exponentiate(job, first + i, folded[i]);
    for (int64_t i = 0; i < rows; ++i) finish_row(job, first + i, folded[i]);
  }
}

}  // namespace

void attention_weights(const AttentionWeightsJob& job) {
  if (job.biases[0].data == nullptr) return weigh<0>(job);
  if (job.biases[1].data == nullptr) return weigh<1>(job);
  weigh<2>(job);
}

}  // namespace ingot::cpu::INGOT_ISA
