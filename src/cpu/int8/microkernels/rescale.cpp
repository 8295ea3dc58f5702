// The part of an 8-bit layer's epilogue that needs no interpreter.
#include "cpu/int8/microkernels/words.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

enum class Residual { none, floats, bytes };

template <Residual Kind, bool HasBounds, bool ToBytes>
class Rescaler {
 public:
  [[gnu::flatten]] static void run(const RescaleJob& shared_job) {
    const RescaleJob job = shared_job;  // A copy, which the stores cannot alias.
    int64_t first = 0;
    for (; first + 4 * lanes <= job.filters; first += 4 * lanes) run_vectors<4>(job, first, lanes);
    if (first + 2 * lanes <= job.filters) {
      run_vectors<2>(job, first, lanes);
      first += 2 * lanes;
    }
    for (; first + lanes <= job.filters; first += lanes) run_vectors<1>(job, first, lanes);
    if (first < job.filters) run_vectors<1>(job, first, job.filters - first);
  }

 private:
  /// What the rows share, for one vector of filters.
  struct Terms {
    Vec scale;
    Vec bias;
    Vec residual_scale;
    Vec low;
    Vec high;
  };

  INGOT_INLINE static Terms terms_at(const RescaleJob& job, int64_t filter, int64_t count) {
    const auto of = [&](const PerFilter& list) {
      return load(list.data + filter * list.step, count);
    };
    return {load(job.scale + filter, count), load(job.bias + filter, count),
            Kind != Residual::none ? of(job.residual_scale) : Vec{},
            HasBounds ? of(job.low) : Vec{}, HasBounds ? of(job.high) : Vec{}};
  }

  INGOT_INLINE static Vec result_at(const RescaleJob& job, const Terms& terms, int64_t row,
                                    int64_t filter, int64_t count) {
    const IntVec sums = load(job.sums + row * strip_filters + filter);
    Vec x = multiply_add(to_floats(sums), terms.scale, terms.bias);
    const int64_t place = row * job.residual_stride + filter;
    if constexpr (Kind == Residual::floats) {
      const Vec residual = load(static_cast<const float*>(job.residual) + place, count);
      x = multiply_add(residual, terms.residual_scale, x);
    } else if constexpr (Kind == Residual::bytes) {
      const IntVec residual = load_bytes(static_cast<const uint8_t*>(job.residual) + place, count);
      x = multiply_add(to_floats(residual), terms.residual_scale, x);
    }
    return HasBounds ? min(terms.high, max(terms.low, x)) : x;
  }

  template <int Vectors>
  INGOT_INLINE static void run_vectors(const RescaleJob& job, int64_t first, int64_t count) {
    Terms terms[Vectors];
    INGOT_UNROLL
    for (int v = 0; v < Vectors; ++v) terms[v] = terms_at(job, first + v * lanes, count);
    for (int64_t row = 0; row < job.rows; ++row) {
      const int64_t place = row * job.output_stride + first;
      IntVec quantized[Vectors];
      INGOT_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        const Vec x = result_at(job, terms[v], row, first + v * lanes, count);
        if constexpr (ToBytes) {
          quantized[v] = rounded(min(x, splat(255))) + (HasBounds ? job.zero_point : 0);
        } else {
          store(static_cast<float*>(job.output) + place + v * lanes, x, count);
        }
      }
      if constexpr (ToBytes && Vectors > 1) {
        store_bytes(static_cast<uint8_t*>(job.output) + place, quantized);
      } else if constexpr (ToBytes) {
        store_bytes(static_cast<uint8_t*>(job.output) + place, quantized[0], count);
      }
    }
  }
};

template <Residual Kind>
void rescale_with(const RescaleJob& job) {
  if (job.has_byte_output) {
    (job.has_bounds ? Rescaler<Kind, true, true>::run : Rescaler<Kind, false, true>::run)(job);
  } else {
    (job.has_bounds ? Rescaler<Kind, true, false>::run : Rescaler<Kind, false, false>::run)(job);
  }
}

}  // namespace

void rescale(const RescaleJob& job) {
  if (job.residual == nullptr) return rescale_with<Residual::none>(job);
  if (job.has_byte_residual) return rescale_with<Residual::bytes>(job);
  rescale_with<Residual::floats>(job);
}

}  // namespace ingot::cpu::INGOT_ISA
