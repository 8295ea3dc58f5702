#include "plan/tune/ranking.h"

#include <gtest/gtest.h>

#include <deque>

namespace ingot {
namespace {

/// Takes the times of its script one after the other, and then keeps to the last.
struct ScriptedKernel final : Kernel {
  Launch bind(const Binding& /*binding*/) const override { return {}; }
  double next() const {
    const double time = script.front();
    if (script.size() > 1) script.pop_front();
    return time;
  }

  mutable std::deque<double> script;
};

std::vector<Finisher> finishers_of(const std::map<std::string, std::deque<double>>& scripts) {
  std::vector<Finisher> finishers;
  for (const auto& [name, script] : scripts) {
    auto kernel = std::make_unique<ScriptedKernel>();
    kernel->script = script;
    const double first = kernel->next();
    finishers.push_back({{name}, std::move(kernel), first});
  }
  return finishers;
}

double scripted_time(const Kernel& kernel) {
  return static_cast<const ScriptedKernel&>(kernel).next();
}

TEST(Ranking, NoiseOnTheFavouriteHasEveryTacticTimedAgain) {
  auto finishers = finishers_of({{"slow", {3}}, {"favourite", {14, 2}}, {"best", {13, 9, 1}}});
  EXPECT_TRUE(rank(finishers, "favourite", scripted_time));
  EXPECT_EQ(finishers.front().tactic.name, "best");
  EXPECT_EQ(finishers.front().milliseconds, 1);
}

TEST(Ranking, AQuietMachineTimesOnlyTheRivalsAgain) {
  auto finishers = finishers_of({{"a", {1.1, 1}}, {"b", {1.05}}, {"far", {5}}});
  int timings = 0;
  EXPECT_TRUE(rank(finishers, "a", [&](const Kernel& kernel) {
    ++timings;
    return scripted_time(kernel);
  }));
  EXPECT_EQ(timings, 2);
  EXPECT_EQ(finishers.front().tactic.name, "a");
}

TEST(Ranking, TimesThatKeepFallingAreReported) {
  std::deque<double> falling{4096};
  while (falling.back() > 1) falling.push_back(falling.back() / 2);
  auto finishers = finishers_of({{"steady", {3000}}, {"falling", falling}});
  EXPECT_FALSE(rank(finishers, "steady", scripted_time));
}

TEST(Ranking, AnotherCopyOfLargeWeightsMustEarnItsMemory) {
  for (const auto& [time, winner] : {std::pair(1.03, "alike"), {1.2, "a_copy"}}) {
    auto finishers = finishers_of({{"a_copy", {1}}, {"alike", {time}}, {"chosen", {2}}});
    finishers[0].kernel->weights = {std::make_shared<int>(), 1 << 20};
    finishers[1].kernel->weights =
        finishers[2].kernel->weights = {std::make_shared<int>(), 1 << 20};
    prefer_packing_of("chosen", finishers);
    EXPECT_EQ(finishers.front().tactic.name, winner);
  }
}

}  // namespace
}  // namespace ingot
