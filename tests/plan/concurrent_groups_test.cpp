#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>
#include <set>

#include "backend/harness.h"
#include "core/tensors.h"
#include "cuda/backend.h"
#include "plan/memory/concurrent_groups.h"
#include "plan/steps/conv.h"
#include "plan/steps/cumsum.h"
#include "plan/steps/host.h"
#include "plan/steps/plugin.h"
#include "plan/steps/pointwise.h"
#include "plan/steps/scatter.h"

namespace ingot {
namespace {

using ConcurrentGroups = std::vector<std::vector<int>>;

constexpr int64_t rows = 3;
constexpr int64_t columns = 8;

Operand whole(int buffer) { return {Strided::dense({rows, columns}), buffer, DataType::float32}; }

Operand part(int buffer, size_t axis, int64_t first, int64_t count, int64_t step = 1) {
  return whole(buffer).seen_as(whole(buffer).sliced(axis, first, count, step));
}

Step step_of(std::vector<Operand> inputs, Operand output, StepDesc desc = PointwiseDesc{}) {
  return {std::move(desc), std::move(inputs), {std::move(output)}};
}

Schedule schedule_of(std::vector<Step> steps) {
  return {std::vector<Buffer>(12, {Buffer::Kind::scratch, DataType::float32, rows * columns}),
          std::move(steps)};
}

ConcurrentGroups groups_of(const Schedule& schedule, const SymbolValues& symbols = {}) {
  std::vector<GroupedStep> steps;
  for (const Step& step : schedule.steps) {
    steps.push_back(
        {static_cast<int>(steps.size()), step.as<PointwiseDesc>() || step.as<ConvDesc>()});
  }
  ConcurrentGroups groups;
  for (const GroupedStep& step : plan_concurrent_groups(schedule, symbols, steps)) {
    groups.resize(step.group + 1);
    groups.back().push_back(step.number);
  }
  return groups;
}

/// Two branches of two steps, with `between` after the first branch, and then a step that joins
/// them.
Schedule two_branches(StepDesc between) {
  return schedule_of({step_of({whole(0)}, whole(1)), step_of({whole(1)}, whole(2)),
                      step_of({whole(0)}, whole(3), std::move(between)),
                      step_of({whole(3)}, whole(4)), step_of({whole(2), whole(4)}, whole(5))});
}

TEST(ConcurrentGroups, NothingThatAScatterMayOverwriteIsPutOffPastIt) {
  const Schedule schedule = schedule_of({step_of({whole(0)}, part(1, 0, 2, 1)),
                                         step_of({whole(0)}, part(1, 0, 0, 1), ScatterDesc{}),
                                         step_of({whole(0)}, whole(2))});
  EXPECT_EQ(groups_of(schedule), (ConcurrentGroups{{0}, {1}, {2}}));
}

TEST(ConcurrentGroups, BranchesAreInterleaved) {
  EXPECT_EQ(groups_of(two_branches(PointwiseDesc{})), (ConcurrentGroups{{0, 2}, {1, 3}, {4}}));
}

TEST(ConcurrentGroups, AKernelThatCannotShareStandsAlone) {
  EXPECT_EQ(groups_of(two_branches(CumSumDesc{})), (ConcurrentGroups{{0}, {2}, {1, 3}, {4}}));
}

TEST(ConcurrentGroups, NothingIsPutOffPastTheHostOrAPlugin) {
  const ConcurrentGroups in_order{{0}, {1}, {2}, {3}, {4}};
  EXPECT_EQ(groups_of(two_branches(ReferenceDesc{})), in_order);
  EXPECT_EQ(groups_of(two_branches(PluginDesc{})), in_order);
}

TEST(ConcurrentGroups, LargeStepsKeepTheirOrder) {
  Schedule schedule = two_branches(PointwiseDesc{});
  schedule.buffers[1].elements = int64_t{1} << 30;
  EXPECT_EQ(groups_of(schedule), (ConcurrentGroups{{0}, {1}, {2}, {3}, {4}}));
}

TEST(ConcurrentGroups, ThePartsOfAConcatShareOne) {
  for (const size_t axis : {0, 1}) {
    const auto with_second_at = [&](int64_t first) {
      return groups_of(schedule_of({step_of({whole(0)}, part(1, axis, 0, 2)),
                                    step_of({whole(0)}, part(1, axis, first, 1))}));
    };
    EXPECT_EQ(with_second_at(2), (ConcurrentGroups{{0, 1}}));
    EXPECT_EQ(with_second_at(1), (ConcurrentGroups{{0}, {1}}));
  }
}

std::set<int64_t> cells_of(const Operand& operand) {
  std::set<int64_t> cells;
  const Ints strides = evaluate(operand.strides);
  for (Position at(evaluate(operand.shape)); at.is_valid(); at.advance()) {
    cells.insert(operand.buffer * rows * columns + operand.offset.value() + at[0] * strides[0] +
                 at[1] * strides[1]);
  }
  return cells;
}

bool meet(const Operand& a, const Operand& b) {
  const std::set<int64_t> of_a = cells_of(a);
  return std::ranges::any_of(cells_of(b), [&](int64_t cell) { return of_a.contains(cell); });
}

TEST(ConcurrentGroups, StepsThatTouchOneElementKeepTheirOrder) {
  size_t shared = 0;
  for (unsigned seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    std::mt19937 random(seed);
    const auto any_part = [&] {
      const size_t axis = random() % 2;
      const int64_t size = axis == 0 ? rows : columns;
      const auto first = static_cast<int64_t>(random() % size);
      const int64_t stride = Ints{1, 1, 2, -1}[random() % 4];
      const int64_t most = stride < 0 ? first + 1 : ceil_div(size - first, stride);
      const int64_t count = 1 + static_cast<int64_t>(random() % most);
      return part(static_cast<int>(random() % 6), axis, first, count, stride);
    };
    std::vector<Step> steps(20, Step{PointwiseDesc{}});
    for (Step& step : steps) step = step_of({any_part()}, any_part());
    const ConcurrentGroups groups = groups_of(schedule_of(steps));
    shared += steps.size() - groups.size();
    std::map<size_t, size_t> group_of;
    for (size_t group = 0; group < groups.size(); ++group) {
      for (const int step : groups[group]) group_of[step] = group;
    }
    ASSERT_EQ(group_of.size(), steps.size());
    for (size_t b = 0; b < steps.size(); ++b) {
      for (size_t a = 0; a < b; ++a) {
        const bool is_ordered = meet(steps[a].outputs[0], steps[b].inputs[0]) ||
                                meet(steps[a].inputs[0], steps[b].outputs[0]) ||
                                meet(steps[a].outputs[0], steps[b].outputs[0]);
        ASSERT_TRUE(!is_ordered || group_of[a] < group_of[b]) << "steps " << a << " and " << b;
      }
    }
  }
  EXPECT_GT(shared, 1000U);
}

TEST(ConcurrentGroups, AShortcutRunsBesideTheMainPath) {
  std::shared_ptr<Backend> backend;
  try {
    backend = cuda::make_backend(
        {.arch = "sm_90", .activation_type = DataType::float16, .needs_compiler = false});
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  const test::Case& source =
      *std::ranges::find(test::all_cases(), "join_branches", &test::Case::name);
  const test::LoweredCase lowered(source, *backend);
  const std::vector<Step>& steps = lowered.schedule.steps;
  const auto main_path =
      std::ranges::find_if(
          steps,
          [](const Step& step) { return step.as<ConvDesc>() && step.conv().filters == 16; }) -
      steps.begin();
  const std::vector<int> with_shortcut{static_cast<int>(main_path),
                                       static_cast<int>(main_path) + 1};
  EXPECT_EQ(std::ranges::count(groups_of(lowered.schedule, {1, 1}), with_shortcut), 1);
  EXPECT_EQ(steps[main_path + 2].conv().taps(), 9);
}

}  // namespace
}  // namespace ingot
