// Attention for a few queries, as in decoding, where reading the KV cache is all the work. A block
// takes one query of several heads that share their keys, and one part of those keys (the method of
// Flash-Decoding). The block that finishes last adds up the parts, in a fixed order.
//
// Config, besides attention_common.cuh's: warps, block_heads, round_keys. blockIdx.y is the part.
// `RunningSums` comes from decode_mma.cuh or decode_teams.cuh.
#include "cuda/attention/decode_common.cuh"
#include "cuda/gemm/arrival.cuh"

/// One column of several parts that lie `heads` parts apart.
struct Merged {
  template <class Read>
  INLINE Merged(const float* first, int count, int column, Read read) {
    constexpr int together = 16;
    for (int start = 0; start < count; start += together) {
      float peaks[together];
      float totals[together];
      float sums[together];
      float highest = peak;
#pragma unroll
      for (int i = 0; i < together; ++i) {
        const float* part = first + (start + i) * heads * part_floats;
        const bool exists = start + i < count;
        peaks[i] = exists ? read(part + columns) : -infinity();
        totals[i] = exists ? read(part + columns + 1) : 0;
        sums[i] = exists ? read(part + column) : 0;
        highest = fmaxf(highest, peaks[i]);
      }
      total *= decay_to(highest, peak);
      sum *= decay_to(highest, peak);
      peak = highest;
#pragma unroll
      for (int i = 0; i < together; ++i) {
        total += totals[i] * decay_to(peak, peaks[i]);
        sum += sums[i] * decay_to(peak, peaks[i]);
      }
    }
  }

  float peak = -infinity();
  float total = 0;
  float sum = 0;
};

INLINE KeyRange part_of(KeyRange keys) {
  const int share = ceil_div(max(keys.end - keys.begin, 0), gridDim.y);
  const int begin = keys.begin + blockIdx.y * share;
  return {begin, min(begin + share, keys.end)};
}

/// The older keys and values are there already, and L2 is coherent for the newest.
INLINE void prefetch_first_keys(const AttentionParams& p, const Run& run) {
  constexpr int line_elements = 128 / sizeof(Config::Input);
  const KeyRange likely = part_of({0, p.keys});
  const int key = likely.begin + threadIdx.x;
  if (Config::has_left_window || key >= likely.end) return;
  const auto* key_row = run.matrix<Config::Input, Config::key_group>(p.k) + key * p.k.row_stride;
  const auto* value_row =
      run.matrix<Config::Input, Config::value_group>(p.v) + key * p.v.row_stride;
#pragma unroll
  for (int i = 0; i < Config::head_size; i += line_elements) prefetch_to_l2(key_row + i);
#pragma unroll
  for (int i = 0; i < columns; i += line_elements) prefetch_to_l2(value_row + i);
}

extern "C" __global__ void __launch_bounds__(threads)
    attention_decode(const __grid_constant__ AttentionParams p, float* workspace, u32* arrivals) {
  __shared__ float of_warp[Config::warps][heads][part_floats];
  const Run run(p, blockIdx.x / p.queries * heads, blockIdx.x % p.queries, Run::OneQuery());
  prefetch_first_keys(p, run);
  wait_for_previous_step();
  RunningSums sums(p, run);
  const SeenKeys seen(p, run);
  const KeyRange own = part_of({seen.begin(run.first_query), seen.end(run.first_query)});
  for (int first = own.begin; first < own.end; first += Config::round_keys) {
    sums.attend(first, own.end);
  }
  sums.write_for_warp(of_warp[threadIdx.x / warp_size]);
  __syncthreads();

  const auto write = [&](int h, int column, const Merged& merged) {
    const Run head = with_head(run, h);
    write_result(head.matrix<Config::Output>(p.output) + run.first_query * p.output.row_stride,
                 column, Normaliser(merged.total, p.keys)(merged.sum), p, head);
  };
  float* const parts = workspace + i64(blockIdx.x) * gridDim.y * heads * part_floats;
  for (int i = threadIdx.x; i < heads * columns; i += threads) {
    const int h = i / columns;
    const Merged merged(of_warp[0][h], Config::warps, i % columns, [](auto* x) { return *x; });
    if (gridDim.y == 1) {
      write(h, i % columns, merged);
      continue;
    }
    float* part = parts + (blockIdx.y * heads + h) * part_floats;
    part[i % columns] = merged.sum;
    if (i % columns > 0) continue;
    part[columns] = merged.peak;
    part[columns + 1] = merged.total;
  }
  if (gridDim.y == 1 || !arrives_last(arrivals + blockIdx.x, gridDim.y)) return;
  for (int i = threadIdx.x; i < heads * columns; i += threads) {
    const int h = i / columns;
    write(h, i % columns, {parts + h * part_floats, int(gridDim.y), i % columns, [](auto* x) {
                             return __ldcg(x);
                           }});
  }
}
