// A prefix scan over the threads of a block.
#pragma once

#include "cuda/codegen/common.cuh"

template <class T>
struct Scanned {
  /// Of the threads before this one.
  T exclusive;
  T total;
};

/// All threads of a block of full warps must call it. The order of combining is fixed.
template <class T, class Combine>
INLINE Scanned<T> scan_block(T value, T identity, Combine combine) {
  __shared__ T of_warp[warp_size];
  const int lane = threadIdx.x % warp_size;
#pragma unroll
  for (int distance = 1; distance < warp_size; distance *= 2) {
    const T earlier = __shfl_up_sync(all_lanes, value, distance);
    if (lane >= distance) value = combine(earlier, value);
  }
  const T in_warp = __shfl_up_sync(all_lanes, value, 1);
  __syncthreads();
  if (lane == warp_size - 1) of_warp[threadIdx.x / warp_size] = value;
  __syncthreads();
  Scanned<T> result{identity, identity};
  for (int warp = 0; warp < blockDim.x / warp_size; ++warp) {
    if (warp == threadIdx.x / warp_size) result.exclusive = result.total;
    result.total = combine(result.total, of_warp[warp]);
  }
  if (lane > 0) result.exclusive = combine(result.exclusive, in_warp);
  return result;
}
