// The inner loops of reductions, softmax and norms, which work on one block of a tensor at a time.
#pragma once

#include "cpu/microkernels/kernels.h"
#include "ops/math/statistic.h"

namespace ingot::cpu {

/// Two numbers for each of `count` sets of elements: the total; the mean and the sum of squares
/// about it; or the peak and the sum of exp(x - peak) less 1.
struct RunningStatistics {
  Statistic statistic;
  int64_t count;
  float* first;
  float* second;
};

/// A matrix, each of whose rows or each of whose columns belongs to one of the sets.
struct Block {
  const float* data;
  int64_t row_stride;
  int64_t rows;
  int64_t columns;
  bool is_columnwise;
};

struct NormalizeJob {
  Block block;
  float* output;
  int64_t output_stride;
  /// Of a norm. Either may have no data, and a step of 0 repeats one value along a row.
  Source scale;
  Source bias;
};

struct StatisticKernels {
  /// Takes in a block, when each set has had `seen` elements so far.
  void (*measure)(const RunningStatistics& sets, int64_t seen, const Block& block);
  void (*merge)(const RunningStatistics& sets, int64_t seen, const RunningStatistics& others,
                int64_t others_seen);
  /// Turns the numbers into what `normalize` takes. A total is then in `first`.
  void (*finish)(const RunningStatistics& sets, int64_t seen, float epsilon);
  /// Writes the result for each element of the block.
  void (*normalize)(const RunningStatistics& sets, const NormalizeJob& job);
};

}  // namespace ingot::cpu
