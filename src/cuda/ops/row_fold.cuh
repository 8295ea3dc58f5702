// Reductions and scans in 64 bits, a block for each row.
//
// Config: Input, Output, Total, combine(), is_mean, is_scan, is_exclusive, is_reversed.
#include "cuda/ops/block_scan.cuh"

using Total = Config::Total;

extern "C" __global__ void __launch_bounds__(1024)
    row_fold(const Config::Input* input, Config::Output* output, i64 length, Total identity) {
  const auto stored = [](Total total) {
    return Stored<Config::Output>::narrow(Wide<Config::Output>(total));
  };
  const i64 start = blockIdx.x * length;
  wait_for_previous_step();
  Total total = identity;
  if constexpr (Config::is_scan) {
    for (i64 first = 0; first < length; first += blockDim.x) {
      const i64 step = first + threadIdx.x;
      const i64 at = start + (Config::is_reversed ? length - 1 - step : step);
      const Total value = step < length ? Total(widen(input[at])) : identity;
      const Scanned<Total> scanned = scan_block(value, identity, Config::combine);
      const Total before = Config::combine(total, scanned.exclusive);
      if (step < length) {
        output[at] = stored(Config::is_exclusive ? before : Config::combine(before, value));
      }
      total = Config::combine(total, scanned.total);
    }
  } else {
#pragma unroll 8
    for (i64 i = threadIdx.x; i < length; i += blockDim.x) {
      total = Config::combine(total, Total(widen(input[start + i])));
    }
    total = scan_block(total, identity, Config::combine).total;
    // The mean of no integers is 0.
    if (Config::is_mean && (length > 0 || scalar::is_real<Total>)) total /= Total(length);
    if (threadIdx.x == 0) output[blockIdx.x] = stored(total);
  }
}
