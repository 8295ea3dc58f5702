#include <gtest/gtest.h>

#include <cmath>

#include "core/numbers.h"
#include "ingot/error.h"

namespace ingot {
namespace {

constexpr uint16_t half_infinity = 0x7C00;
constexpr uint16_t sign_bit = 0x8000;

TEST(Sizes, OverflowExactlyPastTheLimits) {
  EXPECT_EQ(checked_add(INT64_MAX - 1, 1), INT64_MAX);
  EXPECT_EQ(checked_add(INT64_MIN, INT64_MAX), -1);
  EXPECT_THROW(checked_add(INT64_MAX, 1), Error);
  EXPECT_THROW(checked_add(-1, INT64_MIN), Error);
  EXPECT_EQ(checked_multiply(INT64_MIN / 2, 2), INT64_MIN);
  EXPECT_EQ(checked_multiply(INT64_MAX, -1), -INT64_MAX);
  EXPECT_EQ(checked_multiply(INT64_MAX, 0), 0);
  EXPECT_EQ(checked_multiply(3037000499, 3037000499), 9223372030926249001);
  EXPECT_THROW(checked_multiply(3037000500, 3037000500), Error);
  EXPECT_THROW(checked_multiply(int64_t{1} << 32, int64_t{1} << 32), Error);
  EXPECT_THROW(checked_multiply(INT64_MIN, -1), Error);
  EXPECT_THROW(checked_multiply(-1, INT64_MIN), Error);
}

TEST(Half, EveryFiniteValueMatchesItsDefinitionAndComesBack) {
  for (uint16_t bits = 0; bits < half_infinity; ++bits) {
    const int exponent = bits >> 10;
    const int digits = (bits & 1023) + (exponent > 0 ? 1024 : 0);
    const auto value = static_cast<float>(std::ldexp(digits, std::max(exponent, 1) - 25));
    ASSERT_EQ(half_to_float(bits), value);
    ASSERT_EQ(half_to_float(bits | sign_bit), -value);
    ASSERT_EQ(float_to_half(value), bits);
    ASSERT_EQ(float_to_half(-value), bits | sign_bit);
  }
}

TEST(Half, RoundsToNearestWithTiesToEven) {
  for (uint16_t below = 0; below + 1 < half_infinity; ++below) {
    const float middle = (half_to_float(below) + half_to_float(below + 1)) / 2;
    ASSERT_EQ(float_to_half(std::nextafter(middle, 0.0F)), below);
    ASSERT_EQ(float_to_half(middle), below + below % 2);
    ASSERT_EQ(float_to_half(std::nextafter(middle, INFINITY)), below + 1);
  }
}

TEST(Half, OverflowsToInfinityAndKeepsNan) {
  EXPECT_EQ(half_to_float(float_to_half(65519.0F)), largest_half);
  EXPECT_EQ(half_to_float(float_to_half(65520.0F)), INFINITY);
  EXPECT_EQ(half_to_float(float_to_half(-3e38F)), -INFINITY);
  EXPECT_TRUE(std::isnan(half_to_float(float_to_half(NAN))));
}

TEST(Bfloat, RoundsTiesToEvenAndKeepsNan) {
  EXPECT_EQ(bfloat_to_float(float_to_bfloat(257.0F)), 256.0F);
  EXPECT_EQ(bfloat_to_float(float_to_bfloat(259.0F)), 260.0F);
  EXPECT_EQ(bfloat_to_float(float_to_bfloat(257.5F)), 258.0F);
  EXPECT_TRUE(std::isnan(bfloat_to_float(float_to_bfloat(std::bit_cast<float>(0x7F800001U)))));
}

TEST(Sizes, AProductThatOverflowsIsAnError) {
  EXPECT_EQ(product(Ints{1 << 30, 1 << 30, 4}), int64_t{1} << 62);
  EXPECT_THROW(product(Ints{1 << 30, 1 << 30, 8}), Error);
}

}  // namespace
}  // namespace ingot
