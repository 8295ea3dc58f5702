#include "cpu/conv/conv_tactics.h"

#include <algorithm>
#include <cmath>

#include "core/text.h"
#include "cpu/bf16/bfloat_conv.h"
#include "cpu/conv/conv_kernels.h"
#include "cpu/device/host.h"
#include "cpu/int8/integer.h"
#include "cpu/tactics.h"
#include "ops/nn/window.h"
#include "plan/steps/conv.h"

namespace ingot::cpu {
namespace {

enum class Method { depthwise, amx, bfloat, winograd, bfloat_winograd, paired, dot, gemv, direct };

struct Recipe {
  const char* name;
  Method method;
  Sharing sharing = Sharing::blocks;
  int64_t side = 0;
};

constexpr Recipe recipes[] = {
    {"depthwise", Method::depthwise},
    {"amx_bf16_blocks", Method::amx, Sharing::blocks},
    {"amx_bf16_stages", Method::amx, Sharing::stages},
    {"bf16_blocks", Method::bfloat, Sharing::blocks},
    {"bf16_stages", Method::bfloat, Sharing::stages},
    {"winograd4_blocks", Method::winograd, Sharing::blocks, 4},
    {"winograd4_stages", Method::winograd, Sharing::stages, 4},
    {"winograd2_blocks", Method::winograd, Sharing::blocks, 2},
    {"winograd2_stages", Method::winograd, Sharing::stages, 2},
    {"bf16_winograd2_blocks", Method::bfloat_winograd, Sharing::blocks, 2},
    {"bf16_winograd2_stages", Method::bfloat_winograd, Sharing::stages, 2},
    {"paired_blocks", Method::paired, Sharing::blocks},
    {"paired_stages", Method::paired, Sharing::stages},
    {"dot", Method::dot},
    {"gemv_16_bits", Method::gemv},
    {"direct", Method::direct},
};

bool applies(const Recipe& recipe, const StepContext& context) {
  constexpr int64_t least_channels = 16;
  const ConvDesc& conv = context.step.conv();
  const bool is_narrow = multiplies_in_bfloat(context);
  const bool is_wide = conv.groups == 1 && std::min(conv.channels, conv.filters) >= least_channels;
  const auto is_plain_3 = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1;
  };
  switch (recipe.method) {
    case Method::depthwise: return fits_in_lanes(conv, context.kernels);
    case Method::amx: return is_narrow && has_amx();
    case Method::bfloat: return is_narrow;
    case Method::bfloat_winograd:
      // It rounds more than `bfloat` does, and with fewer channels the transforms take the time.
      if (!is_narrow || conv.channels < 4 * least_channels) return false;
      [[fallthrough]];
    case Method::winograd:
      return context.allows_winograd && is_wide && std::ranges::all_of(conv.axes, is_plain_3);
    case Method::paired: return context.allows_winograd && is_wide;
    case Method::dot: return has_few_filters(conv);
    case Method::gemv: return is_wide && seems_to_fit_16_bits(conv);
    default: return true;
  }
}

/// Estimates the cycles that a step takes. The constants are rough figures from Zen 5.
class CostModel {
 public:
  CostModel(const StepContext& context, const SymbolValues& symbols)
      : conv_(context.step.conv()),
        lanes_(static_cast<double>(context.kernels.lanes)),
        threads_(context.pool.size()),
        pixels_(context.step.outputs[0].shape[0].evaluate(symbols)),
        height_(std::max<int64_t>(conv_.axes[0].output.evaluate(symbols), 1)),
        width_(std::max<int64_t>(conv_.axes[1].output.evaluate(symbols), 1)) {}

  double cycles(const Recipe& recipe) const {
    const auto pixels = static_cast<double>(pixels_);
    const auto k_size = static_cast<double>(conv_.taps() * conv_.group_channels());
    switch (recipe.method) {
      case Method::depthwise: return 0;
      case Method::amx: return bfloat_cycles(recipe, pixels, k_size, 8);
      case Method::bfloat: return bfloat_cycles(recipe, pixels, k_size, bfloat_speed_up());
      case Method::winograd:
      case Method::bfloat_winograd: return winograd_cycles(recipe);
      case Method::paired: {
        const double normalising = pixels * (5 * k_size / lanes_ + 150);
        return shared_out(recipe, pixels, k_size,
                          gemm_cycles(pixels, k_size) / paired_speed_up() + normalising);
      }
      case Method::dot: {
        constexpr double cycles_across_lanes = 5;
        const double results = pixels * static_cast<double>(conv_.filters);
        return results * (k_size / lanes_ / 2 + cycles_across_lanes) / threads_;
      }
      case Method::gemv: {
        // Widening a vector costs as much as a row's product, and serves three rows.
        const double rows = pixels + std::ceil(pixels / 3);
        return with_weights(1.5 * gemm_cycles(rows, k_size) / threads_, k_size / 2 / threads_);
      }
      default:
        return with_weights(gemm_cycles(pixels, k_size * share_inside()) / threads_,
                            k_size / threads_);
    }
  }

 private:
  /// The share of the taps that `direct` cannot skip, which is well below 1 under wide dilation.
  double share_inside() const {
    const auto along = [](const WindowAxis& axis, int64_t pixels) {
      if (axis.dilation == 1 || axis.pad_before == 0) return 1.0;
      const auto mean_shift = static_cast<double>(axis.kernel * axis.dilation) / 4;
      return std::max(1 - mean_shift / static_cast<double>(pixels * axis.stride),
                      1 / static_cast<double>(axis.kernel));
    };
    return along(conv_.axes[0], height_) * along(conv_.axes[1], width_);
  }

