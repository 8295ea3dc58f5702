// What the CPU back end promises beyond the cases that all back ends share.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "backend/harness.h"
#include "cpu/device/host.h"
#include "support/environment.h"

namespace ingot::test {
namespace {

using cpu::Isa;

/// Runs a case with `tactic` for each step that offers it, and the baseline for the others.
std::vector<Tensor> run_with(const Case& source, Backend& backend, const std::string& tactic) {
  const LoweredCase lowered(source, backend);
  std::vector<std::string> tactics;
  for (const std::vector<Tactic>& offered : lowered.tactics) {
    tactics.push_back(offered.empty() ? "" : offered.back().name);
    if (std::ranges::count(offered, tactic, &Tactic::name) > 0) tactics.back() = tactic;
  }
  if (std::ranges::count(tactics, tactic) == 0)
    fail("no step of {} offers {}", source.name, tactic);
  std::string declined;
  std::vector<Tensor> results = run_case(source, backend, tactics, declined);
  EXPECT_EQ(declined, "");
  return results;
}

class CpuTest : public testing::TestWithParam<Isa> {
 protected:
  void SetUp() override {
    if (!cpu::is_supported(GetParam())) GTEST_SKIP() << "this CPU lacks the instruction set";
  }

  static std::shared_ptr<Backend> backend(int threads = 1) {
    return cpu::make_backend(threads, GetParam());
  }

