// A reduction along the innermost axis, of any length. `row_threads` threads read a row once for
// its statistic, and again for any results of its elements. Several blocks may split each row.
//
// Config: row_threads, threads, and that of share.cuh.
#include "cuda/reduction/share.cuh"

extern "C" __global__ void __launch_bounds__(Config::threads)
    streamed_rows(const __grid_constant__ ReductionParams p,
                  const __grid_constant__ Operands operands) {
  constexpr int row_threads = Config::row_threads;
  const u32 block = block_number(p.is_reversed);
  const u32 part = block % p.parts;
  const u32 row = block / p.parts * (Config::threads / row_threads) + threadIdx.x / row_threads;
  const u32 member = threadIdx.x % row_threads;
  const bool exists = row < operands.count();
  Statistic* const partials = static_cast<Statistic*>(p.partials) + i64(row) * p.partial_count;
  wait_for_previous_step();

  const Share share{operands, exists ? row : 0,
                    exists ? (part * row_threads + member) * width : operands.length(),
                    u32(p.parts) * row_threads * width};
  Statistics own{Statistic::none()};
  if (p.phase == Phase::finish) {
    for (int i = member; exists && i < p.partial_count; i += row_threads) {
      own[0] = Statistic::merge(own[0], partials[i]);
    }
  } else {
    measure_share(share, p.is_reversed, own);
  }
  const Statistic merged = merge_threads<row_threads>(own[0]);
  if (!exists) return;
  if (p.phase == Phase::partial) {
    if (member == 0) partials[part] = merged;
    return;
  }
  const Results results{merged.finish(operands.length(), p.epsilon)};
  if (member == 0 && part == 0) store_totals(share, results);
  store_share(share, p.is_reversed, results);
}
