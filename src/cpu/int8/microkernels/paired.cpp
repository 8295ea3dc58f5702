// The GEMM of words with half the multiplications, for cores with one integer multiplier.
//
// For two neighbouring words, (a0 + w1)(a1 + w0) = a0 w0 + a1 w1 + a0 a1 + w0 w1. The last two
// terms depend on the row alone and on the filter alone, so each is summed once and taken off. All
// of it is exact: the factors fit 16 bits, and sums that wrap round unwrap again.
#include "cpu/int8/microkernels/words.h"

#if defined(INGOT_PAIRS_WORDS)
namespace ingot::cpu::INGOT_ISA {
namespace {

constexpr int band_rows = 4;
constexpr int64_t most_vectors = strip_filters / lanes;

INGOT_INLINE void add_paired_products(IntVec& sums, const IntVec (&inputs)[2], IntVec first_weights,
                                      IntVec second_weights) {
  IntVec left;
  IntVec right;
  asm("vpaddw %6, %3, %1\n\tvpaddw %5, %4, %2\n\tvpmaddwd %2, %1, %1\n\tvpaddd %1, %0, %0"
      : "+x"(sums), "=&x"(left), "=&x"(right)
      : "x"(inputs[0]), "x"(inputs[1]), "x"(first_weights), "x"(second_weights));
}

/// The negative sum of a0 a1 over a row, in all lanes.
INGOT_INLINE IntVec row_correction(const IntegerGemmJob& job, const uint8_t* row) {
  const int64_t paired_words = job.words & ~int64_t{1};
  __m256i sums{};
  for (int64_t run = 0; run < job.runs; ++run) {
    const auto* words = reinterpret_cast<const int32_t*>(row + job.run_offsets[run]);
    const auto add = [&](__m256i some) {
      sums = _mm256_add_epi32(sums, _mm256_madd_epi16(some, _mm256_srli_epi64(some, 32)));
    };
    int64_t word = 0;
    for (; word + lanes <= paired_words; word += lanes)
      add(__builtin_bit_cast(__m256i, load(words + word)));
    if (word < paired_words)
      add(_mm256_maskload_epi32(words + word, first_lanes(paired_words - word)));
  }
  sums = _mm256_add_epi32(sums, _mm256_permute2x128_si256(sums, sums, 1));
  sums = _mm256_add_epi32(_mm256_shuffle_epi32(sums, 0), _mm256_shuffle_epi32(sums, 0xAA));
  return __builtin_bit_cast(IntVec, _mm256_sub_epi32(__m256i{}, sums));
}

/// The sum of w0 w1 for one vector of a panel that is `vectors` wide.
IntVec filter_term(const IntegerGemmJob& job, const int32_t* weights, int64_t vectors) {
  const int64_t stride = vectors * lanes;
  IntVec sums{};
  for (int64_t run = 0; run < job.runs; ++run, weights += job.words * stride) {
    for (int64_t word = 0; word + 1 < job.words; word += 2) {
      add_products(sums, load(weights + word * stride), load(weights + (word + 1) * stride));
    }
  }
  return sums;
}

/// One tile. Its sums start from the corrections that `output` holds.
template <int Rows, int Vectors>
INGOT_INLINE void finish_tile(const IntegerGemmJob& job, const uint8_t* const* rows,
                              const int32_t* panel, int32_t* output, WeightPrefetcher& prefetcher) {
  IntVec sums[Rows][Vectors];
  INGOT_UNROLL
  for (int i = 0; i < Rows * Vectors; ++i) {
    sums[i / Vectors][i % Vectors] =
        load(output + i / Vectors * strip_filters + i % Vectors * lanes);
  }
  for (int64_t run = 0; run < job.runs; ++run) {
    int64_t offset = job.run_offsets[run];
    const int64_t last = offset + 4 * (job.words - 1);
    for (; offset < last; offset += 8, panel += 2 * Vectors * lanes) {
      prefetcher.advance();
      IntVec weights[2 * Vectors];
      INGOT_UNROLL
      for (int v = 0; v < 2 * Vectors; ++v) weights[v] = load(panel + v * lanes);
      INGOT_UNROLL
      for (int r = 0; r < Rows; ++r) {
        const IntVec inputs[]{word_in_all_lanes(rows[r] + offset),
                              word_in_all_lanes(rows[r] + offset + 4)};
        INGOT_UNROLL
        for (int v = 0; v < Vectors; ++v)
          add_paired_products(sums[r][v], inputs, weights[v], weights[Vectors + v]);
      }
    }
    if (offset > last) continue;
    INGOT_UNROLL
    for (int i = 0; i < Rows * Vectors; ++i) {
      add_products(sums[i / Vectors][i % Vectors], word_in_all_lanes(rows[i / Vectors] + offset),
                   load(panel + i % Vectors * lanes));
    }
    panel += Vectors * lanes;
  }
  INGOT_UNROLL
  for (int i = 0; i < Rows * Vectors; ++i) {
    store(output + i / Vectors * strip_filters + i % Vectors * lanes,
          sums[i / Vectors][i % Vectors]);
  }
}

template <int Vectors>
[[gnu::noinline]] void finish_panel(const IntegerGemmJob& job, int64_t first_vector,
                                    WeightPrefetcher& shared_prefetcher) {
  WeightPrefetcher prefetcher = shared_prefetcher;
  const int32_t* panel = job.weights + first_vector * lanes * job.runs * job.words;
  int32_t* output = job.sums + first_vector * lanes;
  int64_t row = 0;
  for (; row + band_rows <= job.row_count; row += band_rows) {
    finish_tile<band_rows, Vectors>(job, job.rows + row, panel, output + row * strip_filters,
                                    prefetcher);
  }
  for (; row < job.row_count; ++row) {
    finish_tile<1, Vectors>(job, job.rows + row, panel, output + row * strip_filters, prefetcher);
  }
  shared_prefetcher = prefetcher;
}

}  // namespace

void multiply_paired_words(const IntegerGemmJob& job) {
  static_assert(tile_vectors == 2);
  const int64_t vectors = (job.filters + lanes - 1) / lanes;
  const int64_t k_size = job.runs * job.words;
  IntVec filter_terms[most_vectors];
  for (int64_t v = 0; v < vectors; ++v) {
    const int64_t first = v - v % tile_vectors;
    const int32_t* weights = job.weights + (first * k_size + v - first) * lanes;
    filter_terms[v] = filter_term(job, weights, smaller(tile_vectors, vectors - first));
  }
  for (int64_t row = 0; row < job.row_count; ++row) {
    const IntVec correction = row_correction(job, job.rows[row]);
    for (int64_t v = 0; v < vectors; ++v)
      store(job.sums + row * strip_filters + v * lanes, correction - filter_terms[v]);
  }

  const int64_t tiles = (vectors + 1) / 2 * ((job.row_count + band_rows - 1) / band_rows);
  WeightPrefetcher prefetcher(job, tiles * ((k_size + 1) / 2));
  for (int64_t v = 0; v + 1 < vectors; v += 2) finish_panel<2>(job, v, prefetcher);
  if (vectors % 2 != 0) finish_panel<1>(job, vectors - 1, prefetcher);
}

}  // namespace ingot::cpu::INGOT_ISA
#endif
