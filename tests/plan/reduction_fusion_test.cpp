#include <gtest/gtest.h>

#include "backend/harness.h"
#include "cpu/backend.h"

namespace ingot::test {
namespace {

std::vector<std::string> kinds_of(const Case& source) {
  const auto backend = cpu::make_backend(1);
  const LoweredCase lowered(source, *backend);
  std::vector<std::string> kinds;
  for (const Step& step : lowered.schedule.steps) kinds.push_back(kind_of(step));
  return kinds;
}

TEST(ReductionFusion, LeavesOnlyTheReductionsOfEachFusedCase) {
  int count = 0;
  for (const Case& source : all_cases()) {
    if (!source.name.starts_with("reduce_fused_")) continue;
    const std::vector<std::string> kinds = kinds_of(source);
    const size_t reductions = source.name.ends_with("stored_sum") ? 2 : 1;
    EXPECT_EQ(kinds.size(), reductions) << source.name << ": " << join(kinds, " ");
    ++count;
  }
  EXPECT_GT(count, 0);
}

TEST(ReductionFusion, LeavesOutACopyThatWouldScatterItsStores) {
  const Case turned{"turned", [](Sketch& g) {
                      return g.transpose(g.add("Softmax", {g.input({48, 64})}), {1, 0});
                    }};
  EXPECT_EQ(kinds_of(turned), (std::vector<std::string>{"softmax", "copy"}));
}

TEST(ReductionFusion, LeavesOutWorkOnAPartOfTheResult) {
  const Case part{"part", [](Sketch& g) {
                    return g.add("Exp", {g.slice(g.add("Softmax", {g.input({48, 64})}), 0, 0, 24)});
                  }};
  EXPECT_EQ(kinds_of(part), (std::vector<std::string>{"softmax", "pointwise"}));
}

}  // namespace
}  // namespace ingot::test
