#include "cpu/conv/conv_tactics.h"

#include <algorithm>
#include <cmath>

#include "core/text.h"
#include "cpu/bf16/bfloat_conv.h"
#include "cpu/conv/conv_kernels.h"
#include "cpu/device/host.h"

namespace ingot::cpu {
namespace {

enum class Method { lanes, amx, bfloat, winograd, paired, direct };

struct Recipe {
  const char* name;
  Method method;
  Sharing sharing = Sharing::blocks;
  int64_t side = 0;
};

constexpr Recipe recipes[] = {
    {"lanes", Method::lanes},
    {"amx_bf16_blocks", Method::amx, Sharing::blocks},
    {"amx_bf16_stages", Method::amx, Sharing::stages},
    {"bf16_blocks", Method::bfloat, Sharing::blocks},
    {"bf16_stages", Method::bfloat, Sharing::stages},
    {"winograd4_blocks", Method::winograd, Sharing::blocks, 4},
    {"winograd4_stages", Method::winograd, Sharing::stages, 4},
    {"winograd2_blocks", Method::winograd, Sharing::blocks, 2},
    {"winograd2_stages", Method::winograd, Sharing::stages, 2},
    {"paired_blocks", Method::paired, Sharing::blocks},
    {"paired_stages", Method::paired, Sharing::stages},
    {"direct", Method::direct},
};

bool applies(const Recipe& recipe, const StepOnMachine& site) {
  constexpr int64_t least_channels = 16;
  const ConvWork& conv = site.step.conv();
  const bool is_narrow = site.allows_bfloat && conv.groups == 1 &&
                         conv.weights->constant->type() == DataType::bfloat16;
  const bool is_wide = conv.groups == 1 && std::min(conv.channels, conv.filters) >= least_channels;
  const auto is_plain_3 = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  switch (recipe.method) {
    case Method::lanes: return fits_in_lanes(conv, site.kernels);
    case Method::amx: return is_narrow && has_matrix_unit();
    case Method::bfloat: return is_narrow;
    case Method::winograd: return is_wide && std::ranges::all_of(conv.axes, is_plain_3);
    case Method::paired: return is_wide;
    default: return true;
  }
}

/// Estimates the cycles that a step takes. The constants are rough figures from Zen 5.
class CostModel {
 public:
  CostModel(const StepOnMachine& site, const SymbolValues& symbols)
      : conv_(site.step.conv()),
        lanes_(static_cast<double>(site.kernels.lanes)),
        threads_(site.pool.size()),
        pixels_(site.step.outputs[0].shape[0].evaluate(symbols)),
        height_(std::max<int64_t>(conv_.axes[0].output.evaluate(symbols), 1)),
        width_(std::max<int64_t>(conv_.axes[1].output.evaluate(symbols), 1)) {}

  double cycles(const Recipe& recipe) const {
    const auto pixels = static_cast<double>(pixels_);
    const auto depth = static_cast<double>(conv_.taps() * conv_.group_channels());
    switch (recipe.method) {
      case Method::lanes: return 0;
      case Method::amx: return bfloat_cycles(recipe, pixels, depth, 8);
      case Method::bfloat: return bfloat_cycles(recipe, pixels, depth, has_matrix_unit() ? 1 : 1.8);
      case Method::winograd: return winograd_cycles(recipe);
      case Method::paired: {
        const double normalising = pixels * (5 * depth / lanes_ + 150);
        return shared_out(recipe, pixels, depth,
                          product_cycles(pixels, depth) / paired_speed_up() + normalising);
      }
      default: return with_weights(product_cycles(pixels, depth) / threads_, depth / threads_);
    }
  }

 private:
  double paired_speed_up() const {
    if (!has_separate_adders()) return 0.75;    // Four operations on two ports, in place of three.
    return lanes_ == most_lanes ? 1.25 : 1.08;  // With 16 registers the tile is too small for more.
  }

  double product_cycles(double rows, double depth) const {
    constexpr double multiply_adds_per_cycle = 2;
    const double vectors = std::ceil(static_cast<double>(conv_.group_filters()) / lanes_);
    return rows * depth * vectors * static_cast<double>(conv_.groups) / multiply_adds_per_cycle;
  }

