// Rows of BF16 numbers to and from FP32.
#include "cpu/microkernels/entry_points.h"
#include "cpu/microkernels/simd.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

using Bfloats = uint16_t __attribute__((vector_size(2 * lanes)));
using Words = uint32_t __attribute__((vector_size(4 * lanes)));

}  // namespace

void bfloats_to_floats(const uint16_t* input, float* output, int64_t length) {
  for_each_vector(length, [&](int64_t start, int64_t count) __attribute__((always_inline)) {
    Bfloats numbers{};
    __builtin_memcpy(&numbers, input + start, 2 * smaller(count, lanes));
    store(output + start, __builtin_bit_cast(Vec, __builtin_convertvector(numbers, Words) << 16),
          count);
  });
}

void floats_to_bfloats(const float* input, uint16_t* output, int64_t length) {
  for_each_vector(length, [&](int64_t start, int64_t count) __attribute__((always_inline)) {
    constexpr uint32_t quiet_bit = 1 << 22;
    const Vec x = load(input + start, count);
    const auto bits = __builtin_bit_cast(Words, x);
    const Words rounded = is_nan(x) ? bits | quiet_bit : bits + 0x7FFF + (bits >> 16 & 1);
    const Bfloats numbers = __builtin_convertvector(rounded >> 16, Bfloats);
    __builtin_memcpy(output + start, &numbers, 2 * smaller(count, lanes));
  });
}

}  // namespace ingot::cpu::INGOT_ISA
