// Covers a GEMM's rows with register tiles.
#pragma once

#include "cpu/microkernels/destination.h"
#include "cpu/microkernels/entry_points.h"

namespace ingot::cpu::INGOT_ISA {

/// Walks over the upcoming weights at the pace that reaches their end along with the job's.
class Prefetcher {
 public:
  Prefetcher(const GemmJob& job, int64_t steps) {
    constexpr int64_t cache_line_bytes = 64;
    steps *= lines_per_advance;
    const int64_t bytes = steps > 0 ? job.upcoming_count * int64_t{sizeof(float)} : 0;
    next_ = reinterpret_cast<const char*>(bytes > 0 ? job.upcoming : job.panel);
    step_bytes_ = bytes > 0 ? smaller((bytes + steps - 1) / steps, cache_line_bytes) : 0;
  }

  INGOT_INLINE void advance() {
    INGOT_UNROLL
    for (int line = 0; line < lines_per_advance; ++line) {
      __builtin_prefetch(next_, 0, 2);
      next_ += step_bytes_;
    }
  }

 private:
  /// Enough to draw all the bandwidth that memory gives one core.
  static constexpr int lines_per_advance = lanes == 16 ? 2 : 1;

  const char* next_;
  int64_t step_bytes_;
};

INGOT_INLINE const GemmJob& product_of(const GemmJob* job) { return *job; }
INGOT_INLINE const GemmJob& product_of(const PairedJob* job) { return job->product; }

template <template <int Rows, int Vectors> class Tile, int MostRows, int MostVectors>
class Tiling {
 public:
  /// A tile advances the prefetcher `tile_steps` times.
  template <class Job>
  static void run(const Job& job, int64_t tile_steps) {
    const GemmJob& product = product_of(&job);
    if (product.rows == 0 || product.columns == 0) return;
    const int64_t tiles = (product.rows + MostRows - 1) / MostRows;
    Prefetcher prefetcher(product, tiles * tile_steps);
    // Tiles differ by at most one row, as a last tile of one or two would wait on its own sums.
    const int64_t height = product.rows / tiles;
    const int64_t taller_end = product.rows % tiles * (height + 1);
    const int64_t vectors = (product.columns + lanes - 1) / lanes;
    if (taller_end > 0) dispatch(job, {0, taller_end, height + 1, vectors}, prefetcher);
    dispatch(job, {taller_end, product.rows, height, vectors}, prefetcher);
  }

 private:
  /// Rows that tiles of one size cover.
  struct Band {
    int64_t begin;
    int64_t end;
    int64_t height;
    int64_t vectors;
  };

  template <int Rows = MostRows, int Vectors = MostVectors, class Job>
  INGOT_INLINE static void dispatch(const Job& job, const Band& band, Prefetcher& prefetcher) {
    if constexpr (Vectors > 1 && Rows == MostRows) {
      if (band.vectors < Vectors) return dispatch<Rows, Vectors - 1>(job, band, prefetcher);
    }
    if constexpr (Rows > 1) {
      if (band.height < Rows) return dispatch<Rows - 1, Vectors>(job, band, prefetcher);
    }
    cover<Rows, Vectors>(job, band.begin, band.end, prefetcher);
  }

  template <int Rows, int Vectors, class Job>
  [[gnu::noinline]] static void cover(const Job& job, int64_t begin, int64_t end,
                                      Prefetcher& shared_prefetcher) {
    const GemmJob& product = product_of(&job);
    const Destination& to = product.destination;
    Prefetcher prefetcher = shared_prefetcher;
    for (int64_t row = begin; row < end; row += Rows) {
      Tile<Rows, Vectors> tile(job, row);
      tile.start();
      prefetch_destination(to, row, Rows, Vectors * lanes);
      tile.accumulate(prefetcher);
      tile.finish();
      if (product.activation == Activation::none || to.output == nullptr) continue;
      activate(product.activation, to.output + row * to.output_stride, to.output_stride, Rows,
               product.columns);
    }
    shared_prefetcher = prefetcher;
  }
};

}  // namespace ingot::cpu::INGOT_ISA
