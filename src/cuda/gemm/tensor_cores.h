// The tensor cores' instructions. They spell out types and registers, so the host writes them.
#pragma once

#include "cuda/kernel.h"

namespace ingot::cuda {

/// The types of the two sides of a product. FP32 stands for TF32.
struct Factors {
  DataType left;
  DataType right;

  int64_t bytes() const { return static_cast<int64_t>(element_bytes(left)); }
  bool suit(const Target& target) const;
};

/// Declares `Accumulator`, and `warp_product`: 16 by 8 sums over 32 bytes of depth.
std::string warp_product_source(Factors factors);

/// Declares `Accumulator`, and `warpgroup_product`: 64 by `width` sums over 32 bytes of depth, with
/// both sides in shared memory.
std::string warpgroup_product_source(Factors factors, int64_t width);

/// The same with the left side in registers, for 16-bit types and each of `widths`.
std::string register_product_source(DataType type, Ints widths);

/// The narrowest row of shared memory that holds `bytes`, or the widest that a swizzle allows.
int64_t swizzled_row_bytes(int64_t bytes);

}  // namespace ingot::cuda
