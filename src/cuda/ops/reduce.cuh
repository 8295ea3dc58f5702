// Reduces the middle axis. threadIdx.x runs along the inner axis, `width` elements at a time, and
// threadIdx.y along the reduced one; blockDim.y is a power of two.
//
// Config: Input, Output, width, is_mean, start() and combine().
#include "cuda/codegen/scalar.cuh"

extern "C" __global__ void __launch_bounds__(512) reduce(const __grid_constant__ RowParams p) {
  using Total = Wide<Config::Input>;
  constexpr int width = Config::width;
  __shared__ Total partial[width][512];
  const u32 blocks_across = (p.inner / width + blockDim.x - 1) / blockDim.x;
  const i64 outer = blockIdx.x / blocks_across;
  const i64 inner = (i64(blockIdx.x % blocks_across) * blockDim.x + threadIdx.x) * width;
  const auto* input =
      static_cast<const Config::Input*>(p.input) + outer * p.length * p.inner + inner;
  Total totals[width];
#pragma unroll
  for (int i = 0; i < width; ++i) totals[i] = Config::start();
  wait_for_previous_step();

  if (inner < p.inner) {
#pragma unroll 4
    for (i64 position = threadIdx.y; position < p.length; position += blockDim.y) {
      const auto values = load<width>(input + position * p.inner);
#pragma unroll
      for (int i = 0; i < width; ++i) totals[i] = Config::combine(totals[i], values[i]);
    }
  }
  const int slot = threadIdx.y * blockDim.x + threadIdx.x;
  for (int distance = blockDim.y / 2; distance > 0; distance /= 2) {
    const bool is_sender = threadIdx.y >= distance && threadIdx.y < 2 * distance;
#pragma unroll
    for (int i = 0; i < width; ++i) {
      if (is_sender) partial[i][slot] = totals[i];
    }
    __syncthreads();
    if (threadIdx.y >= distance) continue;
#pragma unroll
    for (int i = 0; i < width; ++i) {
      totals[i] = Config::combine(totals[i], partial[i][slot + distance * blockDim.x]);
    }
  }
  if (threadIdx.y > 0 || inner >= p.inner) return;
#pragma unroll
  for (int i = 0; Config::is_mean && i < width; ++i) totals[i] /= Total(p.length);
  store(static_cast<Config::Output*>(p.output) + outer * p.inner + inner, totals);
}
