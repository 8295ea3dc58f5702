// The second half of split-K: adds the partial sums in a fixed order, and runs the epilogue.
//
// A block finishes 32 results. Each of its warps adds up some of the parts.
//
// Config: warps.
#include "cuda/gemm/matmul_places.cuh"

extern "C" __global__ void __launch_bounds__(Config::warps* warp_size)
    matmul_reduce(const __grid_constant__ MatMulParams p, const __grid_constant__ Epilogue epilogue,
                  const PartialSums partial) {
  using Number = Epilogue::Sum;
  __shared__ Number of_warp[Config::warps][warp_size];
  const int warp = threadIdx.x / warp_size;
  const int lane = threadIdx.x % warp_size;
  const u32 results = u32(p.matrices) * p.rows * p.columns;
  const u32 result = blockIdx.x * warp_size + lane;
  const Number* parts = static_cast<const Number*>(partial.data) + min(result, results - 1);
  wait_for_previous_step();

  Number sum[] = {0};
#pragma unroll 8
  for (int split = warp; split < partial.splits; split += Config::warps) {
    sum[0] += parts[i64(split) * results];
  }
  of_warp[warp][lane] = sum[0];
  __syncthreads();
  if (warp > 0 || result >= results) return;
#pragma unroll
  for (int other = 1; other < Config::warps; ++other) sum[0] += of_warp[other][lane];
  const Place place = Place::of_tile(p, result, 1, 1);
  epilogue.finish(sum, epilogue.load_operands<1>(place), place);
}
