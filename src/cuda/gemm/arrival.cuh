// Lets the last of several blocks finish their common work, without a second launch.
#pragma once

#include "cuda/codegen/common.cuh"

/// All threads of each of `blocks` blocks call it. The last block can then read what the others
/// wrote before, past its L1 cache. The counter starts at 0, and is left at 0.
INLINE bool arrives_last(u32* counter, u32 blocks) {
  __syncthreads();
  bool is_last = false;
  if (threadIdx.x == 0) {
    __threadfence();
    is_last = atomicInc(counter, blocks - 1) == blocks - 1;
    if (is_last) __threadfence();
  }
  return __syncthreads_or(is_last);
}
