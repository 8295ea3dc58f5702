#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "ingot/build.h"
#include "ingot/network.h"
#include "quant/pins.h"
#include "quant/search.h"

namespace ingot::quant {
namespace {

using enum Rung;

/// Engines take `slowdown` times what the layers' costs promise.
Measurements made_up(const std::vector<double>& errors, const std::vector<double>& costs,
                     double slowdown = 1) {
  Measurements model{.costs = costs};
  model.pins.resize(costs.size());
  model.middles.resize(costs.size());
  for (const double error : errors) model.sensitivities.push_back({error * error});
  model.latency_ratio = [=](const Recipe& recipe) {
    double ratio = 1;
    for (size_t i = 0; i < recipe.size(); ++i) ratio += recipe[i] == wide ? slowdown * costs[i] : 0;
    return ratio;
  };
  model.error = [=](const Recipe& recipe) {
    double sum = 0;
    for (size_t i = 0; i < recipe.size(); ++i)
      sum += recipe[i] == eight_bits ? errors[i] * errors[i] : 0;
    return std::sqrt(sum);
  };
  return model;
}

Recipe chosen(const Measurements& model, const Budget& budget) {
  const SearchResult result = search(model, budget);
  return result.curve[result.chosen].recipe;
}

TEST(SearchTest, SpendsTheLatencyWhereItBuysMost) {
  const Measurements model = made_up({0.1, 0.5, 0.01, 0.3}, {0.1, 0.1, 0.1, 0.5});
  EXPECT_EQ(chosen(model, {.latency_factor = 1.25}), (Recipe{wide, wide, eight_bits, eight_bits}));
}

TEST(SearchTest, ALayerThatIsNoFasterStaysWide) {
  const Measurements model = made_up({0.1, 0.001}, {0.1, -0.01});
  EXPECT_EQ(chosen(model, {.latency_factor = 1}), (Recipe{eight_bits, wide}));
}

TEST(SearchTest, CorrectsCostsThatWereTooLowOrTooHigh) {
  const std::vector<double> errors{0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1};
  const std::vector<double> costs(errors.size(), 0.07);
  EXPECT_EQ(std::ranges::count(chosen(made_up(errors, costs, 2), {1.3}), wide), 2);
  EXPECT_EQ(std::ranges::count(chosen(made_up(errors, costs, 0.6), {1.3}), wide), 7);
}

TEST(SearchTest, TakesTheFastestWithinTheError) {
  const Measurements model = made_up({0.1, 0.5, 0.01, 0.3}, {0.1, 0.1, 0.1, 0.1});
  EXPECT_EQ(chosen(model, {.max_error = 0.2}), (Recipe{eight_bits, wide, eight_bits, wide}));
}

/// Each layer also has BF16, with a tenth of the error at a third of the cost.
Measurements with_bf16(const std::vector<double>& errors, const std::vector<double>& costs) {
  Measurements model = made_up(errors, costs);
  for (size_t i = 0; i < costs.size(); ++i)
    model.middles[i] = {bf16, {errors[i] * errors[i] / 100}, costs[i] / 3};
  model.latency_ratio = [=, others = model.latency_ratio](const Recipe& recipe) {
    double ratio = others(recipe);
    for (size_t i = 0; i < recipe.size(); ++i) ratio += recipe[i] == bf16 ? costs[i] / 3 : 0;
    return ratio;
  };
  model.error = [=, others = model.error](const Recipe& recipe) {
    double error = others(recipe);
    for (size_t i = 0; i < recipe.size(); ++i)
      error = std::hypot(error, recipe[i] == bf16 ? errors[i] / 10 : 0);
    return error;
  };
  return model;
}

TEST(SearchTest, ClimbsToAMiddleRungFirst) {
  const Measurements model = with_bf16({0.1, 0.2, 0.3}, {0.3, 0.3, 0.3});
  EXPECT_EQ(chosen(model, {.latency_factor = 1.25}), (Recipe{eight_bits, bf16, bf16}));
  EXPECT_EQ(chosen(model, {.latency_factor = 1.35}), (Recipe{bf16, bf16, bf16}));
  EXPECT_EQ(chosen(model, {.latency_factor = 1.55}), (Recipe{bf16, bf16, wide}));
  EXPECT_EQ(chosen(model, {.max_error = 0.015}), (Recipe{bf16, wide, wide}));
}

TEST(SearchTest, SaysWhatPinsLeavePossible) {
  Measurements model = made_up({0.1, 0.5}, {0.4, 0.1});
  model.pins[0] = false;
  try {
    search(model, {.latency_factor = 1.3});
    FAIL();
  } catch (const Error& error) {
    EXPECT_TRUE(std::string(error.what()).ends_with("the least is 1.400")) << error.what();
  }
}

TEST(SearchTest, PatternsMatchWholeNames) {
  EXPECT_TRUE(matches_pattern("/layer1/conv2/Conv", "/layer?/*Conv"));
  EXPECT_TRUE(matches_pattern("aab", "*ab*"));
  EXPECT_FALSE(matches_pattern("/layer10/Conv", "/layer?/*"));
  EXPECT_FALSE(matches_pattern("conv1", "conv"));
}

/// This is what the sanitizers see of a whole search.
TEST(SearchTest, RunsOnASmallNetwork) {
  const auto waves = [](const Ints& shape, int phase) {
    Tensor tensor(DataType::float32, shape);
    for (int64_t i = 0; i < tensor.element_count(); ++i) tensor.set(i, std::sin(i * i + phase) / 4);
    return tensor;
  };
  Network network;
  Network::Value x = network.add_input("x", DataType::float32, {"n", 16, 6, 6});
  for (int layer = 0; layer < 3; ++layer) {
    const Network::Value weights = network.add_constant(waves({16, 16, 3, 3}, layer).view());
    x = network.add(
        "Relu",
        {network.add("Add", {x, network.add("Conv", {x, weights}, {{"pads", Ints{1, 1, 1, 1}}})})});
  }
  network.add_output("y", x);
  BuildOptions options{
      .device = "cpu", .precision = "mixed", .opt_level = 0, .cache = false, .max_error = 0.02};
  options.calibration.next_sample = [&, count = 0]() mutable -> std::optional<Sample> {
    if (++count > 8) return std::nullopt;
    return Sample{{"x", waves({1, 16, 6, 6}, count)}};
  };
  const Tensor input = waves({1, 16, 6, 6}, 4);
  const Tensor actual = build(network, options).run({{"x", input.view()}}).at("y");
  const Tensor expected =
      build(network, {.device = "reference"}).run({{"x", input.view()}}).at("y");
  double error = 0;
  double norm = 0;
  for (int64_t i = 0; i < expected.element_count(); ++i) {
    error += std::pow(actual.get(i) - expected.get(i), 2);
    norm += std::pow(expected.get(i), 2);
  }
  EXPECT_LT(std::sqrt(error / norm), 0.04);
}

}  // namespace
}  // namespace ingot::quant
