// Running sums along the middle axis. A warp takes one lane, 32 elements at a time.
//
// Config: Input, Output, Total, is_exclusive, is_reversed.
#include "cuda/codegen/common.cuh"

extern "C" __global__ void cumsum(const __grid_constant__ RowParams p) {
  using Total = Config::Total;
  const i64 start = blockIdx.x / p.inner * p.length * p.inner + blockIdx.x % p.inner;
  wait_for_previous_step();

  Total carried = 0;
  for (i64 first = 0; first < p.length; first += warp_size) {
    const i64 step = first + threadIdx.x;
    const i64 index = start + (Config::is_reversed ? p.length - 1 - step : step) * p.inner;
    Total sum =
        step < p.length ? Total(widen(static_cast<const Config::Input*>(p.input)[index])) : 0;
    for (int distance = 1; distance < warp_size; distance *= 2) {
      const Total earlier = __shfl_up_sync(all_lanes, sum, distance);
      if (threadIdx.x >= distance) sum += earlier;
    }
    sum += carried;
    const Total before = __shfl_up_sync(all_lanes, sum, 1);
    const Total exclusive = threadIdx.x > 0 ? before : carried;
    if (step < p.length) {
      static_cast<Config::Output*>(p.output)[index] =
          Stored<Config::Output>::narrow(Config::is_exclusive ? exclusive : sum);
    }
    carried = __shfl_sync(all_lanes, sum, warp_size - 1);
  }
}
