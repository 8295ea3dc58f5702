// The tensor cores' instructions. They spell out types and registers, so the host writes them.
#pragma once

#include "cuda/kernel.h"

namespace ingot::cuda {

/// The types of the two sides of a GEMM. FP32 stands for TF32.
struct OperandTypes {
  DataType left;
  DataType right;

  int64_t bytes() const { return static_cast<int64_t>(element_bytes(left)); }
  bool suit(const Target& target) const;
};

/// Declares `Accumulator`, and `mma_sync`: 16 by 8 sums over 32 bytes of K.
std::string mma_sync_source(OperandTypes factors);

/// Declares `Accumulator`, and `wgmma`: 64 by `width` sums over 32 bytes of K, with
/// both sides in shared memory. A transposed side, of a 16-bit type, has rows that run across K.
std::string wgmma_source(OperandTypes factors, int64_t width, bool is_left_transposed = false,
                         bool is_right_transposed = false);

/// The same with the left side in registers, for each of `widths`.
std::string register_wgmma_source(OperandTypes factors, Ints widths);

/// The narrowest row of shared memory that holds `bytes`, or the widest that a swizzle allows.
int64_t swizzled_row_bytes(int64_t bytes);

}  // namespace ingot::cuda
