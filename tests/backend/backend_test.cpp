// Every tactic of every back end against the reference kernels. `--gtest_filter=*cuda*` selects the
// tests that need a GPU.
#include <gtest/gtest.h>

#include <list>
#include <set>

#include "backend/harness.h"
#include "backend/targets.h"
#include "cpu/backend.h"
#include "cuda/backend.h"
#include "os/os.h"
#include "plan/steps/conv.h"
#include "plan/tune/unfused_tactics.h"

namespace ingot::test {
namespace {

/// Under compute-sanitizer, INGOT_TEST_SANITIZER is the number of cases to try each of Ingot's own
/// tactics on, besides those where it comes first.
std::optional<size_t> sanitizer_samples() {
  const auto setting = os::environment("INGOT_TEST_SANITIZER");
  return setting ? std::optional(std::stoul(*setting)) : std::nullopt;
}

/// INGOT_TEST_SAMPLE is the same for a quick run, which keeps its guard bytes and vendors' tactics.
std::optional<size_t> cases_for_each_tactic() {
  const auto setting = os::environment("INGOT_TEST_SAMPLE");
  return setting ? std::optional<size_t>(std::stoul(*setting)) : sanitizer_samples();
}

/// Pairs of a tactic and a case, spread evenly over the cases that each tactic is offered for.
using Sample = std::set<std::pair<std::string, std::string>>;

Sample sample_tactics(const Backend& backend, size_t cases_each) {
  std::map<std::string, std::vector<std::string>> cases_by_tactic;
  for (const Case& source : all_cases()) {
    for (const std::vector<Tactic>& offered : LoweredCase(source, backend).tactics) {
      for (const Tactic& tactic : offered) {
        if (tactic.is_vendor && sanitizer_samples()) continue;
        cases_by_tactic[tactic.name].push_back(source.name);
      }
    }
  }
  Sample sample;
  size_t shift = 0;  // Spreads the tactics of one family over different cases.
  for (const auto& [tactic, cases] : cases_by_tactic) {
    const size_t count = std::min(cases_each, cases.size());
    for (size_t i = 0; i < count; ++i) {
      sample.emplace(tactic, cases[(i * cases.size() / count + shift) % cases.size()]);
    }
    ++shift;
  }
  return sample;
}

struct Device {
  bool tries(const Tactic& tactic, const Case& source) const {
    // Narrows the test down while a kernel is being written.
    static const std::string wanted = os::environment("INGOT_TEST_TACTICS").value_or("");
    if (!tactic.name.starts_with(wanted)) return false;
    return !sample || sample->contains({tactic.name, source.name});
  }

  std::shared_ptr<Backend> backend;
  std::optional<Sample> sample;
};

/// A target's position in `all_targets()`, and a case's in `all_cases()`.
class BackendTest : public testing::TestWithParam<std::tuple<size_t, size_t>> {
 public:
  static void TearDownTestSuite() { devices.clear(); }

 protected:
  /// Back ends are kept, so a kernel that several cases need is compiled once.
  static const Device& open(const Target& target) {
    Device& device = devices[target.name];
    if (device.backend) return device;
    device.backend = target.open();
    if (const auto count = cases_for_each_tactic())
      device.sample = sample_tactics(*device.backend, *count);
    return device;
  }

