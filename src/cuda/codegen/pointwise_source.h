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

/// For one step: a struct of `Arguments`, and the function `run` for a block.
struct PointwiseSource {
  std::string text;
  Dim threads;
  /// The last of the arguments.
  SizeArguments sizes;
};

/// How many neighbouring elements a thread makes.
int64_t run_length_of(const Step& step);
/// Whether `width` neighbours along the axis can move in one access.
bool moves_as_vector(const Operand& operand, size_t axis, int64_t width);

PointwiseSource write_pointwise_source(const Step& step, const ThreadTile& tile);
/// The kernel that runs them all. It takes `follows_in_group`, the block behind the last of each
/// part, and then the arguments of each.
std::string pointwise_kernel_text(std::span<const PointwiseSource> parts);

}  // namespace ingot::cuda
