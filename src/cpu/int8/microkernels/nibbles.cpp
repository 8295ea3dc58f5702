// 4-bit weights times activations that are rounded to 8 bits in blocks. See `NibbleJob`.
#include "cpu/int8/microkernels/words.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

constexpr int nibble_vectors = 2;
constexpr int64_t nibble_width = nibble_vectors * lanes;
constexpr int words_in_block = RoundedBlock::size / 8;
/// What a weight's code is when the weight is 0, unless there are zero points.
constexpr int32_t middle_code = 8;

// `add_nibble_products` adds to each lane the products of its four unsigned and signed bytes.
// `first_sums` is what a block's sums start from: the middle code's share, taken off in advance.
#if defined(__AVX512VNNI__) || defined(__AVXVNNI__) || defined(__ARM_FEATURE_DOTPROD)

INGOT_INLINE void add_nibble_products(IntVec& sums, IntVec codes, IntVec activations) {
#if defined(__ARM_FEATURE_DOTPROD)
  sums = vdotq_s32(sums, vreinterpretq_s8_s32(codes), vreinterpretq_s8_s32(activations));
#else
  add_products(sums, codes, activations);
#endif
}
INGOT_INLINE IntVec whole_sums(IntVec sums) { return sums; }
int32_t first_sums(int32_t activation_sum) { return -middle_code * activation_sum; }

#elif defined(__AVX2__)

// A lane holds two sums of 16 bits. They may wrap around on the way, but end within ±30,480.
INGOT_INLINE void add_nibble_products(IntVec& sums, IntVec codes, IntVec activations) {
  IntVec products;
  asm("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0"
      : "+x"(sums), "=&x"(products)
      : "x"(codes), "x"(activations));
}
INGOT_INLINE IntVec whole_sums(IntVec sums) {
  return __builtin_bit_cast(
      IntVec, _mm256_madd_epi16(__builtin_bit_cast(__m256i, sums), _mm256_set1_epi16(1)));
}
int32_t first_sums(int32_t activation_sum) {
  const uint32_t half = static_cast<uint16_t>(-middle_code / 2 * activation_sum);
  return static_cast<int32_t>(half << 16 | half);
}

#else

INGOT_INLINE void add_nibble_products(IntVec& sums, IntVec codes, IntVec activations) {
  INGOT_UNROLL
  for (int shift = 0; shift < 32; shift += 8) {
    sums += (codes >> shift & 0xF) * (activations << (24 - shift) >> 24);
  }
}
INGOT_INLINE IntVec whole_sums(IntVec sums) { return sums; }
int32_t first_sums(int32_t activation_sum) { return -middle_code * activation_sum; }

#endif

template <int Rows, NibbleHeader Header>
class NibbleTile {
 public:
  INGOT_INLINE NibbleTile(const NibbleJob& job, int64_t first_row)
      : job_(job),
        rows_(job.rows + first_row * job.blocks),
        output_(job.output + first_row * job.output_stride) {}

  INGOT_INLINE void accumulate() {
    const float* next = job_.weights;
    for (int64_t block = 0; block < job_.blocks;) {
      const float* header = next;
      next += header_floats;
      for (const int64_t end = smaller(block + job_.blocks_for_each_scale, job_.blocks);
           block < end; ++block) {
        add_block(header, next, rows_ + block);
        next += words_in_block * nibble_width;
      }
    }
  }

  INGOT_INLINE void finish() {
    INGOT_UNROLL
    for (int r = 0; r < Rows; ++r) {
      INGOT_UNROLL
      for (int v = 0; v < nibble_vectors; ++v) {
        if (v * lanes >= job_.columns) break;
        store(output_ + r * job_.output_stride + v * lanes, totals_[r][v],
              smaller(lanes, job_.columns - v * lanes));
      }
    }
  }

 private:
  static constexpr bool has_zero_points = Header == NibbleHeader::scales_and_zero_points;
  static constexpr bool is_paired = Header == NibbleHeader::paired_scales;
  static constexpr int64_t header_floats =
      is_paired ? lanes : (has_zero_points ? 2 : 1) * nibble_width;

  INGOT_INLINE static Vec scales_of(const float* header, int vector) {
    if (!is_paired) return load(header + vector * lanes);
    const IntVec pairs = bits_of(load(header));
    return __builtin_bit_cast(Vec, vector == 0 ? pairs << 16 : pairs & ~0xFFFF);
  }

