// Batched GEMMs as one dot product for each result, for matrices that would leave a tile empty.
//
// Config: lanes, the threads that share a dot product.
#include "cuda/gemm/matmul_places.cuh"

extern "C" __global__ void __launch_bounds__(256)
    matmul_dot(const __grid_constant__ MatMulParams p, const __grid_constant__ Epilogue epilogue) {
  using Number = Epilogue::Sum;
  const u32 result = blockIdx.x * (blockDim.x / Config::lanes) + threadIdx.x / Config::lanes;
  const bool is_there = result < u32(p.matrices) * p.rows * p.columns;
  const Place place = Place::of_tile(p, result, 1, 1);
  const KRange range(p, Config::lanes);
  const auto* a = start_of_line<Config::Left>(p.a, place, place.row);
  const auto* b = start_of_line<Config::Right>(p.b, place, place.column);
  const int end = is_there ? range.first + range.size : 0;
  wait_for_previous_step();

  Number sum[] = {0};
#pragma unroll 8
  for (int k = range.first + threadIdx.x % Config::lanes; k < end; k += Config::lanes) {
    sum[0] += Number(widen(a[k * p.a.k_stride])) * Number(widen(b[k * p.b.k_stride]));
  }
  sum[0] = reduce_lanes<Config::lanes>(sum[0], [](Number x, Number y) { return x + y; });
  if (is_there && threadIdx.x % Config::lanes == 0) {
    epilogue.finish(sum, epilogue.load_operands<1>(place), place);
  }
}
