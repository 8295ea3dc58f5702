// The paired GEMM. Three terms cost it two multiply-adds and two additions, which a core with
// two ports for each does in one cycle, where three multiply-adds take one and a half.
#include "cpu/microkernels/destination.h"
#include "cpu/microkernels/entry_points.h"
#include "cpu/microkernels/fold.h"
#include "cpu/microkernels/tiling.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

template <int Rows, int Vectors>
class PairedTile {
 public:
  INGOT_INLINE PairedTile(const PairedJob& job, int64_t first_row)
      : job_(job),
        first_row_(first_row),
        last_count_(job.product.columns - (Vectors - 1) * lanes) {}

  INGOT_INLINE void start() {
    const Destination& to = job_.product.destination;
    if (job_.product.resumes) {
      for_each_sum([&](Vec& sum, int64_t row, int64_t column, int64_t count) {
        sum = load(to.output + row * to.output_stride + column, count);
      });
      return;
    }
    for_each_sum([&](Vec& sum, int64_t row, int64_t column, int64_t /*count*/) {
      sum = -job_.rows.excess[row] - load(job_.columns.excess + column);
    });
  }

  INGOT_INLINE void accumulate(Prefetcher& prefetcher) {
    const GemmJob& product = job_.product;
    const float* rows[Rows];
    INGOT_UNROLL
    for (int r = 0; r < Rows; ++r) rows[r] = product.runs[first_row_ + r];
    const float* panel = product.panel;
    const int64_t end = product.offset + product.k_size;
    int64_t k = product.offset;
    for (; k + 3 <= end; k += 3, panel += 3 * width) {
      prefetcher.advance();
      add_pair(rows, k, panel);
      add_single(rows, k + 2, panel + 2 * width);
    }
    for (; k < end; ++k, panel += width) add_single(rows, k, panel);
  }

  INGOT_INLINE void finish() {
    const Destination to = job_.product.destination;  // Copies, which the stores cannot alias.
    const float* row_scales = job_.rows.scales;
    const float* column_scales = job_.columns.scales;
    if (!job_.finishes) {
      for_each_sum([&](Vec& sum, int64_t row, int64_t column, int64_t count) {
        store(to.output + row * to.output_stride + column, sum, count);
      });
      return;
    }
    for_each_sum([&](Vec& sum, int64_t row, int64_t column, int64_t count) {
      const Vec scaled = sum * load(column_scales + column);
      deliver(to, row, column, multiply_add(scaled, row_scales[row], bias_at(to, column, count)),
              count);
    });
  }

 private:
  static constexpr int64_t width = Vectors * lanes;

  template <class Body>
  INGOT_INLINE void for_each_sum(const Body& body) {
    INGOT_UNROLL
    for (int r = 0; r < Rows; ++r) {
      INGOT_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        body(sums_[r][v], first_row_ + r, v * lanes, v + 1 < Vectors ? lanes : last_count_);
      }
    }
  }

  INGOT_INLINE void add_pair(const float* const (&rows)[Rows], int64_t k, const float* panel) {
    INGOT_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const Vec first = splat(rows[r][k]);
      const Vec second = splat(rows[r][k + 1]);
      INGOT_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        const float* weights = panel + v * lanes;
        sums_[r][v] =
            multiply_add(first + load(weights + width), second + load(weights), sums_[r][v]);
      }
    }
  }

  INGOT_INLINE void add_single(const float* const (&rows)[Rows], int64_t k, const float* panel) {
    INGOT_UNROLL
    for (int r = 0; r < Rows; ++r) {
      INGOT_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        sums_[r][v] = multiply_add(load(panel + v * lanes), rows[r][k], sums_[r][v]);
      }
    }
  }

  const PairedJob& job_;
  int64_t first_row_;
  int64_t last_count_;
  Vec sums_[Rows][Vectors];
};

/// A power of two near the root mean square of a row that is padded with zeros. It is 0 for a row
/// of zeros or subnormals, and finite even if the row is not.
float magnitude_of(const float* row, int64_t length, float sum_of_squares) {
  float size = __builtin_sqrtf(2 * sum_of_squares / static_cast<float>(length));
  if (sum_of_squares < 1e-30F || sum_of_squares > 1e30F) {
    // Squares may have left the range of FP32.
    size = fold(length, 0, larger,
                [&](int64_t start, int64_t /*count*/) { return abs(load(row + start)); })[0];
  }
  constexpr int32_t exponent_bits = 0x7F800000;
  return from_bits(bits_of(min(splat(size), splat(0x1p126F))) & exponent_bits)[0];
}

}  // namespace

void multiply_paired(const PairedJob& job) {
  Tiling<PairedTile, paired_tile_rows, paired_tile_vectors>::run(job, job.product.k_size / 3);
}

void normalise_row(const NormaliseJob& shared_job) {
  const NormaliseJob job = shared_job;  // A copy, which the stores cannot alias.
  const int64_t length = job.taps * job.k_size;
  float sum_of_squares = 0;
  for (int64_t tap = 0; tap < job.taps; ++tap) {
    const float* run = job.runs[tap * job.tap_stride];
    const int64_t offset = tap * job.k_size;
    sum_of_squares += fold(job.k_size, 0, add, [&](int64_t start, int64_t count) {
      const Vec x = load(run + start, count) * load(job.factors + offset + start, count);
      store(job.output + offset + start, x);
      return x * x;
    })[0];
  }
  const int64_t padded_length = (length + lanes - 1) / lanes * lanes;
  store(job.output + length, Vec{});
  const float scale = magnitude_of(job.output, length, sum_of_squares);
  const float inverse = scale > 0 ? 1 / scale : 0;
  *job.scale = scale;
  *job.excess = fold(padded_length, 0, add, [&](int64_t start, int64_t /*count*/) {
    const Vec x = load(job.output + start) * inverse;
    const Vec next = load(job.output + start + 1) * inverse;
    store(job.output + start, x);
    return x * next * load(job.starts_pair + start);
  })[0];
}

}  // namespace ingot::cpu::INGOT_ISA
