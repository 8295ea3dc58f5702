// The products of one warp, on mma.sync.
//
// `Accumulator` and `mma_sync` are generated for the types.
#pragma once

#include "cuda/gemm/async_copy.cuh"
#include "cuda/gemm/fragments.cuh"

INLINE void round_to_tf32(u32 (&fragment)[4]) {
#pragma unroll
  for (u32& bits : fragment) bits = rounded_to_tf32(__uint_as_float(bits));
}

/// Adds a GEMM of 16 rows and 16 columns to eight sums: those of columns 0 to 7, then 8 to 15.
INLINE void multiply_add(Accumulator* sums, const u32 (&a)[4], const u32 (&b)[4]) {
  mma_sync(sums, a, b);
  mma_sync(sums + 4, a, b + 2);
}

/// Adds a product of 16 rows, 8 columns and a K of 8.
template <class T>
INLINE void multiply_eight(float* sums, u32 upper, u32 lower, u32 right) {
  if constexpr (is_half<T>) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(upper), "r"(lower), "r"(right));
  } else {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.bf16.bf16.f32 "
        "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(upper), "r"(lower), "r"(right));
  }
}

/// A warp's operands for 32 bytes of K, from two tiles of swizzled rows: `Down` blocks of 16 rows
/// and `Across` blocks of 16 filters.
template <class Input, int RowBytes, int Down, int Across>
struct WarpFragments {
  INLINE void load(u32 input, int first_row, int rows_apart, u32 weights, int first_filter,
                   int slice) {
    const FragmentLane left = FragmentLane::of_left();
    const FragmentLane right = FragmentLane::of_right();
    // The swizzle repeats every eight rows, so one address on each side serves all blocks.
    input += swizzled<RowBytes>(first_row + left.row, 2 * slice + left.piece);
    weights += swizzled<RowBytes>(first_filter + right.row, 2 * slice + right.piece);
#pragma unroll
    for (int m = 0; m < Down; ++m) load_matrices(a[m], input + m * rows_apart * RowBytes);
#pragma unroll
    for (int n = 0; n < Across; ++n) load_matrices(b[n], weights + n * 16 * RowBytes);
  }

  INLINE void multiply(Accumulator (&sums)[Down][8 * Across]) {
#pragma unroll
    for (int m = 0; m < Down && sizeof(Input) == 4; ++m) round_to_tf32(a[m]);
#pragma unroll
    for (int i = 0; i < Down * Across; ++i) {
      multiply_add(&sums[i % Down][i / Down * 8], a[i % Down], b[i / Down]);
    }
  }

  u32 a[Down][4];
  u32 b[Across][4];
};
