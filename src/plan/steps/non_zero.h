// The two steps of NonZero. Between them the host reads the count, and nothing else.
#pragma once

#include "plan/schedule/step.h"

namespace ingot {

/// The input is cut into tiles of this many elements.
constexpr int64_t non_zero_tile = 2048;

/// A dense input to int64 lists: for each tile, how many elements before it are not zero; and the
/// count for the whole input.
struct CountNonZeroDesc {
  std::string name() const { return "count_non_zero"; }
};

/// The same input and that first list, to the dense positions [rank, count].
struct NonZeroDesc {
  static constexpr size_t most_axes = 8;

  std::string name() const { return "non_zero"; }
};

}  // namespace ingot
