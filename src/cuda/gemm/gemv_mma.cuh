// A linear layer in 16 bits for a few rows, as in decoding, where reading the weights is all the
// work. Weights are [filter][channel], and go from global memory straight to the tensor cores, as
// their left side. A block makes 16 filters of 8 or 16 rows, and its warps take turns along K.
//
// Config: Input, warps, row_blocks.
#include "cuda/gemm/ampere.cuh"
#include "cuda/gemm/hopper.cuh"

constexpr int tile_filters = 16;
constexpr int tile_rows = 8 * Config::row_blocks;
// A lane loads eight neighbours along K. Their order is free, as long as both sides agree.
constexpr int k_block = 32;
constexpr int blocks_in_flight = 4;
constexpr int k_step = Config::warps * blocks_in_flight * k_block;

/// A lane's share of one round along K, for `Count` lines that are 8 apart.
template <int Count>
struct Pieces {
  INLINE Pieces(const Config::Input* const (&lines)[Count], int k, int k_size) {
#pragma unroll
    for (int block = 0; block < blocks_in_flight; ++block) {
      const int start = k + block * k_block;
#pragma unroll
      for (int i = 0; i < Count; ++i)
        of[block][i] = load_or_zero<8>(lines[i] + start, start < k_size);
    }
  }

  Packed<Config::Input, 8> of[blocks_in_flight][Count];
};

INLINE void multiply(float (&sums)[Config::row_blocks][4], const Pieces<2>& weights,
                     const Pieces<Config::row_blocks>& input) {
#pragma unroll
  for (int block = 0; block < blocks_in_flight; ++block) {
    const auto& [upper, lower] = weights.of[block];
#pragma unroll
    for (int pair = 0; pair < 4; pair += 2) {
      const u32 a[] = {upper.pairs[pair], lower.pairs[pair], upper.pairs[pair + 1],
                       lower.pairs[pair + 1]};
#pragma unroll
      for (int i = 0; i < Config::row_blocks; ++i) {
        mma_sync(sums[i], a, input.of[block][i].pairs + pair);
      }
    }
  }
}

extern "C" __global__ void __launch_bounds__(Config::warps* warp_size)
    gemv_mma(const __grid_constant__ ConvParams p, const __grid_constant__ Epilogue epilogue) {
  __shared__ float of_warp[Config::warps][tile_rows][tile_filters + 4];
  const u32 tiles_down = ceil_div(p.rows, tile_rows);
  const int first_row = blockIdx.x % tiles_down * tile_rows;
  const int first_filter = blockIdx.x / tiles_down * tile_filters;
  const int warp = threadIdx.x / warp_size;
  const int line = threadIdx.x % warp_size / 4;
  const Config::Input* filters[2];
  const Config::Input* rows[Config::row_blocks];
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    const i64 filter = min(first_filter + 8 * i + line, p.filters - 1);
    filters[i] = static_cast<const Config::Input*>(p.weights) + filter * p.channels;
  }
#pragma unroll
  for (int i = 0; i < Config::row_blocks; ++i) {
    const int row = min(first_row + 8 * i + line, p.rows - 1);
    rows[i] = static_cast<const Config::Input*>(p.input) + row * p.input_strides[2];
  }

  // Weights do not depend on the step before, so they are on their way while it still runs.
  const int first_k = warp * blocks_in_flight * k_block + threadIdx.x % 4 * 8;
  Pieces<2> weights(filters, first_k, p.channels);
  const ConcurrentGroupMember member(p.follows_in_group);
  float sums[Config::row_blocks][4] = {};
  for (int start = 0; start < p.channels; start += k_step) {
    const Pieces<Config::row_blocks> input(rows, start + first_k, p.channels);
    const Pieces<2> next(filters, start + first_k + k_step, p.channels);
    multiply(sums, weights, input);
    weights = next;
  }
#if __CUDA_ARCH__ >= 900
  if (threadIdx.x == 0) prefetch_next_weights(p);
#endif

#pragma unroll
  for (int i = 0; i < 4 * Config::row_blocks; ++i) {
    of_warp[warp][i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2][i % 4 / 2 * 8 + line] =
        sums[i / 4][i % 4];
  }
  __syncthreads();
  for (int result = threadIdx.x; result < tile_rows * tile_filters; result += blockDim.x) {
    const int row = result / tile_filters;
    const int filter = result % tile_filters;
    if (first_row + row >= p.rows || first_filter + filter >= p.filters) continue;
    float sum[] = {0};
#pragma unroll
    for (int other = 0; other < Config::warps; ++other) sum[0] += of_warp[other][row][filter];
    epilogue.finish(sum, first_row + row, first_filter + filter);
  }
}
