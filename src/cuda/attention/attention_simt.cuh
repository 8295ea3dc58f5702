// FlashAttention in FP32, without tensor cores. Each warp takes four queries. A lane scores
// one key of each tile, and then sums every 32nd column of the values.
#include "cuda/attention/attention_common.cuh"

constexpr int warp_queries = 4;
constexpr int threads = 128;
constexpr int block_queries = warp_queries * threads / warp_size;
constexpr int lane_columns = ceil_div(Config::value_head_size, warp_size);
// An odd length spreads a column over all banks.
constexpr int tile_row = Config::head_size | 1;

template <int Rows, int Columns, int RowLength>
INLINE void load_rows(float* to, const Config::Input* matrix, i64 stride, int first, int count) {
  for (u32 index = threadIdx.x; index < Rows * Columns; index += threads) {
    const int row = index / Columns;
    const int column = index % Columns;
    to[row * RowLength + column] =
        first + row < count ? widen(matrix[(first + row) * stride + column]) : 0.0f;
  }
}

INLINE float score_of(float product, const AttentionParams& p, const Run& run, const SeenKeys& seen,
                      int query, int key) {
  if (key < seen.begin(query) || key >= seen.end(query)) return -infinity();
  return biased_score(product, p, run, query, key);
}

extern "C" __global__ void __launch_bounds__(threads)
    attention_simt(const __grid_constant__ AttentionParams p) {
  extern __shared__ __align__(16) float query_rows[];
  float* const key_rows = query_rows + block_queries * Config::head_size;
  float* const value_rows = key_rows + warp_size * tile_row;
  const Run run(p, block_queries, blockIdx.x);
  const int lane = threadIdx.x % warp_size;
  const int warp_row = threadIdx.x / warp_size * warp_queries;
  float peaks[warp_queries];
  float totals[warp_queries] = {};
  float sums[warp_queries][lane_columns] = {};
#pragma unroll
  for (int q = 0; q < warp_queries; ++q) peaks[q] = -infinity();

  wait_for_previous_step();
  const SeenKeys seen(p, run);
  const KeyRange range = seen.by_any(p, run.first_query, block_queries);
  load_rows<block_queries, Config::head_size, Config::head_size>(
      query_rows, run.matrix<Config::Input>(p.q), p.q.row_stride, run.first_query, p.queries);
  for (int first = range.begin; first < range.end; first += warp_size) {
    __syncthreads();
    load_rows<warp_size, Config::head_size, tile_row>(
        key_rows, run.matrix<Config::Input, Config::key_group>(p.k), p.k.row_stride, first,
        range.end);
    load_rows<warp_size, Config::value_head_size, Config::value_head_size>(
        value_rows, run.matrix<Config::Input, Config::value_group>(p.v), p.v.row_stride, first,
        range.end);
    __syncthreads();

    float weights[warp_queries] = {};
#pragma unroll 8
    for (int d = 0; d < Config::head_size; ++d) {
      const float key = key_rows[lane * tile_row + d];
#pragma unroll
      for (int q = 0; q < warp_queries; ++q)
        weights[q] += query_rows[(warp_row + q) * Config::head_size + d] * key;
    }
#pragma unroll
    for (int q = 0; q < warp_queries; ++q) {
      const int query = min(run.first_query + warp_row + q, p.queries - 1);
      const float score = score_of(weights[q], p, run, seen, query, first + lane);
      const float peak = fmaxf(peaks[q], reduce_lanes<warp_size>(score, Larger()));
      const float decay = expf(peaks[q] - shift_for(peak));
      peaks[q] = peak;
      weights[q] = expf(score - shift_for(peak));
      totals[q] = totals[q] * decay + weights[q];
#pragma unroll
      for (int i = 0; i < lane_columns; ++i) sums[q][i] *= decay;
    }
#pragma unroll 4
    for (int key = 0; key < warp_size; ++key) {
#pragma unroll
      for (int q = 0; q < warp_queries; ++q) {
        const float weight = __shfl_sync(all_lanes, weights[q], key);
#pragma unroll
        for (int i = 0; i < lane_columns; ++i) {
          const int column = min(i * warp_size + lane, Config::value_head_size - 1);
          sums[q][i] += weight * value_rows[key * Config::value_head_size + column];
        }
      }
    }
  }

#pragma unroll
  for (int q = 0; q < warp_queries; ++q) {
    const Normaliser normalise(reduce_lanes<warp_size>(totals[q], Sum()), p.keys);
    const int query = run.first_query + warp_row + q;
#pragma unroll
    for (int i = 0; i < lane_columns; ++i) {
      const int column = i * warp_size + lane;
      if (query >= p.queries || column >= Config::value_head_size) continue;
      write_result(run.matrix<Config::Output>(p.output) + query * p.output.row_stride, column,
                   normalise(sums[q][i]), p, run);
    }
  }
}
