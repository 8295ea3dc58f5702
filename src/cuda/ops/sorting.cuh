// A bitonic sort within one block.
#pragma once

#include "cuda/ops/selection_params.cuh"

using ingot::formulas::Ranked;

/// A block sorts any number of entries by a bitonic network. All its comparisons point one way, so
/// the entries that would pad the count to a power of two need not exist.
INLINE void sort_in_block(Ranked* entries, u32 count) {
  for (u32 run = 1; run < count; run *= 2) {
    for (u32 distance = run; distance > 0; distance /= 2) {
      __syncthreads();
      for (u32 pair = threadIdx.x;; pair += blockDim.x) {
        const u32 first = 2 * pair - (pair & (distance - 1));
        if (first >= count) break;
        const u32 second = first ^ (distance == run ? 2 * run - 1 : distance);
        if (second >= count) continue;
        const Ranked a = entries[first];
        const Ranked b = entries[second];
        if (a < b) continue;
        entries[first] = b;
        entries[second] = a;
      }
    }
  }
  __syncthreads();
}
