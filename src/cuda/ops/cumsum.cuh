// Running sums along the middle axis. A team of threads takes one line, `items` neighbouring
// elements for each thread at a time. The team is a thread, a warp, or the whole block.
//
// Config: Input, Output, Total, team, is_exclusive, is_reversed.
#include "cuda/codegen/common.cuh"

using Total = Config::Total;
constexpr int team = Config::team;
constexpr int items = 8;

/// The sum of `own` over the team's threads before this one, and over all of them.
INLINE Total sum_before(Total own, Total& whole) {
  if constexpr (team == 1) {
    whole = own;
    return 0;
  }
  const int lane = threadIdx.x % warp_size;
  for (int distance = 1; distance < warp_size; distance *= 2) {
    const Total earlier = __shfl_up_sync(all_lanes, own, distance);
    if (lane >= distance) own += earlier;
  }
  whole = __shfl_sync(all_lanes, own, warp_size - 1);
  Total before = __shfl_up_sync(all_lanes, own, 1);
  if (lane == 0) before = 0;
  if constexpr (team > warp_size) {
    __shared__ Total of_warp[ceil_div(team, warp_size)];
    __syncthreads();
    if (lane == 0) of_warp[threadIdx.x / warp_size] = whole;
    __syncthreads();
    whole = 0;
    for (int warp = 0; warp < team / warp_size; ++warp) {
      if (warp == threadIdx.x / warp_size) before += whole;
      whole += of_warp[warp];
    }
  }
  return before;
}

extern "C" __global__ void cumsum(const __grid_constant__ RowParams p) {
  const i64 line = (i64(blockIdx.x) * blockDim.x + threadIdx.x) / team;
  const i64 start = line / p.inner * p.length * p.inner + line % p.inner;
  const auto index_of = [&](i64 step) {
    return start + (Config::is_reversed ? p.length - 1 - step : step) * p.inner;
  };
  wait_for_previous_step();
  if (line >= p.outer * p.inner) return;

  Total carried = 0;
  for (i64 round = 0; round < p.length; round += team * items) {
    const i64 first = round + threadIdx.x % team * items;
    Config::Input values[items] = {};
#pragma unroll
    for (int i = 0; i < items; ++i) {
      if (first + i >= p.length) continue;
      values[i] = static_cast<const Config::Input*>(p.input)[index_of(first + i)];
    }
    Total own = 0;
#pragma unroll
    for (int i = 0; i < items; ++i) own += Total(widen(values[i]));
    Total whole;
    Total sum = carried + sum_before(own, whole);
    carried += whole;
#pragma unroll
    for (int i = 0; i < items; ++i) {
      const Total before = sum;
      sum += Total(widen(values[i]));
      if (first + i >= p.length) continue;
      static_cast<Config::Output*>(p.output)[index_of(first + i)] =
          Stored<Config::Output>::narrow(Config::is_exclusive ? before : sum);
    }
  }
}
