#include "cpu/int8/saturation.h"

#include <gtest/gtest.h>

#include "ops/node_builder.h"

namespace ingot::cpu {
namespace {

TEST(Saturation, CutsAnyPairToFitSixteenBits) {
  for (int first = INT8_MIN; first <= INT8_MAX; ++first) {
    for (int second = INT8_MIN; second <= INT8_MAX; ++second) {
      int8_t pair[]{static_cast<int8_t>(first), static_cast<int8_t>(second)};
      const int excess = cut_to_fit(pair);
      ASSERT_EQ(pair[0] + excess, first);
      ASSERT_EQ(pair[1], second);
      ASSERT_LE(std::abs(UINT8_MAX * (pair[0] + pair[1])), INT16_MAX);
      ASSERT_EQ(excess != 0, std::abs(first + second) > 128);
    }
  }
}

TEST(Saturation, IsRareUnlessManyWeightsAreLarge) {
  for (const auto& [weight, is_rare] : {std::pair(64, true), {65, false}}) {
    Value weights;
    weights.constant = filled_tensor(DataType::int8, {32, 8}, weight);
    ConvDesc conv{.weights = &weights};
    conv.channels = 32;
    conv.filters = conv.channel_stride = 8;
    conv.filter_stride = 1;
    EXPECT_EQ(rarely_saturates(conv), is_rare);
  }
}

}  // namespace
}  // namespace ingot::cpu