  /// The time of a thread that computes for `cycles`, while it fetches `depth` rows of weights.
  double with_weights(double cycles, double depth) const {
    constexpr double weights_per_cycle = 2;
    const double fetching = depth * static_cast<double>(conv_.filters) / weights_per_cycle;
    return std::max(cycles, fetching) + 0.25 * std::min(cycles, fetching);
  }

  double shared_out(const Recipe& recipe, double rows, double depth, double cycles) const {
    if (recipe.sharing == Sharing::stages) {
      // Each stage waits for all threads, and reads what other cores wrote.
      constexpr double waiting_cycles = 6000;
      const double exchange = rows * depth / lanes_;
      return with_weights(cycles / threads_, depth / threads_) + waiting_cycles + exchange;
    }
    const double busy_threads = std::clamp(rows / (2 * tile_rows), 1.0, threads_);
    return with_weights(cycles / busy_threads, depth);
  }

  /// The weights are half as large, which counts as half the depth.
  double bfloat_cycles(const Recipe& recipe, double rows, double depth, double speed_up) const {
    const double narrowing = rows * depth / lanes_;
    return shared_out(recipe, rows, depth / 2, product_cycles(rows, depth) / speed_up + narrowing);
  }

  double winograd_cycles(const Recipe& recipe) const {
    constexpr double cycles_per_transformed_vector = 4;
    const int64_t images = pixels_ / (height_ * width_);
    const auto squares = static_cast<double>(images * ceil_div(height_, recipe.side) *
                                             ceil_div(width_, recipe.side));
    const auto positions = static_cast<double>((recipe.side + 2) * (recipe.side + 2));
    const double depth = positions * static_cast<double>(conv_.channels);
    const double transformed =
        squares * positions * static_cast<double>(conv_.channels + conv_.filters) / lanes_;
    return shared_out(recipe, squares, depth,
                      product_cycles(squares, depth) + cycles_per_transformed_vector * transformed);
  }

  const ConvWork& conv_;
  double lanes_;
  double threads_;
  int64_t pixels_;
  int64_t height_;
  int64_t width_;
};

}  // namespace

std::vector<Tactic> conv_tactics(const StepOnMachine& site, const SymbolValues& symbols) {
  constexpr double shortlist_margin = 1.25;
  const CostModel model(site, symbols);
  std::vector<std::pair<double, const Recipe*>> ranked;
  for (const Recipe& recipe : recipes) {
    if (applies(recipe, site)) ranked.emplace_back(model.cycles(recipe), &recipe);
  }
  std::ranges::sort(ranked);
  std::vector<Tactic> tactics;
  for (const auto& [cycles, recipe] : ranked) {
    // The matrix unit waits for memory, which the model knows little of.
    const bool is_close = cycles <= shortlist_margin * ranked.front().first;
    tactics.push_back(
        {.name = recipe->name, .is_shortlisted = is_close || recipe->method == Method::amx});
  }
  // The last tactic checks the others, so the plainest comes there too if it ranks higher.
  if (ranked.back().second->method != Method::direct)
    tactics.push_back({.name = "direct", .is_shortlisted = false});
  return tactics;
}

bool has_conv_tactic(const StepOnMachine& site, const std::string& tactic) {
  const Recipe* recipe = std::ranges::find(recipes, tactic, &Recipe::name);
  return recipe != std::end(recipes) && applies(*recipe, site);
}

std::unique_ptr<Kernel> make_conv(const StepOnMachine& site, const std::string& tactic,
                                  WeightPool& weights) {
  const Recipe* recipe = std::ranges::find(recipes, tactic, &Recipe::name);
  if (recipe == std::end(recipes)) fail("there is no tactic called {}", in_quotes(tactic));
  switch (recipe->method) {
    case Method::lanes: return make_lane_conv(site, weights);
    case Method::amx:
    case Method::bfloat:
      return make_bfloat_conv(site, bfloat_kernels(recipe->method == Method::amx), recipe->sharing,
                              weights);
    case Method::winograd: return make_winograd_conv(site, recipe->side, recipe->sharing, weights);
    case Method::paired: return make_paired_conv(site, recipe->sharing, weights);
    default: return make_direct_conv(site, weights);
  }
}

}  // namespace ingot::cpu
