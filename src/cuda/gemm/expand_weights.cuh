// Writes block-quantised weights out in full, for a GEMM with so many rows that this costs little.
// A thread takes eight of a filter's weights.
//
// Config, besides block_weights.cuh's: row_bytes and epilogue_width. The result is in the tensor
// cores' packing, or [K][filter] if row_bytes is 0.
#include "cuda/gemm/block_weights.cuh"
#include "cuda/gemm/fragments.cuh"

template <int RowBytes>
INLINE void write_swizzled_rows(const void* packed, char* expanded, u32 filters, u32 number) {
  using Weight = Config::Weight;
  constexpr int runs_in_row = RowBytes / (8 * sizeof(Weight));
  constexpr int piece_elements = 16 / sizeof(Weight);
  const u32 padded_filters = ceil_div(filters, filter_group) * filter_group;
  const u32 run = number % runs_in_row;
  const u32 row = number / runs_in_row % padded_filters;
  const u32 block = number / runs_in_row / padded_filters;
  const int filter = filter_of_row(row, Config::epilogue_width);
  const int k = (block * runs_in_row + run) * 8;
  float weights[8] = {};
  if (filter < filters && k < block_layout.depth) load_weights(packed, filter, k, weights);
  char* rows = expanded + i64(block) * padded_filters * RowBytes;
  wait_for_previous_step();
#pragma unroll
  for (int part = 0; part < 8 / piece_elements; ++part) {
    float piece[piece_elements];
#pragma unroll
    for (int i = 0; i < piece_elements; ++i) {
      piece[i] = weights[part * piece_elements + i];
      if constexpr (sizeof(Weight) == 4) piece[i] = __uint_as_float(rounded_to_tf32(piece[i]));
    }
    const u32 offset = swizzled<RowBytes>(row, run * (8 / piece_elements) + part);
    store(reinterpret_cast<Weight*>(rows + offset), piece);
  }
}

extern "C" __global__ void expand_weights(const void* packed, void* expanded, int filters,
                                          int threads) {
  const u32 number = blockIdx.x * blockDim.x + threadIdx.x;
  if (number >= threads) return;
  if constexpr (Config::row_bytes > 0) {
    write_swizzled_rows<Config::row_bytes>(packed, static_cast<char*>(expanded), filters, number);
  } else {
    const int filter = number % filters;
    const int k = number / filters * 8;
    float weights[8];
    load_weights(packed, filter, k, weights);
    auto* column = static_cast<Config::Weight*>(expanded) + filter;
    wait_for_previous_step();
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      column[i64(k + i) * filters] = Stored<Config::Weight>::narrow(weights[i]);
    }
  }
}
