// The register-tiled product behind convolutions, matrix products and attention.
#include "cpu/kernels/destination.h"
#include "cpu/kernels/entry_points.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

constexpr int64_t cache_line_bytes = 64;

/// Walks over the upcoming weights at the pace that reaches their end along with the job's.
struct Prefetcher {
  const char* next;
  int64_t step_bytes;

  INGOT_INLINE void advance() {
    __builtin_prefetch(next, 0, 2);
    next += step_bytes;
  }
};

template <int Rows, int Vectors>
class Tile {
 public:
  INGOT_INLINE Tile(const ProductJob& job, int64_t first_row)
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
    const int64_t end = job_.offset + job_.depth;
    for (int64_t tap = 0; tap < job_.taps; ++tap) {
      const float* runs[Rows];
      INGOT_UNROLL
      for (int r = 0; r < Rows; ++r) runs[r] = job_.runs[tap * job_.tap_stride + first_row_ + r];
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
  INGOT_INLINE int64_t count_of(int vector) const {
    return vector + 1 < Vectors ? lanes : last_count_;
  }

  const ProductJob& job_;
  int64_t first_row_;
  int64_t last_count_;
  Vec sums_[Rows][Vectors];
};

template <int Rows, int Vectors>
[[gnu::noinline]] void multiply_tiles(const ProductJob& job, int64_t begin, int64_t end,
                                      Prefetcher& shared_prefetcher) {
  Prefetcher prefetcher = shared_prefetcher;
  for (int64_t row = begin; row < end; row += Rows) {
    Tile<Rows, Vectors> tile(job, row);
    tile.start();
    tile.accumulate(prefetcher);
    tile.finish();
  }
  shared_prefetcher = prefetcher;
}

/// Finds the instance for a tile's size.
template <int Rows = tile_rows, int Vectors = tile_vectors>
void multiply_rows(const ProductJob& job, int64_t height, int64_t begin, int64_t end,
                   Prefetcher& prefetcher) {
  if constexpr (Rows > 1) {
    if (height < Rows) return multiply_rows<Rows - 1, Vectors>(job, height, begin, end, prefetcher);
  }
  if constexpr (Vectors > 1) {
    if (job.columns <= (Vectors - 1) * lanes) {
      return multiply_rows<Rows, Vectors - 1>(job, height, begin, end, prefetcher);
    }
  }
  multiply_tiles<Rows, Vectors>(job, begin, end, prefetcher);
}

}  // namespace

void multiply(const ProductJob& job) {
  const int64_t tiles = (job.rows + tile_rows - 1) / tile_rows;
  const int64_t steps = tiles * job.taps * job.depth;
  Prefetcher prefetcher{reinterpret_cast<const char*>(job.panel), 0};
  if (job.upcoming_count > 0 && steps > 0) {
    const int64_t bytes = job.upcoming_count * int64_t{sizeof(float)};
    prefetcher = {reinterpret_cast<const char*>(job.upcoming),
                  smaller((bytes + steps - 1) / steps, cache_line_bytes)};
  }
  // Tiles differ by at most one row, as a last tile of one or two rows would wait on its own sums.
  const int64_t height = job.rows / tiles;
  const int64_t taller_end = job.rows % tiles * (height + 1);
  if (taller_end > 0) multiply_rows(job, height + 1, 0, taller_end, prefetcher);
  multiply_rows(job, height, taller_end, job.rows, prefetcher);
}

}  // namespace ingot::cpu::INGOT_ISA
