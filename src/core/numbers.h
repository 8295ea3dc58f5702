// Integer arithmetic on sizes, and the 16-bit floating-point formats.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace ingot {

using Ints = std::vector<int64_t>;

/// These throw on overflow.
int64_t checked_add(int64_t a, int64_t b);
int64_t checked_multiply(int64_t a, int64_t b);
int64_t product(const Ints& numbers);

/// For `a` >= 0 and `b` > 0.
constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

template <class List>
List joined(List first, const List& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// Row-major strides, in elements.
Ints dense_strides(const Ints& shape);
/// 0, 1, ..., count - 1.
Ints first_integers(size_t count);

inline float half_to_float(uint16_t half) {
  const uint32_t sign = uint32_t{half & 0x8000U} << 16;
  const uint32_t magnitude = uint32_t{half & 0x7FFFU} << 13;
  // The multiplication moves the exponent's bias, and normalises subnormals on the way.
  const uint32_t finite = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) * 0x1p112F);
  const uint32_t special = magnitude >= 0x0F800000U ? 0x7F800000U : 0;
  return std::bit_cast<float>(sign | finite | special);
}

/// Rounds to nearest, ties to even.
inline uint16_t float_to_half(float value) {
  const uint32_t bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7FFFFFFFU;
  const uint32_t is_odd = (magnitude >> 13) & 1U;
  uint32_t result = (magnitude - (112U << 23) + 0xFFFU + is_odd) >> 13;
  if (magnitude < (113U << 23)) {
    // Floats near 0.5 are spaced as subnormal halves are, so the addition does the rounding.
    result = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - (126U << 23);
  }
  if (magnitude >= (143U << 23)) result = magnitude > 0x7F800000U ? 0x7E00U : 0x7C00U;
  return static_cast<uint16_t>(result | ((bits >> 16) & 0x8000U));
}

constexpr float largest_half = 65504.0F;

inline float bfloat_to_float(uint16_t bfloat) {
  return std::bit_cast<float>(uint32_t{bfloat} << 16);
}

inline uint16_t float_to_bfloat(float value) {
  const uint32_t bits = std::bit_cast<uint32_t>(value);
  if ((bits & 0x7FFFFFFFU) > 0x7F800000U) return static_cast<uint16_t>(bits >> 16 | 0x40U);
  return static_cast<uint16_t>((bits + 0x7FFFU + ((bits >> 16) & 1U)) >> 16);
}

}  // namespace ingot
