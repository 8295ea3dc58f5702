// GEMMs with too few rows or columns to fill the usual register tile.
#include "cpu/microkernels/destination.h"
#include "cpu/microkernels/entry_points.h"
#include "cpu/microkernels/fold.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

/// The vectors run along K. A last tile repeats its last row, so all rows are summed alike.
template <int Columns>
class DotTile {
 public:
  static constexpr int rows = Columns == 1 ? 8 : 12 / Columns;

  INGOT_INLINE DotTile(const GemmJob& job, int64_t first_row) : job_(job), first_row_(first_row) {}

  INGOT_INLINE void accumulate() {
    const float* weights = job_.panel;
    for (int64_t tap = 0; tap < job_.taps; ++tap) {
      const float* runs[rows];
      INGOT_UNROLL
      for (int r = 0; r < rows; ++r) {
        runs[r] = job_.runs[tap * job_.tap_stride + smaller(first_row_ + r, job_.rows - 1)];
      }
      for_each_vector(job_.k_size, [&](int64_t k, int64_t count) {
        INGOT_UNROLL
        for (int r = 0; r < rows; ++r) {
          const Vec x = load(runs[r] + k, count);
          INGOT_UNROLL
          for (int c = 0; c < Columns; ++c) {
            sums_[r][c] = multiply_add(x, load(weights + c * lanes), sums_[r][c]);
          }
        }
        weights += Columns * lanes;
      });
    }
  }

  INGOT_INLINE void finish() {
    const Destination to = job_.destination;  // A copy, which the stores cannot alias.
    INGOT_UNROLL
    for (int r = 0; r < rows; ++r) {
      if (first_row_ + r >= job_.rows) return;
      Vec totals{};
      INGOT_UNROLL
      for (int c = 0; c < Columns; ++c) {
        totals = lane_numbers == c ? across_lanes(sums_[r][c], add) : totals;
      }
      deliver(to, first_row_ + r, 0, totals + bias_at(to, 0, Columns), Columns);
    }
  }

 private:
  const GemmJob& job_;
  int64_t first_row_;
  Vec sums_[rows][Columns] = {};
};

template <int Columns>
[[gnu::flatten]] void cover_with_dots(const GemmJob& job) {
  for (int64_t row = 0; row < job.rows; row += DotTile<Columns>::rows) {
    DotTile<Columns> tile(job, row);
    tile.accumulate();
    tile.finish();
  }
}

/// The last of the vectors may be partial.
template <int Vectors = one_row_vectors>
void gemv_strip(const GemvJob& job, int64_t first_column, int64_t columns) {
  if constexpr (Vectors > 1) {
    if (columns <= (Vectors - 1) * lanes)
      return gemv_strip<Vectors - 1>(job, first_column, columns);
  }
  const auto count_of = [&](int v) { return v + 1 < Vectors ? lanes : columns - v * lanes; };
  Vec sums[Vectors] = {};
  const float* line = job.matrix + first_column;
  for (int64_t k = 0; k < job.k_size; ++k, line += job.matrix_stride) {
    INGOT_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      sums[v] = multiply_add(load(line + v * lanes, count_of(v)), job.row[k], sums[v]);
    }
  }
  INGOT_UNROLL
  for (int v = 0; v < Vectors; ++v) {
    store(job.output + first_column + v * lanes, sums[v], count_of(v));
  }
}

/// Lane i of the result is the sum of the lanes of `sums[i]`.
INGOT_INLINE Vec totals_of(Vec (&sums)[lanes]) {
  INGOT_UNROLL
  for (int count = lanes / 2; count > 0; count /= 2) {
    INGOT_UNROLL
    for (int i = 0; i < count; ++i) {
      sums[i] = zip_low(sums[i], sums[i + count]) + zip_high(sums[i], sums[i + count]);
    }
  }
  return sums[0];
}

}  // namespace

void gemv(const GemvJob& job) {
  constexpr int64_t strip = one_row_vectors * lanes;
  for (int64_t first = 0; first < job.columns; first += strip) {
    gemv_strip(job, first, smaller(strip, job.columns - first));
  }
}

[[gnu::flatten]] void gemv_transposed(const GemvJob& shared_job) {
  const GemvJob job = shared_job;  // A copy, which the stores cannot alias.
  for_each_vector(job.columns, [&](int64_t column, int64_t lines) {
    Vec sums[lanes] = {};
    const float* first = job.matrix + column * job.matrix_stride;
    for_each_vector(job.k_size, [&](int64_t k, int64_t count) {
      const Vec x = load(job.row + k, count);
      INGOT_UNROLL
      for (int i = 0; i < lanes; ++i) {
        if (i >= lines) break;
        sums[i] = multiply_add(load(first + i * job.matrix_stride + k, count), x, sums[i]);
      }
    });
    store(job.output + column, totals_of(sums), lines);
  });
}

void multiply_by_dots(const GemmJob& job) {
  static_assert(most_dot_columns == 4 && most_dot_columns <= lanes);
  switch (job.columns) {
    case 1: return cover_with_dots<1>(job);
    case 2: return cover_with_dots<2>(job);
    case 3: return cover_with_dots<3>(job);
    default: return cover_with_dots<4>(job);
  }
}

void multiply_one_row(const GemmJob& job) {
  constexpr int64_t panel_width = tile_vectors * lanes;
  const float* row = job.runs[0] + job.offset;
  const Destination to = job.destination;
  Vec sums[one_row_vectors];
  INGOT_UNROLL
  for (int v = 0; v < one_row_vectors; ++v) sums[v] = bias_at(to, v * lanes, lanes);
  for (int64_t k = 0; k < job.k_size; ++k) {
    INGOT_UNROLL
    for (int v = 0; v < one_row_vectors; ++v) {
      const float* weights = job.panel + (v / tile_vectors * job.k_size + k) * panel_width;
      sums[v] = multiply_add(load(weights + v % tile_vectors * lanes), row[k], sums[v]);
    }
  }
  INGOT_UNROLL
  for (int v = 0; v < one_row_vectors; ++v) deliver(to, 0, v * lanes, sums[v], lanes);
}

}  // namespace ingot::cpu::INGOT_ISA