 private:
  static inline std::map<std::string, Device> devices;
};

void check(const Case& source, Backend& backend, const std::vector<std::string>& tactics,
           bool may_decline) {
  SCOPED_TRACE(
      text("case {}, seed {}, tactics {}", source.name, source.seed(), join(tactics, " ")));
  std::string declined;
  std::vector<Tensor> results;
  try {
    results = sanitizer_samples() ? run_case_apart(source, backend, tactics)
                                  : run_case(source, backend, tactics, declined);
  } catch (const Error& error) {
    FAIL() << error.what();
  }
  EXPECT_TRUE(declined.empty() || may_decline) << declined;
  for (size_t i = 0; i < results.size(); ++i) {
    if (!is_present(results[i])) continue;
    const Example& example = examples_of(source)[i];

    EXPECT_EQ(difference(results[i], example.expected, backend.coarsest_type()), "")
        << "batch and length " << to_string(example.sizes);
  }
}

TEST_P(BackendTest, MatchesReference) {
  const Target& target = all_targets()[std::get<0>(GetParam())];
  if (const std::string lack = target.lack(); !lack.empty()) GTEST_SKIP() << lack;
  const Device& device = open(target);
  Backend& backend = *device.backend;
  const Case& source = all_cases()[std::get<1>(GetParam())];

  if (backend.uses_host_memory() && source.name.starts_with("coded_fp8")) {
    GTEST_SKIP() << "a CPU runs these layers in FP32, by methods that do not keep ties exact";
  }

  const LoweredCase lowered(source, backend);
  std::vector<KernelRequest> requests;
  for (size_t step = 0; step < lowered.tactics.size(); ++step) {
    for (const Tactic& tactic : lowered.tactics[step]) {
      if (!device.tries(tactic, source)) continue;
      requests.push_back({&lowered.schedule.steps[step], tactic.name});
    }
  }
  backend.compile(requests, {});

  // One step changes at a time, so a failure points at one tactic.
  const std::vector<std::string> first = lowered.first_tactics();
  check(source, backend, first, false);
  for (size_t step = 0; step < first.size(); ++step) {
    for (const Tactic& tactic : lowered.tactics[step]) {
      if (tactic.name == first[step] || !device.tries(tactic, source)) continue;
      std::vector<std::string> tactics = first;
      tactics[step] = tactic.name;
      check(source, backend, tactics, tactic.is_vendor);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(All, BackendTest,
                         testing::Combine(testing::Range<size_t>(0, all_targets().size()),
                                          testing::Range<size_t>(0, all_cases().size())),
                         [](const auto& info) {
                           return all_targets()[std::get<0>(info.param)].name + "_" +
                                  all_cases()[std::get<1>(info.param)].name;
                         });

/// Whether the tactic runs the case at all its sizes. `MatchesReference` checks the results.
bool takes(const Case& source, Backend& backend, const std::vector<std::string>& tactics) {
  std::string declined;
  run_case(source, backend, tactics, declined);
  return declined.empty();
}

/// A target's position in `all_targets()`.
class VendorTactics : public testing::TestWithParam<size_t> {};

// A library may decline some sizes, but one that declines all is not being called correctly.
TEST_P(VendorTactics, EachTakesSomeCase) {
  const Target& target = all_targets()[GetParam()];
  if (const std::string lack = target.lack(); !lack.empty()) GTEST_SKIP() << lack;
  if (sanitizer_samples()) GTEST_SKIP() << "the sanitizer is for Ingot's own kernels";
  const std::shared_ptr<Backend> backend = target.open();
  std::map<std::string, bool> has_run;
  for (const Case& source : all_cases()) {
    const LoweredCase lowered(source, *backend);
    for (size_t step = 0; step < lowered.tactics.size(); ++step) {
      for (const Tactic& tactic : lowered.tactics[step]) {
        if (!tactic.is_vendor || has_run[tactic.name]) continue;
        std::vector<std::string> tactics = lowered.first_tactics();
        tactics[step] = tactic.name;
        has_run[tactic.name] = takes(source, *backend, tactics);
      }
    }
  }
  if (has_run.empty()) GTEST_SKIP() << "no vendor's library offers a tactic here";
  for (const auto& [name, ran] : has_run) EXPECT_TRUE(ran) << name << " declined every case";
}

std::vector<size_t> gpu_targets() {
  std::vector<size_t> positions;
  for (size_t i = 0; i < all_targets().size(); ++i) {
    if (all_targets()[i].name.starts_with("cuda")) positions.push_back(i);
  }
  return positions;
}

INSTANTIATE_TEST_SUITE_P(All, VendorTactics, testing::ValuesIn(gpu_targets()),
                         [](const auto& info) { return all_targets()[info.param].name; });

/// Compiles each step's first tactic. When all cases are taken, each other tactic too, once.
void compile_without_gpu(cuda::BackendOptions options, const std::string& case_prefix = "") {
  if (const std::string lack = lack_of_nvrtc(); !lack.empty()) GTEST_SKIP() << lack;
  // The precisions have many kernels in common.
  static const DiskCache kernels = DiskCache::in_memory();
  options.arch = os::environment("INGOT_TEST_ARCH").value_or("sm_90");
  options.cache = kernels;
  const std::shared_ptr<Backend> backend = cuda::make_backend(options);
  if (backend->obstacle().empty()) GTEST_SKIP() << "there is a GPU, on which the kernels also run";
  std::list<LoweredCase> cases;
  std::vector<KernelRequest> requests;
  std::set<std::string> seen;
  // Narrows the test down while a kernel is being written.
  const std::string wanted = os::environment("INGOT_TEST_CASES").value_or("");
  for (const Case& source : all_cases()) {
    if (!source.name.starts_with(case_prefix) || !source.name.starts_with(wanted)) continue;
    const LoweredCase& lowered = cases.emplace_back(source, *backend);
    const std::vector<std::string> tactics = lowered.first_tactics();
    for (size_t step = 0; step < tactics.size(); ++step) {
      for (const Tactic& tactic : lowered.tactics[step]) {
        const bool is_new = case_prefix.empty() && seen.insert(tactic.name).second;
        if (is_new || tactic.name == tactics[step])
          requests.push_back({&lowered.schedule.steps[step], tactic.name});
      }
    }
  }
  EXPECT_FALSE(backend->compile(requests, {}).empty());
}

/// A plan names tactics, and is used at other sizes than it was made for.
void expect_the_same_tactics_at_every_size(const Backend& backend) {
  for (const Case& source : all_cases()) {
    const LoweredCase lowered(source, backend);
    for (const Step& step : lowered.schedule.steps) {
      if (step.is_on_host()) continue;
      const auto names_at = [&](int64_t size) {
        std::set<std::string> names;
        const SymbolValues symbols(lowered.graph.symbols().size(), size);
        for (const Tactic& tactic : backend.tactics(step, symbols)) names.insert(tactic.name);
        return names;
      };
      EXPECT_EQ(names_at(1), names_at(3000)) << source.name << " on " << backend.target();
    }
  }
}

TEST(Tactics, AreOfferedAtEverySizeOnTheCpu) {
  expect_the_same_tactics_at_every_size(*cpu::make_backend(2));
}

TEST(Tactics, AreOfferedAtEverySizeOnTheGpu) {
  if (const std::string lack = lack_of_cuda(); !lack.empty()) GTEST_SKIP() << lack;
  for (const DataType type : {DataType::float32, DataType::float16}) {
    expect_the_same_tactics_at_every_size(
        *cuda::make_backend({.arch = "sm_90", .activation_type = type, .needs_compiler = false}));
  }
}

TEST(NvrtcTest, CompilesEachCaseInFp32) { compile_without_gpu({}); }
TEST(NvrtcTest, CompilesEachCaseInFp16) {
  compile_without_gpu({.activation_type = DataType::float16});
}

/// Leaves out tile sizes, and types but for the tensor cores'.
std::string family_of(const Step& step, const Tactic& tactic) {
  std::string name = tactic.name;
  std::erase_if(name, [](char c) { return c >= '0' && c <= '9'; });
  const bool has_blocks = step.as<ConvDesc>() != nullptr && step.conv().block_weights != nullptr;
  const auto type = step.inputs.empty() ? DataType::undefined : step.inputs[0].type;
  const bool multiplies = name.find("mma") != std::string::npos;
  return text("{} {} {} {}", kind_of(step), name, has_blocks,
              multiplies ? type : DataType::undefined);
}

class EachArchitecture : public testing::TestWithParam<int> {};

TEST_P(EachArchitecture, CompilesEachFamilyOfKernels) {
  if (const std::string lack = lack_of_cuda(); !lack.empty()) GTEST_SKIP() << lack;
  const cuda::BackendOptions options{.arch = text("sm_{}", GetParam()),
                                     .activation_type = DataType::float16,
                                     .uses_vendor_libraries = false};
  std::shared_ptr<Backend> backend;
  try {
    backend = cuda::make_backend(options);
  } catch (const Error& error) {
    if (std::string_view(error.what()).find("is not installed") == std::string::npos) throw;
    GTEST_SKIP() << error.what();
  }
  std::list<LoweredCase> cases;
  std::vector<KernelRequest> requests;
  std::set<std::string> seen;
  for (const Case& source : all_cases()) {
    const LoweredCase& lowered = cases.emplace_back(source, *backend);
    for (size_t i = 0; i < lowered.tactics.size(); ++i) {
      const Step& step = lowered.schedule.steps[i];
      for (const Tactic& tactic : lowered.tactics[i]) {
        const bool is_new = seen.insert(family_of(step, tactic)).second;
        // NVRTC 12, which this architecture needs, has a fault with negative indices.
        const bool is_at_risk = GetParam() == 61 && step.desc->may_fault();
        if (is_unfused(tactic.name) || !(is_new || is_at_risk)) continue;
        requests.push_back({&step, tactic.name});
      }
    }
  }
  EXPECT_GT(backend->compile(requests, {}).size(), 50);
}

INSTANTIATE_TEST_SUITE_P(Nvrtc, EachArchitecture,
                         testing::Values(61, 70, 75, 80, 86, 87, 89, 100, 120),
                         testing::PrintToStringParamName());

TEST(NvrtcTest, CompilesTheTensorCoresOtherTypes) {
  for (const char* prefix : {"conv_stem_3", "conv_3x3_deep", "conv_groups_of_8", "attention_64"}) {
    compile_without_gpu({.activation_type = DataType::bfloat16}, prefix);
    compile_without_gpu({.allows_tf32 = true}, prefix);
  }
}

}  // namespace
}  // namespace ingot::test
