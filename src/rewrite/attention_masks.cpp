// Turns masks that are built from positions into an attention's window, so that no tensor of
// queries by keys is stored and kernels can skip the tiles that it hides.
#include <algorithm>
#include <cmath>

#include "ops/control/check.h"
#include "rewrite/attention.h"
#include "rewrite/mask_formula.h"

namespace ingot {
namespace {

using Kind = MaskFormula::Kind;

/// The distances d = key index - query index that lie on the same side of every threshold.
struct Region {
  bool has_reached(size_t threshold) const { return (reached >> threshold & 1) != 0; }
  bool is_hidden() const { return biases[0].usual_high() + biases[1].usual_high() <= hiding_bias; }

  /// A bit for each threshold.
  unsigned reached;
  std::array<MaskFormula, 2> biases;
};

bool is_at_most(const Dim& a, const Dim& b) { return (b - a).is_never_negative(); }

/// All regions but those that are empty at every size.
std::vector<Region> regions_of(const std::array<MaskFormula, 2>& biases, const Shape& thresholds) {
  std::vector<Region> regions;
  for (unsigned reached = 0; reached < 1U << thresholds.size(); ++reached) {
    Region region{reached};
    bool is_empty = false;
    for (size_t i = 0; i < thresholds.size(); ++i) {
      for (size_t j = 0; j < thresholds.size() && !is_empty; ++j) {
        is_empty = !region.has_reached(i) && region.has_reached(j) &&
                   is_at_most(thresholds[i], thresholds[j]);
      }
    }
    if (is_empty) continue;
    const auto is_reached = [&](const Dim& threshold) {
      return region.has_reached(std::ranges::find(thresholds, threshold) - thresholds.begin());
    };
    region.biases = {biases[0].decided(is_reached), biases[1].decided(is_reached)};
    regions.push_back(std::move(region));
  }
  return regions;
}

/// The threshold that cuts off the most regions on one side, if all of those are hidden. Moves
/// them to `hidden`.
std::optional<Dim> cut_off(std::vector<Region>& regions, const Shape& thresholds, bool is_above,
                           std::vector<Region>& hidden) {
  std::optional<size_t> best;
  int64_t most = 0;
  for (size_t i = 0; i < thresholds.size(); ++i) {
    const auto is_beyond = [&](const Region& region) { return region.has_reached(i) == is_above; };
    const auto is_fine = [&](const Region& region) {
      return !is_beyond(region) || region.is_hidden();
    };
    const int64_t count = std::ranges::count_if(regions, is_beyond);
    if (count <= most || !std::ranges::all_of(regions, is_fine)) continue;
    best = i;
    most = count;
  }
  if (!best) return std::nullopt;
  const auto rest = std::ranges::partition(
      regions, [&](const Region& region) { return region.has_reached(*best) != is_above; });
  hidden.insert(hidden.end(), rest.begin(), rest.end());
  regions.erase(rest.begin(), rest.end());
  return thresholds[*best];
}

/// The least and the greatest distance that a query sees.
struct Band {
  /// Sets the window, and returns the first query's position. Nothing if no window is this band.
  std::optional<Dim> set_window(AttentionSettings& settings, const Dim& past) const {
    Dim offset = last ? *last : first.value();
    const bool is_around_query =
        offset.is_static() && (!first || is_at_most(*first, 0)) && (!last || is_at_most(0, *last));
    if (is_around_query && last != past) offset = 0;
    if (first) {
      const Dim left = offset - *first;
      if (!left.is_static() || left.value() < 0) return std::nullopt;
      settings.left_window = left.value();
    }
    if (last) settings.right_window = (*last - offset).value();
    return offset;
  }

