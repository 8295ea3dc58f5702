// Work along whole rows: softmax, layer normalisation and reductions.
#include "cpu/microkernels/entry_points.h"
#include "cpu/microkernels/fold.h"
#include "cpu/microkernels/functions.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

template <class Function>
void reduce_with(const Function& combine, float identity, const float* input, int64_t length,
                 int64_t row_stride, int64_t columns, float divisor, float* output) {
  if (row_stride == 1) {
    const auto term = [&](int64_t start, int64_t count) { return load(input + start, count); };
    *output = fold(length, identity, combine, term)[0] / divisor;
    return;
  }
  // Rows are folded in batches, which reads memory in order and keeps long sums accurate.
  constexpr int64_t batch_rows = 32;
  for_each_vector(columns, [&](int64_t column, int64_t count) {
    store(output + column, splat(identity), count);
  });
  for (int64_t first = 0; first < length; first += batch_rows) {
    const int64_t end = smaller(first + batch_rows, length);
    for_each_vector(columns, [&](int64_t column, int64_t count) {
      Vec partial = splat(identity);
      for (int64_t row = first; row < end; ++row) {
        partial = combine(load(input + row * row_stride + column, count), partial);
      }
      store(output + column, combine(partial, load(output + column, count)), count);
    });
  }
  for_each_vector(columns, [&](int64_t column, int64_t count) {
    store(output + column, load(output + column, count) / divisor, count);
  });
}

/// Writes a row's scores to the output, and returns the largest.
INGOT_INLINE Vec write_scores(const SoftmaxJob& job, int64_t row) {
  const float* input = job.input + row * job.row_stride;
  float* output = job.output + row * job.row_stride;
  return fold(job.length, -infinity, larger, [&](int64_t start, int64_t count) {
    const Vec mask =
        job.mask != nullptr ? load(job.mask + row * job.mask_stride + start, count) : Vec{};
    const Vec score = multiply_add(load(input + start, count), job.scale, mask);
    store(output + start, score, count);
    return score;
  });
}

/// Returns the sum of the powers.
INGOT_INLINE Vec exponentiate(const SoftmaxJob& job, int64_t row, Vec peak) {
  float* scores = job.output + row * job.row_stride;
  return fold(job.length, 0, add, [&](int64_t start, int64_t count) {
    const Vec shifted = load(scores + start, count) - peak;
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
  } else if (job.zeroes_nan_rows && __builtin_isnan(total)) {
    rewrite([](Vec /*x*/) { return Vec{}; });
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
    for (int64_t i = 0; i < rows; ++i) folded[i] = write_scores(job, first + i);
    for (int64_t i = 0; i < rows; ++i) folded[i] = exponentiate(job, first + i, folded[i]);
    for (int64_t i = 0; i < rows; ++i) normalise(job, first + i, folded[i][0]);
  }
}

void layer_norm(const float* input, const float* scale, const float* bias, float* output,
                int64_t length, float epsilon) {
  const auto size = static_cast<float>(length);
  const auto element = [&](int64_t start, int64_t count) { return load(input + start, count); };
  const Vec mean = fold(length, 0, add, element) / size;
  const Vec squares = fold(length, 0, add, [&](int64_t start, int64_t count) {
    const Vec centred = element(start, count) - mean;
    return centred * centred;
  });
  const float factor = 1 / __builtin_sqrtf(squares[0] / size + epsilon);
  for_each_vector(length, [&](int64_t start, int64_t count) {
    const Vec normalised = (element(start, count) - mean) * factor;
    const Vec shift = bias != nullptr ? load(bias + start, count) : Vec{};
    store(output + start, multiply_add(normalised, load(scale + start, count), shift), count);
  });
}

void reduce(Combine combine, const float* input, int64_t length, int64_t row_stride,
            int64_t columns, float divisor, float* output) {
  const auto run = [&](float identity, const auto& function) {
    reduce_with(function, identity, input, length, row_stride, columns, divisor, output);
  };
  switch (combine) {
    case Combine::sum: return run(0, add);
    case Combine::max: return run(-infinity, [](Vec a, Vec b) { return max_or_nan(a, b); });
    case Combine::min: return run(infinity, [](Vec a, Vec b) { return min_or_nan(a, b); });
    case Combine::product: return run(1, [](Vec a, Vec b) { return a * b; });
  }
}

}  // namespace ingot::cpu::INGOT_ISA
