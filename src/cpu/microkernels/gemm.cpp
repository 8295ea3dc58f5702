// The register-tiled GEMM behind convolutions, GEMMs and attention.
#include "cpu/microkernels/destination.h"
#include "cpu/microkernels/entry_points.h"
#include "cpu/microkernels/tiling.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

template <int Rows, int Vectors>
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
          const Vec x = splat(runs[r][k]);
          INGOT_UNROLL
          for (int v = 0; v < Vectors; ++v) sums_[r][v] = multiply_add(x, weights[v], sums_[r][v]);
        }
      }
    }
  }

  INGOT_INLINE void finish() {
    const Destination to = job_.destination;  // A copy, which the stores cannot alias.
    INGOT_UNROLL
    for (int r = 0; r < Rows; ++r) {
      INGOT_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        deliver(to, first_row_ + r, v * lanes, sums_[r][v], count_of(v));
      }
    }
  }

 private:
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

}  // namespace

void multiply(const GemmJob& job) {
  Tiling<Tile, tile_rows, tile_vectors>::run(job, job.taps * job.k_size);
}

}  // namespace ingot::cpu::INGOT_ISA
