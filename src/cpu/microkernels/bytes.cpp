// Rows of 8-bit integers to and from FP32. A signed byte is an unsigned one with its top bit
// flipped, less 128.
#include "cpu/microkernels/bytes.h"

#include "cpu/microkernels/entry_points.h"

namespace ingot::cpu::INGOT_ISA {

void bytes_to_floats(const uint8_t* input, bool is_signed, float* output, int64_t length) {
  const int32_t shift = is_signed ? 128 : 0;
  for_each_vector(length, [&](int64_t start, int64_t count) {
    store(output + start, to_floats((load_bytes(input + start, count) ^ shift) - shift), count);
  });
}

void floats_to_bytes(const float* input, uint8_t* output, bool is_signed, int64_t length) {
  const float low = is_signed ? -128 : 0;
  for_each_vector(length, [&](int64_t start, int64_t count) {
    const Vec x = min(max(load(input + start, count), splat(low)), splat(low + 255));
    store_bytes(output + start, rounded(x) & 255, count);
  });
}

}  // namespace ingot::cpu::INGOT_ISA
