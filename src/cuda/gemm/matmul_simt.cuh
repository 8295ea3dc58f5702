// Batched GEMMs with any strides, in true FP32.
//
// Config: tile.
#include "cuda/gemm/matmul_places.cuh"
#include "cuda/gemm/simt_gemm.cuh"

extern "C" __global__ void __launch_bounds__(threads)
    matmul_simt(const __grid_constant__ MatMulParams p, const __grid_constant__ Epilogue epilogue) {
  const Place corner = Place::of_tile(p, blockIdx.x, Config::tile, Config::tile);
  const KRange range(p, slice_k);
  const auto element = [&](const FactorParams& factor, int line, int lines, int k) {
    const auto* start = start_of_line<Config::Left>(factor, corner, line);
    return line < lines && k < range.size ? widen(start[(range.first + k) * factor.k_stride]) : 0;
  };
  const auto read_a = [&](int i, int k) {
    return element(p.a, corner.row + row_of_load(i), p.rows, k);
  };
  const auto read_b = [&](int k, int column) {
    return element(p.b, corner.column + column, p.columns, k);
  };
  const auto write = [&](const float(&sums)[4], int row, int column) {
    constexpr int width = smaller(Epilogue::sure_width, 4);
#pragma unroll
    for (int start = 0; start < 4; start += width) {
      float run[width];
#pragma unroll
      for (int i = 0; i < width; ++i) run[i] = sums[start + i];
      const Place place = corner.moved(row, column + start);
      if (place.is_inside(p)) epilogue.finish(run, epilogue.load_operands<width>(place), place);
    }
  };
  wait_for_previous_step();
  multiply_tile(range.size, read_a, read_b, write);
}
