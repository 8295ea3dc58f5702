// The GEMM on Intel's AMX.
#include "cpu/int8/microkernels/words.h"

#if defined(__AMX_INT8__)

#include "cpu/microkernels/amx.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

/// Two matrices of inputs, each given by its first row, times two of weights.
struct Block {
  int64_t upper;
  int64_t lower;
  int64_t filter;
};

/// The first row from `row` on that the matrix which starts there does not hold.
int64_t end_of_matrix(const IntegerGemmJob& job, int64_t row) {
  const int64_t limit = smaller(row + side, job.row_count);
  int64_t end = row + 1;
  while (end < limit && job.rows[end] - job.rows[end - 1] == job.row_stride) ++end;
  return end;
}

/// Registers 0 to 3 hold sums, 4 and 5 inputs, and 6 and 7 weights.
template <bool IsTall, bool IsWide>
void multiply_block(const IntegerGemmJob& job, const Block& block, int64_t width,
                    WeightPrefetcher& prefetcher) {
  constexpr int64_t sum_bytes = 4 * strip_filters;
  _tile_zero(0);
  if constexpr (IsWide) _tile_zero(1);
  if constexpr (IsTall) _tile_zero(2);
  if constexpr (IsTall && IsWide) _tile_zero(3);
  const int64_t stride = job.row_stride;
  const int32_t* weights = job.weights + block.filter;
  for (int64_t run = 0; run < job.runs; ++run) {
    const uint8_t* upper = job.rows[block.upper] + job.run_offsets[run];
    const uint8_t* lower = job.rows[IsTall ? block.lower : block.upper] + job.run_offsets[run];
    for (int64_t word = 0; word < job.words; word += side, weights += side * width) {
      _tile_loadd(4, upper + 4 * word, stride);
      _tile_loadd(6, weights, 4 * width);
      _tile_dpbusd(0, 4, 6);
      if constexpr (IsWide) _tile_loadd(7, weights + side, 4 * width);
      if constexpr (IsWide) _tile_dpbusd(1, 4, 7);
      if constexpr (IsTall) _tile_loadd(5, lower + 4 * word, stride);
      if constexpr (IsTall) _tile_dpbusd(2, 5, 6);
      if constexpr (IsTall && IsWide) _tile_dpbusd(3, 5, 7);
      INGOT_UNROLL
      for (int line = 0; line < side; ++line) prefetcher.advance();
    }
  }
  // Each matrix overwrites the surplus rows of the one before.
  int32_t* sums = job.sums + block.upper * strip_filters + block.filter;
  _tile_stored(0, sums, sum_bytes);
  if constexpr (IsWide) _tile_stored(1, sums + side, sum_bytes);
  sums = job.sums + block.lower * strip_filters + block.filter;
  if constexpr (IsTall) _tile_stored(2, sums, sum_bytes);
  if constexpr (IsTall && IsWide) _tile_stored(3, sums + side, sum_bytes);
}

}  // namespace

void multiply_matrices(const IntegerGemmJob& job) {
  configure_amx();
  const int64_t width = (job.filters + side - 1) / side * side;
  const int64_t blocks = (job.row_count + 31) / 32 * ((width + 31) / 32);
  WeightPrefetcher prefetcher(job, blocks * job.runs * job.words);
  for (int64_t filter = 0; filter < width; filter += 2 * side) {
    const bool is_wide = filter + side < width;
    for (int64_t row = 0; row < job.row_count;) {
      const Block block{row, end_of_matrix(job, row), filter};
      const bool is_tall = block.lower < job.row_count;
      const auto tall = is_wide ? multiply_block<true, true> : multiply_block<true, false>;
      const auto flat = is_wide ? multiply_block<false, true> : multiply_block<false, false>;
      (is_tall ? tall : flat)(job, block, width, prefetcher);
      row = is_tall ? end_of_matrix(job, block.lower) : block.lower;
    }
  }
}

}  // namespace ingot::cpu::INGOT_ISA

#endif
