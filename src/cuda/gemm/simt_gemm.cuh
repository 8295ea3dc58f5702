// A tiled GEMM in FP32 without tensor cores. It runs on any GPU and takes any operands.
//
// Config: tile, the rows and columns of a block's part of the result.
#pragma once

#include "cuda/codegen/scalar.cuh"

constexpr int threads = 256;
constexpr int slice_k = 16;
// A thread makes `quads` by `quads` patches of 4x4, which lie 64 apart.
constexpr int quads = Config::tile / 64;
constexpr int loads = Config::tile * slice_k / threads;

/// Neighbouring threads read A along K, and B along the columns.
INLINE int row_of_load(int load) { return load * 16 + threadIdx.x / slice_k; }

/// `read_a(load, k)` gives the element in `row_of_load(load)`, and `read_b(k, column)` one of B;
/// both give 0 beyond the edges. `write(sums, row, column)` takes four neighbouring sums. Rows and
/// columns count from the tile's corner.
template <class ReadA, class ReadB, class Write>
INLINE void multiply_tile(int k_size, ReadA read_a, ReadB read_b, Write write) {
  __shared__ __align__(16) float a_slice[slice_k][Config::tile + 4];
  __shared__ __align__(16) float b_slice[slice_k][Config::tile];
  const int b_column = threadIdx.x % Config::tile;
  const auto b_depth = [](int load) { return (load * threads + threadIdx.x) / Config::tile; };
  float next_a[loads];
  float next_b[loads];
  const auto fetch = [&](int start) {
#pragma unroll
    for (int i = 0; i < loads; ++i) {
      next_a[i] = read_a(i, start + threadIdx.x % slice_k);
      next_b[i] = read_b(start + b_depth(i), b_column);
    }
  };

  const int row = threadIdx.x / 16 * 4;
  const int column = threadIdx.x % 16 * 4;
  float sums[4 * quads][quads][4] = {};
  fetch(0);
  for (int start = 0; start < k_size; start += slice_k) {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < loads; ++i) {
      a_slice[threadIdx.x % slice_k][row_of_load(i)] = next_a[i];
      b_slice[b_depth(i)][b_column] = next_b[i];
    }
    __syncthreads();
    fetch(start + slice_k);
#pragma unroll
    for (int k = 0; k < slice_k; ++k) {
      Packed<float, 4> a[quads];
      Packed<float, 4> b[quads];
#pragma unroll
      for (int quad = 0; quad < quads; ++quad) {
        a[quad] = load<4>(&a_slice[k][quad * 64 + row]);
        b[quad] = load<4>(&b_slice[k][quad * 64 + column]);
      }
#pragma unroll
      for (int m = 0; m < 4 * quads; ++m) {
#pragma unroll
        for (int n = 0; n < 4 * quads; ++n)
          sums[m][n / 4][n % 4] += a[m / 4][m % 4] * b[n / 4][n % 4];
      }
    }
  }
#pragma unroll
  for (int m = 0; m < 4 * quads; ++m) {
#pragma unroll
    for (int quad = 0; quad < quads; ++quad) {
      write(sums[m][quad], m / 4 * 64 + row + m % 4, quad * 64 + column);
    }
  }
}
