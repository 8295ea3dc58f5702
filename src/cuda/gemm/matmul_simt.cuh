// GEMMs of two stacks of computed matrices, with any strides.
//
// Config: tile, Input, Output.
#include "cuda/gemm/matmul_params.cuh"
#include "cuda/gemm/simt_gemm.cuh"

extern "C" __global__ void __launch_bounds__(threads)
    matmul_simt(const __grid_constant__ MatMulParams p) {
  const Pixel place =
      Pixel::of_row(blockIdx.x, ceil_div(p.rows, Config::tile), ceil_div(p.columns, Config::tile));
  const int first_row = place.y * Config::tile;
  const int first_column = place.x * Config::tile;
  const auto element = [&](const StackParams& stack, int row, int column) {
    const i64 offset = place.image / p.inner * stack.strides[0] +
                       place.image % p.inner * stack.strides[1] + row * stack.strides[2] +
                       column * stack.strides[3];
    return widen(static_cast<const Config::Input*>(stack.data)[offset]);
  };
  const auto read_a = [&](int i, int k) {
    const int row = first_row + row_of_load(i);
    return row < p.rows && k < p.k_size ? element(p.a, row, k) : 0.0f;
  };
  const auto read_b = [&](int k, int tile_column) {
    const int column = first_column + tile_column;
    return column < p.columns && k < p.k_size ? element(p.b, k, column) : 0.0f;
  };
  const auto write = [&](const float(&sums)[4], int tile_row, int tile_column) {
    const int row = first_row + tile_row;
    auto* output =
        static_cast<Config::Output*>(p.output) + (i64(place.image) * p.rows + row) * p.columns;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int column = first_column + tile_column + i;
      if (row < p.rows && column < p.columns)
        output[column] = Stored<Config::Output>::narrow(sums[i]);
    }
  };
  wait_for_previous_step();
  multiply_tile(p.k_size, read_a, read_b, write);
}
