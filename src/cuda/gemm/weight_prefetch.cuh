// Fetches the next layer's weights into the L2 cache, on any architecture.
#pragma once

#include "cuda/gemm/hopper.cuh"

/// All threads of each block call it.
INLINE void prefetch_next_weights_by_block(const ConvParams& p) {
#if __CUDA_ARCH__ >= 900
  if (threadIdx.x == 0) prefetch_next_weights(p);
#else
  constexpr u32 line_bytes = 128;
  for (u32 line = blockIdx.x * blockDim.x + threadIdx.x; line < p.next_weight_bytes / line_bytes;
       line += gridDim.x * blockDim.x) {
    prefetch_to_l2(static_cast<const char*>(p.next_weights) + line * line_bytes);
  }
#endif
}
