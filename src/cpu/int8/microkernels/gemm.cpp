// The register-tiled GEMM of words. A tile keeps its sums for all of K.
#include "cpu/int8/microkernels/words.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

/// The rows that tiles of one size cover, and the weights that they meet.
struct Band {
  int64_t begin;
  int64_t end;
  int64_t height;
  int64_t vectors;
  const int32_t* panel;
  int32_t* sums;
};

using AddProducts = void(IntVec& sums, IntVec inputs, IntVec weights);

/// At least one, and all that any of the rows uses.
template <int Rows>
INGOT_INLINE UsedRuns runs_of_tile(const IntegerGemmJob& job, int64_t first_row) {
  const auto all = static_cast<int32_t>(job.runs);
  if (job.used_runs == nullptr || !skips_zeros) return {0, all};
  UsedRuns runs{all - 1, 1};
  INGOT_UNROLL
  for (int r = 0; r < Rows; ++r) {
    const UsedRuns own = job.used_runs[first_row + r];
    runs = {own.begin < runs.begin ? own.begin : runs.begin,
            own.end > runs.end ? own.end : runs.end};
  }
  return runs;
}

template <AddProducts add, int Rows, int Vectors>
[[gnu::noinline]] void cover(const IntegerGemmJob& job, const Band& band,
                             WeightPrefetcher& shared_prefetcher) {
  WeightPrefetcher prefetcher = shared_prefetcher;
  IntVec offsets[Vectors]{};
  for (int64_t word = 0; word < job.runs * job.words; ++word) {
    INGOT_UNROLL
    for (int v = 0; v < Vectors; ++v)
      offsets[v] += offset_for(load(band.panel + (word * Vectors + v) * lanes));
  }
  for (int64_t first = band.begin; first < band.end; first += Rows) {
    IntVec sums[Rows][Vectors];
    const uint8_t* rows[Rows];
    INGOT_UNROLL
    for (int r = 0; r < Rows; ++r) {
      rows[r] = job.rows[first + r];
      INGOT_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[r][v] = offsets[v];
    }
    const UsedRuns runs = runs_of_tile<Rows>(job, first);
    const int32_t* panel = band.panel + runs.begin * job.words * Vectors * lanes;
    int64_t run = runs.begin;
    do {
      int64_t offset = job.run_offsets[run];
      const int64_t end = offset + 4 * job.words;
      do {
        prefetcher.advance();
        IntVec weights[Vectors];
        INGOT_UNROLL
        for (int v = 0; v < Vectors; ++v) weights[v] = load(panel + v * lanes);
        INGOT_UNROLL
        for (int r = 0; r < Rows; ++r) {
          const IntVec inputs = word_in_all_lanes(rows[r] + offset);
          INGOT_UNROLL
          for (int v = 0; v < Vectors; ++v) add(sums[r][v], inputs, weights[v]);
        }
        panel += Vectors * lanes;
        offset += 4;
      } while (offset < end);
    } while (++run < runs.end);
    int32_t* const output = band.sums + first * strip_filters;
    INGOT_UNROLL
    for (int r = 0; r < Rows; ++r) {
      INGOT_UNROLL
      for (int v = 0; v < Vectors; ++v) store(output + r * strip_filters + v * lanes, sums[r][v]);
    }
  }
  shared_prefetcher = prefetcher;
}

template <AddProducts add, int Rows = tile_rows, int Vectors = tile_vectors>
INGOT_INLINE void dispatch(const IntegerGemmJob& job, const Band& band,
                           WeightPrefetcher& prefetcher) {
  if constexpr (Vectors > 1 && Rows == tile_rows) {
    if (band.vectors < Vectors) return dispatch<add, Rows, Vectors - 1>(job, band, prefetcher);
  }
  if constexpr (Rows > 1) {
    if (band.height < Rows) return dispatch<add, Rows - 1, Vectors>(job, band, prefetcher);
  }
  cover<add, Rows, Vectors>(job, band, prefetcher);
}

template <AddProducts add>
void multiply(const IntegerGemmJob& job) {
  const int64_t vectors = (job.filters + lanes - 1) / lanes;
  const int64_t panels = (vectors + tile_vectors - 1) / tile_vectors;
  const int64_t k_size = job.runs * job.words;
  // Tiles differ by at most one row, as a last tile of one or two would wait on its own sums.
  const int64_t tiles = (job.row_count + tile_rows - 1) / tile_rows;
  const int64_t height = job.row_count / tiles;
  const int64_t taller_end = job.row_count % tiles * (height + 1);
  WeightPrefetcher prefetcher(job, panels * tiles * k_size);
  for (int64_t first = 0; first < vectors; first += tile_vectors) {
    const int64_t width = smaller(tile_vectors, vectors - first);
    const int32_t* panel = job.weights + first * lanes * k_size;
    int32_t* sums = job.sums + first * lanes;
    if (taller_end > 0)
      dispatch<add>(job, {0, taller_end, height + 1, width, panel, sums}, prefetcher);
    dispatch<add>(job, {taller_end, job.row_count, height, width, panel, sums}, prefetcher);
  }
}

}  // namespace

void multiply_words(const IntegerGemmJob& job) { multiply<add_offset_products>(job); }

#if defined(INGOT_PAIRS_WORDS)
void multiply_bytes(const IntegerGemmJob& job) { multiply<add_byte_products>(job); }
#endif

}  // namespace ingot::cpu::INGOT_ISA
