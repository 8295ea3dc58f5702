// A reduction along the innermost axis. `row_threads` threads hold a row in their registers, as one
// batch each, so it is read once.
//
// Config: row_threads, threads, blocks_on_sm, and that of share.cuh.
#include "cuda/reduction/share.cuh"

extern "C" __global__ void __launch_bounds__(Config::threads, Config::blocks_on_sm)
    held_rows(const __grid_constant__ ReductionParams p,
              const __grid_constant__ Operands operands) {
  constexpr int row_threads = Config::row_threads;
  constexpr u32 stride = row_threads * width;
  const u32 row =
      block_number(p.is_reversed) * (Config::threads / row_threads) + threadIdx.x / row_threads;
  const u32 first = threadIdx.x % row_threads * width;
  if (row == 0) {
    for (u32 position = first; position < operands.length(); position += stride) {
      operands.prefetch_constants(0, position);
    }
  }
  wait_for_previous_step();

  // Threads beyond the last row repeat it, and store the same bits. Given a branch before the
  // stores, the compiler would move the loads of the scale and the bias behind the shuffles.
  const Share share{operands, min(row, operands.count() - 1), first, stride};
  Batch held(share, 0);
  held.load_others();
  Statistics own;
  held.measure(own);
  const float length = operands.length();
  const Results results{merge_threads<row_threads>(own[0], length).finish(length, p.epsilon)};
  if (first == 0) store_totals(share, results);
  if (Operands::writes_elements) held.store(results);
}
