// What becomes of fused steps when an engine's plan comes from a build that did not have them.
#include <gtest/gtest.h>

#include "backend/harness.h"
#include "backend/targets.h"
#include "cuda/backend.h"
#include "plan/steps/fused.h"
#include "plan/tune/upgrade.h"

namespace ingot::test {
namespace {

TEST(FusedSteps, StayApartUnderAnEarlierPlan) {
  if (const std::string lack = lack_of_cuda(); !lack.empty()) GTEST_SKIP() << lack;
  const std::shared_ptr<Backend> backend = cuda::make_backend(
      {.arch = "sm_90", .activation_type = DataType::float16, .needs_compiler = false});
  const Case& source = *std::ranges::find(all_cases(), "separable_residual", &Case::name);
  const LoweredCase lowered(source, *backend);
  const std::vector<Step>& steps = lowered.schedule.steps;
  const SymbolValues& sizes = source.sizes.front();
  const std::vector<std::string> tactics = lowered.first_tactics();
  Plan earlier;
  for (size_t i = 0; i < steps.size(); ++i) {
    if (steps[i].as<FusedDesc>()) continue;
    earlier.steps.push_back(identity_of(steps[i]));
    earlier.choices.push_back({{steps[i].problem_size(sizes), tactics[i]}});
  }
  ASSERT_LT(earlier.steps.size(), steps.size());

  const KeptTactics kept = keep_tactics(earlier, lowered.schedule, *backend, {sizes});
  EXPECT_TRUE(kept.untuned.empty());
  for (size_t i = 0; i < steps.size(); ++i) {
    ASSERT_EQ(kept.choices[i].size(), 1);
    EXPECT_EQ(kept.choices[i][0].tactic, steps[i].as<FusedDesc>() ? apart_tactic : tactics[i]);
  }
}

}  // namespace
}  // namespace ingot::test