  INGOT_INLINE void add_block(const float* header, const float* words, const RoundedBlock* first) {
    IntVec sums[Rows][nibble_vectors];
    INGOT_UNROLL
    for (int r = 0; r < Rows; ++r) {
      INGOT_UNROLL
      for (int v = 0; v < nibble_vectors; ++v)
        sums[r][v] = first[r * job_.blocks].first_sums + IntVec{};
    }
    INGOT_UNROLL
    for (int word = 0; word < words_in_block; ++word)
      add_words(words + word * nibble_width, first, word, sums);
    INGOT_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const RoundedBlock& block = first[r * job_.blocks];
      INGOT_UNROLL
      for (int v = 0; v < nibble_vectors; ++v) {
        Vec sum = to_floats(whole_sums(sums[r][v]));
        if (has_zero_points)
          sum = multiply_add(load(header + nibble_width + v * lanes), -block.sum, sum);
        totals_[r][v] = multiply_add(sum, scales_of(header, v) * block.scale, totals_[r][v]);
      }
    }
  }

  INGOT_INLINE void add_words(const float* words, const RoundedBlock* first, int word,
                              IntVec (&sums)[Rows][nibble_vectors]) {
    // One row waits for memory, and hardware fetches too little ahead across pages.
    if (Rows == 1) {
      constexpr int64_t floats_ahead = 512;
      INGOT_UNROLL
      for (int64_t line = 0; line < nibble_width; line += 16)
        __builtin_prefetch(words + line + floats_ahead);
    }
    INGOT_UNROLL
    for (int half = 0; half < 2; ++half) {
      IntVec codes[nibble_vectors];
      INGOT_UNROLL
      for (int v = 0; v < nibble_vectors; ++v)
        codes[v] = bits_of(load(words + v * lanes)) >> 4 * half & 0x0F0F0F0F;
      INGOT_UNROLL
      for (int r = 0; r < Rows; ++r) {
        const IntVec activations = first[r * job_.blocks].words[2 * word + half] + IntVec{};
        INGOT_UNROLL
        for (int v = 0; v < nibble_vectors; ++v)
          add_nibble_products(sums[r][v], codes[v], activations);
      }
    }
  }

  const NibbleJob& job_;
  const RoundedBlock* rows_;
  float* output_;
  Vec totals_[Rows][nibble_vectors] = {};
};

template <int Rows, NibbleHeader Header>
INGOT_INLINE void multiply_nibble_rows(const NibbleJob& job, int64_t row) {
  for (; row + Rows <= job.row_count; row += Rows) {
    NibbleTile<Rows, Header> tile(job, row);
    tile.accumulate();
    tile.finish();
  }
  if constexpr (Rows > 1) {
    if (row < job.row_count) multiply_nibble_rows<Rows / 2, Header>(job, row);
  }
}

template <int Rows, NibbleHeader Header>
[[gnu::flatten, gnu::noinline]] void multiply_nibble_panels(NibbleJob job) {
  for (; job.columns > 0; job.columns -= nibble_width) {
    multiply_nibble_rows<Rows, Header>(job, 0);
    job.weights += job.panel_stride;
    job.output += nibble_width;
  }
}

template <NibbleHeader Header>
void multiply_nibbles_with(const NibbleJob& job) {
  constexpr int rows = 4;
  job.row_count > 1 ? multiply_nibble_panels<rows, Header>(job)
                    : multiply_nibble_panels<1, Header>(job);
}

/// From the order along K to that of a word's nibbles: the even places of eight, and then the odd.
void interleave(const uint8_t* codes, RoundedBlock& block) {
  using Bytes = uint8_t __attribute__((vector_size(16)));
  for (int half = 0; half < 2; ++half) {
    Bytes bytes;
    __builtin_memcpy(&bytes, codes + half * sizeof bytes, sizeof bytes);
    bytes =
        __builtin_shufflevector(bytes, bytes, 0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15);
    __builtin_memcpy(block.words + half * words_in_block, &bytes, sizeof bytes);
  }
}

}  // namespace

void round_blocks(const float* values, int64_t count, RoundedBlock* blocks) {
  constexpr int vectors = RoundedBlock::size / lanes;
  constexpr float most_code = 127;
  for (RoundedBlock* block = blocks; block < blocks + count;
       ++block, values += RoundedBlock::size) {
    Vec peaks{};
    INGOT_UNROLL
    for (int v = 0; v < vectors; ++v) peaks = max_or_nan(peaks, abs(load(values + v * lanes)));
    const float peak = across_lanes(peaks, max_or_nan)[0];
    // A peak that is NaN or infinite reaches the results through the scale.
    const float factor = peak > 1e-35F && peak < infinity ? most_code / peak : 0;
    uint8_t codes[RoundedBlock::size];
    Vec sums{};
    INGOT_UNROLL
    for (int v = 0; v < vectors; ++v) {
      const IntVec code = factor != 0 ? rounded(load(values + v * lanes) * factor) : IntVec{};
      store_bytes(codes + v * lanes, code & 0xFF);
      sums += to_floats(code);
    }
    interleave(codes, *block);
    block->scale = peak / most_code;
    block->sum = across_lanes(sums, [](Vec a, Vec b) { return a + b; })[0];
    block->first_sums = first_sums(static_cast<int32_t>(block->sum));
  }
}

void multiply_nibbles(const NibbleJob& job) {
  using enum NibbleHeader;
  switch (job.header) {
    case scales: return multiply_nibbles_with<scales>(job);
    case paired_scales: return multiply_nibbles_with<paired_scales>(job);
    case scales_and_zero_points: return multiply_nibbles_with<scales_and_zero_points>(job);
  }
}

}  // namespace ingot::cpu::INGOT_ISA
