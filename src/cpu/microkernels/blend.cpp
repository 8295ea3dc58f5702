// Weighted sums of pixels, for resizing and sampling.
#include "cpu/microkernels/entry_points.h"
#include "cpu/microkernels/simd.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

/// A `Taps` of 0 stands for any number.
template <int Taps>
void blend_scalars(const BlendJob& shared_job) {
  const BlendJob job = shared_job;  // A copy, which the stores cannot alias.
  const int64_t count = Taps > 0 ? Taps : job.tap_count;
  for (int64_t pixel = 0; pixel < job.pixels; ++pixel) {
    const BlendTap* taps = job.taps + pixel * count;
    float sum = job.input[taps[0].index] * taps[0].weight;
    for (int64_t i = 1; i < count; ++i) sum += job.input[taps[i].index] * taps[i].weight;
    job.output[pixel * job.output_stride] = sum;
  }
}

template <int Taps, bool TakesLargest = false>
void blend_vectors(const BlendJob& shared_job) {
  const BlendJob job = shared_job;
  const int64_t tap_count = Taps > 0 ? Taps : job.tap_count;
  for (int64_t pixel = 0; pixel < job.pixels; ++pixel) {
    const BlendTap* taps = job.taps + pixel * tap_count;
    float* output = job.output + pixel * job.output_stride;
    for_each_vector(
        job.channels, [&](int64_t channel, int64_t count) __attribute__((always_inline)) {
          Vec result = job.resumes ? load(output + channel, count) : splat(job.start);
          for (int64_t i = 0; i < tap_count; ++i) {
            const Vec x = load(job.input + taps[i].index * job.channels + channel, count);
            result = TakesLargest ? max_or_nan(x * taps[i].weight, result)
                                  : multiply_add(x, taps[i].weight, result);
          }
          store(output + channel, result, count);
        });
  }
}

template <int Taps>
void add_up(const BlendJob& job) {
  const bool is_scalar = job.channels == 1 && !job.resumes && job.tap_count > 0;
  return is_scalar ? blend_scalars<Taps>(job) : blend_vectors<Taps>(job);
}

}  // namespace

void blend(const BlendJob& job) {
  if (job.takes_largest) return blend_vectors<0, true>(job);
  switch (job.tap_count) {
    case 1: return add_up<1>(job);
    case 2: return add_up<2>(job);
    case 4: return add_up<4>(job);
    default: return add_up<0>(job);
  }
}

}  // namespace ingot::cpu::INGOT_ISA
