#include "quant/middle_rungs.h"

#include <algorithm>
#include <cmath>

#include "quant/block_rounding.h"
#include "quant/weight_only.h"
#include "rewrite/weight_magnitude.h"

namespace ingot::quant {
namespace {

/// Of the wide time. A smaller gain is not worth any error, and may be noise.
constexpr double slowest_share = 0.85;

bool can_take(const Layer& layer, Rung rung, const Backend& backend) {
  if (rung == Rung::eight_bit_weights) return !layer.blocks.empty();
  return backend.uses_host_memory() && backend.coarsest_type() == DataType::bfloat16 &&
         describe_layer(*layer.node).groups == 1;
}

}  // namespace

void round_weights_in_blocks(Layers& layers) {
  for (Layer& layer : layers.all) {
    if (!is_quantizable_layer(*layer.node)) continue;
    const Tensor& weights = layer.node->inputs[1]->constant.value();
    if (std::isinf(largest_magnitude(weights))) continue;
    layer.blocks = round_in_blocks(weights, block_format(weights, 8));
  }
}

std::vector<std::optional<TimedRung>> fastest_middle_rungs(
    const Layers& layers, const Backend& backend, const std::vector<double>& wide_milliseconds,
    Stopwatch& stopwatch) {
  std::vector<std::optional<TimedRung>> fastest(layers.all.size());
  for (const Rung rung : {Rung::eight_bit_weights, Rung::bf16}) {
    Recipe recipe;
    for (const Layer& layer : layers.all)
      recipe.push_back(can_take(layer, rung, backend) ? rung : Rung::wide);
    if (std::ranges::count(recipe, rung) == 0) continue;
    const std::vector<double> times = stopwatch.layer_milliseconds(recipe);
    for (size_t i = 0; i < times.size(); ++i) {
      const double limit =
          fastest[i] ? fastest[i]->milliseconds : slowest_share * wide_milliseconds[i];
      if (recipe[i] == rung && times[i] < limit) fastest[i] = {rung, times[i]};
    }
  }
  return fastest;
}

}  // namespace ingot::quant
