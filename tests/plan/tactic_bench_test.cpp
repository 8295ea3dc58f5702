#include <gtest/gtest.h>

#include <limits>

#include "plan/tune/tactic_bench.h"

namespace ingot {
namespace {

constexpr float unwritten = TacticBench::unwritten;

TEST(TacticBenchTest, AllowsRoundingOnly) {
  EXPECT_TRUE(TacticBench::agree({1, 2.002F}, {1, 2}, 5e-3));
  EXPECT_FALSE(TacticBench::agree({1, 2.002F}, {1, 2}, 1e-4));
  EXPECT_FALSE(TacticBench::agree({1, std::numeric_limits<float>::quiet_NaN()}, {1, 2}, 5e-3));
}

TEST(TacticBenchTest, GapsBetweenRowsHideNoError) {
  EXPECT_TRUE(TacticBench::agree({1, unwritten}, {1, unwritten}, 5e-3));
  EXPECT_FALSE(TacticBench::agree({1.5F, unwritten}, {1, unwritten}, 5e-3));
  EXPECT_FALSE(TacticBench::agree({unwritten, unwritten}, {1, unwritten}, 5e-3));
}

}  // namespace
}  // namespace ingot
