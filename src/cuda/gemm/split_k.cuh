// Adds up the parts of a GEMM's K through global memory, without a second launch.
#pragma once

#include "cuda/codegen/common.cuh"
#include "cuda/codegen/params.cuh"

/// One warp of each of `parts` blocks calls it with the same `slot`. The warp that comes last gets
/// the total, added in a fixed order, and returns true. None waits for another.
template <class Number, int Blocks, int Count>
INLINE bool gather_parts(Number (&sums)[Blocks][Count], const SplitKParams& split, u32 slot,
                         u32 part, u32 parts) {
  constexpr int vectors = Blocks * Count / 4;
  const u32 lane = threadIdx.x % warp_size;
  auto* own = reinterpret_cast<Number(*)[4]>(sums);
  int4* const first =
      static_cast<int4*>(split.partial_sums) + slot * parts * vectors * warp_size + lane;
#pragma unroll
  for (int v = 0; v < vectors; ++v) {
    store(reinterpret_cast<Number*>(first + (part * vectors + v) * warp_size), own[v]);
  }
  __syncwarp();
  bool is_last = false;
  if (lane == 0) {
    __threadfence();
    is_last = atomicInc(split.arrivals + slot, parts - 1) == parts - 1;
    if (is_last) __threadfence();
  }
  __syncwarp();
  if (!__any_sync(all_lanes, is_last)) return false;

#pragma unroll
  for (int i = 0; i < 4 * vectors; ++i) own[i / 4][i % 4] = 0;
#pragma unroll(vectors > 8 ? 1 : 2)
  for (u32 other = 0; other < parts; ++other) {
#pragma unroll
    for (int v = 0; v < vectors; ++v) {
      const int4 bits = __ldcg(first + (other * vectors + v) * warp_size);
      const auto& values = reinterpret_cast<const Number(&)[4]>(bits);
#pragma unroll
      for (int i = 0; i < 4; ++i) own[v][i] += values[i];
    }
  }
  return true;
}
