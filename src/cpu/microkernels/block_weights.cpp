#include "cpu/microkernels/block_weights.h"

#include "cpu/microkernels/entry_points.h"
#include "cpu/microkernels/simd.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

constexpr int64_t width = tile_vectors * lanes;

/// Reads one block after another.
template <int Bits, bool HasZeroPoints>
class BlockReader {
 public:
  static constexpr int word_codes = 32 / Bits;

  INGOT_INLINE explicit BlockReader(const float* blocks) : next_(blocks) {}

  INGOT_INLINE void start_block() {
    header_ = next_;
    next_ += (HasZeroPoints ? 2 : 1) * width;
  }
  INGOT_INLINE Vec scale(int vector) const { return load(header_ + vector * lanes); }

  /// Calls `visit(place along K, vector, weights before scaling)` for the next row of words.
  template <class Visit>
  INGOT_INLINE void read_words(const Visit& visit) {
    IntVec words[tile_vectors];
    INGOT_UNROLL
    for (int v = 0; v < tile_vectors; ++v) words[v] = bits_of(load(next_ + v * lanes));
    INGOT_UNROLL
    for (int64_t line = 0; line < width; line += line_floats) {
      __builtin_prefetch(next_ + line + floats_ahead);
    }
    next_ += width;
    INGOT_UNROLL
    for (int k = 0; k < word_codes; ++k) {
      INGOT_UNROLL
      for (int v = 0; v < tile_vectors; ++v) {
        const Vec code =
            __builtin_convertvector(words[v] << (32 - Bits * (k + 1)) >> (32 - Bits), Vec);
        visit(k, v, HasZeroPoints ? code - load(header_ + width + v * lanes) : code);
      }
    }
  }

 private:
  static constexpr int64_t line_floats = 16;
  static constexpr int64_t floats_ahead = 512;

  const float* next_;
  const float* header_ = nullptr;
};

template <class Reader>
[[gnu::flatten]] void multiply_row_with(const BlockPanel panel, const float* row, float* output,
                                        int64_t columns) {
  // With fewer than four sums in flight, each would wait on itself.
  constexpr int chains = 4 / tile_vectors;
  Reader reader(panel.blocks);
  Vec totals[tile_vectors] = {};
  for (int64_t start = 0; start < panel.k_size; start += panel.block_size) {
    reader.start_block();
    Vec sums[chains][tile_vectors] = {};
    const float* end = row + smaller(start + panel.block_size, panel.k_size);
    for (const float* x = row + start; x < end; x += Reader::word_codes) {
      reader.read_words([&](int k, int v, Vec weights) {
        sums[k % chains][v] = multiply_add(weights, x[k], sums[k % chains][v]);
      });
    }
    INGOT_UNROLL
    for (int v = 0; v < tile_vectors; ++v) {
      const Vec sum = chains > 1 ? sums[0][v] + sums[chains - 1][v] : sums[0][v];
      totals[v] = multiply_add(sum, reader.scale(v), totals[v]);
    }
  }
  INGOT_UNROLL
  for (int v = 0; v < tile_vectors; ++v) {
    if (v * lanes >= columns) break;
    store(output + v * lanes, totals[v], smaller(lanes, columns - v * lanes));
  }
}

template <class Reader>
[[gnu::flatten]] void dequantize_with(const BlockPanel panel, float* output) {
  Reader reader(panel.blocks);
  for (int64_t start = 0; start < panel.k_size; start += panel.block_size) {
    reader.start_block();
    const int64_t end = smaller(start + panel.block_size, panel.k_size);
    for (int64_t first = start; first < end; first += Reader::word_codes) {
      reader.read_words([&](int k, int v, Vec weights) {
        store(output + (first + k) * width + v * lanes, weights * reader.scale(v));
      });
    }
  }
}

template <bool HasZeroPoints = false, class Action>
void with_reader(const BlockPanel& panel, const Action& action) {
  if constexpr (!HasZeroPoints) {
    if (panel.has_zero_points) return with_reader<true>(panel, action);
  }
  if (panel.bits == 2) return action(BlockReader<2, HasZeroPoints>(nullptr));
  if (panel.bits == 4) return action(BlockReader<4, HasZeroPoints>(nullptr));
  action(BlockReader<8, HasZeroPoints>(nullptr));
}

void multiply_row(const BlockPanel& panel, const float* row, float* output, int64_t columns) {
  with_reader(panel, [&]<class Reader>(Reader /*kind*/) {
    multiply_row_with<Reader>(panel, row, output, columns);
  });
}

void dequantize(const BlockPanel& panel, float* output) {
  with_reader(panel,
              [&]<class Reader>(Reader /*kind*/) { dequantize_with<Reader>(panel, output); });
}

}  // namespace

constinit const BlockKernels block_kernels{multiply_row, dequantize};

}  // namespace ingot::cpu::INGOT_ISA
