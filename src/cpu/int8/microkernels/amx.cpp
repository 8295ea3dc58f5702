// The GEMM on Intel's AMX.
#include "cpu/int8/microkernels/words.h"

#if defined(__AMX_INT8__)

#include "cpu/microkernels/amx.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

struct Block {
  const uint8_t* inputs;
  int64_t input_stride;
  const int32_t* weights;
  int64_t weight_stride;
  int32_t* sums;
};

/// Registers 0 to 3 hold sums, 4 and 5 inputs, and 6 and 7 weights.
template <bool IsTall, bool IsWide>
void multiply_block(const Block& block, int64_t words, WeightPrefetcher& prefetcher) {
  constexpr int64_t sum_bytes = 4 * strip_filters;
  _tile_zero(0);
  if constexpr (IsWide) _tile_zero(1);
  if constexpr (IsTall) _tile_zero(2);
  if constexpr (IsTall && IsWide) _tile_zero(3);
  for (int64_t word = 0; word < words; word += side) {
    const uint8_t* inputs = block.inputs + 4 * word;
    const int32_t* weights = block.weights + word * block.weight_stride;
    _tile_loadd(4, inputs, block.input_stride);
    _tile_loadd(6, weights, 4 * block.weight_stride);
    _tile_dpbusd(0, 4, 6);
    if constexpr (IsWide) _tile_loadd(7, weights + side, 4 * block.weight_stride);
    if constexpr (IsWide) _tile_dpbusd(1, 4, 7);
    if constexpr (IsTall) _tile_loadd(5, inputs + side * block.input_stride, block.input_stride);
    if constexpr (IsTall) _tile_dpbusd(2, 5, 6);
    if constexpr (IsTall && IsWide) _tile_dpbusd(3, 5, 7);
    INGOT_UNROLL
    for (int line = 0; line < side; ++line) prefetcher.advance();
  }
  int32_t* lower = block.sums + side * strip_filters;
  _tile_stored(0, block.sums, sum_bytes);
  if constexpr (IsWide) _tile_stored(1, block.sums + side, sum_bytes);
  if constexpr (IsTall) _tile_stored(2, lower, sum_bytes);
  if constexpr (IsTall && IsWide) _tile_stored(3, lower + side, sum_bytes);
}

}  // namespace

void multiply_matrices(const IntegerGemmJob& job) {
  configure_amx();
  const int64_t width = (job.filters + side - 1) / side * side;
  const int64_t stride = job.row_count > 1 ? job.rows[1] - job.rows[0] : 0;
  const int64_t blocks = (job.row_count + 31) / 32 * ((width + 31) / 32);
  WeightPrefetcher prefetcher(job, blocks * job.words);
  for (int64_t filter = 0; filter < width; filter += 2 * side) {
    for (int64_t row = 0; row < job.row_count; row += 2 * side) {
      const Block block{job.rows[row] + job.run_offsets[0], stride, job.weights + filter, width,
                        job.sums + row * strip_filters + filter};
      const bool is_wide = filter + side < width;
      if (row + side < job.row_count) {
        (is_wide ? multiply_block<true, true> : multiply_block<true, false>)(block, job.words,
                                                                             prefetcher);
      } else {
        (is_wide ? multiply_block<false, true> : multiply_block<false, false>)(block, job.words,
                                                                               prefetcher);
      }
    }
  }
}

}  // namespace ingot::cpu::INGOT_ISA

#endif
