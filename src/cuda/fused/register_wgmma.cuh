// Products on wgmma whose left side is in registers.
#pragma once

#include "cuda/fused/row_fragments.cuh"
#include "cuda/gemm/hopper.cuh"

/// Starts the product of rows and `Filters` rows of weights, of which a block follows the last.
template <int Filters, int Blocks, class Multiply>
INLINE void start_product(const RowFragments (&rows)[Blocks], u32 weights, Multiply multiply) {
  constexpr int row_bytes = RowFragments::row_bytes;
  const u64 right = matrix_descriptor<row_bytes>(weights);
  wgmma_fence();
#pragma unroll
  for (int i = 0; i < Blocks * RowFragments::slices; ++i) {
    const int block = i / RowFragments::slices;
    const int slice = i % RowFragments::slices;
    multiply(rows[block].operands[slice], right + (block * Filters * row_bytes + slice * 32) / 16,
             i);
  }
  wgmma_commit();
}
