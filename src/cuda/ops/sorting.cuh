// Bitonic sorting of keys with their positions.
#pragma once

#include "cuda/ops/selection_params.cuh"

using ingot::formulas::Ranked;

/// One step of the network that merges sorted runs of length `run`, for every `pairs_apart`-th pair
/// from `pair` on. All comparisons point one way, so the entries that would pad the count to a
/// power of two need not exist.
INLINE void order_pairs(Ranked* entries, u32 count, u32 run, u32 distance, u32 pair,
                        u32 pairs_apart) {
  for (;; pair += pairs_apart) {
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

/// A merge's steps from `distance` down.
INLINE void merge_in_block(Ranked* entries, u32 count, u32 run, u32 distance) {
  for (; distance > 0; distance /= 2) {
    __syncthreads();
    order_pairs(entries, count, run, distance, threadIdx.x, blockDim.x);
  }
}

/// A block sorts any number of entries.
INLINE void sort_in_block(Ranked* entries, u32 count) {
  for (u32 run = 1; run < count; run *= 2) merge_in_block(entries, count, run, run);
  __syncthreads();
}