  std::optional<Dim> first;
  std::optional<Dim> last;
};

bool can_express(const RewriteSite& site, const MaskFormula& formula) {
  const auto is_expressible = [&](const Value* view) {
    return site.can_express(joined(view->shape, view->producer->inputs[0]->shape));
  };
  return std::ranges::all_of(formula.views, is_expressible) &&
         std::ranges::all_of(formula.operands, [&](const MaskFormula& operand) {
           return can_express(site, operand);
         });
}

/// What is left of a bias inside the window. That is `whole` itself if it still needs positions.
Value* bias_inside(RewriteSite& site, const std::vector<Region>& regions, size_t slot,
                   Value* whole) {
  const MaskFormula& formula = regions.front().biases[slot];
  const auto agrees = [&](const Region& region) { return region.biases[slot] == formula; };
  if (!std::ranges::all_of(regions, agrees) || formula.contains(Kind::either) ||
      !can_express(site, formula)) {
    return whole;
  }
  if (formula.kind == Kind::number && formula.low == 0) return nullptr;
  return formula.build(site.build);
}

bool recognize_attention_window(RewriteSite& site) {
  constexpr size_t most_thresholds = 8;
  const Node& node = site.node;
  const auto* attention = node.as<Attention>();
  if (attention == nullptr || attention->has_window() ||
      node.input(Attention::query_offset_input)) {
    return false;
  }
  const Dim queries = node.output()->shape[node.output()->rank() - 2];
  const Dim keys = node.inputs[1]->shape.back();
  Shape scores = node.output()->shape;
  scores.back() = keys;
  std::array<MaskFormula, 2> biases;
  EqualSizes equal_sizes;
  Shape thresholds;
  for (size_t slot = 0; slot < 2; ++slot) {
    Value* bias = node.input(Attention::bias_input + slot);
    if (bias != nullptr) biases[slot] = read_mask(bias, scores, equal_sizes);
    biases[slot].collect_thresholds(thresholds);
  }
  if (thresholds.size() > most_thresholds) return site.decline("the mask has too many edges");

  std::vector<Region> seen = regions_of(biases, thresholds);
  std::vector<Region> hidden;
  Band band;
  if (const auto end = cut_off(seen, thresholds, true, hidden)) band.last = *end - 1;
  band.first = cut_off(seen, thresholds, false, hidden);
  if (hidden.empty() || seen.empty()) return false;

  Shape sizes = thresholds;
  for (const auto& [a, b] : equal_sizes) sizes.insert(sizes.end(), {a, b});
  if (!site.can_express(sizes)) return site.decline("a size depends on data");
  AttentionSettings settings = *attention;
  const auto offset = band.set_window(settings, keys - queries);
  if (!offset) return site.decline("the window's width is dynamic");
  // A finite mask leaves every row finite, whereas a window hides as -inf does.
  if (std::ranges::any_of(hidden, [](const Region& region) {
        return region.biases[0].high + region.biases[1].high > -INFINITY;
      })) {
    if ((band.last && !is_at_most(0, *band.last)) ||
        (band.first && !is_at_most(*band.first, keys - queries))) {
      return site.decline("the mask is finite, and may hide all keys from a query");
    }
    settings.zeroes_nan_rows |= std::ranges::any_of(seen, [](const Region& region) {
      return region.biases[0].low + region.biases[1].low < std::numeric_limits<float>::lowest();
    });
  }

  for (const auto& [a, b] : equal_sizes) {
    add_check(
        site.build,
        {Requirement::Kind::equal, a, b, "the attention mask's size {} must be {}", {{a}, {b}}});
  }
  Values inputs = node.inputs;
  inputs.resize(Attention::key_lengths_input + 1);
  for (size_t slot = 0; slot < 2; ++slot) {
    Value*& bias = inputs[Attention::bias_input + slot];
    if (biases[slot].contains(Kind::choice)) bias = bias_inside(site, seen, slot, bias);
  }
  if (*offset != 0) {
    inputs[Attention::query_offset_input] = site.build.sizes({*offset}, DataType::int64, {});
  }
  return site.replace_with(site.build.add(node.op_type, inputs, settings.attributes()));
}

}  // namespace

Rules attention_mask_rules() {
  return {{"recognize-attention-window", recognize_attention_window}};
}

}  // namespace ingot