  /// Intel's cores with AMX multiply vectors of BF16 no faster than FP32.
  static double bfloat_speed_up() { return has_amx() ? 1 : 1.9; }

  double paired_speed_up() const {
    if (!has_separate_adders()) return 0.75;    // Four operations on two ports, in place of three.
    return lanes_ == most_lanes ? 1.25 : 1.08;  // With 16 registers the tile is too small for more.
  }

  double gemm_cycles(double rows, double k_size) const {
    constexpr double multiply_adds_per_cycle = 2;
    const double vectors = std::ceil(static_cast<double>(conv_.group_filters()) / lanes_);
    return rows * k_size * vectors * static_cast<double>(conv_.groups) / multiply_adds_per_cycle;
  }

  /// The time of a thread that computes for `cycles`, while it fetches `depth` rows of weights.
  double with_weights(double cycles, double k_size) const {
    constexpr double weights_per_cycle = 2;
    const double fetching = k_size * static_cast<double>(conv_.filters) / weights_per_cycle;
    return std::max(cycles, fetching) + 0.25 * std::min(cycles, fetching);
  }

  double shared_out(const Recipe& recipe, double rows, double k_size, double cycles) const {
    if (recipe.sharing == Sharing::stages) {
      // Each stage waits for all threads, and reads what other cores wrote.
      constexpr double waiting_cycles = 6000;
      const double exchange = rows * k_size / lanes_;
      return with_weights(cycles / threads_, k_size / threads_) + waiting_cycles + exchange;
    }
    const double busy_threads = std::clamp(rows / (2 * tile_rows), 1.0, threads_);
    return with_weights(cycles / busy_threads, k_size);
  }

  /// The weights are half as large, which counts as half K.
  double bfloat_cycles(const Recipe& recipe, double rows, double k_size, double speed_up) const {
    const double narrowing = rows * k_size / lanes_;
    return shared_out(recipe, rows, k_size / 2, gemm_cycles(rows, k_size) / speed_up + narrowing);
  }

  double winograd_cycles(const Recipe& recipe) const {
    const bool has_pairs = recipe.method == Method::bfloat_winograd;
    constexpr double cycles_per_transformed_vector = 4;
    const int64_t images = pixels_ / (height_ * width_);
    const auto squares = static_cast<double>(
        images * winograd_squares(height_, conv_.axes[0].dilation, recipe.side) *
        winograd_squares(width_, conv_.axes[1].dilation, recipe.side));
    const auto positions = static_cast<double>((recipe.side + 2) * (recipe.side + 2));
    const double k_size = positions * static_cast<double>(conv_.channels) / (has_pairs ? 2 : 1);
    const double transformed =
        squares * positions * static_cast<double>(conv_.channels + conv_.filters) / lanes_;
    const double slowdown = has_pairs ? 2 / bfloat_speed_up() : 1;
    return shared_out(
        recipe, squares, k_size,
        slowdown * gemm_cycles(squares, k_size) + cycles_per_transformed_vector * transformed);
  }

  const ConvDesc& conv_;
  double lanes_;
  double threads_;
  int64_t pixels_;
  int64_t height_;
  int64_t width_;
};

}  // namespace

std::vector<Tactic> conv_tactics(const StepContext& context, const SymbolValues& symbols) {
  if (is_integer_step(context.step)) return {};
  constexpr double shortlist_margin = 1.25;
  const CostModel model(context, symbols);
  std::vector<std::pair<double, const Recipe*>> ranked;
  for (const Recipe& recipe : recipes) {
    if (applies(recipe, context)) ranked.emplace_back(model.cycles(recipe), &recipe);
  }
  std::ranges::sort(ranked);
  std::vector<Tactic> tactics;
  for (const auto& [cycles, recipe] : ranked) {
    // AMX waits for memory, which the model knows little of.
    const bool is_close = cycles <= shortlist_margin * ranked.front().first;
    tactics.push_back(
        {.name = recipe->name, .is_shortlisted = is_close || recipe->method == Method::amx});
  }
  // The last tactic checks the others, so the baseline comes there too if it ranks higher.
  if (ranked.back().second->method != Method::direct)
    tactics.push_back({.name = "direct", .is_shortlisted = false});
  return tactics;
}

bool has_conv_tactic(const StepContext& context, const std::string& tactic) {
  const Recipe* recipe = std::ranges::find(recipes, tactic, &Recipe::name);
  return recipe != std::end(recipes) && applies(*recipe, context);
}

std::unique_ptr<Kernel> make_conv(const StepContext& context, const std::string& tactic,
                                  WeightPool& weights) {
  const Recipe* recipe = std::ranges::find(recipes, tactic, &Recipe::name);
  if (recipe == std::end(recipes)) fail("there is no tactic called {}", in_quotes(tactic));
  switch (recipe->method) {
    case Method::depthwise: return make_depthwise_conv(context, weights);
    case Method::amx: return make_amx_conv(context, recipe->sharing, weights);
    case Method::bfloat: return make_bfloat_conv(context, recipe->sharing, weights);
    case Method::winograd:
    case Method::bfloat_winograd:
      return make_winograd_conv(context, recipe->side, recipe->method == Method::bfloat_winograd,
                                recipe->sharing, weights);
    case Method::paired: return make_paired_conv(context, recipe->sharing, weights);
    case Method::dot: return make_dot_conv(context, weights);
    case Method::gemv: return make_narrow_gemv(context, weights);
    default: return make_direct_conv(context, weights);
  }
}

namespace {

const Registered<TacticFamily> float_conv_tactics{tactics_for<ConvDesc>(conv_tactics, make_conv)};

}  // namespace
}  // namespace ingot::cpu
