#include <gtest/gtest.h>

#include <functional>
#include <random>

#include "core/dim.h"
#include "ingot/error.h"

namespace ingot {
namespace {

Shape three_symbols() { return {Dim::symbol(0, "a"), Dim::symbol(1, "b"), Dim::symbol(2, "c")}; }

int64_t floored(int64_t a, int64_t b) { return (a - (a % b + b) % b) / b; }

/// A formula, with its values at some points worked out in plain integers.
struct Sample {
  Dim dim;
  Ints values;
};

class Sampler {
 public:
  explicit Sampler(unsigned seed) : random_(seed) {
    for (int i = 0; i < 12; ++i) points.push_back({between(0, 9), between(0, 2), between(0, 40)});
  }

  Sample sample(int depth) {
    if (depth == 0) return between(0, 2) == 0 ? constant(between(-5, 9)) : symbol(between(0, 2));
    const Sample a = sample(depth - 1);
    const Sample b = sample(static_cast<int>(between(0, depth - 1)));
    const auto smaller = [](int64_t x, int64_t y) { return std::min(x, y); };
    const auto larger = [](int64_t x, int64_t y) { return std::max(x, y); };
    switch (between(0, 7)) {
      case 0: return combine(a, b, std::plus(), std::plus());
      case 1: return combine(a, b, std::minus(), std::minus());
      case 2: return combine(a, b, std::multiplies(), std::multiplies());
      case 3: return combine(a, b, min_of, smaller);
      case 4: return combine(a, b, max_of, larger);
      case 5: return combine(a, constant(between(1, 6)), floor_div, floored);
      case 6: return combine(a, constant(between(-4, -1)), floor_div, floored);
      default: return combine(a, combine(b, constant(1), max_of, larger), floor_div, floored);
    }
  }

  std::vector<SymbolValues> points;

 private:
  int64_t between(int64_t low, int64_t high) {
    return std::uniform_int_distribution(low, high)(random_);
  }

  Sample constant(int64_t value) const { return {value, Ints(points.size(), value)}; }

  Sample symbol(int64_t number) const {
    Sample result{three_symbols()[number], {}};
    for (const SymbolValues& point : points) result.values.push_back(point[number]);
    return result;
  }

  static Sample combine(const Sample& a, const Sample& b, const auto& on_formulas,
                        const auto& on_numbers) {
    Sample result{on_formulas(a.dim, b.dim), {}};
    for (size_t i = 0; i < a.values.size(); ++i) {
      result.values.push_back(on_numbers(a.values[i], b.values[i]));
    }
    return result;
  }

  std::mt19937 random_;
};

TEST(Dim, SimplifiedFormulasKeepTheirValuesAndTheirClaims) {
  for (unsigned seed = 0; seed < 5000; ++seed) {
    Sampler sampler(seed);
    const auto [dim, values] = sampler.sample(4);
    SCOPED_TRACE("seed " + std::to_string(seed) + ": " + to_string(dim));
    for (size_t i = 0; i < values.size(); ++i) {
      ASSERT_EQ(dim.evaluate(sampler.points[i]), values[i]);
      ASSERT_TRUE(values[i] >= 0 || !dim.is_never_negative());
      ASSERT_TRUE(values[i] % 2 == 0 || !dim.is_multiple_of(2));
    }
  }
}

TEST(Dim, EqualPolynomialsHaveOneForm) {
  for (unsigned seed = 0; seed < 500; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Sampler sampler(seed);
    const Dim a = sampler.sample(2).dim;
    const Dim b = sampler.sample(2).dim;
    const Dim c = sampler.sample(2).dim;
    ASSERT_TRUE(a * (b + c) == c * a + b * a);
    ASSERT_TRUE(a + b - a == b);
    ASSERT_TRUE(b == 0 || exact_div(a * b, b) == a);
  }
}

TEST(Dim, SurvivesEncoding) {
  for (unsigned seed = 0; seed < 1000; ++seed) {
    const Dim dim = Sampler(seed).sample(4).dim;
    Ints code;
    dim.encode(code);
    std::span<const int64_t> rest = code;
    ASSERT_TRUE(Dim::decode(rest, three_symbols()) == dim) << "seed " << seed;
    ASSERT_TRUE(rest.empty());
    rest = std::span(code).first(code.size() - 1);
    ASSERT_THROW(Dim::decode(rest, three_symbols()), Error);
  }
}

TEST(Dim, SimplifiesWhatNetworksNeed) {
  const Dim n = Dim::symbol(0, "n");
  EXPECT_EQ(to_string(floor_div(n * 768, 12)), "64*n");
  EXPECT_EQ(to_string(floor_div(floor_div(n + 1, 2) + 1, 2)), "floordiv(n+3, 4)");
  EXPECT_EQ(to_string(broadcast_of(min_of(n, 512), n)), "n");
  EXPECT_EQ(to_string(max_of(n + 1, 0)), "n+1");
  EXPECT_FALSE(exact_div(n + 1, 2));
}

TEST(Dim, BroadcastsWhicheverSideIsOne) {
  const Dim both = broadcast_of(Dim::symbol(0, "a"), Dim::symbol(1, "b"));
  EXPECT_EQ(both.evaluate({1, 5}), 5);
  EXPECT_EQ(both.evaluate({5, 1}), 5);
  EXPECT_EQ(both.evaluate({0, 1}), 0);
}

TEST(Dim, RefusesOverflowAndEndlessGrowth) {
  const Shape symbols = three_symbols();
  EXPECT_THROW((symbols[0] * symbols[0]).evaluate({int64_t{1} << 32}), Error);
  const auto keep_squaring = [&] {
    Dim power = symbols[0];
    for (int i = 0; i < 64; ++i) power = power * power;
  };
  EXPECT_THROW(keep_squaring(), Error);
}

}  // namespace
}  // namespace ingot
