#include "cpu/bf16/bfloat_kernels.h"
#include "cpu/microkernels/amx.h"
#include "cpu/microkernels/destination.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

constexpr int64_t part_elements = bfloat_block * bfloat_block;
constexpr int64_t line_elements = 32;

void narrow(const NarrowJob& job) {
  for (int64_t row = 0; row < job.rows; ++row) {
    uint16_t* to = job.output + row * bfloat_block;
    for (int64_t tap = 0; tap < job.taps; ++tap) {
      const float* from = job.runs[tap * job.tap_stride + row];
      for (int64_t left = job.run; left > 0; left -= bfloat_block) {
        const Vec low = load(from, smaller(left, lanes));
        const Vec high = left > lanes ? load(from + lanes, smaller(left - lanes, lanes)) : Vec{};
        _mm512_store_si512(to, __builtin_bit_cast(__m512i, _mm512_cvtne2ps_pbh(high, low)));
        from += smaller(left, bfloat_block);
        to += part_elements;
      }
    }
  }
}

/// Asks for an even share of the upcoming weights with each part of K.
INGOT_INLINE void prefetch_weights(const BfloatGemmJob& job, int64_t part, int64_t share) {
  const int64_t end = smaller((part + 1) * share, job.upcoming_count);
  for (int64_t i = part * share; i < end; i += line_elements) {
    __builtin_prefetch(job.upcoming + i, 0, 2);
  }
}

int64_t share_of_each_part(const BfloatGemmJob& job) {
  return (job.upcoming_count + job.parts - 1) / job.parts;
}

INGOT_INLINE void prefetch_destination(const BfloatGemmJob& job) {
  const Destination& to = job.destination;
  for (int64_t row = 0; row < job.rows; ++row) {
    for (int64_t column = 0; column < job.columns; column += lanes) {
      __builtin_prefetch(to.output + row * to.output_stride + column, 1);
      if (to.residual != nullptr)
        __builtin_prefetch(to.residual + row * to.residual_stride + column);
    }
  }
}

using BlockSums = float[bfloat_block][bfloat_block];

INGOT_INLINE void deliver_block(const BfloatGemmJob& job, const BlockSums& sums) {
  const Destination to = job.destination;  // A copy, which the stores cannot alias.
  const int64_t rows = job.rows;
  for_each_vector(job.columns, [&](int64_t column, int64_t count) __attribute__((always_inline)) {
    const Vec bias = bias_at(to, column, count);
    for (int64_t row = 0; row < rows; ++row) {
      deliver(to, row, column, load(&sums[row][column]) + bias, count);
    }
  });
}

/// Registers 0 to 3 hold sums, 4 and 5 inputs, and 6 and 7 weights.
template <bool IsTall>
INGOT_INLINE void multiply_matrices(const BfloatGemmJob& job, BlockSums& sums) {
  constexpr int64_t row_bytes = 2 * bfloat_block;
  const int64_t share = share_of_each_part(job);
  _tile_zero(0);
  _tile_zero(1);
  if constexpr (IsTall) _tile_zero(2);
  if constexpr (IsTall) _tile_zero(3);
  for (int64_t part = 0; part < job.parts; ++part) {
    const uint16_t* inputs = job.input + part * part_elements;
    const uint16_t* weights = job.panel + part * part_elements;
    _tile_stream_loadd(4, inputs, row_bytes);
    _tile_loadd(6, weights, 2 * row_bytes);
    _tile_dpbf16ps(0, 4, 6);
    _tile_loadd(7, weights + 2 * side, 2 * row_bytes);
    _tile_dpbf16ps(1, 4, 7);
    if constexpr (IsTall) {
      _tile_stream_loadd(5, inputs + side * bfloat_block, row_bytes);
      _tile_dpbf16ps(2, 5, 6);
      _tile_dpbf16ps(3, 5, 7);
    }
    prefetch_weights(job, part, share);
    // The inputs pass the first-level cache by, and the weights are asked into it two parts ahead.
    INGOT_UNROLL
    for (int64_t i = 0; i < part_elements; i += line_elements) {
      __builtin_prefetch(weights + 2 * part_elements + i);
    }
  }
  _tile_stored(0, &sums[0][0], sizeof(sums[0]));
  _tile_stored(1, &sums[0][side], sizeof(sums[0]));
  if constexpr (IsTall) _tile_stored(2, &sums[side][0], sizeof(sums[0]));
  if constexpr (IsTall) _tile_stored(3, &sums[side][side], sizeof(sums[0]));
}

void multiply_on_amx(const BfloatGemmJob& job) {
  alignas(64) BlockSums sums;
  prefetch_destination(job);
  (job.rows > side ? multiply_matrices<true> : multiply_matrices<false>)(job, sums);
  asm volatile("" : : "r"(sums) : "memory");  // GCC does not know that the tile stores write.
  deliver_block(job, sums);
}

INGOT_INLINE void add_products(Vec& sums, Vec inputs, Vec weights) {
  asm("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(inputs), "v"(weights));
}

/// Pairs are moved as the bits of floats.
INGOT_INLINE Vec pair_in_all_lanes(const uint16_t* from) {
  int32_t pair = 0;
  __builtin_memcpy(&pair, from, sizeof(pair));
  return from_bits(pair + IntVec{});
}

template <int Rows>
void multiply_rows(const BfloatGemmJob& job, int64_t first_row, BlockSums& sums) {
  const int64_t share = first_row == 0 ? share_of_each_part(job) : 0;
  Vec tile[Rows][2] = {};
  for (int64_t part = 0; part < job.parts; ++part) {
    const uint16_t* inputs = job.input + part * part_elements + first_row * bfloat_block;
    const uint16_t* weights = job.panel + part * part_elements;
    for (int64_t k = 0; k < bfloat_block; k += 2, weights += 2 * bfloat_block) {
      const Vec left = _mm512_load_ps(weights);
      const Vec right = _mm512_load_ps(weights + 2 * lanes);
      INGOT_UNROLL
      for (int r = 0; r < Rows; ++r) {
        const Vec pair = pair_in_all_lanes(inputs + r * bfloat_block + k);
        add_products(tile[r][0], pair, left);
        add_products(tile[r][1], pair, right);
      }
    }
    prefetch_weights(job, part, share);
  }
  INGOT_UNROLL
  for (int r = 0; r < Rows; ++r) {
    store(&sums[first_row + r][0], tile[r][0]);
    store(&sums[first_row + r][lanes], tile[r][1]);
  }
}

void multiply_on_vectors(const BfloatGemmJob& job) {
  constexpr int tall = 8;
  alignas(64) BlockSums sums;
  prefetch_destination(job);
  int64_t row = 0;
  for (; row + 1 < job.rows; row += tall) multiply_rows<tall>(job, row, sums);
  if (row < job.rows) multiply_rows<1>(job, row, sums);
  deliver_block(job, sums);
}

}  // namespace

constinit const BfloatKernels vector_kernels{narrow, [] {}, multiply_on_vectors};
constinit const BfloatKernels matrix_kernels{narrow, configure_amx, multiply_on_amx};

}  // namespace ingot::cpu::INGOT_ISA
