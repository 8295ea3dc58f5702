// A linear layer in FP32 for a few rows, as in decoding, where reading the weights is all the work.
// Each warp takes one filter through some rows. Weights are [filter][channel].
//
// Config: warps, rows.
#include "cuda/codegen/scalar.cuh"

extern "C" __global__ void __launch_bounds__(Config::warps* warp_size)
    gemv(const __grid_constant__ ConvParams p, const __grid_constant__ Epilogue epilogue) {
  constexpr int width = 4;
  const u32 blocks_across = ceil_div(p.filters, Config::warps);
  const int filter = blockIdx.x % blocks_across * Config::warps + threadIdx.x / warp_size;
  const int first_row = blockIdx.x / blocks_across * Config::rows;
  const int lane = threadIdx.x % warp_size;
  const int rows = min(Config::rows, p.rows - first_row);
  const float* weights = static_cast<const float*>(p.weights) + i64(filter) * p.channels;
  const float* input = static_cast<const float*>(p.input) + first_row * p.input_strides[2];

  wait_for_previous_step();
  if (filter >= p.filters) return;
  float sums[Config::rows] = {};
#pragma unroll 6
  for (int k = lane * width; k < p.channels; k += warp_size * width) {
    const Packed<float, width> weight = load<width>(weights + k);
#pragma unroll
    for (int row = 0; row < Config::rows; ++row) {
      const Packed<float, width> x =
          load_or_zero<width>(input + row * p.input_strides[2] + k, row < rows);
#pragma unroll
      for (int i = 0; i < width; ++i) sums[row] += x[i] * weight[i];
    }
  }
#pragma unroll
  for (int row = 0; row < Config::rows; ++row) {
    const float sum[] = {reduce_lanes<warp_size>(sums[row], Sum())};
    if (lane == row && row < rows) epilogue.finish(sum, first_row + row, filter);
  }
}
