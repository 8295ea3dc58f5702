// Products of words, and the members of `IntegerKernels`.
#pragma once

#include "cpu/int8/integer_kernels.h"
#include "cpu/microkernels/bytes.h"

namespace ingot::cpu::INGOT_ISA {

// `add_products` adds to each lane the products of the channels in its two words. They are written
// as assembly because GCC 12 copies the sums between registers around each intrinsic.
#if defined(__AVX512VNNI__)

constexpr int64_t channels_per_word = 4;
INGOT_INLINE void add_products(IntVec& sums, IntVec inputs, IntVec weights) {
  asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(inputs), "v"(weights));
}

#elif defined(__AVXVNNI__)

constexpr int64_t channels_per_word = 4;
INGOT_INLINE void add_products(IntVec& sums, IntVec inputs, IntVec weights) {
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(inputs), "x"(weights));
}

#elif defined(__AVX2__)
#define INGOT_PAIRS_WORDS

constexpr int64_t channels_per_word = 2;
INGOT_INLINE void add_products(IntVec& sums, IntVec inputs, IntVec weights) {
  IntVec products;
  asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
      : "+x"(sums), "=&x"(products)
      : "x"(inputs), "x"(weights));
}

/// For words of four bytes; see `saturation.h`. A tile leaves no register for the ones.
INGOT_INLINE void add_byte_products(IntVec& sums, IntVec inputs, IntVec weights) {
  static constexpr IntVec ones = IntVec{} + 0x00010001;
  IntVec products;
  asm("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
      : "+x"(sums), "=&x"(products)
      : "x"(inputs), "x"(weights), "m"(ones));
}

#elif defined(__ARM_FEATURE_DOTPROD)

constexpr int64_t channels_per_word = 4;
// Arm multiplies signed bytes with signed ones, so 128 is taken off each input, and made up for.
INGOT_INLINE void add_offset_products(IntVec& sums, IntVec inputs, IntVec weights) {
  const int8x16_t centred = vreinterpretq_s8_s32(inputs) ^ vdupq_n_s8(INT8_MIN);
  sums = vdotq_s32(sums, centred, vreinterpretq_s8_s32(weights));
}
INGOT_INLINE IntVec offset_for(IntVec weights) {
  return vdotq_s32(IntVec{}, vdupq_n_s8(1), vreinterpretq_s8_s32(weights)) << 7;
}
INGOT_INLINE void add_products(IntVec& sums, IntVec inputs, IntVec weights) {
  sums += offset_for(weights);
  add_offset_products(sums, inputs, weights);
}

#else

constexpr int64_t channels_per_word = 2;
INGOT_INLINE void add_products(IntVec& sums, IntVec inputs, IntVec weights) {
  sums += (inputs & 0xFFFF) * ((weights << 16) >> 16) + (inputs >> 16) * (weights >> 16);
}

#endif

#if defined(__ARM_FEATURE_DOTPROD)
/// Whether an input of 0 adds nothing in `add_offset_products`.
constexpr bool skips_zeros = false;
#else
constexpr bool skips_zeros = true;
/// `add_products` in two parts, of which the second depends on the weights alone.
INGOT_INLINE void add_offset_products(IntVec& sums, IntVec inputs, IntVec weights) {
  add_products(sums, inputs, weights);
}
INGOT_INLINE IntVec offset_for(IntVec /*weights*/) { return IntVec{}; }
#endif

/// A run of 16-bit channels may start in the middle of a word.
INGOT_INLINE IntVec load(const int32_t* from) {
  IntVec words;
  __builtin_memcpy(&words, static_cast<const void*>(from), sizeof(words));
  return words;
}
INGOT_INLINE void store(int32_t* to, IntVec x) { __builtin_memcpy(to, &x, sizeof(x)); }

INGOT_INLINE IntVec word_in_all_lanes(const uint8_t* from) {
  int32_t word = 0;
  __builtin_memcpy(&word, from, sizeof(word));
  return word + IntVec{};
}

/// Walks over a job's upcoming weights in `steps` steps, of at most a cache line each.
class WeightPrefetcher {
 public:
  WeightPrefetcher(const IntegerGemmJob& job, int64_t steps)
      : next_(reinterpret_cast<const char*>(job.upcoming_words > 0 ? job.upcoming : job.weights)),
        step_bytes_(smaller((4 * job.upcoming_words + steps - 1) / steps, 64)) {}

  INGOT_INLINE void advance() {
    __builtin_prefetch(next_, 0, 2);
    next_ += step_bytes_;
  }

 private:
  const char* next_;
  int64_t step_bytes_;
};

void multiply_words(const IntegerGemmJob& job);
void multiply_bytes(const IntegerGemmJob& job);
void multiply_paired_words(const IntegerGemmJob& job);
void multiply_matrices(const IntegerGemmJob& job);
void convolve_depthwise(const ByteWindowJob& job, const int32_t* weights, int32_t padding,
                        int32_t* sums);
void max_pool_bytes(const ByteWindowJob& job, bool is_signed, uint8_t* output);
void rescale(const RescaleJob& job);
void round_blocks(const float* values, int64_t count, RoundedBlock* blocks);
void multiply_nibbles(const NibbleJob& job);

}  // namespace ingot::cpu::INGOT_ISA
