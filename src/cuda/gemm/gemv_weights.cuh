// A lane's share of 16 filters and 64 steps of K, as the GEMV on tensor cores loads it. Of two
// filters that are 8 apart, it has eight neighbours from each half of that chunk.
//
// Config: Input, epilogue_width, and block_weights.cuh's if BLOCK_WEIGHTS is defined.
#pragma once

#include "cuda/gemm/fragments.cuh"

constexpr int chunk_length = 64;

/// Each weight is read once, so it is the first to leave the cache. The load stays where it is
/// written, ahead of the wait for the step before.
template <class T>
INLINE T load_streamed(const void* address) {
  T value;
  u32* words = reinterpret_cast<u32*>(&value);
  if constexpr (sizeof(T) == 16) {
    asm volatile("ld.global.cs.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "l"(address));
  } else if constexpr (sizeof(T) == 8) {
    asm volatile("ld.global.cs.v2.u32 {%0, %1}, [%2];"
                 : "=r"(words[0]), "=r"(words[1])
                 : "l"(address));
  } else {
    asm volatile("ld.global.cs.u32 %0, [%1];" : "=r"(words[0]) : "l"(address));
  }
  return value;
}

#ifdef BLOCK_WEIGHTS
#include "cuda/gemm/block_weights.cuh"

class WeightChunk {
 public:
  static constexpr int most_in_flight = 32 / block_layout.bits;

  static INLINE int filter_at(int row) { return row; }

  INLINE void load(const ConvParams& p, int first_row, int chunk) {
    constexpr int chunk_bytes = block_layout.chunk_bytes();
    const int lane = threadIdx.x % warp_size;
    const char* tile = tile_of(p.weights, first_row);
#pragma unroll
    for (int i = 0; i < vectors; ++i) {
      codes_[i] = load_streamed<Vector>(tile + chunk * chunk_bytes + (i * warp_size + lane) * 16);
    }
#pragma unroll
    for (int half = 0; half < factor_count; ++half) {
      const int k =
          chunk * chunk_length + half * 32 + (block_layout.block_size % 32 == 0 ? 0 : lane % 4 * 8);
      factors_[half] = load_streamed<BlockFactors>(factors_at(tile, lane / 4, k));
    }
  }

  INLINE Packed<Config::Input, 8> run(int half, int side) const {
    const int number = 2 * half + side;
    return dequantized_pairs(codes_[number / runs_in_vector].runs[number % runs_in_vector],
                             factors_[half % factor_count], side);
  }

 private:
  static constexpr int runs_in_vector = 16 / sizeof(CodeRun);
  static constexpr int vectors = 4 / runs_in_vector;
  static constexpr int factor_count = block_layout.block_size % chunk_length == 0 ? 1 : 2;

  struct Vector {
    CodeRun runs[runs_in_vector];
  };

  Vector codes_[vectors];
  BlockFactors factors_[factor_count];
};

#else

/// From the packing that the GEMMs read, so that an engine needs no second copy.
class WeightChunk {
 public:
  static constexpr int most_in_flight = 4;

  static INLINE int filter_at(int row) { return filter_of_row(row, Config::epilogue_width); }

  INLINE void load(const ConvParams& p, int first_row, int chunk) {
    const int lane = threadIdx.x % warp_size;
    const char* rows = static_cast<const char*>(p.weights) +
                       (i64(chunk) * p.padded_filters + first_row) * widest_row_bytes;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const u32 offset = swizzled<widest_row_bytes>(i / 2 * 8 + lane / 4, i % 2 * 4 + lane % 4);
      runs_[i / 2][i % 2] = load_streamed<Packed<Config::Input, 8> >(rows + offset);
    }
  }

  INLINE Packed<Config::Input, 8> run(int half, int side) const { return runs_[side][half]; }

 private:
  Packed<Config::Input, 8> runs_[2][2];
};

#endif
