#include "cpu/bf16/microkernels/pairs.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

void gather_rows(const GatherJob& shared_job) {
  const GatherJob job = shared_job;  // A copy, which the stores cannot alias.
  const int64_t whole = job.run / (2 * lanes);
  const int64_t rest = job.run % (2 * lanes);
  auto* to = reinterpret_cast<float*>(job.output);
  for (int64_t row = 0; row < job.rows; ++row) {
    for (int64_t tap = 0; tap < job.taps; ++tap) {
      const float* from = job.runs[tap * job.tap_stride + row];
      for (int64_t i = 0; i < whole; ++i, from += 2 * lanes, to += lanes) {
        store(to, load_as_pairs(from, 2 * lanes));
      }
      if (rest == 0) continue;
      store(to, load_as_pairs(from, rest), (rest + 1) / 2);
      to += (rest + 1) / 2;
    }
  }
}

void pair_rows(const float* weights, int64_t rows, int64_t width, float* pairs) {
  for (int64_t row = 0; row < rows; row += 2, weights += 2 * width, pairs += width) {
    for (int64_t column = 0; column < width; column += lanes) {
      const Vec even = load(weights + column);
      const Vec odd = row + 1 < rows ? load(weights + width + column) : Vec{};
      store(pairs + column,
            __builtin_bit_cast(Vec, _mm512_cvtne2ps_pbh(zip_high(even, odd), zip_low(even, odd))));
    }
  }
}

}  // namespace

constinit const BfloatKernels bfloat_kernels{
    .gather_rows = gather_rows,
    .pair_rows = pair_rows,
    .multiply = multiply_pairs,
    .winograd_input = winograd_input,
    .winograd_output = winograd_output,
    .convolve_in_lanes = convolve_in_lanes,
    .gather_block = gather_block,
    .prepare_amx = prepare_amx,
    .multiply_on_amx = multiply_on_amx,
};

}  // namespace ingot::cpu::INGOT_ISA
