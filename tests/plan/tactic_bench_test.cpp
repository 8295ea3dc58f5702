#include <gtest/gtest.h>

#include <limits>

#include "backend/harness.h"
#include "cuda/backend.h"
#include "plan/schedule/unfused_form.h"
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

/// Only a GPU's epilogues have layouts. Lowering for one needs none.
class EpilogueLayouts : public testing::Test {
 protected:
  void SetUp() override {
    try {
      backend_ = cuda::make_backend(
          {.arch = "sm_90", .activation_type = DataType::float16, .needs_compiler = false});
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }

  std::shared_ptr<Backend> backend_;
};

TEST_F(EpilogueLayouts, TheBenchHasRoomForAStridedResidual) {
  const test::LoweredCase lowered(
      *std::ranges::find(test::all_cases(), "fused_residual_from_a_split", &test::Case::name),
      *backend_);
  const auto layer = std::ranges::find_if(lowered.schedule.steps, [](const Step& step) {
    return step.as<ConvDesc>() && step.conv().has_layouts();
  });
  ASSERT_NE(layer, lowered.schedule.steps.end());
  Step alone = *layer;
  alone.inputs[0].buffer = -1;  // It lies in the residual's buffer, and would hide a shortfall.
  alone.unfused = nullptr;
  const int buffer = alone.inputs[alone.conv().input_layouts.begin()->first].buffer;
  EXPECT_EQ(TacticBench::elements_reached(alone, buffer, {3, 1}), 3 * 32 * 5 * 6);
}

TEST_F(EpilogueLayouts, NoUnfusedPartLosesAnOperandThatHasOne) {
  int forms = 0;
  for (const test::Case& source : test::all_cases()) {
    const test::LoweredCase lowered(source, *backend_);
    for (const Step& step : lowered.schedule.steps) {
      if (!step.as<ConvDesc>() || !step.unfused) continue;
      const Step& layer = step.unfused->parts.front();
      for (const auto& [input, layout] : layer.conv().input_layouts) {
        EXPECT_LT(input, layer.inputs.size()) << source.name;
      }
      ++forms;
    }
  }
  EXPECT_GT(forms, 0);
}

}  // namespace
}  // namespace ingot
