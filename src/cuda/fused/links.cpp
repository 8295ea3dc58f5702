#include "cuda/fused/links.h"

#include <algorithm>
#include <cstring>

namespace ingot::cuda {

bool reads_only_constant_columns(const Step& step) {
  return reads_only_columns(step) && std::all_of(step.inputs.begin() + 1, step.inputs.end(),
                                                 std::mem_fn(&Operand::is_constant));
}

std::string in_namespace(const char* name, const std::string& source) {
  return text("namespace {} {{\n{}}}\n", name, source);
}

WeightBlocks::WeightBlocks(const ConvDesc& conv, DataType type, KOrder order, int64_t run)
    : by_filter_(weights_by_filter(conv, type)), order_(order), run_(run) {}

std::byte* WeightBlocks::write(std::byte* to, int64_t first_filter, int64_t rows,
                               int64_t block) const {
  constexpr int64_t word_bytes = 4;
  const int64_t filters = by_filter_.shape()[0];
  const int64_t filter_bytes = static_cast<int64_t>(by_filter_.byte_count()) / filters;
  std::memset(to, 0, rows * row_bytes);
  for (int64_t row = 0; row < rows; ++row, to += row_bytes) {
    // Within a group, row 8j + 2q + e becomes sum 2j + e of thread q.
    const int64_t in_group = row % (4 * run_);
    const int64_t filter =
        first_filter + row - in_group + row % 8 / 2 * run_ + in_group / 8 * 2 + row % 2;
    for (int64_t word = 0; word < row_bytes / word_bytes && filter < filters; ++word) {
      const int64_t source = order_ == KOrder::plain ? word : word % 4 * 4 + word / 4;
      const int64_t start = block * row_bytes + source * word_bytes;
      if (start >= filter_bytes) continue;
      // As `swizzled` in fragments.cuh.
      const int64_t place = word ^ (row / 2 % 4 * 4);
      std::memcpy(to + place * word_bytes,
                  static_cast<const std::byte*>(by_filter_.data()) + filter * filter_bytes + start,
                  word_bytes);
    }
  }
  return to;
}

}  // namespace ingot::cuda
