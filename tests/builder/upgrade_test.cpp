// Plans from other builds of Ingot, whose schedules had other steps and other tactics.
#include "plan/tune/upgrade.h"

#include <gtest/gtest.h>

#include "backend/targets.h"
#include "builder/earlier_engines.h"
#include "builder/engine_builder.h"
#include "cpu/backend.h"
#include "cuda/backend.h"
#include "ingot/build.h"
#include "plan/tune/former_names.h"
#include "plugin/registry.h"
#include "support/errors.h"
#include "support/fixtures.h"
#include "support/temporary_folder.h"

namespace ingot {
namespace {

using Names = std::vector<std::string>;

class Upgrade : public testing::Test {
 protected:
  static EngineBuilder open(const char* fixture, std::shared_ptr<Backend> backend) {
    EngineIndex index;
    EngineFile file = EngineFile::open(File::open(fixtures_folder() / fixture), index);
    return {std::move(file), std::move(index), std::move(backend)};
  }

  static EngineBuilder open_cpu_engine() {
    return open("0.1.0/cpu.engine", cpu::make_backend(2, cpu::Isa::portable));
  }

  static std::shared_ptr<Backend> hopper() {
    return cuda::make_backend(
        {.arch = "sm_90", .activation_type = DataType::float16, .needs_compiler = false});
  }

  static Plan upgraded(const EngineBuilder& builder, const Plan& stored) {
    return builder.new_plan({.kept = builder.tactics_kept_from(stored).choices});
  }

  static size_t position_of(const Plan& plan, const std::string& node) {
    const auto is_wanted = [&](const StepIdentity& step) {
      return step.node == node && step.kind != "copy";
    };
    return std::ranges::find_if(plan.steps, is_wanted) - plan.steps.begin();
  }

  static Names tactics_of(const Plan& plan, const std::string& node) {
    Names names;
    for (const Choice& choice : plan.choices.at(position_of(plan, node))) {
      names.push_back(choice.tactic);
    }
    return names;
  }

