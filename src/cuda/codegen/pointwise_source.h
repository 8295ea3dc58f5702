// Writes the kernel for an element-wise step, or for a tree of them.
#pragma once

#include "cuda/codegen/sizes.h"

namespace ingot::cuda {

constexpr int64_t pointwise_block_threads = 256;

/// A thread makes a run of elements along the last axis, in each of some neighbouring rows.
struct ThreadTile {
  /// The axis that the rows lie along, if a thread has rows.
  std::optional<size_t> row_axis;
  int64_t rows = 1;
  /// Whether a warp covers several rows too, for the sake of inputs that are contiguous along
  /// those.
  bool transposes = false;
};

struct PointwiseSource {
  std::string text;
  Dim threads;
  /// The kernel's last arguments.
  SizeArguments sizes;
};

/// How many neighbouring elements a thread makes.
int64_t run_length_of(const Step& step);
/// Whether `width` neighbours along the axis can move in one access.
bool moves_as_vector(const Operand& operand, size_t axis, int64_t width);

PointwiseSource write_pointwise_source(const Step& step, const ThreadTile& tile);

}  // namespace ingot::cuda
