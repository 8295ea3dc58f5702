// The left side of a GEMM in registers, where it comes straight from memory or from an epilogue.
#pragma once

#include "cuda/gemm/fragments.cuh"

/// 16 rows and 64 bytes of K. A thread holds 16 bytes of each of two rows that are 8 apart. If they
/// are neighbours in memory, the weights must be in `KOrder::by_thread`.
struct RowFragments {
  static constexpr int row_bytes = 64;
  static constexpr int slices = 2;

  /// `row` points at the first of all its `Bytes`, which are read from `block` on.
  template <int Bytes>
  INLINE void load(int side, const void* row, int block) {
    const int start = block * row_bytes + threadIdx.x % 4 * 16;
    const auto* from = reinterpret_cast<const u32*>(static_cast<const char*>(row) + start);
    set(side, load_or_zero<4>(from, (block + 1) * row_bytes <= Bytes || start < Bytes));
  }

  template <class T, int N>
  INLINE void set(int side, const Packed<T, N>& piece) {
    static_assert(sizeof piece == 16);
#pragma unroll
    for (int i = 0; i < 4; ++i) word(side, i) = reinterpret_cast<const u32*>(&piece)[i];
  }

  INLINE u32& word(int side, int i) { return operands[i / 2][i % 2 * 2 + side]; }

  /// As the tensor cores take them, for 32 bytes of K each.
  u32 operands[slices][4];
};
