// The arguments of the reduction kernels, besides their generated `Operands`.
#pragma once

namespace ingot::cuda {

/// What one launch does.
enum class Phase : int {
  /// Everything. The blocks that share a statistic, if several do, form a cluster.
  whole,
  /// Each block writes the statistics of its part.
  partial,
  /// Each block merges those of all the parts, and writes the results of its own.
  finish,
};

struct ReductionParams {
  /// [statistic, part].
  void* partials;
  /// How many parts each statistic has there.
  int partial_count;
  /// The blocks that share each statistic's elements.
  int parts;
  Phase phase;
  float epsilon;
  bool is_reversed;
};

/// Of the kernel that merges [statistic, part] into [statistic].
struct MergeParams {
  const void* partials;
  void* merged;
  int statistics;
  int parts;
};

/// The size of the largest of the types in statistics.cuh.
constexpr int most_statistic_bytes = 12;

}  // namespace ingot::cuda
