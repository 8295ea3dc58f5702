// A linear layer with block-quantised weights for a few rows, without tensor cores. A block makes
// 16 filters of some rows, and its warps take turns along K.
//
// Config, besides block_weights.cuh's: Input, warps, rows.
#include "cuda/gemm/block_weights.cuh"

extern "C" __global__ void __launch_bounds__(Config::warps* warp_size)
    gemv_blocks(const __grid_constant__ ConvParams p, const __grid_constant__ Epilogue epilogue) {
  constexpr int tile_filters = BlockLayout::tile_filters;
  __shared__ float of_warp[Config::warps][Config::rows][tile_filters];
  const u32 tiles_down = ceil_div(p.rows, Config::rows);
  const int first_row = blockIdx.x % tiles_down * Config::rows;
  const int first_filter = blockIdx.x / tiles_down * tile_filters;
  const int rows = min(Config::rows, p.rows - first_row);
  const int warp = threadIdx.x / warp_size;
  const int line = threadIdx.x % warp_size / 4;
  const auto* input = static_cast<const Config::Input*>(p.input) + first_row * p.input_strides[2];

  wait_for_previous_step();
  float sums[Config::rows][2] = {};
#pragma unroll 4
  for (int k = warp * 32 + threadIdx.x % 4 * 8; k < p.channels; k += Config::warps * 32) {
    float weights[2][8];
    load_weights(p.weights, first_filter + line, k, weights[0]);
    load_weights(p.weights, first_filter + line + 8, k, weights[1]);
#pragma unroll
    for (int row = 0; row < Config::rows; ++row) {
      if (row >= rows) break;
      const auto x = load<8>(input + row * p.input_strides[2] + k);
#pragma unroll
      for (int i = 0; i < 16; ++i) sums[row][i / 8] += x[i % 8] * weights[i / 8][i % 8];
    }
  }
#pragma unroll
  for (int i = 0; i < 2 * Config::rows; ++i) {
    const float sum = reduce_lanes<4>(sums[i / 2][i % 2], Sum());
    if (threadIdx.x % 4 == 0) of_warp[warp][i / 2][i % 2 * 8 + line] = sum;
  }
  __syncthreads();
  const int row = threadIdx.x / tile_filters;
  const int filter = threadIdx.x % tile_filters;
  if (row >= rows || first_filter + filter >= p.filters) return;
  float sum[] = {0};
#pragma unroll
  for (int other = 0; other < Config::warps; ++other) sum[0] += of_warp[other][row][filter];
  epilogue.finish(sum, first_row + row, first_filter + filter);
}
