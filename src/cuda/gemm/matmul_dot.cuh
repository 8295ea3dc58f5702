// Batched GEMMs as one dot product for each result, for matrices that would leave a tile empty.
//
// Config: lanes, the threads that share a dot product; splits_k; and the sizes, or -1 for those
// that vary.
#include "cuda/gemm/matmul_places.cuh"

/// Sizes that the compiler knows spare a tiny product most of its work, which is division.
INLINE MatMulParams with_known_sizes(MatMulParams p) {
  if (Config::middle_batch >= 0) p.batch[1] = Config::middle_batch;
  if (Config::inner_batch >= 0) p.batch[2] = Config::inner_batch;
  if (Config::rows >= 0) p.rows = Config::rows;
  if (Config::columns >= 0) p.columns = Config::columns;
  if (Config::k_size >= 0) p.k_size = Config::k_size;
  return p;
}

extern "C" __global__ void __launch_bounds__(256)
    matmul_dot(const __grid_constant__ MatMulParams given,
               const __grid_constant__ Epilogue epilogue) {
  const MatMulParams p = with_known_sizes(given);
  using Number = Epilogue::Sum;
  const u32 result = blockIdx.x * (blockDim.x / Config::lanes) + threadIdx.x / Config::lanes;
  const bool is_there = result < u32(p.matrices) * p.rows * p.columns;
  const Place place = Place::of_tile(p, result, 1, 1);
  const KRange range(p, Config::lanes);
  const auto* a = start_of_line<Config::Left>(p.a, place, place.row);
  const auto* b = start_of_line<Config::Right>(p.b, place, place.column);
  const int first = Config::splits_k ? range.first : 0;
  const int end = Config::splits_k ? first + range.size : p.k_size;
  wait_for_previous_step();

  // A warp either shares one result, or needs no exchange between its lanes.
  static_assert(Config::lanes == 1 || Config::lanes == warp_size);
  if (!is_there) return;
  Number sum[] = {0};
#pragma unroll 8
  for (int k = first + threadIdx.x % Config::lanes; k < end; k += Config::lanes) {
    sum[0] += Number(widen(a[k * p.a.k_stride])) * Number(widen(b[k * p.b.k_stride]));
  }
  sum[0] = reduce_lanes<Config::lanes>(sum[0], [](Number x, Number y) { return x + y; });
  if (threadIdx.x % Config::lanes == 0) {
    epilogue.finish(sum, epilogue.load_operands<1>(place), place);
  }
}
