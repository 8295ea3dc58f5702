// The BF16 GEMM on Intel's AMX.
#include "cpu/microkernels/amx.h"
#include "cpu/bf16/microkernels/pairs.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

constexpr int64_t part_elements = amx_block * amx_block;
constexpr int64_t line_elements = 32;

template <bool HasPairs>
void gather(const GatherJob job) {
  for (int64_t row = 0; row < job.rows; ++row) {
    uint16_t* to = job.output + row * amx_block;
    for (int64_t tap = 0; tap < job.taps; ++tap) {
      const float* from = job.runs[tap * job.tap_stride + row];
      for (int64_t done = 0; done < job.run; done += amx_block, to += part_elements) {
        const int64_t count = smaller(job.run - done, amx_block);
        store(reinterpret_cast<float*>(to),
              HasPairs ? load(from + done / 2, count / 2) : load_as_pairs(from + done, count));
      }
    }
  }
}

/// Asks for an even share of the upcoming weights with each part of K.
INGOT_INLINE void prefetch_weights(const AmxGemmJob& job, int64_t part, int64_t share) {
  const int64_t end = smaller((part + 1) * share, job.upcoming_count);
  for (int64_t i = part * share; i < end; i += line_elements) {
    __builtin_prefetch(job.upcoming + i, 0, 2);
  }
}

int64_t share_of_each_part(const AmxGemmJob& job) {
  return (job.upcoming_count + job.parts - 1) / job.parts;
}

using BlockSums = float[amx_block][amx_block];

INGOT_INLINE void deliver_block(const AmxGemmJob& job, BlockSums& sums) {
  Destination to = job.destination;  // A copy, which the stores cannot alias.
  const int64_t rows = job.rows;
  if (job.activation != Activation::none) {
    for_each_vector(job.columns, [&](int64_t column, int64_t count) {
      const Vec bias = bias_at(to, column, count);
      for (int64_t row = 0; row < rows; ++row) {
        store(&sums[row][column], load(&sums[row][column]) + bias);
      }
    });
    activate(job.activation, &sums[0][0], amx_block, rows, job.columns);
    to.bias = nullptr;
  }
  for_each_vector(job.columns, [&](int64_t column, int64_t count) __attribute__((always_inline)) {
    const Vec bias = bias_at(to, column, count);
    for (int64_t row = 0; row < rows; ++row) {
      deliver(to, row, column, load(&sums[row][column]) + bias, count);
    }
  });
}

/// Registers 0 to 3 hold sums, 4 and 5 inputs, and 6 and 7 weights.
template <bool IsTall>
INGOT_INLINE void multiply_matrices(const AmxGemmJob& job, BlockSums& sums) {
  constexpr int64_t row_bytes = 2 * amx_block;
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
      _tile_stream_loadd(5, inputs + side * amx_block, row_bytes);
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

}  // namespace

void gather_block(const GatherJob& job) { (job.has_pairs ? gather<true> : gather<false>)(job); }

void prepare_amx() { configure_amx(); }

void multiply_on_amx(const AmxGemmJob& job) {
  alignas(64) BlockSums sums;
  prefetch_destination(job.destination, 0, job.rows, job.columns);
  (job.rows > side ? multiply_matrices<true> : multiply_matrices<false>)(job, sums);
  asm volatile("" : : "r"(sums) : "memory");  // GCC does not know that the tile stores write.
  deliver_block(job, sums);
}

}  // namespace ingot::cpu::INGOT_ISA