  const PluginScope plugins_{{}};
};

TEST_F(Upgrade, FindsStepsWhereverTheyStood) {
  const EngineBuilder builder = open_cpu_engine();
  Plan stored = *builder.plan_for_target();
  const auto gained = static_cast<ptrdiff_t>(position_of(stored, "conv2"));
  stored.steps.erase(stored.steps.begin() + gained);
  stored.choices.erase(stored.choices.begin() + gained);
  stored.steps.push_back({"lost", "conv", stored.steps[position_of(stored, "conv0")].summary});
  stored.choices.push_back({{1024, "paired_blocks"}});
  std::ranges::reverse(stored.steps);
  std::ranges::reverse(stored.choices);

  const Plan plan = upgraded(builder, stored);
  EXPECT_EQ(tactics_of(plan, "conv0"), (Names{"winograd2_stages", "direct"}));
  EXPECT_EQ(tactics_of(plan, "conv8"), (Names{"winograd4_blocks", "direct"}));
  EXPECT_EQ(tactics_of(plan, "conv2"), tactics_of(builder.new_plan({}), "conv2"));
  EXPECT_EQ(builder.tactics_kept_from(stored).untuned.at(0).name, "conv2");
}

TEST_F(Upgrade, KeepsTheTacticOfAStepThatHasGainedFusedWork) {
  const EngineBuilder builder = open_cpu_engine();
  Plan stored = *builder.plan_for_target();
  stored.steps[position_of(stored, "conv2")].summary = "without its ReLU";
  EXPECT_EQ(tactics_of(upgraded(builder, stored), "conv2"), (Names{"paired_stages", "direct"}));
}

TEST_F(Upgrade, KeepsTheTacticsOfAStepThatHasBeenPadded) {
  const EngineBuilder builder = open_cpu_engine();
  Plan stored = *builder.plan_for_target();
  const size_t place = position_of(stored, "conv2");
  stored.steps[place].summary = "with fewer filters";
  for (Choice& choice : stored.choices[place]) choice.problem_size -= 64;
  const Plan plan = upgraded(builder, stored);
  EXPECT_EQ(tactics_of(plan, "conv2"), (Names{"paired_stages", "direct"}));
  EXPECT_EQ(plan.choices[position_of(plan, "conv2")][0].problem_size, 64 * 24);
}

TEST_F(Upgrade, LeavesWhatWasNeverTunedToTheCostModel) {
  KeptTactics kept{{{{8, "stepwise"}}, {{8, "simt_64"}}}};
  drop_unrivalled_tactics(kept);
  EXPECT_EQ(completed_choices(kept.choices[0], {{8, "new"}})[0].tactic, "new");
  EXPECT_EQ(completed_choices(kept.choices[1], {{8, "new"}})[0].tactic, "simt_64");
}

TEST_F(Upgrade, GoesByOrderAndSizeWhereStepsHaveNoNames) {
  const EngineBuilder builder = open_cpu_engine();
  Plan stored = *builder.plan_for_target();
  stored.steps.clear();
  stored.choices.insert(stored.choices.begin(), std::vector<Choice>{{7, "direct"}});
  const Plan plan = upgraded(builder, stored);
  EXPECT_EQ(tactics_of(plan, "conv0"), (Names{"winograd2_stages", "direct"}));
  EXPECT_EQ(tactics_of(plan, "conv2"), (Names{"paired_stages", "direct"}));
}

TEST_F(Upgrade, ReplacesOnlyTheTacticsThatAreGone) {
  const EngineBuilder builder = open_cpu_engine();
  Plan stored = *builder.plan_for_target();
  stored.choices[position_of(stored, "conv0")][1].tactic = "gone";
  stored.choices[position_of(stored, "conv2")][1] = {12288, "cudnn1_0", "paired_blocks"};
  const Plan plan = upgraded(builder, stored);
  const std::string fresh = tactics_of(builder.new_plan({}), "conv0")[1];
  EXPECT_EQ(tactics_of(plan, "conv0"), (Names{"winograd2_stages", fresh}));
  EXPECT_EQ(tactics_of(plan, "conv2"), (Names{"paired_stages", "paired_blocks"}));
}

TEST_F(Upgrade, AStrictLoadNamesAStepThatHasLostItsTactic) {
  EngineBuilder builder = open("0.1.0/cpu.engine", cpu::make_backend(1));
  Plan plan = builder.new_plan({});
  plan.build_id = "another";
  plan.choices[position_of(plan, "conv2")][0].tactic = "gone";
  builder.adopt(plan, {});
  EngineFile file = builder.file.restart_in(File::temporary());
  file.finish(builder.index);
  const TemporaryFolder folder;
  file.copy_to(folder.path() / "m.engine");
  const std::string error = error_of([&] { load(folder.path() / "m.engine", {.strict = true}); });
  EXPECT_NE(error.find("no plan for 1 of its"), std::string::npos) << error;
  EXPECT_NE(error.find("conv2"), std::string::npos) << error;
}

TEST_F(Upgrade, AGpuPlanKeepsItsTactics) {
  if (const std::string lack = test::lack_of_cuda(); !lack.empty()) GTEST_SKIP() << lack;
  const EngineBuilder builder = open("0.1.0/sm_90.engine", hopper());
  Names kept;
  for (const auto& choices : builder.tactics_kept_from(*builder.plan_for_target()).choices) {
    if (!choices.empty() && choices[0].tactic != "generated") kept.push_back(choices[0].tactic);
  }
  EXPECT_EQ(kept, (Names{"wgmma_64x32_splitk2", "simt_64", "wgmma_128x128_cooperative_multicast",
                         "wgmma_128x64_pingpong", "simt_64", "attention_simt"}));
}

TEST_F(Upgrade, AGeneralKernelThatWasReplacedCountsAsKept) {
  if (const std::string lack = test::lack_of_cuda(); !lack.empty()) GTEST_SKIP() << lack;
  const EngineBuilder builder = open("0.1.0/cpu.engine", hopper());
  const auto lacks_the_mean = [&](const char* tactic) {
    Plan stored;
    stored.steps.push_back({"reducemean22", "reduce", ""});
    stored.choices.push_back({{32, tactic}});
    const std::vector<Origin> untuned = builder.tactics_kept_from(stored).untuned;
    return std::ranges::count(untuned, "reducemean22", &Origin::name) > 0;
  };
  EXPECT_FALSE(lacks_the_mean("reduce"));
  EXPECT_TRUE(lacks_the_mean("gone"));
}

TEST_F(Upgrade, CompilesOnlyTheKernelsWhoseSourceHasChanged) {
  if (const std::string lack = test::lack_of_nvrtc(); !lack.empty()) GTEST_SKIP() << lack;
  CodeStore stored = open("v1/fp16_sm_90.engine", hopper()).new_plan({}).code;
  const auto changed = stored.extract(stored.begin());
  for (auto& [name, code] : stored) code = "stored";
  const std::shared_ptr<Backend> backend = hopper();
  backend->add_code(stored);
  CodeStore expected = stored;
  expected[changed.key()] = changed.mapped();
  EXPECT_EQ(open("v1/fp16_sm_90.engine", backend).new_plan({}).code, expected);
}

TEST(FormerNames, AreRead) {
  const std::pair<const char*, const char*> names[] = {
      {"wgmma_128x64_turns_shared", "wgmma_128x64_pingpong_multicast"},
      {"wgmma_128x256_joint", "wgmma_128x256_cooperative"},
      {"wgmma_64x32_split4", "wgmma_64x32_splitk4"},
      {"plain_64", "simt_64"},
      {"attention_plain", "attention_simt"},
      {"few_rows", "gemv"},
      {"short_lanes", "short_rows"},
      {"suppress", "nms"},
      {"lanes", "depthwise"}};
  std::vector<Tactic> offered;
  for (const auto& [former, current] : names) offered.push_back({current});
  for (size_t i = 0; i < offered.size(); ++i) {
    EXPECT_EQ(find_stored_tactic(offered, names[i].first), &offered[i]) << names[i].first;
    EXPECT_EQ(find_stored_tactic(offered, names[i].second), &offered[i]);
  }
  EXPECT_EQ(find_stored_tactic(offered, "plain_128"), nullptr);
}

}  // namespace
}  // namespace ingot