  /// The largest error of a function on an even grid, in units of `floor` plus the true value.
  static double worst_error(ScalarOp op, float low, float high, double floor) {
    constexpr int64_t count = 100001;
    std::vector<float> x(count);
    std::vector<float> y(count);
    for (int64_t i = 0; i < count; ++i)
      x[i] = std::lerp(low, high, static_cast<float>(i) / (count - 1));
    EXPECT_TRUE(
        cpu::kernels_for(GetParam()).apply({{op}, {{x.data(), 0, 1}}, y.data(), 0, 1, count}));
    double worst = 0;
    for (int64_t i = 0; i < count; ++i) {
      const double exact = apply(ScalarFunction{op}, x[i], 0.0, 0.0);
      const double error = std::abs(y[i] - exact) / (std::abs(exact) + floor);
      if (std::isnan(error)) return INFINITY;
      worst = std::max(worst, error);
    }
    return worst;
  }
};

TEST_P(CpuTest, BitsDoNotDependOnTheThreadCount) {
  const auto one = backend(1);
  const auto several = backend(5);
  for (const Case& source : all_cases()) {
    const LoweredCase lowered(source, *one);
    std::set<std::string> tactics;
    for (const std::vector<Tactic>& offered : lowered.tactics) {
      for (const Tactic& tactic : offered) tactics.insert(tactic.name);
    }
    for (const std::string& tactic : tactics) {
      EXPECT_TRUE(std::ranges::equal(run_with(source, *one, tactic),
                                     run_with(source, *several, tactic), have_same_bits))
          << source.name << " with " << tactic;
    }
  }
}

TEST_P(CpuTest, FunctionsAreAccurateOverTheirWholeRange) {
  constexpr double tiny = 1e-38;
  EXPECT_LT(worst_error(ScalarOp::exp, -86, 88.7F, tiny), 5e-7);
  EXPECT_LT(worst_error(ScalarOp::sigmoid, -80, 80, tiny), 5e-7);
  EXPECT_LT(worst_error(ScalarOp::mish, -80, 80, tiny), 1e-6);
  EXPECT_LT(worst_error(ScalarOp::softplus, -80, 80, tiny), 1e-6);
  EXPECT_LT(worst_error(ScalarOp::log, 0.5F, 2, tiny), 5e-7);
  for (const float high : {1e-39F, 1.0F, 3e38F}) {
    EXPECT_LT(worst_error(ScalarOp::log, high / 1e4F, high, tiny), 5e-7) << high;
    EXPECT_LT(worst_error(ScalarOp::log1p, -std::min(high, 0.99F), high, tiny), 5e-7) << high;
  }
  EXPECT_LT(worst_error(ScalarOp::sin, -1, 1, tiny), 2e-7);
  for (const float reach : {7.0F, 1e4F, 1e30F}) {
    EXPECT_LT(worst_error(ScalarOp::sin, -reach, reach, 1), 2e-7) << reach;
    EXPECT_LT(worst_error(ScalarOp::cos, -reach, reach, 1), 2e-7) << reach;
  }
  for (const float reach : {1e-6F, 1.0F, 100.0F}) {
    EXPECT_LT(worst_error(ScalarOp::tanh, -reach, reach, tiny), 1e-6) << reach;
    EXPECT_LT(worst_error(ScalarOp::erf, -reach, reach, tiny), 1e-6) << reach;
    EXPECT_LT(worst_error(ScalarOp::gelu, -reach, reach, 1), 5e-7) << reach;
    EXPECT_LT(worst_error(ScalarOp::gelu_tanh, -reach, reach, 1), 5e-7) << reach;
  }
}

TEST_P(CpuTest, LogSoftmaxKeepsSmallLogProbabilities) {
  const float scores[] = {-20, 0, -21};
  float result[3];
  cpu::kernels_for(GetParam())
      .softmax({.input = scores, .output = result, .rows = 1, .length = 3, .is_log = true});
  const double exact = -std::log1p(std::exp(-20.0) + std::exp(-21.0));
  EXPECT_NEAR(result[1] / exact, 1, 1e-6);
}

/// Multiplies by powers of two from 2^-`reach` to 2^`reach`. The negative reach undoes it.
Value* scale_unevenly(Sketch& g, Value* x, const Ints& shape, int reach) {
  Tensor scales(DataType::float32, shape);
  for (int i = 0; i < scales.element_count(); ++i) {
    scales.data<float>()[i] = std::ldexp(1.0F, (i * 8 % 21 - 10) * reach / 10);
  }
  Value* scaled = g.add("Mul", {x, g.constant(scales)});
  const auto known = constant_inputs(*scaled->producer);
  return known ? g.constant(evaluate_node(*scaled->producer, *known).front()) : scaled;
}

/// A linear layer whose rows, channels and filters differ widely in size, but not its result.
Case badly_scaled_layer(int row_reach, int channel_reach, int filter_reach) {
  constexpr int64_t rows = 40;
  constexpr int64_t channels = 800;
  constexpr int64_t filters = 56;
  const auto write = [=](Sketch& g) {
    Value* weights = g.weights({channels, filters}, channels);
    weights = scale_unevenly(g, weights, {channels, 1}, -channel_reach);
    weights = scale_unevenly(g, weights, {filters}, filter_reach);
    Value* x = scale_unevenly(g, g.input({rows, channels}, {0, 1}), {channels}, channel_reach);
    Value* y = g.add("MatMul", {scale_unevenly(g, x, {rows, 1}, row_reach), weights});
    return scale_unevenly(g, scale_unevenly(g, y, {rows, 1}, -row_reach), {filters}, -filter_reach);
  };
  return {text("scales_{}_{}_{}", row_reach, channel_reach, filter_reach), write, {{1, 1}}};
}

// Adding inputs to weights would lose the smaller of the two, if they were not normalised.
TEST_P(CpuTest, PairedProductIsAccurateAtAnyScale) {
  for (const Case& source : {badly_scaled_layer(90, 0, 0), badly_scaled_layer(0, 60, 0),
                             badly_scaled_layer(0, 0, 60), badly_scaled_layer(30, 30, 30)}) {
    const Tensor result = run_with(source, *backend(), "paired_blocks").front();
    EXPECT_EQ(difference(result, examples_of(source).front().expected, DataType::float32), "")
        << source.name;
  }
}

/// Multiplies the elements at `places` by infinity.
Value* with_infinities(Sketch& g, Value* x, const Ints& shape, const Ints& places) {
  Tensor factors = filled_tensor(DataType::float32, shape, 1);
  for (const int64_t place : places) factors.data<float>()[place] = INFINITY;
  Value* product = g.add("Mul", {x, g.constant(factors)});
  const auto known = constant_inputs(*product->producer);
  return known ? g.constant(evaluate_node(*product->producer, *known).front()) : product;
}

/// Its depth takes two slices of the paired GEMM.
Case layer_with_infinities(const std::string& name, const Ints& in_input, const Ints& in_weights) {
  const auto write = [=](Sketch& g) {
    Value* x = with_infinities(g, g.input({20, 800}, {-1, 1}), {20, 800}, in_input);
    Value* weights = with_infinities(g, g.weights({800, 56}, 800), {800, 56}, in_weights);
    Value* y = g.add("Add", {g.add("MatMul", {x, weights}), g.weights({56}, 1)});
    return name == "relu" ? g.add("Relu", {y}) : y;
  };
  return {"infinite_" + name, write, {{1, 1}}};
}

TEST_P(CpuTest, PairedProductGivesInfinitiesAsIeeeDoes) {
  // Each place in a group of three, neighbouring rows, the last element, and two in one row.
  const Ints places{0, 801, 4002, 5605, 6390, 15999};
  for (const Case& source :
       {layer_with_infinities("inputs", places, {}), layer_with_infinities("relu", places, {}),
        layer_with_infinities("weights", {}, {0, 57, 114})}) {
    const Tensor expected = examples_of(source).front().expected;
    for (const char* tactic : {"paired_blocks", "paired_stages"}) {
      const Tensor result = run_with(source, *backend(), tactic).front();
      int64_t infinities = 0;
      for (int64_t i = 0; i < result.element_count(); ++i) {
        const double wanted = real_at(expected, i);
        const double got = real_at(result, i);
        infinities += std::isinf(wanted) ? 1 : 0;
        ASSERT_TRUE(got == wanted || std::abs(got - wanted) < 1e-4 ||
                    (std::isnan(got) && std::isnan(wanted)))
            << source.name << ", " << tactic << ": element " << i << " is " << got << ", not "
            << wanted;
      }
      EXPECT_GT(infinities, 50);
    }
  }
}

TEST_P(CpuTest, PairedProductKeepsZerosExact) {
  const Case source{"zero_rows", [](Sketch& g) {
                      return g.add("MatMul", {g.input({12, 64}, {0, 0}), g.weights({64, 32}, 64)});
                    }};
  const Tensor result = run_with(source, *backend(), "paired_stages").front();
  for (int64_t i = 0; i < result.element_count(); ++i) ASSERT_EQ(real_at(result, i), 0) << i;
}

INSTANTIATE_TEST_SUITE_P(Cpu, CpuTest, testing::ValuesIn(cpu::all_isas),
                         [](const auto& info) { return to_string(info.param); });

TEST(CpuIsaTest, TheEnvironmentCapsIt) {
  for (const Isa isa : cpu::all_isas) {
    if (!cpu::is_supported(isa)) continue;
    const Setting cap("INGOT_CPU_ISA", to_string(isa));
    EXPECT_EQ(cpu::make_backend(1)->target(), to_string(isa));
  }
  const Setting cap("INGOT_CPU_ISA", "sse9");
  try {
    cpu::make_backend(1);
    ADD_FAILURE() << "an unknown instruction set was accepted";
  } catch (const Error& error) {
    EXPECT_STREQ(error.what(),
                 "INGOT_CPU_ISA is \"sse9\", but must be portable, avx2, avx512 or neon");
  }
}

}  // namespace
}  // namespace ingot::test
