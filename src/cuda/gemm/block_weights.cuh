// Turns block-quantised weights into numbers.
//
// Config: Weight, block_layout.
#pragma once

#include "cuda/codegen/common.cuh"

constexpr BlockLayout block_layout = Config::block_layout;

/// Eight codes along K.
struct alignas(block_layout.bits) CodeRun {
  u32 words[block_layout.bits / 4];

  INLINE int operator[](int i) const {
    if constexpr (block_layout.bits == 4) return words[0] >> BlockLayout::shift_of_nibble(i) & 15;
    return words[i / 4] >> i % 4 * 8 & 255;
  }
};

/// Of one block, for the two filters that are 8 apart.
using BlockFactors = Packed<Config::Weight, block_layout.has_offsets ? 4 : 2>;

INLINE const char* tile_of(const void* weights, int filter) {
  constexpr i64 tile_bytes = block_layout.tile_bytes();
  return static_cast<const char*>(weights) + filter / BlockLayout::tile_filters * tile_bytes;
}

INLINE const BlockFactors* factors_at(const char* tile, int filter, u32 k) {
  constexpr BlockLayout layout = block_layout;
  int block = k / layout.block_size;
  if (layout.depth % BlockLayout::chunk_length != 0) block = min(block, layout.blocks() - 1);
  return reinterpret_cast<const BlockFactors*>(tile + layout.factor_offset(filter, block));
}

/// `side` is 0 for the first of the two filters.
INLINE void dequantize(const CodeRun& codes, const BlockFactors& factors, int side,
                       float (&weights)[8]) {
  const float scale = side == 0 ? factors[0] : factors[1];
  float offset = 0;
  if constexpr (block_layout.has_offsets) offset = side == 0 ? factors[2] : factors[3];
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const float code = __uint_as_float(0x4B000000 | codes[i]) - (0x1p23f + block_layout.middle);
    weights[i] = code * scale + offset;
  }
}

/// The run of a filter that starts at `k`.
INLINE void load_weights(const void* packed, int filter, int k, float (&weights)[8]) {
  constexpr BlockLayout layout = block_layout;
  const char* tile = tile_of(packed, filter);
  const CodeRun codes = *reinterpret_cast<const CodeRun*>(tile + layout.run_offset(filter, k));
  dequantize(codes, *factors_at(tile, filter, k), filter / 8 % 2, weights);
}

/// (word & Mask) | Rest, in one instruction.
template <u32 Mask, u32 Rest>
INLINE u32 masked_into(u32 word) {
  asm("lop3.b32 %0, %0, %1, %2, 0xEA;" : "+r"(word) : "n"(Mask), "n"(Rest));
  return word;
}

/// As `dequantize`, in pairs of 16 bits. A code that is written into the last digits of a large
/// number needs no conversion.
template <class T>
INLINE Packed<T, 8> dequantized_pairs(const CodeRun& codes,
                                      const Packed<T, block_layout.has_offsets ? 4 : 2>& factors,
                                      int side) {
  constexpr u32 both = 0x10001;
  constexpr u32 large = (is_half<T> ? 0x6400 : 0x4300) * both;
  constexpr u32 one = (is_half<T> ? 0x3C00 : 0x3F80) * both;
  Packed<T, 8> weights;
  if constexpr (is_half<T> || block_layout.bits == 4) {
    const u32 twice = side == 0 ? 0x1010 : 0x3232;
    const u32 scale = __byte_perm(factors.pairs[0], 0, twice);
    u32 offset = 0;
    if constexpr (block_layout.has_offsets) offset = __byte_perm(factors.pairs[1], 0, twice);
    constexpr u32 minus_middle = large + (0x8000 + block_layout.middle) * both;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      u32 centered;
      if constexpr (block_layout.bits == 8) {
        const u32 pair = __byte_perm(codes.words[i / 2], large, i % 2 == 0 ? 0x5150 : 0x5352);
        centered = fma_pairs<T>(pair, one, minus_middle);
      } else if (is_half<T> && i % 2 == 1) {
        // FP16 has the digits to take a code where it lies, 16 times too large, which saves a
        // shift.
        constexpr u32 sixteenth = 0x2C00 * both;
        constexpr u32 minus_rest = (0xD400 + 16 * block_layout.middle) * both;
        const u32 pair = masked_into<0xF0 * both, large>(codes.words[0] >> i / 2 * 8);
        centered = fma_pairs<T>(pair, sixteenth, minus_rest);
      } else {
        centered = fma_pairs<T>(masked_into<0xF * both, large>(codes.words[0] >> 4 * i), one,
                                minus_middle);
      }
      weights.pairs[i] = fma_pairs<T>(centered, scale, offset);
    }
  } else {
    float wide[8];
    dequantize(codes, factors, side, wide);
    weights = Packed<T, 8>::from(wide);
  }
  return weights;
}
