// The register tile of a GEMM, for FP32 and for pairs of BF16 numbers.
#pragma once

#include "cpu/microkernels/tiling.h"

namespace ingot::cpu::INGOT_ISA {

/// `Products` has `in_all_lanes(input)` and `add(sums, inputs, weights)`.
template <class Products, int Rows, int Vectors>
class Tile {
 public:
  INGOT_INLINE Tile(const GemmJob& job, int64_t first_row)
      : job_(job), first_row_(first_row), last_count_(job.columns - (Vectors - 1) * lanes) {}

  INGOT_INLINE void start() {
    const Destination& to = job_.destination;
    INGOT_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const Vec bias = bias_at(to, v * lanes, count_of(v));
      INGOT_UNROLL
      for (int r = 0; r < Rows; ++r) sums_[r][v] = bias;
    }
    if (!job_.resumes) return;
    INGOT_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const float* earlier = to.output + (first_row_ + r) * to.output_stride;
      INGOT_UNROLL
      for (int v = 0; v < Vectors; ++v) sums_[r][v] = load(earlier + v * lanes, count_of(v));
    }
  }

  INGOT_INLINE void accumulate(Prefetcher& prefetcher) {
    const float* panel = job_.panel;
    const int64_t end = job_.offset + job_.k_size;
    for (int64_t tap = 0; tap < job_.taps; ++tap) {
      const float* runs[Rows];
      INGOT_UNROLL
      for (int r = 0; r < Rows; ++r) runs[r] = job_.runs[tap * job_.tap_stride + first_row_ + r];
      if (is_all_padding(runs)) {
        panel += job_.k_size * Vectors * lanes;
        continue;
      }
      for (int64_t k = job_.offset; k < end; ++k, panel += Vectors * lanes) {
        prefetcher.advance();
        Vec weights[Vectors];
        INGOT_UNROLL
        for (int v = 0; v < Vectors; ++v) weights[v] = load(panel + v * lanes);
        INGOT_UNROLL
        for (int r = 0; r < Rows; ++r) {
          const Vec x = Products::in_all_lanes(runs[r] + k);
          INGOT_UNROLL
          for (int v = 0; v < Vectors; ++v) Products::add(sums_[r][v], x, weights[v]);
        }
      }
    }
  }

  INGOT_INLINE void finish() {
    const Destination to = job_.destination;  // A copy, which the stores cannot alias.
    if (heeds_bfloat && to.bfloat_output != nullptr && job_.activation != Activation::none) {
      activate_sums();
    }
    with_residual(to, [&](const auto* first) __attribute__((always_inline)) {
      for_each_sum(first, to.residual_stride,
                   [](const auto* place, Vec& sum, int64_t count)
                       __attribute__((always_inline)) { sum += load(place, count); });
    });
    with_output(to, [&](auto* first) __attribute__((always_inline)) {
      for_each_sum(first, to.output_stride,
                   [&](auto* place, Vec sum, int64_t count) __attribute__((always_inline)) {
                     store(place, clamp(sum, to.low, to.high), count);
                   });
    });
  }

 private:
  /// Calls `visit(place, sum, count)`, with the place of each vector in a matrix.
  template <class Element, class Visit>
  INGOT_INLINE void for_each_sum(Element* matrix, int64_t stride, const Visit& visit) {
    matrix += first_row_ * stride;
    INGOT_UNROLL
    for (int r = 0; r < Rows; ++r, matrix += stride) {
      INGOT_UNROLL
      for (int v = 0; v < Vectors; ++v) visit(matrix + v * lanes, sums_[r][v], count_of(v));
    }
  }

  /// An FP32 output is activated in place instead.
  INGOT_INLINE void activate_sums() {
    alignas(64) float copy[Rows * Vectors * lanes];
    INGOT_UNROLL
    for (int i = 0; i < Rows * Vectors; ++i)
      store(copy + i * lanes, sums_[i / Vectors][i % Vectors]);
    activate(job_.activation, copy, lanes, Rows * Vectors, lanes);
    INGOT_UNROLL
    for (int i = 0; i < Rows * Vectors; ++i)
      sums_[i / Vectors][i % Vectors] = load(copy + i * lanes);
  }

  INGOT_INLINE bool is_all_padding(const float* const (&runs)[Rows]) const {
    INGOT_UNROLL
    for (const float* run : runs) {
      if (run != job_.padding) return false;
    }
    return true;
  }

  INGOT_INLINE int64_t count_of(int vector) const {
    return vector + 1 < Vectors ? lanes : last_count_;
  }

  const GemmJob& job_;
  int64_t first_row_;
  int64_t last_count_;
  Vec sums_[Rows][Vectors];
};

}  // namespace ingot::cpu::INGOT_ISA
