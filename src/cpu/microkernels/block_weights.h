// The inner loops of layers whose weights are quantised in blocks.
#pragma once

#include <cstdint>

namespace ingot::cpu {

/// Some blocks of one panel of weights, which is `Kernels::panel_width` columns wide.
///
/// A block is rows of that width: its scales, its zero points if it has any, and then 32-bit words.
/// A word holds neighbouring codes along K, the lowest bits first. Codes and zero points have half
/// the range taken off, so codes are signed.
struct BlockPanel {
  const float* blocks;
  int64_t bits;
  int64_t block_size;
  /// The last block may be short.
  int64_t k_size;
  bool has_zero_points;
};

struct BlockKernels {
  /// A GEMV, which writes the first `columns` results.
  void (*multiply_row)(const BlockPanel& panel, const float* row, float* output, int64_t columns);
  /// Writes the weights as a panel for `Kernels::multiply`, of the full width.
  void (*dequantize)(const BlockPanel& panel, float* output);
};

}  // namespace ingot::cpu
